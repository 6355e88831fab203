//! CloudFormation templates, read so that formatting, key order and the choice of JSON or YAML
//! make no difference.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use serde_json::{Map, Value as Json, json};
use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, StrInput};

use super::{Fields, height, sha256_hex};

/// The most that CloudFormation takes in a request, and from S3.
pub const INLINE_BYTES: usize = 51_200;
const LARGEST_BYTES: usize = 1_000_000;
const DEEPEST: usize = 64;
/// What aliases may add to a template.
const ALIASED_BYTES: usize = 4 * LARGEST_BYTES;

pub struct Template {
    /// The text to send: the file's own, or JSON where the file has what CloudFormation refuses, which is
    /// an alias, a merge, an empty section or an empty document.
    pub body: Arc<[u8]>,
    /// The `template` field, a hash of everything; a `resources.ID` for each resource; and a
    /// `template.SECTION` for each other section that has an effect.
    pub fields: Fields,
    pub parameters: BTreeMap<String, Parameter>,
    /// Every scalar is a string, and every intrinsic function is in its long form.
    pub tree: Json,
}

pub struct Parameter {
    pub default: Option<String>,
    pub no_echo: bool,
    /// CDK's own bookkeeping, which is neither set nor compared.
    pub internal: bool,
}

/// Why a text is not a template, and the byte at which that shows, if any.
#[derive(Debug)]
pub struct Flaw {
    pub message: String,
    pub at: Option<usize>,
}

fn flaw<T>(message: impl Into<String>, at: Option<usize>) -> Result<T, Flaw> {
    Err(Flaw { message: message.into(), at })
}

impl Template {
    pub fn parse(text: &str) -> Result<Self, Flaw> {
        if text.len() > LARGEST_BYTES {
            return flaw("it is larger than CloudFormation's limit of 1 MB", None);
        }
        // JSON is read as the YAML that it is, which keeps each number as it was written.
        let (mut tree, rewrite) = Reader::read(text, false)?;
        if tree.is_object() && (rewrite || entries(&tree).any(|(_, section)| section.is_null())) {
            let mut document = typed_document(text)?;
            drop_empty_sections(&mut document);
            return Self::parse(&document.to_string());
        }
        drop_empty_sections(&mut tree);
        tree.sort_all_objects();
        if entries(&tree["Resources"]).next().is_none() {
            return flaw("it has no `Resources`", None);
        }
        let parameter = |(name, rules): (&String, &Json)| {
            let parameter = Parameter {
                default: rules["Default"].as_str().map(str::to_owned),
                no_echo: rules["NoEcho"].as_str().is_some_and(|flag| flag.eq_ignore_ascii_case("true")),
                internal: rules["Description"].as_str().is_some_and(|text| text.contains("[cdk:skip]")),
            };
            (name.clone(), parameter)
        };
        Ok(Self {
            body: text.as_bytes().into(),
            fields: fields(&tree),
            parameters: entries(&tree["Parameters"]).map(parameter).collect(),
            tree,
        })
    }

    /// Reads what CloudFormation gives back, where a `?` that stands for a lost character may be
    /// in a place at which YAML takes it for syntax.
    pub fn parse_live(text: &str) -> Result<Self, Flaw> {
        Self::parse(&text.replace('?', "¿")).or_else(|_| Self::parse(text))
    }

