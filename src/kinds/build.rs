//! `images.KEY.build`: what an image is made from, and the tag that follows from that.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::expand::{Consumer, Cx};
use super::sources::{self, Choice};
use crate::declaration::decode::Decode;
use crate::declaration::files::LocalFolder;
use crate::declaration::node::Node;
use crate::declaration::prelude::*;
use crate::model::{Attachments, Expr, sha256_hex};

/// The attachment that holds a build's [`Recipe`]. It is no field, since its paths differ between machines.
pub const RECIPE: &str = "recipe";
pub const DEFAULT_PLATFORM: &str = "linux/amd64";
/// Tags in one repository are told apart by this many hexadecimal digits.
const TAG_LENGTH: usize = 32;

records! {
    pub struct Build {
        /// The folder to build from.
        pub context: LocalFolder,
        /// A path within `context`. Default: `Dockerfile`.
        pub dockerfile: Option<Located<String>>,
        /// The stage to build. Default: the last.
        pub target: Option<Located<String>>,
        /// Values of the Dockerfile's `ARG`s. Whoever pulls the image can read them.
        pub args: BTreeMap<String, Text>,
        /// Default: `linux/amd64`.
        pub platform: Option<Located<String>>,
        /// Values for `RUN --mount=type=secret,id=KEY`. A new value does not start a build.
        pub secrets: BTreeMap<String, Text>,
    }
}

impl Rules for Build {
    const SHORTHAND: Option<&'static str> = Some("context");

    fn check_values(&mut self, cx: &mut Context) {
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
        };
        for (name, text) in self.args.iter().chain(&self.secrets).filter(|(name, _)| !is_name(name)) {
            cx.error(
                &text.span,
                format!("Docker takes no name `{name}`"),
                "use letters, digits, `_`, `.` and `-`",
            );
        }
    }
}

/// A build, with the digest of its files.
#[derive(Clone, Debug)]
pub struct Source {
    settings: Build,
    dockerfile: PathBuf,
    digest: String,
}

impl Decode for Source {
    fn decode(node: &Node, cx: &mut Context) -> Option<Self> {
        let settings = Build::decode(node, cx)?;
        let LocalFolder { name, path, span } = &settings.context;
        let named = settings.dockerfile.as_ref();
        let dockerfile = path.join(named.map_or_else(|| "Dockerfile".to_owned(), |it| it.replace('\\', "/")));
        if !dockerfile.is_file() {
            let message = format!("{} does not exist", cx.files.name(&dockerfile));
            cx.error(named.map_or(span, |it| &it.span), message, "`dockerfile` is a path within `context`");
            return None;
        }
        let key = PathBuf::from(format!("{}\0{}", path.display(), dockerfile.display()));
        let read = || context_digest(path, &dockerfile).map_err(|error| error.to_string());
        match cx.files.parsed(&key, read) {
            Ok(digest) => Some(Self { settings, dockerfile, digest }),
            Err(why) => {
                cx.error(
                    span,
                    format!("cannot build from {name}: {why}"),
                    "mend that, or list it in .dockerignore",
                );
                None
            }
        }
    }
}

impl JsonSchema for Source {
    fn schema_name() -> Cow<'static, str> {
        Build::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Build::json_schema(generator)
    }
}

fn context_digest(context: &Path, dockerfile: &Path) -> io::Result<String> {
    digest_with(&sources::list(context, &Choice::of_context(context, dockerfile)?)?, dockerfile)
}

pub fn digest_with(context: &[sources::Item], dockerfile: &Path) -> io::Result<String> {
    Ok(sha256_hex(sources::digest(context)? + &sources::file_digest(dockerfile)?))
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Recipe {
    pub context: PathBuf,
    pub dockerfile: PathBuf,
    /// Options of `docker buildx build`, each one word. None holds a secret.
    pub options: Vec<String>,
    /// What the files must still come to. A CDK asset is a copy that no one edits, and has none.
    pub digest: Option<String>,
}

/// What a kind of build needs for its resource.
pub struct Described {
    pub tag: String,
    pub attachments: Attachments,
    pub secrets: Vec<(String, Expr)>,
}

impl Source {
    pub fn describe(&self, cx: &mut Cx<'_, '_>, consumer: &Consumer) -> Described {
        let Build { context, target, args, platform, secrets, .. } = &self.settings;
        let platform = platform.as_ref().map_or(DEFAULT_PLATFORM, |it| it.as_str());
        let mut options = vec![format!("--platform={platform}")];
        options.extend(target.iter().map(|target| format!("--target={}", target.value)));
        for (name, text) in args {
            match cx.plain_text(text, None) {
                Expr::Unavailable { .. } => {}
                value if let Some(value) = value.constant() => {
                    options.push(format!("--build-arg={name}={}", value.expose_text()));
                }
                _ => cx.error(
                    &text.span,
                    "an argument is part of the image's tag, so it must follow from the files alone",
                    "give the running container this value instead",
                ),
            }
        }
        let mut tag = sha256_hex(json!([self.digest, options, Vec::from_iter(secrets.keys())]).to_string());
        tag.truncate(TAG_LENGTH);
        let (context, dockerfile) = (context.path.clone(), self.dockerfile.clone());
        let recipe = Recipe { context, dockerfile, options, digest: Some(self.digest.clone()) };
        let recipe = serde_json::to_vec(&recipe).unwrap_or_default();
        Described {
            tag,
            attachments: Attachments::from([(RECIPE.to_owned(), recipe.into())]),
            secrets: secrets
                .iter()
                .map(|(name, text)| (name.clone(), cx.secret_text(text, consumer)))
                .collect(),
        }
    }
}
