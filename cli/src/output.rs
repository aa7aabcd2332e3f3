//! What the command prints: text for people, or JSON.

use std::error::Error;
use std::io::{self, Write};
use std::time::Duration;

use serde::Serialize;

pub(crate) type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The answer of a subcommand. Its JSON is what it serializes to.
pub(crate) trait Printed: Serialize {
    fn text(&self) -> String;

    /// They go to stderr, so that they are seen when the answer is saved to a file.
    fn warnings(&self) -> &[String] {
        &[]
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Text,
    Json,
}

impl Format {
    pub(crate) fn print(self, answer: &impl Printed) -> Result<()> {
        match self {
            Self::Text => write(&answer.text())?,
            Self::Json => write(&(serde_json::to_string_pretty(answer)? + "\n"))?,
        }
        for warning in answer.warnings() {
            let _ = writeln!(io::stderr(), "warning: {}", printable(warning));
        }
        Ok(())
    }

    pub(crate) fn complain(self, error: &impl ToString) {
        let message = error.to_string().lines().map(printable).collect::<Vec<_>>().join("\n");
        let _ = match self {
            Self::Text => writeln!(io::stderr(), "ratewell: {message}"),
            Self::Json => writeln!(io::stderr(), "{}", serde_json::json!({ "error": message })),
        };
    }
}

pub(crate) fn write(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        // A closed pipe is the reader's choice, and no failure.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// A column that is empty in every row is left out.
pub(crate) fn table<const N: usize>(titles: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.collect();
    let is_shown = |column: &usize| rows.is_empty() || rows.iter().any(|row| !row[*column].is_empty());
    let columns: Vec<_> = (0..N).filter(is_shown).collect();
    let mut writer = tabwriter::TabWriter::new(Vec::new());
    for row in [&titles.map(str::to_owned)].into_iter().chain(&rows) {
        let cells: Vec<_> = columns.iter().map(|&column| printable(&row[column])).collect();
        let _ = writeln!(writer, "{}", cells.join("\t"));
    }
    let text = writer.into_inner().unwrap_or_default();
    String::from_utf8_lossy(&text).lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

/// `text` without the characters that a terminal would obey: controls, and marks that reorder or break a line.
pub(crate) fn printable(text: &str) -> String {
    let is_obeyed = |c: char| {
        c.is_control()
            || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace(is_obeyed, "\u{fffd}")
}

/// `1,234,567`.
pub(crate) fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 client`, or `2,000 clients`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// Rounded up, so that a wait is never shown as over.
pub(crate) fn whole_seconds(span: Duration) -> String {
    format!("{}s", span.as_secs_f64().ceil())
}
