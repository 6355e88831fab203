use serde_json::json;

use super::{APPLY, ORG, project};
use crate::support::cloudflare::BARE;

const RECORDS: &str = "acme.example/dns_records";

fn org(records: &[impl AsRef<str>]) -> String {
    let lines: String = records.iter().map(|record| format!("  - {{ {} }}\n", record.as_ref())).collect();
    format!("domain: acme.example\ndns:\n{lines}")
}

#[test]
fn no_spelling_of_any_type_leaves_a_diff() {
    let (long, dkim) = ("x".repeat(256), format!("v=DKIM1; p={}", "k".repeat(399)));
    let records = [
        "name: WWW, type: cname, content: Target.Example.",
        "name: alias, type: CNAME, content: '@'",
        "name: bücher, type: CNAME, content: Bücher.example",
        "name: '*', type: A, content: 192.0.2.1, proxied: true, ttl: 300",
        "name: six.acme.example., type: AAAA, content: '2001:0DB8:0000:0000:0000:0000:0000:0001', ttl: 1h",
        "name: '@', type: MX, content: Mail.Acme.Example., priority: 0",
        "name: nomail, type: MX, content: '.', priority: 0",
        "name: _sip._tcp, type: SRV, content: SIP.example., priority: 0, weight: 0, port: 5060",
        "name: _sip._tcp, type: SRV, content: sip.example, priority: 0, weight: 0, port: 5061",
        "name: '@', type: CAA, content: letsencrypt.org, tag: issue",
        "name: '@', type: CAA, content: letsencrypt.org, tag: issuewild, flags: 128",
        "name: sub, type: NS, content: NS1.Example.",
        "name: sub, type: NS, content: ns2.example",
        &format!("name: long, type: TXT, content: {long}"),
        &format!("name: s1._domainkey, type: TXT, content: '{dkim}'"),
        r#"name: quoted, type: TXT, content: '"v=spf1 " "-all"'"#,
        r#"name: odd, type: TXT, content: '"say" \ é'"#,
    ];
    let project = project(BARE, &org(&records));
    project.converge();
    let live = project.cloudflare().records("acme.example").join("\n");
    insta::assert_snapshot!(live.replace(&long[..255], "[255 x]").replace(&dkim[11..166], "[155 k]"));

    project.write(ORG, org(&records.into_iter().rev().collect::<Vec<_>>()));
    project.assert_converged();
    project.destroy();
    assert_eq!(project.cloudflare().records("acme.example"), [""; 0]);
}

#[test]
fn a_first_apply_takes_at_most_four_requests_a_zone_besides_its_three_settings() {
    let records: Vec<_> = (0..150).map(|n| format!("name: h{n}, type: A, content: 192.0.2.{n}")).collect();
    let project = project(BARE, &org(&records));
    project.run(APPLY).exits(0);
    let (settings, others): (Vec<_>, Vec<_>) =
        project.cloudflare().requests().into_iter().partition(|it| it.contains("/settings/"));
    assert!(settings.len() == 3 && others.len() <= 4, "{settings:#?} {others:#?}");
    assert_eq!(project.cloudflare().records("acme.example").len(), 150);
}

#[test]
fn more_changes_than_a_free_batch_holds_are_split() {
    let records = |kind: &str| -> Vec<_> {
        (0..120).map(|n| format!("name: h{n}, type: TXT, content: {kind}")).collect()
    };
    let project = project(BARE, &org(&records("old")));
    project.converge();
    project.write(ORG, org(&records("new")));
    project.converge();
    assert_eq!(project.cloudflare().each(&format!("{RECORDS}?per_page=500"), "content"), ["\"new\""; 120]);
}

#[test]
fn one_refused_record_fails_alone() {
    let records = [
        "name: a, type: A, content: 192.0.2.1",
        "name: b, type: A, content: 10.0.0.1, proxied: true",
        "name: c, type: TXT, content: c",
    ];
    let project = project(BARE, &org(&records));
    let applied = project.run(APPLY).exits(1).says("not allowed for a proxied record");
    assert_eq!(applied.step("acme/cloudflare.dns_record/b.acme.example/A/10.0.0.1")["result"], "failed");
    assert_eq!(project.cloudflare().records("acme.example").len(), 2);
}

#[test]
fn other_peoples_records_block_only_what_they_are_in_the_way_of() {
    let records = [
        "name: www, type: CNAME, content: site.example",
        "name: blog, type: A, content: 192.0.2.1",
        "name: '@', type: TXT, content: 'v=spf1 -all'",
        "name: '@', type: TXT, content: ours",
    ];
    let project = project(BARE, &org(&records));
    let cloudflare = project.cloudflare();
    cloudflare.add_zone("acme.example");
    for (name, kind, content) in [
        ("www", "A", "192.0.2.9"),
        ("blog", "CNAME", "host.example"),
        ("@", "TXT", "v=spf1 -all"),
        ("@", "TXT", "theirs"),
    ] {
        cloudflare.call("POST", RECORDS, json!({"name": name, "type": kind, "content": content, "ttl": 1}));
    }
    let applied = project.run(APPLY).exits(3).says("blog.acme.example has someone else's CNAME record");
    assert_eq!(applied.blocked().len(), 3);
    assert_eq!(cloudflare.records("acme.example").len(), 5);

    project.run("apply --yes --adopt").exits(3);
    project.destroy();
    let left = [
        "CNAME blog.acme.example host.example",
        "CNAME www.acme.example site.example",
        "TXT acme.example \"v=spf1 -all\"",
        "TXT acme.example theirs",
    ];
    assert_eq!(cloudflare.records("acme.example"), left);
}

#[test]
fn an_address_gives_way_to_a_cname_and_back() {
    let addresses =
        org(&["name: www, type: A, content: 192.0.2.1", "name: www, type: AAAA, content: '2001:db8::1'"]);
    let project = project(BARE, &addresses);
    project.converge();
    project.write(ORG, org(&["name: www, type: CNAME, content: site.example"]));
    project.converge();
    assert_eq!(project.cloudflare().records("acme.example"), ["CNAME www.acme.example site.example"]);
    project.write(ORG, addresses);
    project.converge();
    assert_eq!(project.cloudflare().records("acme.example").len(), 2);
}

#[test]
fn content_from_a_reference_follows_its_value_in_place() {
    let record = "name: key, type: TXT, content: 'id=${buckets.files.access_key_id}'";
    let project = project(BARE, &(org(&[record]) + "buckets: { files: {} }\n"));
    project.converge();
    let id = project.cloudflare().each(RECORDS, "id");
    project.run("rotate acme buckets.files --yes").exits(0);
    project.assert_converged();
    let tokens = project.cloudflare().each("tokens", "id");
    assert_eq!(
        project.cloudflare().records("acme.example"),
        [format!("TXT key.acme.example \"id={}\"", tokens.concat())]
    );
    assert_eq!(project.cloudflare().each(RECORDS, "id"), id);
}

#[test]
fn a_ttl_that_the_plan_does_not_allow_is_blocked() {
    let project = project(BARE, &org(&["name: a, type: A, content: 192.0.2.1, ttl: 30"]));
    project.run(APPLY).exits(3).says("no TTL under 60 seconds");
    project.cloudflare().act("set_zone_plan", json!({"plan": "enterprise"}));
    project.converge();
}
