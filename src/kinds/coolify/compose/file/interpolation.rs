//! Compose's own variables: `$NAME`, `${NAME:-default}` and their kin.

use crate::declaration::limits;
use crate::declaration::text::Text;
use crate::model::Span;

pub enum Trouble {
    Unset(String),
    Malformed,
    TooLong,
}

/// Linux starts no process with a longer variable.
const LONGEST: usize = 128 * 1024;

pub type Lookup<'a> = &'a mut dyn FnMut(&str) -> Option<Text>;

pub fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// A value that is still to come counts as set and not empty.
pub fn interpolate(template: &str, span: &Span, lookup: Lookup<'_>) -> Result<Text, Trouble> {
    nested(template, span, lookup, 0)
}

fn nested(template: &str, span: &Span, lookup: Lookup<'_>, depth: usize) -> Result<Text, Trouble> {
    let (mut text, mut rest, mut added) = (Text::literal("", span), template, 0);
    while let Some((before, after)) = rest.split_once('$') {
        text.push_literal(before);
        let (inside, outside) = match after.strip_prefix('{') {
            Some(inner) => close(inner).filter(|_| depth < limits::DEPTH).ok_or(Trouble::Malformed)?,
            None if after.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') => {
                after.split_at(after.find(|c| !is_in_name(c)).unwrap_or(after.len()))
            }
            None => {
                text.push_literal("$");
                rest = after.strip_prefix('$').unwrap_or(after);
                continue;
            }
        };
        let value = value(inside, span, lookup, depth)?;
        added += value.weight();
        if added > LONGEST {
            return Err(Trouble::TooLong);
        }
        text.extend(value);
        rest = outside;
    }
    text.push_literal(rest);
    Ok(text)
}

/// What is inside the braces that have just opened, and what follows them.
fn close(text: &str) -> Option<(&str, &str)> {
    let mut open = 1;
    let (at, _) = text.match_indices(['{', '}']).find(|(_, brace)| {
        open += if *brace == "{" { 1 } else { -1 };
        open == 0
    })?;
    Some((text.get(..at)?, text.get(at + 1..)?))
}

fn value(inside: &str, span: &Span, lookup: Lookup<'_>, depth: usize) -> Result<Text, Trouble> {
    let (name, rule) = inside.split_at(inside.find(|c| !is_in_name(c)).unwrap_or(inside.len()));
    if name.is_empty() || name.starts_with(|c: char| c.is_ascii_digit()) {
        return Err(Trouble::Malformed);
    }
    let found = lookup(name).filter(|value| !rule.starts_with(':') || !value.parts.is_empty());
    let operator = rule.strip_prefix(':').unwrap_or(rule).split_at_checked(1);
    match (operator, found) {
        (None, _) if !rule.is_empty() => Err(Trouble::Malformed),
        (None | Some(("-" | "?", _)), Some(value)) => Ok(value),
        (None | Some(("?", _)), None) => Err(Trouble::Unset(name.to_owned())),
        (Some(("-", other)), None) | (Some(("+", other)), Some(_)) => nested(other, span, lookup, depth + 1),
        (Some(("+", _)), None) => Ok(Text::literal("", span)),
        _ => Err(Trouble::Malformed),
    }
}
