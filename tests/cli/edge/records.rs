use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde_json::json;

use super::{GLOBEX, assert_refused};
use crate::support::cloudflare::BARE;
use crate::support::{Folder, Project};

const ZONE: &str = "globex.zone";
const DIGEST: &str = "0C72AC70B745AC19998811B131D662C9AC69DBDBE7CB23E5B514B56664C5D3D6";

fn zone_file() -> String {
    format!(
        r#"; exported
$ORIGIN globex.example.
$TTL 1h
@ IN SOA ns1.old.example. hostmaster (
      2026010101 ; serial
      2H 1h ; refresh and retry
      2w 3600 )
@ 172800 NS ns1.old.example.
@ MX 10 mail
  TXT "v=spf1 mx " "-all"
  CAA 0 issue "letsencrypt.org"
  HTTPS 1 . alpn="h3,h2" no-default-alpn ipv4hint=192.0.2.1
mail 300 IN A 192.0.2.25
mail 300 IN A 192.0.2.25
WWW 1 IN CNAME globex.example. ; cf_tags=cf-proxied:true
* IN 1h30m A 192.0.2.80
price TXT "costs ${{cents}}; \"really\""
_sip._tcp SRV 1 2 5060 sip.other.example.
_dns SVCB 1 Doh.Globex.Example. port=853
_25._tcp.mail TLSA 3 1 1 {DIGEST}
mail SSHFP 4 2 {DIGEST}
25 PTR mail
shop CNAME @
menu TXT "café"
menu MX 5 @
sip NAPTR 100 10 "U" "E2U+sip" "!^(.*)$!sip:\\1@globex.example!" .
$ORIGIN lab.globex.example.
@ DS 2371 13 2 {DIGEST}
@ 172800 NS ns1.lab.example."#
    )
}

fn files(zone: &str) -> Folder {
    Folder::new(&[
        ("platform.yaml", BARE),
        (GLOBEX, "domain: globex.example\ndns: ../globex.zone\n"),
        (ZONE, zone),
    ])
}

#[test]
fn a_zone_file_as_windows_saves_it_gives_the_same_records_as_its_import() {
    let project = Project::serve(files(&format!("\u{feff}{}", zone_file().replace('\n', "\r\n"))), &[]);
    project.converge();
    let all = project.cloudflare().list("globex.example/dns_records");
    let line = |it: &serde_json::Value| {
        format!(
            "{} {} ttl={} proxied={} {}",
            it["type"],
            it["name"],
            it["ttl"],
            it["proxied"],
            it.get("data").unwrap_or(&it["content"])
        )
    };
    insta::assert_snapshot!(Vec::from_iter(all.iter().map(line)).join("\n"));

    assert_eq!(
        Vec::from_iter(all.iter().filter(|it| it["proxied"] == true).map(|it| &it["name"])),
        ["www.globex.example"]
    );

    project.remove(GLOBEX);
    project.run("import globex --zone globex.example").exits(0);
    let steps = project.plan().steps();
    assert!(steps.iter().all(|step| step.contains("zone_setting")), "{steps:#?}\n{}", project.read(GLOBEX));
}

#[test]
fn records_and_files_mix_and_any_spelling_is_the_same_record() {
    let project = Project::serve(files("mail A 192.0.2.25"), &[]);
    let dns = |content: &str| {
        format!(
            "domain: globex.example\ndns: [../globex.zone, {{ name: '@', type: HTTPS, content: '{content}' }}]"
        )
    };
    project.write(GLOBEX, dns("1 . ipv4hint=192.0.2.1 alpn=h2"));
    project.converge();
    project.write(GLOBEX, dns("1   .  alpn=\"h2\" ipv4hint=\"192.0.2.1\""));
    project.assert_converged();
    let record = &project.cloudflare().list("globex.example/dns_records?type=HTTPS")[0];
    let changed = json!({ "data": { "priority": 2, "target": ".", "value": "" } });
    project.cloudflare().call(
        "PATCH",
        &format!("globex.example/dns_records/{}", record["id"].as_str().unwrap()),
        changed,
    );
    assert_eq!(project.converge().steps().len(), 1);
}

#[test]
fn a_fault_names_its_line() {
    let run = files(
        "a A 192.0.2.1\n; note\nb HINFO x y\nc.other.example. A 192.0.2.2\n$INCLUDE more\nd A 300.1.1.1\n",
    )
    .run("validate");
    insta::assert_snapshot!(run.exits(1).stderr);
    let record = |text: &str| format!("dns: [{text}]");
    assert_refused(&[
        (
            GLOBEX,
            "dns: ../globex.zone",
            &record("{ name: a, type: TLSA, content: '3 1 1 xyz' }"),
            "hexadecimal data",
        ),
        (
            GLOBEX,
            "dns: ../globex.zone",
            &record("{ name: a, type: SSHFP, content: '4 2' }"),
            "hexadecimal fingerprint",
        ),
        (
            GLOBEX,
            "dns: ../globex.zone",
            &record("{ name: '@', type: DS, content: '1 13 2 ab' }"),
            "is not delegated",
        ),
        (GLOBEX, "globex.zone", "globx.zone", "did you mean"),
    ]);
}

#[test]
fn no_damage_to_a_zone_file_is_a_panic() {
    let whole = zone_file();
    let damage = (
        0..whole.len(),
        0..12_usize,
        prop::sample::select(vec![
            "",
            "\"",
            "(",
            ")",
            "\\",
            "\n",
            "$",
            " ",
            "..",
            "é",
            "=",
            ",",
            "99999999999",
        ]),
    );
    let mut runner =
        TestRunner::new_with_rng(Config::with_cases(12), TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    // Each file is read up to its first fault, so one project holds many.
    let check = |damages: Vec<(usize, usize, &str)>| {
        let folder = Folder::new(&[("platform.yaml", BARE)]);
        for (number, (at, length, text)) in damages.into_iter().enumerate() {
            let (at, end) = (whole.floor_char_boundary(at), whole.floor_char_boundary(at + length));
            let rest = &whole[end..];
            folder.write(&format!("{number}.zone"), format!("{}{text}{rest}", &whole[..at]));
            folder.write(
                &format!("orgs/t{number}.yaml"),
                format!("domain: globex.example\ndns: ../{number}.zone"),
            );
        }
        let run = folder.run("validate");
        prop_assert!(run.code == 1 && !run.stderr.contains("panic"), "{}", run.stderr);
        Ok(())
    };
    runner.run(&prop::collection::vec(damage, 100), check).unwrap();
}
