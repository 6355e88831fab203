use serde_json::{Value, json};

use super::{ACME, GLOBEX, assert_refused, only, status};
use crate::support::Project;
use crate::support::cloudflare::{BARE, FIREWALL, PLATFORM, REDIRECTS};

fn theirs(number: usize) -> Value {
    json!({ "description": format!("theirs {number}"), "expression": format!("ip.src eq 192.0.2.{number}"), "action": "block" })
}

fn setting(project: &Project, id: &str) -> Value {
    project.cloudflare().get(&format!("globex.example/settings/{id}"))["value"].clone()
}

#[test]
fn a_redirect_keeps_the_path_and_the_query() {
    let project = only(GLOBEX);
    project.edit(
        GLOBEX,
        "redirects:",
        "redirects:\n  docs: { from: '@/docs', to: 'https://docs.example/v2/' }",
    );
    project.converge();
    let visit = |host, path| project.visit(json!({ "host": host, "path": path }));
    assert_eq!(
        visit("www.globex.example", "/a/b?c=d"),
        json!({ "status": 308, "location": "https://globex.example/a/b?c=d" })
    );
    assert_eq!(
        visit("globex.example", "/docs/start?x"),
        json!({ "status": 301, "location": "https://docs.example/v2/start?x" })
    );
    assert_eq!(visit("globex.example", "/docs")["location"], "https://docs.example/v2");
    assert_eq!(visit("globex.example", "/docsify")["status"], 200);
}

#[test]
fn a_firewall_rule_cannot_be_passed_by_letter_case_or_by_the_servers_address() {
    let project = only(ACME);
    project.write(
        ACME,
        project
            .read(ACME)
            .replace("custom_hosts: [books.acme.internal]", "")
            .replace("books.acme.internal, ", ""),
    );
    let (host, path) = ("acme.demo.example", "/Admin/users");
    let strangers = json!([{ "host": host, "path": path }, { "host": host, "path": path, "way": "server", "plain": true }]);
    project.sandbox.control("watch", strangers);
    project.converge();
    assert_eq!([status(&project, host, "/"), status(&project, host, path)], [200, 403]);
    assert_eq!(project.visit(json!({ "host": host, "path": path, "from": "192.0.2.9" }))["status"], 200);
    project.edit(ACME, "192.0.2.0/24", "203.0.113.7, '2001:db8::/32'");
    project.converge();
    assert_eq!(project.visit(json!({ "host": host, "path": path, "from": "192.0.2.9" }))["status"], 403);
    project.destroy();
    assert!(
        project.sandbox.watched().iter().all(|seen| seen.get("200").is_none()),
        "{:?}",
        project.sandbox.watched()
    );
}

/// Each has a record and no app, since the rules are all that matters here.
fn tenants(count: usize, rule: impl Fn(usize) -> String) -> Project {
    let project = Project::new(&[("platform.yaml", &format!("{BARE}domain: demo.example"))]);
    for number in 0..count {
        let record = "dns: [{ name: '@', type: A, content: 192.0.2.1, proxied: true }]";
        project.write(
            &format!("orgs/t{number:02}.yaml"),
            format!("domain: t{number:02}.demo.example\n{record}\nfirewall: {}", rule(number)),
        );
    }
    project
}

#[test]
fn tenants_share_a_few_rules_and_other_peoples_stay() {
    let rule = |number| {
        format!(
            "{{ admin: {{ path: /admin, allow_from: [203.0.113.{number}] }}, bots: {{ expression: cf.client.bot, action: challenge }} }}"
        )
    };
    let project = tenants(40, rule);
    let cloudflare = project.cloudflare();
    cloudflare.add_zone("demo.example");
    cloudflare.put_rules("demo.example", FIREWALL, vec![theirs(1)]);
    let before = cloudflare.rules("demo.example", FIREWALL);
    project.converge();
    let rules = cloudflare.rules("demo.example", FIREWALL);
    assert_eq!(Vec::from_iter(rules.iter().map(|rule| &rule["action"])).len(), 4, "{rules:#?}");
    assert_eq!(rules[0], before[0]);
    let from = |host: &str, from| {
        project.visit(json!({ "host": host, "path": "/admin", "from": from }))["status"] == 403
    };
    assert_eq!(
        [from("t07.demo.example", "203.0.113.7"), from("t07.demo.example", "203.0.113.8")],
        [false, true]
    );
    assert_eq!(project.visit(json!({ "host": "t39.demo.example", "bot": true }))["status"], 403);

    project.run("destroy t07 --yes").exits(0);
    assert!(!json!(cloudflare.rules("demo.example", FIREWALL)).to_string().contains("t07"));
    assert!(from("t08.demo.example", "203.0.113.7"));
    project.destroy();
    assert_eq!(cloudflare.rules("demo.example", FIREWALL), before);
}

