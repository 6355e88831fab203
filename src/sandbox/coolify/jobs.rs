//! Work that a request only queues: starts, stops, deletions and the status check.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::control::Fault;
use super::input::Call;
use super::replies::{Outcome, done, message};
use super::resources::{Kind, Status, addressed};
use super::row::{Columns, row};
use super::{Coolify, databases, services};
use crate::sandbox::exchange::Context;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Work {
    Start,
    Stop,
    /// A stop and then a start, so a start that fails leaves nothing running.
    Restart,
    Delete,
    /// Deletes a service, and leaves the proxy on its network.
    DeleteButNetwork,
    /// These two are the halves of a proxy's restart, and name a server.
    StopProxy,
    StartProxy,
    /// Brings the stored status in line with what runs.
    Observe,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    due: Timestamp,
    resource: String,
    work: Work,
}

impl Coolify {
    pub(super) fn enqueue(&mut self, resource: &str, work: Work, context: &Context) {
        self.jobs.push(Job { due: context.after(1), resource: resource.to_owned(), work });
    }

    /// When the resource's status was last checked, which is all the time unless a check is still queued.
    pub(super) fn last_observed(&self, uuid: &str, context: &Context) -> Timestamp {
        let is_queued = self.jobs.iter().any(|job| job.resource == uuid && job.work == Work::Observe);
        if is_queued { Timestamp::UNIX_EPOCH } else { context.now }
    }

    pub(super) fn run_jobs(&mut self, context: &Context) {
        let held = self.knobs.hold_deletions;
        let is_due = |job: &mut Job| {
            job.due <= context.now && !(held && matches!(job.work, Work::Delete | Work::DeleteButNetwork))
        };
        for Job { resource, work, .. } in self.jobs.extract_if(.., is_due).collect::<Vec<_>>() {
            match work {
                Work::Start => self.start(&resource, context),
                Work::Stop => self.halt(&resource),
                Work::Restart => {
                    self.halt(&resource);
                    self.start(&resource, context);
                }
                Work::Delete | Work::DeleteButNetwork => self.remove(&resource, work == Work::Delete),
                Work::StopProxy => {
                    self.stop_proxy(&resource);
                    self.enqueue(&resource, Work::StartProxy, context);
                }
                Work::StartProxy => self.start_proxy(&resource),
                Work::Observe => self.observe(&resource),
            }
        }
    }

    /// On an unusable server this does nothing and reports nothing.
    fn start(&mut self, uuid: &str, context: &Context) {
        let Some(networks) = self.networks_for(uuid) else { return };
        let databases = self.resources.values().filter(|each| matches!(each.kind, Kind::Database(_)));
        let is_awaiting =
            self.resources.get(uuid).is_some_and(|it| it.parts.values().any(|part| part.must_finish));
        let hosts = Vec::from_iter(databases.take_while(|_| is_awaiting).map(|each| each.uuid.clone()));
        let Some(resource) = self.resources.get_mut(uuid) else { return };
        if !self.instance.server(&resource.server).is_ok_and(|server| server.usable) {
            return;
        }
        let mut containers = match (self.knobs.next_fault(resource.name()), resource.kind) {
            (Some(Fault::Build), _) => return,
            (Some(Fault::Unhealthy | Fault::Crash), _) => Vec::new(),
            (None, Kind::Database(engine)) => vec![databases::container(resource, engine)],
            (None, _) if services::is_stuck(resource, &hosts, networks.first()) => Vec::new(),
            (None, _) => {
                resource.reparse();
                services::containers(resource)
            }
        };
        containers.iter_mut().for_each(|container| container.networks.clone_from(&networks));
        resource.status = Status::Starting;
        resource.started = self.ids.next("starts");
        self.containers.replace(uuid, containers);
        self.enqueue(uuid, Work::Observe, context);
    }

    pub(super) fn halt(&mut self, uuid: &str) {
        self.containers.stop(uuid);
        self.observe(uuid);
    }

    pub(super) fn observe(&mut self, uuid: &str) {
        if let Some(resource) = self.resources.get_mut(uuid) {
            resource.status = match self.containers.of(uuid).first() {
                None => Status::Exited,
                Some(_) if resource.parts.values().any(services::Part::is_missed) => Status::Degraded,
                Some(container) if container.is_unhealthy => Status::Unhealthy,
                Some(container) if container.health_checked => Status::Healthy,
                Some(_) => Status::Unchecked,
            };
        }
    }

    fn remove(&mut self, uuid: &str, with_network: bool) {
        let Some(resource) = self.resources.remove(uuid) else { return };
        self.containers.stop(uuid);
        if with_network {
            self.remove_network(&resource.server, uuid);
        }
        self.live.retain(|deployment| !resource.history.contains(deployment));
        if let Some(backups) = self.backups.get_mut(&resource.id.to_string()) {
            backups.retain(|backup| !backup.is("database_type", &resource.kind.class()));
        }
    }

    /// Starts or restarts a database or a service.
    pub(super) fn start_resource(&mut self, call: &Call) -> Outcome {
        let resource = addressed(&mut self.resources, call)?;
        let (noun, action) = (resource.kind.noun(), call.segment(2));
        if action == "start" && resource.status.is_running() {
            return Err(message(400, &format!("{noun} is already running.")));
        }
        let work = if action == "restart" { Work::Restart } else { Work::Start };
        self.enqueue(call.segment(1), work, call.context);
        done(&format!("{noun} {action}ing request queued."))
    }

    pub(super) fn stop_resource(&mut self, call: &Call) -> Outcome {
        let resource = addressed(&mut self.resources, call)?;
        let noun = resource.kind.noun();
        if resource.kind != Kind::Application && resource.status == Status::Exited {
            return Err(message(400, &format!("{noun} is already stopped.")));
        }
        self.enqueue(call.segment(1), Work::Stop, call.context);
        done(&format!("{noun} stopping request queued."))
    }

    pub(super) fn delete_resource(&mut self, call: &Call) -> Outcome {
        let resource = addressed(&mut self.resources, call)?;
        let noun = resource.kind.noun();
        let mut record =
            row(json!({ "kind": noun.to_lowercase(), "name": resource.name(), "uuid": resource.uuid }));
        for flag in ["delete_volumes", "delete_configurations", "delete_connected_networks", "docker_cleanup"]
        {
            record.set(flag, call.switch(flag, true));
        }
        let work =
            if record.flag("delete_connected_networks") { Work::Delete } else { Work::DeleteButNetwork };
        self.deletions.push(record.into());
        self.enqueue(call.segment(1), work, call.context);
        done(&format!("{noun} deletion request queued."))
    }
}
