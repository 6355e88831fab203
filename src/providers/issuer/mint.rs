//! Makes a key, and changes one in place.

use serde_json::Value as Json;

use super::client::{Client, Service, Setback};
use super::not_found::is_foreign;
use super::template::Template;
use super::{Key, revoke};
use crate::http::{Resend, Response};
use crate::model::{DEEPEST_STORED, Error, Fault, Fields, Update, Value, Write, Written, height};

const SECRET: &str = "secret";

pub async fn mint(client: &Client, write: &Write) -> Result<Written, Error> {
    let service = client.service(&write.address, write.fields.clone())?;
    let token = write.intent()?;
    let mut key = Key { id: token.as_str().into(), name: write.mark.key_name(token) };
    let request = Template::new(&write.fields, "mint").fill(&key)?;
    let url = service.url_of(&request)?;

    // A 502 may hide a mint that was carried out, so a host that is coming up is awaited with a
    // harmless request, and the mint is repeated only after an answer that proves it never arrived.
    let attempt = || async {
        service.health().await?;
        let reply = service.send(&request, &url, Resend::Never).await?;
        let refusal = || service.refusal(&request, &reply);
        match reply.status {
            200..=299 => Ok(reply),
            303 => Err(refusal().with_fault(Fault::Failed).into()),
            521 | 523 | 525 | 526 | 530 => Err(Setback::Passing(refusal())),
            _ if is_foreign(&reply) => Err(Setback::Passing(refusal())),
            _ => Err(refusal().into()),
        }
    };
    let reply = service.patiently(write, Fault::Refused, attempt).await?;

    match service.check_whole(&request, &reply).and_then(|()| read_reply(&service, &reply, &mut key)) {
        Ok(outputs) => {
            Ok(Written { id: Some(key.remote_id()), outputs, notes: key.notes(), ..Written::default() })
        }
        Err(error) => {
            // The intent stays, so whatever this leaves is revoked by the next apply or destroy.
            if !write.record.holds_data && revoke::unusable(service, write, &key).await.is_err() {
                write.journal.note("the key that cannot be used is revoked by the next apply or destroy");
            }
            Err(error)
        }
    }
}

/// The key's outputs. Its id is taken first, so that a key whose reply lacks the rest can be revoked.
fn read_reply(service: &Service, reply: &Response, key: &mut Key) -> Result<Fields, Error> {
    let body: Json = reply.json().unwrap_or_default();
    let pointer = |name: &str| service.fields.optional_text(&format!("mint.{name}"));
    let at = |name: &str| body.pointer(pointer(name)?).filter(|value| !value.is_null());
    let missing = |name: &str| {
        let (label, pointer) = (&service.label, pointer(name).unwrap_or_default());
        Error::new(format!("the reply of {label} has no usable value at `{pointer}`"))
            .hint(format!("check the issuer's `mint.{name}` against the service's documentation"))
    };
    let secret = at(SECRET).and_then(Json::as_str).filter(|secret| !secret.is_empty()).map(Value::secret);
    if pointer("id").is_some() {
        let id = Key::id_from(at("id")).filter(|id| !reveals(id, secret.as_ref()));
        key.id = id.ok_or_else(|| missing("id"))?;
    }
    let mut outputs = key.outputs();
    if pointer(SECRET).is_some() {
        outputs.insert(SECRET, secret.clone().ok_or_else(|| missing(SECRET))?);
    }
    for (name, _) in service.fields.under("mint.outputs.") {
        let field = format!("outputs.{name}");
        let value =
            at(&field).filter(|value| height(value) <= DEEPEST_STORED).ok_or_else(|| missing(&field))?;
        outputs.insert(name, Value::derived(value.clone(), reveals(value, secret.as_ref())));
    }
    Ok(outputs)
}

/// Whether the value has the secret in it, as a connection string does.
fn reveals(value: &Json, secret: Option<&Value>) -> bool {
    secret.is_some_and(|secret| Value::plain(value.clone()).expose_text().contains(&secret.expose_text()))
}

/// Any other change only renews the copy of the issuer that state holds.
pub async fn update(client: &Client, write: &Write, update: &Update) -> Result<Written, Error> {
    let (mut outputs, mut notes) = (write.record.outputs.clone(), write.record.notes.clone());
    outputs.overlay(&update.live.outputs);
    notes.overlay(&update.live.notes);
    let template = Template::new(&write.fields, "update");
    let changes_key =
        update.changed.iter().any(|field| field.starts_with("mint.") || field.starts_with("update."));
    if changes_key && template.is_declared() {
        let key = Key::held(&outputs, &notes).ok_or_else(|| Error::new("state holds no id for this key"))?;
        let service = client.service(&write.address, write.fields.clone())?;
        let request = template.fill(&key)?;
        let url = service.url_of(&request)?;
        let attempt = || async {
            let reply = service.send(&request, &url, Resend::Safe).await?;
            if reply.is_success() { Ok(reply) } else { Err(service.setback(&request, &reply)) }
        };
        let reply = service.patiently(write, Fault::Failed, attempt).await?;
        service.check_whole(&request, &reply)?;
        let body: Json = reply.json().unwrap_or_default();

        // The plan promised that the other outputs stay as they are.
        for field in &update.changed {
            let Some(name) = field.strip_prefix("mint.outputs.") else { continue };
            let value = write.fields.optional_text(field).and_then(|pointer| body.pointer(pointer));
            let value = value.cloned().unwrap_or_default();
            let sensitive = reveals(&value, outputs.get(SECRET));
            outputs.insert(name, Value::derived(value, sensitive));
        }
    }
    Ok(Written { outputs, notes, ..Written::default() })
}