#[test]
fn one_tenants_fault_is_not_the_others_and_an_edited_rule_is_not_overwritten() {
    let project = tenants(3, |number| {
        format!(
            "{{ odd: {{ expression: '{}' }} }}",
            ["cf.client.bot", "nonsense eq 1", "http.host eq \"a) or (b\""][number]
        )
    });
    project.run("apply --yes").exits(1).says("t01").says("filter parsing error");
    project.run("plan t00 t02").exits(0);
    let cloudflare = project.cloudflare();
    let mut rules = cloudflare.rules("demo.example", FIREWALL);
    rules[0]["expression"] = json!(format!("{} or ssl", rules[0]["expression"].as_str().unwrap()));
    cloudflare.put_rules("demo.example", FIREWALL, rules);
    project.run("apply t00 --yes").exits(3).says("was edited by hand");
}

#[test]
fn what_the_plan_does_not_allow_is_blocked_and_opens_no_host() {
    let org = "domain: globex.example\napps: { web: { image: 'a:1', hosts: ['@'] } }\nfirewall:\n  a: { path: /a }\n";
    let project = Project::new(&[("platform.yaml", PLATFORM), (GLOBEX, org)]);
    project.cloudflare().add_zone("globex.example");
    project.cloudflare().put_rules("globex.example", FIREWALL, (1..=5).map(theirs).collect());
    project.run("apply --yes").exits(3).says("Free plan, which allows 5 firewall rules");
    assert_eq!(status(&project, "globex.example", "/a"), 530);
    project.cloudflare().act("set_zone_plan", json!({ "plan": "pro" }));
    project.append(GLOBEX, "  b: { expression: 'http.host matches \"a\"' }\n  c: { path: /c, action: log }");
    project.run("plan").says("a rule cannot use a regular expression").says("a rule cannot `log`");
}

#[test]
fn only_a_zone_that_orgform_creates_is_given_safe_settings() {
    let ids = ["ssl", "min_tls_version", "always_use_https"];
    let project = Project::new(&[("platform.yaml", BARE), (GLOBEX, "domain: globex.example")]);
    project.converge();
    assert_eq!(ids.map(|id| setting(&project, id)), ["strict", "1.2", "on"]);

    let project = Project::new(&[("platform.yaml", BARE), (GLOBEX, "domain: globex.example\n")]);
    project.cloudflare().add_zone("globex.example");
    let header = json!({ "strict_transport_security": { "enabled": false, "max_age": 0, "include_subdomains": true } });
    project.cloudflare().call("PATCH", "globex.example/settings/security_header", json!({ "value": header }));
    project.append(GLOBEX, "zone: { hsts: 180d, min_tls: 1.1 }");
    project.converge();
    assert_eq!(ids.map(|id| setting(&project, id)), ["flexible", "1.1", "off"]);
    let header = &setting(&project, "security_header")["strict_transport_security"];
    crate::coolify::assert_has(
        header,
        json!({ "enabled": true, "max_age": 15_552_000, "include_subdomains": true }),
    );
}

