//! CloudFormation templates, read so that formatting, key order and the choice of JSON or YAML
//! make no difference.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value as Json, json};

use crate::declaration::node::{Kind, Node};
use crate::declaration::yaml::{self, Dialect, Parsed};
use crate::kinds::aws::{STACK, StackKind};
use crate::model::{Diagnostic, SourceFile, Values, sha256_hex};

/// The most that CloudFormation takes in a request, and from S3.
pub const INLINE_BYTES: usize = 51_200;
const LARGEST_BYTES: usize = 1_000_000;

#[derive(Clone)]
pub struct Template {
    /// The text to send: the file's own, or JSON where the file has what CloudFormation refuses, which is
    /// an alias, a merge, an empty section or an empty document.
    pub body: Arc<[u8]>,
    /// The `template` field, a hash of everything; a `resources.ID` for each resource; and a
    /// `template.SECTION` for each other section that has an effect.
    pub fields: Values<StackKind>,
    pub parameters: BTreeMap<String, Parameter>,
    /// Every scalar is a string, and every intrinsic function is in its long form.
    pub tree: Json,
}

#[derive(Clone)]
pub struct Parameter {
    pub default: Option<String>,
    pub no_echo: bool,
    /// CDK's own bookkeeping, which is neither set nor compared.
    pub internal: bool,
}

/// Why a text is not a template.
pub type Flaw = Box<Diagnostic>;

fn flaw<T>(message: &str) -> Result<T, Flaw> {
    Err(Diagnostic::error(message).into())
}

impl Template {
    pub fn parse(text: &str) -> Result<Self, Flaw> {
        Self::read(&unnamed(text)).map(|(template, _)| template)
    }

    /// Also gives the warnings about the file. JSON is read as the YAML that it is, which keeps each number as
    /// it was written.
    pub fn read(source: &Arc<SourceFile>) -> Result<(Self, Vec<Diagnostic>), Flaw> {
        if source.text.len() > LARGEST_BYTES {
            return flaw("it is larger than CloudFormation's limit of 1 MB");
        }
        let (root, warnings, has_shortcuts) = document(source)?;
        let mut tree = to_json(&root, false);
        if entries(&tree["Resources"]).next().is_none() {
            return flaw("it has no `Resources`");
        }
        if has_shortcuts || entries(&tree).any(|(_, section)| section.is_null()) {
            let mut rewritten = to_json(&root, true);
            drop_empty_sections(&mut rewritten);
            // A place in the rewritten text would mean nothing to the reader.
            let template = Self::parse(&rewritten.to_string()).or_else(|error| flaw(&error.message))?;
            return Ok((template, warnings));
        }
        drop_empty_sections(&mut tree);
        tree.sort_all_objects();
        let parameter = |(name, rules): (&String, &Json)| {
            let parameter = Parameter {
                default: rules["Default"].as_str().map(str::to_owned),
                no_echo: rules["NoEcho"].as_str().is_some_and(|flag| flag.eq_ignore_ascii_case("true")),
                internal: rules["Description"].as_str().is_some_and(|text| text.contains("[cdk:skip]")),
            };
            (name.clone(), parameter)
        };
        let parameters = entries(&tree["Parameters"]).map(parameter).collect();
        Ok((Self { body: source.text.as_bytes().into(), fields: fields(&tree), parameters, tree }, warnings))
    }

    /// Reads what CloudFormation gives back, where a `?` that stands for a lost character may be
    /// in a place at which YAML takes it for syntax.
    pub fn parse_live(text: &str) -> Result<Self, Flaw> {
        Self::parse(&text.replace('?', "¿")).or_else(|_| Self::parse(text))
    }

    /// The tree with its numbers and booleans as CloudFormation reads them, to be edited and sent.
    pub fn typed_tree(&self) -> Result<Json, Flaw> {
        Ok(to_json(&document(&unnamed(&String::from_utf8_lossy(&self.body)))?.0, true))
    }

    /// Whether it must be sent through S3.
    pub fn is_large(&self) -> bool {
        self.body.len() > INLINE_BYTES
    }

