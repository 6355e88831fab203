//! CloudFormation: reading stacks, and changing them through change sets.

mod change_set;
mod data_loss;
mod deployer;
mod operation;
mod review;

use std::collections::BTreeMap;

use aws_sdk_cloudformation::primitives::DateTime;
use aws_sdk_cloudformation::types::{Stack, TemplateStage};
pub use change_set::{Body, Definition};
pub use data_loss::{dropped, holds_nothing};
pub use deployer::{Deployer, Outcome};

use super::failure::{Call, Failure, incomplete};
use super::pages::all_pages;
use super::session::Session;
use crate::model::Error;

pub const NESTED_STACK: &str = "AWS::CloudFormation::Stack";
/// How many stacks within stacks are searched for the cause of a failure.
const DEEPEST_NESTING: usize = 5;
const DESCRIBE_STACKS: &str = "cloudformation:DescribeStacks";

/// What a status allows next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Healthy,
    /// Stable, though its last operation failed.
    RolledBack,
    /// The empty shell that a change set leaves for a stack that was never created.
    Shell,
    Running,
    /// Its first create failed and was rolled back, so it can only be deleted.
    Stillborn,
    /// An operation failed with rollback turned off.
    Paused,
    RollbackStuck,
    /// Nothing but a person, or a delete, can move it on.
    Stuck,
    Gone,
}

impl Standing {
    pub fn of(status: &str) -> Self {
        match status {
            "CREATE_COMPLETE" | "UPDATE_COMPLETE" | "IMPORT_COMPLETE" => Self::Healthy,
            "UPDATE_ROLLBACK_COMPLETE" | "IMPORT_ROLLBACK_COMPLETE" => Self::RolledBack,
            "REVIEW_IN_PROGRESS" => Self::Shell,
            "ROLLBACK_COMPLETE" | "ROLLBACK_FAILED" => Self::Stillborn,
            "CREATE_FAILED" | "UPDATE_FAILED" => Self::Paused,
            "UPDATE_ROLLBACK_FAILED" => Self::RollbackStuck,
            "DELETE_COMPLETE" => Self::Gone,
            _ if status.ends_with("_IN_PROGRESS") => Self::Running,
            _ => Self::Stuck,
        }
    }

    pub fn is_stable(self) -> bool {
        matches!(self, Self::Healthy | Self::RolledBack)
    }
}

/// A stack as CloudFormation describes it.
#[derive(Clone)]
pub struct Live {
    pub id: String,
    pub name: String,
    pub status: String,
    pub standing: Standing,
    /// When its last operation began.
    updated: Option<DateTime>,
    /// `NoEcho` ones read as `****`.
    pub parameters: BTreeMap<String, String>,
    pub tags: BTreeMap<String, String>,
    pub outputs: BTreeMap<String, String>,
    /// The names under which outputs are exported.
    pub exports: BTreeMap<String, String>,
    /// Unknown where a list leaves it out.
    pub protected: Option<bool>,
    pub role: Option<String>,
    pub topics: Vec<String>,
    pub alarms: Vec<String>,
    pub watch_minutes: u64,
}

