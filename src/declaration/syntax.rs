//! Names the likely cause of a YAML syntax error.

use std::sync::Arc;

use serde_saphyr::granit_parser::{ErrorKind, ScanError};

use crate::model::{Diagnostic, SourceFile, Span};

pub const CURLY_QUOTES: [char; 6] = ['“', '”', '„', '‘', '’', '‚'];

/// Whether an unquoted scalar starts with a curly quote that was meant to quote all of it. Prose that only
/// begins with a quotation is left alone.
pub fn is_curly_quoted(text: &str) -> bool {
    let Some(rest) = text.strip_prefix(CURLY_QUOTES) else { return false };
    rest.ends_with(CURLY_QUOTES) || rest.ends_with(['"', '\'']) || !rest.contains(CURLY_QUOTES)
}

pub fn curly_quotes(span: &Span) -> Diagnostic {
    Diagnostic::error("curly quotes do not quote anything in YAML or JSON")
        .at(span)
        .hint("use straight quotes (\"); to keep the curly ones as text, put straight ones around them")
}

/// In another tool's file they may be meant.
pub fn kept_curly_quotes(span: &Span) -> Diagnostic {
    Diagnostic::warning("curly quotes do not quote anything in YAML, so these are part of the value")
        .at(span)
        .hint("use straight quotes (\"), or put straight ones around them")
}

pub const NO_BREAK: [char; 4] = ['\u{a0}', '\u{2007}', '\u{202f}', '\u{200b}'];

pub fn no_break_space(span: &Span) -> Diagnostic {
    Diagnostic::error("this is a no-break space, which YAML takes for a letter")
        .at(span)
        .hint("type an ordinary space in its place; text copied from a web page often has these")
}

pub fn too_deep(deepest: usize, span: &Span) -> Diagnostic {
    Diagnostic::error(format!("this is nested more than {deepest} levels deep")).at(span)
}

pub fn explain(error: &ScanError, source: &Arc<SourceFile>, deepest: usize) -> Diagnostic {
    let text = source.text.as_str();
    // An error at the end of the file is shown on its last character.
    let last = text.trim_end().len().saturating_sub(1);
    let offset = text.floor_char_boundary(error.marker().byte_offset().unwrap_or(last).min(last));
    let (before, after) = text.split_at_checked(offset).unwrap_or_default();
    let start = before.rfind('\n').map_or(0, |at| at + 1);
    let end = offset + after.find('\n').unwrap_or(after.len());
    let line = Span::new(source, start..end);
    let here = Span::new(source, offset..offset + 1);
    let indentation = line.text().len() - line.text().trim_start().len();
    let find = |pattern: &str| line.text().find(pattern).map(|at| line.part(at..at + pattern.len()));
    let quote = |span: &Span, what: &str, example: &str| {
        Diagnostic::error(format!("YAML cannot read {what} without quotes"))
            .at(span)
            .hint(format!("quote the value, as in {example}"))
    };
    let tabs =
        |span: &Span| Diagnostic::error("YAML cannot be indented with tabs").at(span).hint("use spaces");

    if let Some(at) = line.text().find(CURLY_QUOTES) {
        return curly_quotes(&line.part(at..at + 1));
    }
    // After a colon it makes one scalar of the key and the value, and the parser trips a line later.
    let previous = before.get(..start).unwrap_or_default().trim_end().rfind('\n').map_or(0, |at| at + 1);
    let nearby = Span::new(source, previous..end);
    if let Some(at) = nearby.text().find(":\u{a0}") {
        return no_break_space(&nearby.part(at + 1..at + 3));
    }
    let is_json = source.name.ends_with(".json");
    if !is_json && line.text().find('\t').is_some_and(|at| at < indentation) {
        return tabs(&line.part(0..indentation));
    }
    let invalid = |hint: &str| {
        let format = if is_json { "JSON" } else { "YAML" };
        Diagnostic::error(format!("invalid {format}: {}", error.info())).at(&here).hint(hint)
    };
    match error.kind() {
        ErrorKind::TabNotAllowed
        | ErrorKind::TabInBlockIndentation
        | ErrorKind::TabInIndentation
        | ErrorKind::TabInPlainScalar
        | ErrorKind::TabAtBlockScalarStart => {
            // After a plain scalar, the parser points at that scalar and not at the tab below it.
            let tab = after.find('\t').map(|at| Span::new(source, offset + at..offset + at + 1));
            tabs(&tab.unwrap_or(here))
        }
        ErrorKind::RecursionLimitExceeded => too_deep(deepest, &here),
        ErrorKind::UnexpectedCharacter { character: '@' } => quote(&here, "a leading `@`", "\"@\""),
        ErrorKind::MissingAnchorOrAliasName if after.starts_with('*') => {
            quote(&here, "a leading `*`", "\"*\"")
        }
        ErrorKind::UnknownAnchor => {
            Diagnostic::error("a leading `*` starts an alias, and there is no such anchor").at(&here).hint(
                "if it is text, quote the value, as in \"*.example\"; an anchor works only in its own file",
            )
        }
        ErrorKind::UnclosedQuotedScalar | ErrorKind::InvalidQuotedScalarIndent => invalid("close the quotes"),
        ErrorKind::UnknownQuotedScalarEscape => invalid("within double quotes, write a backslash as `\\\\`"),
        ErrorKind::MappingValueNotAllowed => {
            invalid("check the indentation, and quote a value that contains `: `")
        }
        _ if let Some(span) =
            find("${").filter(|_| before.ends_with('$') || has_bare_reference(line.text())) =>
        {
            quote(&span, "`${…}` inside `[ ]` or `{ }`", "[\"${apps.web.url}/callback\"]")
        }
        _ => invalid("check the indentation, brackets and quotes here and just above"),
    }
}

/// Whether the line has a `${` after an opening bracket and outside quotes.
fn has_bare_reference(line: &str) -> bool {
    line.match_indices("${").filter_map(|(at, _)| line.get(..at)).any(|before| {
        let unquoted = |quote: char| before.matches(quote).count() % 2 == 0;
        (before.contains('[') || before.replace("${", "").contains('{')) && unquoted('"') && unquoted('\'')
    })
}
