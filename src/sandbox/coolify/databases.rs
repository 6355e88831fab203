//! Standalone databases.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use serde_json::{Value, json};

use super::containers::Container;
use super::engines::{ENGINES, Engine};
use super::input::{COUNT, Call, Fields, POSITIVE, Rule, decode, nullable, pad, store, strict};
use super::jobs::Work;
use super::replies::{Outcome, answer, done, framework, message};
use super::resources::{COMMON, Kind, LIMITS, PLACEMENT, Resource, addressed, default_limits};
use super::row::{Columns, Row, row};
use super::storages::new_volume;
use super::{Coolify, patterns};
use crate::sandbox::exchange::Reply;
use crate::sandbox::ids::random_text;

const COLUMNS: &[Fields] = &[
    strict("image", Rule::Shaped(patterns::image)),
    strict("is_public", Rule::Boolean),
    nullable("public_port", Rule::Integer(1024, 65535)),
    nullable("public_port_timeout", POSITIVE),
];

const HEALTH: &[Fields] = &[
    strict("health_check_enabled", Rule::Boolean),
    strict("health_check_interval health_check_timeout health_check_retries", POSITIVE),
    strict("health_check_start_period", COUNT),
];

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const INIT_SCRIPTS: &str = "/docker-entrypoint-initdb.d/";
/// The setting that holds the SQL which was run after the first start.
const RUN_BY_HAND: &str = "run_by_hand";

fn url(database: &Resource, engine: Engine, address: &str) -> String {
    let facts = engine.facts();
    let column = |named: Option<(&str, &str)>| named.map(|(column, _)| database.fields.string(column));
    let variable = |key| database.variable(key).map(|variable| variable.string("value")).unwrap_or_default();
    let user = column(facts.user).unwrap_or_else(|| variable("REDIS_USERNAME"));
    let password = facts.passwords.split(' ').next().and_then(|column| database.fields.text(column));
    let password = password.map_or_else(|| variable("REDIS_PASSWORD"), str::to_owned);
    let path = match engine {
        Engine::Mongodb => "?directConnection=true".into(),
        _ => column(facts.database).unwrap_or_else(|| "0".into()),
    };
    let (user, password) = (utf8_percent_encode(&user, ESCAPED), utf8_percent_encode(&password, ESCAPED));
    let named = engine != Engine::Redis || has_users(&database.fields.string("image"));
    let login = if named { format!("{user}:{password}") } else { password.to_string() };
    format!("{}://{login}@{address}/{path}", facts.scheme)
}

/// Coolify compares what follows the first colon with `6.0` as PHP does, to which a word is less than any
/// number, and `6` is less than `6.0`.
fn has_users(image: &str) -> bool {
    let mut parts = image.split(':').nth(1).unwrap_or_default().split(|c: char| !c.is_ascii_digit());
    let mut number = || parts.next().and_then(|part| part.parse::<u64>().ok());
    (number(), number()) >= (Some(6), Some(0))
}

/// The version that Coolify reads in a Postgres image: the first number after any colon.
fn major(image: &str) -> f64 {
    let pattern = Regex::new("(?i):(?:pg)?([0-9]+)").ok();
    pattern.and_then(|pattern| pattern.captures(image)?.get(1)?.as_str().parse().ok()).unwrap_or(0.0)
}

impl Resource {
    /// Takes note of the statements in `sql` that make or drop a login.
    pub fn remember_sql(&mut self, sql: &str) {
        let statements =
            sql.lines().filter(|line| ["CREATE ROLE", "DROP ROLE"].iter().any(|it| line.contains(it)));
        let all = statements.fold(self.settings.string(RUN_BY_HAND), |all, line| format!("{all}\n{line}"));
        self.settings.set(RUN_BY_HAND, all);
    }

    /// The logins that scripts have made in a database. They last as long as its data.
    pub fn logins(&self) -> BTreeSet<String> {
        let Some(first) = &self.first_start else { return BTreeSet::new() };
        let scripts = first.files.iter().filter(|(path, _)| path.starts_with(INIT_SCRIPTS));
        let by_hand = self.settings.text(RUN_BY_HAND);
        let mut logins = BTreeSet::new();
        for line in scripts.map(|(_, script)| script.as_str()).chain(by_hand).flat_map(str::lines) {
            match line.trim().trim_end_matches(';').split(' ').collect::<Vec<_>>()[..] {
                ["CREATE", "ROLE", name, ..] => logins.insert(name.to_owned()),
                ["DROP", "ROLE", name] => logins.remove(name),
                _ => false,
            };
        }
        logins
    }
}

fn urls(database: &Resource, engine: Engine) -> Row {
    let public = database.settings.text("public_address").map(|address| url(database, engine, address));
    let internal = url(database, engine, &format!("{}:{}", database.uuid, engine.facts().port));
    row(json!({ "internal_db_url": internal, "external_db_url": public }))
}

pub fn view(database: &Resource, engine: Engine, call: &Call) -> Row {
    let facts = engine.facts();
    let mut view = database.fields.clone();
    pad(&mut view, COLUMNS);
    pad(&mut view, &facts.rules());
    view.hide("redis_password");
    view.extend(urls(database, engine));
    view.set("database_type", format!("standalone-{}", facts.name));
    call.shown(view, &format!("{} internal_db_url external_db_url init_scripts", facts.passwords))
}

