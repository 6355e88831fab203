//! The CloudFormation templates and CDK cloud assemblies that a declaration names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use super::package::{self, Package};
use super::template::Template;
use crate::declaration::decode::{Context, Decode, schema_as};
use crate::declaration::files::{Files, LocalFile, LocalFolder};
use crate::declaration::limits;
use crate::declaration::node::Node;
use crate::kinds::aws::{FileAsset, ImageAsset};
use crate::kinds::build::{DEFAULT_PLATFORM, Recipe};
use crate::model::{Block, Diagnostic, Span};

#[derive(Clone, Debug)]
pub struct TemplateFile {
    /// The path relative to the project, for messages.
    pub name: String,
    pub template: Arc<Template>,
    /// Where it was named.
    pub span: Span,
    pub package: Arc<Package>,
}

/// A template with the warnings about it, or why the file is none. An error that has no place in the file is
/// shown wherever the file is named.
pub type Parsed = Result<(Arc<Template>, Vec<Diagnostic>), Box<Diagnostic>>;

impl TemplateFile {
    fn read(file: LocalFile, files: &Files) -> Result<(Self, Vec<Diagnostic>), Box<Diagnostic>> {
        match files.parsed(&file.path, || parse(&LocalFile { span: Span::default(), ..file.clone() })) {
            Ok((template, warnings)) => {
                Ok((Self { name: file.name, template, span: file.span, package: Arc::default() }, warnings))
            }
            Err(error) if error.span.is_none() => Err(error.at(&file.span).into()),
            Err(error) => Err(error),
        }
    }
}

pub(super) fn parse(file: &LocalFile) -> Parsed {
    let source = file.source()?;
    let (template, warnings) = Template::read(&source).map_err(|mut flaw| {
        flaw.message = format!("{} is not a CloudFormation template: {}", file.name, flaw.message);
        flaw
    })?;
    Ok((Arc::new(template), warnings))
}

impl Decode for TemplateFile {
    fn decode(node: &Node, cx: &mut Context) -> Option<Self> {
        let file = LocalFile::decode(node, cx)?;
        let path = file.path.clone();
        let (read, warnings) = Self::read(file, cx.files).map_err(|error| cx.report(*error)).ok()?;
        warnings.into_iter().for_each(|warning| cx.report(warning));
        let packed = cx.files.parsed(&path.join("packed"), || package::pack(&read.template, &path, cx.files));
        let placed =
            |error: Box<Diagnostic>| if error.span.is_some() { *error } else { error.at(&read.span) };
        let (template, package) = packed.map_err(|error| cx.report(placed(error))).ok()?;
        Some(Self { template, package, ..read })
    }
}

schema_as!(TemplateFile, json!({"type": "string"}));

#[derive(Clone, Debug)]
pub struct CdkApp {
    /// As declared: the app's folder, or its `cdk.out`.
    pub folder: LocalFolder,
    /// An assembly that cannot be used is not an error in the declaration, since `orgform synth`
    /// must be able to load the project in order to make a better one.
    pub stacks: Result<Vec<CdkStack>, Block>,
}

#[derive(Clone, Debug)]
pub struct CdkStack {
    /// The artifact's id, which is unique in the assembly.
    pub id: String,
    /// The construct's path, as `cdk ls` shows it.
    pub path: String,
    pub account: Option<String>,
    pub region: Option<String>,
    /// The ids of the artifacts that come first.
    pub dependencies: Vec<String>,
    pub template: TemplateFile,
    pub properties: StackProperties,
    pub files: Vec<FileAsset>,
    pub images: Vec<ImageAsset>,
    /// By the tags of those images that Docker builds.
    pub recipes: BTreeMap<String, Recipe>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StackProperties {
    template_file: String,
    stack_name: Option<String>,
    pub parameters: BTreeMap<String, String>,
    pub tags: BTreeMap<String, String>,
    pub termination_protection: bool,
    pub assume_role_arn: Option<String>,
    pub cloud_formation_execution_role_arn: Option<String>,
    pub stack_template_asset_object_url: Option<String>,
    pub requires_bootstrap_stack_version: Option<u32>,
    pub bootstrap_stack_version_ssm_parameter: Option<String>,
}

impl CdkStack {
    pub fn name(&self) -> &str {
        self.properties.stack_name.as_deref().unwrap_or(&self.id)
    }

