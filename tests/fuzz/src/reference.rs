//! The parser of `${…}` on its own, which is far quicker than reaching it through a file.

#[path = "../../../src/declaration/node.rs"]
mod node;
#[path = "../../../src/declaration/text.rs"]
mod text;

use std::sync::Arc;

use crate::model::{SourceFile, Span};
use text::{Part, Text};

/// A string that is accepted reads the same once it is written out again, an escaped one is literal, and every
/// reference and error points at an opening.
pub fn round_trip(bytes: &[u8]) {
    let Ok(text) = str::from_utf8(bytes) else { return };
    let escape = |text: &str| text.replace("${", "$${");
    let read = |text: &str| {
        let source = SourceFile { name: "a".into(), path: "a".into(), text: text.into() };
        let parsed = Text::parse(text, &Span::new(&Arc::new(source), 0..text.len()));
        for error in parsed.as_ref().err().into_iter().flatten() {
            assert!(error.span.as_ref().unwrap().text().starts_with("${"), "{error:?}");
        }
        let written = |part: &Part| match part {
            Part::Literal(literal) => escape(literal),
            Part::Reference(reference) => {
                assert_eq!(reference.span.text().replace(char::is_whitespace, ""), reference.to_string());
                reference.to_string()
            }
        };
        Some(parsed.ok()?.parts.iter().map(written).collect::<String>())
    };
    assert_eq!(read(&escape(text)), Some(escape(text)));
    if let Some(written) = read(text) {
        assert_eq!(read(&written), Some(written));
    }
}

/// Enough of the decoder for `text` to compile.
mod decode {
    use super::node::Node;

    pub struct Context;

    impl Context {
        pub fn mismatch<T>(&mut self, _: &Node, _: &str) -> Option<T> {
            None
        }

        pub fn error(&mut self, _: &crate::model::Span, _: &str, _: &str) {}
    }

    pub trait Decode: Sized {
        fn decode(_: &Node, _: &mut Context) -> Option<Self> {
            None
        }
    }

    impl<T> Decode for Vec<T> {}

    macro_rules! schema_as {
        ($($ignored:tt)*) => {};
    }
    pub(super) use schema_as;
}