    /// The tree with its numbers and booleans as CloudFormation reads them, to be edited and sent.
    pub fn typed_tree(&self) -> Result<Json, Flaw> {
        typed_document(&String::from_utf8_lossy(&self.body))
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

    pub fn has_resource_of_type(&self, kind: &str) -> bool {
        entries(&self.tree["Resources"]).any(|(_, resource)| resource["Type"] == kind)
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
        self.fields.get("template").fmt(f)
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

fn fields(tree: &Json) -> Fields {
    let hash = |text: String| format!("#{}", sha256_hex(text).get(..12).unwrap_or_default());
    let lenient = |part: &Json| hash(as_read_back(&part.to_string()));
    let mut fields = Fields::new().with("template", hash(tree.to_string()));
    for (name, section) in entries(tree) {
        if !matches!(name.as_str(), "Resources" | "Description" | "AWSTemplateFormatVersion") {
            fields = fields.with(format!("template.{name}"), lenient(section));
        }
    }
    entries(&tree["Resources"]).fold(fields, |fields, (name, resource)| {
        let kind = resource["Type"].as_str().unwrap_or("macro");
        fields.with(format!("resources.{name}"), format!("{kind} {}", lenient(resource)))
    })
}

fn typed_document(text: &str) -> Result<Json, Flaw> {
    Reader::read(text, true).map(|(document, _)| document)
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

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    /// Each anchor's value, its size and its depth.
    anchors: HashMap<usize, (Json, usize, usize)>,
    aliased: usize,
    typed: bool,
    at: Option<usize>,
    rewrite: bool,
}

impl<'a> Reader<'a> {
    /// The document, and whether its text has to be rewritten for CloudFormation.
    fn read(text: &'a str, typed: bool) -> Result<(Json, bool), Flaw> {
        let mut options = Options::default();
        options.set_emit_comments(false);
        let parser = Parser::new_from_str_with_options(text, options);
        let mut reader =
            Self { parser, anchors: HashMap::new(), aliased: 0, typed, at: None, rewrite: false };
        let mut root = Json::Null;
        loop {
            match reader.next()? {
                Event::StreamEnd { .. } => return Ok((root, reader.rewrite)),
                event if event.is_node() => match (reader.at, reader.node(event, 0)?) {
                    (_, Json::Null) => reader.rewrite = true,
                    (_, document) if root.is_null() => root = document,
                    (start, _) => return flaw("it has a second YAML document", start),
                },
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Result<Event<'a>, Flaw> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                self.at = span.byte_range().map(|range| range.start);
                Ok(event)
            }
            Some(Err(error)) => flaw(error.info(), error.marker().byte_offset()),
            None => flaw("it ends too early", None),
        }
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Json, Flaw> {
        self.charge(0, depth)?;
        let (anchor, tagged) = (event.anchor_id(), event.tag().is_some());
        let function = event.tag().filter(|tag| tag.is_custom()).map(|tag| match tag.suffix() {
            name @ ("Ref" | "Condition") => name.to_owned(),
            name => format!("Fn::{name}"),
        });
        let mut value = match event {
            Event::Scalar { value, style, .. } => {
                let plain = matches!(style, ScalarStyle::Plain { .. }) && !tagged;
                match value.as_ref() {
                    "" | "~" | "null" | "Null" | "NULL" if plain => Json::Null,
                    text if plain && self.typed => typed(text),
                    "True" | "TRUE" | "False" | "FALSE" if plain => value.to_lowercase().into(),
                    text => text.into(),
                }
            }
            Event::SequenceStart { .. } => self.list(depth)?,
            Event::MappingStart { .. } => self.map(depth)?,
            Event::Alias { anchor_id, .. } => {
                let Some((value, size, height)) = self.anchors.get(&anchor_id).cloned() else {
                    return flaw("an alias is inside the value that it stands for", self.at);
                };
                self.charge(size, depth + height)?;
                self.rewrite = true;
                value
            }
            _ => return flaw("a value is missing", self.at),
        };
        if let Some(function) = function {
            value = Json::from_iter([entry(function, value)]);
        }
        if let Some(anchor) = anchor {
            let size = value.to_string().len();
            self.charge(size, depth)?;
            self.anchors.insert(anchor, (value.clone(), size, height(&value)));
        }
        Ok(value)
    }

    fn charge(&mut self, size: usize, depth: usize) -> Result<(), Flaw> {
        self.aliased += size;
        if depth > DEEPEST {
            return flaw(format!("it is nested more than {DEEPEST} levels deep"), self.at);
        }
        if self.aliased > ALIASED_BYTES {
            return flaw("its aliases expand it too far", self.at);
        }
        Ok(())
    }

    fn list(&mut self, depth: usize) -> Result<Json, Flaw> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd { .. } => return Ok(items.into()),
                event => items.push(self.node(event, depth + 1)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Json, Flaw> {
        let (mut map, mut merged) = (Map::new(), Vec::new());
        loop {
            let key = match self.next()? {
                Event::MappingEnd { .. } => break,
                Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } if value == "<<" => {
                    let event = self.next()?;
                    match self.node(event, depth + 1)? {
                        Json::Array(maps) => merged.extend(maps),
                        one => merged.push(one),
                    }
                    continue;
                }
                Event::Scalar { value, .. } if !map.contains_key(value.as_ref()) => value.into_owned(),
                Event::Scalar { value, .. } => {
                    return flaw(format!("the key `{value}` is there twice"), self.at);
                }
                _ => return flaw("a key must be text", self.at),
            };
            let event = self.next()?;
            map.extend([entry(key, self.node(event, depth + 1)?)]);
        }
        // The map's own keys win over merged ones, and an earlier merge over a later one.
        for other in merged {
            let Json::Object(other) = other else {
                return flaw("`<<` takes a map or a list of maps", self.at);
            };
            for (key, value) in other {
                map.entry(key).or_insert(value);
            }
            self.rewrite = true;
        }
        Ok(map.into())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;

    use super::*;

    const SOUND: &[&str] = &[
        include_str!("../../fixtures/northwind/stacks/orders.yaml"),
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
                Err(flaw) => prop_assert!(flaw.at.is_none_or(|at| at <= text.len()), "{flaw:?}"),
            }
        }
    }
}
