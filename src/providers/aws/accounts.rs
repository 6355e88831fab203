//! Accounts that stacks make: waiting until one can be used, and never closing one.

use std::sync::Arc;
use std::time::Duration;

use super::as_it_stands::live_template;
use super::cloudformation::{Live, describe};
use super::session::{Aws, Session};
use super::stack_fields::timeout;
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

/// Someone else, or an earlier release, may have deployed the account without that policy.
pub async fn check_retained(
    session: &Session,
    live: &Live,
    recorded: &Values<StackKind>,
) -> Result<(), Error> {
    if !recorded.under(STACK.resources).any(|(_, resource)| resource.expose_text().starts_with(ACCOUNT)) {
        return Ok(());
    }
    let template = live_template(session, live).await?;
    let exposed =
        template.resources().find(|(_, it)| it["Type"] == ACCOUNT && it["DeletionPolicy"] != "Retain");
    exposed.map_or(Ok(()), |(name, _)| Err(would_close(name).into()))
}
