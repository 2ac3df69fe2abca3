//! Collects a response body: in memory with one copy, or on disk where memory would grow with it.

use std::io::{self, BufReader, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use http::{HeaderMap, Version, header};
use serde::de::IgnoredAny;

use crate::model::Result;
use crate::spool::{Blob, Spool};

/// The largest body that stays in memory.
const LARGEST: usize = 16 << 20;
/// What all the bodies that are still arriving may hold between them, beyond a block each.
const BUDGET: usize = 64 << 20;
/// How much goes to disk at a time.
const BLOCK: usize = 1 << 20;

pub struct Bodies {
    scratch: PathBuf,
    held: AtomicUsize,
}

impl Bodies {
    pub fn new(scratch: PathBuf) -> Bodies {
        Bodies { scratch, held: AtomicUsize::new(0) }
    }

    /// Starts a body of the `stated` length, or else of about the length of the `last`.
    pub fn start(&self, stated: Option<u64>, last: usize) -> Collector<'_> {
        let mut collector = Collector { bodies: self, buffer: Vec::new(), claimed: 0, spool: None };
        let guess = last.saturating_add(last / 8).min(BLOCK);
        collector.grow(stated.map_or(guess, |length| length.try_into().unwrap_or(usize::MAX)));
        collector
    }
}

pub struct Collector<'a> {
    bodies: &'a Bodies,
    buffer: Vec<u8>,
    claimed: usize,
    spool: Option<Spool>,
}

impl Collector<'_> {
    pub fn push(&mut self, chunk: &[u8]) -> Result<()> {
        if let Some(spool) = self.spool.as_ref().filter(|_| self.buffer.is_empty() && chunk.len() >= BLOCK / 16) {
            return spool.append(chunk).map(drop);
        }
        let needed = self.buffer.len() + chunk.len();
        if self.spool.is_none() && needed > self.buffer.capacity() {
            self.grow(needed.max((2 * self.buffer.capacity()).min(LARGEST)));
        }
        if let Some(spool) = self.spool.as_ref().filter(|_| needed > BLOCK || chunk.len() >= BLOCK / 16) {
            spool.append(&self.buffer)?;
            self.buffer.clear();
            self.buffer.shrink_to(BLOCK);
            self.claim(0);
            return self.push(chunk);
        }
        self.buffer.extend_from_slice(chunk);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Blob> {
        let mut buffer = std::mem::take(&mut self.buffer);
        if let Some(spool) = self.spool.take() {
            spool.append(&buffer)?;
            return spool.into_blob();
        }
        // Queues count a body by its length, so it must not hold on to much more.
        if buffer.capacity() / 2 > buffer.len() {
            buffer.shrink_to_fit();
        }
        Ok(Bytes::from(buffer).into())
    }

    /// Makes room for `size` bytes in memory, or turns to the disk.
    fn grow(&mut self, size: usize) {
        if size <= BLOCK || (size <= LARGEST && self.claim(size) <= BUDGET) {
            self.buffer.reserve_exact(size - self.buffer.len());
        } else {
            self.spool = Some(Spool::new(&self.bodies.scratch));
        }
    }

    /// Sets this body's share of the budget, and gives the sum of all shares.
    fn claim(&mut self, size: usize) -> usize {
        self.bodies.held.fetch_sub(std::mem::replace(&mut self.claimed, size), Relaxed);
        self.bodies.held.fetch_add(size, Relaxed) + size
    }
}

impl Drop for Collector<'_> {
    fn drop(&mut self) {
        self.claim(0);
    }
}

/// Undoes `Content-Encoding: gzip`. The HTTP library would stop after the first of several members, and say nothing.
pub struct Gunzip {
    decoder: MultiGzDecoder<Vec<u8>>,
    has_begun: bool,
}

impl Gunzip {
    pub fn of(headers: &HeaderMap) -> Option<Gunzip> {
        let coding = headers.get(header::CONTENT_ENCODING)?.to_str().ok()?.to_ascii_lowercase();
        matches!(coding.trim(), "gzip" | "x-gzip")
            .then(|| Gunzip { decoder: MultiGzDecoder::new(Vec::new()), has_begun: false })
    }

