//! Each mishap at each write of each phase, followed by one `apply` and, separately, one `destroy`.
//!
//! By default a seeded sample of the reference project's points is run. `ORGFORM_SWEEP` names the
//! fixtures to sweep in full, and `ORGFORM_SWEEP_PART=K/N` takes the Kth of every N points.

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use serde_json::json;

use super::{APPLY, DESTROY, MISHAPS, Mishap, judge};
use crate::life::{commands, migrations};
use crate::support::sweep::{Moment, in_order, quick, try_all};
use crate::support::{Project, Run};

const SAMPLE_PER_PHASE: usize = 2;
const ACME: &str = "orgs/acme.yaml";

struct Phase {
    name: &'static str,
    prepare: fn(&Project),
    command: &'static str,
}

const NORTHWIND: &[Phase] = &[
    Phase { name: "first apply", prepare: |_| (), command: APPLY },
    Phase {
        name: "change",
        prepare: |project| {
            project.edit("orgs/acme.yaml", "port: 3000", "port: 8080");
            project.edit("orgs/acme.yaml", "hosts: [app]", "hosts: [app, www]");
            project.edit("orgs/acme.yaml", "SEARCH_URL: ${platform.apps.search.url}", "REGION: eu");
            project.edit("orgs/acme.yaml", "requests: 100", "requests: 50");
            project.edit("templates/shop.yaml", "Tenant: ${org.slug}", "Tenant: ${org.slug}-eu");
        },
        command: APPLY,
    },
    Phase { name: "rotation of a key", prepare: |_| (), command: "rotate acme keys.search --yes" },
    Phase {
        name: "rotation of a client secret",
        prepare: |_| (),
        command: "rotate acme auth.clients.web --yes",
    },
    Phase { name: "destroy", prepare: |_| (), command: DESTROY },
];

const FULL_PLATFORM: &[Phase] = &[
    Phase { name: "first apply", prepare: |_| (), command: APPLY },
    Phase { name: "second apply", prepare: |_| (), command: APPLY },
    Phase {
        name: "change",
        prepare: |project| {
            project.edit("orgs/initech.yaml", "channel: stable", "channel: beta");
            project.edit("orgs/initech.yaml", "title: Initech", "title: Initech Ltd");
            project.edit("orgs/initech.yaml", "192.0.2.10", "192.0.2.11");
            project.edit(
                "orgs/initech.yaml",
                "cache: { engine: redis }",
                "cache: { engine: redis, image: \"redis:7.4\" }",
            );
            project.edit("orgs/initech.yaml", "tag: \"1.2\"", "tag: \"1.3\"");
        },
        command: APPLY,
    },
    Phase { name: "rotation of keys", prepare: |_| (), command: "rotate initech keys.jobs --yes" },
    Phase {
        name: "rotation of a machine token",
        prepare: |_| (),
        command: "rotate initech auth.machines.backend --yes",
    },
    Phase {
        name: "rotation of a bucket token",
        prepare: |_| (),
        command: "rotate initech buckets.uploads --yes",
    },
    Phase { name: "destroy", prepare: |_| (), command: DESTROY },
];

/// The first apply of this project is not swept, but for its job and its login.
const TENANT: &[Phase] = &[
    Phase {
        name: "a first job and login",
        prepare: |project| {
            let whole = project.read(ACME);
            let job = &whole[whole.find("jobs:").unwrap()..whole.find("auth:").unwrap()];
            let without = [job, "    runtime_role: true\n", "    after: [jobs.migrate]\n", "runtime_"];
            project.write(ACME, without.iter().fold(whole.clone(), |text, part| text.replace(part, "")));
            project.converge();
            project.write(ACME, whole);
        },
        command: APPLY,
    },
    Phase { name: "release", prepare: |project| project.edit(ACME, "2.0.0", "2.1.0"), command: APPLY },
    Phase { name: "a job again", prepare: |_| (), command: "run acme jobs.migrate --yes" },
    Phase { name: "restore", prepare: |_| (), command: "restore acme main --yes --allow-data-loss" },
    Phase { name: "rotation of passwords", prepare: |_| (), command: "rotate acme databases.main --yes" },
    Phase {
        name: "rotation of the tunnel's token",
        prepare: |_| (),
        command: "rotate platform tunnel --yes",
    },
    Phase { name: "restart of a database", prepare: |_| (), command: "restart acme main --yes" },
    Phase {
        name: "suspension",
        prepare: |project| project.edit(ACME, "vars:", "lifecycle: suspended\nvars:"),
        command: APPLY,
    },
    Phase { name: "archive", prepare: |project| project.edit(ACME, "suspended", "archived"), command: APPLY },
    Phase { name: "return", prepare: |project| project.edit(ACME, "archived", "active"), command: APPLY },
    Phase {
        name: "rename",
        prepare: |project| {
            let more = "    redirect_from: [acme.demo.example]\nrenamed_from: acme\n";
            project.write("orgs/apex.yaml", project.read(ACME) + more);
            project.remove(ACME);
        },
        command: APPLY,
    },
    Phase {
        name: "rename taken back",
        prepare: |project| {
            let renamed = project.read("orgs/apex.yaml");
            project.write(
                ACME,
                renamed.split("    redirect_from").next().unwrap().to_owned() + "renamed_from: apex\n",
            );
            project.remove("orgs/apex.yaml");
        },
        command: APPLY,
    },
    Phase { name: "destroy", prepare: |_| (), command: DESTROY },
];

