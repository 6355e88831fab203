//! A scenario's platform in real accounts. The scenario keeps its own names, such as `demo` and
//! `acme.example`: they are exchanged on the way out and on the way back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use regex::{Captures, NoExpand, Regex};
use serde_json::Value;

use super::cloudflare::ACCOUNT;
use super::project::{copy_tree, files_under};
use super::sandbox::Answer;
use super::{Folder, Run, orgform};

pub const OPT_IN: &str = "ORGFORM_LIVE";
pub const FOLDER: &str = "ORGFORM_LIVE_DIR";
pub const DOMAIN: &str = "ORGFORM_LIVE_DOMAIN";
pub const ACCOUNT_ID: &str = "ORGFORM_LIVE_ACCOUNT_ID";
pub const SERVER: &str = "ORGFORM_LIVE_SERVER";
pub const SECOND_SERVER: &str = "ORGFORM_LIVE_SECOND_SERVER";
/// How the name of every throwaway platform, and of its folder, starts.
pub const PREFIX: &str = "oftest";

/// Each vendor's variables. No URL has a default, so that no account is reached by omission.
const VENDORS: &[(&str, &[&str])] = &[
    ("cloudflare", &["CLOUDFLARE_BASE_URL", "CLOUDFLARE_API_TOKEN", ACCOUNT_ID, DOMAIN]),
    ("coolify", &["COOLIFY_URL", "COOLIFY_TOKEN", SERVER, DOMAIN]),
    ("zitadel", &["ZITADEL_URL", "ZITADEL_TOKEN", DOMAIN]),
    ("aws", &["AWS_ENDPOINT_URL"]),
];

/// What a scenario expects to exist, and the variable that names the real one.
const EXPECTED: &[(&str, &str, &str)] = &[
    ("server: ", "main", SERVER),
    ("server: ", "second", SECOND_SERVER),
    ("servers: [", "main", SERVER),
    ("servers: [", "second", SECOND_SERVER),
    ("storage: ", "near", "ORGFORM_LIVE_STORAGE"),
    ("storage: ", "far", "ORGFORM_LIVE_SECOND_STORAGE"),
    ("domain: ", "acme.test", SECOND_DOMAIN),
];
pub const SECOND_DOMAIN: &str = "ORGFORM_LIVE_SECOND_DOMAIN";

/// What only an emulator can run, and what stands in for it: there is no such image, nothing answers
/// the health check or the public host, and there is no ECS cluster.
const STAND_INS: &[(&str, &str)] = &[
    (r"\b(nginx|sfu):2\b", "nginx:stable"),
    (r"\bsfu:1\b", "nginx:1"),
    (r"(?m)^ +(health|verify|watch_secrets): .*\n", ""),
    (r"(?m)^  \w+:\n    Type: AWS::ECS::.*\n.*\n", ""),
];

/// How the paths of a person's sign-in to ZITADEL start. None changes what an account holds.
const SIGN_IN: &[&str] = &["/oauth/v2/", "/oidc/v1/", "/zitadel.session.", "/zitadel.oidc."];

/// Unwinds out of a stage that real accounts cannot have, with the reason.
pub struct NotRun(pub String);

fn not_run(reason: String) -> ! {
    std::panic::resume_unwind(Box::new(NotRun(reason)))
}

#[derive(Clone)]
pub struct Accounts(BTreeMap<String, String>);

