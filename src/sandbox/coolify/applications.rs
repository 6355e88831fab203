//! Creating, changing and reading applications.

use serde_json::{Value, json};

use super::application_fields::{
    COLUMNS, CREATE_ONLY, INDIRECT, RELABELLING, SECRETS, SETTINGS, UPDATE_ONLY, default_columns,
    default_settings,
};
use super::deployments::{Queued, SKIPPED};
use super::input::{Call, decode, pad, store};
use super::instance::id_of;
use super::labels::Generator;
use super::replies::{Outcome, answer, done, invalid, message, not_found};
use super::resources::{COMMON, Detail, Kind, LIMITS, PLACEMENT, Resource, addressed};
use super::row::{Columns, Row, row};
use super::{Coolify, domains, patterns};
use crate::sandbox::exchange::Reply;

const GITHUB_SOURCE: &str = "App\\Models\\GithubApp";

pub fn view(application: &Resource, detail: Detail, call: &Call) -> Row {
    let mut view = application.fields.clone();
    pad(&mut view, COLUMNS);
    pad(&mut view, UPDATE_ONLY);
    if detail == Detail::Single {
        let mut settings = application.settings.clone();
        pad(&mut settings, SETTINGS);
        view.set("settings", settings);
    }
    call.shown(view, SECRETS)
}

/// `owner/repo`, however a GitHub repository was written.
pub fn short_repository(sent: &str) -> &str {
    let bare = sent.split_once("://").map_or(sent, |(_, rest)| rest);
    bare.trim_start_matches("github.com/").trim_matches('/').trim_end_matches(".git")
}

fn split_image(image: &str) -> (&str, Option<&str>) {
    match image.rsplit_once(':') {
        Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
        _ => (image, None),
    }
}

/// Turns the fields that are not stored as sent into their stored form.
fn normalise(input: &mut Row) -> Result<(), Reply> {
    decode(input, "custom_nginx_configuration")?;
    if let Some(port) = input.get("health_check_port").and_then(Value::as_i64) {
        input.set("health_check_port", port.to_string());
    }
    if input.get("base_directory").is_some_and(Value::is_null) {
        input.set("base_directory", "/");
    }
    if let Some(paths) = input.text("watch_paths") {
        let lines =
            paths.lines().map(|line| line.trim().trim_start_matches('/')).filter(|line| !line.is_empty());
        input.set("watch_paths", lines.collect::<Vec<_>>().join("\n"));
    }
    if let Some(sent) = input.text("custom_network_aliases") {
        let mut aliases = Vec::new();
        for alias in sent.split(',').map(|alias| alias.trim().replace(' ', "-")) {
            if !alias.is_empty() && !aliases.contains(&alias) {
                aliases.push(alias);
            }
        }
        input.set("custom_network_aliases", (!aliases.is_empty()).then(|| aliases.join(",")));
    }
    if input.contains_key("domains") {
        input.set("domains", domains::normalise("domains", input.text("domains"))?);
    }
    if let Some(Value::Array(entries)) = input.get("docker_compose_domains") {
        let mut by_name = Row::new();
        for entry in entries.iter().cloned().map(row) {
            let domain = domains::normalise("docker_compose_domains", entry.text("domain"))?;
            by_name.set(&entry.string("name"), json!({ "domain": domain }));
        }
        input.set("docker_compose_domains", Value::from(by_name).to_string());
    }
    Ok(())
}

impl Resource {
    fn relabel(&mut self) {
        let mut own = Vec::new();
        if self.fields.flag("is_http_basic_auth_enabled") {
            let (uuid, user) = (&self.uuid, self.fields.string("http_basic_auth_username"));
            own.push(format!(
                "traefik.http.middlewares.http-basic-auth-{uuid}.basicauth.users={user}:$2y$10$"
            ));
        }
        let generator = Generator {
            owner: &self.uuid,
            port: domains::list(self.fields.text("ports_exposes")).next(),
            forces_https: self.settings.flag("is_force_https_enabled"),
            strips_prefix: self.settings.flag("is_stripprefix_enabled"),
            compresses: self.settings.flag("is_gzip_enabled"),
            own: &own,
        };
        self.labels = generator.labels(self.fields.text("fqdn"));
        self.labels.extend(own);
        self.fields.set("custom_labels", self.labels.join("\n"));
    }
}

impl Coolify {
    /// Applies the fields that a create and an update treat alike.
    fn write_application(&self, application: &mut Resource, mut input: Row) -> Result<(), Reply> {
        normalise(&mut input)?;
        // The column keeps the labels in Base64, as they were sent.
        let mut labels = input.only("custom_labels");
        decode(&mut labels, "custom_labels")?;
        if let Some(text) = labels.text("custom_labels") {
            application.labels = text.lines().map(str::to_owned).collect();
        }
        super::input::fit(&input, "install_command build_command start_command")?;
        for rules in [COLUMNS, UPDATE_ONLY, LIMITS] {
            store(&mut application.fields, &input, rules);
        }
        application.fields.fill(&input, "docker_compose_domains");
        store(&mut application.settings, &input, SETTINGS);
        if let Some(switch) = input.get("use_build_server") {
            application.settings.set("is_build_server_enabled", switch.clone());
        }
        if let Some(sent) = input.get("domains") {
            if application.fields.is("build_pack", "dockercompose") && !sent.is_null() {
                return Err(invalid("domains", "Use docker_compose_domains for a compose application."));
            }
            application.claims = domains::claims(sent.as_str());
            self.check_claims(&application.uuid, &application.claims, &input)?;
            application.fields.set("fqdn", sent.clone());
        }
        Ok(())
    }

