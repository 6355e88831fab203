//! The flags that say which scopes a command is about, and in which waves they go.

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

use super::Context;
use crate::declaration::VarOverride;
use crate::model::{Budget, Error, ScopeName, Selector};
use crate::plan::Request;
use crate::run::{Failure, Pacing, Selection, Workspace};

#[derive(clap::Args, Clone, Default, PartialEq, Serialize, Deserialize)]
#[command(next_help_heading = "Selection")]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    /// Only the orgs with this label, or with KEY!=VALUE those without it; all that are given must hold
    #[arg(long = "label", short, value_name = "KEY=VALUE")]
    pub labels: Vec<Selector>,
    /// Leave this scope out
    #[arg(long, value_name = "SCOPE", value_delimiter = ',')]
    pub except: Vec<ScopeName>,
    /// Every org; for a command that takes all scopes by default, the platform too
    #[arg(long)]
    #[serde(skip)]
    pub all: bool,
}

impl Filter {
    /// Whether it leaves nothing out.
    pub fn is_open(&self) -> bool {
        self.labels.is_empty() && self.except.is_empty()
    }

    /// For a command that takes all scopes unless it is told otherwise.
    pub fn of(&self, named: &[ScopeName]) -> Selection {
        Selection {
            named: named.to_vec(),
            labels: self.labels.clone(),
            except: self.except.clone(),
            orgs_only: false,
        }
    }

    fn is_sweeping(&self) -> bool {
        self.all || !self.labels.is_empty()
    }

    /// For a command that takes no scope unless it is told which.
    pub fn of_orgs(&self, named: &[ScopeName]) -> Result<Selection, Error> {
        match (named.first(), self.is_sweeping()) {
            (None, false) => {
                Err(Error::new("no scope is given").hint("name one, or select orgs with -l or --all"))
            }
            (Some(scope), _) if self.all => {
                Err(Error::new(format!("both `{scope}` and --all are given")).hint("leave one of them out"))
            }
            _ => Ok(Selection { orgs_only: true, ..self.of(named) }),
        }
    }

    /// Splits the words of `COMMAND [SCOPE…] [KEY]`. One word alone is the key if it must be, or if the flags select.
    pub fn split(&self, words: &[String], needs_key: bool) -> Result<(Selection, Option<String>), Error> {
        let mut words = words.to_vec();
        let key = if needs_key || self.is_sweeping() || words.len() > 1 { words.pop() } else { None };
        let scope = |word: &str| {
            word.parse()
                .map_err(|_| Error::new(format!("`{word}` is not a scope")).hint("the scopes come first"))
        };
        let named =
            words.iter().flat_map(|word| word.split(',')).map(scope).collect::<Result<Vec<_>, _>>()?;
        Ok((self.of_orgs(&named)?, key))
    }
}

/// The project, even with errors in other orgs' files, and a request for the selected scopes.
pub async fn open(
    cx: &Context,
    selection: &Selection,
    vars: &[VarOverride],
) -> Result<(Workspace, Request), Failure> {
    let workspace = cx.workspace_for(|org| selection.may_take(org), vars).await?;
    let scopes = workspace.choose(selection).await?.into_iter().collect();
    Ok((workspace, Request { scopes, is_sweeping: selection.named.is_empty(), ..Request::default() }))
}

/// The project for a command that needs orgs' files only for their labels.
pub async fn open_for_labels(cx: &Context, selection: &Selection) -> Result<Workspace, Failure> {
    cx.workspace_for(|org| !selection.labels.is_empty() && selection.may_take(org), &[]).await
}

#[derive(clap::Args)]
#[command(next_help_heading = "Waves")]
pub struct Waves {
    /// Take the orgs N at a time, whatever `rollout` says [default with only --max-failures: 1]
    #[arg(long, value_name = "N")]
    batch: Option<NonZeroUsize>,
    /// Start no further wave once more than N orgs, or N% of them, have failed [default: as in `rollout`, or 0]
    #[arg(long, value_name = "N")]
    max_failures: Option<Budget>,
    /// Go from wave to wave without the soaks of `rollout`
    #[arg(long)]
    skip_soak: bool,
}

impl Waves {
    pub fn pacing(&self, named: &[ScopeName]) -> Pacing {
        Pacing {
            order: named.to_vec(),
            batch: self.batch,
            max_failures: self.max_failures,
            skips_soak: self.skip_soak,
        }
    }
}
