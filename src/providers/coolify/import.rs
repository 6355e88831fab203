//! A Coolify project as `apps`, `databases` and `services`.

use serde_json::{Map, Value as Json, json};
use url::Url;

use super::app::Application;
use super::client::Client;
use super::env::{self, Variable};
use super::project::{Environment, PRODUCTION, environments_of};
use super::resources::{Collection, Row};
use super::service::Service;
use super::task::{self, Task};
use crate::kinds::coolify::{
    APP, AppKind, BACKUP, DATABASE, Limited, NO_PORT, ON_SERVER, PROJECT, SERVICE, TASK,
};
use crate::model::{Description, Error, Mark, Memo, Values};
use crate::providers::Settings;
use crate::providers::import::{Draft, Survey, is_plain, literal, put, shows_secret};

/// The fields of an application that a declaration spells the same way.
const AS_DECLARED: &[&str] = &["image", "git.", "commands.", "entrypoint", "ports", "health", "limits."];
const BUILDS: &[&str] = &["railpack", "static", "dockerfile"];
const ENGINES: &[&str] = &["postgres", "redis", "mysql", "mariadb", "mongodb"];

type Entry = Map<String, Json>;
/// Why a whole resource is left out.
type Reason = String;

struct Reader<'a> {
    client: Client,
    memo: Memo,
    survey: &'a Survey,
    draft: &'a mut Draft,
}

pub async fn read(settings: &Settings, survey: &Survey, name: &str, draft: &mut Draft) -> Result<(), Error> {
    let mut reader = Reader { client: Client::new(settings)?, memo: Memo::default(), survey, draft };
    let projects: Vec<Row> = reader.client.get(Collection::Projects.path()).await?;
    let named: Vec<&Row> =
        projects.iter().filter(|row| row.name == name || row.uuid.as_str() == name).collect();
    let [project] = named.as_slice() else {
        let how_many = if named.is_empty() { "no" } else { "more than one" };
        return Err(Error::new(format!("Coolify has {how_many} project named `{name}`"))
            .hint("give its exact name, or the UUID from its URL"));
    };
    if survey.is_anothers(project.description.as_deref()) {
        return Err(Error::new(format!("the Coolify project `{name}` already belongs to another scope"))
            .hint("import it under that scope's slug, or take the mark out of its description"));
    }
    let environments: Vec<Environment> = reader.client.get(&environments_of(project.uuid.as_str())).await?;
    let sections: [(_, _, &Description); _] = [
        (Collection::Applications, "apps", &APP),
        (Collection::Databases, "databases", &DATABASE),
        (Collection::Services, "services", &SERVICE),
    ];
    for (collection, section, kind) in sections {
        let mut rows: Vec<Row> = reader.client.get(collection.path()).await?;
        rows.sort_by(|one, other| one.name.cmp(&other.name));
        for row in &rows {
            let Some(environment) = environments.iter().find(|each| Some(each.id) == row.environment_id)
            else {
                continue;
            };
            let reason = if environment.name != PRODUCTION && environments.len() > 1 {
                Some(format!("it is in the environment `{}`", environment.name))
            } else if survey.is_anothers(row.description.as_deref()) {
                Some("it belongs to another scope".to_owned())
            } else {
                reader.resource(collection, section, kind, row).await?.err()
            };
            let noun = section.trim_end_matches('s');
            reader.draft.notes.extend(reason.map(|reason| format!("the {noun} `{}`: {reason}", row.name)));
        }
    }
    if ["apps", "databases", "services"].iter().any(|section| draft.has(&[section])) {
        draft.adopt(&PROJECT, survey.slug.as_str(), project.uuid.as_str());
    }
    Ok(())
}