    pub fn is_called(&self, name: &str) -> bool {
        [&self.id, &self.path, self.name()].contains(&name)
    }
}

impl Decode for CdkApp {
    fn decode(node: &Node, cx: &mut Context) -> Option<Self> {
        let folder = LocalFolder::decode(node, cx)?;
        let mut reader = Reader { files: cx.files, span: &folder.span, stacks: Vec::new() };
        let stacks = match reader.app(&folder.path) {
            Ok(()) => Ok(reader.stacks),
            Err(reason) => Err(Block::new(reason, "run `orgform synth`")),
        };
        Some(Self { folder, stacks })
    }
}

schema_as!(CdkApp, json!({"type": "string"}));

#[derive(Deserialize)]
struct Manifest {
    #[serde(default)]
    artifacts: BTreeMap<String, Artifact>,
    #[serde(default)]
    missing: Vec<Json>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Artifact {
    r#type: String,
    environment: String,
    display_name: Option<String>,
    dependencies: Vec<String>,
    properties: Json,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Assets {
    files: BTreeMap<String, Asset>,
    docker_images: BTreeMap<String, Asset>,
}

#[derive(Deserialize)]
struct Asset {
    source: Json,
    destinations: BTreeMap<String, Destination>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Destination {
    #[serde(alias = "bucketName", alias = "repositoryName")]
    store: String,
    #[serde(alias = "objectKey", alias = "imageTag")]
    name: String,
    region: Option<String>,
    assume_role_arn: Option<String>,
}

struct Reader<'a> {
    files: &'a Files,
    span: &'a Span,
    stacks: Vec<CdkStack>,
}

impl Reader<'_> {
    fn app(&mut self, folder: &Path) -> Result<(), String> {
        let settings = folder.join("cdk.json");
        let assembly = if settings.exists() {
            folder.join(self.json::<Json>(&settings)?["output"].as_str().unwrap_or("cdk.out"))
        } else if folder.ends_with("cdk.out") || folder.join("manifest.json").exists() {
            folder.to_owned()
        } else {
            folder.join("cdk.out")
        };
        self.assembly(&assembly, 0)?;
        if self.stacks.is_empty() {
            return Err(format!("{} holds no stack", self.files.name(&assembly)));
        }
        Ok(())
    }

    fn json<T: DeserializeOwned>(&self, path: &Path) -> Result<T, String> {
        let file = self.files.local(path, self.span).map_err(|error| error.message)?;
        serde_json::from_str(&file.text().unwrap_or_default())
            .map_err(|error| format!("{} is not as CDK writes it: see line {}", file.name, error.line()))
    }

    fn assembly(&mut self, folder: &Path, depth: usize) -> Result<(), String> {
        let name = self.files.name(folder);
        let manifest: Manifest = self.json(&folder.join("manifest.json"))?;
        if !manifest.missing.is_empty() {
            return Err(format!(
                "{name} was made without context lookups that the app needs in cdk.context.json"
            ));
        }
        for (id, artifact) in &manifest.artifacts {
            match (artifact.r#type.as_str(), artifact.properties["directoryName"].as_str()) {
                ("aws:cloudformation:stack", _) => self.stack(folder, id, artifact, &manifest)?,
                ("cdk:cloud-assembly", Some(stage)) => {
                    let stage = folder.join(stage);
                    if depth >= limits::DEPTH || stage.parent() != Some(folder) || stage.ends_with("..") {
                        return Err(format!("the stage `{id}` is not in a folder of its own within {name}"));
                    }
                    self.assembly(&stage, depth + 1)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn stack(
        &mut self,
        folder: &Path,
        id: &str,
        artifact: &Artifact,
        manifest: &Manifest,
    ) -> Result<(), String> {
        let properties = StackProperties::deserialize(&artifact.properties).map_err(|_| {
            format!("the stack `{id}` in {} is not as CDK writes it", self.files.name(folder))
        })?;
        let (template, _) = (self.files.local(&folder.join(&properties.template_file), self.span))
            .and_then(|file| TemplateFile::read(file, self.files))
            .map_err(|error| error.message)?;
        let place = artifact.environment.trim_start_matches("aws://").split_once('/').unwrap_or_default();
        let known = |part: &str| (!part.is_empty() && !part.starts_with("unknown-")).then(|| part.to_owned());
        let mut stack = CdkStack {
            id: id.to_owned(),
            path: artifact.display_name.clone().unwrap_or_else(|| id.to_owned()),
            account: known(place.0),
            region: known(place.1),
            dependencies: artifact.dependencies.clone(),
            template,
            properties,
            files: Vec::new(),
            images: Vec::new(),
            recipes: BTreeMap::new(),
        };
        let needed = artifact.dependencies.iter().filter_map(|id| manifest.artifacts.get(id));
        for assets in needed.filter(|artifact| artifact.r#type == "cdk:asset-manifest") {
            let file = assets.properties["file"].as_str().unwrap_or_default();
            let assets = self.json(&folder.join(file))?;
            add_assets(&mut stack, assets, folder);
        }
        self.stacks.push(stack);
        Ok(())
    }
}

fn add_assets(stack: &mut CdkStack, assets: Assets, folder: &Path) {
    for Asset { source, destinations } in assets.files.into_values() {
        // An asset that a command builds has no path, and can be used only once it is published.
        let path = source["path"].as_str().map_or_else(PathBuf::new, |path| folder.join(path));
        stack.files.extend(destinations.into_values().map(|to| FileAsset {
            path: path.clone(),
            zip: source["packaging"] == "zip",
            bucket: Some(to.store),
            key: to.name,
            region: to.region,
            role: to.assume_role_arn,
            ..FileAsset::default()
        }));
    }
    for Asset { source, destinations } in assets.docker_images.values() {
        stack
            .recipes
            .extend(destinations.values().filter_map(|to| Some((to.name.clone(), recipe(source, folder)?))));
    }
    let destinations = assets.docker_images.into_values().flat_map(|asset| asset.destinations.into_values());
    stack.images.extend(destinations.map(|to| ImageAsset {
        repository: to.store,
        tag: to.name,
        region: to.region,
        role: to.assume_role_arn,
    }));
}

/// An image that a command makes has none.
fn recipe(source: &Json, folder: &Path) -> Option<Recipe> {
    let context = folder.join(source["directory"].as_str()?);
    let mut options = vec![format!("--platform={}", source["platform"].as_str().unwrap_or(DEFAULT_PLATFORM))];
    for (name, flag) in
        [("dockerBuildTarget", "target"), ("networkMode", "network"), ("dockerBuildSsh", "ssh")]
    {
        options.extend(source[name].as_str().map(|value| format!("--{flag}={value}")));
    }
    let maps = [
        ("dockerBuildArgs", "build-arg=", '='),
        ("dockerBuildSecrets", "secret=id=", ','),
        ("dockerBuildContexts", "build-context=", '='),
    ];
    for (name, flag, separator) in maps {
        let entries = source[name].as_object().into_iter().flatten();
        options.extend(
            entries.filter_map(|(key, value)| Some(format!("--{flag}{key}{separator}{}", value.as_str()?))),
        );
    }
    options.extend((source["cacheDisabled"] == true).then(|| "--no-cache".to_owned()));
    let dockerfile = context.join(source["dockerFile"].as_str().unwrap_or("Dockerfile"));
    Some(Recipe { context, dockerfile, options, digest: None })
}
