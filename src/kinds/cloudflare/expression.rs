//! Cloudflare's rule language, as far as orgform must read it.

/// The most that a rule's expression can hold.
pub const LONGEST: usize = 4096;

/// The expression with each byte inside a string made `_`, or `None` where a string does not end.
pub fn code(expression: &str) -> Option<String> {
    let (mut code, mut rest) = (String::new(), expression);
    while let Some((before, after)) = rest.split_once('"') {
        let unhashed = before.trim_end_matches('#');
        let is_raw = unhashed.strip_suffix('r').is_some_and(|it| !it.ends_with(char::is_alphanumeric));
        let length = match is_raw {
            true => after.find(&format!("\"{}", before.get(unhashed.len()..)?))?,
            false => {
                let mut is_escaped = false;
                after.bytes().position(|byte| {
                    let ends = byte == b'"' && !is_escaped;
                    is_escaped = byte == b'\\' && !is_escaped;
                    ends
                })?
            }
        };
        code.extend([before, "\"", &"_".repeat(length), "\""]);
        rest = after.get(length + 1..)?;
    }
    Some(code + rest)
}

/// What stands inside each outermost pair of brackets, or `None` where a string or a bracket does not close.
/// An expression that has such parts can be put in brackets without reaching out of them.
pub fn bracketed(expression: &str) -> Option<Vec<&str>> {
    let (mut parts, mut open) = (Vec::new(), Vec::new());
    for (at, bracket) in code(expression)?.match_indices(['(', ')']) {
        if bracket == "(" {
            open.push(at + 1);
            continue;
        }
        let start = open.pop()?;
        parts.extend(expression.get(start..at).filter(|_| open.is_empty()));
    }
    open.is_empty().then_some(parts)
}

/// The fields, functions and operators that the expression uses.
pub fn words(expression: &str) -> Vec<String> {
    let code = code(expression).unwrap_or_default().replace('~', " matches ");
    code.split(|c: char| !c.is_alphanumeric() && !"._".contains(c)).map(str::to_owned).collect()
}

/// The text as a string of the language. It has no control characters.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}