impl Reader<'_> {
    async fn resource(
        &mut self,
        collection: Collection,
        section: &str,
        kind: &Description,
        row: &Row,
    ) -> Result<Result<(), Reason>, Error> {
        let key = self.survey.key(&row.name, |key| self.draft.has(&[section, key]));
        let entry = match collection {
            Collection::Applications => self.app(&key, row).await?,
            Collection::Databases => self.database(&key, row).await?,
            _ => self.service(&key, row).await?,
        };
        let server = self.server(row).await?;
        Ok(entry.map(|mut entry| {
            put(&mut entry, &["server"], server);
            self.draft.put(&[section, &key], entry);
            self.draft.adopt(kind, &key, row.uuid.as_str());
        }))
    }

    /// Unless it is the one that the platform implies.
    async fn server(&self, row: &Row) -> Result<Option<String>, Error> {
        let default = self.survey.default_server.as_deref().unwrap_or_default();
        let probe = self.survey.probe(Values::<AppKind>::new().with(ON_SERVER.server, default));
        let placed = self.client.placed(&self.memo, &probe, row).await?;
        let is_only = default.is_empty() && self.client.servers().await?.len() == 1;
        Ok(placed.fields.get(ON_SERVER.server).filter(|name| *name != default && !is_only).map(str::to_owned))
    }

    /// An app is left out whole where adopting it would take away a host or a setting that it runs on.
    async fn app(&mut self, key: &str, row: &Row) -> Result<Result<Entry, Reason>, Error> {
        let (client, uuid) = (&self.client, row.uuid.as_str());
        let app: Application = client.get(&Collection::Applications.one(uuid)).await?;
        let variables: Vec<Variable> = client.get(&env::path(Collection::Applications, uuid)).await?;
        let mut fields = app.fields(&Values::new().with(APP.port, NO_PORT).with(APP.strip_prefix, false));
        fields.overlay(
            &app.source.fields(client, &Values::new(), None, app.settings.is_auto_deploy_enabled).await?,
        );
        let secrets =
            variables.iter().filter_map(|each| each.value.as_deref().filter(|it| !is_plain(&each.key, it)));
        let secrets: Vec<&str> = secrets.filter(|secret| secret.len() >= 8).collect();
        let is_secret = |text: &str| shows_secret(text) || secrets.iter().any(|secret| text.contains(secret));

        let mut entry = Entry::new();
        for (field, value) in
            fields.iter().filter(|(field, _)| AS_DECLARED.iter().any(|it| field.starts_with(it)))
        {
            let text = value.expose().as_str();
            let is_free = APP.commands.holds(field) || field == APP.entrypoint.name();
            if text
                .is_some_and(|text| is_free && is_secret(text) || text.contains("://") && text.contains('@'))
            {
                return Ok(Err(format!("its `{field}` seems to hold a secret; move that to a variable")));
            }
            let value = text.map_or_else(|| value.expose().clone(), |text| literal(text).into());
            put(&mut entry, &field.split('.').collect::<Vec<_>>(), value);
        }
        if let Some(build) = fields.get(APP.build).filter(|build| !BUILDS.contains(build)) {
            return Ok(Err(format!("an app cannot be declared with the build pack `{build}`")));
        }
        if fields.has(APP.commit) {
            put(&mut entry, &["git", "auto_deploy"], app.settings.is_auto_deploy_enabled.then_some(true));
        }
        let port = fields.get(APP.port);
        if port.is_none() && fields.has(APP.port) {
            return Ok(Err("it exposes several ports, and `port` takes one".to_owned()));
        }
        put(&mut entry, &["port"], port);
        if let Err(reason) = self.hosts(key, &fields, port, &mut entry) {
            return Ok(Err(reason));
        }

        let ours = format!("{}-{}-{key}", self.survey.platform, self.survey.slug);
        if let Some(name) =
            [APP.alias, APP.internal_name].into_iter().find_map(|it| fields.get(it).filter(|it| *it != ours))
        {
            self.draft
                .note(format!("apps.{key}: its network name `{name}`, which adopting changes to `{ours}`"));
        }
        self.variables(&format!("apps.{key}"), &variables, Some(&mut entry));
        self.mounts(key, uuid, &mut entry).await?;
        self.tasks(key, uuid, &is_secret, &mut entry).await?;
        Ok(Ok(entry))
    }

    fn hosts(
        &mut self,
        key: &str,
        fields: &Values<AppKind>,
        port: Option<u16>,
        entry: &mut Entry,
    ) -> Result<(), Reason> {
        let (mut names, mut hosts, mut generated) = (Vec::new(), Vec::new(), Vec::new());
        for domain in fields.list(APP.hosts) {
            let url = Url::parse(&domain).map_err(|_| "one of its domains is not a URL")?;
            let (name, path) =
                (url.host_str().unwrap_or_default().to_owned(), url.path().trim_end_matches('/'));
            let custom = self.draft.custom_hosts.contains_key(&name).then(|| name.clone());
            match self.survey.host(&name).or(custom) {
                None if name.ends_with(".sslip.io") => generated.push(name),
                None => return Err(format!("{name} is outside the org's domain; give its zone with --zone")),
                Some(_) if url.port().is_some_and(|own| Some(own) != port) => {
                    return Err(format!("{name} leads to another port than the app's own"));
                }
                Some(_) if !path.is_empty() && !fields.has(APP.strip_prefix) => {
                    return Err(format!("Coolify strips {path} from its requests, and orgform would not"));
                }
                Some(host) => {
                    hosts.extend(Some(host + path).filter(|host| !hosts.contains(host)));
                    names.push(name);
                }
            }
        }
        let dropped = |name| format!("apps.{key}: the generated domain {name}, which adopting removes");
        self.draft.notes.extend(generated.iter().map(dropped));
        self.draft.hosts.extend(names);
        put(entry, &["hosts"], hosts);
        Ok(())
    }

    /// With no entry, all of them are only listed.
    fn variables(&mut self, owner: &str, variables: &[Variable], mut entry: Option<&mut Entry>) {
        let mut left = Vec::new();
        for variable in variables.iter().filter(|variable| !variable.is_twin()) {
            let plain = variable.value.as_deref().filter(|value| is_plain(&variable.key, value));
            let Some((value, entry)) =
                plain.filter(|_| variable.is_shown_once != Some(true)).zip(entry.as_mut())
            else {
                left.push(variable.key.as_str());
                continue;
            };
            put(entry, &["env", &variable.key], (variable.is_runtime != Some(false)).then_some(value));
            put(entry, &["build_env", &variable.key], (variable.is_buildtime == Some(true)).then_some(value));
        }
        left.sort_unstable();
        if !left.is_empty() {
            self.draft.note(format!("{owner}: variables that may be secret: {}", left.join(", ")));
        }
    }

    async fn mounts(&mut self, key: &str, uuid: &str, entry: &mut Entry) -> Result<(), Error> {
        let storages = self.client.storages(&self.memo, Collection::Applications, uuid).await?;
        let mut volumes = Entry::new();
        for volume in &storages.volumes {
            let name = volume.name.as_deref().unwrap_or_default().trim_start_matches(uuid);
            volumes.insert(
                self.survey.key(name, |name| volumes.contains_key(name)),
                volume.mount_path.as_str().into(),
            );
        }
        put(entry, &["volumes"], (!volumes.is_empty()).then_some(volumes));
        let files =
            storages.files.iter().map(|file| format!("apps.{key}: what is mounted at {}", file.mount_path));
        self.draft.notes.extend(files);
        Ok(())
    }

    async fn tasks(
        &mut self,
        key: &str,
        uuid: &str,
        is_secret: &impl Fn(&str) -> bool,
        entry: &mut Entry,
    ) -> Result<(), Error> {
        let mut tasks = Entry::new();
        for task in self.client.get::<Vec<Task>>(&task::path(uuid)).await? {
            let name = self.survey.key(&Mark::without(&task.name), |name| tasks.contains_key(name));
            if !task.enabled || is_secret(&task.command) {
                let why =
                    if task.enabled { "whose command seems to hold a secret" } else { "which is disabled" };
                self.draft.note(format!("apps.{key}: the task `{}`, {why}", task.name));
                continue;
            }
            self.draft.adopt(&TASK, &format!("{key}.{name}"), task.uuid.as_str());
            tasks.insert(name, json!({ "schedule": task.frequency, "command": literal(&task.command) }));
        }
        put(entry, &["tasks"], (!tasks.is_empty()).then_some(tasks));
        Ok(())
    }

    async fn database(&mut self, key: &str, row: &Row) -> Result<Result<Entry, Reason>, Error> {
        let engine = row.engine()?;
        if !ENGINES.contains(&engine.as_str()) {
            return Ok(Err(format!("the engine `{engine}` cannot be declared")));
        }
        let mut entry = Entry::new();
        put(&mut entry, &["engine"], engine);
        put(&mut entry, &["image"], row.image.clone());
        for (field, value) in row.limits::<Limited>().iter() {
            put(&mut entry, &Vec::from_iter(field.split('.')), value.expose().clone());
        }
        for schedule in row.schedules()? {
            // Coolify does not say which S3 storage a schedule has, and a guess could redirect the dumps.
            if entry.contains_key("backup") || schedule.save_s3 || !schedule.enabled {
                self.draft.note(format!("databases.{key}: the backup schedule `{}`", schedule.frequency));
                continue;
            }
            put(&mut entry, &["backup", "schedule"], schedule.frequency.as_str());
            put(&mut entry, &["backup", "keep_days"], schedule.keep_days(None));
            self.draft.adopt(&BACKUP, key, schedule.uuid.as_str());
        }
        Ok(Ok(entry))
    }

    async fn service(&mut self, key: &str, row: &Row) -> Result<Result<Entry, Reason>, Error> {
        let uuid = row.uuid.as_str();
        let service: Service = self.client.get(&Collection::Services.one(uuid)).await?;
        let Some(template) = service.service_type else {
            return Ok(Err("its compose file may hold secrets, so it is not copied".to_owned()));
        };
        if service.connect_to_docker_network == Some(true) {
            return Ok(Err("it is on the shared network, which adopting would take it off".to_owned()));
        }
        let variables: Vec<Variable> = self.client.get(&env::path(Collection::Services, uuid)).await?;
        self.variables(&format!("services.{key}"), &variables, None);
        self.draft.note(format!("services.{key}: its domains"));
        Ok(Ok(Entry::from_iter([("type".to_owned(), template.into())])))
    }
}
