//! Makes a key, and changes one in place.

use serde_json::Value as Json;

use super::client::{Client, Service, Setback};
use super::not_found::is_foreign;
use super::template::Template;
use super::{Key, revoke};
use crate::http::{Resend, Response};
use crate::kinds::issuer::{KEY, KeyKind, Step};
use crate::model::{DEEPEST_STORED, Error, Fault, Outputs, Update, Value, Write, Written, height};

pub async fn mint(client: &Client, write: &Write<KeyKind>) -> Result<Written<KeyKind>, Error> {
    let service = client.service(&write.address, write.fields.clone())?;
    let token = write.intent()?;
    let mut key = Key { id: token.as_str().into(), name: write.mark.key_name(token) };
    let request = Template::new(&write.fields, Step::Mint).fill(&key)?;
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
fn read_reply(service: &Service, reply: &Response, key: &mut Key) -> Result<Outputs<KeyKind>, Error> {
    let body: Json = reply.json().unwrap_or_default();
    let fields = &service.fields;
    let at = |pointer: Option<&str>| body.pointer(pointer?).filter(|value| !value.is_null());
    let missing = |name: &str, pointer: Option<&str>| {
        let (label, pointer) = (&service.label, pointer.unwrap_or_default());
        Error::new(format!("the reply of {label} has no usable value at `{pointer}`"))
            .hint(format!("check the issuer's `{name}` against the service's documentation"))
    };
    let (id_at, secret_at) = (fields.get(KEY.id_at), fields.get(KEY.secret_at));
    let secret = at(secret_at).and_then(Json::as_str).filter(|secret| !secret.is_empty()).map(Value::secret);
    if id_at.is_some() {
        let id = Key::id_from(at(id_at)).filter(|id| !reveals(id, secret.as_ref()));
        key.id = id.ok_or_else(|| missing(KEY.id_at.name(), id_at))?;
    }
    let mut outputs = key.outputs();
    if secret_at.is_some() {
        outputs.insert(KEY.secret, secret.clone().ok_or_else(|| missing(KEY.secret_at.name(), secret_at))?);
    }
    for (name, _) in fields.under(KEY.outputs_at) {
        let field = KEY.outputs_at.at(name);
        let value = at(fields.get(&field)).filter(|value| height(value) <= DEEPEST_STORED);
        let value =
            value.ok_or_else(|| missing(&String::from(KEY.outputs_at.at(name)), fields.get(&field)))?;
        outputs.insert(KEY.declared.at(name), Value::derived(value.clone(), reveals(value, secret.as_ref())));
    }
    Ok(outputs)
}

/// Whether the value has the secret in it, as a connection string does.
fn reveals(value: &Json, secret: Option<&Value>) -> bool {
    secret.is_some_and(|secret| Value::plain(value.clone()).expose_text().contains(&secret.expose_text()))
}

/// Any other change only renews the copy of the issuer that state holds.
pub async fn update(
    client: &Client,
    write: &Write<KeyKind>,
    update: &Update<KeyKind>,
) -> Result<Written<KeyKind>, Error> {
    let (mut outputs, mut notes) = (write.record.outputs.clone(), write.record.notes.clone());
    outputs.overlay(&update.live.outputs);
    notes.overlay(&update.live.notes);
    let template = Template::new(&write.fields, Step::Update);
    let changes_key = update.changed.iter().any(|field| KEY.mint.holds(field) || KEY.update.holds(field));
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
            let Some(name) = KEY.outputs_at.key_of(field) else { continue };
            let value = write.fields.get(KEY.outputs_at.at(name)).and_then(|pointer| body.pointer(pointer));
            let value = value.cloned().unwrap_or_default();
            let sensitive = reveals(&value, outputs.value(KEY.secret));
            outputs.insert(KEY.declared.at(name), Value::derived(value, sensitive));
        }
    }
    Ok(Written { outputs, notes, ..Written::default() })
}