/// The SDK fills in a required text that is missing with an empty one.
fn given(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

impl Live {
    fn of(stack: Stack) -> Result<Self, Error> {
        // For a missing status it makes up a few words. A status that is only new to it is a single one.
        let status = stack.stack_status.filter(|status| !status.as_str().contains(' '));
        let (Some(id), Some(name), Some(status)) = (given(stack.stack_id), given(stack.stack_name), status)
        else {
            return Err(incomplete(DESCRIBE_STACKS));
        };
        let parameters = stack.parameters.into_iter().flatten();
        let exports = stack.outputs.iter().flatten();
        let exports = exports.filter_map(|one| one.output_key.clone().zip(one.export_name.clone())).collect();
        let outputs = stack.outputs.into_iter().flatten();
        let rollback = stack.rollback_configuration.as_ref();
        let triggers = rollback.into_iter().flat_map(|it| it.rollback_triggers());
        Ok(Self {
            role: given(stack.role_arn),
            topics: stack.notification_arns.unwrap_or_default(),
            alarms: triggers.filter_map(|trigger| trigger.arn.clone()).collect(),
            watch_minutes: rollback
                .and_then(|it| it.monitoring_time_in_minutes?.try_into().ok())
                .unwrap_or(0),
            id,
            name,
            standing: Standing::of(status.as_str()),
            status: status.as_str().to_owned(),
            updated: stack.last_updated_time.or(stack.creation_time),
            parameters: parameters
                .filter_map(|one| Some((one.parameter_key?, one.parameter_value.unwrap_or_default())))
                .collect(),
            tags: stack.tags.into_iter().flatten().filter_map(|tag| tag.key.zip(tag.value)).collect(),
            outputs: outputs
                .filter_map(|one| Some((one.output_key?, one.output_value.unwrap_or_default())))
                .collect(),
            exports,
            protected: stack.enable_termination_protection,
        })
    }

    /// Text that changes whenever the template or a parameter may have.
    pub fn stamp(&self) -> String {
        format!("{} at {}", self.status, self.updated.map_or(0, |time| time.as_nanos() / 1_000_000))
    }
}

/// With no name, all of the region's.
async fn describe_stacks(session: &Session, stack: Option<&str>) -> Result<Vec<Live>, Failure> {
    let page = |token| async move {
        let request =
            session.cloudformation().await.describe_stacks().set_stack_name(stack.map(str::to_owned));
        request.set_next_token(token).send().await.map(|page| (page.stacks, page.next_token))
    };
    all_pages(DESCRIBE_STACKS, page).await?.into_iter().map(|stack| Ok(Live::of(stack)?)).collect()
}

/// The stack with this name or id, unless it is deleted or never was.
pub async fn describe(session: &Session, stack: &str) -> Result<Option<Live>, Error> {
    let live = match describe_stacks(session, Some(stack)).await {
        Err(failure) if failure.is_missing_stack() => return Ok(None),
        reply => reply?.into_iter().next().ok_or_else(|| incomplete(DESCRIBE_STACKS))?,
    };
    Ok(Some(live).filter(|live| live.standing != Standing::Gone))
}

/// The region's stacks by name, unless a policy allows only named reads.
pub async fn list(session: &Session) -> Result<Option<BTreeMap<String, Live>>, Error> {
    let all = match describe_stacks(session, None).await {
        Err(failure) if failure.is_denied() => return Ok(None),
        reply => reply?.into_iter().filter(|live| live.standing != Standing::Gone),
    };
    Ok(Some(all.map(|live| (live.name.clone(), live)).collect()))
}

/// The template as it was sent, but with `?` for each character outside ASCII.
pub async fn template_text(session: &Session, stack: &str) -> Result<String, Error> {
    text_at(TemplateStage::Original, session, stack).await
}

/// The same after its macros have run.
pub async fn processed_text(session: &Session, stack: &str) -> Result<String, Error> {
    text_at(TemplateStage::Processed, session, stack).await
}

async fn text_at(stage: TemplateStage, session: &Session, stack: &str) -> Result<String, Error> {
    let request = session.cloudformation().await.get_template().stack_name(stack);
    let reply = request.template_stage(stage).send().await.named("cloudformation:GetTemplate")?;
    reply.template_body.ok_or_else(|| incomplete("cloudformation:GetTemplate"))
}

pub struct Resource {
    /// The logical id.
    pub name: String,
    pub kind: String,
    /// The physical id, once it has been made.
    pub id: Option<String>,
}

pub async fn resources(session: &Session, stack: &str) -> Result<Vec<Resource>, Error> {
    const ACTION: &str = "cloudformation:ListStackResources";
    let page = |token| async move {
        let request = session.operator().cloudformation().await.list_stack_resources().stack_name(stack);
        request
            .set_next_token(token)
            .send()
            .await
            .map(|page| (page.stack_resource_summaries, page.next_token))
    };
    let resources = all_pages(ACTION, page).await?.into_iter().map(|row| {
        let (name, kind) = (given(row.logical_resource_id)?, given(row.resource_type)?);
        Some(Resource { name, kind, id: given(row.physical_resource_id) })
    });
    resources.collect::<Option<_>>().ok_or_else(|| incomplete(ACTION))
}
