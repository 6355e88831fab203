//! Cloudflare's side of a project, as a person in the dashboard would see and change it.

use serde_json::{Value, json};

use super::Project;

pub const ACCOUNT: &str = "0123456789abcdef0123456789abcdef";
pub const FIREWALL: &str = "http_request_firewall_custom";
pub const REDIRECTS: &str = "http_request_dynamic_redirect";
pub const WORKER: &str = "export default { fetch: () => new Response('one') };\n";
/// A platform with a tunnel and a Coolify, and no domain.
pub const PLATFORM: &str = "\
version: 1
name: demo
coolify: { url: 'https://coolify.demo.example' }
cloudflare:
  account_id: 0123456789abcdef0123456789abcdef
  tunnel: { origin: 'http://proxy:80' }
";
/// A platform with an account and nothing else.
pub const BARE: &str =
    "version: 1\nname: demo\ncloudflare: { account_id: 0123456789abcdef0123456789abcdef }\n";

/// Paths are below the account, or below a zone where they start with its domain.
pub struct Dashboard<'a>(&'a Project);

impl Project {
    pub fn cloudflare(&self) -> Dashboard<'_> {
        Dashboard(self)
    }
}

impl Dashboard<'_> {
    #[track_caller]
    fn path(&self, path: &str) -> String {
        match path.split_once('/').filter(|(first, _)| first.contains('.')) {
            Some((domain, rest)) => {
                let (_, zones) = self.0.sandbox.get(&format!("/client/v4/zones?name={domain}"));
                format!("/client/v4/zones/{}/{rest}", zones["result"][0]["id"].as_str().unwrap())
            }
            None if path.starts_with("zones") => format!("/client/v4/{path}"),
            None => format!("/client/v4/accounts/{ACCOUNT}/{path}"),
        }
    }

    /// The result of a request that must succeed.
    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: Value) -> Value {
        let body = Some(body).filter(|body| !body.is_null());
        let (status, reply) = self.0.sandbox.request(method, &self.path(path), &[], body);
        assert!(status < 300, "{method} {path}: {reply}");
        reply["result"].clone()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path, Value::Null)
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        self.get(path).as_array().unwrap().clone()
    }

    /// One text field of every item of a list, in order of the text.
    #[track_caller]
    pub fn each(&self, path: &str, field: &str) -> Vec<String> {
        let mut texts: Vec<_> =
            self.list(path).iter().map(|it| it[field].as_str().unwrap().to_owned()).collect();
        texts.sort();
        texts
    }

    /// The list's path followed by the id that state holds for the address.
    #[track_caller]
    pub fn at(&self, list: &str, address: &str) -> String {
        format!("{list}/{}", self.0.id(address))
    }

    #[track_caller]
    pub fn delete(&self, list: &str, address: &str) {
        self.call("DELETE", &self.at(list, address), Value::Null);
    }

    #[track_caller]
    pub fn act(&self, action: &str, body: Value) -> Value {
        self.0.sandbox.control(&format!("cloudflare/{action}"), body)
    }

    pub fn add_zone(&self, domain: &str) {
        self.call("POST", "zones", json!({"name": domain, "account": {"id": ACCOUNT}}));
    }

    /// `TYPE NAME CONTENT` for each record, in order of the text.
    pub fn records(&self, domain: &str) -> Vec<String> {
        let line =
            |it: &Value| ["type", "name", "content"].map(|field| it[field].as_str().unwrap()).join(" ");
        let mut lines: Vec<_> =
            self.list(&format!("{domain}/dns_records?per_page=5000")).iter().map(line).collect();
        lines.sort();
        lines
    }

    pub fn rate_limits(&self, domain: &str) -> Vec<Value> {
        self.rules(domain, "http_ratelimit")
    }

    pub fn rules(&self, domain: &str, phase: &str) -> Vec<Value> {
        let ruleset = self.get(&format!("{domain}/rulesets/phases/{phase}/entrypoint"));
        ruleset["rules"].as_array().cloned().unwrap_or_default()
    }

    pub fn put_rules(&self, domain: &str, phase: &str, rules: Vec<Value>) {
        self.call("PUT", &format!("{domain}/rulesets/phases/{phase}/entrypoint"), json!({"rules": rules}));
    }

    fn configuration(&self) -> String {
        format!("cfd_tunnel/{}/configurations", self.each("cfd_tunnel?is_deleted=false", "id")[0])
    }

    /// `HOSTNAME PATH SERVICE` for each of the tunnel's rules, in order.
    pub fn ingress(&self) -> Vec<String> {
        let line = |rule: &Value| {
            let parts = ["hostname", "path", "service"].into_iter().filter_map(|field| rule[field].as_str());
            parts.collect::<Vec<_>>().join(" ")
        };
        self.tunnel_config()["ingress"].as_array().unwrap().iter().map(line).collect()
    }

    pub fn tunnel_config(&self) -> Value {
        self.get(&self.configuration())["config"].clone()
    }

    pub fn edit_ingress(&self, edit: impl FnOnce(&mut Vec<Value>)) {
        let mut config = self.tunnel_config();
        edit(config["ingress"].as_array_mut().unwrap());
        self.call("PUT", &self.configuration(), json!({"config": config}));
    }

    /// Uploads a Worker with this metadata besides its main module.
    pub fn upload(&self, name: &str, code: &str, mut metadata: Value) {
        metadata["main_module"] = json!("index.js");
        let part = |name: &str, media: &str, text: &str| {
            format!(
                "--cut\r\nContent-Disposition: form-data; name=\"{name}\"\r\nContent-Type: {media}\r\n\r\n{text}\r\n"
            )
        };
        let body = part("metadata", "application/json", &metadata.to_string())
            + &part("index.js", "application/javascript+module", code)
            + "--cut--\r\n";
        let headers = [("content-type", "multipart/form-data; boundary=cut")];
        let answer =
            self.0.sandbox.send("PUT", &self.path(&format!("workers/scripts/{name}")), &headers, body);
        assert_eq!(answer.status, 200, "{}", answer.text);
    }

    /// The Worker's modules, with their framing.
    pub fn code(&self, name: &str) -> String {
        self.0.sandbox.send("GET", &self.path(&format!("workers/scripts/{name}/content/v2")), &[], "").text
    }

    /// `NAME TYPE` for each of the Worker's bindings, in order of the name.
    pub fn bindings(&self, name: &str) -> Vec<String> {
        let settings = self.get(&format!("workers/scripts/{name}/settings"));
        let line = |it: &Value| ["name", "type"].map(|field| it[field].as_str().unwrap()).join(" ");
        let mut lines: Vec<_> = settings["bindings"].as_array().unwrap().iter().map(line).collect();
        lines.sort();
        lines
    }

    /// `METHOD PATH` for each request that orgform has sent to Cloudflare.
    pub fn requests(&self) -> Vec<String> {
        let requests = self.0.sandbox.requests().into_iter().filter(|it| it["provider"] == "cloudflare");
        requests.map(|it| ["method", "path"].map(|field| it[field].as_str().unwrap()).join(" ")).collect()
    }
}
