//! What apps, databases and services are all checked for.

use crate::declaration::prelude::*;
use crate::kinds::cloudflare::Access;
use crate::kinds::expand::Cx;
use crate::model::{Diagnostic, Span};

pub fn around_access(what: &str, span: &Span, access: &Access) -> Diagnostic {
    Diagnostic::error(format!("this publishes {what} on the server, where Access does not guard it"))
        .at(span)
        .also(&access.span, "Access is asked for here")
        .hint("publish only ports that the hosts do not lead to, or remove `access`")
}

pub fn check_image(image: Option<&Text>, cx: &mut Context) {
    let malformed = |name: &str| {
        name.is_empty()
            || name.contains(char::is_whitespace)
            || name.contains("://")
            || name.starts_with(|c: char| c.is_ascii_digit()) && !name.contains([':', '/', '@'])
            || name.ends_with([':', '@'])
    };
    if let Some(image) = image.filter(|image| image.as_literal().is_some_and(malformed)) {
        cx.error(&image.span, "this is not the name of an image", "write `name:tag` or `name@digest`");
    }
}

pub fn check_distinct<'a>(what: &str, values: impl Iterator<Item = (String, &'a Span)>, cx: &mut Context) {
    let mut seen = BTreeMap::new();
    for (value, span) in values {
        if let Some(first) = seen.insert(value.clone(), span) {
            let error = Diagnostic::error(format!("the {what} {value} is used twice"));
            cx.report(error.at(span).also(first, "the other use"));
        }
    }
}

/// Coolify writes a file as Base64 inside one shell command, which Linux limits to 128 KiB.
const LARGEST_FILE: usize = 90 * 1024;

/// The file's text, or `None` after reporting that Coolify cannot hold it.
pub fn text_of<'f>(cx: &mut Cx<'_, '_>, file: &'f LocalFile) -> Option<&'f str> {
    let text = str::from_utf8(&file.bytes).ok().filter(|text| !text.contains('\0'));
    if text.is_none() {
        let message = format!("{} is not UTF-8 text, and Coolify can mount nothing else", file.name);
        cx.error(&file.span, message, "build it into the image");
    } else if file.bytes.len() > LARGEST_FILE {
        let message = format!("{} is over 90 KiB, which is too large for Coolify to write", file.name);
        cx.error(&file.span, message, "build it into the image");
    }
    text
}
