//! The two templates on the way to a repair.
//!
//! What refers to a missing resource stays in the stack throughout, with each such reference spelt
//! out as the value that it has now. So nothing that still exists is dropped or has to be imported.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use crate::kinds::aws::template::Template;
use crate::model::Block;

/// A resource that stands for nothing. It keeps a stack from being empty, and makes an edit of only
/// policies one that a change set notices.
const PLACEHOLDER: &str = "OrgformRepair";

/// What the stack has now.
pub struct Present<'a> {
    /// The physical id of each missing resource.
    pub missing: BTreeMap<String, String>,
    /// Those among them that still exist, and are to be deleted.
    pub doomed: &'a [String],
    /// The properties of other resources as CloudFormation resolved them, where it says.
    pub properties: BTreeMap<String, Json>,
    pub outputs: &'a BTreeMap<String, String>,
}

pub struct Stages {
    pub retained: Json,
    pub removed: Json,
}

fn unsafe_because(reason: String) -> Block {
    Block::new(reason, "make the resource again by hand under the same name, or take it out of the template")
}

/// Whether anything in `node` refers to a resource or a parameter for which `is` holds.
pub fn mentions(node: &Json, is: &dyn Fn(&str) -> bool) -> bool {
    let owner = |path: &str| is(path.split('.').next().unwrap_or(path));
    let first =
        |value: &Json| value.as_str().or_else(|| value.get(0)?.as_str()).unwrap_or_default().to_owned();
    match node {
        Json::Array(items) => items.iter().any(|item| mentions(item, is)),
        Json::Object(entries) => entries.iter().any(|(key, value)| {
            let direct = match key.as_str() {
                "Ref" | "Fn::GetAtt" => owner(&first(value)),
                "Fn::Sub" => first(value)
                    .split("${")
                    .skip(1)
                    .filter_map(|rest| rest.split_once('}'))
                    .any(|(name, _)| owner(name)),
                _ => false,
            };
            direct || mentions(value, is)
        }),
        _ => false,
    }
}

impl Present<'_> {
    pub fn stages(&self, template: &Template) -> Result<Stages, Block> {
        let mut tree = template.typed_tree().map_err(|flaw| unsafe_because(flaw.message))?;
        if tree.get("Transform").is_some() {
            return Err(unsafe_because(
                "the template has a `Transform`, so its resources cannot be edited".into(),
            ));
        }
        let is_missing = |name: &str| self.missing.contains_key(name);
        if let Some(outputs) = tree.get_mut("Outputs").and_then(Json::as_object_mut) {
            outputs.retain(|name, output| !mentions(output, &is_missing) || self.outputs.contains_key(name));
            for (name, output) in outputs.iter_mut().filter(|(_, output)| mentions(output, &is_missing)) {
                output.get_mut("Value").into_iter().for_each(|value| *value = json!(self.outputs.get(name)));
            }
        }
        let mut resources = tree.get("Resources").and_then(Json::as_object).cloned().unwrap_or_default();
        if let Some(name) = self.missing.keys().find(|name| !resources.contains_key(*name)) {
            return Err(unsafe_because(format!("the live template does not declare {name}")));
        }
        for (name, resource) in &mut resources {
            let Some(resource) = resource.as_object_mut() else { continue };
            // One that was retained would be in its successor's way.
            if !self.doomed.contains(name) && is_missing(name) {
                resource.insert("DeletionPolicy".to_owned(), json!("Retain"));
            } else if is_missing(name) && resource.get("DeletionPolicy").is_some_and(|it| it != "Snapshot") {
                resource.insert("DeletionPolicy".to_owned(), json!("Delete"));
            }
            if let Some(needed) = resource.remove("DependsOn") {
                let mut needed = needed.as_array().cloned().unwrap_or_else(|| vec![needed]);
                needed.retain(|other| !other.as_str().is_some_and(is_missing));
                resource.extend((!needed.is_empty()).then(|| ("DependsOn".to_owned(), needed.into())));
            }
            for (section, node) in resource.iter_mut() {
                let now = self.properties.get(name).filter(|_| section == "Properties");
                // A resource that is about to go can keep what cannot be spelt out.
                if self.spell_out(node, now, template).is_none() && !is_missing(name) {
                    return Err(unsafe_because(format!(
                        "{name} uses an attribute of a missing resource, and its present value cannot be read"
                    )));
                }
            }
        }
        resources
            .insert(PLACEHOLDER.to_owned(), json!({ "Type": "AWS::CloudFormation::WaitConditionHandle" }));
        let with = |resources: &serde_json::Map<String, Json>| {
            let mut tree = tree.clone();
            tree.get_mut("Resources").into_iter().for_each(|section| *section = resources.clone().into());
            tree
        };
        let retained = with(&resources);
        resources.retain(|name, _| !is_missing(name));
        Ok(Stages { retained, removed: with(&resources) })
    }

    /// Rids `node` of references to what is missing. `now` is its resolved value.
    fn spell_out(&self, node: &mut Json, now: Option<&Json>, template: &Template) -> Option<()> {
        if !mentions(node, &|name| self.missing.contains_key(name)) {
            return Some(());
        }
        if let Some(id) = node.get("Ref").and_then(Json::as_str).and_then(|name| self.missing.get(name)) {
            *node = json!(id);
            return Some(());
        }
        let mut parts = node.clone();
        let in_parts = match &mut parts {
            Json::Array(items) => {
                let now = now.and_then(Json::as_array).filter(|now| now.len() == items.len());
                items.iter_mut().zip(0..).try_for_each(|(item, at)| {
                    self.spell_out(item, now.and_then(|now| now.get(at)), template)
                })
            }
            Json::Object(entries) => entries.iter_mut().try_for_each(|(key, value)| {
                self.spell_out(value, now.and_then(|now| now.get(key)), template)
            }),
            _ => None,
        };
        if in_parts.is_some() && !mentions(&parts, &|name| self.missing.contains_key(name)) {
            *node = parts;
            return Some(());
        }
        // A resolved map may lack the properties that cannot be read back, so none is taken whole.
        if node.as_object().is_some_and(|entries| !entries.keys().all(|key| key.starts_with("Fn::"))) {
            return None;
        }
        // A resolved secret would be written into the template, or be masked and so overwritten.
        let hidden = |name: &str| template.parameters.get(name).is_some_and(|parameter| parameter.no_echo);
        let secret = mentions(node, &hidden) || node.to_string().contains("{{resolve:");
        *node = now.filter(|_| !secret)?.clone();
        Some(())
    }
}
