//! A `sandbox serve` process of a test's own, and a synchronous client for it.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::throwaway::Throwaway;
use super::{eventually, orgform};

pub struct Sandbox {
    /// With one, the test's requests and the project's commands go to real accounts instead.
    pub live: Option<Throwaway>,
    url: String,
    log: PathBuf,
    client: reqwest::Client,
    runtime: Runtime,
    _process: Process,
    _scratch: TempDir,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Answer {
    /// Null for an empty body, and a string for one that is not JSON.
    pub fn json(&self) -> Value {
        match self.text.as_str() {
            "" => Value::Null,
            text => serde_json::from_str(text).unwrap_or_else(|_| json!(text)),
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}

impl Sandbox {
    /// With no project and no rate limits.
    pub fn start() -> Self {
        Self::start_with(None, &[])
    }

    /// Seeded from `project`, with no rate limits and with more flags of `sandbox serve`.
    pub fn start_with(project: Option<&Path>, flags: &[&str]) -> Self {
        Self::spawn(project, &[&["--no-rate-limits"], flags].concat())
    }

    /// With these flags and no others, so with the vendors' rate limits unless they say otherwise.
    pub fn spawn(project: Option<&Path>, flags: &[&str]) -> Self {
        let scratch = TempDir::new().unwrap();
        let logs = std::env::var_os("ORGFORM_TEST_LOGS").map_or(scratch.path().to_owned(), PathBuf::from);
        std::fs::create_dir_all(&logs).unwrap();
        let log = std::path::absolute(logs.join(format!("{}.jsonl", uuid::Uuid::new_v4()))).unwrap();

        let mut command = orgform();
        command.current_dir(scratch.path());
        if let Some(project) = project {
            command.arg("-C").arg(std::path::absolute(project).unwrap());
        }
        command.args(["sandbox", "serve", "--log"]).arg(&log).args(flags);
        let mut process = Process(command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap());
        let mut url = String::new();
        BufReader::new(process.0.stdout.as_mut().unwrap()).read_line(&mut url).unwrap();
        assert!(url.starts_with("http://127.0.0.1:"), "the sandbox did not start: {url:?}");

        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(reqwest::redirect::Policy::none())
            .timeout(Duration::from_secs(60))
            .build()
            .unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self {
            live: None,
            url: url.trim().to_owned(),
            log,
            client,
            runtime,
            _process: process,
            _scratch: scratch,
        }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The file given to `--log`.
    pub fn log(&self) -> &Path {
        &self.log
    }

    /// Sends these headers and no others, so the sandbox takes the request for one of orgform's.
    pub fn as_client(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl Into<Vec<u8>>,
    ) -> reqwest::Result<Answer> {
        if let Some(live) = &self.live {
            return self.runtime.block_on(live.send(method, path, headers, body.into()));
        }
        let mut request = self.client.request(method.parse().unwrap(), format!("{}{path}", self.url));
        for (name, value) in headers {
            // Each replaces any earlier header of its name.
            let header = (name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
            request = request.headers(HeaderMap::from_iter([header]));
        }
        self.runtime.block_on(async {
            let response = request.body(body.into()).send().await?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Ok(Answer { status, headers, text: response.text().await? })
        })
    }

    /// Sends any body as the test, with a bearer token unless `headers` has another `authorization`.
    pub fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl Into<Vec<u8>>,
    ) -> Answer {
        let usual = [("authorization", "Bearer test"), ("x-sandbox-actor", "test")];
        self.as_client(method, path, &[&usual, headers].concat(), body).unwrap()
    }

    /// Sends JSON as the test.
    pub fn request(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: Option<Value>,
    ) -> (u16, Value) {
        let mut all = vec![("accept", "application/json")];
        all.extend(body.is_some().then_some(("content-type", "application/json")));
        all.extend(headers);
        let answer = self.send(method, path, &all, body.map(|body| body.to_string()).unwrap_or_default());
        (answer.status, answer.json())
    }

    pub fn get(&self, path: &str) -> (u16, Value) {
        self.request("GET", path, &[], None)
    }

    pub fn post(&self, path: &str, body: Value) -> (u16, Value) {
        self.request("POST", path, &[], Some(body))
    }

    pub fn put(&self, path: &str, body: Value) -> (u16, Value) {
        self.request("PUT", path, &[], Some(body))
    }

    pub fn patch(&self, path: &str, body: Value) -> (u16, Value) {
        self.request("PATCH", path, &[], Some(body))
    }

    pub fn delete(&self, path: &str) -> (u16, Value) {
        self.request("DELETE", path, &[], None)
    }

    /// Posts to `/_sandbox/<route>`, such as `seed`, `pace` or `issuer/keys`, which must succeed.
    #[track_caller]
    pub fn control(&self, route: &str, body: Value) -> Value {
        succeeded(self.post(&format!("/_sandbox/{route}"), body))
    }

    #[track_caller]
    pub fn fault(&self, fault: Value) {
        self.control("faults", fault);
    }

    pub fn faults(&self) -> Vec<Value> {
        self.list("faults")
    }

    /// Waits until the newest fault has fired, and gives the request that it hit.
    pub fn await_fault(&self) -> Value {
        eventually("the fault to fire", || {
            self.faults().pop().map(|fault| fault["request"].clone()).filter(|request| !request.is_null())
        })
    }

    /// Also cuts the requests that the faults hold.
    pub fn clear_faults(&self) {
        succeeded(self.delete("/_sandbox/faults"));
    }

    /// What clients have sent. The test's own requests are not among them.
    pub fn requests(&self) -> Vec<Value> {
        self.list("requests")
    }

    pub fn writes(&self) -> Vec<Value> {
        self.requests().into_iter().filter(|request| request["write"] == true).collect()
    }

    pub fn clear_requests(&self) {
        succeeded(self.delete("/_sandbox/requests"));
    }

    /// For each visit that was posted to `watch`: the statuses that it has got.
    pub fn watched(&self) -> Vec<Value> {
        self.list("watch")
    }

    pub fn world(&self) -> Value {
        succeeded(self.get("/_sandbox/world"))
    }

    pub fn snapshot(&self) -> Value {
        succeeded(self.get("/_sandbox/snapshot"))
    }

    pub fn restore(&self, snapshot: &Value) {
        succeeded(self.put("/_sandbox/snapshot", snapshot.clone()));
    }

    fn list(&self, route: &str) -> Vec<Value> {
        serde_json::from_value(succeeded(self.get(&format!("/_sandbox/{route}")))).unwrap()
    }
}

#[track_caller]
fn succeeded((status, body): (u16, Value)) -> Value {
    assert_eq!(status, 200, "{body}");
    body
}
