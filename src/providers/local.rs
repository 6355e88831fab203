//! Drivers of the kinds that exist only in state.

use async_trait::async_trait;
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use rand::distr::{Alphanumeric, SampleString};

use crate::model::kinds::local::{PROTECTION, SECRET};
use crate::model::{
    Address, Block, Claim, Description, Driver, Error, Fields, Memo, Object, Observation, Op, Probe, Single,
    Value, Write, Written,
};

pub fn drivers() -> Vec<Box<dyn Driver>> {
    vec![Box::new(Secrets), Box::new(Protections)]
}

/// State is the only place where the object is, so it is there if it is recorded, and as desired.
fn recorded(probe: &Probe) -> Observation {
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
    fn kind(&self) -> &'static Description {
        &SECRET
    }

    async fn read(&self, _: &Memo, probe: &Probe) -> Result<Observation, Error> {
        let seen = recorded(probe);
        let is_missing = seen.objects.is_empty() && probe.fields.get("generate").is_none();
        Ok(if is_missing { seen.unwritable(supplied(&probe.address)) } else { seen })
    }

    async fn write(&self, write: &Write) -> Result<Written, Error> {
        let outputs = match (&write.op, write.fields.optional_text("generate")) {
            (Op::Create, Some(_)) => secret_outputs(&write.fields, private_key()?)?,
            (Op::Create, None) if write.fields.is_empty() => return Err(supplied(&write.address).into()),
            (Op::Create, None) => {
                let text = random_text(write.fields.parse("generate")?, write.fields.text("format")?);
                secret_outputs(&write.fields, text)?
            }
            _ => Fields::new(),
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
pub fn secret_outputs(fields: &Fields, text: String) -> Result<Fields, Error> {
    let mut outputs = Fields::new();
    if fields.optional_text("generate").is_some() {
        let pair = pem::parse(&text)
            .ok()
            .and_then(|pem| Ed25519KeyPair::from_pkcs8_maybe_unchecked(pem.contents()).ok());
        let public = pair.and_then(|pair| pair.public_key().as_der().ok()).ok_or_else(|| {
            Error::new("this secret must be an Ed25519 private key")
                .hint("give it as PEM, starting `-----BEGIN PRIVATE KEY-----`")
        })?;
        outputs = outputs.with("public", pem_text("PUBLIC KEY", public.as_ref()));
    }
    Ok(outputs.with_value("value", Value::secret(text)))
}

/// Without a final line break, which a vendor that trims what it stores could not keep.
fn pem_text(label: &str, der: &[u8]) -> String {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new(label, der), config).trim_end().to_owned()
}

struct Protections;

#[async_trait]
impl Single for Protections {
    fn kind(&self) -> &'static Description {
        &PROTECTION
    }

    async fn read(&self, _: &Memo, probe: &Probe) -> Result<Observation, Error> {
        Ok(recorded(probe))
    }

    async fn write(&self, write: &Write) -> Result<Written, Error> {
        Ok(Written::id(write.address.to_string()))
    }
}
