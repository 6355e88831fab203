//! Files and variables as people save and paste them.

use age::secrecy::ExposeSecret;

use crate::support::{Folder, Project, Run};

const PLATFORM: &str = "version: 1
name: demo
cloudflare: { account_id: 0123456789abcdef0123456789abcdef, origin_ip: 192.0.2.1 }
coolify: { url: 'https://coolify.demo.example' }
zitadel: { url: 'https://id.demo.example' }
aws: { region: eu-west-1 }
";
const ORG: &str = "title: Büro
domain: xn--bcher-kva.example
auth: { clients: { web: { type: spa, redirect_uris: ['https://in.example/'] } } }
dns: [{ name: docs, type: CNAME, content: pages.example }]
apps:
  web: { image: web, port: 80, hosts: [app.xn--bcher-kva.example] }
services:
  media: { compose: ../parts/compose.yaml }
stacks:
  shop: { template: ../parts/stack.yaml }
workers:
  edge: { main: ../parts/edge.js, compatibility_date: 2026-07-01 }
";
const COMPOSE: &str = "services:\n  media:\n    image: media:1\n    environment: { CITY: Köln, PORT: 80 }\n";
const STACK: &str = "Description: Köln\nResources:\n  Queue:\n    Type: AWS::SQS::Queue\n    Properties: { DelaySeconds: 5 }\n";
const FILES: [(&str, &str); 5] = [
    ("platform.yaml", PLATFORM),
    ("orgs/acme.yaml", ORG),
    ("parts/compose.yaml", COMPOSE),
    ("parts/stack.yaml", STACK),
    ("parts/edge.js", "// Köln\nexport default {};\n"),
];

#[track_caller]
fn digest(plan: Run) -> String {
    plan.exits(2).json()["digest"].as_str().unwrap().to_owned()
}

fn resave(folder: &Folder, save: impl Fn(&str) -> Vec<u8>) {
    FILES.iter().for_each(|(name, text)| folder.write(name, save(text)));
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(bytes).collect()
}

fn anchors_and_merges(folder: &Folder) {
    folder.write(
        "orgs/acme.yaml",
        format!("x-web: &web {{ image: web, port: 1 }}\n{}", ORG.replace("image: web", "<<: *web")),
    );
    folder.write(
        "parts/compose.yaml",
        format!("x-base: &base {{ image: 'media:1' }}\n{}", COMPOSE.replace("image: media:1", "<<: *base")),
    );
    folder.edit(
        "parts/stack.yaml",
        "{ DelaySeconds: 5 }",
        "{ <<: [&slow { DelaySeconds: 9 }, *slow], DelaySeconds: 5 }",
    );
}

fn empty_sections(folder: &Folder) {
    folder.write("orgs/acme.yaml", format!("{ORG}buckets:\nsecrets: {{}}\n"));
    folder.write("parts/compose.yaml", format!("{COMPOSE}volumes:\n"));
    folder.write("parts/stack.yaml", format!("Parameters:\n{STACK}Outputs: {{}}\n"));
}

