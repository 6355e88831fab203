//! Transforms. `AWS::Include` and `Fn::ForEach` are carried out; any other macro is accepted, and not run.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::definition::Parameter;
use super::template;
use crate::sandbox::aws::Cloud;
use crate::sandbox::aws::wire::{entries, items, text};

/// Keeps loops within loops from filling the machine's memory.
const LARGEST: usize = 4_000_000;

type Parameters = BTreeMap<String, Parameter>;

pub fn is_used(template: &Value) -> bool {
    template.get("Transform").is_some() || template.to_string().contains("\"Fn::Transform\"")
}

pub(super) struct Expansion<'a, 'c> {
    pub cloud: &'a Cloud<'c>,
    pub parameters: &'a Parameters,
    pub size: usize,
}

impl Expansion<'_, '_> {
    pub fn of(&mut self, value: &Value) -> Result<Value, String> {
        let Value::Object(fields) = value else {
            return if value.is_array() {
                items(value).iter().map(|item| self.of(item)).collect()
            } else {
                Ok(value.clone())
            };
        };
        let mut expanded = Map::new();
        for (key, field) in fields {
            if key.starts_with("Fn::ForEach::") {
                expanded.extend(self.each(field)?);
            } else if key != "Fn::Transform" {
                expanded.insert(key.clone(), self.of(field)?);
            } else {
                match self.included(field)? {
                    Some(Value::Object(included)) => expanded.extend(included),
                    Some(other) => return Ok(other),
                    None if fields.len() == 1 => return Ok(json!("transformed")),
                    None => {}
                }
            }
        }
        Ok(Value::Object(expanded))
    }

    /// `None` for another macro, and for a snippet in a bucket that the sandbox does not have.
    fn included(&self, transform: &Value) -> Result<Option<Value>, String> {
        let written = &transform["Parameters"]["Location"];
        let location =
            written.as_str().or(written["Fn::Sub"].as_str()).filter(|_| transform["Name"] == "AWS::Include");
        let Some(location) = location else { return Ok(None) };
        let fill = |text: String, (name, it): (&String, &Parameter)| {
            text.replace(&format!("${{{name}}}"), &it.value)
        };
        let location = self.parameters.iter().fold(location.to_owned(), fill);
        let path = location.strip_prefix("s3://").ok_or("The location parameter is not a valid S3 uri.")?;
        let snippet = self.cloud.s3.fetch_if_held(&format!("https://s3.amazonaws.com/{path}"))?;
        snippet.map(|snippet| template::read(&snippet)).transpose()
    }

    fn each(&mut self, arguments: &Value) -> Result<Map<String, Value>, String> {
        let values = match arguments[1]["Ref"].as_str().and_then(|name| self.parameters.get(name)) {
            Some(parameter) => parameter.value.split(',').map(|value| value.trim().to_owned()).collect(),
            None => Vec::from_iter(items(&arguments[1]).iter().map(text)),
        };
        let mut made = Map::new();
        for value in values {
            let body = replace(&arguments[2], &text(&arguments[0]), &value);
            self.size += body.to_string().len();
            if self.size > LARGEST {
                return Err("The template is too large once its loops are written out".to_owned());
            }
            made.extend(entries(&self.of(&body)?).map(|(key, field)| (key.clone(), field.clone())));
        }
        Ok(made)
    }
}

fn replace(json: &Value, name: &str, value: &str) -> Value {
    let plain: String = value.chars().filter(char::is_ascii_alphanumeric).collect();
    let put_in =
        |text: &str| text.replace(&format!("${{{name}}}"), value).replace(&format!("&{{{name}}}"), &plain);
    match json {
        _ if json["Ref"] == name => json!(value),
        Value::String(text) => json!(put_in(text)),
        Value::Array(all) => all.iter().map(|item| replace(item, name, value)).collect(),
        Value::Object(all) => {
            all.iter().map(|(key, field)| (put_in(key), replace(field, name, value))).collect()
        }
        other => other.clone(),
    }
}
