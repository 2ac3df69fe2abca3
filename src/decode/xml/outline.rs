//! The quick pass over XML: the first element of each name is looked into, and its namesakes are only measured.

use std::ops::Range;

use serde_json::Value;

use super::{invalid, local};
use crate::decode::limits::{MAX_DEPTH, too_deep};
use crate::decode::outline::{Object, Part, Reader};
use crate::decode::rows::{Cutter, Rows, Syntax};
use crate::decode::tape::VALUE;
use crate::decode::{body, simd};
use crate::model::Result;
use crate::spool::Blob;
use crate::vocabulary::structure;

const UNCLOSED: &str = "it ends before its elements are closed";

/// The outline of the document, as an object whose one member is the root element, and that element as a row.
pub fn outline(body: &Blob) -> Result<(Part, Rows)> {
    let mut reader = Reader::new(body);
    let root =
        reader.next()?.filter(|tag| tag.kind != Markup::Close).ok_or_else(|| invalid("it has no root element"))?;
    let name = local(reader.name(&root)?).to_string();
    let part = reader.element(&root, 1)?;
    let row = Rows::one(body, root.bytes.start..reader.at, Syntax::Xml(name.as_str().into()));
    if reader.next()?.is_some() {
        return Err(invalid(format!("more follows its root element <{name}>")));
    }
    Ok((Part::Object(Object { members: vec![(name, part)], complete: true, row: row.clone() }), row))
}

#[derive(Clone, Copy, PartialEq)]
enum Markup {
    Open,
    Close,
    Empty,
    /// A comment, CDATA, a declaration or a processing instruction.
    Other,
}

struct Tag {
    kind: Markup,
    bytes: Range<u64>,
}

/// The first whole piece of markup at or after `at`.
#[inline(always)]
fn markup(bytes: &[u8], at: usize) -> Option<(Markup, Range<usize>)> {
    let start = simd::find(bytes, at, *b"<")?;
    let through = |end: &[u8]| Some(start + 2 + memchr::memmem::find(&bytes[start + 2..], end)? + end.len());
    let (kind, end) = match bytes[start + 1..] {
        [b'/', ..] => (Markup::Close, simd::find(bytes, start, *b">")? + 1),
        [b'?', ..] => (Markup::Other, through(b"?>")?),
        [b'!', b'-', ..] => (Markup::Other, through(b"-->")?),
        [b'!', b'[', ..] => (Markup::Other, through(b"]]>")?),
        // The declarations inside a DOCTYPE are then met one by one.
        [b'!', ..] => (Markup::Other, unquoted(bytes, start, b'[')? + 1),
        _ => {
            let end = unquoted(bytes, start, b'>')?;
            (if bytes[end - 1] == b'/' { Markup::Empty } else { Markup::Open }, end + 1)
        }
    };
    Some((kind, start..end))
}

/// The first `>` or `other` outside quotes.
#[inline(always)]
fn unquoted(bytes: &[u8], mut at: usize, other: u8) -> Option<usize> {
    loop {
        at = simd::find(bytes, at, [b'>', other, b'"', b'\''])?;
        match bytes[at] {
            quote @ (b'"' | b'\'') => at = simd::find(bytes, at + 1, [quote])? + 1,
            _ => return Some(at),
        }
    }
}

/// The text of an element's attribute or child of this name, as it was written. It reads no further than that.
pub fn member<'a>(element: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let is_named = |text: &[u8]| text.rsplit(|&byte| byte == b':').next() == Some(name.as_bytes());
    let (_, start_tag) = markup(element, 0)?;
    let mut attributes = &element[start_tag.clone()];
    while let Some(open) = simd::find(attributes, 0, *b"\"'") {
        let close = simd::find(attributes, open + 1, [attributes[open]])?;
        let before = attributes[..open].trim_ascii_end().strip_suffix(b"=")?.trim_ascii_end();
        if before.rsplit(u8::is_ascii_whitespace).next().is_some_and(is_named) {
            return Some(&attributes[open + 1..close]);
        }
        attributes = &attributes[close + 1..];
    }
    let (mut at, mut depth, mut text_start) = (start_tag.end, 0usize, None);
    loop {
        let (kind, tag) = markup(element, at)?;
        if kind == Markup::Open {
            let tag_name = element[tag.start + 1..tag.end - 1].split(u8::is_ascii_whitespace).next()?;
            if depth == 0 && is_named(tag_name) {
                text_start = Some(tag.end);
            }
            depth += 1;
        } else if kind == Markup::Close {
            depth = depth.checked_sub(1)?;
            if let (0, Some(start)) = (depth, text_start) {
                return Some(element[start..tag.start].trim_ascii());
            }
        }
        at = tag.end;
    }
}

/// The children of one name.
struct Group {
    name: String,
    first: Part,
    cutter: Cutter,
}

