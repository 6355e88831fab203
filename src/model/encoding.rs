//! Text as editors and shells save it.

use std::ops::Range;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

/// Decodes UTF-8, or UTF-16 that has a byte-order mark, and makes every line end `\n`.
pub fn normalised_text(bytes: &[u8]) -> Option<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed && !text.contains('\0')).then(|| text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The bytes with other text in some ranges of their [`normalised_text`], which are in order. The encoding, its
/// mark and the line ends stay.
pub fn edited_text(bytes: &[u8], edits: &[(Range<usize>, String)]) -> Option<Vec<u8>> {
    let (text, encoding, _) = encoding_rs::UTF_8.decode(bytes);
    let mut text = text.into_owned();
    for (range, new) in edits.iter().rev() {
        let pairs = text.match_indices("\r\n").enumerate();
        let dropped = pairs.take_while(|(earlier, (at, _))| at - earlier < range.start).count();
        let range = range.start + dropped..range.end + dropped;
        text.get(range.clone())?;
        text.replace_range(range, new);
    }
    let mut edited = bytes.get(..Encoding::for_bom(bytes).map_or(0, |(_, length)| length))?.to_vec();
    match encoding {
        _ if encoding == UTF_16LE => edited.extend(text.encode_utf16().flat_map(u16::to_le_bytes)),
        _ if encoding == UTF_16BE => edited.extend(text.encode_utf16().flat_map(u16::to_be_bytes)),
        _ => edited.extend(text.bytes()),
    }
    Some(edited)
}
