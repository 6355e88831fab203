//! A change set, from its creation until it is executed or thrown away.

use std::collections::BTreeMap;

use aws_sdk_cloudformation::types::{
    Capability, ChangeSetType, Parameter, ResourceToImport, RollbackConfiguration, Tag,
};

use super::{Deployer, NESTED_STACK, given};
use crate::kinds::aws::template::Template;
use crate::model::{Error, Value};
use crate::providers::aws::failure::{Call, Failure, incomplete};
use crate::providers::aws::pages::all_pages;

/// All that a stack is asked to be.
#[derive(Clone)]
pub struct Definition {
    pub name: String,
    /// What `body` holds, for its policies and construct paths.
    pub template: Template,
    pub body: Body,
    /// `None` keeps the stack's present value, and a parameter that is left out takes its default.
    pub parameters: BTreeMap<String, Option<String>>,
    /// The whole set.
    pub tags: BTreeMap<String, String>,
    pub capabilities: Vec<String>,
    /// The role under which CloudFormation acts.
    pub role: Option<String>,
    /// Without these two, the stack keeps what it has.
    pub rollback: Option<RollbackConfiguration>,
    pub topics: Option<Vec<String>>,
    /// With any, the change set is an import and does nothing else.
    pub imports: Vec<ResourceToImport>,
    /// Whether resources that exist under the names in the template are taken into the stack.
    pub import_existing: bool,
    /// Equal for equal definitions, so that a later run can tell an operation that does its work.
    pub fingerprint: Value,
}

#[derive(Clone)]
pub enum Body {
    Inline,
    Url(String),
    /// Whatever the stack has now.
    Previous,
}

/// Fills in a request to create a change set or to update a stack, which share these setters.
macro_rules! defined {
    ($request:expr, $definition:expr) => {{
        let definition: &Definition = $definition;
        let parameter = |(key, value): (&String, &Option<String>)| {
            let parameter = Parameter::builder().parameter_key(key).set_parameter_value(value.clone());
            parameter.set_use_previous_value(value.is_none().then_some(true)).build()
        };
        let tag = |(key, value): (&String, &String)| Tag::builder().key(key).value(value).build();
        let request = match &definition.body {
            Body::Inline => $request.template_body(String::from_utf8_lossy(&definition.template.body)),
            Body::Url(url) => $request.template_url(url),
            Body::Previous => $request.use_previous_template(true),
        };
        request
            .set_parameters(Some(definition.parameters.iter().map(parameter).collect()))
            .set_tags(Some(definition.tags.iter().map(tag).collect()))
            .set_capabilities(Some(
                definition.capabilities.iter().map(|name| Capability::from(&**name)).collect(),
            ))
            .set_role_arn(definition.role.clone())
            .set_rollback_configuration(definition.rollback.clone())
            .set_notification_arns(definition.topics.clone())
    }};
}

pub struct ChangeSet {
    pub id: String,
    pub stack: String,
    /// Known once it has been reviewed.
    pub makes_accounts: bool,
}

/// What became of a request to start an operation.
pub enum Start {
    Started,
    NothingToDo,
    Overtaken,
}

/// Whether the refusal means that someone else has changed the stack since it was read.
fn lost_race(failure: &Failure) -> bool {
    ["AlreadyExists", "ChangeSetNotFound", "InvalidChangeSetStatus"].iter().any(|code| failure.is(code))
        || ["can not be updated", "cannot be updated", "already exists"]
            .iter()
            .any(|words| failure.says(words))
        || failure.is_missing_stack()
}

