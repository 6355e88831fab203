//! Everything that exists at the vendors, counted through their own list routes.
//!
//! Each object is one line with no random id in it, so two worlds that are alike compare equal, and
//! a duplicate, an orphan or a key that nobody holds shows as a line too many.

use serde_json::{Value, json};

use super::Sandbox;
use super::cloudflare::ACCOUNT;

impl Sandbox {
    pub fn census(&self) -> Vec<String> {
        let containers = items(self.control("coolify/containers", json!({})));
        let mut census = Census { sandbox: self, containers, lines: Vec::new() };
        census.cloudflare();
        census.coolify();
        census.zitadel();
        census.aws();
        census.keys();
        census.lines.sort();
        census.lines
    }
}

/// The lines that are in only one of the two, marked `-` if expected and `+` if found.
pub fn difference(expected: &[String], found: &[String]) -> Vec<String> {
    let mut extra = found.to_vec();
    let mut missing = Vec::new();
    for line in expected {
        match extra.iter().position(|other| other == line) {
            Some(place) => drop(extra.remove(place)),
            None => missing.push(format!("- {line}")),
        }
    }
    missing.into_iter().chain(extra.iter().map(|line| format!("+ {line}"))).collect()
}

struct Census<'a> {
    sandbox: &'a Sandbox,
    containers: Vec<Value>,
    lines: Vec<String>,
}

fn items(list: Value) -> Vec<Value> {
    match list {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        other => panic!("not a list: {other}"),
    }
}

fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// A key's name ends in a random part.
fn stem(name: &str) -> &str {
    name.rsplit_once('-').map_or(name, |(stem, _)| stem)
}

