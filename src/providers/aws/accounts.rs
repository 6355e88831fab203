//! Accounts that stacks make: waiting until one can be used, and never closing one.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::cloudformation::{Live, NESTED_STACK, describe, processed_text, resources};
use super::session::{Aws, Session};
use super::stack_fields::timeout;
use crate::kinds::aws::template::Template;
use crate::kinds::aws::{ACCOUNT, NAMED, PLACE, STACK, StackKind};
use crate::model::{Block, Error, Fault, Probe, RemoteId, Values, Write};

/// A new account refuses its role, and then CloudFormation, for some minutes.
const OPENING: Duration = Duration::from_secs(10 * 60);

impl Aws {
    async fn unless_refused(&self, fields: &Values<StackKind>) -> Result<Option<Arc<Session>>, Error> {
        let usable = async {
            let session = self.stack_session(fields, None).await?;
            describe(&session, fields.need(NAMED.name)?).await.map(|_| session)
        };
        match usable.await {
            Err(error) if error.fault == Fault::Refused => {
                tracing::info!("{error}");
                Ok(None)
            }
            session => session.map(Some),
        }
    }

    /// There is none for a stack that is still to be made, in an account that lets nobody in yet.
    pub async fn session_to_read(&self, probe: &Probe<StackKind>) -> Result<Option<Arc<Session>>, Error> {
        match probe.recorded_id() {
            None if probe.fields.has(PLACE.referred_role) => self.unless_refused(&probe.fields).await,
            id => self.stack_session(&probe.fields, id.map(RemoteId::as_str)).await.map(Some),
        }
    }

    pub async fn session_to_write(&self, write: &Write<StackKind>) -> Result<Arc<Session>, Error> {
        let (fields, id) = (&write.fields, write.record.id.as_ref().map(RemoteId::as_str));
        if id.is_none() && fields.has(PLACE.referred_role) && self.unless_refused(fields).await?.is_none() {
            write.journal.note("waiting for the account's role");
            let limit = timeout(fields.get(STACK.timeout)).min(OPENING);
            write.wait_up_to("the account's role", limit, || Box::pin(self.unless_refused(fields))).await?;
        }
        self.stack_session(fields, id).await
    }
}

pub const NOT_OPEN: &str = "its account's role cannot be used yet, and an apply waits for it";

pub fn would_close(name: &str) -> Block {
    Block::new(
        format!("this would close the account `{name}`, which orgform never does"),
        "first apply the template with `DeletionPolicy: Retain` on it",
    )
}

/// The types behind which a template may have an account.
const MAY_HIDE_ONE: [&str; 4] = [ACCOUNT, NESTED_STACK, "AWS::Serverless::Application", "macro"];

/// An account may have come in by a macro, a nested stack or someone else's update, where `validate` did not see it.
pub async fn check_retained(session: &Session, live: &Live, write: &Write<StackKind>) -> Result<(), Error> {
    let mut kinds = write.fields.under(STACK.resources).map(|(_, resource)| resource.expose_text());
    let may_have_one = write.fields.has(STACK.sections.at("Transform"))
        || kinds.any(|kind| MAY_HIDE_ONE.iter().any(|own| kind.split(' ').next() == Some(own)));
    let mut stacks = Vec::from_iter(may_have_one.then(|| live.id.clone()));
    let (mut seen, mut staying) = (BTreeSet::new(), Vec::new());
    while let Some(stack) = stacks.pop() {
        let made =
            resources(session, &stack).await?.into_iter().filter_map(|it| Some((it.name, it.kind, it.id?)));
        for (name, kind, id) in made {
            if kind == NESTED_STACK && id.starts_with("arn:") && seen.insert(id.clone()) {
                stacks.push(id);
            } else if kind == ACCOUNT {
                let template = Template::parse_live(&processed_text(session, &stack).await?);
                if !template.is_ok_and(|it| it.tree["Resources"][&name]["DeletionPolicy"] == "Retain") {
                    return Err(would_close(&name).into());
                }
                staying.push(id);
            }
        }
    }
    staying.iter().for_each(|id| tracing::warn!("{}: the account {id} stays open", write.address));
    Ok(())
}
