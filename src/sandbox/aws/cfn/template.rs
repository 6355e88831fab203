//! Reads a template and checks its structure. Every scalar becomes a string, as CloudFormation
//! makes no difference between `5` and `"5"`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Tag};

use crate::sandbox::aws::wire::{entries, items, text};

const SECTIONS: [&str; 11] = [
    "AWSTemplateFormatVersion",
    "Conditions",
    "Description",
    "Hooks",
    "Mappings",
    "Metadata",
    "Outputs",
    "Parameters",
    "Resources",
    "Rules",
    "Transform",
];

pub fn read(body: &str) -> Result<Value, String> {
    serde_json::from_str(body).map(stringify).or_else(|_| yaml(body))
}

fn stringify(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(stringify).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, field)| (key, stringify(field))).collect(),
        Value::Bool(_) | Value::Number(_) => json!(value.to_string()),
        other => other,
    }
}

fn yaml(body: &str) -> Result<Value, String> {
    // The collections still open, each with its function and its children so far.
    let mut open: Vec<(Option<String>, Vec<Value>)> = Vec::new();
    for event in Parser::new_from_str(body.trim_start_matches('\u{feff}')) {
        let (event, _) = event.map_err(|error| format!("YAML not well-formed. ({error})"))?;
        let (function, value) = match &event {
            Event::Alias { .. } => {
                return Err("YAML aliases are not allowed in CloudFormation templates".into());
            }
            Event::SequenceStart { .. } | Event::MappingStart { .. } => {
                if open.len() > 48 {
                    return Err("The template is nested too deeply".into());
                }
                open.push((function(event.tag())?, Vec::new()));
                continue;
            }
            Event::Scalar { value, style, .. } => {
                let bare = matches!(style, ScalarStyle::Plain { .. }) && event.tag().is_none();
                let null = bare && matches!(value.as_ref(), "" | "~" | "null");
                (function(event.tag())?, if null { Value::Null } else { json!(value) })
            }
            Event::SequenceEnd { .. } => {
                let (function, children) = open.pop().unwrap_or_default();
                (function, Value::Array(children))
            }
            Event::MappingEnd { .. } => {
                let (function, children) = open.pop().unwrap_or_default();
                let (pairs, _) = children.as_chunks::<2>();
                let fields: Map<_, _> = pairs.iter().map(|[key, value]| (text(key), value.clone())).collect();
                (function, Value::Object(fields))
            }
            _ => continue,
        };
        let value = match (function, value) {
            (Some(name), Value::String(path)) if name == "Fn::GetAtt" => {
                json!({ name: path.splitn(2, '.').collect::<Vec<_>>() })
            }
            (Some(name), value) => json!({ name: value }),
            (None, value) => value,
        };
        match open.last_mut() {
            Some((_, children)) => children.push(value),
            None => return Ok(value),
        }
    }
    Ok(Value::Null)
}

fn function(tag: Option<&Tag>) -> Result<Option<String>, String> {
    let Some(tag) = tag.filter(|tag| !tag.is_yaml_core_schema()) else { return Ok(None) };
    match tag.suffix() {
        name @ ("Ref" | "Condition") => Ok(Some(name.to_owned())),
        name @ ("And" | "Base64" | "Cidr" | "Equals" | "FindInMap" | "GetAZs" | "GetAtt" | "If"
        | "ImportValue" | "Join" | "Not" | "Or" | "Select" | "Split" | "Sub" | "Transform"
        | "Length" | "ToJsonString" | "Contains" | "EachMemberEquals" | "EachMemberIn" | "RefAll"
        | "ValueOf" | "ValueOfAll") => Ok(Some(format!("Fn::{name}"))),
        name => Err(format!("YAML not well-formed. (unknown tag !{name})")),
    }
}

