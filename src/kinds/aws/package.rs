//! A template's local files become objects in S3, named by their content.
//!
//! The bucket and the keys of Lambda code are parameters that orgform adds. So new code leaves the template as it
//! is, and a rollback only has to set a parameter.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::files::TemplateFile;
use super::template::Template;
use crate::declaration::files::Files;
use crate::kinds::aws::FileAsset;
use crate::kinds::sources::{self, Choice};
use crate::model::{Block, Diagnostic, Span, sha256_hex};

pub const BUCKET_PARAMETER: &str = "OrgformBucket";
/// How the parameters for code start.
pub const CODE_PARAMETER: &str = "OrgformCode";
const DEEPEST: usize = 5;
const MOST_FILES: usize = 500;
const INCLUDE: &str = "AWS::Include";

/// How a property names an object.
#[derive(Clone, Copy)]
enum Form {
    /// A map, with these names for the bucket and the key.
    Pair(&'static str, &'static str),
    Uri,
    Url,
}

#[derive(Clone, Copy, PartialEq)]
enum Content {
    /// Zipped, and covered by releases.
    Code,
    Archive,
    File,
    Template,
}

const SAM: Form = Form::Pair("Bucket", "Key");
const PREFIXED: Form = Form::Pair("S3Bucket", "S3Key");

/// Each type without its `AWS::`, and a property of it that may be a local path.
const ARTIFACTS: &[(&str, &str, Form, Content)] = &[
    ("Serverless::Function", "/CodeUri", SAM, Content::Code),
    ("Serverless::LayerVersion", "/ContentUri", SAM, Content::Code),
    ("Serverless::Api", "/DefinitionUri", SAM, Content::File),
    ("Serverless::HttpApi", "/DefinitionUri", SAM, Content::File),
    ("Serverless::StateMachine", "/DefinitionUri", SAM, Content::File),
    ("Serverless::GraphQLApi", "/SchemaUri", Form::Uri, Content::File),
    ("Serverless::Application", "/Location", Form::Url, Content::Template),
    ("Lambda::Function", "/Code", PREFIXED, Content::Code),
    ("Lambda::LayerVersion", "/Content", PREFIXED, Content::Code),
    ("CloudFormation::Stack", "/TemplateURL", Form::Url, Content::Template),
    ("CloudFormation::StackSet", "/TemplateURL", Form::Url, Content::Template),
    ("CloudFormation::ModuleVersion", "/ModulePackage", Form::Uri, Content::Archive),
    ("ApiGateway::RestApi", "/BodyS3Location", SAM, Content::File),
    ("ApiGatewayV2::Api", "/BodyS3Location", SAM, Content::File),
    ("AppSync::GraphQLSchema", "/DefinitionS3Location", Form::Uri, Content::File),
    ("AppSync::Resolver", "/CodeS3Location", Form::Uri, Content::File),
    ("AppSync::Resolver", "/RequestMappingTemplateS3Location", Form::Uri, Content::File),
    ("AppSync::Resolver", "/ResponseMappingTemplateS3Location", Form::Uri, Content::File),
    ("AppSync::FunctionConfiguration", "/CodeS3Location", Form::Uri, Content::File),
    ("AppSync::FunctionConfiguration", "/RequestMappingTemplateS3Location", Form::Uri, Content::File),
    ("AppSync::FunctionConfiguration", "/ResponseMappingTemplateS3Location", Form::Uri, Content::File),
    ("ElasticBeanstalk::ApplicationVersion", "/SourceBundle", PREFIXED, Content::Archive),
    ("Glue::Job", "/Command/ScriptLocation", Form::Uri, Content::File),
    ("StepFunctions::StateMachine", "/DefinitionS3Location", SAM, Content::File),
    ("CodeCommit::Repository", "/Code/S3", SAM, Content::Archive),
];

