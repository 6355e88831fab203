use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};

use super::*;

#[test]
fn a_secret_is_masked_within_other_text_in_base64() {
    remember("an ??? encoded >>> secret");
    for before in ["KEY=", "TOKEN=", "NAME="] {
        let text = format!("{before}an ??? encoded >>> secret\nPORT=80");
        for encoded in [STANDARD_NO_PAD.encode(&text), URL_SAFE_NO_PAD.encode(&text)] {
            let shown = scrub(&encoded).replace(MASK, "");
            assert!(shown.len() <= encoded.len() - 28, "{shown}");
        }
    }
}

#[test]
fn a_secret_is_masked_however_a_vendor_quotes_it() {
    remember("tw/o \"lines\" of a secret\nand its second line");
    for quoted in [
        "tw/o \"lines\" of a secret\nand its second line",
        r#"tw\/o \"lines\" of a secret\nand its second line"#,
        "tw%2Fo+%22lines%22+of+a+secret%0Aand+its+second+line",
        "and its second line",
        "tw/o \"lines\" of a sec",
    ] {
        assert_eq!(scrub(&format!("got <{quoted}>")), "got <[redacted]>");
    }
}

#[test]
fn escapes_of_any_kind_and_depth_are_seen_through() {
    remember("p<é&😀 w'rd/+9x");
    let wrapped = STANDARD.encode(r#"p<\u00e9&\ud83d\ude00 w'rd\/+9x"#);
    for quoted in [
        r"p\u003c\u00e9\u0026\ud83d\ude00 w\u0027rd/\u002b9x",
        r"\u0070\u003C\u00E9&\uD83D\uDE00 w'rd\/+9\u0078",
        r"p\\u003c\\\\u00e9&😀 w'rd\\\/+9x",
        r"p<\u{e9}&\U0001f600 w\'rd/+9x",
        r"p<\xc3\xa9&\360\237\230\200 w'\''rd/+9x",
        r"p<\xe9&?? w'rd/+9x".replace("??", "\u{fffd}").as_str(),
        "p%3c%C3%a9%26%F0%9F%98%80+w%27rd/%2B9x",
        "p%253C%25C3%25A9%2526😀%2520w'rd%252F%252B9x",
        "p&lt;&#233;&amp;&#x1F600; w&#039;rd&sol;&plus;9x",
        "p&amp;lt;&eacute;&amp;amp;😀 w&apos;rd/+9x",
        r"p\u0026lt;%5Cu00e9\u0026amp;😀 w'rd/+9x",
        &hex::encode_upper("p<é&😀 w'rd/+9x"),
        &STANDARD_NO_PAD.encode("p<é&😀 w'rd/+9x").replace('/', "\\/").replace('+', "%2B"),
        wrapped.trim_end_matches('='),
    ] {
        assert_eq!(scrub(&format!("got \\n<{quoted}> 5%")), "got \\n<[redacted]> 5%", "{quoted}");
    }
}

#[test]
fn a_secret_that_looks_escaped_itself_is_masked() {
    remember(r#"50%41&amp;\n"raw\"#);
    assert_eq!(scrub(r#"<50%41&amp;\n"raw\>"#), "<[redacted]>");
    assert_eq!(scrub(r#"<50%41\u0026amp;\\n\"raw\\>"#), "<[redacted]>");
}

#[test]
fn a_secret_is_masked_where_either_end_is_cut_off() {
    remember("0f1e2d3c<4b5a6978>8796a5b4c3");
    assert_eq!(scrub(r"0f1e2d3c\u003c4b5a6978..."), "[redacted]...");
    assert_eq!(scrub(r"...5a6978\u003e8796a5b4c3"), "...[redacted]");
    let long = format!("{}0f1e2d3c%3C4b5a6978%3E8796a5b4c3", ".".repeat(396));
    assert!(excerpt(&long).ends_with("[red"));
}

#[test]
fn a_value_holds_a_secret_only_if_all_of_it_is_there() {
    ["s3/cr3t-of-a-stack", "wxyz", "redis://the-only-part-that-counts@host:6379/0"]
        .into_iter()
        .for_each(remember);
    let encoded = STANDARD.encode("user:s3/cr3t-of-a-stack");
    for text in ["db://u:s3%2Fcr3t-of-a-stack@h", &encoded, "u:wxyz@h", "the-only-part-that-counts"] {
        assert!(holds_secret(text), "{text}");
    }
    for text in ["s3/cr3t-of-a-st", "vwxyz", "wxyz0", "host:6379/0", ""] {
        assert!(!holds_secret(text), "{text}");
    }
}
