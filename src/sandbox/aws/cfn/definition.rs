//! What a create, an update or a change set asks a stack to be.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::macros::{self, Expansion};
use super::template;
use crate::sandbox::aws::Cloud;
use crate::sandbox::aws::wire::{Answer, Fault, Form, entries, hash, items, text};

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Definition {
    pub body: String,
    pub template: Value,
    pub parameters: BTreeMap<String, Parameter>,
    pub tags: BTreeMap<String, String>,
    pub capabilities: Vec<String>,
    pub role: Option<String>,
    #[serde(default)]
    pub topics: Vec<String>,
    #[serde(default)]
    pub alarms: Vec<String>,
    #[serde(default)]
    pub watch_minutes: u32,
    /// Whether `body` has a macro. `template` is what the macros that are run have made of it.
    #[serde(default)]
    pub is_transformed: bool,
    /// How many stacks it is nested in.
    #[serde(default)]
    pub depth: u8,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub value: String,
    /// What SSM held at the path in `value`, for an SSM-typed parameter.
    pub resolved: Option<String>,
}

impl Definition {
    pub fn parameter_views(&self) -> Value {
        let view = |(key, parameter): (&String, &Parameter)| {
            let hidden = text(&self.template["Parameters"][key]["NoEcho"]).eq_ignore_ascii_case("true");
            let value = if hidden { "****" } else { &parameter.value };
            let resolved = parameter.resolved.as_ref().filter(|_| !hidden);
            json!({ "ParameterKey": key, "ParameterValue": value, "ResolvedValue": resolved })
        };
        self.parameters.iter().map(view).collect()
    }

    pub fn tag_views(&self) -> Value {
        self.tags.iter().map(|(key, value)| json!({ "Key": key, "Value": value })).collect()
    }

    pub fn has_macro(&self) -> bool {
        self.is_transformed || self.template.get("Transform").is_some()
    }

    fn has(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|given| given == capability)
    }

    fn require(&self, capability: &str) -> Answer<()> {
        if self.has(capability) {
            return Ok(());
        }
        Err(Fault::new(
            "InsufficientCapabilitiesException",
            format!("Requires capabilities : [{capability}]"),
        ))
    }

    /// Asked of a direct create or update, and not of a change set.
    pub fn check_expansion(&self) -> Answer<()> {
        if self.has_macro() { self.require("CAPABILITY_AUTO_EXPAND") } else { Ok(()) }
    }

    fn check_capabilities(&self) -> Answer<()> {
        let iam: Vec<_> = (entries(&self.template["Resources"]).map(|(_, resource)| resource))
            .filter(|resource| text(&resource["Type"]).starts_with("AWS::IAM::"))
            .filter(|resource| {
                !["Provider", "ServiceLinkedRole", "Certificate", "Device"]
                    .iter()
                    .any(|it| text(&resource["Type"]).ends_with(it))
            })
            .collect();
        let named = iam.iter().any(|resource| {
            let name = format!("{}Name", text(&resource["Type"]).trim_start_matches("AWS::IAM::"));
            name != "PolicyName" && resource["Properties"].get(name).is_some()
        });
        if iam.is_empty() || self.has("CAPABILITY_NAMED_IAM") {
            return Ok(());
        }
        self.require(if named { "CAPABILITY_NAMED_IAM" } else { "CAPABILITY_IAM" })
    }
}

/// CloudFormation gives back each character outside ASCII as a question mark.
pub fn mangle(text: &str) -> String {
    text.chars().map(|c| if c.is_ascii() { c } else { '?' }).collect()
}