#[derive(Debug, Default)]
pub struct Package {
    pub assets: Vec<FileAsset>,
    /// The key of each piece of code, by its parameter. Code that is not built yet must not stop a rollback.
    pub code: BTreeMap<String, Result<String, Block>>,
    pub nested: Vec<TemplateFile>,
}

impl Package {
    pub fn is_empty(&self) -> bool {
        self.assets.is_empty() && self.code.is_empty()
    }
}

pub type Packed = Result<(Arc<Template>, Arc<Package>), Box<Diagnostic>>;

fn local(value: &Json) -> Option<&str> {
    value.as_str().filter(|it| !it.contains("://") && !it.starts_with("{{"))
}

fn properties(resource: &Json) -> impl Iterator<Item = (&'static str, Form, Content)> + use<> {
    let kind = resource["Type"].as_str().unwrap_or_default().trim_start_matches("AWS::").to_owned();
    ARTIFACTS
        .iter()
        .filter(move |it| it.0 == kind)
        .map(|(_, property, form, content)| (*property, *form, *content))
}

/// The properties of the resource that are local paths.
pub fn local_properties(resource: &Json) -> impl Iterator<Item = &'static str> {
    let all = properties(resource).map(|(property, ..)| property);
    all.filter(|property| resource["Properties"].pointer(property).and_then(local).is_some())
}

fn refusal(message: String, hint: &str) -> Box<Diagnostic> {
    Diagnostic::error(message).hint(hint).into()
}

/// The template at `path` as it is to be sent, with what must be uploaded first.
pub fn pack(template: &Arc<Template>, path: &Path, files: &Files) -> Packed {
    let mut packer = Packer { files, package: Package::default(), seen: 0 };
    let (template, code) = packer.template(template, path, 0)?;
    Ok((template, Arc::new(Package { code, ..packer.package })))
}

type Code = BTreeMap<String, Result<String, Block>>;

struct Packer<'a> {
    files: &'a Files,
    package: Package,
    seen: usize,
}

