//! One log, read line by line: a file or standard input, plain or gzip.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use indicatif::ProgressBar;
use serde::Serialize;

use super::entry::Entry;
use super::line;
use super::time::Micros;
use crate::output::{Result, printable};

/// The rest of a longer line is passed over, so that a file with no newlines cannot fill the memory.
const LONGEST_LINE: u64 = 1 << 20;
const LONGEST_QUOTE: usize = 160;
const BUFFER_BYTES: usize = 64 << 10;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// A line that could not be replayed.
#[derive(Debug, Serialize)]
pub(in crate::replay) struct SkippedLine {
    pub file: String,
    pub line: u64,
    /// What it lacks.
    pub lacks: &'static str,
    pub text: String,
}

pub(super) struct Log {
    /// The request that [`advance`](Self::advance) came to.
    pub entry: Entry,
    pub skipped: u64,
    pub first_skipped: Option<SkippedLine>,
    /// Set if the file's compression breaks off.
    pub damage: Option<String>,
    name: String,
    reader: BufReader<Box<dyn Read>>,
    line: Vec<u8>,
    scratch: Vec<u8>,
    line_number: u64,
    has_requests: bool,
}

impl Log {
    pub(super) fn open(path: &Path, headers: &[String], progress: &ProgressBar) -> Result<Self> {
        let name =
            if is_standard_input(path) { "standard input".to_owned() } else { printable(&path.to_string_lossy()) };
        let reader = unpacked(path, progress).map_err(|error| format!("{name} cannot be read: {error}"))?;
        Ok(Self {
            entry: Entry::keeping(headers),
            skipped: 0,
            first_skipped: None,
            damage: None,
            name,
            reader: BufReader::with_capacity(BUFFER_BYTES, reader),
            line: Vec::new(),
            scratch: Vec::new(),
            line_number: 0,
            has_requests: false,
        })
    }

    /// Reads up to the next request, and gives its time. `None` is the end of the log.
    pub(super) fn advance(&mut self) -> Result<Option<Micros>> {
        while self.next_line()? {
            let line = self.line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.line).trim_ascii();
            // A file that was truncated under its writer starts with zeros.
            let line = &line[line.iter().position(|&byte| byte != 0).unwrap_or(line.len())..];
            if line.is_empty() {
                continue;
            }
            line::read(line, &mut self.entry, &mut self.scratch);
            let Some(lacks) = self.entry.lack() else {
                self.has_requests = true;
                return Ok(self.entry.time);
            };
            self.skipped += 1;
            self.first_skipped.get_or_insert_with(|| SkippedLine {
                file: self.name.clone(),
                line: self.line_number,
                lacks,
                text: excerpt(line),
            });
        }
        match (&self.first_skipped, self.has_requests) {
            (Some(SkippedLine { file, line, lacks, text }), false) => Err(format!(
                "{file} is in no known format: replay reads common and combined logs, JSON lines and AWS ALB logs, \
                 plain or gzip. Line {line} has no {lacks}: {text}"
            )
            .into()),
            _ => Ok(None),
        }
    }

    fn next_line(&mut self) -> Result<bool> {
        self.line.clear();
        let mut read = (&mut self.reader).take(LONGEST_LINE).read_until(b'\n', &mut self.line);
        if self.line.len() as u64 == LONGEST_LINE && !self.line.ends_with(b"\n") {
            read = self.reader.skip_until(b'\n');
        }
        match read {
            // A log may be copied while it is still being compressed.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                self.damage = Some(format!("{} breaks off after line {}", self.name, self.line_number));
                self.reader = BufReader::new(Box::new(io::empty()));
            }
            Err(error) => return Err(format!("{} cannot be read: {error}", self.name).into()),
            Ok(_) => {}
        }
        self.line_number += 1;
        Ok(!self.line.is_empty())
    }
}

pub(super) fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}

fn unpacked(path: &Path, progress: &ProgressBar) -> io::Result<Box<dyn Read>> {
    let source: Box<dyn Read> =
        if is_standard_input(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let (mut source, mut start) = (progress.wrap_read(source), Vec::new());
    (&mut source).take(GZIP_MAGIC.len() as u64).read_to_end(&mut start)?;
    let is_gzip = start == GZIP_MAGIC;
    let whole = io::Cursor::new(start).chain(source);
    Ok(if is_gzip { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) })
}

/// The start of a line. Queries are left out, as they may hold credentials.
fn excerpt(line: &[u8]) -> String {
    let end = line.iter().take(LONGEST_QUOTE).take_while(|&&byte| byte != b'?').count();
    printable(&String::from_utf8_lossy(&line[..end])) + if end < line.len() { "..." } else { "" }
}