impl Cloud<'_> {
    pub(super) fn definition(&self, form: &Form, previous: Option<&Definition>) -> Answer<Definition> {
        let body = self.template_body(form, previous)?;
        let tags = match form.members("Tags") {
            Some(members) => tags(&members)?,
            None => previous.map(|previous| previous.tags.clone()).unwrap_or_default(),
        };
        let role = form.owned("RoleARN").or_else(|| previous?.role.clone());
        if let Some(role) =
            role.as_ref().filter(|role| !role.starts_with("arn:aws:iam::") || role.contains('$'))
        {
            return Err(Fault::invalid(format!("Role {role} is invalid or cannot be assumed")));
        }
        let capabilities = form.strings("Capabilities");
        let kept = previous.cloned().unwrap_or_default();
        let has_topics = form.get("NotificationARNs").or(form.get("NotificationARNs.member.1")).is_some();
        let topics = if has_topics { form.strings("NotificationARNs") } else { kept.topics };
        let triggers = form.members("RollbackConfiguration.RollbackTriggers");
        let alarms =
            triggers.map_or(kept.alarms, |all| all.iter().filter_map(|it| it.owned("Arn")).collect());
        let minutes =
            form.get("RollbackConfiguration.MonitoringTimeInMinutes").and_then(|it| it.parse().ok());
        let watch_minutes = minutes.unwrap_or(kept.watch_minutes);
        if topics.len() > 5 || alarms.len() > 5 || watch_minutes > 180 {
            return Err(Fault::invalid(
                "A stack takes 5 topics, 5 rollback triggers and 180 minutes at most",
            ));
        }
        self.complete(
            Definition {
                body,
                tags,
                capabilities,
                role,
                topics,
                alarms,
                watch_minutes,
                ..Definition::default()
            },
            given(form, previous)?,
        )
    }

    /// Reads the definition's body, and gives its parameters their values.
    pub(super) fn complete(&self, begun: Definition, given: BTreeMap<String, String>) -> Answer<Definition> {
        let malformed = |reason| Fault::invalid(format!("Template format error: {reason}"));
        let written = template::read(&begun.body).map_err(malformed)?;
        let is_transformed = macros::is_used(&written);
        if !is_transformed {
            template::check(&written, false).map_err(malformed)?;
        }
        let parameters = self.parameters(given, &written)?;
        let mut template = written;
        if is_transformed {
            template = Expansion { cloud: self, parameters: &parameters, size: 0 }
                .of(&template)
                .map_err(malformed)?;
            template::check(&template, true).map_err(malformed)?;
        }
        let definition = Definition { template, parameters, is_transformed, ..begun };
        definition.check_capabilities()?;
        Ok(definition)
    }

    fn template_body(&self, form: &Form, previous: Option<&Definition>) -> Answer<String> {
        match (form.get("TemplateBody"), form.get("TemplateURL"), form.flag("UsePreviousTemplate"), previous)
        {
            (Some(body), None, false, _) if body.len() > 51_200 => Err(Fault::invalid(
                "1 validation error detected: Value at 'templateBody' failed to satisfy constraint: \
                 Member must have length less than or equal to 51200",
            )),
            (Some(body), None, false, _) => Ok(body.to_owned()),
            (None, Some(url), false, _) => match self.s3.fetch(url) {
                Some(body) if body.len() <= 1_000_000 => Ok(String::from_utf8_lossy(&body).into_owned()),
                Some(_) => Err(Fault::invalid("Template may not exceed 1000000 bytes in size.")),
                None => {
                    Err(Fault::invalid("TemplateURL must be a supported URL of an S3 object that exists."))
                }
            },
            (None, None, true, Some(previous)) => Ok(previous.body.clone()),
            _ => Err(Fault::invalid("Either Template URL or Template Body must be specified, but not both.")),
        }
    }

    fn parameters(
        &self,
        mut given: BTreeMap<String, String>,
        template: &Value,
    ) -> Answer<BTreeMap<String, Parameter>> {
        let declared = &template["Parameters"];
        let refuse = |keys: Vec<&str>, reason: &str| match keys.join(", ") {
            keys if keys.is_empty() => Ok(()),
            keys => Err(Fault::invalid(format!("Parameters: [{keys}] {reason}"))),
        };
        let unknown = given.keys().map(String::as_str).filter(|key| declared.get(key).is_none());
        refuse(unknown.collect(), "do not exist in the template")?;
        let missing =
            entries(declared).filter(|(key, rules)| !given.contains_key(*key) && rules["Default"].is_null());
        refuse(missing.map(|(key, _)| key.as_str()).collect(), "must have values")?;
        let parameter = |(key, rules): (&String, &Value)| {
            let value = given.remove(key).unwrap_or_else(|| text(&rules["Default"]));
            Ok((key.clone(), self.parameter(key, rules, value)?))
        };
        entries(declared).map(parameter).collect()
    }

    fn parameter(&self, key: &str, rules: &Value, value: String) -> Answer<Parameter> {
        let (kind, allowed) = (text(&rules["Type"]), items(&rules["AllowedValues"]));
        let refuse = |rule: &str| Err(Fault::invalid(format!("Parameter '{key}' must {rule}")));
        let pattern =
            rules["AllowedPattern"].as_str().and_then(|one| regex::Regex::new(&format!("^(?:{one})$")).ok());
        if value.len() > 4096 {
            return refuse("be at most 4096 bytes long");
        }
        if kind == "Number" && value.parse::<f64>().is_err() {
            return refuse("be a number.");
        }
        if !kind.contains("List") && !allowed.is_empty() && !allowed.iter().any(|one| *one == *value) {
            return refuse("be one of AllowedValues");
        }
        if kind == "String" && pattern.is_some_and(|pattern| !pattern.is_match(&value)) {
            return refuse(&format!("match pattern {}", text(&rules["AllowedPattern"])));
        }
        if !kind.starts_with("AWS::SSM::Parameter::Value<") {
            return Ok(Parameter { value, resolved: None });
        }
        // AWS publishes these itself, and nearly all of them name an image.
        if value.starts_with("/aws/service/") {
            return Ok(Parameter { resolved: Some(format!("ami-{}", hash(&value, 17))), value });
        }
        let stored = self.region.ssm.parameters.get(&value).ok_or_else(|| {
            Fault::invalid(format!(
                "Unable to fetch parameters [{value}] from parameter store for this account."
            ))
        })?;
        Ok(Parameter { resolved: Some(stored.value.clone()), value })
    }
}

