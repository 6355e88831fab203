//! Between a stack's fields and what CloudFormation takes and gives.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::SignedDuration;
use serde_json::json;

use super::cloudformation::{Body, Definition, Deployer, Live, Outcome, Standing, dropped, template_text};
use super::session::Session;
use crate::kinds::aws::template::{Template, as_read_back};
use crate::kinds::aws::{MARK_TAG, NAMED, NUDGE_TAG, PLACE, STACK, StackKind, TEMPLATE};
use crate::model::{
    Claim, Cleared, Condition, Error, Fault, Member, Object, Observation, Outputs, Record, RemoteId, Value,
    Values, Write, Written, names_field, sha256_hex,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);
/// How often a stack is looked at anew after another run has got in first.
const RACES: usize = 2;
const MASKED: &str = "****";

/// The fields whose change needs no update of the stack itself.
pub const OUTSIDE_THE_STACK: &[&str] = &[
    PLACE.role.name(),
    PLACE.account.name(),
    PLACE.referred_role.name(),
    PLACE.referred_account.name(),
    STACK.policy.name(),
    STACK.capabilities.name(),
    STACK.timeout.name(),
    STACK.artifact_bucket.name(),
    STACK.bootstrapped_by.name(),
    STACK.termination_protection.name(),
];

pub fn timeout(declared: Option<&str>) -> Duration {
    let declared = declared.and_then(|text| text.parse::<SignedDuration>().ok());
    declared.map_or(DEFAULT_TIMEOUT, SignedDuration::unsigned_abs)
}

fn confirmation(live: &Live, fields: &Values<StackKind>) -> String {
    let shown = fields.under(STACK.parameters).filter(|(_, value)| !value.is_sensitive());
    let parameters: BTreeMap<_, _> = shown.map(|(name, value)| (name, value.expose())).collect();
    sha256_hex(json!([live.id, live.stamp(), fields.get(STACK.template), parameters]).to_string())
}

/// Whether the stack is untouched since it was last known to have the template and parameters of
/// `fields`, which saves reading its template.
pub fn is_confirmed(live: &Live, fields: &Values<StackKind>, record: Option<&Record<StackKind>>) -> bool {
    record.and_then(|record| record.notes.get(STACK.confirmed)) == Some(&confirmation(live, fields))
}

fn outputs(live: &Live) -> Outputs<StackKind> {
    let own = Outputs::<StackKind>::new().with(STACK.stack_name, live.name.as_str());
    live.outputs.iter().fold(own, |all, (name, value)| all.with(STACK.outputs.at(name), value.as_str()))
}

