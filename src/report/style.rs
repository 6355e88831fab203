//! Colour, width, and text that a terminal must show rather than obey.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};

use crate::model::is_obeyed;
use crate::plan::Action;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const CAREFUL: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const NOTABLE: Style = AnsiColor::Cyan.on_default();

/// The least room that wrapped text is given.
pub const NARROWEST: usize = 20;

/// The stream that this is written to strips the colour where it is not wanted.
pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", clean(&text.to_string()))
}

/// One line, in which whatever would move the cursor or turn the text is spelt out.
pub fn clean(text: &str) -> String {
    text.chars().map(|c| if is_obeyed(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

pub fn of_action(action: Action) -> (char, Style) {
    match action {
        Action::Create => ('+', GOOD),
        Action::Update => ('~', CAREFUL),
        Action::Replace => ('±', BAD),
        Action::Delete => ('-', BAD),
        Action::Adopt | Action::Recover => ('=', NOTABLE),
        Action::Move => ('→', NOTABLE),
        Action::Forget => ('·', DIM),
        Action::Run => ('▶', NOTABLE),
        Action::Deploy => ('↑', NOTABLE),
        Action::Stop => ('■', CAREFUL),
    }
}

/// Such as "1 stack" or "3 stacks".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first `longest` characters, if there are more.
pub fn overlong(text: &str, longest: usize) -> Option<&str> {
    text.char_indices().nth(longest).and_then(|(at, _)| text.get(..at))
}

/// Prose under an indent, wrapped where there is a width. Each line ends in a line break.
pub fn paragraph(text: &str, indent: usize, width: Option<usize>) -> String {
    text.lines().map(|line| hanging(&" ".repeat(indent), &clean(line), indent, width)).collect()
}

/// One clean line after a lead, going on under `indent` where it is wider than `width`. Either may
/// be painted. No word is broken, so that an address or a command can still be copied.
pub fn hanging(lead: &str, text: &str, indent: usize, width: Option<usize>) -> String {
    wrap(lead, text, indent, width, false)
}

/// As [`hanging`], for a value, whose words may be wider than any terminal.
pub fn hanging_value(lead: &str, text: &str, indent: usize, width: Option<usize>) -> String {
    wrap(lead, text, indent, width, true)
}

fn wrap(lead: &str, text: &str, indent: usize, width: Option<usize>, break_words: bool) -> String {
    let Some(width) = width else { return format!("{lead}{text}\n") };
    let margin = " ".repeat(indent);
    let options = textwrap::Options::new(width.max(indent + NARROWEST))
        .initial_indent(lead)
        .subsequent_indent(&margin)
        .break_words(break_words)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(text, options) + "\n"
}

/// Rows in columns, each as wide as its widest cell.
pub fn table(rows: &[Vec<String>]) -> String {
    let cells: Vec<Vec<String>> =
        rows.iter().map(|row| row.iter().map(|cell| clean(cell)).collect()).collect();
    let columns = cells.iter().map(Vec::len).max().unwrap_or(0);
    let widest =
        |column: usize| cells.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    let widths: Vec<usize> = (0..columns).filter_map(widest).collect();
    let line = |row: &Vec<String>| {
        // `format!` panics on a width above 65,535.
        let pad =
            |(cell, width): (&String, &usize)| cell.clone() + &" ".repeat(width + 2 - cell.chars().count());
        row.iter().zip(&widths).map(pad).collect::<String>()
    };
    cells.iter().map(|row| format!("{}\n", line(row).trim_end())).collect()
}