const SERVERS: &[Phase] = &[
    Phase { name: "first apply", prepare: |_| (), command: APPLY },
    Phase { name: "move", prepare: |project| project.append(ACME, "server: fsn-2"), command: APPLY },
    Phase {
        name: "deletion of the old copy",
        prepare: |_| (),
        command: "apply --yes --allow-data-loss=acme/coolify.old_copy/databases.main@fsn-1",
    },
    Phase { name: "destroy", prepare: |_| (), command: DESTROY },
];

const EDGE: &[Phase] = &[
    Phase { name: "first apply", prepare: crate::edge::customer_acts, command: APPLY },
    Phase { name: "second apply", prepare: |_| (), command: APPLY },
    Phase {
        name: "change",
        prepare: |project| {
            project.edit(ACME, "192.0.2.0/24", "203.0.113.0/24");
            project.edit("orgs/globex.yaml", "status: 308", "status: 302");
            project.edit("orgs/globex.yaml", "managed_challenge", "js_challenge");
            project.edit("orgs/globex.yaml", "\"1.3\"", "\"1.2\"");
            project.edit("globex.zone", "3 1 1", "2 1 1");
        },
        command: APPLY,
    },
    Phase { name: "destroy", prepare: |_| (), command: DESTROY },
];

const SIGN_IN: &[Phase] = &[
    Phase { name: "first apply", prepare: |_| (), command: APPLY },
    Phase { name: "invitation", prepare: |_| (), command: "invite acme finance --yes" },
    Phase { name: "rotation of the mail key", prepare: |_| (), command: "rotate platform keys.mail --yes" },
    Phase {
        name: "change",
        prepare: |project| {
            project.edit("platform.yaml", "grant: [reader, writer]", "grant: [reader]");
            project.edit("platform.yaml", "host: smtp.", "host: relay.");
            project.edit(ACME, "#0b6e4f", "#123456");
            project.edit(ACME, "type: oidc\n      issuer: https://id.acme.example/", "type: google");
            project.edit("logo.svg", "r=\"7\"", "r=\"6\"");
            project.edit("metadata.xml", "/sso", "/login");
        },
        command: APPLY,
    },
    Phase {
        name: "suspension",
        prepare: |project| project.append(ACME, "lifecycle: suspended"),
        command: APPLY,
    },
    Phase { name: "return", prepare: |project| project.edit(ACME, "suspended", "active"), command: APPLY },
    Phase {
        name: "removal",
        prepare: |project| project.write(ACME, "title: Acme Inc\nauth: {}"),
        command: APPLY,
    },
    Phase { name: "destroy", prepare: |_| (), command: DESTROY },
];

