//! A handle to rows that are still bytes: where they are, how they are written, and where they can be cut.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

use super::limits::{check_row, unreadable};
use super::tape::{Kind, Node, Tape, VALUE_KEY};
use super::window::Collector;
use super::{body, csv, json, xml};
use crate::model::Result;
use crate::spool::{Blob, Spool};

/// A piece and its tokens fit a core's own cache.
const PIECE_BYTES: u64 = 128 << 10;
const PIECE_ROWS: usize = 32 << 10;

#[derive(Debug, Clone)]
pub(super) enum Syntax {
    /// JSON values between commas. Rows that are arrays take their column names from `header`.
    Json {
        header: Option<Arc<[String]>>,
    },
    /// A JSON value on each line, with strings of this kind.
    Lines(Kind),
    /// Sibling elements, of which those with this name are rows.
    Xml(Arc<str>),
    Csv(Arc<csv::Dialect>),
    /// One row that holds a file of this content type.
    File(Arc<str>),
}

impl Syntax {
    pub const JSON: Syntax = Syntax::Json { header: None };
}

/// A run of whole rows.
#[derive(Debug, Clone, Default)]
struct Piece {
    bytes: Range<u64>,
    count: usize,
}

#[derive(Debug, Clone)]
pub struct Rows {
    blob: Blob,
    count: usize,
    pub(super) syntax: Syntax,
    /// Set where there is more than one.
    pieces: Option<Arc<[Piece]>>,
    first_end: u64,
    last_start: u64,
    /// The size of the body that `blob` keeps in memory.
    held: usize,
    /// Where each row is, unless there are too many to keep that.
    pub(super) bounds: Option<Arc<[Range<u32>]>>,
    /// CSV lines whose cells are all empty. They are no rows, but the server counts them.
    pub(super) empty_lines: usize,
}

impl Default for Rows {
    fn default() -> Rows {
        Cutter::default().finish(&bytes::Bytes::new().into(), Syntax::JSON)
    }
}

impl Rows {
    pub(super) fn one(body: &Blob, bytes: Range<u64>, syntax: Syntax) -> Rows {
        Rows::run(body, &Piece { bytes, count: 1 }, syntax)
    }

    fn run(body: &Blob, piece: &Piece, syntax: Syntax) -> Rows {
        let (blob, held) = (body.slice(piece.bytes.clone()), body.in_memory().map_or(0, |bytes| bytes.len()));
        let (first_end, count) = (blob.len(), piece.count);
        Rows { first_end, last_start: 0, blob, count, syntax, pieces: None, held, bounds: None, empty_lines: 0 }
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The bytes that this handle keeps in memory.
    pub fn memory(&self) -> usize {
        self.held
    }

    pub(crate) fn is_on_disk(&self) -> bool {
        self.blob.is_on_disk()
    }

    /// The same rows with no hold on memory.
    pub fn parked(&self, spool: &Spool) -> Result<Rows> {
        Ok(Rows { blob: self.blob.parked(spool)?, held: 0, ..self.clone() })
    }

    /// Calls `each` for every row with its values in `columns`. A name is a member's, or else a dotted path, which
    /// gives an array where it leads through a list.
    pub fn pick(&self, columns: &[String], each: &mut dyn FnMut(&[Option<Value>])) -> Result<()> {
        let (mut values, mut found) = (Vec::new(), Vec::new());
        self.visit(|row| {
            values.clear();
            values.extend(columns.iter().map(|column| {
                found.clear();
                let listed = row.find(column, &['.', '_'], false, &mut found);
                let mut nodes = found.iter().map(|&at| row.tape.node(at));
                if listed && !found.is_empty() {
                    return Some(nodes.flat_map(Node::items).map(|item| item.to_value(true)).collect());
                }
                nodes.next_back().map(|node| node.to_value(true))
            }));
            each(&values);
        })
    }

    /// The names of the rows' members, in first-seen order.
    pub fn column_names(&self) -> Result<Vec<String>> {
        let (mut names, mut seen) = (Vec::new(), foldhash::HashSet::default());
        self.visit(|row| {
            let members = row.members().map(|(key, _)| row.tape.name(key));
            names.extend(members.filter(|&name| seen.insert(name.clone())).map(|name| name.to_string()));
        })?;
        Ok(names)
    }

    /// The size of the rows as they were sent.
    pub(crate) fn size(&self) -> u64 {
        self.blob.len()
    }

    /// The same rows as runs that are small enough to parse at once.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = Rows> + Send + use<> {
        let rows = self.clone();
        let count = self.pieces.as_ref().map_or(self.count.min(1), |pieces| pieces.len());
        (0..count).map(move |index| match &rows.pieces {
            Some(pieces) => {
                let piece = Rows::run(&rows.blob, &pieces[index], rows.syntax.clone());
                Rows { held: rows.held / count, ..piece }
            }
            None => Rows { bounds: None, ..rows.clone() },
        })
    }

