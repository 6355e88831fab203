//! Keys from any HTTP service, as an `issuers` entry describes it.

mod client;
mod list;
mod mint;
mod not_found;
mod read;
mod revoke;
mod template;

use async_trait::async_trait;
use client::Client;
use serde_json::Value as Json;

use crate::http::Network;
use crate::kinds::issuer::{KEY, KeyKind};
use crate::model::{
    Driver, Error, Memo, Notes, Observation, Op, Outputs, Probe, RemoteId, Single, Value, Values, Write,
    Written,
};

pub fn drivers(network: &Network) -> Vec<Box<dyn Driver>> {
    vec![Box::new(Keys(Client::new(network)))]
}

struct Keys(Client);

#[async_trait]
impl Single for Keys {
    type Kind = KeyKind;

    async fn read(&self, memo: &Memo, probe: &Probe<KeyKind>) -> Result<Observation<KeyKind>, Error> {
        read::read(&self.0, memo, probe).await
    }

    async fn write(&self, write: &Write<KeyKind>) -> Result<Written<KeyKind>, Error> {
        match &write.op {
            Op::Create => mint::mint(&self.0, write).await,
            Op::Update(update) => mint::update(&self.0, write, update).await,
            Op::Delete(delete) => revoke::revoke(&self.0, write, delete).await.map(|()| Written::default()),
        }
    }
}

/// One minting, as its issuer knows it.
#[derive(Clone, Default)]
struct Key {
    /// A string or a number.
    id: Json,
    name: String,
}

impl Key {
    fn held(outputs: &Outputs<KeyKind>, notes: &Notes<KeyKind>) -> Option<Self> {
        Some(Self { id: outputs.get(KEY.id)?.clone(), name: notes.get(KEY.name)?.to_owned() })
    }

    /// The value, if it can be an id.
    fn id_from(value: Option<&Json>) -> Option<Json> {
        value.filter(|id| id.is_number() || id.as_str().is_some_and(|id| !id.is_empty())).cloned()
    }

    fn id_text(&self) -> String {
        Value::plain(self.id.clone()).expose_text()
    }

    /// Whether `listed` is this key. A person may rename one, but a service that counts its ids
    /// gives them out again once it has lost its data, and then the name is another minting's.
    fn is(&self, listed: &Self) -> bool {
        self.id_text() == listed.id_text()
            && (self.name == listed.name || !listed.name.starts_with("orgform-"))
    }

    /// Two services may use the same id, so the name is part of it.
    fn remote_id(&self) -> RemoteId {
        RemoteId::new(format!("{}/{}", self.name, self.id_text()))
    }

    fn outputs(&self) -> Outputs<KeyKind> {
        Values::new().with(KEY.id, self.id.clone())
    }

    fn notes(&self) -> Notes<KeyKind> {
        Values::new().with(KEY.name, self.name.as_str())
    }
}
