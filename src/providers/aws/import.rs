//! Live stacks as `stacks`, each with its template.

use serde_json::{Map, Value as Json};

use super::cloudformation::{Live, NESTED_STACK, describe, template_text};
use super::session::Aws;
use crate::kinds::aws::template::Template;
use crate::kinds::aws::{MARK_TAG, PLACE};
use crate::model::Error;
use crate::providers::Settings;
use crate::providers::import::{Draft, Survey, literal, put, shows_secret};

/// The ends of the names that hold a secret itself, as opposed to where one is kept.
const SECRET_ENDINGS: &[&str] = &[
    "password",
    "passwd",
    "secret",
    "secretstring",
    "token",
    "apikey",
    "privatekey",
    "secretkey",
    "accesskey",
];

pub async fn read(settings: &Settings, survey: &Survey, draft: &mut Draft) -> Result<(), Error> {
    let session = Aws::connect(settings).await?.session(&survey.aws, None).await?;
    for name in &survey.stacks {
        let live = describe(&session, name).await?.ok_or_else(|| {
            Error::new(format!("there is no stack `{name}` in {}", session.place()))
                .hint("check the name, and `aws.region` in the platform's file")
        })?;
        let text = template_text(&session, &live.id).await?;
        if let Err(reason) = stack(survey, &live, text, draft) {
            draft.note(format!("the stack `{}`: {reason}", live.name));
        }
    }
    if draft.has(&["stacks"]) && !survey.aws.has(PLACE.region) {
        draft.put(&["aws", "region"], session.region.as_str());
    }
    Ok(())
}

fn stack(survey: &Survey, live: &Live, text: String, draft: &mut Draft) -> Result<(), String> {
    if survey.is_anothers(live.tags.get(MARK_TAG).map(String::as_str)) {
        return Err("it belongs to another scope".to_owned());
    }
    let template = Template::parse_live(&text)
        .map_err(|flaw| format!("its template cannot be read: {}", flaw.message))?;
    let holds_secret =
        |name: &str, value: &str| is_secret(name, value) || value.contains("://") && shows_secret(value);
    let exposed = template.parameters.iter().find(|(name, parameter)| {
        let default = parameter.default.as_deref().filter(|default| !default.is_empty());
        let value = live.parameters.get(*name).filter(|_| !parameter.no_echo);
        default.is_some_and(|default| parameter.no_echo || holds_secret(name, default))
            || value.is_some_and(|value| holds_secret(name, value))
    });
    let tagged =
        || live.tags.iter().find(|(name, value)| holds_secret(name, value)).map(|(name, _)| name.as_str());
    if let Some(name) =
        exposed.map(|(name, _)| name.as_str()).or_else(tagged).or_else(|| secret_in(&template.tree))
    {
        return Err(format!(
            "`{name}` seems to hold a secret; pass it as a NoEcho parameter with no default"
        ));
    }

    let key = survey.key(&live.name, |key| draft.has(&["stacks", key]));
    let extension = if text.trim_start().starts_with('{') { "json" } else { "yaml" };
    let path = format!("stacks/{}-{key}.{extension}", survey.slug);
    let mut entry = Map::new();
    put(&mut entry, &["name"], live.name.as_str());
    put(&mut entry, &["template"], format!("../{path}"));
    put(&mut entry, &["capabilities"], capabilities(&template.tree));
    put(&mut entry, &["termination_protection"], live.protected.filter(|on| *on));
    for (name, parameter) in template.parameters.iter().filter(|(_, parameter)| !parameter.internal) {
        let value = if parameter.no_echo {
            let secret = format!("{key}_{name}");
            draft.put(&["secrets", &secret], Map::new());
            draft.note(format!(
                "stacks.{key}: the value of {name}, which AWS hides; give it with `orgform secret set {} {secret}`",
                survey.slug
            ));
            Some(format!("${{secrets.{secret}}}"))
        } else {
            live.parameters
                .get(name)
                .filter(|value| parameter.default.as_ref() != Some(value))
                .map(|it| literal(it))
        };
        put(&mut entry, &["parameters", name], value);
    }
    for (name, value) in live.tags.iter().filter(|(name, _)| *name != MARK_TAG && !name.starts_with("aws:")) {
        put(&mut entry, &["tags", name], literal(value));
    }
    if text.contains('?') {
        draft.note(format!(
            "{path}: AWS gives `?` for each character outside ASCII, so check those before adopting"
        ));
    }
    draft.put(&["stacks", &key], entry);
    draft.files.insert(path, text);
    Ok(())
}

fn is_secret(name: &str, value: &str) -> bool {
    let name = name.replace(['_', '-'], "").to_lowercase();
    let is_pointer = ["{{resolve:", "arn:", "/"].iter().any(|start| value.starts_with(start));
    SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending))
        && !is_pointer
        && !matches!(value, "" | "true" | "false")
}

/// The name of a property, or of a `{Name, Value}` pair, that is given a secret as plain text.
fn secret_in(tree: &Json) -> Option<&str> {
    match tree {
        Json::Array(items) => items.iter().find_map(secret_in),
        Json::Object(members) => {
            let text = |name| members.get(name).and_then(Json::as_str);
            let pairs = members.iter().filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)));
            let mut pairs = pairs.chain(text("Name").zip(text("Value")));
            let own = pairs.find(|(name, value)| is_secret(name, value)).map(|(name, _)| name);
            own.or_else(|| members.values().find_map(secret_in))
        }
        _ => None,
    }
}

/// What a nested stack or a macro will create cannot be seen, so either gets both.
fn capabilities(tree: &Json) -> Vec<&'static str> {
    let resources = tree["Resources"].as_object().into_iter().flatten();
    let types: Vec<&str> = resources.filter_map(|(_, resource)| resource["Type"].as_str()).collect();
    let expands = tree.get("Transform").is_some() || types.contains(&NESTED_STACK);
    let has_iam = expands || types.iter().any(|kind| kind.starts_with("AWS::IAM::"));
    has_iam
        .then_some("CAPABILITY_NAMED_IAM")
        .into_iter()
        .chain(expands.then_some("CAPABILITY_AUTO_EXPAND"))
        .collect()
}
