//! The quick pass over JSON: objects are read member by member, and arrays only for where their items begin and end.

use std::ops::Range;

use serde_json::Value;

use super::invalid;
use crate::decode::limits::{MAX_DEPTH, too_deep};
use crate::decode::outline::{Object, Part, Reader};
use crate::decode::rows::{Cutter, Rows, Syntax};
use crate::decode::tape::Kind;
use crate::decode::window::Window;
use crate::decode::{body, simd};
use crate::model::{Error, Result};
use crate::spool::Blob;

/// The outline of the document and the document as one row, or `None` if more documents follow on further lines.
pub fn outline(body: &Blob) -> Result<Option<(Part, Rows)>> {
    let mut reader = Reader::new(body);
    let root = reader.part(0)?;
    let end = reader.at;
    match reader.window.visible(end)? {
        (_, None) => Ok(Some((root, Rows::one(body, 0..end, Syntax::JSON)))),
        (next, Some(_)) if reader.window.get(end..next)?.contains(&b'\n') => Ok(None),
        _ => Err(reader.expected("the end")),
    }
}

/// The rows of NDJSON: every line that is not blank.
pub fn lines(body: &Blob) -> Result<Rows> {
    let (mut window, mut cutter, mut at) = (Window::new(body), Cutter::default(), 0);
    while let (start, Some(_)) = window.visible(at)? {
        let len = window.until(start, |bytes, _| memchr::memchr(b'\n', bytes))?;
        at = len.map_or(body.len(), |len| start + len as u64);
        cutter.row(start..at)?;
    }
    Ok(cutter.finish(body, Syntax::Lines(Kind::String)))
}

impl Reader<'_> {
    fn expected(&mut self, what: &str) -> Error {
        self.window.from(self.at, 60).map_or_else(|error| error, |rest| invalid(what, rest))
    }

    fn peek(&mut self) -> Result<Option<u8>> {
        let next;
        (self.at, next) = self.window.visible(self.at)?;
        Ok(next)
    }

    fn take(&mut self, byte: u8) -> Result<bool> {
        let found = self.peek()? == Some(byte);
        self.at += u64::from(found);
        Ok(found)
    }

    fn part(&mut self, depth: usize) -> Result<Part> {
        match self.peek()? {
            Some(b'{' | b'[') if depth == MAX_DEPTH => Err(too_deep()),
            Some(b'{') => self.object(depth + 1),
            Some(b'[') => {
                let mut cutter = Cutter::default();
                self.at += 1;
                if !self.take(b']')? {
                    self.scan(depth + 1, b']', |item| cutter.row(item))?;
                }
                Ok(Part::List(cutter.finish(self.window.body, Syntax::JSON)))
            }
            _ => self.scalar().map(Part::Scalar),
        }
    }

    fn object(&mut self, depth: usize) -> Result<Part> {
        let (start, mut members, mut complete) = (self.at, Vec::new(), true);
        self.at += 1;
        while !self.take(b'}')? {
            if !members.is_empty() && !self.take(b',')? {
                return Err(self.expected("a comma or a closing brace"));
            }
            if !self.has_room(members.len(), depth) {
                complete = false;
                self.scan(depth, b'}', |_| Ok(()))?;
                break;
            }
            let (Some(b'"'), Value::String(name), true) = (self.peek()?, self.scalar()?, self.take(b':')?) else {
                return Err(self.expected("a member's name and a colon"));
            };
            members.push((name, self.part(depth)?));
        }
        Ok(Part::Object(Object { members, complete, row: Rows::one(self.window.body, start..self.at, Syntax::JSON) }))
    }

    fn scalar(&mut self) -> Result<Value> {
        let len = self.window.until(self.at, |bytes, all| {
            if bytes.first() != Some(&b'"') {
                let end = bytes.iter().position(|byte| b",]} \t\r\n".contains(byte));
                return end.map(|end| end.max(1)).or(all.then_some(bytes.len()));
            }
            Some(closing_quote(bytes, 1)? + 1)
        })?;
        let end = self.at + len.ok_or_else(|| invalid("the rest of a string", &[]))? as u64;
        let token = self.tape.end();
        super::parse(body::utf8(self.window.get(self.at..end)?)?, true, Kind::String, &mut self.tape, &mut Vec::new())?;
        self.at = end;
        Ok(self.tape.node(token).to_value(false))
    }

    /// Moves past the `close` of the container that `self.at` is inside, and reports what stands between its commas.
    fn scan(&mut self, outer: usize, close: u8, mut item: impl FnMut(Range<u64>) -> Result<()>) -> Result<()> {
        let (mut strings, mut depth, mut start, mut at) = (Strings::default(), outer, self.at, self.at);
        loop {
            let bytes = self.window.from(at, 64)?;
            let (mut blocks, tail) = bytes.as_chunks::<64>();
            let mut padded = [[b' '; 64]];
            if bytes.is_empty() {
                return Err(invalid("a closing bracket", &[]));
            } else if blocks.is_empty() {
                padded[0][..tail.len()].copy_from_slice(tail);
                blocks = &padded;
            }
            for block in blocks {
                let mut left = !strings.inside(block);
                let (opens, closes) = (simd::mask(block, *b"[{"), simd::mask(block, *b"]}"));
                let commas = simd::mask(block, *b",");
                loop {
                    let marks = left & (opens | closes | if depth == outer { commas } else { 0 });
                    if marks == 0 {
                        break;
                    }
                    let (mark, index) = (marks & marks.wrapping_neg(), marks.trailing_zeros() as usize);
                    left &= !(marks ^ (marks - 1));
                    if depth == outer && mark & opens == 0 {
                        item(start..at + index as u64)?;
                        start = at + index as u64 + 1;
                        if mark & closes != 0 {
                            self.at = start;
                            let mismatch = || invalid("the other kind of bracket", &block[index..]);
                            return (block[index] == close).then_some(()).ok_or_else(mismatch);
                        }
                    } else {
                        depth = depth + 2 * usize::from(mark & opens != 0) - 1;
                        if depth > MAX_DEPTH {
                            return Err(too_deep());
                        }
                    }
                }
                at += 64;
            }
        }
    }
}