/// A destroy retains accounts and buckets, which an apply could not then make again. So it is no phase here,
/// though each point is followed by one.
const AWS_ORGANIZATION: &[Phase] = &[
    Phase { name: "first apply", prepare: |_| (), command: APPLY },
    Phase {
        name: "release",
        prepare: |project| {
            project.edit("api/index.mjs", "api 1", "api 2");
            project.edit("stacks/orders/index.mjs", "orders 1", "orders 2");
        },
        command: "apply --code-only --yes",
    },
    Phase { name: "rollback", prepare: |_| (), command: "rollback acme --yes" },
    Phase {
        name: "change",
        prepare: |project| {
            project.edit("platform.yaml", "${stacks.units.outputs.SecurityAccount}", "'210987654321'");
            project.edit("platform.yaml", "root_access: true", "root_access: false");
            project.edit("stacks/keep-logs.yaml", "Id/Logs", "Id/*");
            project.append(ACME, "    notify: ['arn:aws:sns:eu-west-1:123456789012:events']");
            project.append(ACME, "exports: { web: '${images.web.tag}' }");
            project.edit(
                ACME,
                "images:",
                "images:\n  web: { registry: ghcr.io, repository: team/web, build: ../api }",
            );
        },
        command: APPLY,
    },
    Phase {
        name: "import",
        prepare: |project| {
            project.sandbox.control("seed", json!({ "s3_buckets": ["earlier"] }));
            let bucket =
                "{ Type: AWS::S3::Bucket, DeletionPolicy: Retain, Properties: { BucketName: earlier } }";
            project.write("stacks/files.yaml", format!("Resources: {{ Files: {bucket} }}"));
            project.append(
                "platform.yaml",
                "  files: { template: stacks/files.yaml, import: { Files: { BucketName: earlier } } }",
            );
        },
        command: "apply --yes --adopt",
    },
    Phase {
        name: "a queue made again",
        prepare: |_| (),
        command: "drift repair acme --recreate Queue --yes --allow-data-loss",
    },
];

/// A phase as it goes when nothing happens to it.
struct Rehearsal {
    phase: &'static Phase,
    start: Moment,
    writes: usize,
    /// What exists once the phase's files are applied.
    applied: Vec<String>,
    /// How many migrations have run by its end.
    migrations: usize,
    /// How many invitations each person has had by then.
    invites: serde_json::Value,
}

/// A platform that serves its own ZITADEL takes two applies, kill or no kill, and so does a custom host. An old
/// copy is deleted, and an import or a repair finished, only by a command that asks for it.
fn apply(project: &Project, phase: &Phase) -> Run {
    let command = if ["old_copy", "--adopt", "--recreate"].iter().any(|it| phase.command.contains(it)) {
        phase.command
    } else {
        APPLY
    };
    let run = project.run(command);
    let waits = ["the platform itself serves zitadel", "books.acme.internal"]
        .iter()
        .any(|it| run.stdout.contains(it));
    if run.code == 3 && waits { project.run(command) } else { run }
}

fn rehearse(fixture: &str, phases: &'static [Phase]) -> Vec<Rehearsal> {
    let project = quick(Project::fixture(fixture));
    let rehearse = |phase: &'static Phase| {
        (phase.prepare)(&project);
        project.reseed();
        let start = Moment::of(&project);
        let before = project.sandbox.census();
        project.sandbox.clear_requests();
        let run = project.run(&in_order(phase.command));
        assert!(matches!(run.code, 0 | 3), "{}: {}", phase.name, run.all());
        let writes = project.sandbox.writes().len();
        assert!(writes > 0, "{} writes nothing", phase.name);
        let end = Moment::of(&project);
        if run.code == 3 {
            apply(&project, phase).exits(0);
        }
        let applied = if phase.command == DESTROY { before } else { project.sandbox.census() };
        let migrations = migrations(&project).len();
        let invites = project.sandbox.control("zitadel/invites", json!({}));
        end.restore(&project);
        Rehearsal { phase, start, writes, applied, migrations, invites }
    };
    phases.iter().map(rehearse).collect()
}

