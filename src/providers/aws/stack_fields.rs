//! Between a stack's fields and what CloudFormation takes and gives.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::SignedDuration;
use serde_json::json;

use super::cloudformation::{Body, Definition, Deployer, Live, Outcome, Standing, dropped, template_text};
use super::session::Session;
use crate::model::kinds::aws::{MARK_TAG, SUSPECTS, TEMPLATE_FIELDS};
use crate::model::template::{Template, as_read_back};
use crate::model::{
    Claim, Condition, Error, Fault, Fields, Object, Observation, Record, RemoteId, Value, Write, Written,
    names_field, sha256_hex,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);
/// How often a stack is looked at anew after another run has got in first.
const RACES: usize = 2;
const MASKED: &str = "****";

pub const PROTECTION: &str = "termination_protection";
/// The fields whose change needs no update of the stack itself.
pub const OUTSIDE_THE_STACK: &[&str] =
    &["role", "account", "capabilities", "timeout", "artifact_bucket", "cdk.bootstrapped_by", PROTECTION];

/// The note that says which template and parameters the stack had at which stamp.
const CONFIRMED: &str = "confirmed";
/// The note that says that CloudFormation saw no change in them, and kept the earlier ones.
const IGNORED: &str = "ignored";

pub fn timeout(fields: &Fields) -> Duration {
    let declared = fields.optional_text("timeout").and_then(|text| text.parse::<SignedDuration>().ok());
    declared.map_or(DEFAULT_TIMEOUT, SignedDuration::unsigned_abs)
}

fn confirmation(live: &Live, fields: &Fields) -> String {
    let shown = fields.under("parameters.").filter(|(_, value)| !value.is_sensitive());
    let parameters: BTreeMap<_, _> = shown.map(|(name, value)| (name, value.expose())).collect();
    sha256_hex(json!([live.id, live.stamp(), fields.optional_text("template"), parameters]).to_string())
}

/// Whether the stack is untouched since it was last known to have the template and parameters of
/// `fields`, which saves reading its template.
pub fn is_confirmed(live: &Live, fields: &Fields, record: Option<&Record>) -> bool {
    record.and_then(|record| record.notes.optional_text(CONFIRMED)) == Some(&confirmation(live, fields))
}

fn outputs(live: &Live) -> Fields {
    let own = Fields::new().with("name", live.name.as_str());
    live.outputs.iter().fold(own, |all, (name, value)| all.with(format!("outputs.{name}"), value.as_str()))
}

/// The live stack, spelt as `wanted` would spell it.
pub async fn observe(
    session: &Session,
    live: &Live,
    claim: Claim,
    wanted: &Fields,
    record: Option<&Record>,
) -> Result<Observation, Error> {
    let region = wanted.get("region").map(|_| session.region.as_str());
    let fields = Fields::new().with("name", live.name.as_str()).with("region", region);
    let mut object = Object { outputs: outputs(live), ..Object::new(RemoteId::new(&live.id), claim, fields) };
    let mut warnings = Vec::new();
    let confirmed = is_confirmed(live, wanted, record);
    if confirmed {
        object.fields.overlay(&template_parts(wanted));
        if record.is_some_and(|record| record.notes.flag(IGNORED)) {
            warnings.push(
                "CloudFormation saw no change in the last edit, so it still shows the stack as before".into(),
            );
        }
    } else if live.standing != Standing::Shell {
        match Template::parse_live(&template_text(session, &live.id).await?) {
            Ok(template) => {
                object.fields.overlay(&template_parts(&template.fields));
                object.losses = dropped(&template, wanted);
            }
            Err(flaw) => warnings.push(format!("the live template cannot be compared: {}", flaw.message)),
        }
    }

    if confirmed {
        for (field, value) in wanted.iter().filter(|(field, _)| field.starts_with("parameters.")) {
            report(
                &mut object,
                field.to_owned(),
                if value.is_sensitive() { MASKED.into() } else { value.expose_text() },
                wanted,
            );
        }
    }
    for (name, value) in &live.parameters {
        let field = format!("parameters.{name}");
        let internal = name == "BootstrapVersion" && wanted.get(&field).is_none();
        if !confirmed && !internal {
            report(&mut object, field, value.clone(), wanted);
        }
    }
    for (key, value) in live.tags.iter().filter(|(key, _)| *key != MARK_TAG && !key.starts_with("aws:")) {
        report(&mut object, format!("tags.{key}"), value.clone(), wanted);
    }
    // CloudFormation has no empty tag, so an absent one is as near as it gets.
    for (key, _) in
        wanted.under("tags.").filter(|(key, value)| value.expose() == "" && !live.tags.contains_key(*key))
    {
        object.fields.insert(format!("tags.{key}"), Value::plain(""));
    }

    let status = format!("it is in {}", live.status);
    object.condition =
        if live.standing.is_stable() { Condition::Sound } else { Condition::Unfinished(status) };
    object.undeletable = (live.protected == Some(true)).then(|| live.protection());
    let observation = Observation { warnings, ..Observation::of([object]) };
    Ok(if live.standing == Standing::Stuck { observation.unwritable(live.stuck()) } else { observation })
}

