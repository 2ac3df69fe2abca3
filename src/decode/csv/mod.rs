//! CSV: records are found and split in place, by the same code in the quick pass and in the full one.

mod sniff;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
pub use sniff::{looks_like_a_header, looks_like_a_table};

use super::limits::{excerpt, unreadable};
use super::rows::{Cutter, Rows, Syntax};
use super::simd;
use super::tape::{Kind, Tape, VALUE_KEY};
use super::window::Window;
use crate::cpu;
use crate::model::{Error, Result};
use crate::spool::Blob;

/// Fewer bytes are not worth a thread.
const LEAST_PART: u64 = 16 << 20;

/// How one file is written.
#[derive(Debug, Default)]
pub struct Dialect {
    delimiter: u8,
    newline: u8,
    /// Whether cells are lined up with spaces, as the header is.
    padded: bool,
    /// The header as it was written, since joined exports repeat it.
    header: Vec<u8>,
    /// Each column's name, and whether the header gave it.
    columns: Vec<(String, bool)>,
}

/// A small file's cells as they were written, for a caller with type rules of its own.
pub struct Grid {
    /// They may be empty, or come twice.
    pub names: Vec<String>,
    /// Each cell's text, and whether it stood in quotes. A row may lack its last cells.
    pub rows: Vec<Vec<(String, bool)>>,
    pub may_have_decimal_commas: bool,
}

/// The records below the header. A large body is looked through in parts, side by side.
pub fn rows(body: &Blob) -> Result<Rows> {
    let (dialect, start) = sniff::dialect(&mut Window::new(body))?;
    let parts = (body.len() / LEAST_PART).clamp(1, cpu::cores() as u64);
    let dialect = Arc::new(dialect);
    let rows = dialect.cut(body, start, parts)?.finish(body, Syntax::Csv(dialect.clone()));
    dialect.check_last_row(body, &rows)?;
    Ok(rows)
}

pub fn grid(text: &str) -> Result<Grid> {
    let body = Bytes::copy_from_slice(text.as_bytes()).into();
    let (mut window, mut rows) = (Window::new(&body), Vec::new());
    let (dialect, start) = sniff::dialect(&mut window)?;
    dialect.records(&mut window, start..body.len(), |place| {
        let (record, mut row) = (&text.as_bytes()[place.start as usize..place.end as usize], Vec::new());
        dialect.cells(record, |_, cell, quoted| {
            let cell = &record[cell];
            row.push((if quoted { unquoted(cell) } else { String::from_utf8_lossy(cell).into() }, quoted));
        })?;
        rows.push(row);
        Ok(())
    })?;
    let may_have_decimal_commas = dialect.cell_kind() == Kind::CommaCell;
    let mut names = Vec::new();
    dialect.split(&dialect.header, |cell, _| names.push(unquoted(&dialect.header[cell]).trim().into()));
    Ok(Grid { names, rows, may_have_decimal_commas })
}

fn unclosed(record: &[u8]) -> Error {
    unreadable(format!("not valid CSV: a quote is never closed in `{}`", excerpt(record)))
}