impl Deployer<'_> {
    /// Makes a set called `name` for the stack with that id, or for a new one. `None` if overtaken.
    pub(super) async fn create_change_set(
        &self,
        definition: &Definition,
        stack: Option<&str>,
        name: &str,
    ) -> Result<Option<ChangeSet>, Error> {
        let request = self.writer().await?.create_change_set();
        // A transform may make nested stacks that the template does not show.
        let may_nest =
            definition.template.has_resource_of_type(NESTED_STACK) || definition.template.has_transform();
        let request = defined!(request, definition)
            .stack_name(stack.unwrap_or(&definition.name))
            .change_set_type(match stack {
                _ if !definition.imports.is_empty() => ChangeSetType::Import,
                Some(_) => ChangeSetType::Update,
                None => ChangeSetType::Create,
            })
            .set_resources_to_import(Some(definition.imports.clone()).filter(|it| !it.is_empty()))
            .change_set_name(name)
            .client_token(name)
            .set_import_existing_resources(definition.import_existing.then_some(true))
            .set_include_nested_stacks(may_nest.then_some(true));
        let reply = match request.send().await.named("cloudformation:CreateChangeSet") {
            Err(failure) if lost_race(&failure) => return Ok(None),
            reply => reply?,
        };
        let (id, stack) = (given(reply.id).zip(given(reply.stack_id)))
            .ok_or_else(|| incomplete("cloudformation:CreateChangeSet"))?;
        Ok(Some(ChangeSet { id, stack, makes_accounts: false }))
    }

    /// Safe to repeat: the token and the set are each good once. A stack that is `paused` takes
    /// only updates that leave rollback off.
    pub(super) async fn execute(
        &self,
        definition: &Definition,
        set: &ChangeSet,
        token: &str,
        paused: bool,
    ) -> Result<Start, Error> {
        let request = self.writer().await?.execute_change_set().change_set_name(&set.id);
        // A retained resource of an operation that failed is empty, and its name would be in the way of the next.
        // But deleting an account closes it, and what is imported is not empty.
        let request = request.retain_except_on_create(definition.imports.is_empty() && !set.makes_accounts);
        let request = request.client_request_token(token).set_disable_rollback(paused.then_some(true));
        match request.send().await.named("cloudformation:ExecuteChangeSet") {
            Ok(_) => Ok(Start::Started),
            Err(failure) if failure.is("TokenAlreadyExists") => Ok(Start::Started),
            Err(failure) if lost_race(&failure) => {
                Ok(if self.was_executed(&set.id).await? { Start::Started } else { Start::Overtaken })
            }
            Err(failure) => Err(failure.into()),
        }
    }

    /// Change sets can overlook edits to outputs and policies, which a direct update carries out.
    pub(super) async fn update_directly(
        &self,
        definition: &Definition,
        stack: &str,
        token: &str,
        paused: bool,
    ) -> Result<Start, Error> {
        let request = self.writer().await?.update_stack().retain_except_on_create(true);
        let request = defined!(request, definition).stack_name(stack).client_request_token(token);
        // Only a direct update needs this for a macro, whose result the change set has just shown.
        let expand = Capability::CapabilityAutoExpand;
        let has = definition.capabilities.iter().any(|name| name == expand.as_str());
        let request = if has { request } else { request.capabilities(expand) };
        match request
            .set_disable_rollback(paused.then_some(true))
            .send()
            .await
            .named("cloudformation:UpdateStack")
        {
            Ok(_) => Ok(Start::Started),
            Err(failure) if failure.is("TokenAlreadyExists") => Ok(Start::Started),
            Err(failure) if failure.says("No updates are to be performed") => Ok(Start::NothingToDo),
            Err(failure) if lost_race(&failure) => Ok(Start::Overtaken),
            Err(failure) => Err(failure.into()),
        }
    }

    /// Tidying up never hides the result of the step. The stack's next update clears what is left.
    pub(super) async fn discard(&self, id: &str) {
        let reply = self.session.cloudformation().await.delete_change_set().change_set_name(id).send().await;
        if let Err(failure) = reply.named("cloudformation:DeleteChangeSet") {
            tracing::debug!("left a change set behind: {}", Error::from(failure));
        }
    }

    /// Whether its stack has another set. This one may be listed for a while after it was discarded.
    pub(super) async fn has_rivals(&self, set: &ChangeSet) -> Result<bool, Error> {
        let page = |token| async move {
            let request = self.session.operator().cloudformation().await.list_change_sets();
            let reply = request.stack_name(&set.stack).set_next_token(token).send().await;
            reply.map(|page| (page.summaries, page.next_token))
        };
        let sets = all_pages("cloudformation:ListChangeSets", page).await?;
        Ok(sets.iter().any(|other| other.change_set_id() != Some(&set.id)))
    }
}
