//! What CloudFormation would refuse in a template that is well formed.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::Value as Json;

use super::files::TemplateFile;
use crate::declaration::Located;
use crate::kinds::aws::Capability;
use crate::kinds::expand::Cx;
use crate::model::Span;

const SECTIONS: &str = "AWSTemplateFormatVersion Conditions Description Globals Hooks Mappings Metadata Outputs \
                        Parameters Resources Rules Transform";
const FUNCTIONS: &str = "And Base64 Cidr Contains EachMemberEquals EachMemberIn Equals FindInMap GetAZs GetAtt \
                         GetStackOutput If ImportValue Join Not Or RefAll Select Split Sub Transform ValueOf ValueOfAll";
const EXTENSIONS: &str = "ForEach Length ToJsonString";
const IAM_TYPES: &str = "AccessKey Group GroupPolicy InstanceProfile ManagedPolicy Policy Role RolePolicy User \
                         UserPolicy UserToGroupAddition";

fn is_among(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|each| each == word)
}

fn entries(map: &Json) -> impl Iterator<Item = (&String, &Json)> {
    map.as_object().into_iter().flatten()
}

/// Calls `visit` with every key at any depth, and its value.
pub fn walk<'j>(json: &'j Json, visit: &mut dyn FnMut(&'j str, &'j Json)) {
    json.as_array().into_iter().flatten().for_each(|item| walk(item, visit));
    for (key, value) in entries(json) {
        visit(key, value);
        walk(value, visit);
    }
}

fn transforms(tree: &Json) -> Vec<&str> {
    let all = tree["Transform"].as_array().map_or(std::slice::from_ref(&tree["Transform"]), Vec::as_slice);
    all.iter().filter_map(|one| one.as_str().or(one["Name"].as_str())).collect()
}

pub fn check_template(cx: &mut Cx<'_, '_>, file: &TemplateFile, granted: &[Located<Capability>]) {
    let tree = &file.template.tree;
    for directive in directives(tree) {
        let message = format!("{} has `{directive}`, which CloudFormation does not know", file.name);
        let hint = "name the output of the tool that expands it, or add the `Transform` that it needs";
        cx.error(&file.span, message, hint);
    }
    for (name, resource) in file.template.resources() {
        // Only a resource in a loop still has a path, which may differ from one round to the next.
        for property in super::package::local_properties(resource) {
            let message = format!(
                "in {}, `{}` of `{name}` is a local path within a loop",
                file.name,
                property.trim_start_matches('/')
            );
            cx.error(&file.span, message, "take the resource out of `Fn::ForEach`");
        }
        let names_code =
            ["CodeUri", "InlineCode", "ImageUri"].iter().any(|it| resource["Properties"].get(it).is_some());
        if resource["Type"] == "AWS::Serverless::Function"
            && !names_code
            && tree["Globals"]["Function"]["CodeUri"].is_null()
        {
            cx.error(&file.span, format!("`{name}` in {} names no code", file.name), "give it a `CodeUri`");
        }
    }
    let has = |wanted| granted.iter().any(|it| it.value == wanted);
    if let Some((needed, name)) = capability(file).filter(|(it, _)| !has(*it) && !has(Capability::NamedIam)) {
        let message = format!("`{name}` in {} grants permissions, which needs {needed}", file.name);
        cx.error(&file.span, message, format!("add `capabilities: [{needed}]` to the stack"));
    }
}