    /// Parks many runs at once. The tiny ones share a write.
    pub(crate) fn park_all<'a>(runs: impl Iterator<Item = &'a mut Rows>, spool: &Spool) -> Result<()> {
        let (small, large): (Vec<_>, Vec<_>) = runs.partition(|rows| rows.held > 0 && rows.size() < 32 << 10);
        for rows in large {
            *rows = rows.parked(spool)?;
        }
        if !small.is_empty() {
            let bytes = small.iter().map(|rows| rows.blob.bytes()).collect::<Result<Vec<_>>>()?;
            let (parked, mut at) = (spool.append(&bytes.concat())?, 0);
            for rows in small {
                (rows.blob, rows.held) = (parked.slice(at..at + rows.size()), 0);
                at += rows.size();
            }
        }
        Ok(())
    }

    /// Parses all of the rows onto the tape, and adds their places to `rows`.
    pub(crate) fn parse(&self, tape: &mut Tape, rows: &mut Vec<u32>) -> Result<()> {
        check_row(self.size())?;
        let (bytes, before) = (self.blob.bytes()?, rows.len());
        match &self.syntax {
            _ if self.is_empty() => {}
            Syntax::Json { header } => {
                json::parse(body::utf8(&bytes)?, true, Kind::String, tape, rows)?;
                if let Some(header) = header {
                    let keys: Vec<_> = header.iter().map(|name| tape.key(name)).collect();
                    rows[before..].iter().for_each(|&row| tape.name_items(row, &keys));
                }
            }
            Syntax::Lines(text) => json::parse(body::utf8(&bytes)?, false, *text, tape, rows)?,
            Syntax::Xml(name) => xml::parse(body::utf8(&bytes)?, name, tape, rows)?,
            Syntax::Csv(dialect) => dialect.parse(body::utf8(&bytes)?.as_bytes(), tape, rows)?,
            Syntax::File(content_type) => {
                let (row, keys) =
                    (tape.open(Kind::Object, VALUE_KEY), ["content_type", "body"].map(|name| tape.key(name)));
                tape.copied(Kind::String, keys[0], content_type.as_bytes());
                tape.copied(Kind::Binary, keys[1], &bytes);
                tape.close(row);
                rows.push(row);
            }
        }
        match rows.len() - before {
            count if count == self.count => Ok(()),
            count => Err(unreadable(format!("malformed: what looks like {} rows parses as {count}", self.count))),
        }
    }

    /// Parses the rows a piece at a time.
    pub(super) fn each_piece(&self, mut each: impl FnMut(&mut Tape, &[u32]) -> Result<()>) -> Result<()> {
        let (mut tape, mut rows) = (Tape::default(), Vec::new());
        for piece in self.pieces() {
            tape.clear();
            rows.clear();
            piece.parse(&mut tape, &mut rows)?;
            each(&mut tape, &rows)?;
        }
        Ok(())
    }

    pub(super) fn visit(&self, mut each: impl FnMut(Node)) -> Result<()> {
        self.each_piece(|tape, rows| {
            rows.iter().for_each(|&row| each(tape.node(row)));
            Ok(())
        })
    }

    /// A copy with only the rows that `keep` says yes to, in their order.
    pub(super) fn filtered(&self, scratch: &std::path::Path, mut keep: impl FnMut(Node) -> bool) -> Result<Rows> {
        let mut lines = Lines::new(scratch);
        self.each_piece(|tape, rows| {
            rows.iter().map(|&row| tape.node(row)).filter(|row| keep(*row)).try_for_each(|row| lines.push(row))
        })?;
        lines.finish(self.text_kind())
    }

    pub(super) fn values(&self, typed: bool) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        self.visit(|row| values.push(row.to_value(typed)))?;
        Ok(values)
    }

    pub(super) fn first(&self) -> Rows {
        Rows::run(&self.blob, &Piece { bytes: 0..self.first_end, count: self.count.min(1) }, self.syntax.clone())
    }

    pub(super) fn last(&self) -> Rows {
        let bytes = self.last_start..self.size();
        Rows::run(&self.blob, &Piece { bytes, count: self.count.min(1) }, self.syntax.clone())
    }

    pub(super) fn blob(&self) -> &Blob {
        &self.blob
    }

    /// The kind that the rows' text has.
    pub(super) fn text_kind(&self) -> Kind {
        match &self.syntax {
            Syntax::Json { .. } | Syntax::File(_) => Kind::String,
            Syntax::Lines(kind) => *kind,
            Syntax::Xml(_) => Kind::Cell,
            Syntax::Csv(dialect) => dialect.cell_kind(),
        }
    }

    /// A huge page is known by its two ends and by where its rows are cut, which saves reading it once more.
    pub(super) fn digest(&self) -> Result<u64> {
        const END: usize = 64;
        let mut hasher = foldhash::quality::FixedState::default().build_hasher();
        let count = self.pieces.as_ref().map_or(1, |pieces| pieces.len());
        for (index, piece) in self.pieces().enumerate() {
            check_row(piece.size())?;
            if index < END || index + END >= count {
                hasher.write(piece.blob.bytes()?.trim_ascii());
            } else {
                hasher.write_u64(piece.size());
            }
        }
        Ok(hasher.finish())
    }
}

