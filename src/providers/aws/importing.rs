//! Brings existing resources into a stack.
//!
//! An import may change nothing else, not even a tag. So the stack is first made or prepared, then the resources
//! are imported, and only then does it get its declared template. Each stage follows from the live stack alone,
//! which lets any run go on where another stopped.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_cloudformation::types::ResourceToImport;
use serde_json::{Map, Value as Json, json};

use super::as_it_stands::{body, keeping, live_template};
use super::cloudformation::{Definition, Deployer, Live, Standing};
use super::repair::{detect, mentions};
use super::session::{Aws, Session};
use crate::kinds::aws::template::{Flaw, Template, as_read_back};
use crate::kinds::aws::{STACK, StackKind};
use crate::model::{Address, Block, Error, Fault, Value, Values, sha256_hex};

/// A resource that stands for nothing. A stack cannot be empty, and a change set overlooks new parameters.
const PLACEHOLDER: &str = "OrgformImport";
/// What an imported resource may use, besides other resources.
const PREREQUISITES: [&str; 3] = ["Parameters", "Mappings", "Conditions"];

/// The identifier of each resource that is to be imported, by its logical id.
pub fn declared(fields: &Values<StackKind>) -> BTreeMap<&str, Vec<(String, String)>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for (path, value) in fields.under(STACK.import) {
        if let Some((name, key)) = path.split_once('.') {
            all.entry(name).or_default().push((key.to_owned(), value.expose_text()));
        }
    }
    all
}

fn unusable(flaw: &Flaw) -> Error {
    Error::of(Fault::Refused, format!("the template for the import cannot be made: {}", flaw.message))
}

fn section<'t>(tree: &'t mut Map<String, Json>, name: &str) -> Option<&'t mut Map<String, Json>> {
    tree.entry(name).or_insert_with(|| json!({})).as_object_mut()
}

/// The live template, fit to be sent again. Where a `?` may stand for a lost character, the declared one vouches.
fn restored(live: &Template, declared: &Json) -> Result<Map<String, Json>, Error> {
    let mut tree =
        live.typed_tree().map_err(|flaw| unusable(&flaw))?.as_object().cloned().unwrap_or_default();
    let read_back = |json: &Json| {
        let mut json = json.clone();
        json.sort_all_objects();
        as_read_back(&json.to_string())
    };
    if let Some(description) = tree.get_mut("Description") {
        *description = declared["Description"].as_str().unwrap_or("Being imported").into();
    }
    for (part, entries) in &mut tree {
        for (name, entry) in
            entries.as_object_mut().into_iter().flatten().filter(|(_, it)| read_back(it).contains('?'))
        {
            if read_back(&declared[part][name]) != read_back(entry) {
                let reason = format!(
                    "`{name}` has a `?`, which may stand for a character that CloudFormation does not give back"
                );
                return Err(
                    Block::new(reason, "apply the edit to it first, and the import after that").into()
                );
            }
            *entry = declared[part][name].clone();
        }
    }
    Ok(tree)
}

/// What must be deployed before `wanted` can be, if anything.
pub async fn next_stage(
    aws: &Aws,
    deployer: &Deployer<'_>,
    wanted: &Definition,
    live: Option<&Live>,
) -> Result<Option<Definition>, Error> {
    let Deployer { session, write, .. } = *deployer;
    let mut pending = declared(&write.fields);
    let live = live.filter(|live| {
        !pending.is_empty() && !matches!(live.standing, Standing::Shell | Standing::Stillborn)
    });
    let present = match live {
        Some(live) => Some(live_template(session, live).await?),
        None => None,
    };
    let is_present = |name: &str| present.as_ref().is_some_and(|it| !it.tree["Resources"][name].is_null());
    pending.retain(|name, _| !is_present(name));
    if pending.is_empty() {
        return Ok(None);
    }
    if let Some(live) = live.filter(|live| !live.standing.is_stable()) {
        return Err(live.stuck().into());
    }
    let source = wanted.template.typed_tree().map_err(|flaw| unusable(&flaw))?;
    let is_absent =
        |name: &str| !source["Resources"][name].is_null() && !is_present(name) && !pending.contains_key(name);
    if let Some(name) = pending.keys().find(|name| mentions(&source["Resources"][name], &is_absent)) {
        let reason = format!(
            "`{name}` refers to a resource that the stack does not have yet, so it cannot be imported"
        );
        return Err(Block::new(
            reason,
            format!("import that one too, or first apply the template without `{name}`"),
        )
        .into());
    }

    let mut tree = present.as_ref().map(|it| restored(it, &source)).transpose()?.unwrap_or_default();
    let mut lacking = BTreeSet::new();
    for part in PREREQUISITES {
        for (name, entry) in source[part].as_object().into_iter().flatten() {
            if let Some(entries) = section(&mut tree, part).filter(|entries| !entries.contains_key(name)) {
                entries.insert(name.clone(), entry.clone());
                lacking.insert(name);
            }
        }
    }
    let (mut added, mut imports) = (Map::new(), Vec::new());
    if live.is_none() || !lacking.is_empty() {
        let name = (0..).map(|number| format!("{PLACEHOLDER}{number}")).find(|name| !is_present(name));
        added.extend(name.map(|name| (name, json!({ "Type": "AWS::CloudFormation::WaitConditionHandle" }))));
    } else {
        for (name, identifier) in &pending {
            let mut resource = source["Resources"][name].as_object().cloned().unwrap_or_default();
            // It exists already, so it waits for nothing.
            resource.remove("DependsOn");
            let import = ResourceToImport::builder().logical_resource_id(*name);
            let import =
                import.set_resource_type(resource.get("Type").and_then(Json::as_str).map(str::to_owned));
            imports.push(import.set_resource_identifier(Some(identifier.iter().cloned().collect())).build());
            added.insert((*name).to_owned(), resource.into());
        }
    }
    section(&mut tree, "Resources").into_iter().for_each(|resources| resources.append(&mut added));
    let template = Template::parse(&Json::from(tree).to_string()).map_err(|flaw| unusable(&flaw))?;
    let (body, fingerprint) =
        (body(aws, session, &write.fields, &template).await?, Value::plain(sha256_hex(&template.body)));
    let mut stage = match live {
        Some(live) => Definition { imports, ..keeping(live, &write.fields, template, body) },
        None => Definition { template, body, fingerprint, rollback: None, ..wanted.clone() },
    };
    stage.parameters.extend(wanted.parameters.clone().into_iter().filter(|(name, _)| lacking.contains(name)));
    Ok(Some(stage))
}

/// An import does not compare what exists with the template, and later updates write only what they change.
pub async fn report_drift(session: &Session, stack: &str, address: &Address, fields: &Values<StackKind>) {
    let imported = declared(fields);
    match detect(session, stack, &[]).await {
        Ok(findings) => {
            for drifted in findings.drifted.iter().filter(|it| imported.contains_key(it.resource.as_str())) {
                let (name, paths) = (&drifted.resource, drifted.properties.join(", "));
                tracing::warn!(
                    "{address}: the imported {name} differs from the template in {paths}; make the two agree"
                );
            }
            for name in findings.unchecked.iter().filter(|name| imported.contains_key(name.as_str())) {
                tracing::warn!(
                    "{address}: CloudFormation cannot compare the imported {name} with the template"
                );
            }
        }
        Err(error) => {
            tracing::warn!(
                "{address}: the imported resources were not compared ({error}); run `orgform drift {}`",
                address.scope
            )
        }
    }
}
