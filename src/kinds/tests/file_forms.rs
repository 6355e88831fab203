//! Files as people save them, and the limits on them.

use super::*;

const CLEAN: &str = "title: Büro
domain: xn--bcher-kva.example
databases:
  main: { engine: postgres, runtime_role: true }
apps:
  web:
    image: web
    port: 80
    hosts: [app, shop.xn--bcher-kva.example/cart]
    access: { emails: [ann@acme.example] }
    env:
      TEXT: |
        one
        two
";

/// Everything that was decoded, without the places.
fn meaning(folder: &Folder) -> String {
    let project = valid(folder.load(&[]));
    let places = regex::Regex::new(r"orgs/acme\.\w+:\d+:\d+").unwrap();
    places.replace_all(&format!("{:#?}", project.scopes), "").into_owned()
}

#[test]
fn every_form_means_the_same_as_the_clean_file() {
    let crlf = CLEAN.replace('\n', "\r\n");
    let utf16 = |bom: &str, bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("{bom}{crlf}").encode_utf16().flat_map(bytes).collect()
    };
    let json = r#"{"$schema": "s.json", "title": "B\u00fcro", "domain": "bücher.example",
	"databases": {"main": {"engine": "postgres", "runtime_role": true}},
	"apps": {
		"web": {"image": "web", "port": 80, "hosts": ["app", "shop.bücher.example/cart"],
			"access": {"emails": ["ann@acme.example"]}, "env": {"TEXT": "one\ntwo\n"}}}}"#;
    let cased = CLEAN.replace("postgres", "Postgres").replace("[app", "[APP").replace("ann@acme", "Ann@ACME");
    let merged = CLEAN.replace("    image: web\n", "    <<: *base\n");
    let backups = [
        "acme.yaml~",
        ".acme.yaml.swp",
        ".#acme.yaml",
        "#acme.yaml#",
        "acme.yaml.bak",
        "._acme.yaml",
        "README.md",
    ];
    let forms = [
        ("byte-order mark", Folder::acme(format!("\u{feff}{CLEAN}"))),
        ("CRLF", Folder::acme(&crlf)),
        ("UTF-16LE", Folder::acme(utf16("\u{feff}", u16::to_le_bytes))),
        ("UTF-16BE", Folder::acme(utf16("\u{feff}", u16::to_be_bytes))),
        ("document markers", Folder::acme(format!("%YAML 1.2\n---\n{CLEAN}...\n"))),
        ("a marker at the end", Folder::acme(format!("---\n{CLEAN}---\n"))),
        (
            "empty sections",
            Folder::acme(format!("{CLEAN}auth:\ndns:\nworkers: {{}}\nsecrets: ~\nextends:\n")),
        ),
        ("quoted scalars", Folder::acme(CLEAN.replace("80", "'80'").replace("true", "\"True\""))),
        ("letter case", Folder::acme(cased)),
        (
            "trailing dots",
            Folder::acme(CLEAN.replace("kva.example", "kva.example.").replace("cart", "cart/")),
        ),
        ("Unicode", Folder::acme(CLEAN.replace("xn--bcher-kva", "Bücher"))),
        ("merges", Folder::acme(format!("x-base: &base {{ image: web, port: 1 }}\n{merged}"))),
        ("yml", Folder::new().with("orgs/acme.yml", CLEAN)),
        ("JSON", Folder::new().with("orgs/acme.json", json)),
        (
            "backups",
            backups
                .iter()
                .fold(Folder::acme(CLEAN), |folder, name| folder.with(&format!("orgs/{name}"), "[")),
        ),
    ];
    let clean = meaning(&Folder::acme(CLEAN));
    for (name, folder) in &forms {
        assert_eq!(meaning(folder), clean, "{name}");
    }
}

#[test]
fn an_empty_file_is_no_org_and_an_empty_map_is_an_empty_one() {
    let project = Folder::acme("# nothing yet\n").load(&[]).project.unwrap();
    assert_eq!((project.scopes.len(), Vec::from_iter(project.blank)), (1, vec!["acme".parse().unwrap()]));
    assert_eq!(Folder::acme("{}").org().title.value, "nw-acme");
}

#[test]
fn utf16_without_a_mark_is_refused() {
    let bytes = Vec::from_iter("title: Büro\n".encode_utf16().flat_map(u16::to_le_bytes));
    assert!(Folder::acme(bytes).errors().contains("byte-order mark"));
}

#[test]
fn the_cause_of_an_unreadable_file_is_named() {
    let files: [(&str, &[u8]); 14] = [
        ("tabs", b"apps:\n\tweb:\n\t\timage: x\n"),
        ("tabs-later", b"apps:\n  web:\n    image: x\n\tport: 1\n"),
        ("curly", "title: “Acme”\n".as_bytes()),
        ("curly-colon", "title: “Acme: the shop”\n".as_bytes()),
        ("at", b"apps:\n  web:\n    hosts: [@]\n"),
        ("star", b"dns:\n  - name: *\n"),
        ("star-dot", b"dns:\n  - name: *.dev\n"),
        ("reference", b"apps:\n  web:\n    hosts: [${vars.host}]\n"),
        ("reference-map", b"exports: { a: x-${org.slug}, b: c }\n"),
        ("two-documents", b"title: a\n---\ntitle: b\n"),
        ("latin", b"title: B\xfcro\n"),
        ("tag", b"title: !Ref Name\n"),
        ("list", b"- title: a\n"),
        ("unclosed", b"title: \"Acme\n"),
    ];
    let folder = files
        .iter()
        .fold(Folder::new(), |folder, (name, text)| folder.with(&format!("orgs/{name}.yaml"), text));
    insta::assert_snapshot!(folder.errors());
}

#[test]
fn files_that_cannot_be_a_scope_are_refused() {
    let folder = Folder::acme("")
        .with("orgs/acme.yml", "")
        .with("orgs/www.yaml", "")
        .with("orgs/shop-auth.yaml", "")
        .with("orgs/Big_Co.yaml", "")
        .with("orgs/loop.yaml", "extends: ../a.yaml")
        .with("orgs/lost.yaml", "extends: ../b.yml")
        .with("a.yaml", "extends: b.yaml")
        .with("b.yaml", "extends: a.yaml");
    insta::assert_snapshot!(folder.errors());
}

#[test]
fn input_past_a_limit_is_refused() {
    let levels = |line: fn(usize) -> String| (1..40).map(line).collect::<String>();
    let aliases = levels(|n| format!("x-{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9)));
    let vars = levels(|n| format!("  v{n}: {}\n", format!("${{vars.v{}}}", n - 1).repeat(9)));
    let chain = levels(|n| format!("  v{n}: ${{vars.v{}}}\n", n + 1));
    let cases = [
        ("#".repeat(5 << 20), "larger than the limit of 4 MiB"),
        (format!("title: {}", "[".repeat(100_000)), "nested more than 32 levels"),
        (format!("title:\n{}x", "- ".repeat(100_000)), "nested more than 32 levels"),
        (format!("x-0: &a0 text\n{aliases}"), "aliases expand this file past 32 MiB"),
        (format!("vars:\n  v0: text\n{vars}"), "vars expand this scope past 32 MiB"),
        (format!("vars:\n{chain}  v40: end"), "more than 32 levels deep"),
        ("x-a: &a [*a]".to_owned(), "inside the value that it stands for"),
    ];
    for (text, expected) in cases {
        let messages: Vec<_> =
            Folder::acme(text).load(&[]).diagnostics.into_iter().map(|d| d.message).collect();
        assert!(matches!(&messages[..], [only] if only.contains(expected)), "{expected}: {messages:?}");
    }
}