/// Rows written out as lines of JSON.
pub(super) struct Lines {
    collector: Collector,
    cutter: Cutter,
    line: Vec<u8>,
}

impl Lines {
    pub fn new(scratch: &std::path::Path) -> Lines {
        Lines { collector: Collector::new(scratch), cutter: Cutter::default(), line: Vec::new() }
    }

    pub fn push(&mut self, row: Node) -> Result<()> {
        self.line.clear();
        row.write_json(&mut self.line);
        self.line.push(b'\n');
        self.cutter.row(self.collector.push(&self.line)?)
    }

    /// `text` is the kind that the rows' strings have.
    pub fn finish(self, text: Kind) -> Result<Rows> {
        Ok(self.cutter.finish(&self.collector.finish()?, Syntax::Lines(text)))
    }
}

/// Is told where each row is, and remembers only enough to cut them into pieces.
#[derive(Default)]
pub(super) struct Cutter {
    full: Vec<Piece>,
    open: Piece,
    first: Range<u64>,
    last_start: u64,
    /// Of the first rows, from the start of the very first.
    bounds: Vec<Range<u32>>,
    pub empty_lines: usize,
}

impl Cutter {
    #[inline]
    pub fn row(&mut self, bytes: Range<u64>) -> Result<()> {
        check_row(bytes.end - bytes.start)?;
        self.row_of_any_size(bytes);
        Ok(())
    }

    #[inline]
    pub fn row_of_any_size(&mut self, bytes: Range<u64>) {
        if self.open.count == 0 {
            (self.first, self.open.bytes.start) = (bytes.clone(), bytes.start);
        } else if bytes.end - self.open.bytes.start > PIECE_BYTES || self.open.count == PIECE_ROWS {
            self.full.push(std::mem::replace(&mut self.open, Piece { bytes: bytes.clone(), count: 0 }));
        }
        (self.last_start, self.open.bytes.end) = (bytes.start, bytes.end);
        self.open.count += 1;
        if self.bounds.len() < PIECE_ROWS
            && let Ok(end) = u32::try_from(bytes.end - self.first.start)
        {
            self.bounds.push((bytes.start - self.first.start) as u32..end);
        }
    }

    /// Adds rows that come after its own.
    pub fn append(&mut self, later: Cutter) {
        let empty_lines = self.empty_lines + later.empty_lines;
        if self.open.count == 0 {
            *self = later;
        } else if later.open.count > 0 {
            self.full.push(std::mem::replace(&mut self.open, later.open));
            self.full.extend(later.full);
            self.last_start = later.last_start;
        }
        self.empty_lines = empty_lines;
    }

    pub fn finish(self, body: &Blob, syntax: Syntax) -> Rows {
        let start = self.first.start;
        let count = self.full.iter().map(|piece| piece.count).sum::<usize>() + self.open.count;
        let shifted = |piece: &Piece| Piece { bytes: piece.bytes.start - start..piece.bytes.end - start, ..*piece };
        Rows {
            pieces: (!self.full.is_empty()).then(|| self.full.iter().chain([&self.open]).map(shifted).collect()),
            first_end: self.first.end - start,
            last_start: self.last_start - start,
            bounds: (self.bounds.len() == count).then(|| self.bounds.into()),
            empty_lines: self.empty_lines,
            ..Rows::run(body, &Piece { bytes: start..self.open.bytes.end, count }, syntax)
        }
    }
}