fn try_point(project: &Project, rehearsal: &Rehearsal, write: usize, mishap: Mishap) -> Result<(), String> {
    rehearsal.start.restore(project);
    let hit = mishap.befall(project, &in_order(rehearsal.phase.command), write);
    let at = format!(
        "{}, {mishap:?} at write {write} ({} {} {})",
        rehearsal.phase.name, hit["method"], hit["path"], hit["action"]
    );
    if hit.is_null() {
        return Err(format!("{at}: the run never got that far"));
    }
    let wreck = Moment::of(project);
    judge(project, &apply(project, rehearsal.phase), &rehearsal.applied, "plan")
        .map_err(|wrong| format!("{at}, then apply: {wrong}"))?;
    // A job that was asked for again need not have begun, and a database that was destroyed needs it again.
    let (ran, wanted) = (migrations(project).len(), rehearsal.migrations);
    if ran > wanted && rehearsal.phase.command != DESTROY || ran < wanted && rehearsal.phase.command == APPLY
    {
        return Err(format!("{at}, then apply: {ran} migrations ran, and not {wanted}"));
    }
    let changed = commands(project).into_iter().rfind(|run| run["env"]["NEW_PASSWORD"].is_string());
    if let Some(run) = changed.filter(|_| rehearsal.phase.name == "rotation of passwords")
        && run["env"]["NEW_PASSWORD"] != project.output("acme", "databases.main.password")
    {
        return Err(format!("{at}, then apply: the database has another password than its users"));
    }
    let invites = project.sandbox.control("zitadel/invites", json!({}));
    if rehearsal.phase.command != DESTROY
        && invites.as_object().unwrap().iter().any(|(to, sent)| {
            sent["invitations"].as_u64() > rehearsal.invites[to]["invitations"].as_u64().max(Some(1))
        })
    {
        return Err(format!("{at}, then apply: someone was invited twice: {invites}"));
    }

    wreck.restore(project);
    let mut zones = project.sandbox.census();
    zones.retain(|line| line.starts_with("zone "));
    judge(project, &project.run(DESTROY), &zones, "plan --destroy")
        .map_err(|wrong| format!("{at}, then destroy: {wrong}"))
}

/// `choose` is given each phase's points.
fn sweep(fixture: &str, mut choose: impl FnMut(&mut Vec<(usize, Mishap)>)) {
    let phases = match fixture {
        "northwind" => NORTHWIND,
        "tenant" => TENANT,
        "servers" => SERVERS,
        "edge" => EDGE,
        "sign-in" => SIGN_IN,
        "aws-organization" => AWS_ORGANIZATION,
        _ => FULL_PLATFORM,
    };
    let rehearsals = rehearse(fixture, phases);
    let mut points = Vec::new();
    for rehearsal in &rehearsals {
        let mut own = (0..rehearsal.writes).flat_map(|write| MISHAPS.map(|mishap| (write, mishap))).collect();
        choose(&mut own);
        println!(
            "{fixture}, {}: {} writes, {} points chosen",
            rehearsal.phase.name,
            rehearsal.writes,
            own.len()
        );
        points.extend(own.into_iter().map(|(write, mishap)| (rehearsal, write, mishap)));
    }
    try_all(
        fixture,
        points,
        || Project::fixture(fixture),
        |project, (rehearsal, write, mishap)| try_point(project, rehearsal, write, mishap),
    );
}

#[test]
fn one_rerun_recovers_from_a_mishap_at_any_write() {
    let Ok(fixtures) = std::env::var("ORGFORM_SWEEP") else {
        let mut random = StdRng::seed_from_u64(1);
        return sweep("northwind", |points| {
            points.shuffle(&mut random);
            points.truncate(SAMPLE_PER_PHASE);
        });
    };
    let part = std::env::var("ORGFORM_SWEEP_PART").unwrap_or("1/1".to_owned());
    let (part, parts) = part.split_once('/').expect("ORGFORM_SWEEP_PART is like 2/3");
    let (part, parts): (usize, usize) = (part.parse().unwrap(), parts.parse().unwrap());
    for fixture in fixtures.split(',') {
        sweep(fixture, |points| *points = points.iter().copied().skip(part - 1).step_by(parts).collect());
    }
}

#[test]
fn one_rerun_recovers_at_any_stage_of_a_tenants_life() {
    let mut random = StdRng::seed_from_u64(1);
    sweep("tenant", |points| {
        points.shuffle(&mut random);
        points.truncate(1);
    });
}

#[test]
fn one_rerun_recovers_at_the_edge_and_in_sign_in() {
    let mut random = StdRng::seed_from_u64(1);
    for fixture in ["edge", "sign-in"] {
        sweep(fixture, |points| {
            points.shuffle(&mut random);
            points.truncate(1);
        });
    }
}

#[test]
fn one_rerun_recovers_in_an_aws_organization() {
    let mut random = StdRng::seed_from_u64(1);
    sweep("aws-organization", |points| {
        points.shuffle(&mut random);
        points.truncate(1);
    });
}