    /// Takes the next chunk, or `None` at the end. The inner error is that of a damaged body.
    pub fn push(&mut self, chunk: Option<&[u8]>, into: &mut Collector) -> Result<io::Result<()>> {
        // A little at a time, since it may grow a thousandfold.
        for part in chunk.unwrap_or_default().chunks(16 << 10).map(Some).chain(chunk.is_none().then_some(None)) {
            self.has_begun |= part.is_some();
            let inflated = match part {
                Some(part) => self.decoder.write_all(part),
                None if self.has_begun => self.decoder.try_finish(),
                None => Ok(()),
            };
            if inflated.is_err() {
                return Ok(inflated);
            }
            into.push(self.decoder.get_ref())?;
            self.decoder.get_mut().clear();
        }
        Ok(Ok(()))
    }
}

/// The start of a body as text: enough for any error message or token.
pub fn opening(body: &Blob) -> String {
    String::from_utf8_lossy(&body.slice(0..BLOCK as u64).bytes().unwrap_or_default()).into_owned()
}

/// Whether only the closing of the connection ends a body, so that HTTP cannot tell a whole one from a part.
pub fn ends_with_connection(version: Version, headers: &HeaderMap) -> bool {
    version <= Version::HTTP_11
        && !headers.contains_key(header::CONTENT_LENGTH)
        && !headers.contains_key(header::TRANSFER_ENCODING)
}

/// Whether a body that HTTP cannot vouch for is empty, or is lines that may not all have come: the last is not ended, or
/// the server did not say that it would close the connection. A cut in JSON or XML shows by itself.
pub fn may_be_cut(body: &Blob, version: Version, headers: &HeaderMap) -> bool {
    let says = |name, word: &str| {
        headers.get(name).and_then(|value| value.to_str().ok()).is_some_and(|it| it.to_lowercase().contains(word))
    };
    let closed_unannounced = version == Version::HTTP_11 && !says(header::CONNECTION, "close");
    let is_json_lines = says(header::CONTENT_TYPE, "ndjson") || says(header::CONTENT_TYPE, "jsonl");
    let (start, end) = (opening(&body.slice(0..4096)), opening(&body.slice(body.len().saturating_sub(1)..body.len())));
    let is_lines = !start.trim_start().starts_with(['[', '{', '<']) && start.contains(['\n', ',', ';', '\t']);
    let is_lines = is_lines && !start.contains('\0');
    body.is_empty() || is_lines && !end.ends_with(['\n', '\r']) || closed_unannounced && (is_lines || is_json_lines)
}

/// Whether a body is good JSON or NDJSON until it stops in the middle of a value.
pub fn is_unfinished_json(body: &Blob) -> bool {
    let mut values = serde_json::Deserializer::from_reader(BufReader::new(body.reader())).into_iter::<IgnoredAny>();
    opening(&body.slice(0..64)).trim_start().starts_with(['[', '{'])
        && values.find_map(Result::err).is_some_and(|error| error.is_eof())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_is_the_same_in_memory_and_on_disk() {
        let scratch = tempfile::tempdir().unwrap();
        let bodies = Bodies::new(scratch.path().into());
        let pattern: Vec<u8> = (0..=250).collect::<Vec<u8>>().repeat(LARGEST / 250);
        for (length, stated) in [0, 9, LARGEST, LARGEST + 1].into_iter().flat_map(|n| [(n, None), (n, Some(n as u64))])
        {
            let mut collector = bodies.start(stated, 5000);
            pattern[..length].chunks(70_001).for_each(|chunk| collector.push(chunk).unwrap());
            let blob = collector.finish().unwrap();
            assert_eq!(blob.in_memory().is_some(), length <= LARGEST);
            assert!(blob.bytes().unwrap() == pattern[..length]);
        }
        assert_eq!(bodies.held.load(Relaxed), 0);
    }

    #[test]
    fn many_large_bodies_share_one_budget() {
        let bodies = Bodies::new(PathBuf::new());
        let collectors: Vec<_> = (0..16).map(|_| bodies.start(Some(LARGEST as u64), 0)).collect();
        assert_eq!(collectors.iter().map(|collector| collector.buffer.capacity()).sum::<usize>(), BUDGET);
    }
}