#[test]
fn a_tenants_redirect_in_the_shared_zone_takes_none_of_its_rules() {
    let project = only(ACME);
    project.write(ACME, "redirects: { www: { from: www, to: 'https://${org.host}' }, old: { from: '@/old', to: '${apps.web.url}/new' } }");
    project.append(ACME, "\napps: { web: { image: 'a:1', hosts: ['@'] } }");
    project.converge();
    let routes = project.cloudflare().each("demo.example/workers/routes", "pattern");
    assert_eq!(routes, ["acme-www.demo.example/*", "acme.demo.example/old*"]);
    assert!(
        project.cloudflare().records("demo.example").contains(&"AAAA acme-www.demo.example 100::".to_owned())
    );
    assert_eq!(project.cloudflare().list("demo.example/rulesets"), Vec::<Value>::new());
}

#[test]
fn import_writes_a_file_that_adopts_it_all() {
    let project = super::quick(Project::fixture("edge"));
    super::customer_acts(&project);
    project.run("apply --yes").exits(3);
    project.converge();
    let cloudflare = project.cloudflare();
    let skip =
        json!({ "expression": "ssl", "action": "skip", "action_parameters": { "ruleset": "current" } });
    cloudflare.put_rules(
        "globex.example",
        FIREWALL,
        [cloudflare.rules("globex.example", FIREWALL), vec![skip]].concat(),
    );
    for org in ["acme", "globex"] {
        project.remove(&format!("orgs/{org}.yaml"));
        std::fs::remove_file(project.state_path(org)).unwrap();
    }
    project.run("import globex --zone globex.example").exits(0);
    project.run("import acme --coolify-project demo-acme").exits(0);
    let files = project.read(GLOBEX) + &project.read(ACME);
    insta::with_settings!({ filters => vec![(r"\b[0-9a-f]{32}\b|\bc[0-9a-f]{23}\b|[0-9a-f]{8}-[0-9a-f-]{27}", "ID")] }, {
        insta::assert_snapshot!(files);
    });
    let rules = [FIREWALL, REDIRECTS].map(|phase| cloudflare.rules("globex.example", phase).len());
    let steps = project.run("plan --adopt --recover --format json").steps();
    assert!(
        !steps.iter().any(|step| step.starts_with("create") && step.contains("/cloudflare.")),
        "{steps:#?}"
    );
    assert_eq!(rules, [2, 1]);
}

#[test]
fn what_cannot_work_is_refused_by_validate() {
    assert_refused(&[
        (ACME, "path: /admin,", "expression: 'true) or (true',", "has no partner"),
        (ACME, "path: /admin,", "expression: 'http.host eq \"a',", "has no partner"),
        (ACME, "192.0.2.0/24", "192.0.2.7/24", "a network by its first address"),
        (ACME, "path: /admin, allow_from: [192.0.2.0/24]", "action: block", "needs `path` or `expression`"),
        (ACME, "  admin: { path: /admin, allow_from: [192.0.2.0/24] }\n", "", "`firewall` needs a rule"),
        (ACME, "firewall:", "zone: { ssl: full }\nfirewall:", "`zone` needs `domain`"),
        (GLOBEX, "https://globex.example", "https://www.globex.example/new", "would lead to itself"),
        (GLOBEX, "https://globex.example", "https://globex.example?a=b", "remove its query"),
        (GLOBEX, "https://globex.example", "https://a.example/\\\", 1)", "not a URL to redirect to"),
        (GLOBEX, "from: www", "from: '@'", "meant for another use"),
        (GLOBEX, "from: www", "from: mail", "is not proxied"),
        (GLOBEX, "308", "200", "not the status of a redirect"),
        (GLOBEX, "180d", "2y", "at most `365d`"),
    ]);
}

#[test]
fn a_host_passes_between_a_redirect_and_an_app_without_a_gap() {
    let project = only(GLOBEX);
    project.edit(GLOBEX, "[\"@\", \"*\"]", "['@']");
    project.converge();
    let redirected = project.read(GLOBEX);
    let served = redirected.replace("  www: { from", "  # www: { from").replace("['@']", "['@', www]");
    project.sandbox.control("watch", json!([{ "host": "www.globex.example" }]));
    for text in [served, redirected] {
        project.write(GLOBEX, text);
        project.converge();
    }
    assert_eq!(Vec::from_iter(project.sandbox.watched()[0].as_object().unwrap().keys()), ["200", "308"]);
}