    /// Each output's name, with the name of its export where that is plain text.
    pub fn outputs(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        entries(&self.tree["Outputs"])
            .map(|(name, output)| (name.as_str(), output["Export"]["Name"].as_str()))
    }

    /// The resources, with those inside each `Fn::ForEach`.
    pub fn resources(&self) -> impl Iterator<Item = (&String, &Json)> {
        resources(&self.tree["Resources"]).into_iter()
    }

    /// Any other document that CloudFormation takes as JSON, such as a stack policy.
    pub fn data(source: &Arc<SourceFile>) -> Result<Json, Flaw> {
        Ok(to_json(&document(source)?.0, false))
    }

    pub fn has_resource_of_type(&self, kind: &str) -> bool {
        self.resources().any(|(_, resource)| resource["Type"] == kind)
    }

    pub fn has_transform(&self) -> bool {
        !self.tree["Transform"].is_null() || self.tree["Resources"].to_string().contains("\"Fn::Transform\"")
    }

    /// Where in a CDK app the resource was made.
    pub fn construct_path(&self, resource: &str) -> Option<&str> {
        self.tree["Resources"][resource]["Metadata"]["aws:cdk:path"].as_str()
    }
}

/// A parameter's default may be secret.
impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fields.get(STACK.template).fmt(f)
    }
}

/// The text as far as it survives CloudFormation, which turns characters outside ASCII into `?`.
pub fn as_read_back(text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    for character in text.chars().map(|c| if c.is_ascii() { c } else { '?' }) {
        if character != '?' || !kept.ends_with('?') {
            kept.push(character);
        }
    }
    kept
}

fn entries(map: &Json) -> impl Iterator<Item = (&String, &Json)> {
    map.as_object().into_iter().flatten()
}

fn resources(section: &Json) -> Vec<(&String, &Json)> {
    let within = |(name, value): (&'_ String, &'_ Json)| name.starts_with("Fn::ForEach") && value.is_array();
    let (loops, mut all): (Vec<_>, Vec<_>) = entries(section).partition(|entry| within(*entry));
    all.extend(loops.into_iter().flat_map(|(_, arguments)| resources(&arguments[2])));
    all
}

fn fields(tree: &Json) -> Values<StackKind> {
    let hash = |text: String| format!("#{}", sha256_hex(text).get(..12).unwrap_or_default());
    let lenient = |part: &Json| hash(as_read_back(&part.to_string()));
    let mut fields = Values::new().with(STACK.template, hash(tree.to_string()));
    for (name, section) in entries(tree) {
        if !matches!(name.as_str(), "Resources" | "Description" | "AWSTemplateFormatVersion") {
            fields = fields.with(STACK.sections.at(name), lenient(section));
        }
    }
    entries(&tree["Resources"]).fold(fields, |fields, (name, resource)| {
        let kind = resource["Type"].as_str().unwrap_or("macro");
        fields.with(STACK.resources.at(name), format!("{kind} {}", lenient(resource)))
    })
}

fn unnamed(text: &str) -> Arc<SourceFile> {
    Arc::new(SourceFile { name: String::new(), path: PathBuf::new(), text: text.to_owned() })
}

/// The document with the warnings about it, and whether CloudFormation would refuse the way that it is written.
fn document(source: &Arc<SourceFile>) -> Result<(Node, Vec<Diagnostic>, bool), Flaw> {
    let Parsed { root, diagnostics, has_shortcuts } = yaml::parse(source, Dialect::Template);
    let (errors, warnings): (Vec<_>, _) = diagnostics.into_iter().partition(Diagnostic::is_error);
    match (errors.into_iter().next(), root) {
        (Some(error), _) => Err(error.into()),
        (None, Some(root)) => Ok((root, warnings, has_shortcuts)),
        (None, None) => flaw("it cannot be read"),
    }
}

fn drop_empty_sections(document: &mut Json) {
    if let Some(sections) = document.as_object_mut() {
        sections.retain(|_, section| !section.is_null() && *section != json!({}));
    }
}

