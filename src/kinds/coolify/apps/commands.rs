//! Commands as Coolify stores them.

use crate::declaration::Text;
use crate::kinds::coolify::stored;
use crate::kinds::expand::Cx;
use crate::model::Expr;

/// The width of Coolify's columns. Its validation lets longer commands through, to fail with a 500.
const LONGEST_COMMAND: usize = 255;

/// Text that Coolify will trim, where that changes nothing.
pub fn trimmed(cx: &mut Cx<'_, '_>, text: &Text) -> Expr {
    let expr = cx.plain_text(text, None);
    match expr.constant().map(|value| stored(&value.expose_text()).to_owned()) {
        Some(constant) => Some(constant).filter(|constant| !constant.is_empty()).into(),
        None => expr,
    }
}

pub fn command(cx: &mut Cx<'_, '_>, text: &Text) -> Expr {
    let command = trimmed(cx, text);
    if command.constant().is_some_and(|value| value.expose_text().chars().count() > LONGEST_COMMAND) {
        let message = format!("Coolify stores no command of more than {LONGEST_COMMAND} characters");
        cx.error(&text.span, message, "call a script");
    }
    command
}
