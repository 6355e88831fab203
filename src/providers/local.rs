//! Drivers of the kinds that exist only in state.

use async_trait::async_trait;
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use rand::distr::{Alphanumeric, SampleString};
use serde_json::Value as Json;

use crate::kinds::local::{ProtectionKind, SECRET, SecretKind};
use crate::model::{
    Address, Block, Claim, Driver, Error, Memo, Object, Observation, Op, Outputs, Owner, Probe, Single,
    Value, Values, Write, Written,
};

pub fn drivers() -> Vec<Box<dyn Driver>> {
    vec![Box::new(Secrets), Box::new(Protections)]
}

/// State is the only place where the object is, so it is there if it is recorded, and as desired.
fn recorded<K: Owner>(probe: &Probe<K>) -> Observation<K> {
    Observation::of(
        probe.recorded_id().map(|id| Object::new(id.clone(), Claim::Unmarkable, probe.fields.clone())),
    )
}

fn supplied(address: &Address) -> Block {
    let (scope, name) = (&address.scope, &address.name);
    Block::new(
        format!("the secret `{name}` is supplied by a person, and orgform cannot make it"),
        format!("run `orgform secret set {scope} {name}`"),
    )
}

struct Secrets;

#[async_trait]
impl Single for Secrets {
    type Kind = SecretKind;

    async fn read(&self, _: &Memo, probe: &Probe<SecretKind>) -> Result<Observation<SecretKind>, Error> {
        let seen = recorded(probe);
        let is_missing = seen.objects.is_empty() && !probe.fields.has(SECRET.generate);
        Ok(if is_missing { seen.unwritable(supplied(&probe.address)) } else { seen })
    }

    async fn write(&self, write: &Write<SecretKind>) -> Result<Written<SecretKind>, Error> {
        let outputs = match (&write.op, write.fields.get(SECRET.generate).map(Json::as_u64)) {
            (Op::Create, None) => return Err(supplied(&write.address).into()),
            (Op::Create, Some(None)) => secret_outputs(&write.fields, private_key()?)?,
            (Op::Create, Some(Some(length))) => secret_outputs(
                &write.fields,
                random_text(length as usize, write.fields.need(SECRET.format)?),
            )?,
            _ => Outputs::new(),
        };
        Ok(Written { outputs, ..Written::id(write.address.to_string()) })
    }
}

fn random_text(length: usize, format: &str) -> String {
    let bytes: Vec<u8> = rand::random_iter().take(length).collect();
    match format {
        "alnum" => Alphanumeric.sample_string(&mut rand::rng(), length),
        "hex" => hex::encode(bytes),
        "base64" => STANDARD.encode(bytes),
        _ => URL_SAFE_NO_PAD.encode(bytes),
    }
}

fn private_key() -> Result<String, Error> {
    let key = Ed25519KeyPair::generate().and_then(|pair| pair.to_pkcs8v1());
    Ok(pem_text("PRIVATE KEY", key.map_err(|_| Error::new("cannot generate an Ed25519 key"))?.as_ref()))
}

/// The outputs of a secret with these fields and this value.
pub fn secret_outputs(fields: &Values<SecretKind>, text: String) -> Result<Outputs<SecretKind>, Error> {
    let mut outputs = Outputs::new();
    if fields.get(SECRET.generate).is_some_and(Json::is_string) {
        let pair = pem::parse(&text)
            .ok()
            .and_then(|pem| Ed25519KeyPair::from_pkcs8_maybe_unchecked(pem.contents()).ok());
        let public = pair.and_then(|pair| pair.public_key().as_der().ok()).ok_or_else(|| {
            Error::new("this secret must be an Ed25519 private key")
                .hint("give it as PEM, starting `-----BEGIN PRIVATE KEY-----`")
        })?;
        outputs = outputs.with(SECRET.public, pem_text("PUBLIC KEY", public.as_ref()));
    }
    Ok(outputs.with(SECRET.value, Value::secret(text)))
}

/// Without a final line break, which a vendor that trims what it stores could not keep.
fn pem_text(label: &str, der: &[u8]) -> String {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new(label, der), config).trim_end().to_owned()
}

struct Protections;

#[async_trait]
impl Single for Protections {
    type Kind = ProtectionKind;

    async fn read(
        &self,
        _: &Memo,
        probe: &Probe<ProtectionKind>,
    ) -> Result<Observation<ProtectionKind>, Error> {
        Ok(recorded(probe))
    }

    async fn write(&self, write: &Write<ProtectionKind>) -> Result<Written<ProtectionKind>, Error> {
        Ok(Written::id(write.address.to_string()))
    }
}
