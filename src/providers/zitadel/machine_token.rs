//! Personal access tokens. One has no name and no id of our choosing, so the microseconds of its
//! expiration date carry the intent by which it is found after a lost reply.

use std::sync::Arc;

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use super::api::{Api, USERS};
use super::identity::{intents, located};
use super::listing::{List, Row, Style, if_one};
use crate::kinds::zitadel::{MACHINE_TOKEN, MachineTokenKind};
use crate::model::{
    Claim, Condition, Error, Fault, Memo, Object, Observation, Op, Outputs, Probe, RemoteId, Single, Value,
    Write, Written,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AccessToken {
    id: String,
    user_id: String,
    expiration_date: Option<Timestamp>,
}

impl AccessToken {
    fn bears(&self, intent: &str) -> bool {
        self.expiration_date.is_some_and(|date| date.subsec_microsecond() == signature(intent))
    }
}

/// Never a whole number of milliseconds, which is what dates chosen by people and browsers are.
fn signature(intent: &str) -> i32 {
    let digest = Sha256::digest(intent);
    let number = digest.iter().take(3).fold(0, |number, byte| number << 8 | i32::from(*byte));
    number / 999 % 1000 * 1000 + number % 999 + 1
}

impl Row for AccessToken {
    const LIST: List = List {
        service: USERS,
        method: "ListPersonalAccessTokens",
        style: Style::New("result"),
        order: "PERSONAL_ACCESS_TOKEN_FIELD_NAME_ID",
    };

    fn holder(&self) -> &str {
        &self.user_id
    }

    fn filters(users: &[&str]) -> Vec<Json> {
        if_one(users, |user| json!({"userIdFilter": {"id": user}}))
    }
}

fn object(probe: &Probe<MachineTokenKind>, token: &AccessToken) -> Option<Object<MachineTokenKind>> {
    let claim = match intents(probe).find(|intent| token.bears(intent.as_str())) {
        Some(intent) => Claim::Ours { intent: Some(intent.clone()), adopted: false, outdated: false },
        None if probe.recorded_id().is_some_and(|id| id.as_str() == token.id) => Claim::Unmarkable,
        None => return None,
    };
    let mut object = Object::new(RemoteId::new(&token.id), claim, located(probe));
    if token.expiration_date.is_some_and(|date| date <= Timestamp::now()) {
        object.condition = Condition::Defunct("it has expired".to_owned());
    }
    Some(object)
}

fn expiration_date(write: &Write<MachineTokenKind>) -> Result<Timestamp, Error> {
    let out_of_range = |_| Error::of(Fault::Refused, "`expires_in` is too long").hint("shorten it");
    let life: SignedDuration = write.fields.need(MACHINE_TOKEN.expires_in)?.parse().map_err(out_of_range)?;
    let end = Timestamp::now().checked_add(life).map_err(out_of_range)?;
    Timestamp::new(end.as_second() + 1, signature(write.intent()?.as_str()) * 1000).map_err(out_of_range)
}

pub struct MachineTokens(pub Arc<Api>);

#[async_trait]
impl Single for MachineTokens {
    type Kind = MachineTokenKind;

    async fn read_all(
        &self,
        _: &Memo,
        probes: &[Probe<MachineTokenKind>],
    ) -> Result<Vec<Observation<MachineTokenKind>>, Error> {
        let api = &*self.0;
        let tokens = api.index::<AccessToken, _>(probes, MACHINE_TOKEN.user).await?;
        let observe = |probe: &Probe<MachineTokenKind>| {
            Observation::of(tokens.of(probe).filter_map(|token| object(probe, token)))
        };
        Ok(probes.iter().map(observe).collect())
    }

    async fn write(&self, write: &Write<MachineTokenKind>) -> Result<Written<MachineTokenKind>, Error> {
        match &write.op {
            Op::Create => Self::create(&self.0, write).await,
            Op::Delete(_) => Self::delete(&self.0, write).await.map(|()| Written::default()),
            Op::Update(_) => Ok(Written::default()),
        }
    }
}

impl MachineTokens {
    async fn create(api: &Api, write: &Write<MachineTokenKind>) -> Result<Written<MachineTokenKind>, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Minted {
            token_id: String,
            token: String,
        }
        let request = json!({"userId": write.fields.need(MACHINE_TOKEN.user)?, "expirationDate": expiration_date(write)?});
        let minted: Minted = api.create(USERS, "AddPersonalAccessToken", &request).await?;
        let outputs = Outputs::new().with(MACHINE_TOKEN.token, Value::secret(minted.token));
        Ok(Written { outputs, ..Written::id(minted.token_id) })
    }

    async fn delete(api: &Api, write: &Write<MachineTokenKind>) -> Result<(), Error> {
        let user = write.fields.need(MACHINE_TOKEN.user)?;
        let ids = match &write.record.id {
            Some(id) => vec![id.to_string()],
            None => {
                let intent = write.intent()?.as_str();
                let tokens: Vec<AccessToken> =
                    api.list(&AccessToken::LIST, json!({}), AccessToken::filters(&[user])).await?;
                tokens.into_iter().filter(|token| token.bears(intent)).map(|token| token.id).collect()
            }
        };
        for id in ids {
            api.delete(USERS, "RemovePersonalAccessToken", &json!({"userId": user, "tokenId": id})).await?;
        }
        Ok(())
    }
}