/// A plain scalar of YAML 1.1. A number that JSON would spell otherwise stays as it was written.
fn typed(text: &str) -> Json {
    match text {
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => true.into(),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => false.into(),
        _ => {
            let number = text.parse::<serde_json::Number>().ok().filter(|number| number.to_string() == text);
            number.map_or_else(|| text.into(), Json::Number)
        }
    }
}

/// `Fn::GetAtt` has two spellings.
fn entry(key: String, value: Json) -> (String, Json) {
    match value.as_str().and_then(|path| path.split_once('.')) {
        Some((resource, attribute)) if key == "Fn::GetAtt" => (key, json!([resource, attribute])),
        _ => (key, value),
    }
}

/// The node as JSON. Unless it is `typed`, every scalar is a string.
fn to_json(node: &Node, is_typed: bool) -> Json {
    match &node.kind {
        Kind::Scalar { text, plain: true } if is_typed => typed(text),
        Kind::Scalar { text, plain: true }
            if matches!(text.as_str(), "True" | "TRUE" | "False" | "FALSE") =>
        {
            text.to_lowercase().into()
        }
        Kind::Scalar { text, .. } => text.as_str().into(),
        Kind::List(items) => items.iter().map(|item| to_json(item, is_typed)).collect(),
        Kind::Map(pairs) => {
            pairs.iter().map(|pair| entry(pair.key.clone(), to_json(&pair.value, is_typed))).collect()
        }
        _ => Json::Null,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;

    use super::*;

    const SOUND: &[&str] = &[
        include_str!("../../../fixtures/northwind/stacks/orders.yaml"),
        "Parameters:\n  Key: { Type: String, NoEcho: True, Default: 1.10 }\nResources:\n  A: &a\n    Type: T\n    \
         Properties: { Arn: !GetAtt B.Arn, Size: 5, Text: !Sub '${Key}é' }\n  B:\n    <<: [*a]\n    Type: U\n\
         Outputs:\n  Url: { Value: !Ref A, Export: { Name: url } }\n",
        r#"{"Resources": {"A": {"Type": "T", "Properties": {"Face": "\ud83d\ude00", "List": [1, true, null]}}}}"#,
    ];
    const SPLINTERS: &str = "&a |*a|<<: |!Ref |!GetAtt |!!str |! |? |: |- |[|]|{|}|,|\"|'|\\|\n|\n  |\t|---\n|...\n|\
                             %YAML 1.2\n|#|>-\n|~|1e999|-0|é|\u{feff}|\u{85}|\u{0}|Resources|Fn::GetAtt|.";

    #[test]
    fn a_number_keeps_its_spelling_when_a_template_is_rewritten() {
        let resources = r#""Resources": {"A": {"Version": 5.70, "Id": 123456789012345678901, "Port": 80}}"#;
        let clean = Template::parse(&format!("{{{resources}}}")).unwrap();
        let rewritten = Template::parse(&format!(r#"{{"Outputs": null, {resources}}}"#)).unwrap();
        assert_eq!(rewritten.tree, clean.tree);
        let edited = json!({"Version": "5.70", "Id": "123456789012345678901", "Port": 80});
        assert_eq!(clean.typed_tree().unwrap()["Resources"]["A"], edited);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_damaged_template_is_refused_or_means_what_is_sent(
            sound in select(SOUND),
            edits in prop::collection::vec(
                (any::<Index>(), 0..6_usize, prop::collection::vec(select(Vec::from_iter(SPLINTERS.split('|'))), 0..3)),
                0..4,
            ),
        ) {
            let mut text: Vec<char> = sound.chars().collect();
            for (at, removed, inserted) in edits {
                let start = at.index(text.len());
                text.splice(start..text.len().min(start + removed), inserted.concat().chars());
            }
            let text = String::from_iter(text);
            match Template::parse(&text) {
                Ok(template) => {
                    let sent = Template::parse(str::from_utf8(&template.body).unwrap()).unwrap();
                    prop_assert_eq!(&sent.tree, &template.tree);
                    prop_assert_eq!(&sent.body, &template.body);
                }
                Err(flaw) => prop_assert!(!flaw.render(false).is_empty()),
            }
        }
    }
}
