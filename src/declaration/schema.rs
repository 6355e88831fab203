//! The JSON Schema that editors complete and check files with.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

/// Matches a string with a reference in it.
const REFERENCE: &str = r"\$\{";

/// One schema for platform files, org files and the partial files that they extend.
pub fn of<Platform: JsonSchema, Sections: JsonSchema>() -> Value {
    let mut schema = generate::<Sections>();
    let platform = generate::<Platform>().get_mut("properties").map(Value::take).unwrap_or_default();
    add_properties(&mut schema, platform);
    let properties = schema.get("properties").cloned();
    let overrides =
        json!({"type": ["object", "null"], "properties": properties, "additionalProperties": false});
    add_properties(
        &mut schema,
        json!({
            "$schema": {"description": "The schema that an editor checks this file with.", "type": "string"},
            "environments": {
                "description": "By name, the fields that differ in each environment. In the platform the first is \
                                the default. An org is only in those that it lists, or else in the default.",
                "type": ["object", "array", "string", "null"],
                "items": {"type": "string"},
                "additionalProperties": overrides,
            },
            "extends": {
                "description": "Files to put underneath this one. Maps merge, lists and scalars replace, and \
                                `null` removes an inherited entry.",
                "type": ["string", "array", "null"],
                "items": {"type": "string"},
            },
        }),
    );
    if let Some(root) = schema.as_object_mut() {
        root.insert("title".into(), json!("orgform declaration"));
        root.insert("patternProperties".into(), json!({"^x-": {"description": "A place for YAML anchors."}}));
    }
    schema
}

fn generate<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings
        .with_transform(RecursiveTransform(loosen))
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// Any file may be a partial one, so nothing is required and anything may be `null`. Any value may be a
/// reference to a var, and numbers and booleans may be quoted.
fn loosen(schema: &mut Schema) {
    schema.remove("required");
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    let mut types = match schema.get("type") {
        Some(Value::Array(types)) => types.clone(),
        Some(single) => vec![single.clone()],
        None => return,
    };
    let has = |types: &[Value], name: &str| types.iter().any(|known| known == name);
    if !has(&types, "string") {
        let pattern = match () {
            () if has(&types, "integer") => format!("^[0-9]+$|{REFERENCE}"),
            () if has(&types, "boolean") => any_case(&["true", "false", "yes", "no", "on", "off"]),
            // One value stands for a list of one.
            () if has(&types, "array") => format!("^[^,]*$|{REFERENCE}"),
            () => REFERENCE.to_owned(),
        };
        schema.insert("pattern".into(), pattern.into());
        types.push("string".into());
    }
    if !has(&types, "null") {
        types.push("null".into());
    }
    schema.insert("type".into(), types.into());
}

/// The schema of a scalar. A choice lists its words as examples, since `enum` would insist on their case.
pub fn scalar(types: &[&str], choices: &[&str]) -> Value {
    match choices {
        [] => json!({"type": types}),
        _ => json!({"type": "string", "pattern": any_case(choices), "examples": choices}),
    }
}

fn any_case(words: &[&str]) -> String {
    let letter = |c: char| format!("[{}{}]", c.to_ascii_lowercase(), c.to_ascii_uppercase());
    let words: Vec<String> = words.iter().map(|word| word.chars().map(letter).collect()).collect();
    format!("^({})$|{REFERENCE}", words.join("|"))
}

pub fn add_properties(schema: &mut Value, added: Value) {
    let properties = schema.as_object_mut().map(|schema| schema.entry("properties").or_insert(json!({})));
    if let (Some(Value::Object(properties)), Value::Object(added)) = (properties, added) {
        properties.extend(added);
    }
}
