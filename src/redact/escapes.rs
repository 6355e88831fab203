//! Text with its escapes undone, one layer at a time. An encoder may escape any character in any of
//! several ways, so it is the text that is decoded, and not the secret that is encoded.

use std::borrow::Cow;
use std::ops::Range;

/// How often a text may have been quoted within another.
const DEEPEST: usize = 8;
/// HTML's names for the ASCII characters. Any other name stands for a character outside ASCII.
const ENTITIES: &str = "amp& lt< gt> quot\" apos' sol/ bsol\\ plus+ equals= colon: semi; comma, period. excl! \
    quest? num# dollar$ percnt% ast* commat@ lowbar_ grave` lpar( rpar) lbrack[ rbrack] lsqb[ rsqb] lbrace{ \
    rbrace} lcub{ rcub} vert| verbar| Hat^ Tab\t NewLine\n";

/// One way to read a text, which knows where each of its bytes came from.
#[derive(Clone)]
pub struct Reading<'a> {
    pub bytes: Cow<'a, [u8]>,
    /// `None` for the text as it stands.
    sources: Option<Vec<Range<usize>>>,
}

/// What an escape stands for.
enum Meant {
    Byte(u8),
    Character(char),
    Nothing,
}

impl<'a> Reading<'a> {
    /// The text as it stands, and after each layer of escapes.
    pub fn all(text: &'a str) -> impl Iterator<Item = Self> {
        let first = Self { bytes: text.as_bytes().into(), sources: None };
        std::iter::successors(Some(first), |reading| reading.rewritten(escape)).take(DEEPEST + 1)
    }

    /// The last reading without what does not survive wrapping or a wrong character set: line breaks,
    /// and all that is not ASCII.
    pub fn bare(text: &'a str) -> Option<Self> {
        let fragile = |byte: &&u8| !byte.is_ascii() || b"\r\n".contains(byte);
        Self::all(text).last()?.rewritten(|rest| rest.first().filter(fragile).map(|_| (Meant::Nothing, 1)))
    }

    /// Where these bytes stand in the text.
    pub fn source(&self, range: Range<usize>) -> Range<usize> {
        match self.sources.as_ref().and_then(|sources| sources.get(range.clone())) {
            Some([only]) => only.clone(),
            Some([first, .., last]) => first.start..last.end,
            _ => range,
        }
    }

    /// `None` where the rule applies nowhere.
    fn rewritten(&self, rule: impl Fn(&[u8]) -> Option<(Meant, usize)>) -> Option<Self> {
        let rest = |at: usize| self.bytes.get(at..).unwrap_or_default();
        (0..self.bytes.len()).find_map(|at| rule(rest(at)))?;
        let (mut bytes, mut sources, mut at) = (Vec::new(), Vec::new(), 0);
        while let Some(byte) = self.bytes.get(at) {
            let (meant, length) = rule(rest(at)).unwrap_or((Meant::Byte(*byte), 1));
            match meant {
                Meant::Byte(byte) => bytes.push(byte),
                Meant::Character(character) => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
                Meant::Nothing => {}
            }
            sources.resize(bytes.len(), self.source(at..at + length));
            at += length;
        }
        Some(Self { bytes: bytes.into(), sources: Some(sources) })
    }
}

/// The escape that `text` starts with, and its length.
fn escape(text: &[u8]) -> Option<(Meant, usize)> {
    match text {
        [b'\\', rest @ ..] => backslashed(rest).map(|(meant, length)| (meant, length + 1)),
        [b'%', rest @ ..] => Some((byte(rest.get(..2)?, 16)?, 3)),
        [b'&', rest @ ..] => {
            entity(rest).map(|(character, length)| (Meant::Character(character), length + 2))
        }
        [b'+', ..] => Some((Meant::Byte(b' '), 1)),
        // A shell's way to put a quote between quotes.
        [b'\'', b'\\', b'\'', b'\'', ..] => Some((Meant::Byte(b'\''), 4)),
        _ => None,
    }
}

/// The escapes of JSON, and of the languages in which vendors print strings.
fn backslashed(text: &[u8]) -> Option<(Meant, usize)> {
    let character = |digits: &[u8]| char::from_u32(number(digits, 16)?).map(Meant::Character);
    match text {
        [b'u', b'{', rest @ ..] => {
            let digits = until(rest, b'}')?;
            Some((character(digits)?, digits.len() + 3))
        }
        [b'u', rest @ ..] => {
            let unit = |text: &[u8]| u16::try_from(number(text.get(..4)?, 16)?).ok();
            let second = rest.get(4..)?.strip_prefix(b"\\u").and_then(unit);
            let decoded = char::decode_utf16([unit(rest)?].into_iter().chain(second)).next()?.ok()?;
            Some((Meant::Character(decoded), decoded.len_utf16() * 6 - 1))
        }
        [b'U', rest @ ..] => Some((character(rest.get(..8)?)?, 9)),
        [b'x', rest @ ..] => Some((byte(rest.get(..2)?, 16)?, 3)),
        [b'0'..=b'3', ..] => Some((byte(text.get(..3)?, 8)?, 3)),
        [b'n', ..] => Some((Meant::Byte(b'\n'), 1)),
        [b'r', ..] => Some((Meant::Byte(b'\r'), 1)),
        [b't', ..] => Some((Meant::Byte(b'\t'), 1)),
        [b'b', ..] => Some((Meant::Byte(8), 1)),
        [b'f', ..] => Some((Meant::Byte(12), 1)),
        [other, ..] if other.is_ascii_punctuation() || *other == b' ' => Some((Meant::Byte(*other), 1)),
        _ => None,
    }
}

/// The character, and the length of its name.
fn entity(text: &[u8]) -> Option<(char, usize)> {
    let name = until(text, b';')?;
    let character = match name {
        [b'#', b'x' | b'X', digits @ ..] => char::from_u32(number(digits, 16)?)?,
        [b'#', digits @ ..] => char::from_u32(number(digits, 10)?)?,
        [_, _, ..] if name.iter().all(u8::is_ascii_alphanumeric) => {
            let entries = ENTITIES.split(' ').filter_map(|entry| entry.as_bytes().split_last());
            let known = entries.into_iter().find(|(_, known)| *known == name);
            known.map_or(char::REPLACEMENT_CHARACTER, |(character, _)| char::from(*character))
        }
        _ => return None,
    };
    Some((character, name.len()))
}

fn until(text: &[u8], end: u8) -> Option<&[u8]> {
    const LONGEST_NAME: usize = 32;
    text.get(..text.iter().take(LONGEST_NAME).position(|byte| *byte == end)?)
}

fn byte(digits: &[u8], radix: u32) -> Option<Meant> {
    u8::try_from(number(digits, radix)?).ok().map(Meant::Byte)
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    let digits = str::from_utf8(digits).ok().filter(|digits| !digits.starts_with('+'))?;
    u32::from_str_radix(digits, radix).ok()
}
