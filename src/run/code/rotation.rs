//! The resources of a rotation: the credential as declared, and all that uses it as state has it. Only the
//! new value reaches those, so no other edit and no forgotten `--var` comes along.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::narrow::in_order;
use super::rollback::Goal;
use super::{Baseline, declared_as, warning};
use crate::model::{
    Address, Desired, Error, Expr, Missing, Record, Records, Ref, Renewal, Role, Rule, Value,
};
use crate::plan::{Request, Warning};

/// Shorter text may stand in a value by chance.
const SHORTEST_SECRET: usize = 8;

/// What state has using any of the credentials, or using a value that follows from them.
pub fn dependents(records: &Records, credentials: &BTreeSet<Address>) -> BTreeSet<Address> {
    let (mut found, mut sources) = (BTreeSet::new(), credentials.clone());
    while !sources.is_empty() {
        let users =
            records.iter().filter(|(_, record)| record.edges.all().any(|used| sources.contains(used)));
        let new = users.filter(|(user, _)| !credentials.contains(user) && found.insert((*user).clone()));
        sources = new.map(|(user, _)| user.clone()).filter(passes_on).collect();
    }
    found
}

fn passes_on(address: &Address) -> bool {
    address.kind.role == Role::Key || address.kind.any_field(Rule::MovesOutputs)
}

impl Baseline<'_> {
    pub(super) fn rotation(
        self,
        request: &mut Request,
        records: &Records,
        warnings: &mut Vec<Warning>,
    ) -> Result<(Desired, Goal), Error> {
        let mut users = dependents(records, &request.force);
        users.retain(|user| request.scopes.contains(&user.scope));
        let sources: Records = (request.force.iter().chain(users.iter().filter(|user| passes_on(user))))
            .filter_map(|source| Some((source.clone(), records.get(source)?.clone())))
            .collect();
        let links = users.iter().map(|user| (user.clone(), self.links(user, records, &sources, warnings)));
        let renewed = request.force.iter().filter(|address| !address.kind.renews.is_empty());
        let goal = Goal::of(links.chain(renewed.map(|address| (address.clone(), BTreeMap::new()))));
        let (mut desired, mut only) = self.as_applied(request, records, &goal);
        for (address, links) in &goal.code {
            let Some(user) = desired.resources.get_mut(address) else { continue };
            user.fields.extend(links.clone());
            // A key whose mint changes is replaced, and the earlier one must then be revoked.
            if address.kind.role == Role::Key {
                user.confined_to = None;
                user.replaces =
                    declared_as(self.declared, address).map(|it| it.replaces.clone()).unwrap_or_default();
            }
        }
        for credential in request.force.iter().filter_map(|address| self.declared.resources.get(address)) {
            let address = &credential.address;
            if credential.renamed_from.as_ref().is_some_and(|old| records.contains_key(old)) {
                return Err(Error::new(format!(
                    "the rename of {} has not been applied",
                    credential.declared
                ))
                .hint("apply it first, or take it out of the file until after the rotation"));
            }
            if address.kind.renews.is_empty() {
                desired.resources.insert(address.clone(), credential.clone());
                only.insert(address.clone());
                continue;
            }
            let applied =
                desired.resources.get_mut(address).filter(|it| !it.is_stopped()).ok_or_else(|| {
                    Error::new(format!(
                        "{} is not running, so it has no secret to change",
                        credential.declared
                    ))
                    .hint(format!("run `orgform apply {}` first, with `lifecycle: active`", address.scope))
                })?;
            applied.renewal = Some(if request.revoke_first { Renewal::AfterLeak } else { Renewal::Routine });
            warnings.extend(
                address.kind.release.renewal_warning(request.revoke_first).map(|it| warning(address, it)),
            );
        }
        // An org whose file is gone or unread still runs, and needs the new value.
        desired.scopes.clone_from(&request.scopes);
        desired.order = in_order(&desired, &only);
        request.only = Some(only);
        Ok((desired, goal))
    }

    /// Those of the user's recorded fields that hold an output of the sources, as expressions.
    fn links(
        self,
        user: &Address,
        records: &Records,
        sources: &Records,
        warnings: &mut Vec<Warning>,
    ) -> BTreeMap<String, Expr> {
        let declared = declared_as(self.declared, user);
        let recorded =
            |to: &Ref| records.get(&to.address).and_then(|it| it.output(&to.output)).ok_or(Missing::Unknown);
        let mut links = BTreeMap::new();
        let Some(record) = records.get(user) else { return links };
        let used = || sources.iter().filter(|(source, _)| record.edges.all().any(|used| used == *source));
        for (field, value) in record.fields.iter() {
            let expr = declared.and_then(|declared| declared.fields.get(field));
            let expr =
                expr.filter(|expr| expr.refs().iter().any(|to| used().any(|(it, _)| *it == to.address)));
            let link = match expr {
                Some(expr) if expr.eval(&recorded).is_ok_and(|declared| declared == *value) => {
                    Some(expr.clone())
                }
                _ => with_references(value, &spellings(used())),
            };
            // A run that was cut short may have left it with a value that state no longer has.
            let stale = expr.filter(|_| link.is_none() && value.is_sensitive()).inspect(|expr| {
                if !matches!(expr, Expr::Ref(_)) {
                    warnings.push(warning(
                        user,
                        format!("`{field}` does not hold the present value, and is set as declared"),
                    ));
                }
            });
            links.extend(link.or(stale.cloned()).map(|link| (field.to_owned(), link)));
        }
        links
    }
}

/// The texts by which the sources' secrets, present and earlier, may stand in a value.
fn spellings<'r>(sources: impl Iterator<Item = (&'r Address, &'r Record)>) -> Vec<(String, Expr)> {
    let mut all = Vec::new();
    for (address, record) in sources {
        let outputs = std::iter::once(record).chain(&record.retiring).flat_map(|each| each.outputs.iter());
        for (name, value) in outputs.filter(|(_, value)| value.expose_text().len() >= SHORTEST_SECRET) {
            let reference = Expr::from(Ref {
                address: address.clone(),
                output: name.to_owned(),
                sensitive: value.is_sensitive(),
            });
            let forms = [Expr::Sha256(Box::new(reference.clone())), reference];
            let text = |form: Expr| Some((form.eval(&|_| Ok(value.clone())).ok()?.expose_text(), form));
            all.extend(forms.into_iter().filter_map(text));
        }
    }
    all
}

/// The text with a reference in place of each of the spellings, if it has any.
fn with_references(value: &Value, spellings: &[(String, Expr)]) -> Option<Expr> {
    let text = value.expose().as_str()?;
    let (spelling, reference) = spellings.iter().find(|(spelling, _)| text.contains(spelling))?;
    let (before, after) = text.split_once(spelling)?;
    let [before, after] = [before, after].map(|part| {
        let part = Value::derived(Json::from(part), value.is_sensitive());
        with_references(&part, spellings).unwrap_or_else(|| part.into())
    });
    Some(Expr::Concat(vec![before, reference.clone(), after]))
}
