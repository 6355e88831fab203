//! Problems in the user's files, and the places that they point at.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};

/// The text of one file.
pub struct SourceFile {
    /// The path as shown to the user: relative to the project, with `/` between folders.
    pub name: String,
    /// Where the file is on disk.
    pub path: PathBuf,
    pub text: String,
}

/// A range of bytes in a file. The default is nowhere.
#[derive(Clone, Default)]
pub struct Span {
    source: Option<Arc<SourceFile>>,
    range: Range<usize>,
}

impl Span {
    /// The range is clamped to the text and widened to whole characters.
    pub fn new(source: &Arc<SourceFile>, range: Range<usize>) -> Self {
        let start = source.text.floor_char_boundary(range.start);
        let end = source.text.ceil_char_boundary(range.end.max(start).min(source.text.len()));
        Self { source: Some(Arc::clone(source)), range: start..end }
    }

    /// A file as a whole, which is shown by name and without an excerpt.
    pub fn whole_file(source: &Arc<SourceFile>) -> Self {
        Self::new(source, 0..0)
    }

    /// A part of this span, by offsets into [`Span::text`].
    pub fn part(&self, range: Range<usize>) -> Self {
        let base = self.range.start;
        self.source
            .as_ref()
            .map_or_else(Self::default, |s| Self::new(s, base + range.start..base + range.end))
    }

    /// The file's path relative to the project; `None` for nowhere.
    pub fn file(&self) -> Option<&str> {
        self.source.as_ref().map(|source| source.name.as_str())
    }

    /// Where the file is on disk.
    pub fn path(&self) -> Option<&Path> {
        Some(&self.source.as_ref()?.path)
    }

    /// The folder that paths written here are relative to.
    pub fn folder(&self) -> Option<&Path> {
        self.path()?.parent()
    }

    pub fn text(&self) -> &str {
        self.source.as_ref().and_then(|source| source.text.get(self.range.clone())).unwrap_or_default()
    }

    /// A key that sorts spans by file, then by position.
    pub fn position(&self) -> (Option<&str>, usize) {
        (self.file(), self.range.start)
    }

    /// Counted from 1.
    pub fn line(&self) -> usize {
        self.before().matches('\n').count() + 1
    }

    /// Counted from 1, in characters.
    pub fn column(&self) -> usize {
        self.line_before().chars().count() + 1
    }

    fn before(&self) -> &str {
        self.source.as_ref().and_then(|source| source.text.get(..self.range.start)).unwrap_or_default()
    }

    fn line_before(&self) -> &str {
        self.before().rsplit('\n').next().unwrap_or_default()
    }

    /// Only the line on which the span starts, since its neighbours may hold secrets.
    fn excerpt(&self, kind: AnnotationKind, label: Option<&str>) -> Option<Element<'static>> {
        let source = self.source.as_ref()?;
        let path = printable(&source.name);
        if self.range == (0..0) {
            return Some(Origin::path(path).into());
        }
        let rest = source.text.get(self.range.start..)?.split('\n').next()?;
        let (marked, after) = rest.split_at_checked(self.range.len().min(rest.len()))?;
        let (before, marked) = (printable(self.line_before()), printable(marked));
        let annotation = kind.span(before.len()..before.len() + marked.len()).label(label.map(printable));
        let line = format!("{before}{marked}{}", printable(after));
        Some(Snippet::source(line).path(path).line_start(self.line()).annotation(annotation).into())
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        self.file() == other.file() && self.range == other.range
    }
}

impl Eq for Span {}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.file() {
            Some(file) => write!(f, "{file}:{}:{}", self.line(), self.column()),
            None => f.write_str("nowhere"),
        }
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Whether a terminal would act on the character: a control, a line break or a change of direction.
pub fn is_obeyed(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Replaces what a terminal would obey, one character for one, so that columns stay in place.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if is_obeyed(c) && c != '\t' { char::REPLACEMENT_CHARACTER } else { c }).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

/// One problem: what is wrong, where, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    pub hint: Option<String>,
    pub span: Option<Span>,
    /// Other places that take part, each with a label.
    pub related: Vec<(Span, String)>,
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            message: message.into(),
            hint: None,
            span: None,
            related: Vec::new(),
        }
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(message) }
    }

    pub fn at(mut self, span: &Span) -> Self {
        self.span = span.source.is_some().then(|| span.clone());
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Makes the hint a "did you mean" where a candidate is near, and otherwise leaves it.
    pub fn suggest(self, word: &str, candidates: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { hint: suggestion(word, candidates).or(self.hint), ..self }
    }

    pub fn also(mut self, span: &Span, label: impl Into<String>) -> Self {
        self.related.push((span.clone(), label.into()));
        self
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// Sorts by file and line, and keeps the first of each: a mistake in a file that many scopes use comes up
    /// once for each of them.
    pub fn arrange(diagnostics: &mut Vec<Self>) {
        fn identity(diagnostic: &Diagnostic) -> impl Ord {
            (diagnostic.span.as_ref().map(Span::position), &diagnostic.message)
        }
        diagnostics.sort_by(|one, other| identity(one).cmp(&identity(other)));
        diagnostics.dedup_by(|one, other| identity(one) == identity(other));
    }

    /// The message with its excerpts, without a final line break.
    pub fn render(&self, colour: bool) -> String {
        let level = if self.is_error() { Level::ERROR } else { Level::WARNING };
        let related = self
            .related
            .iter()
            .filter_map(|(span, label)| span.excerpt(AnnotationKind::Context, Some(label)));
        let group = Group::with_title(level.primary_title(printable(&self.message)))
            .elements(self.span.as_ref().and_then(|span| span.excerpt(AnnotationKind::Primary, None)))
            .elements(related)
            .elements(self.hint.as_deref().map(|hint| Level::HELP.message(printable(hint))));
        if colour { Renderer::styled() } else { Renderer::plain() }.render(&[group])
    }
}

pub(super) fn suggestion(
    word: &str,
    candidates: impl IntoIterator<Item = impl AsRef<str>>,
) -> Option<String> {
    did_you_mean(word, candidates).map(|near| format!("did you mean `{near}`?"))
}

/// The candidate that `word` is most likely a misspelling of, if any is near enough.
pub fn did_you_mean(word: &str, candidates: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    let word = word.to_lowercase();
    let allowed = (word.chars().count() / 3).clamp(1, 3);
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref().len().abs_diff(word.len()) <= allowed)
        .map(|candidate| (strsim::osa_distance(&word, &candidate.as_ref().to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate.as_ref().to_owned())
}
