//! The owner's invitation. ZITADEL does not tell whether one was sent, and a second voids the
//! first, so one whose reply was lost counts as sent, with a warning.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;

use super::api::{Api, Receipt, USERS};
use super::identity::{is_recorded_place, located, unmarked};
use super::user;
use crate::kinds::zitadel::{INVITE, InviteKind};
use crate::model::{Address, Error, Memo, Notes, Observation, Op, Probe, Single, Update, Write, Written};

const ALREADY_SIGNED_UP: &str = "COMMAND-EF34g";

fn doubt(invite: &Address) -> String {
    format!(
        "ZITADEL never confirmed the invitation; if none arrived, run `orgform state forget {invite}` and apply"
    )
}

fn is_in_doubt(probe: &Probe<InviteKind>) -> bool {
    is_recorded_place(probe)
        && probe.record.as_ref().is_some_and(|record| !record.notes.flag(INVITE.confirmed))
}

pub async fn send(api: &Api, user: &str) -> Result<(), Error> {
    match api.create::<Receipt>(USERS, "CreateInviteCode", &json!({"userId": user, "sendCode": {}})).await {
        Err(failure) if !failure.has_id(ALREADY_SIGNED_UP) => Err(failure.into()),
        _ => Ok(()),
    }
}

pub struct Invites(pub Arc<Api>);

#[async_trait]
impl Single for Invites {
    type Kind = InviteKind;

    async fn read_all(
        &self,
        _: &Memo,
        probes: &[Probe<InviteKind>],
    ) -> Result<Vec<Observation<InviteKind>>, Error> {
        let api = &*self.0;
        let doubtful = probes.iter().filter(|probe| is_in_doubt(probe));
        let users =
            user::by_ids(api, doubtful.filter_map(|probe| probe.fields.get(INVITE.user)).collect()).await?;
        let observe = |probe: &Probe<InviteKind>| {
            let id = probe.fields.need(INVITE.user)?;
            let mut seen =
                Observation::of(is_recorded_place(probe).then(|| unmarked(probe, id, located(probe))));
            if users.get(id).is_some_and(|user| user.human["email"]["isVerified"] != true) {
                seen.warnings.push(doubt(&probe.address));
            }
            Ok(seen)
        };
        probes.iter().map(observe).collect()
    }

    async fn write(&self, write: &Write<InviteKind>) -> Result<Written<InviteKind>, Error> {
        match &write.op {
            Op::Create => Self::create(&self.0, write).await,
            Op::Update(update) => Self::update(&self.0, write, update).await,
            Op::Delete(_) => Ok(Written::default()),
        }
    }
}

impl Invites {
    async fn create(api: &Api, write: &Write<InviteKind>) -> Result<Written<InviteKind>, Error> {
        let user = write.fields.need(INVITE.user)?;
        send(api, user).await?;
        Ok(Written { notes: Notes::new().with(INVITE.confirmed, true), ..Written::id(user) })
    }

    async fn update(
        _: &Api,
        write: &Write<InviteKind>,
        update: &Update<InviteKind>,
    ) -> Result<Written<InviteKind>, Error> {
        if update.resumed {
            tracing::warn!("{}", doubt(&write.address));
        }
        Ok(Written::default())
    }
}