impl Census<'_> {
    fn note(&mut self, what: &str, objects: &[Value], pointers: &[&str]) {
        let line = |object| {
            pointers.iter().fold(what.to_owned(), |line, pointer| format!("{line} {}", text(object, pointer)))
        };
        self.lines.extend(objects.iter().map(|object| line(object).trim_end().to_owned()));
    }

    fn get(&self, path: &str) -> Value {
        let (status, body) = self.sandbox.get(path);
        assert_eq!(status, 200, "{path}: {body}");
        body
    }

    /// The result of a document that is missing until its first write. A refusal must not count as empty.
    fn document(&self, path: &str) -> Value {
        let (status, mut body) = self.sandbox.get(path);
        assert!(matches!(status, 200 | 404), "{path}: {body}");
        body["result"].take()
    }

    fn pages(&self, path: &str) -> Vec<Value> {
        let joint = if path.contains('?') { '&' } else { '?' };
        let mut all = Vec::new();
        for page in 1.. {
            let mut reply = self.get(&format!("{path}{joint}per_page=50&page={page}"));
            let found = items(reply["result"].take());
            // A page may be capped below the size that was asked for.
            let full = reply["result_info"]["per_page"] == found.len();
            all.extend(found);
            if !full {
                break;
            }
        }
        all
    }

    fn holders(&self, secret: &str) -> String {
        let holds =
            |container: &&Value| container["env"].as_object().unwrap().values().any(|value| value == secret);
        let mut names: Vec<&str> =
            self.containers.iter().filter(holds).map(|container| text(container, "/name")).collect();
        names.sort_unstable();
        format!("held by {names:?}")
    }

    fn cloudflare(&mut self) {
        let account = format!("/client/v4/accounts/{ACCOUNT}");
        for zone in self.pages("/client/v4/zones") {
            let at = format!("/client/v4/zones/{}", text(&zone, "/id"));
            self.note("zone", std::slice::from_ref(&zone), &["/name"]);
            self.note("dns", &self.pages(&format!("{at}/dns_records")), &["/type", "/name"]);
            self.note(
                "route",
                &items(self.get(&format!("{at}/workers/routes"))["result"].take()),
                &["/pattern", "/script"],
            );
            let mut rules = self.document(&format!("{at}/rulesets/phases/http_ratelimit/entrypoint"));
            self.note("rate limit", &items(rules["rules"].take()), &["/expression"]);
            for (what, phase) in [("firewall", "firewall_custom"), ("redirect", "dynamic_redirect")] {
                let mut rules =
                    self.document(&format!("{at}/rulesets/phases/http_request_{phase}/entrypoint"));
                self.note(what, &items(rules["rules"].take()), &["/action", "/expression"]);
            }
            let hostnames = self.pages(&format!("{at}/custom_hostnames"));
            self.note("custom hostname", &hostnames, &["/hostname", "/custom_origin_server"]);
            let fallback = self.document(&format!("{at}/custom_hostnames/fallback_origin"));
            self.note(
                "fallback origin",
                Vec::from_iter(fallback.get("origin").map(|_| fallback.clone())).as_slice(),
                &["/origin"],
            );
            let setting = |id| text(&self.document(&format!("{at}/settings/{id}")), "/value").to_owned();
            let settings = ["ssl", "min_tls_version", "always_use_https"].map(setting).join(" ");
            self.lines.extend(
                (settings != "flexible 1.0 off").then(|| format!("zone {} {settings}", text(&zone, "/name"))),
            );
        }
        for tunnel in self.pages(&format!("{account}/cfd_tunnel?is_deleted=false")) {
            let mut document =
                self.document(&format!("{account}/cfd_tunnel/{}/configurations", text(&tunnel, "/id")));
            let mut rules = items(document["config"]["ingress"].take());
            rules.retain(|rule| !text(rule, "/hostname").is_empty());
            self.note("tunnel", &[tunnel], &["/name"]);
            self.note("ingress", &rules, &["/hostname", "/path"]);
        }
        self.note("access app", &self.pages(&format!("{account}/access/apps")), &["/domain"]);
        self.note("access policy", &self.pages(&format!("{account}/access/policies")), &["/decision"]);
        self.note(
            "worker",
            &items(self.get(&format!("{account}/workers/scripts"))["result"].take()),
            &["/id"],
        );
        self.note(
            "bucket",
            &items(self.get(&format!("{account}/r2/buckets?per_page=1000"))["result"]["buckets"].take()),
            &["/name"],
        );
        self.note("kv", &self.pages(&format!("{account}/storage/kv/namespaces")), &["/title"]);
        for token in
            self.pages(&format!("{account}/tokens")).iter().chain(&self.pages("/client/v4/user/tokens"))
        {
            self.lines.push(format!(
                "token {} {}",
                stem(text(token, "/name")),
                self.holders(text(token, "/id"))
            ));
        }
    }

    fn coolify(&mut self) {
        self.note("coolify project", &items(self.get("/api/v1/projects")), &["/name"]);
        let destinations = items(self.get("/api/v1/destinations"));
        let marked = destinations.iter().filter_map(|each| text(each, "/name").split_once(" orgform="));
        self.lines.extend(marked.map(|(name, _)| format!("destination {name}")));
        for section in ["applications", "services", "databases"] {
            for resource in items(self.get(&format!("/api/v1/{section}"))) {
                let (name, at) =
                    (text(&resource, "/name"), format!("/api/v1/{section}/{}", text(&resource, "/uuid")));
                self.note(section, std::slice::from_ref(&resource), &["/name", "/ports_exposes"]);
                if section == "databases" {
                    let mut backups = items(resource["backup_configs"].clone());
                    let engine = text(&resource, "/database_type").replace('-', "");
                    backups.retain(|backup| text(backup, "/database_type").to_lowercase().ends_with(&engine));
                    self.note(&format!("backup {name}"), &backups, &["/frequency"]);
                    continue;
                }
                let mut variables = items(self.get(&format!("{at}/envs")));
                variables.retain(|variable| variable["is_preview"] != true);
                self.note(&format!("env {name}"), &variables, &["/key"]);
                self.note(
                    &format!("task {name}"),
                    &items(self.get(&format!("{at}/scheduled-tasks"))),
                    &["/command"],
                );
                let mut storages = self.get(&format!("{at}/storages"));
                for sort in ["persistent_storages", "file_storages"] {
                    self.note(&format!("storage {name}"), &items(storages[sort].take()), &["/mount_path"]);
                }
            }
        }
        self.note("container", &self.containers.clone(), &["/name"]);
    }

    fn call(&self, service: &str, method: &str, body: Value, list: &str) -> Vec<Value> {
        let (status, mut reply) = self.sandbox.post(&format!("/zitadel.{service}/{method}"), body);
        assert_eq!(status, 200, "{method}: {reply}");
        let rows = items(reply[list].take());
        let total = ["/pagination/totalResult", "/details/totalResult"].map(|at| text(&reply, at)).concat();
        assert_eq!(rows.len(), total.parse::<usize>().unwrap_or(0), "{method} has more than one page");
        rows
    }

    fn sign_in(&mut self, org: &Value) {
        let manage = |method, path: &str, body| {
            let header = [("x-zitadel-orgid", text(org, "/id"))];
            let (status, reply) =
                self.sandbox.request(method, &format!("/management/v1/{path}"), &header, body);
            assert_eq!(status, 200, "{path}: {reply}");
            reply
        };
        let providers = items(manage("POST", "idps/templates/_search", Some(json!({})))["result"].take());
        let [login, label] =
            ["login", "label"].map(|it| manage("GET", &format!("policies/{it}"), None)["policy"].take());
        let name = text(org, "/name");
        for provider in providers {
            let is_offered = items(login["idps"].clone()).iter().any(|link| link["idpId"] == provider["id"]);
            self.lines.push(format!("sso {name} {} offered={is_offered}", text(&provider, "/name")));
        }
        self.lines.extend((login["allowUsernamePassword"] != true).then(|| format!("sso only {name}")));
        let images = label.to_string().matches("/assets/").count();
        self.lines.extend(
            (label["isDefault"] != true)
                .then(|| format!("branding {name} {} {images}", text(&label, "/primaryColor"))),
        );
    }

    /// The instance's own organization, project and mail provider are not counted.
    fn zitadel(&mut self) {
        let (status, mut mail) = self.sandbox.post("/admin/v1/email/_search", json!({}));
        assert_eq!(status, 200, "{mail}");
        let mail = Vec::from_iter(
            items(mail["result"].take()).into_iter().filter(|it| it["description"].is_string()),
        );
        self.note("mail provider", &mail, &["/smtp/host", "/state"]);
        let (old, new) = (json!({ "query": { "limit": 1000 } }), json!({ "pagination": { "limit": 1000 } }));
        let mut orgs = self.call("org.v2.OrganizationService", "ListOrganizations", old.clone(), "result");
        let own = self.call(
            "org.v2.OrganizationService",
            "ListOrganizations",
            json!({ "queries": [{ "defaultQuery": {} }] }),
            "result",
        );
        let own = text(&own[0], "/id");
        orgs.retain(|org| org["id"] != own);
        self.note("org", &orgs, &["/name"]);
        for org in &orgs {
            let domains = self.call(
                "org.v2.OrganizationService",
                "ListOrganizationDomains",
                json!({ "organizationId": org["id"] }),
                "domains",
            );
            self.note("org domain", &domains, &["/domain"]);
            self.sign_in(org);
        }
        let mut projects = self.call("project.v2.ProjectService", "ListProjects", new.clone(), "projects");
        projects.retain(|project| project["organizationId"] != own);
        self.note("zitadel project", &projects, &["/name", "/grantedOrganizationName"]);
        let is_ours =
            |object: &Value| projects.iter().any(|project| project["projectId"] == object["projectId"]);
        let mut clients =
            self.call("application.v2.ApplicationService", "ListApplications", new.clone(), "applications");
        clients.retain(is_ours);
        self.note("client", &clients, &["/name"]);
        for project in projects.iter().filter(|project| project["grantedOrganizationId"].is_null()) {
            let roles = self.call(
                "project.v2.ProjectService",
                "ListProjectRoles",
                json!({ "projectId": project["projectId"] }),
                "projectRoles",
            );
            self.note(&format!("role {}", text(project, "/name")), &roles, &["/key"]);
        }
        let mut users = self.call("user.v2.UserService", "ListUsers", old, "result");
        users.retain(|user| user["details"]["resourceOwner"] != own);
        self.note("user", &users, &["/username"]);
        let of_ours = |mut rows: Vec<Value>| {
            rows.retain(|row| users.iter().any(|user| user["userId"] == row["user"]["id"]));
            rows
        };
        let granted = of_ours(self.call(
            "authorization.v2.AuthorizationService",
            "ListAuthorizations",
            new.clone(),
            "authorizations",
        ));
        self.note("authorization", &granted, &["/roles/0/key"]);
        let admins = self.call(
            "internal_permission.v2.InternalPermissionService",
            "ListAdministrators",
            new.clone(),
            "administrators",
        );
        self.note("administrator", &of_ours(admins), &["/roles/0"]);
        self.note(
            "trusted domain",
            &self.call("instance.v2.InstanceService", "ListTrustedDomains", new, "trustedDomain"),
            &["/domain"],
        );
    }

    fn aws(&mut self) {
        let organization = self.sandbox.control("aws/organization", json!({}));
        let administrators = organization["administrators"].as_object().into_iter().flatten();
        self.lines
            .extend(administrators.map(|(service, account)| format!("administrator {service} {account}")));
        self.lines.extend(
            items(organization["closed"].clone()).iter().map(|account| format!("closed account {account}")),
        );
        for stack in items(self.sandbox.control("aws/stacks", json!({}))) {
            let healthy = matches!(text(&stack, "/status"), "CREATE_COMPLETE" | "UPDATE_COMPLETE");
            let status = if healthy { "healthy" } else { text(&stack, "/status") };
            self.lines.push(format!("stack {} {status} {}", text(&stack, "/name"), stack["parameters"]));
        }
    }

    fn keys(&mut self) {
        for key in
            items(self.sandbox.control("issuer/keys", json!({}))).iter().filter(|key| key["live"] == true)
        {
            self.lines.push(format!(
                "key {} {}",
                stem(text(key, "/name")),
                self.holders(text(key, "/secret"))
            ));
        }
        let mut secrets = self.sandbox.control("zitadel/secrets", json!({}));
        for client in &items(secrets["clients"].take()) {
            self.lines.push(format!(
                "client secret {} {}",
                text(client, "/name"),
                self.holders(text(client, "/secret"))
            ));
        }
        for token in items(secrets["tokens"].take()) {
            self.lines.push(format!(
                "machine token {} {}",
                text(&token, "/username"),
                self.holders(text(&token, "/secret"))
            ));
        }
    }
}

/// The lines of zones that orgform made, which a destroy leaves.
pub fn new_zones(names: &[&str]) -> Vec<String> {
    names.iter().flat_map(|name| [format!("zone {name}"), format!("zone {name} strict 1.2 on")]).collect()
}
