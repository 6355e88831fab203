//! The flags that decide which steps a plan has. A saved plan keeps them, to be planned again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::selection::Filter;
use super::{Context, Globals};
use crate::declaration::VarOverride;
use crate::model::{Error, ScopeName};
use crate::plan::{Purpose, Request};
use crate::redact::Secrets;
use crate::report::json::FORMAT;
use crate::report::stale::{Approved, SeenStep};
use crate::run::{Failure, Reading, Workspace, unseal};

const SEALED_VARS: &str = "sealed_vars";

/// A flag that is added here is saved by `--out` and restored by `--plan`.
#[derive(clap::Args, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Question {
    /// `platform` or an org's slug; none means all
    #[arg(value_name = "SCOPE")]
    pub scopes: Vec<ScopeName>,
    /// Take over objects that are in the way; they are then managed, and never deleted
    #[arg(long)]
    pub adopt: bool,
    /// Rebuild state that is lost for good from the marks on live objects; this replaces their keys
    #[arg(long)]
    pub recover: bool,
    /// Override a declared var
    #[arg(long = "var", value_name = "[SCOPE.]NAME=VALUE")]
    pub vars: Vec<VarOverride>,
    /// Only the scopes whose inputs differ from their last full apply
    #[arg(long)]
    pub changed: bool,
    /// Only images and git refs, with all else left as it runs
    #[arg(long, conflicts_with = "adopt")]
    pub code_only: bool,
    #[arg(skip)]
    pub destroy: bool,
    #[arg(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
    #[command(flatten)]
    #[serde(rename = "selector", skip_serializing_if = "Filter::is_open")]
    pub filter: Filter,
}

impl Question {
    /// Opens the environment that it names or that the command line does, and notes which that is.
    pub async fn open(&mut self, cx: &Context) -> Result<Workspace, Failure> {
        let environment = self.environment.as_deref().or(cx.environment());
        let workspace = cx.open(cx.files(Reading { environment, ..cx.reading(&self.vars) })?).await?;
        self.environment = workspace.files.project.environment.as_ref().map(|it| it.name.clone());
        Ok(workspace)
    }

    pub async fn request(&self, workspace: &Workspace) -> Result<Request, Error> {
        if let Some(scope) = self.scopes.first().filter(|_| self.filter.all) {
            return Err(
                Error::new(format!("both `{scope}` and --all are given")).hint("leave one of them out")
            );
        }
        let mut scopes = BTreeSet::from_iter(workspace.choose(&self.filter.of(&self.scopes)).await?);
        let unchecked = if self.changed { workspace.unchanged(&scopes).await? } else { Default::default() };
        scopes.retain(|scope| !unchecked.contains(scope));
        let purpose = if self.code_only { Purpose::CodeOnly } else { Purpose::Converge };
        Ok(Request {
            scopes,
            unchecked,
            purpose,
            adopt: self.adopt,
            recover: self.recover,
            destroy: self.destroy,
            ..Request::default()
        })
    }

    /// Whether an apply of it leaves its scopes wholly as declared, so that `--changed` may skip them.
    pub fn is_full(&self) -> bool {
        let Self {
            scopes: _,
            adopt: _,
            recover: _,
            vars: _,
            changed: _,
            code_only,
            destroy,
            environment: _,
            filter: _,
        } = self;
        !destroy && !code_only
    }

    /// As a JSON plan holds it, with the values of its vars sealed together. `None` where no JSON is
    /// wanted, since sealing needs the key.
    pub fn to_saved(&self, workspace: &Workspace, wanted: bool) -> Result<Option<Json>, Error> {
        let mut saved = json!(self);
        if wanted && !self.vars.is_empty() {
            let sealed = workspace.seal(&json!(self.vars).to_string());
            saved[SEALED_VARS] =
                sealed.map_err(|error| error.during("cannot seal the values of --var"))?.into();
            saved["vars"] =
                self.vars.iter().map(|var| json!({ "scope": var.scope, "name": var.name })).collect();
        }
        Ok(wanted.then_some(saved))
    }

    /// Takes the values out of those changes of a JSON plan that quote a var.
    pub fn withhold_vars(&self, plan: &mut Json) {
        let mut values = Secrets::default();
        for VarOverride { value, .. } in &self.vars {
            values.add(value);
            // A list or a map is used by its items.
            let items = serde_saphyr::from_str::<Json>(value).unwrap_or_default();
            if items.is_array() || items.is_object() {
                leaves(&items).iter().for_each(|item| values.add(item));
            }
        }
        let steps = plan["steps"].as_array_mut().into_iter().flatten();
        let changes = steps.filter_map(|step| step["changes"].as_array_mut()).flatten();
        for change in changes.filter_map(Json::as_object_mut) {
            let shown = ["from", "to"].into_iter().filter_map(|side| change.get(side));
            if shown.flat_map(leaves).any(|text| values.are_in(&text)) {
                change.retain(|member, _| member != "from" && member != "to");
                change.insert("sensitive".to_owned(), true.into());
            }
        }
    }