    /// The columns that say where the code comes from, which each kind of create derives in its own way.
    fn source(&self, route: &str, input: &Row) -> Result<Value, Reply> {
        let repository = input.string("git_repository");
        match route {
            "dockerimage" => {
                let image = input.string("docker_registry_image_name");
                let (name, tag) = split_image(&image);
                let tag = tag.or(input.text("docker_registry_image_tag")).unwrap_or("latest");
                Ok(json!({
                    "docker_registry_image_name": name, "docker_registry_image_tag": tag,
                    "build_pack": "dockerimage", "git_repository": "coollabsio/coolify", "git_branch": "main",
                }))
            }
            "private-github-app" => {
                let id = id_of(&self.instance.github_apps, &input.string("github_app_uuid"));
                let id = id.ok_or_else(|| not_found("Github App"))?;
                let short = short_repository(&repository);
                if short.split('/').count() != 2 || short.contains(':') {
                    return Err(message(404, "Repository not found or not accessible by the GitHub App."));
                }
                Ok(json!({ "git_repository": short, "source_id": id, "source_type": GITHUB_SOURCE }))
            }
            _ if !patterns::git_url(&repository) => {
                Err(invalid("git_repository", "The git repository must be a valid Git URL."))
            }
            "private-deploy-key" => {
                let id = id_of(&self.instance.keys, &input.string("private_key_uuid"));
                Ok(json!({ "private_key_id": id.ok_or_else(|| not_found("Private Key"))? }))
            }
            _ => Ok(match repository.split_once("://github.com/") {
                Some((_, path)) => {
                    let short = path.split('/').take(2).collect::<Vec<_>>().join("/");
                    json!({ "git_repository": short, "source_id": 0, "source_type": GITHUB_SOURCE })
                }
                None => json!({}),
            }),
        }
    }

    pub(super) fn create_application(&mut self, call: &Call) -> Outcome {
        let route = call.segment(1);
        let required = match route {
            "dockerimage" => "docker_registry_image_name",
            "private-github-app" => "git_repository git_branch build_pack github_app_uuid",
            "private-deploy-key" => "git_repository git_branch build_pack private_key_uuid",
            _ => "git_repository git_branch build_pack",
        };
        let rules = [PLACEMENT, COMMON, LIMITS, COLUMNS, SETTINGS, INDIRECT, CREATE_ONLY];
        let mut input = call.input(&rules, &format!("project_uuid server_uuid {required}"))?;
        let mut application = self.place(Kind::Application, &input, call)?;
        let source = row(self.source(route, &input)?);
        if route == "dockerimage" {
            input.hide("is_auto_deploy_enabled is_static is_spa");
        }
        let generates = input.get("autogenerate_domain").is_none_or(|switch| switch == true);
        if generates && input.text("domains").is_none() && !input.is("build_pack", "dockercompose") {
            input.set("domains", self.instance.server(&application.server)?.generated_url(&application.uuid));
        }
        let instant = input.flag("instant_deploy");
        application.fields.extend(default_columns());
        application.settings = default_settings();
        self.write_application(&mut application, input)?;
        application.fields.extend(source);
        application.relabel();
        if application.fields.is("build_pack", "nixpacks") {
            application.add_variable(&row(json!({
                "key": "NIXPACKS_NODE_VERSION", "value": "22", "is_runtime": false,
            })));
        }
        let uuid = application.uuid.clone();
        let reply = answer(201, json!({ "uuid": uuid, "domains": application.fields.get("fqdn") }));
        self.save(application);
        if instant {
            self.queue_deployment(&uuid, false, call.context);
        }
        reply
    }

    pub(super) fn update_application(&mut self, call: &Call) -> Outcome {
        let mut application = addressed(&mut self.resources, call)?.clone();
        let mut input = call.input(&[COMMON, LIMITS, COLUMNS, SETTINGS, INDIRECT, UPDATE_ONLY], "")?;
        if !input.text("docker_registry_image_name").is_none_or(patterns::untagged_image) {
            return Err(invalid("docker_registry_image_name", "The image name must not include a tag."));
        }
        if input.contains_key("docker_compose_domains")
            && application.fields.text("docker_compose_raw").is_none()
        {
            return Err(invalid("docker_compose_domains", "The compose file has not been loaded yet."));
        }
        if !self.instance.server(&application.server)?.proxy {
            input.hide("domains");
        }
        let (instant, relabels) = (input.flag("instant_deploy"), !input.only(RELABELLING).is_empty());
        application.describe(&input)?;
        self.write_application(&mut application, input)?;
        if relabels {
            application.relabel();
        }
        self.save(application);
        match instant.then(|| self.queue_deployment(call.segment(1), false, call.context)) {
            Some(Queued::Skipped) => done(SKIPPED),
            _ => answer(200, json!({ "uuid": call.segment(1) })),
        }
    }
}