/// The live stack, spelt as `wanted` would spell it.
pub async fn observe(
    session: &Session,
    live: &Live,
    claim: Claim,
    wanted: &Values<StackKind>,
    record: Option<&Record<StackKind>>,
) -> Result<Observation<StackKind>, Error> {
    let region = wanted.value(PLACE.region).map(|_| session.region.as_str());
    let fields = Values::new().with(NAMED.name, live.name.as_str()).with(PLACE.region, region);
    let mut object: Object<StackKind> =
        Object { outputs: outputs(live), ..Object::new(RemoteId::new(&live.id), claim, fields) };
    let mut warnings = Vec::new();
    let confirmed = is_confirmed(live, wanted, record);
    if confirmed {
        object.fields.overlay(&template_parts(wanted));
        if record.is_some_and(|record| record.notes.flag(STACK.ignored)) {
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
        for (name, value) in wanted.under(STACK.parameters) {
            report(
                &mut object,
                STACK.parameters.at(name),
                if value.is_sensitive() { MASKED.into() } else { value.expose_text() },
                wanted,
            );
        }
    }
    for (name, value) in &live.parameters {
        let field = STACK.parameters.at(name);
        let internal = name == "BootstrapVersion" && !wanted.has(&field);
        if !confirmed && !internal {
            report(&mut object, field, value.clone(), wanted);
        }
    }
    for (key, value) in live
        .tags
        .iter()
        .filter(|(key, _)| ![MARK_TAG, NUDGE_TAG].contains(&key.as_str()) && !key.starts_with("aws:"))
    {
        report(&mut object, STACK.tags.at(key), value.clone(), wanted);
    }
    // CloudFormation has no empty tag, so an absent one is as near as it gets.
    for (key, _) in
        wanted.under(STACK.tags).filter(|(key, value)| value.expose() == "" && !live.tags.contains_key(*key))
    {
        object.fields.insert(STACK.tags.at(key), "");
    }

    let status = format!("it is in {}", live.status);
    object.condition =
        if live.standing.is_stable() { Condition::Sound } else { Condition::Unfinished(status) };
    object.undeletable = (live.protected == Some(true)).then(|| live.protection());
    let observation = Observation { warnings, ..Observation::of([object]) };
    Ok(if live.standing == Standing::Stuck { observation.unwritable(live.stuck()) } else { observation })
}

pub fn template_parts(fields: &Values<StackKind>) -> Values<StackKind> {
    fields.only(|name| STACK.sections.holds(name) || STACK.resources.holds(name))
}

/// A value that is masked, or may have lost characters, is left for state to vouch for.
fn report(
    object: &mut Object<StackKind>,
    field: Member<StackKind, String>,
    live: String,
    wanted: &Values<StackKind>,
) {
    let wanted = wanted.value(&field);
    let garbled = wanted
        .map(Value::expose_text)
        .is_some_and(|text| text != live && !text.is_ascii() && as_read_back(&text) == as_read_back(&live));
    if live == MASKED || garbled {
        object.hidden.insert(field.into());
    } else {
        object.fields.insert(field, Value::derived(live, wanted.is_some_and(Value::is_sensitive)));
    }
}

/// What the write's fields ask for, with the template inline and no mark.
pub fn definition(write: &Write<StackKind>) -> Result<Definition, Error> {
    let fields = &write.fields;
    let text =
        write.attachments.get(TEMPLATE).and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default();
    let template = Template::parse(text).map_err(|flaw| {
        Error::of(Fault::Refused, format!("the template cannot be used: {}", flaw.message))
    })?;
    // CloudFormation may read a default such as `yes` otherwise than as its text, so it is left to it.
    let is_default = |name: &str, value: &String| {
        template.parameters.get(name).is_some_and(|parameter| parameter.default.as_ref() == Some(value))
    };
    let texts = |family| fields.under(family).map(|(name, value)| (name.to_owned(), value.expose_text()));
    let sent = fields.iter().filter(|(name, _)| !names_field(OUTSIDE_THE_STACK, name));
    let all: BTreeMap<_, _> = sent.map(|(name, value)| (name, value.expose())).collect();
    let fingerprint = sha256_hex(json!([all, write.mark.text(256)]).to_string());
    Ok(Definition {
        name: fields.need(NAMED.name)?.to_owned(),
        body: Body::Inline,
        parameters: (texts(STACK.parameters).filter(|(name, value)| !is_default(name, value)))
            .map(|(name, value)| (name, Some(value)))
            .collect(),
        tags: texts(STACK.tags).filter(|(_, value)| !value.is_empty()).collect(),
        capabilities: fields.list(STACK.capabilities),
        role: None,
        rollback: None,
        topics: None,
        imports: Vec::new(),
        import_existing: false,
        fingerprint: Value::derived(fingerprint, fields.iter().any(|(_, value)| value.is_sensitive())),
        template,
    })
}

/// The record of a stack that is as `fields` ask.
pub fn written(live: &Live, fields: &Values<StackKind>, ignored: bool) -> Written<StackKind> {
    let notes = Deployer::idle()
        .with(STACK.confirmed, confirmation(live, fields))
        .with(STACK.ignored, ignored)
        .with(STACK.suspects, Cleared);
    Written { outputs: outputs(live), notes, ..Written::id(&live.id) }
}

/// The same for a stack of which only some parameters were set, so that no more is known about its
/// template than before.
pub fn amended(
    mut written: Written<StackKind>,
    before: &Record<StackKind>,
    was_confirmed: bool,
) -> Written<StackKind> {
    written.notes.insert(STACK.ignored, before.notes.flag(STACK.ignored));
    if !was_confirmed {
        written.notes.insert(STACK.confirmed, Cleared);
    }
    written
}

/// Repeats `attempt` while other runs get in first, and gives the stack with its record.
pub async fn until_settled<F: Future<Output = Result<Outcome, Error>>>(
    write: &Write<StackKind>,
    attempt: impl Fn() -> F,
) -> Result<(Live, Written<StackKind>), Error> {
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
fn is_edit(write: &Write<StackKind>) -> bool {
    let mut recorded = write
        .record
        .fields
        .iter()
        .filter(|(name, _)| *name == STACK.template.name() || STACK.parameters.holds(name));
    recorded.any(|(name, value)| write.fields.named(name) != Some(value))
}