fn given(form: &Form, previous: Option<&Definition>) -> Answer<BTreeMap<String, String>> {
    let mut given = BTreeMap::new();
    for member in form.members("Parameters").unwrap_or_default() {
        let key = member.require("ParameterKey")?;
        let refuse = |reason| Fault::invalid(format!("Invalid input for parameter key {key}. {reason}"));
        let value = match (member.owned("ParameterValue"), member.flag("UsePreviousValue")) {
                (Some(value), false) => value,
                (None, true) => (previous.and_then(|previous| Some(previous.parameters.get(key)?.value.clone())))
                    .ok_or_else(|| {
                        refuse("Cannot specify usePreviousValue as true for a parameter key not in the previous template")
                    })?,
                _ => return Err(refuse("Need to specify either usePreviousValue as true or a value for the parameter")),
            };
        given.insert(key.to_owned(), value);
    }
    Ok(given)
}

fn tags(members: &[Form]) -> Answer<BTreeMap<String, String>> {
    let mut tags = BTreeMap::new();
    for member in members {
        let (key, value) = (member.require("Key")?, member.require("Value")?);
        if key.chars().count() > 128 || value.chars().count() > 256 || key.starts_with("aws:") {
            return Err(Fault::invalid(format!("Tag {key} is too long or uses the reserved prefix aws:")));
        }
        if tags.insert(key.to_owned(), value.to_owned()).is_some() || tags.len() > 50 {
            return Err(Fault::invalid("Tags must have distinct keys, and number at most 50"));
        }
    }
    Ok(tags)
}