    fn to_json(&self) -> Json {
        let mut question = self.clone();
        question.scopes.sort();
        question.scopes.dedup();
        json!(question)
    }

    /// The first flag that is given here, and is not as it was in `saved`.
    fn contradicts(&self, saved: &Self) -> Option<String> {
        let (given, unset, saved) = (self.to_json(), Self::default().to_json(), saved.to_json());
        let differs = |(name, value): &(&String, &Json)| {
            unset.get(name) != Some(value) && saved.get(name) != Some(value)
        };
        given.as_object()?.iter().find(differs).map(|(name, _)| name.clone())
    }
}

fn leaves(json: &Json) -> Vec<String> {
    match json {
        Json::Array(items) => items.iter().flat_map(leaves).collect(),
        Json::Object(entries) => entries.values().flat_map(leaves).collect(),
        Json::String(text) => vec![text.clone()],
        Json::Number(number) => vec![number.to_string()],
        Json::Null | Json::Bool(_) => Vec::new(),
    }
}

#[derive(clap::Args)]
pub struct Review {
    /// Do what `plan --out` saved, except in the scopes where a fresh plan differs; implies --yes
    #[arg(long, value_name = "FILE")]
    pub plan: Option<PathBuf>,
    /// Go ahead only if a fresh plan has this digest; implies --yes
    #[arg(long, value_name = "DIGEST", conflicts_with = "plan")]
    approve: Option<String>,
}

#[derive(Deserialize)]
struct SavedPlan {
    digest: String,
    #[serde(default)]
    digests: BTreeMap<ScopeName, String>,
    request: Question,
    steps: Vec<SeenStep>,
}

impl Review {
    /// What to ask, and the answer that was approved, if one was.
    pub fn settle(&self, cx: &Context, given: Question) -> Result<(Question, Option<Approved>), Error> {
        let Some(path) = &self.plan else {
            let approved = |digest: &String| Approved {
                digest: digest.trim().to_owned(),
                steps: None,
                scopes: BTreeMap::new(),
            };
            return Ok((given, self.approve.as_ref().map(approved)));
        };
        let SavedPlan { digest, digests, request, steps } = read(cx, path)?;
        let given = Question { environment: cx.environment().map(str::to_owned), ..given };
        let file = path.display();
        if request.destroy != given.destroy {
            let (what, command) = if request.destroy { ("a", "destroy") } else { ("an", "apply") };
            return Err(Error::new(format!("{file} is the plan of {what} {command}"))
                .hint(format!("if that is meant, run `orgform {command} --plan {file}`")));
        }
        if let Some(flag) = given.contradicts(&request) {
            return Err(Error::new(format!("the command line and {file} disagree about `{flag}`"))
                .hint("a saved plan brings its own scopes and flags: leave them out, or plan again"));
        }
        Ok((request, Some(Approved { digest, steps: Some(steps), scopes: digests })))
    }
}

fn read(cx: &Context, path: &Path) -> Result<SavedPlan, Error> {
    let unusable = |problem: String| {
        Error::new(format!("cannot use the plan in {}: {problem}", path.display()))
            .hint("save one with `orgform plan --out FILE`, with this version of orgform")
    };
    let bytes = std::fs::read(path).map_err(|error| unusable(error.to_string()))?;
    let mut document: Json = serde_json::from_slice(&bytes).map_err(|error| unusable(error.to_string()))?;
    if document.get("format") != Some(&json!(FORMAT)) {
        return Err(unusable(format!("it is not a plan of format {FORMAT}")));
    }
    if let Some(request) = document.get_mut("request").and_then(Json::as_object_mut)
        && let Some(sealed) = request.remove(SEALED_VARS)
    {
        let Globals { dir, sandbox, sandbox_url, .. } = &cx.globals;
        let (sealed, place) = (sealed.as_str().unwrap_or_default(), path.display().to_string());
        let vars = unseal(dir, *sandbox || sandbox_url.is_some(), sealed, &place)?;
        let vars = vars.and_then(|vars| serde_json::from_slice(&vars).ok());
        request.insert("vars".to_owned(), vars.ok_or_else(|| unusable("its vars are damaged".to_owned()))?);
    }
    SavedPlan::deserialize(document).map_err(|error| unusable(error.to_string()))
}
