//! Text as editors and shells save it.

/// Decodes UTF-8, or UTF-16 that has a byte-order mark, and makes every line end `\n`.
pub fn normalised_text(bytes: &[u8]) -> Option<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed && !text.contains('\0')).then(|| text.replace("\r\n", "\n").replace('\r', "\n"))
}