/// The quote that ends the quoted text which starts at `at`.
#[inline]
fn closing_quote(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at = simd::find(bytes, at, *b"\"")?;
        if bytes.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

impl Dialect {
    pub fn cell_kind(&self) -> Kind {
        if self.delimiter == b';' { Kind::CommaCell } else { Kind::Cell }
    }

    /// Calls `each` with the place of every row that starts in `range`, and gives the start of the next, and the
    /// number of lines whose cells are all empty.
    fn records(
        &self,
        window: &mut Window,
        range: Range<u64>,
        mut each: impl FnMut(Range<u64>) -> Result<()>,
    ) -> Result<(u64, usize)> {
        let (mut at, mut empty_lines, mut blank_lines) = (range.start, 0, 0);
        while at < range.end {
            let (len, is_row) = self.measure(window, at)?;
            if is_row {
                each(at..at + len)?;
                // With one column, a blank line above a row is a line of empty cells.
                empty_lines += std::mem::take(&mut blank_lines);
            } else if self.columns.len() == 1 {
                blank_lines += 1;
            } else {
                let line = window.get(at..at + len)?;
                empty_lines += usize::from(line.contains(&self.delimiter) && line.trim_ascii_end() != self.header);
            }
            at += len + 1;
        }
        Ok((at, empty_lines))
    }

    /// Fails a body that stops in the middle of a row. Some exports leave out the empty cells at the end of a row, but
    /// they do so in their first row too, or end the line.
    fn check_last_row(&self, body: &Blob, rows: &Rows) -> Result<()> {
        let last_byte = body.slice(body.len().saturating_sub(1)..body.len()).bytes()?;
        if rows.is_empty() || last_byte.last() == Some(&self.newline) {
            return Ok(());
        }
        let columns = self.columns.iter().filter(|(_, is_named)| *is_named).count();
        let cells = |record: &[u8]| self.cells(record, |_, _, _| {});
        let (first, last) = (rows.first().blob().bytes()?, rows.last().blob().bytes()?);
        let count = cells(&last)?;
        if count < columns && (rows.len() == 1 || cells(&first)? >= columns) {
            return Err(self.ragged(&last, count).and_fix("if the response was cut off there, run again"));
        }
        Ok(())
    }

    /// The names that the header gives.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.columns.iter().map(|(name, _)| name)
    }

    /// The text of one column in a record, as it was written.
    pub fn member<'a>(&self, record: &'a [u8], name: &str) -> Option<&'a [u8]> {
        let wanted = self.names().position(|column| column == name)?;
        let mut found = None;
        self.cells(record, |column, cell, _| found = found.take().or((column == wanted).then_some(cell))).ok()?;
        record.get(found?)
    }

    /// The same rows again, from a part of a body that holds only whole records.
    pub fn recut(self: &Arc<Self>, part: &Blob) -> Result<Rows> {
        Ok(self.cut(part, 0, 1)?.finish(part, Syntax::Csv(self.clone())))
    }

    /// Each later part starts after a newline, which may turn out to be inside quotes. It is then done again.
    fn cut(&self, body: &Blob, start: u64, parts: u64) -> Result<Cutter> {
        let cut = |range: Range<u64>| {
            let mut cutter = Cutter::default();
            let (next, empty_lines) = self.records(&mut Window::new(body), range, |row| cutter.row(row))?;
            cutter.empty_lines = empty_lines;
            Ok::<_, Error>((cutter, next))
        };
        let mut bounds = vec![start];
        for at in (1..parts).map(|part| start + body.len().saturating_sub(start) / parts * part) {
            let newline = memchr::memchr(self.newline, Window::new(body).from(at, 1)?);
            bounds.extend(newline.map(|found| at + found as u64 + 1));
        }
        bounds.push(body.len());
        std::thread::scope(|scope| {
            let spawn = |range: Range<u64>| std::thread::Builder::new().spawn_scoped(scope, move || cut(range)).ok();
            let later: Vec<_> = bounds[1..].array_windows().map(|&[from, to]| (from..to, spawn(from..to))).collect();
            let (mut all, mut next) = cut(start..bounds[1])?;
            for (range, worker) in later {
                let done = worker.filter(|_| range.start == next).and_then(|worker| worker.join().ok());
                let more;
                (more, next) = done.unwrap_or_else(|| cut(next..range.end))?;
                all.append(more);
            }
            Ok(all)
        })
    }

    /// The length of the first record, without its newline. `all` says that no more bytes will come.
    #[inline]
    fn record_len(&self, bytes: &[u8], all: bool) -> Option<usize> {
        let mut at = 0;
        loop {
            let Some(found) = memchr::memchr2(b'"', self.newline, &bytes[at..]) else {
                return all.then_some(bytes.len());
            };
            at += found;
            if bytes[at] == self.newline {
                return Some(at);
            }
            // A quote in the middle of a cell, as in 5" pipe, is just a character.
            if bytes[..at].iter().rfind(|&&byte| byte != b' ').is_none_or(|&before| before == self.delimiter) {
                at = closing_quote(bytes, at + 1)?;
            }
            at += 1;
        }
    }

    /// The length of the record at `at`, and whether it is a row.
    #[inline]
    fn measure(&self, window: &mut Window, at: u64) -> Result<(u64, bool)> {
        let measure =
            |bytes: &[u8], all| self.record_len(bytes, all).map(|len| (len as u64, self.is_row(&bytes[..len])));
        window.until(at, measure)?.ok_or_else(|| window.from(at, 1).map_or_else(|error| error, unclosed))
    }

    #[inline]
    fn is_row(&self, record: &[u8]) -> bool {
        let blank = record.iter().all(|&byte| byte == self.delimiter || byte.is_ascii_whitespace());
        !blank && (self.columns.len() < 2 || record.trim_ascii_end() != self.header)
    }

    /// Calls `cell` with the place of each cell's text, and whether that stood in quotes.
    #[inline(always)]
    fn split(&self, record: &[u8], mut cell: impl FnMut(Range<usize>, bool)) {
        let record = record.strip_suffix(b"\r").unwrap_or(record);
        let (mut start, mut delimiters) = (0, simd::Marks::new(record, self.delimiter));
        while start <= record.len() {
            let mut first = start;
            while record.get(first) == Some(&b' ') {
                first += 1;
            }
            let quote = if record.get(first) == Some(&b'"') { closing_quote(record, first + 1) } else { None };
            let end = delimiters.from(quote.unwrap_or(start)).unwrap_or(record.len());
            let (text, quoted) = match quote {
                Some(quote) if record[quote + 1..end].trim_ascii().is_empty() => (first + 1..quote, true),
                _ if self.padded || first == end => (first..first + record[first..end].trim_ascii_end().len(), false),
                _ => (start..end, false),
            };
            cell(text, quoted);
            start = end + 1;
        }
    }

    /// Like `split`, with each cell's column, for a row that must fit the header. Gives the number of cells.
    #[inline(always)]
    fn cells(&self, record: &[u8], mut cell: impl FnMut(usize, Range<usize>, bool)) -> Result<usize> {
        let (mut count, mut surplus) = (0, false);
        self.split(record, |text, quoted| {
            if count < self.columns.len() {
                cell(count, text, quoted);
            } else {
                surplus |= !text.is_empty();
            }
            count += 1;
        });
        if surplus { Err(self.ragged(record, count)) } else { Ok(count) }
    }

    /// Adds the records in `source` to the tape, and their places to `rows`.
    pub fn parse(&self, source: &[u8], tape: &mut Tape, rows: &mut Vec<u32>) -> Result<()> {
        let keys: Vec<_> = self.columns.iter().map(|(name, given)| (tape.key(name), *given)).collect();
        let (base, kind, mut at) = (tape.load(source), self.cell_kind(), 0);
        while let Some(rest) = source.get(at..) {
            let record = &rest[..self.record_len(rest, true).ok_or_else(|| unclosed(rest))?];
            if self.is_row(record) {
                let row = tape.open(Kind::Object, VALUE_KEY);
                let count = self.cells(record, |column, cell, quoted| match keys[column] {
                    // A separator at the end of every line makes no column.
                    (_, false) if cell.is_empty() => {}
                    (key, _) if cell.is_empty() => tape.scalar(Kind::Null, key, 0..0),
                    (key, _) if quoted && record[cell.clone()].contains(&b'"') => {
                        tape.copied(kind, key, unquoted(&record[cell]).as_bytes());
                    }
                    (key, _) => tape.scalar(kind, key, base + at + cell.start..base + at + cell.end),
                })?;
                // Some exports leave out empty cells at the end, but a lone cell is more likely a footnote.
                if count == 1 && keys.len() > 1 {
                    return Err(self.ragged(record, count));
                }
                keys.iter()
                    .skip(count)
                    .filter(|(_, given)| *given)
                    .for_each(|&(key, _)| tape.scalar(Kind::Null, key, 0..0));
                tape.close(row);
                rows.push(row);
            }
            at += record.len() + 1;
        }
        Ok(())
    }

    fn ragged(&self, record: &[u8], count: usize) -> Error {
        let (header, columns, line) = (excerpt(&self.header), self.columns.len(), excerpt(record));
        Error::new(format!(
            "the CSV is ambiguous: its header `{header}` has {columns} columns, but `{line}` has {count}"
        ))
        .fix("export it with quotes around cells that hold the separator, and with nothing below the rows")
    }
}

fn unquoted(text: &[u8]) -> String {
    String::from_utf8_lossy(text).replace("\"\"", "\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_that_start_inside_quotes_change_nothing() {
        let text = format!("id,note\n{}", (0..200).map(|id| format!("{id},\"a\n\"\"b,\n\"\n")).collect::<String>());
        let body = Bytes::from(text).into();
        for parts in 1..12 {
            let (dialect, start) = sniff::dialect(&mut Window::new(&body)).unwrap();
            let rows = dialect.cut(&body, start, parts).unwrap().finish(&body, Syntax::Csv(dialect.into()));
            let wanted: Vec<_> = (0..200).map(|id| serde_json::json!({"id": id, "note": "a\n\"b,\n"})).collect();
            assert_eq!(
                (rows.values(true).unwrap(), rows.last().values(true).unwrap()),
                (wanted.clone(), wanted[199..].into())
            );
        }
    }
}