/// The container that a start makes. An engine reads its logins and runs its scripts only while its data
/// directory is empty, so later starts keep those of the first.
pub fn container(database: &mut Resource, engine: Engine) -> Container {
    let facts = engine.facts();
    if engine == Engine::Postgresql {
        // Each start empties the server's folder of init scripts, wherever they came from.
        database.disk.retain(|path, _| !path.contains(INIT_SCRIPTS));
    }
    let mut container = Container::of(database, &database.uuid, database.fields.string("image"));
    let columns = facts.user.into_iter().chain(facts.database).map(|(column, _)| column);
    for column in columns.chain(facts.passwords.split(' ')) {
        let key = column.to_uppercase();
        let first = database.first_start.as_ref().and_then(|first| first.env.get(&key));
        if let Some(current) = database.fields.text(column) {
            container.env.insert(key, first.map_or(current, String::as_str).to_owned());
        }
    }
    if engine == Engine::Postgresql {
        container.log = "LOG:  database system is ready to accept connections\n".to_owned();
    }
    let first = database.first_start.get_or_insert_with(|| container.clone());
    container.init_scripts = first.files.clone();
    container.init_scripts.retain(|path, _| path.starts_with(INIT_SCRIPTS));
    container
}

impl Coolify {
    pub(super) fn named(&mut self, name: &str) -> Result<&mut Resource, String> {
        self.resources
            .values_mut()
            .find(|each| each.name() == name)
            .ok_or(format!("nothing is named `{name}`"))
    }

    fn write_database(&self, database: &mut Resource, engine: Engine, mut input: Row) -> Result<(), Reply> {
        let facts = engine.facts();
        decode(&mut input, facts.conf)?;
        // The model has no such column: the password lives in a variable.
        input.hide("redis_password");
        for rules in [COLUMNS, HEALTH, LIMITS, &facts.rules()] {
            store(&mut database.fields, &input, rules);
        }
        let port = database.fields.get("public_port").and_then(Value::as_u64);
        let ip = &self.instance.server(&database.server)?.ip;
        let address = port.filter(|_| database.fields.flag("is_public")).map(|port| format!("{ip}:{port}"));
        if let Some(address) = &address
            && self
                .resources
                .values()
                .any(|other| other.uuid != database.uuid && other.settings.is("public_address", address))
        {
            return Err(message(400, "Public port already used by another database."));
        }
        database.fields.set("is_public", address.is_some());
        database.settings.set("public_address", address);
        Ok(())
    }

    pub(super) fn create_database(&mut self, call: &Call) -> Outcome {
        let engine = ENGINES.into_iter().find(|engine| engine.facts().name == call.segment(1));
        let engine = engine.ok_or_else(|| framework(404))?;
        let facts = engine.facts();
        let mut input =
            call.input(&[PLACEMENT, COMMON, LIMITS, COLUMNS, &facts.rules()], "project_uuid server_uuid")?;
        let mut database = self.place(Kind::Database(engine), &input, call)?;
        database.fields.extend(default_limits());
        database.fields.extend(row(json!({
            "image": facts.image, "health_check_enabled": true, "health_check_interval": 15,
            "health_check_timeout": 5, "health_check_retries": 5, "health_check_start_period": 5,
        })));
        for (column, default) in facts.user.into_iter().chain(facts.database) {
            database.fields.set(column, default);
        }
        for column in facts.passwords.split(' ') {
            input.entry(column).or_insert_with(|| random_text(64).into());
        }
        if let Some(password) = input.text("redis_password") {
            for (key, value) in [("REDIS_PASSWORD", password), ("REDIS_USERNAME", "default")] {
                database.add_variable(&row(json!({ "key": key, "value": value })));
            }
        }
        if engine == Engine::Postgresql {
            database.fields.set("init_scripts", Value::Null);
        }
        let (uuid, instant) = (database.uuid.clone(), input.flag("instant_deploy"));
        self.write_database(&mut database, engine, input)?;
        let volume = format!("{}-data-{uuid}", facts.name.replace("postgresql", "postgres"));
        let is_new_postgres = engine == Engine::Postgresql && major(&database.fields.string("image")) >= 18.0;
        let mount = if is_new_postgres { "/var/lib/postgresql" } else { facts.data_path };
        database.volumes.push(new_volume(&mut self.ids, &uuid, &volume, mount));
        let mut reply = urls(&database, engine);
        reply.retain(|_, url| !url.is_null());
        reply.set("uuid", uuid.as_str());
        self.save(database);
        if instant {
            self.enqueue(&uuid, Work::Start, call.context);
        }
        answer(201, reply)
    }

    pub(super) fn update_database(&mut self, call: &Call) -> Outcome {
        let mut database = addressed(&mut self.resources, call)?.clone();
        let Kind::Database(engine) = database.kind else { return Err(framework(404)) };
        let input = call.input(&[COMMON, LIMITS, COLUMNS, HEALTH, &engine.facts().rules()], "")?;
        database.describe(&input)?;
        self.write_database(&mut database, engine, input)?;
        self.save(database);
        done("Database updated.")
    }
}
