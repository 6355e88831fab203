//! Invitations. ZITADEL does not tell whether one was sent, and a second voids the first, so one whose reply
//! was lost counts as sent, with a warning.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value as Json, json};

use super::api::{Api, Receipt, USERS};
use super::identity::unmarked;
use super::smtp::why_no_mail;
use super::user::{self, User};
use crate::kinds::zitadel::{INVITE, InviteKind};
use crate::model::{
    Address, Block, Error, Fault, Memo, Notes, Observation, Op, Probe, Single, Values, Write, Written,
};

const ALREADY_SIGNED_UP: &str = "COMMAND-EF34g";

fn doubt(invite: &Address) -> String {
    format!(
        "ZITADEL never confirmed the invitation; if none arrived, run `orgform invite {} {}`",
        invite.scope, invite.name
    )
}

/// The `sendCode` of a mail whose link opens this login app, or else the instance's own.
pub fn link_to(login: Option<&str>, is_invitation: bool) -> Json {
    let page = "verify?code={{.Code}}&userId={{.UserID}}&organization={{.OrgID}}";
    let end = if is_invitation { "&invite=true" } else { "" };
    Json::from_iter(login.map(|login| ("urlTemplate", format!("{login}/{page}{end}"))))
}

/// Says whether it went out, which it does not to someone who has signed up.
pub async fn send(api: &Api, user: &str, login: Option<&str>) -> Result<bool, Error> {
    let request = json!({"userId": user, "sendCode": link_to(login, true)});
    match api.create::<Receipt>(USERS, "CreateInviteCode", &request).await {
        Err(failure) if failure.has_id(ALREADY_SIGNED_UP) => Ok(false),
        sent => Ok(sent.map(|_| true)?),
    }
}

pub struct Invites(pub Arc<Api>);

impl Invites {
    /// Someone who has signed up needs no mail.
    async fn obstacle(&self, memo: &Memo, user: Option<&str>) -> Result<Option<Block>, Error> {
        let Some(block) = why_no_mail(&self.0, memo).await? else { return Ok(None) };
        let users = user::by_ids(&self.0, BTreeSet::from_iter(user)).await?;
        Ok((!users.values().any(User::has_signed_up)).then_some(block))
    }

    async fn send(&self, write: &Write<InviteKind>) -> Result<bool, Error> {
        let user = write.fields.need(INVITE.user)?;
        // A read that fails has sent nothing, so it must not leave the invitation in doubt.
        let obstacle = self
            .obstacle(&Memo::default(), Some(user))
            .await
            .map_err(|error| error.with_fault(Fault::Refused))?;
        match obstacle {
            Some(block) => Err(block.into()),
            None => send(&self.0, user, write.fields.get(INVITE.login)).await,
        }
    }

    async fn send_again(&self, write: &Write<InviteKind>) -> Result<(), Error> {
        match self.send(write).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(Block::new(
                "this person has signed up already",
                "they can reset their password at sign-in",
            )
            .into()),
            // The executor would repeat it, and so void a mail that may have gone out.
            Err(error) if error.fault == Fault::Unknown => {
                Err(error.with_fault(Fault::Failed).hint(doubt(&write.address)))
            }
            Err(error) => Err(error),
        }
    }
}

fn recorded_user(probe: &Probe<InviteKind>) -> Option<&str> {
    probe.record.as_ref()?.fields.get(INVITE.user)
}

#[async_trait]
impl Single for Invites {
    type Kind = InviteKind;

    async fn read_all(
        &self,
        memo: &Memo,
        probes: &[Probe<InviteKind>],
    ) -> Result<Vec<Observation<InviteKind>>, Error> {
        let is_in_doubt =
            |it: &&Probe<InviteKind>| it.record.as_ref().is_some_and(|it| !it.notes.flag(INVITE.confirmed));
        let doubtful =
            user::by_ids(&self.0, probes.iter().filter(is_in_doubt).filter_map(recorded_user).collect())
                .await?;
        let mut all = Vec::new();
        for probe in probes {
            let user = recorded_user(probe);
            let mut seen =
                Observation::of(user.map(|id| unmarked(probe, id, Values::new().with(INVITE.user, id))));
            if user.and_then(|id| doubtful.get(id)).is_some_and(|user| !user.has_signed_up()) {
                seen.warnings.push(doubt(&probe.address));
            }
            if user.is_none() && probe.declared && !probe.fields.flag(INVITE.awaits_smtp) {
                seen = self
                    .obstacle(memo, probe.fields.get(INVITE.user))
                    .await?
                    .into_iter()
                    .fold(seen, Observation::unwritable);
            }
            all.push(seen);
        }
        Ok(all)
    }

    async fn write(&self, write: &Write<InviteKind>) -> Result<Written<InviteKind>, Error> {
        match &write.op {
            Op::Create => drop(self.send(write).await?),
            Op::Update(update) if update.forced => self.send_again(write).await?,
            Op::Update(update) if update.resumed => {
                tracing::warn!("{}", doubt(&write.address));
                return Ok(Written::default());
            }
            Op::Update(_) | Op::Delete(_) => return Ok(Written::default()),
        }
        Ok(Written {
            notes: Notes::new().with(INVITE.confirmed, true),
            ..Written::id(write.fields.need(INVITE.user)?)
        })
    }
}