impl Accounts {
    pub fn new(variables: impl IntoIterator<Item = (String, String)>) -> Result<Self, String> {
        let trimmed = variables.into_iter().map(|(name, value)| (name, value.trim().to_owned()));
        let accounts = Self(trimmed.filter(|(_, value)| !value.is_empty()).collect());
        let mut needed = vec![OPT_IN, FOLDER];
        for vendor in accounts.vendors() {
            let known = VENDORS.iter().find(|(name, _)| *name == vendor);
            needed.extend(
                known.ok_or(format!("{OPT_IN} lists cloudflare, coolify, zitadel or aws, not `{vendor}`"))?.1,
            );
        }
        match needed.into_iter().find(|name| accounts.get(name).is_none()) {
            Some(name) => {
                Err(format!("{name} is not set, and the live mode assumes nothing: see docs/verification.md"))
            }
            None => Ok(accounts),
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn vendors(&self) -> impl Iterator<Item = &str> {
        self.get(OPT_IN).into_iter().flat_map(|list| list.split(',')).map(str::trim)
    }

    pub fn folder(&self) -> PathBuf {
        std::path::absolute(self.get(FOLDER).unwrap()).unwrap()
    }

    /// The binary outside sandbox mode, with no variable of a vendor that was not chosen.
    pub fn command(&self, folder: &Path, args: &str) -> Command {
        let mut wanted: Vec<_> = self.vendors().map(str::to_uppercase).collect();
        wanted.extend(["CF_ACCESS_", "HOME", "PATH", "SSL_CERT_"].map(str::to_owned));
        let passed = self.0.iter().filter(|(name, value)| {
            wanted.iter().any(|start| name.starts_with(start))
                && (*name != "AWS_ENDPOINT_URL" || *value != "aws")
        });
        let mut command = orgform();
        // The sealing key is made beside the state, so that a later run can clean up with both.
        command
            .current_dir(folder)
            .env("HOME", folder)
            .envs(passed)
            .env("XDG_CONFIG_HOME", folder.join(".config"));
        command.args(args.split_whitespace()).stdin(Stdio::null());
        command
    }

    /// The folder stays unless everything in its state is gone.
    pub fn clean_up(&self, folder: &Path) -> Result<(), String> {
        if folder.join(".orgform").exists() {
            let run =
                Run::from(self.command(folder, "destroy --all --yes --allow-data-loss").output().unwrap());
            if run.code != 0 {
                return Err(format!("what {} made is not all destroyed:\n{}", folder.display(), run.all()));
            }
        }
        std::fs::remove_dir_all(folder).map_err(|error| error.to_string())
    }
}

pub struct Throwaway {
    pub accounts: Accounts,
    /// Holds the files as orgform sees them, the state and the key.
    pub folder: PathBuf,
    /// As the scenarios write it and as the accounts see it. Of two that overlap, the longer is first.
    names: Vec<(&'static str, String)>,
    client: reqwest::Client,
}

impl Throwaway {
    pub fn new(accounts: &Accounts) -> Self {
        let name = format!("{PREFIX}{}", &uuid::Uuid::new_v4().simple().to_string()[..6]);
        let given = |variable| accounts.get(variable).map(str::to_lowercase);
        let names = [
            ("demo.example", given(DOMAIN).map(|domain| format!("{name}.{domain}"))),
            ("acme.test", given(SECOND_DOMAIN)),
            ("acme.example", given(DOMAIN)),
            (ACCOUNT, given(ACCOUNT_ID)),
            ("Acme Inc", Some(format!("{name} Inc"))),
            ("Acme Ltd", Some(format!("{name} Ltd"))),
            ("demo", Some(name.clone())),
        ];
        let folder = accounts.folder().join(&name);
        std::fs::create_dir_all(&folder).unwrap();
        let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        Self {
            accounts: accounts.clone(),
            folder,
            names: names.into_iter().filter_map(|(ours, theirs)| Some((ours, theirs?))).collect(),
            client: client.timeout(Duration::from_secs(60)).build().unwrap(),
        }
    }

    fn outward(&self, text: &str) -> String {
        exchange(text, self.names.iter().map(|(ours, theirs)| (*ours, theirs.as_str())).collect())
    }

    pub fn inward(&self, text: &str) -> String {
        exchange(text, self.names.iter().map(|(ours, theirs)| (theirs.as_str(), *ours)).collect())
    }

    /// Takes over the scenario's files, unless they are invalid: a clean-up has to load them.
    pub fn take_files(&self, from: &Folder) {
        let staged = Folder::new(&[]);
        for path in files_under(from.path()) {
            let name = path.strip_prefix(from.path()).unwrap().to_str().unwrap();
            staged.write(name, self.realistic(from.read(name)));
        }
        staged.run("validate").exits(0);
        copy_tree(staged.path(), &self.folder, &[]);
        for path in files_under(&self.folder) {
            let name = path.strip_prefix(&self.folder).unwrap();
            if !name.to_str().unwrap().starts_with('.') && !staged.path().join(name).exists() {
                std::fs::remove_file(path).unwrap();
            }
        }
    }

    fn realistic(&self, mut text: String) -> String {
        text = text.replace("coolify.demo.example' }", "coolify.demo.example', server: main }");
        for (pattern, stand_in) in STAND_INS {
            text = Regex::new(pattern).unwrap().replace_all(&text, NoExpand(stand_in)).into_owned();
        }
        let mut real = Vec::new();
        for (field, name, variable) in EXPECTED {
            let written = format!("{field}{name}");
            if text.contains(&written) {
                let value =
                    self.accounts.get(variable).unwrap_or_else(|| not_run(format!("it needs {variable}")));
                real.push((written, format!("{field}{}", Value::from(value))));
            }
        }
        let names = self.names.iter().map(|(ours, theirs)| (*ours, theirs.as_str()));
        exchange(
            &text,
            real.iter().map(|(ours, theirs)| (ours.as_str(), theirs.as_str())).chain(names).collect(),
        )
    }

    /// Sends one of the scenario's own requests to the vendor that its path belongs to.
    pub async fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: Vec<u8>,
    ) -> reqwest::Result<Answer> {
        let is_sign_in = SIGN_IN.iter().any(|start| path.starts_with(start));
        let (url, token, rest) = match path {
            _ if path.starts_with("/_sandbox/") => not_run(format!("it needs the sandbox's {path}")),
            _ if let Some(rest) = path.strip_prefix("/client/v4") => {
                ("CLOUDFLARE_BASE_URL", "CLOUDFLARE_API_TOKEN", rest)
            }
            _ if path.starts_with("/api/v1") => ("COOLIFY_URL", "COOLIFY_TOKEN", path),
            _ if is_sign_in || path.starts_with("/zitadel.") || path.starts_with("/management/") => {
                ("ZITADEL_URL", "ZITADEL_TOKEN", path)
            }
            _ => not_run("it sends a request that only the sandbox takes unsigned".to_owned()),
        };
        let (rest, body) = (self.outward(rest), self.outward(&String::from_utf8(body).unwrap()));
        let reads = method == "GET" || path.contains("Service/List") || path.contains("Service/Get");
        if !reads && !is_sign_in {
            self.check_is_ours(&rest, &format!("{rest} {headers:?} {body}"));
        }
        let base = self.accounts.get(url).unwrap().trim_end_matches('/').trim_end_matches("/api/v1");
        let mut request = self.client.request(method.parse().unwrap(), format!("{base}{rest}"));
        let access = [
            ("cf-access-client-id", "CF_ACCESS_CLIENT_ID"),
            ("cf-access-client-secret", "CF_ACCESS_CLIENT_SECRET"),
        ];
        let access = access.into_iter().filter(|_| url == "COOLIFY_URL");
        let access = access.filter_map(|(header, variable)| Some((header, self.accounts.get(variable)?)));
        // `x-sandbox-actor` stays: a vendor ignores it, and a sandbox must not log these as orgform's.
        let own = headers.iter().copied().filter(|(name, _)| *name != "authorization");
        // A request may bring a credential of its own, after the one that stands for the account's.
        let credential = match headers.iter().rfind(|(name, _)| *name == "authorization") {
            Some((_, own)) if *own != "Bearer test" => (*own).to_owned(),
            _ => format!("Bearer {}", self.accounts.get(token).unwrap()),
        };
        for (name, value) in own.chain(access) {
            request = request.header(name, value);
        }
        let reply = request.header("authorization", credential).body(body).send().await?;
        let (status, headers) = (reply.status().as_u16(), reply.headers().clone());
        Ok(Answer { status, headers, text: self.inward(&reply.text().await?) })
    }

    /// Scenarios take the first of a list for their own, which in a real account it need not be.
    fn check_is_ours(&self, path: &str, request: &str) {
        if path.starts_with("/zones") && path.matches('/').count() <= 2 {
            not_run("it would add or delete a zone".to_owned());
        }
        // A person whom a scenario makes has an id that starts with the platform's random name.
        if request.contains(&self.outward(r#""userId":"demo-"#)) {
            return;
        }
        let states = files_under(&self.folder)
            .into_iter()
            .filter(|path| path.extension().is_some_and(|it| it == "json"));
        let states: Vec<Value> =
            states.filter_map(|path| serde_json::from_slice(&std::fs::read(path).unwrap()).ok()).collect();
        let records = states.iter().filter_map(|state| state["records"].as_object()).flatten();
        let mut ids = records.filter_map(|(_, record)| record["id"].as_str()).filter(|id| id.len() > 8);
        if !ids.any(|id| request.contains(id)) {
            not_run(format!("it would write to {path}, which the throwaway platform did not make"));
        }
    }
}

/// Replaces whole words in one pass, so that no replacement is replaced again.
fn exchange(text: &str, pairs: Vec<(&str, &str)>) -> String {
    let words: Vec<_> = pairs.iter().map(|(from, _)| regex::escape(from)).collect();
    let any = Regex::new(&format!(r"(?-u:\b)({})(?-u:\b)", words.join("|"))).unwrap();
    any.replace_all(text, |found: &Captures| pairs.iter().find(|(from, _)| *from == &found[0]).unwrap().1)
        .into_owned()
}