/// What a preprocessor should have replaced. A macro of the template's own may give a meaning to anything else.
fn directives(tree: &Json) -> BTreeSet<&str> {
    let transforms = transforms(tree);
    let has_macro = transforms.iter().any(|name| !name.starts_with("AWS::"));
    let is_extended = transforms.contains(&"AWS::LanguageExtensions");
    let is_section =
        |name: &str| is_among(SECTIONS, name) || name.starts_with("Fn::") || has_macro && name != "Rain";
    let mut found: BTreeSet<&str> =
        entries(tree).map(|(name, _)| name.as_str()).filter(|it| !is_section(it)).collect();
    let mut visit = |key, _| {
        let function = str::strip_prefix(key, "Fn::").and_then(|rest| rest.split("::").next());
        let is_known =
            |name| is_among(FUNCTIONS, name) || is_extended && is_among(EXTENSIONS, name) || has_macro;
        if key.trim_start_matches("Fn::").starts_with("Rain::")
            || function.is_some_and(|name| !is_known(name))
        {
            found.insert(key);
        }
    };
    walk(tree, &mut visit);
    found
}

/// The strongest capability that a resource needs, and that resource.
fn capability(file: &TemplateFile) -> Option<(Capability, &String)> {
    let needs = file.template.resources().filter_map(|(name, resource)| {
        let (kind, properties) = (resource["Type"].as_str()?, &resource["Properties"]);
        if matches!(kind, "AWS::Serverless::Function" | "AWS::Serverless::StateMachine") {
            return properties["Role"].is_null().then_some((Capability::Iam, name));
        }
        let noun = kind.strip_prefix("AWS::IAM::").filter(|noun| is_among(IAM_TYPES, noun))?;
        let is_named = !noun.starts_with("Policy") && properties.get(format!("{noun}Name")).is_some();
        Some((if is_named { Capability::NamedIam } else { Capability::Iam }, name))
    });
    needs.max_by_key(|(needed, _)| *needed)
}

/// No message quotes the value, which may be a secret.
pub fn check_parameter(cx: &mut Cx<'_, '_>, file: &TemplateFile, name: &str, value: &str, span: &Span) {
    let rules = &file.template.tree["Parameters"][name];
    let kind = rules["Type"].as_str().unwrap_or_default();
    let is_list = kind.contains("List") && !kind.starts_with("AWS::SSM::Parameter::Value");
    let items = if is_list { value.split(',').map(str::trim).collect() } else { vec![value] };
    if let Some(rule) = items.into_iter().find_map(|item| broken_rule(rules, kind, item)) {
        let hint = rules["ConstraintDescription"].as_str().unwrap_or("correct the value, or the template");
        cx.error(span, format!("the parameter `{name}` of {} must {rule}", file.name), hint);
    }
}

fn broken_rule(rules: &Json, kind: &str, value: &str) -> Option<String> {
    let allowed =
        Vec::from_iter(rules["AllowedValues"].as_array().into_iter().flatten().filter_map(Json::as_str));
    let (is_number, number) = (kind.ends_with("Number") || kind == "List<Number>", value.parse::<f64>().ok());
    let is_same = |one: &&str| *one == value || is_number && one.parse::<f64>().ok() == number;
    // A pattern in a part of Java's dialect that is not known here is left to CloudFormation.
    let pattern = rules["AllowedPattern"].as_str().filter(|_| !is_number);
    let is_unmatched =
        |it: &&str| Regex::new(&format!("^(?:{it})$")).is_ok_and(|regex| !regex.is_match(value));
    let (measure, what, bounds) = match is_number {
        true => (number, "be", ["MinValue", "MaxValue"]),
        false => (
            (kind == "String").then(|| value.chars().count() as f64),
            "have a length of",
            ["MinLength", "MaxLength"],
        ),
    };
    let [least, most] = bounds.map(|bound| rules[bound].as_str()?.parse::<f64>().ok().zip(measure));
    if is_number && number.is_none() {
        Some("be a number".to_owned())
    } else if !allowed.is_empty() && !allowed.iter().any(is_same) {
        Some(format!("be one of {:.300}", allowed.join(", ")))
    } else if let Some(pattern) = pattern.filter(is_unmatched) {
        Some(format!("match `{pattern}`"))
    } else if let Some((least, _)) = least.filter(|(least, it)| it < least) {
        Some(format!("{what} at least {least}"))
    } else {
        most.filter(|(most, it)| it > most).map(|(most, _)| format!("{what} at most {most}"))
    }
}
