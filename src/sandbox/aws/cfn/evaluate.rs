//! Intrinsic functions, conditions and pseudo parameters.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};

use super::definition::Definition;
use super::resource::Resource;
use super::{Output, Stack};
use crate::sandbox::aws::Region;
use crate::sandbox::aws::wire::{entries, items, text};

/// Stands for a value that only executing the change set can give.
pub const UNKNOWN: &str = "{{changeSet:KNOWN_AFTER_APPLY}}";

type Evaluated<T = Value> = Result<T, String>;

pub(super) struct Evaluator<'a> {
    region: &'a Region,
    stack: &'a Stack,
    definition: &'a Definition,
    /// The exports read so far.
    pub imports: BTreeSet<String>,
    /// The conditions being evaluated, to notice one that depends on itself.
    conditions: Vec<String>,
}

impl<'a> Evaluator<'a> {
    pub fn new(region: &'a Region, stack: &'a Stack, definition: &'a Definition) -> Self {
        Self { region, stack, definition, imports: BTreeSet::new(), conditions: Vec::new() }
    }

    /// The resource as declared, not yet named, or `None` if its condition is false.
    pub fn resource(&mut self, logical: &str) -> Evaluated<Option<Resource>> {
        let declared = &self.definition.template["Resources"][logical];
        if !self.enabled(declared)? {
            return Ok(None);
        }
        let kind = text(&declared["Type"]);
        let usual = if kind.starts_with("AWS::RDS::DB")
            && (kind.ends_with("Instance") || kind.ends_with("Cluster"))
        {
            "Snapshot"
        } else {
            "Delete"
        };
        let mut policy = |name: &str, usual: &str| -> Evaluated<String> {
            Ok(self.value(&declared[name])?.as_str().unwrap_or(usual).to_owned())
        };
        Ok(Some(Resource {
            logical: logical.to_owned(),
            deletion_policy: policy("DeletionPolicy", usual)?,
            replace_policy: policy("UpdateReplacePolicy", "Delete")?,
            kind,
            properties: Some(self.value(&declared["Properties"])?)
                .filter(Value::is_object)
                .unwrap_or(json!({})),
            metadata: self.value(&declared["Metadata"])?,
            ..Resource::default()
        }))
    }

    pub fn outputs(&mut self) -> Evaluated<BTreeMap<String, Output>> {
        let mut outputs = BTreeMap::new();
        for (key, declared) in entries(&self.definition.template["Outputs"]) {
            if self.enabled(declared)? {
                let output = Output {
                    value: self.string(&declared["Value"])?,
                    description: declared["Description"].as_str().map(str::to_owned),
                    export: self.value(&declared["Export"]["Name"])?.as_str().map(str::to_owned),
                };
                outputs.insert(key.clone(), output);
            }
        }
        Ok(outputs)
    }

    fn enabled(&mut self, declared: &Value) -> Evaluated<bool> {
        declared["Condition"].as_str().map_or(Ok(true), |name| self.condition(name))
    }

    fn condition(&mut self, name: &str) -> Evaluated<bool> {
        let declared = &self.definition.template["Conditions"][name];
        if declared.is_null() || self.conditions.len() > 16 || self.conditions.iter().any(|open| open == name)
        {
            return Err(format!("Template format error: Unresolved or circular condition {name}"));
        }
        self.conditions.push(name.to_owned());
        let holds = self.test(declared);
        self.conditions.pop();
        holds
    }

    fn test(&mut self, test: &Value) -> Evaluated<bool> {
        let mut each = |tests| items(tests).iter().map(|test| self.test(test)).collect::<Evaluated<Vec<_>>>();
        match entries(test).next().map(|(name, argument)| (name.as_str(), argument)) {
            Some(("Fn::And", tests)) => Ok(!each(tests)?.contains(&false)),
            Some(("Fn::Or", tests)) => Ok(each(tests)?.contains(&true)),
            Some(("Fn::Not", tests)) => Ok(!each(tests)?.contains(&true)),
            Some(("Fn::Equals", pair)) => Ok(self.value(&pair[0])? == self.value(&pair[1])?),
            Some(("Condition", name)) => self.condition(&text(name)),
            _ => Ok(self.value(test)? == "true"),
        }
    }

    /// `AWS::NoValue` is null, and is dropped from whatever holds it.
    fn value(&mut self, value: &Value) -> Evaluated {
        match value {
            Value::Array(values) => {
                let values = values.iter().map(|value| self.value(value));
                values.filter(|value| !matches!(value, Ok(Value::Null))).collect()
            }
            Value::Object(fields) => {
                let mut evaluated = Map::new();
                for (key, field) in fields {
                    if fields.len() == 1 && (key == "Ref" || key.starts_with("Fn::")) {
                        return self.call(key, field);
                    }
                    let field = self.value(field)?;
                    evaluated.extend((!field.is_null()).then(|| (key.clone(), field)));
                }
                Ok(Value::Object(evaluated))
            }
            scalar => Ok(scalar.clone()),
        }
    }

    fn string(&mut self, value: &Value) -> Evaluated<String> {
        (self.value(value)?.as_str().map(str::to_owned))
            .ok_or_else(|| "Template error: a value that must be a string is not one".to_owned())
    }

