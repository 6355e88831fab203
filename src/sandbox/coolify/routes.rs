//! The route table, and the checks that every request passes first.

use serde_json::json;

use super::Coolify;
use super::control::Ability;
use super::input::Call;
use super::replies::{Outcome, framework, message};
use crate::sandbox::exchange::{Context, Reply, Request};
use crate::sandbox::json::plain;

pub const PREFIX: &str = "/api/v1/";

type Handler = fn(&mut Coolify, &Call) -> Outcome;

/// The first match wins. `*` is any segment, `|` separates choices, and `%` is any kind of resource.
const ROUTES: &[(&str, &str, Handler)] = &[
    ("GET", "version", Coolify::version),
    ("GET", "servers", Coolify::list_servers),
    ("GET", "servers/*", Coolify::read_server),
    ("GET", "servers/*/destinations", Coolify::list_destinations),
    ("POST", "servers/*/destinations", Coolify::create_destination),
    ("GET", "destinations", Coolify::list_destinations),
    ("PATCH", "destinations/*", Coolify::update_destination),
    ("DELETE", "destinations/*", Coolify::delete_destination),
    ("GET", "servers/*/proxy", Coolify::read_proxy),
    ("PUT", "servers/*/proxy/configuration", Coolify::save_proxy),
    ("POST", "servers/*/proxy/restart", Coolify::restart_proxy),
    ("GET", "github-apps", Coolify::list_github_apps),
    ("GET", "security/keys", Coolify::list_keys),
    ("GET", "s3-storages", Coolify::list_s3),
    ("POST", "s3-storages", Coolify::create_s3),
    ("GET", "s3-storages/*", Coolify::read_s3),
    ("PATCH", "s3-storages/*", Coolify::update_s3),
    ("DELETE", "s3-storages/*", Coolify::delete_s3),
    ("POST", "s3-storages/*/validate", Coolify::validate_s3),
    ("GET", "projects", Coolify::list_projects),
    ("POST", "projects", Coolify::create_project),
    ("GET", "projects/*", Coolify::read_project),
    ("PATCH", "projects/*", Coolify::update_project),
    ("DELETE", "projects/*", Coolify::delete_project),
    ("GET", "projects/*/environments", Coolify::list_environments),
    ("POST", "projects/*/environments", Coolify::create_environment),
    ("GET", "projects/*/envs", |_, _| Ok(Reply::json(200, &json!([])))),
    ("GET", "projects/*/*", Coolify::read_environment),
    ("PATCH", "projects/*/environments/*", Coolify::update_environment),
    ("DELETE", "projects/*/environments/*", Coolify::delete_environment),
    ("GET", "deploy", post_only),
    ("POST", "deploy", Coolify::deploy),
    ("GET", "deployments", Coolify::list_live_deployments),
    ("GET", "deployments/*", Coolify::read_deployment),
    ("POST", "deployments/*/cancel", Coolify::cancel_deployment),
    ("GET", "deployments/applications/*", Coolify::deployment_history),
    (
        "POST",
        "applications/public|private-github-app|private-deploy-key|dockerimage",
        Coolify::create_application,
    ),
    ("PATCH", "applications/*", Coolify::update_application),
    ("POST", "applications/*/start|restart", Coolify::start_application),
    ("POST", "applications/*/rollback", Coolify::roll_back),
    ("POST", "databases/postgresql|redis|mysql|mariadb|mongodb", Coolify::create_database),
    ("PATCH", "databases/*", Coolify::update_database),
    ("GET", "databases/*/backups", Coolify::list_backups),
    ("GET", "databases/*/backups/*/executions", Coolify::list_dumps),
    ("POST", "databases/*/backups", Coolify::create_backup),
    ("PATCH", "databases/*/backups/*", Coolify::update_backup),
    ("DELETE", "databases/*/backups/*", Coolify::delete_backup),
    ("POST", "services", Coolify::create_service),
    ("PATCH", "services/*", Coolify::update_service),
    ("PATCH", "services/*/applications|databases/*", Coolify::update_service_part),
    ("GET", "%", Coolify::list_resources),
    ("GET", "%/*", Coolify::read_resource),
    ("DELETE", "%/*", Coolify::delete_resource),
    ("POST", "%/*/move", Coolify::move_resource),
    ("GET", "%/*/logs", Coolify::container_logs),
    ("GET", "%/*/start|stop|restart", post_only),
    ("POST", "%/*/start|restart", Coolify::start_resource),
    ("POST", "%/*/stop", Coolify::stop_resource),
    ("GET", "%/*/envs", Coolify::list_variables),
    ("POST", "%/*/envs", Coolify::create_variable),
    ("PATCH", "%/*/envs", Coolify::update_variable),
    ("PATCH", "%/*/envs/bulk", Coolify::upsert_variables),
    ("DELETE", "%/*/envs/*", Coolify::delete_variable),
    ("GET", "%/*/storages", Coolify::list_storages),
    ("POST", "%/*/storages", Coolify::create_storage),
    ("PATCH", "%/*/storages", Coolify::update_storage),
    ("DELETE", "%/*/storages/*", Coolify::delete_storage),
    ("GET", "applications|services/*/scheduled-tasks", Coolify::list_tasks),
    ("GET", "applications|services/*/scheduled-tasks/*/executions", Coolify::list_task_runs),
    ("POST", "applications|services/*/scheduled-tasks", Coolify::create_task),
    ("POST", "applications|services/*/scheduled-tasks/*/execute", Coolify::execute_task),
    ("PATCH", "applications|services/*/scheduled-tasks/*", Coolify::update_task),
    ("DELETE", "applications|services/*/scheduled-tasks/*", Coolify::delete_task),
];

fn post_only(_: &mut Coolify, _: &Call) -> Outcome {
    Err(message(405, "This endpoint has changed to a POST request.").with_header("allow", "POST"))
}

fn matches(pattern: &str, segments: &[String]) -> bool {
    let mut parts = pattern.split('/');
    let fits = |segment: &String| match parts.next() {
        Some("*") => !segment.is_empty(),
        Some("%") => matches!(segment.as_str(), "applications" | "databases" | "services"),
        Some(choices) => choices.split('|').any(|choice| choice == segment),
        None => false,
    };
    segments.iter().all(fits) && parts.next().is_none()
}

impl Coolify {
    pub(super) fn dispatch(&mut self, request: &Request, context: &Context) -> Outcome {
        let segments = request.segments(PREFIX);
        if request.method == "GET" && segments == ["health"] {
            return Ok(Reply::typed(200, "text/html; charset=utf-8", "OK"));
        }
        let (method, pattern, handler) = ROUTES
            .iter()
            .find(|(method, pattern, _)| *method == request.method && matches(pattern, &segments))
            .ok_or_else(|| framework(404))?;
        request.bearer().ok_or_else(|| framework(401))?;
        if self.knobs.api_off {
            return Err(Reply::json(403, &json!({ "success": true, "message": "API is disabled." })));
        }
        let ability = match *method {
            "POST" if pattern.ends_with("proxy/restart") => Ability::Write,
            _ if ["deploy", "start", "stop", "cancel", "rollback"]
                .iter()
                .any(|end| pattern.ends_with(end)) =>
            {
                Ability::Deploy
            }
            "GET" => Ability::Read,
            _ => Ability::Write,
        };
        if self.knobs.missing_abilities.contains(&ability) {
            return Err(message(403, &format!("Missing required permissions: {}", plain(&json!(ability)))));
        }
        let sensitive = !self.knobs.missing_abilities.contains(&Ability::ReadSensitive);
        handler(self, &Call { request, context, segments, sensitive })
    }
}
