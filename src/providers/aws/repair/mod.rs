//! Makes a stack create again what was deleted behind its back. CloudFormation compares only
//! templates, so that takes three updates: retain the resource, remove it, and add it again.

mod detection;
mod surgery;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use detection::detect;
use jiff::Timestamp;
use serde_json::{Value as Json, json};
use surgery::Present;
pub use surgery::mentions;

use super::as_it_stands::{are_alike, body, bucket_for, faithful_template, keeping, live_template, settled};
use super::cloudformation::{Deployer, Live, Outcome, Standing, describe, holds_nothing, resources};
use super::failure::Call;
use super::pages::all_pages;
use super::session::{Aws, Session};
use super::stack_fields::{timeout, until_settled};
use crate::kinds::aws::template::Template;
use crate::kinds::aws::{ACCOUNT, NAMED, STACK, StackKind};
use crate::model::{
    Address, Attachments, Block, Error, Fault, Field, Findings, Outputs, Record, RemoteId, Repair,
    RepairPhase, Value, Values, Write, group, sha256_hex,
};
use crate::providers::Settings;

group! {
    /// What a repair saves. All of it is sealed, since a template or an event may quote a secret.
    pub const SAVED: Saved;
    fields { original: String = "template", events: Json, retained: String, removed: String, doomed: Vec<String>, }
}

pub struct Surgeon(Aws);

impl Surgeon {
    pub async fn connect(settings: &Settings) -> Result<Self, Error> {
        Aws::connect(settings).await.map(Self)
    }

    async fn open(&self, record: &Record<StackKind>) -> Result<(Arc<Session>, Live), Error> {
        let id = record.id.as_ref().map(RemoteId::as_str);
        let session = Box::pin(self.0.stack_session(&record.fields, id)).await?;
        let live = describe(&session, id.unwrap_or(record.fields.need(NAMED.name)?)).await?;
        let gone = || Error::new("the stack itself is gone").hint("run `orgform apply`, which makes it anew");
        Ok((session, live.ok_or_else(gone)?))
    }

    pub async fn detect(&self, record: &Record<StackKind>) -> Result<Findings, Error> {
        let (session, live) = self.open(record).await?;
        detection::detect(&session, &live.id, &record.notes.list(STACK.suspects)).await
    }

    /// Whether a resource of the stack may hold data, if the stack has it.
    pub fn holds_data(record: &Record<StackKind>, name: &str) -> Option<bool> {
        record.fields.get(STACK.resources.at(name))?.split(' ').next().map(|kind| !holds_nothing(kind))
    }

    /// The fields of those resources that the repair deletes on purpose.
    pub fn doomed(repair: &Repair) -> Vec<String> {
        let names = Values::<Saved>::of(&repair.saved).list(SAVED.doomed);
        names.iter().map(|name| STACK.resources.at(name).into()).collect()
    }

    /// Checks that the repair is safe, and gathers all that its phases need. `recreate` names resources to delete first.
    pub async fn propose(
        &self,
        address: &Address,
        record: &Record<StackKind>,
        declared: &Attachments,
        findings: &Findings,
        recreate: &[String],
    ) -> Result<Repair, Error> {
        let (session, live) = self.open(record).await?;
        let mut names: Vec<String> = findings.missing().map(|each| each.resource.clone()).collect();
        let doomed = Vec::from_iter(recreate.iter().filter(|name| !names.contains(name)).cloned());
        names.extend(doomed.clone());
        check_standing(&live, &names)?;
        let template = faithful_template(&session, &live, declared).await?;
        if let Some(name) = doomed.iter().find(|name| template.tree["Resources"][name]["Type"] == ACCOUNT) {
            return Err(Block::new(
                format!("{name} is an account, which orgform never closes"),
                "leave it out",
            )
            .into());
        }
        check_exports(&session, &live, &template, &names).await?;

        let listed = resources(&session, &live.id).await?.into_iter();
        let ids = listed.filter_map(|each| Some((each.name, each.id?)));
        let missing: BTreeMap<String, String> = ids.filter(|(name, _)| names.contains(name)).collect();
        let resolved = detection::rows(&session, &live.id).await?.into_iter().filter_map(|row| {
            Some((row.logical_resource_id?, serde_json::from_str(&row.expected_properties?).ok()?))
        });
        if let Some(name) = doomed.iter().find(|name| !missing.contains_key(*name)) {
            return Err(Block::new(format!("the stack has not made {name}"), "apply it first").into());
        }
        let id = sha256_hex(json!([live.id, live.stamp(), missing]).to_string());
        let stages =
            Present { missing, doomed: &doomed, properties: resolved.collect(), outputs: &live.outputs }
                .stages(&template)?;

        let original = String::from_utf8_lossy(&template.body).into_owned();
        let mut saved =
            Values::<Saved>::new().with(SAVED.events, Value::derived(events(&session, &live).await?, true));
        saved.insert(SAVED.doomed, Some(doomed).filter(|names| !names.is_empty()));
        for (name, text) in [
            (SAVED.original, original),
            (SAVED.retained, stages.retained.to_string()),
            (SAVED.removed, stages.removed.to_string()),
        ] {
            saved.insert(name, Value::derived(text, true));
            bucket_for(&session, &record.fields, &saved_template(&saved, name)?)?;
        }
        Ok(Repair {
            id: format!("repair-{id:.12}"),
            address: address.clone(),
            stack: RemoteId::new(live.id),
            resources: names,
            phase: RepairPhase::Retaining,
            started_at: Timestamp::now(),
            written_at: Timestamp::now(),
            saved: saved.untyped(),
            notes: Default::default(),
        })
    }

