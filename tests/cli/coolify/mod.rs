//! Coolify, through the binary, checked on the emulator's side.

mod apps;
mod databases;
mod deployments;
mod faults;
mod instance;
mod services;
mod variables;

use serde_json::{Value, json};

use crate::support::{Project, Run};

pub const FILE: &str = "platform.yaml";
const HEAD: &str = "version: 1\nname: demo\ndomain: demo.example\n\
                    coolify: { url: \"https://coolify.demo.example\", server: main }\n";
const WEB: &str = "apps:\n  web:\n    image: nginx:1\n    port: 8080\n    hosts: [app]\n    health: /up\n";

/// A platform with Coolify alone, and these sections.
pub fn platform(sections: &str) -> String {
    format!("{HEAD}{sections}")
}

fn project(sections: &str) -> Project {
    Project::new(&[(FILE, &platform(sections))])
}

fn applied(sections: &str) -> Project {
    let project = project(sections);
    project.converge();
    project
}

/// Coolify's side of a project. Apps, databases and services are named by `KIND/KEY` in the platform.
pub trait Coolify {
    fn knob(&self, action: &str, body: Value) -> Value;
    fn api(&self, method: &str, path: &str, body: Option<Value>) -> Value;
    fn route(&self, resource: &str) -> String;

    fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.api("GET", path, None)).unwrap()
    }

    fn live(&self, resource: &str) -> Value {
        self.api("GET", &self.route(resource), None)
    }

    fn below(&self, resource: &str, path: &str) -> Value {
        self.api("GET", &format!("{}/{path}", self.route(resource)), None)
    }

    fn tamper(&self, resource: &str, path: &str, body: Value) {
        self.api("PATCH", &format!("{}{path}", self.route(resource)), Some(body));
    }

    /// The first running container of the platform's entry, or null.
    fn container(&self, key: &str) -> Value {
        self.knob("containers", json!({ "name": format!("demo-{key}") }))[0].clone()
    }

    /// The status of each deployment of the platform's app, oldest first.
    fn deployments(&self, key: &str) -> Vec<Value> {
        let all = self.knob("deployments", json!({ "name": format!("demo-{key}") }));
        all.as_array().unwrap().iter().map(|each| each["status"].clone()).collect()
    }

    /// Creates something by hand in the first project, and gives its uuid.
    fn by_hand(&self, route: &str, mut body: Value) -> String {
        body["project_uuid"] = self.list("/projects")[0]["uuid"].clone();
        body["server_uuid"] = self.list("/servers")[0]["uuid"].clone();
        body["environment_name"] = json!("production");
        self.api("POST", route, Some(body))["uuid"].as_str().unwrap().to_owned()
    }
}

impl Coolify for Project {
    fn knob(&self, action: &str, body: Value) -> Value {
        self.sandbox.control(&format!("coolify/{action}"), body)
    }

    #[track_caller]
    fn api(&self, method: &str, path: &str, body: Option<Value>) -> Value {
        let (status, reply) = self.sandbox.request(method, &format!("/api/v1{path}"), &[], body);
        assert!(status < 300, "{method} {path}: {status} {reply}");
        reply
    }

    fn route(&self, resource: &str) -> String {
        let kind = resource.split('/').next().unwrap().replace("app", "application");
        format!("/{kind}s/{}", self.id(&format!("platform/coolify.{resource}")))
    }
}

/// The host of each of a container's routers, in the order of their labels.
pub fn routed_hosts(container: &Value) -> Vec<String> {
    let labels = container["labels"].as_array().unwrap().iter().map(|label| label.as_str().unwrap());
    labels
        .filter_map(|label| Some(label.split_once(".rule=Host(`")?.1.split('`').next()?.to_owned()))
        .collect()
}

#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&actual[name], value, "`{name}` of {actual}");
    }
}

fn finished(child: std::process::Child) -> Run {
    child.wait_with_output().unwrap().into()
}

/// Waits until orgform has sent `count` requests with this method whose path has this text.
fn await_requests(project: &Project, method: &str, path: &str, count: usize) {
    let matches =
        |request: &&Value| request["method"] == method && request["path"].as_str().unwrap().contains(path);
    let sent = || project.sandbox.requests().iter().filter(matches).count();
    crate::support::eventually("orgform's requests", || (sent() >= count).then_some(()));
}