impl Packer<'_> {
    fn template(
        &mut self,
        template: &Arc<Template>,
        path: &Path,
        depth: usize,
    ) -> Result<(Arc<Template>, Code), Box<Diagnostic>> {
        let inherited = &template.tree["Globals"]["Function"]["CodeUri"];
        let has_paths = template.resources().any(|(_, it)| local_properties(it).next().is_some());
        if !has_paths
            && local(inherited).is_none()
            && !String::from_utf8_lossy(&template.body).contains(INCLUDE)
        {
            return Ok((template.clone(), Code::new()));
        }
        let (mut tree, mut code, before) = (template.typed_tree()?, Code::new(), self.seen);
        let folder = path.parent().unwrap_or(path);
        if let Some(value) = tree.pointer_mut("/Globals/Function/CodeUri") {
            self.replace(value, folder, SAM, Content::Code, "", &mut code)?;
        }
        for (name, resource) in tree.get_mut("Resources").and_then(Json::as_object_mut).into_iter().flatten()
        {
            for (property, form, content) in properties(resource) {
                let Some(value) = resource.pointer_mut(&format!("/Properties{property}")) else { continue };
                match local(value) {
                    Some(written) if content == Content::Template => {
                        let inner = folder.join(written.replace('\\', "/"));
                        self.nest(name, resource, property, &inner, depth, &mut code)?;
                    }
                    _ => self.replace(value, folder, form, content, name, &mut code)?,
                }
            }
        }
        self.includes(&mut tree, folder)?;
        if self.seen == before {
            return Ok((template.clone(), code));
        }
        publish_versions(&mut tree, &code);
        let mut parameters = tree["Parameters"].as_object().cloned().unwrap_or_default();
        for name in code.keys().map(String::as_str).chain([BUCKET_PARAMETER]) {
            if parameters.insert(name.to_owned(), json!({ "Type": "String" })).is_some() {
                let message =
                    format!("{} has a parameter `{name}`, which orgform adds", self.files.name(path));
                return Err(refusal(message, "rename it"));
            }
        }
        tree.as_object_mut()
            .into_iter()
            .for_each(|all| drop(all.insert("Parameters".to_owned(), parameters.clone().into())));
        Ok((Arc::new(Template::parse(&tree.to_string())?), code))
    }

    fn count(&mut self) -> Result<(), Box<Diagnostic>> {
        self.seen += 1;
        match self.seen > MOST_FILES {
            true => Err(refusal(
                format!("the template names more than {MOST_FILES} local files"),
                "split the stack",
            )),
            false => Ok(()),
        }
    }

    fn replace(
        &mut self,
        value: &mut Json,
        folder: &Path,
        form: Form,
        content: Content,
        name: &str,
        code: &mut Code,
    ) -> Result<(), Box<Diagnostic>> {
        let Some(written) = local(value) else { return Ok(()) };
        self.count()?;
        let path = folder.join(written.replace('\\', "/"));
        let shown = self.files.name(&path);
        if content != Content::File && self.files.is_within(&path) {
            let message = "a template's code cannot be a folder that holds the project, which would be uploaded with it";
            return Err(refusal(message.to_owned(), "move the code to a folder of its own"));
        }
        let key =
            self.asset(path, content != Content::File).map_err(|why| format!("cannot read {shown}: {why}"));
        *value = if content == Content::Code {
            let parameter = format!("{CODE_PARAMETER}{name}");
            let hint = "build it, or correct the path, which is relative to the template";
            code.insert(parameter.clone(), key.map_err(|reason| Block::new(reason, hint)));
            spelt(form, json!({ "Ref": parameter }), "")
        } else {
            let key = key.map_err(|message| refusal(message, "a path is relative to the template"))?;
            spelt(form, json!(key), &key)
        };
        Ok(())
    }

    /// Gives the object's key. What is an archive already is not zipped again.
    fn asset(&mut self, path: PathBuf, is_archive: bool) -> Result<String, String> {
        let is_zipped = path.is_file()
            && path
                .extension()
                .is_some_and(|end| end.eq_ignore_ascii_case("zip") || end.eq_ignore_ascii_case("jar"));
        let zip = is_archive && !is_zipped;
        let read = || content_digest(&path, zip).map_err(|error| error.to_string());
        let digest = self.files.parsed(&PathBuf::from(format!("{}\0{zip}", path.display())), read)?;
        let key = format!("orgform/{digest}{}", if is_archive { ".zip" } else { "" });
        self.package.assets.push(FileAsset {
            path,
            zip,
            key: key.clone(),
            digest: Some(digest),
            ..FileAsset::default()
        });
        Ok(key)
    }

    /// The parameters of a nested template are passed down to it, under the name of its resource.
    fn nest(
        &mut self,
        name: &str,
        resource: &mut Json,
        property: &str,
        path: &Path,
        depth: usize,
        code: &mut Code,
    ) -> Result<(), Box<Diagnostic>> {
        self.count()?;
        let shown = self.files.name(path);
        if depth >= DEEPEST {
            return Err(refusal(
                format!("{shown} is nested more than {DEEPEST} deep"),
                "check that it does not nest itself",
            ));
        }
        let unplaced = |mut error: Box<Diagnostic>| {
            error.span.take_if(|span| span.file().is_none());
            error
        };
        let file = self.files.local(path, &Span::default()).map_err(unplaced)?;
        let (template, _) = super::files::parse(&file).map_err(unplaced)?;
        let (template, inner) = self.template(&template, path, depth + 1)?;
        let needs_bucket = template.parameters.contains_key(BUCKET_PARAMETER);
        if needs_bucket && resource["Type"] == "AWS::CloudFormation::StackSet" {
            let message = format!("{shown} is the template of a stack set, and names local files");
            return Err(refusal(message, "put those in a bucket that every account can read"));
        }
        let key = format!("orgform/{}.template", sha256_hex(&template.body));
        let text = Some(String::from_utf8_lossy(&template.body).into_owned());
        self.package.assets.push(FileAsset { key: key.clone(), text, ..FileAsset::default() });
        self.package.nested.push(TemplateFile {
            name: shown,
            template,
            span: Span::default(),
            package: Arc::default(),
        });

        let mut given = resource["Properties"]["Parameters"].as_object().cloned().unwrap_or_default();
        for (parameter, key) in inner {
            let outer = format!("{CODE_PARAMETER}{name}X{}", parameter.trim_start_matches(CODE_PARAMETER));
            given.insert(parameter, json!({ "Ref": outer }));
            code.insert(outer, key);
        }
        given.extend(needs_bucket.then(|| (BUCKET_PARAMETER.to_owned(), json!({ "Ref": BUCKET_PARAMETER }))));
        if let Some(properties) = resource.get_mut("Properties").and_then(Json::as_object_mut) {
            properties
                .insert(property.trim_start_matches('/').to_owned(), spelt(Form::Url, Json::Null, &key));
            properties.extend(needs_bucket.then(|| ("Parameters".to_owned(), given.into())));
        }
        Ok(())
    }

    fn includes(&mut self, node: &mut Json, folder: &Path) -> Result<(), Box<Diagnostic>> {
        if node["Name"] == INCLUDE
            && let Some(location) = node.pointer_mut("/Parameters/Location")
        {
            return self.replace(location, folder, Form::Uri, Content::File, "", &mut Code::new());
        }
        match node {
            Json::Array(items) => items.iter_mut().try_for_each(|item| self.includes(item, folder)),
            Json::Object(entries) => entries.values_mut().try_for_each(|item| self.includes(item, folder)),
            _ => Ok(()),
        }
    }
}

