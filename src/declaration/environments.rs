//! Lays one environment's overrides over a file.

use super::decode::{Context, Scalar};
use super::extends::merge;
use super::node::{Kind, Node, Pair};
use super::scalars::Label;
use super::variable_lists::lists_to_maps;
use crate::model::{Diagnostic, Environment};

pub const FIELD: &str = "environments";
/// Every command reads all of them, to see that no two share a name.
const MOST: usize = 20;

/// The platform's environment, and whether it says where its state is.
pub struct Chosen {
    pub environment: Environment,
    pub has_own_state: bool,
}

/// Takes the section out of the file. A list of names stands for entries that override nothing.
fn entries(root: &mut Node, cx: &mut Context) -> Option<Vec<Pair>> {
    let section = root.split_off(|key| key == FIELD);
    let section = section.get(FIELD)?;
    let named = |name: &Node| {
        let key = cx.under(FIELD, |cx| cx.literal(name, "a name, a list of names or a map"))?.to_owned();
        Some(Pair { key, key_span: name.span.clone(), value: Node::new(Kind::Empty, &name.span) })
    };
    let mut entries = match &section.kind {
        Kind::Map(pairs) => pairs.clone(),
        _ => section.one_or_many().iter().filter_map(named).collect(),
    };
    entries.retain(|entry| !matches!(entry.value.kind, Kind::Null));
    for Pair { key, value, .. } in
        entries.iter_mut().filter(|it| !matches!(it.value.kind, Kind::Map(_) | Kind::Empty))
    {
        cx.under(FIELD, |cx| cx.under(key, |cx| cx.mismatch::<()>(value, "a map of overrides")));
        value.kind = Kind::Empty;
    }
    Some(entries)
}

fn lay_over(root: &mut Node, mut overrides: Node, cx: &mut Context) {
    lists_to_maps(&mut overrides, cx);
    let span = root.span.clone();
    let under = std::mem::replace(root, Node::new(Kind::Empty, &span));
    *root = Node { span, ..merge(under, overrides, &mut Vec::new()) };
}

/// Turns the platform's fields into those of the environment that is `asked` for, or of the first.
pub fn choose(
    root: &mut Node,
    asked: Option<&str>,
    cx: &mut Context,
) -> Result<Option<Chosen>, Box<Diagnostic>> {
    let mut entries = entries(root, cx).unwrap_or_default();
    let all = Vec::from_iter(entries.iter().map(|entry| entry.key.clone()));
    for entry in entries.iter().filter(|entry| Label::parse(&entry.key).is_none()) {
        cx.report(
            Diagnostic::error(format!("an environment's name must be {}", Label::WANTED)).at(&entry.key_span),
        );
    }
    if let Some(extra) = entries.get(MOST) {
        let error = Diagnostic::error(format!("a project can have {MOST} environments at most"));
        return Err(error.at(&extra.key_span).hint("split the project").into());
    }
    let Some(name) = asked.or(all.first().map(String::as_str)).map(str::to_owned) else { return Ok(None) };
    let Some(place) = all.iter().position(|known| *known == name) else {
        let hint = match all.is_empty() {
            true => "platform.yaml has no `environments`; leave out -e, and unset ORGFORM_ENV".to_owned(),
            false => format!("there is {}", all.join(", ")),
        };
        let error = Diagnostic::error(format!("there is no environment `{name}`"));
        return Err(error.hint(hint).suggest(&name, &all).into());
    };
    let (overrides, base) = (entries.swap_remove(place).value, root.get("name").cloned());
    let project = base.as_ref().map(Node::outline).unwrap_or_default();
    let state = overrides.get("state");
    let has_own_state = state.is_some_and(|state| state.as_str().is_some() || state.get("url").is_some());
    if let Some(base) = base.filter(|_| place > 0) {
        let value = Node::string(format!("{project}-{name}"), &base.span);
        let derived = Pair { key: "name".to_owned(), key_span: base.span, value };
        lay_over(root, Node::new(Kind::Map(vec![derived]), &overrides.span), cx);
    }
    lay_over(root, overrides, cx);
    Ok(Some(Chosen { environment: Environment { project, name, all }, has_own_state }))
}

/// Turns an org's fields into those that it has in the environment, and says whether it is in that.
pub fn enter(root: &mut Node, environment: Option<&Environment>, cx: &mut Context) -> bool {
    let Some(entries) = entries(root, cx) else { return environment.is_none_or(Environment::is_default) };
    let all = environment.map(|it| it.all.as_slice()).unwrap_or_default();
    for unknown in entries.iter().filter(|entry| !all.contains(&entry.key)) {
        let error = Diagnostic::error(format!("the platform has no environment `{}`", unknown.key));
        let error = error.at(&unknown.key_span).hint("declare it under `environments` in platform.yaml");
        cx.report(error.suggest(&unknown.key, all));
    }
    let Some(environment) = environment else { return true };
    let own = entries.into_iter().find(|entry| entry.key == environment.name);
    own.map(|entry| lay_over(root, entry.value, cx)).is_some()
}