    fn call(&mut self, function: &str, argument: &Value) -> Evaluated {
        let failed = || format!("Template error: {function} cannot be evaluated with these arguments");
        Ok(match function {
            "Ref" => self.reference(&text(argument))?,
            "Fn::GetAtt" => match self.value(argument)? {
                Value::String(path) => self.reference(&path)?,
                path => self.reference(&format!("{}.{}", text(&path[0]), text(&path[1])))?,
            },
            "Fn::Sub" => {
                let pattern = argument.as_str().or(argument[0].as_str()).ok_or_else(failed)?;
                json!(self.substitute(pattern, &argument[1])?)
            }
            "Fn::If" => {
                let branch = if self.condition(&text(&argument[0]))? { 1 } else { 2 };
                self.value(&argument[branch])?
            }
            "Fn::Join" => match self.value(&argument[1])? {
                Value::Array(parts) => {
                    json!(Vec::from_iter(parts.iter().map(text)).join(&text(&argument[0])))
                }
                // An attribute that is a list on AWS is a single string here.
                single => single,
            },
            "Fn::Split" => self.string(&argument[1])?.split(text(&argument[0]).as_str()).collect(),
            "Fn::Select" => {
                let index: usize = self.string(&argument[0])?.parse().map_err(|_| failed())?;
                match self.value(&argument[1])? {
                    list if list.is_string() => list,
                    list if list.to_string().contains(UNKNOWN) => json!(UNKNOWN),
                    list => list.get(index).cloned().ok_or_else(failed)?,
                }
            }
            "Fn::FindInMap" => {
                let mut found = &self.definition.template["Mappings"];
                for key in items(argument).iter().take(3) {
                    found = &found[self.string(key)?];
                }
                let found =
                    if found.is_null() { self.value(&argument[3]["DefaultValue"])? } else { found.clone() };
                Some(found).filter(|found| !found.is_null()).ok_or_else(failed)?
            }
            "Fn::ImportValue" => {
                let name = self.string(argument)?;
                let export = self.region.exports().find(|(_, export, _)| *export == name);
                let value = json!(export.ok_or_else(|| format!("No export named {name} found"))?.2);
                self.imports.insert(name);
                value
            }
            "Fn::Base64" => json!(STANDARD.encode(self.string(argument)?)),
            "Fn::GetAZs" => json!(["a", "b", "c"].map(|zone| format!("{}{zone}", self.region.place.region))),
            "Fn::Cidr" => {
                let count: u8 = self.string(&argument[1])?.parse().map_err(|_| failed())?;
                (0..count).map(|n| format!("10.0.{n}.0/24")).collect()
            }
            "Fn::Length" => json!(items(&self.value(argument)?).len().to_string()),
            "Fn::ToJsonString" => json!(self.value(argument)?.to_string()),
            _ if self.definition.has_macro() => json!("transformed"),
            _ => return Err(format!("Template Error: Encountered unsupported function: {function}")),
        })
    }

    fn substitute(&mut self, pattern: &str, variables: &Value) -> Evaluated<String> {
        let (mut result, mut rest) = (String::new(), pattern);
        while let Some((before, after)) = rest.split_once("${")
            && let Some((name, after)) = after.split_once('}')
        {
            result += before;
            result += &match (name.strip_prefix('!'), variables.get(name)) {
                (Some(literal), _) => format!("${{{literal}}}"),
                (None, Some(variable)) => self.string(variable)?,
                (None, None) => text(&self.reference(name)?),
            };
            rest = after;
        }
        Ok(result + rest)
    }

    /// A parameter, a pseudo parameter, a resource, or `Resource.Attribute`.
    fn reference(&self, path: &str) -> Evaluated {
        let place = &self.region.place;
        if let Some(parameter) = self.definition.parameters.get(path) {
            let value = parameter.resolved.as_ref().unwrap_or(&parameter.value);
            let is_list = text(&self.definition.template["Parameters"][path]["Type"]).contains("List");
            return Ok(if is_list { value.split(',').map(str::trim).collect() } else { json!(value) });
        }
        Ok(match path {
            "AWS::AccountId" => json!(place.account),
            "AWS::Region" => json!(place.region),
            "AWS::Partition" => json!("aws"),
            "AWS::URLSuffix" => json!("amazonaws.com"),
            "AWS::StackName" => json!(self.stack.name),
            "AWS::StackId" => json!(self.stack.id),
            "AWS::NotificationARNs" => json!([]),
            "AWS::NoValue" => Value::Null,
            _ => {
                let (logical, attribute) = path.split_once('.').unwrap_or((path, ""));
                // A macro that is not run may have made it.
                if self.definition.has_macro() && self.definition.template["Resources"].get(logical).is_none()
                {
                    return Ok(json!(format!("{}-{path}", self.stack.name)));
                }
                let resource = (self.stack.state.resources.get(logical)).ok_or_else(|| {
                    format!("Template format error: Unresolved resource dependencies [{logical}]")
                })?;
                if attribute.is_empty() || resource.physical == UNKNOWN {
                    json!(resource.physical)
                } else {
                    resource.attribute(attribute, place)
                }
            }
        })
    }
}
