//! Works out from a file's first lines what separates its cells, and which line is the header.

use foldhash::HashSet;

use super::{Dialect, unquoted};
use crate::decode::body;
use crate::decode::limits::excerpt;
use crate::decode::number::Number;
use crate::decode::tape::Kind;
use crate::decode::time::Time;
use crate::decode::window::Window;
use crate::model::{Error, Result, words};

const HEAD: usize = 256 << 10;
const LINES: usize = 50;

/// What one of the first lines looks like with some separator.
struct Line {
    bytes: std::ops::Range<usize>,
    cells: usize,
    /// Cells up to the last that is not empty.
    reach: usize,
    filled: usize,
    /// Cells that hold a number or a time, as the names of columns seldom do.
    values: usize,
    /// Cells that could be the names of columns.
    names: usize,
    is_comment: bool,
    /// Whether it starts with a label such as `Made:`.
    is_labelled: bool,
    /// Whether a space follows each separator.
    is_prose: bool,
    /// Whether a blank line comes next.
    apart: bool,
}

fn lines(head: &[u8], delimiter: u8) -> Vec<Line> {
    let dialect = Dialect { delimiter, newline: newline(head), ..Dialect::default() };
    let (mut lines, mut cells, mut start) = (Vec::<Line>::new(), Vec::new(), 0);
    while lines.len() < LINES && start < head.len() {
        // A quote that is not closed here says nothing of the width, and is for the rows to complain of.
        let Some(len) = dialect.record_len(&head[start..], true) else { break };
        let record = &head[start..start + len];
        cells.clear();
        dialect.split(record, |cell, _| cells.push(record[cell].trim_ascii()));
        let count = |test: fn(&[u8]) -> bool| cells.iter().filter(|cell| test(cell)).count();
        match cells.iter().rposition(|cell| !cell.is_empty()) {
            // Excel reads this line, and shows the file without it.
            _ if start == 0 && record.starts_with(b"sep=") && record.trim_ascii_end().len() <= 5 => {}
            None => lines.last_mut().into_iter().for_each(|last| last.apart = true),
            Some(last) => lines.push(Line {
                bytes: start..start + record.trim_ascii_end().len(),
                cells: cells.len(),
                reach: last + 1,
                filled: count(|cell| !cell.is_empty()),
                values: count(is_value),
                names: count(is_name),
                is_comment: record.starts_with(b"#"),
                is_labelled: matches!(cells[..], [label, text, ..] if label.ends_with(b":") && !text.is_empty() && !text.ends_with(b":")),
                is_prose: cells.len() > 1 && record.split(|&byte| byte == delimiter).skip(1).all(|part| part.starts_with(b" ")),
                apart: false,
            }),
        }
        start += record.len() + 1;
    }
    lines
}

/// Old Mac programs end a line with a carriage return alone.
fn newline(head: &[u8]) -> u8 {
    let mut is_quoted = false;
    let ending = head.iter().position(|byte| {
        is_quoted ^= *byte == b'"';
        !is_quoted && b"\r\n".contains(byte)
    });
    let ending = ending.map(|at| &head[at..]);
    if ending.is_some_and(|ending| !ending.iter().take(3).any(|&byte| byte == b'\n')) { b'\r' } else { b'\n' }
}

fn is_value(cell: &[u8]) -> bool {
    Number::read(cell, Kind::CommaCell).is_some() || Time::parse(cell).is_some()
}

fn is_name(cell: &[u8]) -> bool {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b" _".contains(byte) || !byte.is_ascii();
    cell.first().is_some_and(|first| !first.is_ascii_digit()) && cell.iter().all(is_plain)
}

/// How often the commonest of `widths` comes, and that width. The wider one wins a tie.
fn commonest(widths: impl Iterator<Item = usize> + Clone) -> (usize, usize) {
    widths
        .clone()
        .map(|width| (widths.clone().filter(|&other| other == width).count(), width))
        .max()
        .unwrap_or_default()
}

/// The separator that gives the most lines the same number of cells.
fn separator(head: &[u8]) -> (u8, Vec<Line>) {
    let present = b"|;\t,".iter().filter(|&&delimiter| delimiter == b',' || memchr::memchr(delimiter, head).is_some());
    let readings = present.map(|&delimiter| (delimiter, lines(head, delimiter)));
    let best = readings.max_by_key(|(delimiter, lines)| {
        let (count, width) = commonest(lines.iter().map(|line| line.cells).filter(|&cells| cells > 1));
        // A separator in a few cells of a single column is just text.
        let split = lines.iter().skip_while(|line| line.cells == 1).all(|line| line.cells > 1);
        // So is one in a list of numbers that stands right under its column's name.
        let is_list =
            matches!(&lines[..], [name, first, ..] if name.cells == 1 && !name.apart && first.values == first.filled);
        let splits = (2 * count >= lines.len() || split && count > 1) && !(is_list && b";|".contains(delimiter));
        let fit = if splits { (count, width) } else { (0, 0) };
        (fit, *delimiter == b',' && fit.0 == 0, *delimiter != b',')
    });
    best.unwrap_or_default()
}