/// A macro may add resources and give a meaning to sections and types, so less is asked where one is used.
pub fn check(template: &Value, has_macro: bool) -> Result<(), String> {
    if !template.is_object() {
        return Err("unsupported structure.".into());
    }
    if let Some((name, _)) =
        entries(template).find(|(name, _)| !has_macro && !SECTIONS.contains(&name.as_str()))
    {
        return Err(format!("Invalid template property or properties [{name}]"));
    }
    if entries(&template["Resources"]).next().is_none() && !has_macro {
        return Err("At least one Resources member must be defined.".into());
    }
    for (section, limit) in [("Resources", 500), ("Parameters", 200), ("Outputs", 200)] {
        let count = entries(&template[section]).count();
        if count > limit {
            return Err(format!("Number of {section}, {count}, is greater than maximum allowed, {limit}"));
        }
    }
    if has_macro {
        return order(template).map(drop);
    }
    for (name, resource) in entries(&template["Resources"]) {
        if !name.chars().all(|c| c.is_ascii_alphanumeric()) {
            return Err(format!("Resource name {name} is non alphanumeric."));
        }
        let kind = (resource["Type"].as_str()).ok_or_else(|| {
            format!("[/Resources/{name}] Every Resources object must contain a Type member.")
        })?;
        // A type of the registry may have any first part, and a module has a fourth.
        if !(kind.starts_with("Custom::") || kind.trim_end_matches("::MODULE").split("::").count() == 3) {
            return Err(format!("Unrecognized resource types: [{kind}]"));
        }
    }
    for section in ["Resources", "Outputs"] {
        let mut names: BTreeSet<_> = entries(&template[section]).flat_map(|(_, item)| needs(item)).collect();
        names.retain(|name| {
            !name.starts_with("AWS::")
                && template["Resources"].get(name).is_none()
                && template["Parameters"].get(name).is_none()
        });
        if !names.is_empty() {
            let names = Vec::from_iter(names).join(", ");
            return Err(format!(
                "Unresolved resource dependencies [{names}] in the {section} block of the template"
            ));
        }
    }
    order(template).map(drop)
}

/// The resources and parameters that a resource or an output names.
fn needs(item: &Value) -> BTreeSet<String> {
    let mut names = references(item);
    names.extend(item["DependsOn"].as_str().map(str::to_owned));
    names.extend(items(&item["DependsOn"]).iter().map(text));
    names
}

fn references(value: &Value) -> BTreeSet<String> {
    let head = |path: &str| path.split('.').next().unwrap_or(path).to_owned();
    let mut names: BTreeSet<_> = items(value).iter().flat_map(references).collect();
    for (key, argument) in entries(value) {
        let first = argument.as_str().or(argument[0].as_str());
        match key.as_str() {
            "Ref" | "Fn::GetAtt" => names.extend(first.map(head)),
            "Fn::Sub" => names.extend(
                (first.unwrap_or_default().split("${").skip(1))
                    .filter_map(|rest| Some(rest.split_once('}')?.0))
                    .filter(|name| !name.starts_with('!') && argument[1].get(name).is_none())
                    .map(head),
            ),
            _ => {}
        }
        names.extend(references(argument));
    }
    names
}

/// Logical ids, each after those it depends on.
pub fn order(template: &Value) -> Result<Vec<String>, String> {
    let mut waiting: BTreeMap<_, _> =
        entries(&template["Resources"]).map(|(name, resource)| (name.clone(), needs(resource))).collect();
    let mut order = Vec::new();
    while !waiting.is_empty() {
        let ready: Vec<_> = (waiting.iter())
            .filter(|(_, needs)| !needs.iter().any(|name| waiting.contains_key(name)))
            .map(|(name, _)| name.clone())
            .collect();
        if ready.is_empty() {
            let names = Vec::from_iter(waiting.into_keys()).join(", ");
            return Err(format!("Circular dependency between resources: [{names}]"));
        }
        waiting.retain(|name, _| !ready.contains(name));
        order.extend(ready);
    }
    Ok(order)
}