fn template_parts(fields: &Fields) -> Fields {
    let parts = fields.iter().filter(|(name, _)| *name != "template" && names_field(TEMPLATE_FIELDS, name));
    parts.map(|(name, value)| (name.to_owned(), value.clone())).collect()
}

/// A value that is masked, or may have lost characters, is left for state to vouch for.
fn report(object: &mut Object, field: String, live: String, wanted: &Fields) {
    let wanted = wanted.get(&field);
    let garbled = wanted
        .map(Value::expose_text)
        .is_some_and(|text| text != live && !text.is_ascii() && as_read_back(&text) == as_read_back(&live));
    if live == MASKED || garbled {
        object.hidden.insert(field);
    } else {
        object.fields.insert(field, Value::derived(live, wanted.is_some_and(Value::is_sensitive)));
    }
}

/// What the write's fields ask for, with the template inline and no mark.
pub fn definition(write: &Write) -> Result<Definition, Error> {
    let fields = &write.fields;
    let text =
        write.attachments.get("template").and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default();
    let template = Template::parse(text).map_err(|flaw| {
        Error::of(Fault::Refused, format!("the template cannot be used: {}", flaw.message))
    })?;
    // CloudFormation may read a default such as `yes` otherwise than as its text, so it is left to it.
    let is_default = |name: &str, value: &String| {
        template.parameters.get(name).is_some_and(|parameter| parameter.default.as_ref() == Some(value))
    };
    let texts = |prefix| fields.under(prefix).map(|(name, value)| (name.to_owned(), value.expose_text()));
    let sent = fields.iter().filter(|(name, _)| !names_field(OUTSIDE_THE_STACK, name));
    let all: BTreeMap<_, _> = sent.map(|(name, value)| (name, value.expose())).collect();
    let fingerprint = sha256_hex(json!([all, write.mark.text(256)]).to_string());
    Ok(Definition {
        name: fields.text("name")?.to_owned(),
        body: Body::Inline,
        parameters: (texts("parameters.").filter(|(name, value)| !is_default(name, value)))
            .map(|(name, value)| (name, Some(value)))
            .collect(),
        tags: texts("tags.").filter(|(_, value)| !value.is_empty()).collect(),
        capabilities: fields.parse::<Option<_>>("capabilities")?.unwrap_or_default(),
        role: None,
        import_existing: false,
        fingerprint: Value::derived(fingerprint, fields.iter().any(|(_, value)| value.is_sensitive())),
        template,
    })
}

/// The record of a stack that is as `fields` ask.
pub fn written(live: &Live, fields: &Fields, ignored: bool) -> Written {
    let notes = Deployer::idle()
        .with(CONFIRMED, confirmation(live, fields))
        .with(IGNORED, ignored)
        .with(SUSPECTS, false);
    Written { outputs: outputs(live), notes, ..Written::id(&live.id) }
}

/// The same for a stack of which only some parameters were set, so that no more is known about its
/// template than before.
pub fn amended(mut written: Written, before: &Record, was_confirmed: bool) -> Written {
    written.notes.insert(IGNORED, Value::plain(before.notes.flag(IGNORED)));
    if !was_confirmed {
        written.notes.insert(CONFIRMED, Value::plain(false));
    }
    written
}

/// Repeats `attempt` while other runs get in first, and gives the stack with its record.
pub async fn until_settled<F: Future<Output = Result<Outcome, Error>>>(
    write: &Write,
    attempt: impl Fn() -> F,
) -> Result<(Live, Written), Error> {
    for _ in 0..=RACES {
        let (live, ignored) = match attempt().await? {
            Outcome::Deployed(live) => (live, false),
            Outcome::Unchanged(live) => {
                write.journal.note("CloudFormation finds nothing to update");
                (live, is_edit(write))
            }
            Outcome::Overtaken => {
                write.journal.note("another run changed the stack first");
                continue;
            }
        };
        let written = written(&live, &write.fields, ignored);
        return Ok((live, written));
    }
    Err(Error::new("something else keeps changing the stack").hint("let it finish, then apply again"))
}

/// Whether the write asks for another template or other parameters than were last recorded.
fn is_edit(write: &Write) -> bool {
    let mut recorded =
        write.record.fields.iter().filter(|(name, _)| *name == "template" || name.starts_with("parameters."));
    recorded.any(|(name, value)| write.fields.get(name) != Some(value))
}