/// Whether text that nothing declares as CSV has a header and rows of the same width.
pub fn looks_like_a_table(head: &[u8]) -> bool {
    let (_, lines) = separator(&head[..head.len().min(HEAD)]);
    let (count, width) = commonest(lines.iter().map(|line| line.cells));
    let header_alone = lines.len() == 1 && !head.trim_ascii().contains(&b' ');
    width > 1 && (count > 1 || header_alone)
}

/// Whether a line on its own is several names, and not a sentence.
pub fn looks_like_a_header(line: &[u8]) -> bool {
    separator(line).1.first().is_some_and(|line| line.cells > 1 && !line.is_prose)
}

/// Which line is the header: the first that is about as wide as the rows, and is not a title.
fn header(head: &[u8], lines: &[Line], delimiter: u8) -> Result<usize> {
    let (_, width) = commonest(lines.iter().map(|line| line.reach));
    let widest = lines.iter().map(|line| line.reach).max().unwrap_or(0);
    let width = if width == 1 && lines.iter().all(|line| line.cells == widest) { widest } else { width };
    let is_title = |at: usize| match &lines[at..] {
        [line, next, ..] if line.is_comment && next.is_comment && next.cells < line.cells => true,
        [line, next, ..] if line.is_labelled && (next.is_labelled || next.values == 0) => line.filled < 3,
        [line, rest @ ..] if has_header(rest, width) => {
            line.is_prose && !rest[0].is_prose || line.apart && line.names < width
        }
        _ => false,
    };
    let fits = |line: &Line| line.reach >= width || line.cells >= width && 2 * line.filled > width;
    let at = (0..lines.len()).find(|&at| fits(&lines[at]) && !is_title(at)).unwrap_or(0);
    let Some(rival) = rival(head, lines, at, width, delimiter) else { return Ok(at) };
    let [upper, lower] = [at.min(rival), at.max(rival)].map(|at| excerpt(&head[lines[at].bytes.clone()]));
    Err(Error::new(format!("the CSV is ambiguous: its header could be `{upper}` or `{lower}`"))
        .fix("export it with one header line that names every column, and quotes around cells that hold a separator"))
}

/// Whether the first line has text throughout, where most of the others have some value.
fn has_header(lines: &[Line], width: usize) -> bool {
    let [first, rows @ ..] = lines else { return false };
    let with_values = rows.iter().filter(|row| row.values > 0).count();
    first.values == 0 && first.filled >= width && !first.apart && 2 * with_values > rows.len()
}

/// A line beside the one at `at` that could as well be the header.
fn rival(head: &[u8], lines: &[Line], at: usize, width: usize, delimiter: u8) -> Option<usize> {
    let (line, below) = lines.get(at..)?.split_first()?;
    // `Report,2024` above `id,name`
    if has_header(below, width) && (line.apart || (width, line.values) == (2, 1) && below[0].names > 0) {
        return Some(at + 1);
    }
    let above = lines.get(at.checked_sub(1)?)?;
    let adjoins = !above.apart && !above.is_labelled;
    let is_data = line.values == line.filled || line.values > 0 && adjoins && above.filled > 1;
    let is_short_header =
        above.filled > 1 && above.reach + 1 >= width && above.values == 0 && above.is_prose == line.is_prose;
    // `city` above `Den Haag, NL`, with no values further down to show that this one is different.
    let is_lone_column = above.cells == 1 && above.names == 1 && {
        let is_one_word = !head[above.bytes.clone()].contains(&b' ');
        let may_be_text = line.is_prose || is_one_word && !below.is_empty() && b";|".contains(&delimiter);
        may_be_text && (line.values > 0 || below.iter().all(|row| row.values == 0))
    };
    (is_data || adjoins && (is_short_header || is_lone_column)).then_some(at - 1)
}

/// The file's dialect, and where its rows begin.
pub fn dialect(window: &mut Window) -> Result<(Dialect, u64)> {
    let head = window.get(0..HEAD as u64)?;
    let (delimiter, lines) = separator(head);
    let line = lines.get(header(head, &lines, delimiter)?).map_or(0..0, |line| line.bytes.clone());
    let mut dialect = Dialect { delimiter, newline: newline(head), ..Dialect::default() };

    let start = line.start as u64;
    let (len, _) = dialect.measure(window, start)?;
    let record = body::utf8(window.get(start..start + len)?)?.as_bytes();
    let (mut written, mut padded) = (Vec::new(), 0);
    dialect.split(record, |cell, quoted| {
        let (before, text) = (&record[..cell.start - usize::from(quoted)], &record[cell]);
        padded += usize::from(before.ends_with(b" ") || !quoted && (text.starts_with(b" ") || text.ends_with(b" ")));
        written.push(unquoted(text).trim().to_string());
    });
    dialect.padded = written.len() > 1 && padded + 1 >= written.len();
    dialect.header = record.trim_ascii_end().into();

    let mut taken: HashSet<String> = written.iter().cloned().collect();
    let mut used = HashSet::default();
    for (index, name) in written.iter().enumerate() {
        let column = match name.as_str() {
            "" => words::unused(&format!("column_{}", index + 1), &mut taken),
            _ if used.insert(name) => name.clone(),
            _ => words::unused(name, &mut taken),
        };
        dialect.columns.push((column, !name.is_empty()));
    }
    Ok((dialect, start + len + 1))
}