#[test]
fn every_form_plans_the_same_as_a_clean_file() {
    type Form = (&'static str, fn(&Folder));
    let forms: &[Form] = &[
        ("byte-order mark", |it| resave(it, |text| format!("\u{feff}{text}").into())),
        ("CRLF", |it| resave(it, |text| text.replace('\n', "\r\n").into())),
        ("UTF-16LE", |it| resave(it, |text| utf16(text, u16::to_le_bytes))),
        ("UTF-16BE", |it| resave(it, |text| utf16(text, u16::to_be_bytes))),
        ("document markers", |it| {
            FILES[..4].iter().for_each(|(name, text)| it.write(name, format!("---\n{text}...\n")))
        }),
        ("empty sections", empty_sections),
        ("quoted numbers", |it| {
            it.edit("platform.yaml", "version: 1", "version: '1'");
            it.edit("orgs/acme.yaml", "80", "\"80\"");
            it.edit("parts/stack.yaml", "5", "'5'");
            it.edit("parts/compose.yaml", "80", "'80'");
        }),
        ("letter case", |it| {
            it.write(
                "orgs/acme.yaml",
                ORG.replace("spa", "SPA").replace("CNAME", "cname").replace("app.xn", "App.XN"),
            );
            it.edit("platform.yaml", "coolify.demo", "Coolify.DEMO");
        }),
        ("trailing dots", |it| {
            it.write(
                "orgs/acme.yaml",
                ORG.replace("kva.example", "kva.example.").replace("pages.example", "pages.example."),
            )
        }),
        ("trailing slashes", |it| it.write("platform.yaml", PLATFORM.replace(".example'", ".example/'"))),
        ("Unicode names", |it| it.write("orgs/acme.yaml", ORG.replace("xn--bcher-kva", "Bücher"))),
        ("anchors and merges", anchors_and_merges),
        ("spaces in folder names", |it| {
            it.write("orgs/acme.yaml", ORG.replace("../parts/", "../my parts/"));
            std::fs::rename(it.path().join("parts"), it.path().join("my parts")).unwrap();
        }),
        ("editors' backups", |it| {
            for name in ["acme.yaml~", ".acme.yaml.swp", "#acme.yaml#", "acme.yaml.bak", "._acme.yaml"] {
                it.write(&format!("orgs/{name}"), "[");
            }
        }),
    ];
    let project = Project::new(&FILES);
    let clean = digest(project.plan());
    for (name, form) in forms {
        resave(&project, |text| text.into());
        form(&project);
        assert_eq!(digest(project.plan()), clean, "{name}");
    }
    for (name, from, to) in [
        ("compose.yaml", "media:1", "media:2"),
        ("compose.yaml", "80", "080"),
        ("stack.yaml", "5", "6"),
        ("edge.js", "{}", "[]"),
    ] {
        resave(&project, |text| text.into());
        project.edit(&format!("parts/{name}"), from, to);
        assert_ne!(digest(project.plan()), clean, "a real change to {name}");
    }
}

#[test]
fn a_template_with_what_cloudformation_refuses_is_sent_without_it() {
    let platform = "version: 1\nname: demo\naws: { region: eu-west-1 }\nstacks: { shop: { template: parts/stack.yaml } }";
    for form in [anchors_and_merges, empty_sections] {
        let project = Project::new(&[("platform.yaml", platform), ("parts/stack.yaml", STACK)]);
        form(&project);
        project.remove("orgs");
        project.converge();
        let writes = serde_json::to_string(&project.sandbox.writes()).unwrap();
        assert!(
            writes.contains("DelaySeconds") && !writes.contains("slow") && !writes.contains("Outputs"),
            "{writes}"
        );
    }
}

#[test]
fn a_pasted_token_or_url_plans_the_same() {
    let project = Project::new(&FILES);
    let plan = |after_token: &str, after_url: &str| {
        let mut command = project.folder.command("plan --format json");
        let urls = [
            ("CLOUDFLARE_BASE_URL", "/client/v4"),
            ("COOLIFY_URL", ""),
            ("ZITADEL_URL", ""),
            ("AWS_ENDPOINT_URL", ""),
        ];
        for (name, path) in urls {
            command.env(name, format!("{}{path}{after_url}", project.sandbox.url()));
        }
        for name in [
            "CLOUDFLARE_API_TOKEN",
            "COOLIFY_TOKEN",
            "ZITADEL_TOKEN",
            "AWS_ACCESS_KEY_ID",
            "AWS_SECRET_ACCESS_KEY",
        ] {
            command.env(name, format!("dummy-credential{after_token}"));
        }
        digest(command.output().unwrap().into())
    };
    let clean = plan("", "");
    assert_eq!(plan("\n", ""), clean);
    assert_eq!(plan("\r\n", "/"), clean);
}

#[test]
fn a_sealing_key_opens_state_however_its_file_was_saved() {
    let folder =
        Folder::new(&[("platform.yaml", "version: 1\nname: demo\nsecrets: { a: { generate: 16 } }")]);
    let key = format!("# created today\n{}\n", age::pq::Identity::generate().to_string().expose_secret());
    let run = |args: &str, saved: Vec<u8>| {
        folder.write("key.txt", saved);
        Run::from(folder.command(args).env("ORGFORM_KEY_FILE", "key.txt").output().unwrap()).exits(0)
    };
    run("apply --yes", key.clone().into());
    run("plan", format!("\u{feff}{key}").into());
    run("plan", utf16(&key, u16::to_le_bytes));
}

#[test]
fn every_spelling_of_a_duration_plans_the_same() {
    let project = Project::new(&FILES);
    let plan = |period: &str| {
        let limit = format!("rate_limits: {{ a: {{ path: /, requests: 1, period: {period} }} }}");
        project.write("orgs/acme.yaml", format!("domain: acme.example\n{limit}"));
        project.plan()
    };
    let clean = digest(plan("120s"));
    for spelling in ["2M", "1m 60s", "2 minutes", "PT2M"] {
        assert_eq!(digest(plan(spelling)), clean, "{spelling}");
    }
    for wrong in ["120", "1500ms", "-2m", "60s1m", "1 month"] {
        plan(wrong).exits(1).says("must be a duration");
    }
    project.remove("orgs");
    project.run("apply --yes --wait 1m30S").exits(0);
}

/// So many that several threads read them.
#[test]
fn many_orgs_give_each_error_once_and_in_order() {
    let folder = Folder::new(&[
        ("platform.yaml", PLATFORM),
        ("base.yaml", "stacks: { a: { template: stack.yaml } }\ntitle: ${vars.none}"),
        ("stack.yaml", "Resources: { A: { Type: “T” } }"),
    ]);
    for number in 10..50 {
        folder.write(&format!("orgs/t{number}.yaml"), "extends: ../base.yaml");
    }
    // Each var is as deep as it may be, and so is the chain of them.
    let var = |n| format!("  v{n}: {}'${{vars.v{}}}'{}\n", "[".repeat(29), n + 1, "]".repeat(29));
    folder.write("orgs/t30.yaml", format!("vars:\n{}  v31: end", (0..31).map(var).collect::<String>()));
    folder.write("orgs/t49.yaml", "vars: { late: 1 }\nportect: true");
    let said = folder.run("validate --var late=2").exits(1).all();
    let places = ["has no var `none`", "levels deep", "`portect`", "curly quotes"]
        .map(|text| said.find(text).unwrap());
    assert!(places.is_sorted() && !said.contains("--var"), "{said}");
    for once in ["has no var", "curly quotes"] {
        assert_eq!(said.matches(once).count(), 1, "{said}");
    }
    assert_eq!(
        (said.matches("as read for").count(), said.matches("as read for `t10`").count()),
        (2, 2),
        "{said}"
    );
}

#[test]
fn the_cause_of_a_refusal_is_named() {
    let aliases: String = (1..40).map(|n| format!("x-{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let aliases = format!("x-0: &a0 text\n{aliases}");
    let (nested, large) = ("[".repeat(100_000), "#".repeat(5 << 20));
    let deep = format!("Resources:\n{}x", "- ".repeat(100_000));
    let cases = [
        ("orgs/acme.yaml", "apps:\n\tweb: {}\n", "cannot be indented with tabs"),
        ("parts/compose.yaml", "services:\n\tweb: {}\n", "cannot be indented with tabs"),
        ("parts/stack.yaml", "Resources:\n\tA: {}\n", "tab"),
        ("orgs/acme.yaml", "title: “Acme”\n", "curly quotes do not quote anything"),
        (
            "parts/compose.yaml",
            "services:\n  media:\n    image: media:1\n    command: “serve”\n",
            "curly quotes do not quote anything",
        ),
        (
            "parts/stack.yaml",
            "Resources:\n  A:\n    Type: “AWS::SQS::Queue”\n",
            "curly quotes do not quote anything",
        ),
        ("orgs/acme.yaml", "title:\u{a0}Acme\nprotect: true\n", "a no-break space"),
        ("orgs/acme.yaml", "vars:\n\u{a0}\u{a0}a: b\n", "a no-break space"),
        ("orgs/acme.yaml", "{\0}\0", "UTF-16 with a byte-order mark"),
        ("orgs/acme.yml", "", "acme.yml"),
        ("orgs/acme.yaml", "extends: acme.yaml\n", "cycle"),
        ("orgs/acme.yaml", &large, "larger than the limit of 4 MiB"),
        ("parts/stack.yaml", &large, "limit of 1 MB"),
        ("orgs/acme.yaml", &nested, "nested more than 32 levels"),
        ("parts/compose.yaml", &nested, "nested more than 32 levels"),
        ("parts/stack.yaml", &deep, "nested more than 64 levels"),
        ("parts/stack.yaml", &aliases, "aliases expand this file past 32 MiB"),
        ("orgs/acme.yaml", &aliases, "aliases expand this file past 32 MiB"),
        ("parts/compose.yaml", &aliases, "aliases expand this file past 32 MiB"),
    ];
    for (name, text, cause) in cases {
        let folder = Folder::new(&FILES);
        folder.write(name, text);
        // Another tool's file may mean its curly quotes, so there they get a warning.
        let warns = cause.contains("curly") && name.starts_with("parts/");
        folder.run("validate").exits(if warns { 0 } else { 1 }).says(cause).says(name);
    }
}