    /// Carries out the repair's present phase, however much of it was done before, and gives the
    /// stack's outputs.
    pub async fn advance(
        &self,
        repair: &mut Repair,
        write: &Write<StackKind>,
    ) -> Result<Outputs<StackKind>, Error> {
        let (from, to) = match repair.phase {
            RepairPhase::Retaining => (SAVED.original, SAVED.retained),
            RepairPhase::Removing => (SAVED.retained, SAVED.removed),
            _ => (SAVED.removed, SAVED.original),
        };
        let (id, saved) = (repair.stack.as_str(), &Values::<Saved>::of(&repair.saved));
        let session = &self.0.stack_session(&write.fields, Some(id)).await?;
        let deployer = Deployer { session, write, limit: timeout(write.fields.get(STACK.timeout)) };
        let (from, goal) = (saved_template(saved, from)?, saved_template(saved, to)?);
        let (live, written) = until_settled(write, || {
            Box::pin(async {
                let live = settled(&deployer, id).await?;
                let now = live_template(session, &live).await?;
                if are_alike(&now, &goal) && live.standing.is_stable() {
                    return Ok(Outcome::Deployed(live));
                }
                // Removing a resource that is not retained would delete whatever has its name by now.
                if !are_alike(&now, &from) && !are_alike(&now, &goal) {
                    return Err(Error::of(
                        Fault::Refused,
                        "someone else has changed the stack's template during the repair",
                    ));
                }
                let body = body(&self.0, session, &write.fields, &goal).await?;
                let definition = keeping(&live, &write.fields, saved_template(saved, to)?, body);
                match deployer.resume(&definition).await? {
                    Some(live) => Ok(Outcome::Deployed(live)),
                    None => Box::pin(deployer.deploy(&definition, Some(&live))).await,
                }
            })
        })
        .await?;
        if !are_alike(&live_template(session, &live).await?, &goal) {
            return Err(Error::new("CloudFormation did not take the repair's template"));
        }
        if repair.phase == RepairPhase::Restoring {
            repair.saved =
                saved.only(|name| [SAVED.original.name(), SAVED.events.name()].contains(&name)).untyped();
        }
        Ok(written.outputs)
    }
}

fn saved_template(saved: &Values<Saved>, field: Field<Saved, String>) -> Result<Template, Error> {
    Template::parse(saved.need(field)?)
        .map_err(|flaw| Error::new(format!("the repair's template cannot be used: {}", flaw.message)))
}

fn check_standing(live: &Live, missing: &[String]) -> Result<(), Block> {
    let hint = match live.standing {
        standing if standing.is_stable() => return Ok(()),
        Standing::Running => "let that finish, then run the command again".to_owned(),
        Standing::RollbackStuck => format!(
            "run `aws cloudformation continue-update-rollback --stack-name {} --resources-to-skip {}` first",
            live.name,
            missing.join(" ")
        ),
        _ => return Err(live.stuck()),
    };
    Err(Block::new(live.stuck().reason, hint))
}

/// An export that is in use cannot change, and only a resource with a name of its own comes back the same.
async fn check_exports(
    session: &Session,
    live: &Live,
    template: &Template,
    missing: &[String],
) -> Result<(), Error> {
    let comes_back_different = |name: &str| {
        let resource = &template.tree["Resources"][name];
        let noun = resource["Type"].as_str().and_then(|kind| kind.rsplit("::").next()).unwrap_or_default();
        missing.iter().any(|each| each == name) && resource["Properties"][format!("{noun}Name")].is_null()
    };
    for (output, export) in &live.exports {
        if !mentions(&template.tree["Outputs"][output], &comes_back_different) {
            continue;
        }
        let page = |token| async move {
            let request = session.operator().cloudformation().await.list_imports().export_name(export);
            request.set_next_token(token).send().await.map(|page| (page.imports, page.next_token))
        };
        let importers = match all_pages("cloudformation:ListImports", page).await {
            Err(failure) if failure.says("is not imported") => continue,
            importers => importers?,
        };
        if !importers.is_empty() {
            let reason = format!("the export {export} would change, and {} imports it", importers.join(", "));
            return Err(Block::new(reason, "take the import out for the time of the repair").into());
        }
    }
    Ok(())
}

/// The newest page of the stack's events, which the repair's own will push out of sight.
async fn events(session: &Session, live: &Live) -> Result<Json, Error> {
    let request = session.cloudformation().await.describe_stack_events().stack_name(&live.id);
    let page = request.send().await.named("cloudformation:DescribeStackEvents")?;
    let events = page.stack_events().iter().take(100).map(|event| {
        json!({
            "at": event.timestamp.map(|time| time.to_string()),
            "resource": event.logical_resource_id,
            "status": event.resource_status().map(|status| status.as_str()),
            "reason": event.resource_status_reason,
        })
    });
    Ok(events.collect())
}
