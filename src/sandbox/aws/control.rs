//! What a test can do to AWS behind the client's back.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::cfn::Failure;
use super::ecs::Rollout;
use super::wire::field;
use super::{Answer, Aws, Cloud, Fault, Place};
use crate::sandbox::exchange::Context;

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Knobs {
    pub failures: Vec<Failure>,
    pub hold_operations: bool,
    pub hold_change_sets: bool,
    pub stale_reads: u64,
    pub notice_quiet_edits: bool,
    pub early_validation: Option<Failure>,
    pub deny_bulk_describe: bool,
    pub denied: BTreeSet<String>,
    pub next_rollout: Option<Rollout>,
    pub s3_conflicts: u64,
    pub r2: bool,
    page_size: Option<usize>,
}

impl Knobs {
    pub fn page(&self, size: usize) -> usize {
        self.page_size.map_or(size, |cap| size.min(cap).max(1))
    }
}

impl Aws {
    /// Turns a knob. docs/sandbox.md lists them.
    pub fn control(&mut self, action: &str, body: &Value, context: &Context) -> Result<Value, String> {
        self.turn(action, body, context).map_err(|fault| format!("{action}: {}", fault.message))
    }

    fn turn(&mut self, action: &str, body: &Value, context: &Context) -> Answer {
        let (on, count) = (body["on"] != false, body["count"].as_u64().unwrap_or(1));
        let failure = || Failure::deserialize(body).map_err(|error| Fault::invalid(error.to_string()));
        let knobs = &mut self.knobs;
        match action {
            "stacks" => return Ok(self.regions.values().flat_map(|region| region.summary()).collect()),
            "services" => return Ok(self.regions.values().flat_map(|region| region.ecs.summary()).collect()),
            "organization" => return Ok(json!(self.organization)),
            "fail_resource" => knobs.failures.push(failure()?),
            "fail_validation" => knobs.early_validation = Some(failure()?),
            "hold" => {
                knobs.hold_change_sets = body["change_sets"] == true;
                knobs.hold_operations = body["operations"].as_bool().unwrap_or(!knobs.hold_change_sets);
            }
            "release" => {
                (knobs.hold_operations, knobs.hold_change_sets) = (false, false);
                let stacks = self.regions.values_mut().flat_map(|region| &mut region.stacks);
                stacks.for_each(|stack| stack.resume(context));
            }
            "stale_reads" => knobs.stale_reads = count,
            "notice_quiet_edits" => knobs.notice_quiet_edits = on,
            "deny_bulk_describe" => knobs.deny_bulk_describe = on,
            "deny" => {
                let operation = field(body, "action")?;
                knobs.denied.remove(operation);
                knobs.denied.extend(on.then(|| operation.to_owned()));
            }
            "session_seconds" => self.identity.session_seconds = body["seconds"].as_i64(),
            "fail_rollout" => {
                knobs.next_rollout =
                    Some(if body["hang"] == true { Rollout::InProgress } else { Rollout::Failed });
            }
            "page_size" => knobs.page_size = body["size"].as_u64().map(|size| size as usize),
            "s3_conflicts" => knobs.s3_conflicts = count,
            "bucket_owner" => {
                self.s3.owners.insert(field(body, "bucket")?.to_owned(), field(body, "account")?.to_owned());
            }
            "r2" => knobs.r2 = on,
            "set_status" => self.locate(body, context)?.force_status(body)?,
            "delete_resource" => self.locate(body, context)?.tamper(body, None)?,
            "modify_resource" => self.locate(body, context)?.tamper(body, Some(&body["properties"]))?,
            "push_image" | "remove_tag" | "delete_images" => {
                let name = field(body, "repository")?;
                let repositories = &mut self.locate(body, context)?.region.ecr.repositories;
                let repository = repositories.entry(name.to_owned()).or_default();
                if action == "push_image" {
                    let content = format!("{name}#{}", repository.images.len());
                    let digest =
                        repository.push(&content, body["tag"].as_str(), body["digest"].as_str(), context.now);
                    return Ok(json!({ "digest": digest }));
                }
                match action {
                    "remove_tag" => repository.untag(field(body, "tag")?),
                    _ => repository.images.clear(),
                }
            }
            "put_parameter" => {
                let (name, value) = (field(body, "name")?, field(body, "value")?.to_owned());
                let ssm = &mut self.locate(body, context)?.region.ssm;
                return Ok(json!({ "version": ssm.put(name, value, body["type"].as_str(), context.now) }));
            }
            "delete_parameter" => {
                let removed = self.locate(body, context)?.region.ssm.parameters.remove(field(body, "name")?);
                removed.ok_or_else(|| Fault::invalid("there is no such parameter"))?;
            }
            _ => return Err(Fault::invalid("AWS has no such control")),
        }
        Ok(json!({}))
    }

    fn locate(&mut self, body: &Value, context: &Context) -> Answer<Cloud<'_>> {
        let (account, name) = (body["account"].as_str(), body["region"].as_str());
        let home = account.unwrap_or(self.home_account());
        let places: Vec<_> = match (body["stack"].as_str(), name) {
            (None, Some(name)) => vec![Place { account: home.to_owned(), region: name.to_owned() }],
            (stack, _) => (self.regions.values())
                .filter(|region| {
                    stack.map_or(region.place.account == home, |name| region.stack(name).is_ok())
                })
                .map(|region| region.place.clone())
                .filter(|place| account.is_none_or(|account| account == place.account))
                .filter(|place| name.is_none_or(|name| name == place.region))
                .collect(),
        };
        let [place] = <[Place; 1]>::try_from(places).map_err(|places| {
            Fault::invalid(format!("{} regions match; check `stack`, or give `region`", places.len()))
        })?;
        Ok(self.cloud(place, context))
    }
}
