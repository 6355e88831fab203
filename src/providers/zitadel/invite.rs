//! The owner's invitation. ZITADEL does not tell whether one was sent, and a second voids the
//! first, so one whose reply was lost counts as sent, with a warning.

use async_trait::async_trait;
use serde_json::json;

use super::api::{Api, Receipt, USERS};
use super::lifecycle::{Managed, is_recorded_place, located, unmarked};
use super::user;
use crate::model::kinds::zitadel::INVITE;
use crate::model::{Address, Description, Error, Fields, Memo, Observation, Probe, Update, Write, Written};

const ALREADY_SIGNED_UP: &str = "COMMAND-EF34g";
/// The note that says that ZITADEL answered.
const CONFIRMED: &str = "confirmed";

fn doubt(invite: &Address) -> String {
    format!(
        "ZITADEL never confirmed the invitation; if none arrived, run `orgform state forget {invite}` and apply"
    )
}

fn is_in_doubt(probe: &Probe) -> bool {
    is_recorded_place(probe) && probe.record.as_ref().is_some_and(|record| !record.notes.flag(CONFIRMED))
}

pub async fn send(api: &Api, user: &str) -> Result<(), Error> {
    match api.create::<Receipt>(USERS, "CreateInviteCode", &json!({"userId": user, "sendCode": {}})).await {
        Err(failure) if !failure.has_id(ALREADY_SIGNED_UP) => Err(failure.into()),
        _ => Ok(()),
    }
}

pub struct Invites;

#[async_trait]
impl Managed for Invites {
    fn kind(&self) -> &'static Description {
        &INVITE
    }

    async fn read(&self, api: &Api, _: &Memo, probes: &[Probe]) -> Result<Vec<Observation>, Error> {
        let doubtful = probes.iter().filter(|probe| is_in_doubt(probe));
        let users =
            user::by_ids(api, doubtful.filter_map(|probe| probe.fields.optional_text("user")).collect())
                .await?;
        let observe = |probe: &Probe| {
            let id = probe.fields.text("user")?;
            let mut seen =
                Observation::of(is_recorded_place(probe).then(|| unmarked(probe, id, located(probe))));
            if users.get(id).is_some_and(|user| user.human["email"]["isVerified"] != true) {
                seen.warnings.push(doubt(&probe.address));
            }
            Ok(seen)
        };
        probes.iter().map(observe).collect()
    }

    async fn create(&self, api: &Api, write: &Write) -> Result<Written, Error> {
        let user = write.fields.text("user")?;
        send(api, user).await?;
        Ok(Written { notes: Fields::new().with(CONFIRMED, true), ..Written::id(user) })
    }

    async fn update(&self, _: &Api, write: &Write, update: &Update) -> Result<Written, Error> {
        if update.resumed {
            tracing::warn!("{}", doubt(&write.address));
        }
        Ok(Written::default())
    }

    fn is_listed(&self) -> bool {
        false
    }
}