impl Reader<'_> {
    fn next(&mut self) -> Result<Option<Tag>> {
        while let Some((kind, found)) = self.window.until(self.at, |bytes, _| markup(bytes, 0))? {
            let bytes = self.at + found.start as u64..self.at + found.end as u64;
            self.at = bytes.end;
            if kind != Markup::Other {
                return Ok(Some(Tag { kind, bytes }));
            }
        }
        Ok(None)
    }

    fn name(&mut self, tag: &Tag) -> Result<&str> {
        let bytes = self.window.get(tag.bytes.start + 1 + u64::from(tag.kind == Markup::Close)..tag.bytes.end)?;
        body::utf8(bytes.split(|byte| byte.is_ascii_whitespace() || b"/>".contains(byte)).next().unwrap_or_default())
    }

    /// Moves past the end of the element that `tag` opens.
    fn skip(&mut self, tag: &Tag, outer: usize) -> Result<()> {
        let mut depth = outer + usize::from(tag.kind == Markup::Open);
        while depth > outer {
            let read = self.window.until(self.at, |bytes, _| {
                let mut at = 0;
                while depth > outer
                    && depth <= MAX_DEPTH
                    && let Some((kind, found)) = markup(bytes, at)
                {
                    depth = depth + usize::from(kind == Markup::Open) - usize::from(kind == Markup::Close);
                    at = found.end;
                }
                (at > 0).then_some(at as u64)
            })?;
            if depth > MAX_DEPTH {
                return Err(too_deep());
            }
            self.at += read.ok_or_else(|| invalid(UNCLOSED))?;
        }
        Ok(())
    }

    /// Parses the element in `bytes`, or with `close` a start tag alone.
    fn value(&mut self, bytes: Range<u64>, name: &str, close: bool) -> Result<Value> {
        let source = body::utf8(self.window.get(bytes)?)?;
        let closed = if close { format!("{source}</{name}>") } else { source.into() };
        let token = self.tape.end();
        super::parse(&closed, local(name), &mut self.tape, &mut Vec::new())?;
        Ok(if token < self.tape.end() { self.tape.node(token).to_value(false) } else { Value::Null })
    }

    fn element(&mut self, tag: &Tag, depth: usize) -> Result<Part> {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let name = self.name(tag)?.to_string();
        let (groups, complete) =
            if tag.kind == Markup::Open { self.children(&name, depth)? } else { (Vec::new(), true) };
        let (bytes, leaf) = (tag.bytes.start..self.at, groups.is_empty() && complete);
        let mut members: Vec<_> =
            match self.value(if leaf { bytes.clone() } else { tag.bytes.clone() }, &name, !leaf)? {
                Value::Object(members) => {
                    members.into_iter().map(|(name, value)| (name, Part::Scalar(value))).collect()
                }
                value if leaf => return Ok(Part::Scalar(value)),
                _ => Vec::new(),
            };
        for Group { name: child, first, cutter } in groups {
            let rows = cutter.finish(self.window.body, Syntax::Xml(child.as_str().into()));
            let has =
                |test: fn(&(String, Part)) -> bool| first.object().is_some_and(|first| first.members.iter().any(test));
            let row = has(|(name, _)| name != VALUE)
                && !has(|(name, part)| matches!(part, Part::List(_)) && structure::holds_rows(name));
            let listed = rows.len() > 1 || structure::lists(local(&name), &child, row);
            members.push((child, if listed { Part::List(rows) } else { first }));
        }
        let row = Rows::one(self.window.body, bytes, Syntax::Xml(local(&name).into()));
        Ok(Part::Object(Object { members, complete, row }))
    }

    /// Reads on to the end of the element `parent`. Says too whether every name found a place.
    fn children(&mut self, parent: &str, depth: usize) -> Result<(Vec<Group>, bool)> {
        let (mut groups, mut complete) = (Vec::<Group>::new(), true);
        loop {
            let tag = self.next()?.ok_or_else(|| invalid(UNCLOSED))?;
            let name = self.name(&tag)?;
            if tag.kind == Markup::Close {
                let mismatch = || invalid(format!("<{parent}> is closed by </{name}>"));
                return (name == parent).then_some((groups, complete)).ok_or_else(mismatch);
            }
            let name = local(name);
            if let Some(group) = groups.iter_mut().rfind(|group| group.name == name) {
                self.skip(&tag, depth)?;
                group.cutter.row(tag.bytes.start..self.at)?;
                continue;
            }
            let name = name.to_string();
            if !self.has_room(groups.len(), depth) {
                complete = false;
                self.skip(&tag, depth)?;
            } else {
                let (first, mut cutter) = (self.element(&tag, depth + 1)?, Cutter::default());
                // A wrapper may be larger than any row.
                cutter.row_of_any_size(tag.bytes.start..self.at);
                groups.push(Group { name, first, cutter });
            }
        }
    }
}
