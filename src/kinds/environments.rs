//! What two environments of one project must not share.

use super::{Expanded, Platform, Project};
use crate::model::Diagnostic;

type Loaded<'a> = (&'a Project, &'a Expanded);

/// Whether a name of this sort means one thing in both.
fn is_common(what: &str, ours: &Platform, theirs: &Platform) -> bool {
    let zitadel = |platform: &Platform| platform.zitadel.as_ref().map(|it| it.url.to_string());
    let coolify = |platform: &Platform| platform.coolify.as_ref().map(|it| it.url.to_string());
    match what {
        "subdomain" | "earlier slug" | "firewall rule" => false,
        "published port" => coolify(ours) == coolify(theirs),
        _ if what.contains("ZITADEL") => zitadel(ours) == zitadel(theirs),
        _ => true,
    }
}

/// One error for the gravest thing that they share, since the rest mostly follows from it.
pub fn clashes((ours, expanded): Loaded<'_>, (theirs, other): Loaded<'_>) -> Vec<Diagnostic> {
    let Some((own, foreign)) = ours.environment.as_ref().zip(theirs.environment.as_ref()) else {
        return Vec::new();
    };
    let (ours, theirs) = (&ours.platform, &theirs.platform);
    let error = |what: &str| {
        Diagnostic::error(format!(
            "the environments `{}` and `{}` would share {what}",
            own.name, foreign.name
        ))
    };
    let mut errors = Vec::new();
    if let Some((state, _)) = ours.state.as_ref().zip(theirs.state.as_ref()).filter(|(a, b)| *a.url == *b.url)
    {
        errors
            .push(error("their state").at(&state.url.span).hint("give one of them another `state`, or none"));
    }
    if *ours.name == *theirs.name {
        let hint = "give one of them another `name`, or none";
        errors.push(error(&format!("the name `{}`", ours.name)).at(&ours.name.span).hint(hint));
        return errors;
    }
    let common = expanded
        .claims
        .iter()
        .filter(|(claim @ (what, _), _)| other.claims.contains_key(*claim) && is_common(what, ours, theirs));
    let first = common.min_by_key(|((what, name), _)| (*what != "domain", *what, name));
    errors.extend(first.map(|((what, name), (scope, span))| {
        error(&format!("the {what} `{name}`"))
            .at(span)
            .hint(format!("give `{scope}` another one under `environments` in its file"))
    }));
    errors
}