/// Tells, block after block, which bytes lie inside strings.
#[derive(Default)]
struct Strings {
    /// All ones if the last block ended inside a string.
    open: u64,
    /// One if it ended in a backslash that escapes the next byte.
    escaping: u64,
}

impl Strings {
    #[inline(always)]
    fn inside(&mut self, block: &[u8; 64]) -> u64 {
        let mut escaped = std::mem::take(&mut self.escaping);
        let mut backslashes = simd::mask(block, *b"\\") & !escaped;
        while backslashes != 0 {
            let first = backslashes & backslashes.wrapping_neg();
            escaped |= first << 1;
            self.escaping = first >> 63;
            backslashes &= !(first | first << 1);
        }
        // Each bit becomes the parity of the quotes up to it.
        let quotes = simd::mask(block, *b"\"") & !escaped;
        let inside = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |bits, shift| bits ^ bits << shift) ^ self.open;
        self.open = (inside >> 63).wrapping_neg();
        inside
    }
}

/// The text of one of an object's own members, as it was written. It reads no further than that member.
pub fn member<'a>(object: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let object = object.trim_ascii_start().strip_prefix(b"{")?;
    let mut at = 0;
    loop {
        let name_start = simd::find(object, at, *b"\"")? + 1;
        let name_end = closing_quote(object, name_start)?;
        let value_start = simd::find(object, name_end, *b":")? + 1;
        at = value_end(object, value_start)?;
        if &object[name_start..name_end] == name.as_bytes() {
            return Some(object[value_start..at].trim_ascii());
        }
    }
}

/// The quote that ends the string whose text starts at `at`.
fn closing_quote(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at = simd::find(bytes, at, *b"\"\\")?;
        if bytes[at] == b'"' {
            return Some(at);
        }
        at += 2;
    }
}

/// The comma or brace after the value that starts at `at`.
fn value_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    let mut depth = 0usize;
    loop {
        at = simd::find(bytes, at, *b"\",{}[]")?;
        match bytes[at] {
            b'"' => at = closing_quote(bytes, at + 1)?,
            b'{' | b'[' => depth += 1,
            _ if depth == 0 => return Some(at),
            b',' => {}
            _ => depth -= 1,
        }
        at += 1;
    }
}