/// `key` is how a pair has it, and `text` how a string does.
fn spelt(form: Form, key: Json, text: &str) -> Json {
    match form {
        Form::Pair(bucket, name) => json!({ bucket: { "Ref": BUCKET_PARAMETER }, name: key }),
        Form::Uri => json!({ "Fn::Sub": format!("s3://${{{BUCKET_PARAMETER}}}/{text}") }),
        Form::Url => {
            json!({ "Fn::Sub": format!("https://s3.${{AWS::Region}}.${{AWS::URLSuffix}}/${{{BUCKET_PARAMETER}}}/{text}") })
        }
    }
}

/// A version is published anew only when its own properties change, and an alias would stay on the old code.
fn publish_versions(tree: &mut Json, code: &Code) {
    let all = tree.get_mut("Resources").and_then(Json::as_object_mut).into_iter().flatten();
    for (_, version) in all.filter(|(_, it)| it["Type"] == "AWS::Lambda::Version") {
        let function = &version["Properties"]["FunctionName"];
        let name = function["Ref"].as_str().or(function["Fn::GetAtt"][0].as_str()).unwrap_or_default();
        let parameter = format!("{CODE_PARAMETER}{name}");
        let properties = version.get_mut("Properties").and_then(Json::as_object_mut);
        if let Some(properties) =
            properties.filter(|_| parameter != CODE_PARAMETER && code.contains_key(&parameter))
        {
            let parts = Vec::from_iter(
                properties.remove("Description").into_iter().chain([json!({ "Ref": parameter })]),
            );
            properties.insert("Description".to_owned(), json!({ "Fn::Join": [" ", parts] }));
        }
    }
}

pub fn content_digest(path: &Path, zip: bool) -> io::Result<String> {
    if !zip {
        return if path.metadata()?.is_file() {
            sources::file_digest(path)
        } else {
            Err(io::Error::other("it is not a file"))
        };
    }
    path.metadata()?;
    let items = sources::list(path, &Choice::Code)?;
    if items.iter().all(|item| item.content == sources::Content::Folder) {
        return Err(io::Error::other("it has no files"));
    }
    sources::digest(&items)
}
