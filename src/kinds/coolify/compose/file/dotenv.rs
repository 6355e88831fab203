//! Files of variables, in Compose's dialect. They hold secrets, so no message quotes a line of one.

use std::collections::BTreeMap;

use super::interpolation::{Lookup, Trouble, interpolate};
use crate::declaration::decode::{Context, Scalar};
use crate::declaration::files::LocalFile;
use crate::declaration::scalars::EnvName;
use crate::declaration::text::Text;

type Assignment = (String, Text);

/// A line that cannot be read is reported, and ends the file. `outer` outranks the file's own earlier lines.
pub fn read(file: &LocalFile, is_raw: bool, outer: Lookup<'_>, cx: &mut Context) -> BTreeMap<String, Text> {
    let mut variables = BTreeMap::<String, Text>::new();
    let Ok(source) = file.source().map_err(|error| cx.report(*error)) else { return variables };
    let mut rest = source.text.trim_start();
    while !rest.is_empty() {
        let mut lookup = |name: &str| outer(name).or_else(|| variables.get(name).cloned());
        match entry(rest, file, is_raw, &mut lookup) {
            Ok((Some((_, value)), _)) if !cx.spend(value.weight()) => break,
            Ok((entry, after)) => {
                variables.extend(entry);
                rest = after.trim_start();
            }
            Err((what, hint)) => {
                let line = source.text.matches('\n').count() - rest.matches('\n').count() + 1;
                cx.error(&file.span, format!("line {line} of {} {what}", file.name), hint);
                break;
            }
        }
    }
    variables
}

type Flaw = (String, &'static str);

/// The variable that `text` starts with, if any, and the text after it.
fn entry<'t>(
    text: &'t str,
    file: &LocalFile,
    is_raw: bool,
    lookup: Lookup<'_>,
) -> Result<(Option<Assignment>, &'t str), Flaw> {
    let (line, below) = text.split_once('\n').unwrap_or((text, ""));
    if line.starts_with('#') {
        return Ok((None, below));
    }
    let (head, written) = line.split_at(line.find(['=', ':']).unwrap_or(line.len()));
    let name = head.strip_prefix("export ").unwrap_or(head).trim().to_owned();
    if name.is_empty() || EnvName::parse(&format!("_{}", name.replace(['.', '-'], "_"))).is_none() {
        return Err((
            "is not `NAME=value`".to_owned(),
            "start a comment with `#`, and quote a value of several lines",
        ));
    }
    let Some(written) = written.get(1..) else {
        return Ok((lookup(&name).map(|value| (name, value)), below));
    };
    let start = text.get(line.len() - written.trim_start().len()..).unwrap_or_default();
    let (template, after) = match written.trim_start().chars().next() {
        _ if is_raw => (written.replace('$', "$$"), below),
        Some(quote @ ('"' | '\'')) => quoted(start, quote).ok_or((
            "has a quote that is never closed".to_owned(),
            "close it, or put a backslash before it",
        ))?,
        _ => (written.trim_start().split(" #").next().unwrap_or_default().trim_end().to_owned(), below),
    };
    const DOLLAR: &str = "put the value in single quotes if its `$` is meant as it is";
    let value = interpolate(&template, &file.span, lookup).map_err(|trouble| match trouble {
        // The name may be the end of a password.
        Trouble::Unset(_) => (format!("sets {name} from a variable that has no value"), DOLLAR),
        Trouble::Malformed => (format!("has a `${{` in {name} that Compose cannot read"), DOLLAR),
        Trouble::TooLong => (format!("makes {name} longer than 128 KiB"), "mount a file instead"),
    })?;
    Ok((Some((name, value)), after))
}

/// The value between quotes as a template, and the text after it.
fn quoted(text: &str, quote: char) -> Option<(String, &str)> {
    let (mut template, mut rest) = (String::new(), text.get(1..)?.chars());
    loop {
        match (rest.next()?, quote) {
            ('\\', _) => match (rest.next()?, quote) {
                (next, _) if next == quote => template.push(quote),
                ('n', '"') => template.push('\n'),
                ('r', '"') => template.push('\r'),
                ('t', '"') => template.push('\t'),
                ('\\', '"') => template.push('\\'),
                ('$', '"') => template.push_str("$$"),
                ('$', _) => template.push_str("\\$$"),
                (other, _) => template.extend(['\\', other]),
            },
            (end, _) if end == quote => return Some((template, rest.as_str())),
            ('$', '\'') => template.push_str("$$"),
            (other, _) => template.push(other),
        }
    }
}
