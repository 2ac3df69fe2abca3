//! Gathers pages into units for the workers, and bounds the memory that all tables together hold meanwhile.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use serde_json::Value;
use tokio::sync::Semaphore;

use super::cells::Input;
use super::unit::Unit;
use super::{Changes, Previous, Spec, Staged, Stamp, assemble, internal};
use crate::cpu::{self, Task};
use crate::decode::Rows;
use crate::model::Result;
use crate::spool::Spool;

/// Larger units compress better and make better row groups; a worker needs about four times this much memory.
const UNIT_BYTES: usize = 6 << 20;
/// What a row and a page cost beyond their bytes, so that tiny ones fill a unit too.
const ROW_COST: usize = 32;
const PAGE_COST: usize = 256;
/// A page of this size is worth a call to the system to read it again.
const REREAD_BYTES: u64 = 32 << 10;
/// Past this, pages that wait for their unit to fill go to disk.
const MAX_WAITING: usize = 24 << 20;

static WAITING: AtomicUsize = AtomicUsize::new(0);
/// Room for units that are queued or being encoded, in bytes.
static ROOM: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(units_at_once() * UNIT_BYTES));

/// One more than the workers, so that none of them waits.
pub(super) fn units_at_once() -> usize {
    cpu::cores().min(6) + 1
}

/// A writer's share of [`WAITING`].
#[derive(Default)]
struct Held(usize);

impl Held {
    /// Says how much all writers hold now.
    fn add(&mut self, bytes: usize) -> usize {
        self.0 += bytes;
        WAITING.fetch_add(bytes, Ordering::Relaxed) + bytes
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        WAITING.fetch_sub(self.0, Ordering::Relaxed);
    }
}

/// Builds one request's table. It does its work on other threads, and dropping it stops that work.
pub struct TableWriter {
    spec: Arc<Spec>,
    spool: Arc<Spool>,
    unit_bytes: usize,
    waiting: Vec<Input>,
    weight: usize,
    held: Held,
    running: VecDeque<Task<Unit>>,
    done: Vec<Arc<Unit>>,
    changes: Option<Arc<Changes>>,
}

impl TableWriter {
    pub fn new(spec: Spec) -> Self {
        TableWriter::with_unit_bytes(spec, UNIT_BYTES)
    }

    /// A writer whose row groups each take about so many bytes of responses. The table is the same for any size.
    pub fn with_unit_bytes(spec: Spec, unit_bytes: usize) -> Self {
        let (waiting, weight, held, running, done) = Default::default();
        let spool = Arc::new(Spool::new(&spec.scratch));
        TableWriter {
            spec: Arc::new(spec),
            spool,
            unit_bytes: unit_bytes.min(UNIT_BYTES),
            waiting,
            weight,
            held,
            running,
            done,
            changes: None,
        }
    }

    /// Adds rows at the end of the table, with a value for each link column. Waits while the workers are behind.
    pub async fn append(&mut self, rows: Rows, links: Arc<[Value]>) -> Result<()> {
        // Reading a page back from the system's cache costs no more than finding it in memory that has gone cold.
        let rows = if rows.is_on_disk() && rows.size() >= REREAD_BYTES { rows.parked(&self.spool)? } else { rows };
        for piece in rows.pieces() {
            let weight = piece.memory().max(piece.size() as usize) + piece.len() * ROW_COST + PAGE_COST;
            if self.weight + weight > self.unit_bytes {
                self.dispatch(Some(self.spool.clone())).await?;
            }
            self.weight += weight;
            let crowded = self.held.add(piece.memory()) > MAX_WAITING;
            self.waiting.push((piece, links.clone()));
            if crowded && self.held.0 > 64 << 10 {
                self.park().await?;
            }
        }
        Ok(())
    }

    async fn park(&mut self) -> Result<()> {
        let (mut waiting, spool) = (std::mem::take(&mut self.waiting), self.spool.clone());
        let parked =
            cpu::spawn(move || Rows::park_all(waiting.iter_mut().map(|(rows, _)| rows), &spool).map(|()| waiting));
        (self.waiting, self.held) = (parked.result().await?, Held::default());
        Ok(())
    }

    /// Hands the waiting pages to a worker, and reports any fault that earlier ones have met.
    async fn dispatch(&mut self, spool: Option<Arc<Spool>>) -> Result<()> {
        if !self.waiting.is_empty() {
            let room = ROOM.acquire_many(self.weight.min(UNIT_BYTES) as u32).await.map_err(internal)?;
            let (inputs, spec) = (std::mem::take(&mut self.waiting), self.spec.clone());
            (self.weight, self.held) = Default::default();
            self.running.push_back(cpu::spawn(move || {
                let _room = room;
                Unit::new(inputs, &spec, spool.as_deref())
            }));
        }
        while let Some(task) = self.running.pop_front_if(|task| task.is_finished()) {
            self.done.push(Arc::new(task.result().await?));
        }
        Ok(())
    }

    /// Takes back the last `rows` rows, which must be those of whole calls of `append`.
    pub async fn retract(&mut self, mut rows: u64) -> Result<()> {
        self.settle().await?;
        let mut inputs = std::mem::take(&mut self.waiting);
        (self.weight, self.held) = Default::default();
        while rows > 0 {
            match inputs.pop() {
                Some((last, _)) => rows = rows.saturating_sub(last.len() as u64),
                None => inputs = self.done.pop().ok_or_else(|| internal("it has too few rows"))?.inputs().to_vec(),
            }
        }
        for (rows, links) in inputs {
            self.append(rows, links).await?;
        }
        Ok(())
    }

    /// Waits for the units that the workers have.
    async fn settle(&mut self) -> Result<()> {
        while let Some(task) = self.running.pop_front() {
            self.done.push(Arc::new(task.result().await?));
        }
        Ok(())
    }

    /// Encodes the rows that still wait, and gives the lists inside all the rows that say they are cut.
    pub async fn close(&mut self) -> Result<BTreeSet<String>> {
        // A small table never touches a spool.
        self.dispatch((self.weight > 256 << 10).then(|| self.spool.clone())).await?;
        self.settle().await?;
        Ok(self.done.iter().flat_map(|unit| unit.cut_lists.clone()).collect())
    }

    /// With `changes`, the table also gets the published rows that those leave in place.
    pub fn merging(self, changes: Option<Arc<Changes>>) -> Self {
        TableWriter { changes, ..self }
    }

    /// Stages the main table, then each nested one, also those that only `previous` has.
    pub async fn finish(mut self, previous: Vec<Previous>, stamp: Stamp) -> Result<Vec<Staged>> {
        self.close().await?;
        assemble::tables(self.spec, self.done, previous, stamp, self.changes).await
    }
}
