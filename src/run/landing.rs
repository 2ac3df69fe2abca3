//! Puts the pages of walks that run side by side into the table, and to the step's children, in the walks' order.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::Mutex;

use super::bindings::{self, Picked};
use super::context::{Run, on_body};
use super::fetch::Received;
use crate::decode::Rows;
use crate::model::{Result, lock};
use crate::plan::Key;
use crate::table::TableWriter;

/// Pages that wait beyond this many bytes wait on disk, so a slow walk never holds up the others.
const WAITING_BYTES: usize = 16 << 20;

pub struct Landing<'a> {
    run: &'a Run,
    at: usize,
    queue: Mutex<Queue>,
}

struct Queue {
    table: Option<TableWriter>,
    /// The walk whose pages land as they come.
    head: usize,
    /// The rows that it has put in the table.
    head_rows: u64,
    waiting: BTreeMap<usize, Waiting>,
    waiting_bytes: usize,
}

#[derive(Default)]
struct Waiting {
    parcels: Vec<Parcel>,
    /// The walk may yet start afresh, so its pages wait even when their turn has come.
    is_held: bool,
    is_over: bool,
}

struct Parcel {
    rows: Rows,
    /// The values of the link columns.
    links: Arc<[Value]>,
    /// One for each of the step's feeds.
    picked: Vec<Picked>,
}

impl<'a> Landing<'a> {
    pub fn new(run: &'a Run, at: usize, table: Option<TableWriter>) -> Self {
        Landing {
            run,
            at,
            queue: Mutex::new(Queue { table, head: 0, head_rows: 0, waiting: BTreeMap::new(), waiting_bytes: 0 }),
        }
    }

    pub fn into_table(self) -> Option<TableWriter> {
        self.queue.into_inner().table
    }

    /// Takes a page of a walk, and gives the number of rows that the step has so far. With `hold`, it and those before
    /// it wait until the walk gives one without, or ends.
    pub async fn land(&self, walk: usize, received: &Received, links: &[Value], hold: bool) -> Result<u64> {
        let mut parcel = self.parcel(received, links).await?;
        let (count, track) = (parcel.rows.len() as u64, &self.run.tracks[self.at]);
        // A walk may have to start again, and only a plain table can take rows back.
        let hold = hold || track.sheet.get().is_some() || lock(&track.night.changes).is_some();
        let queue = &mut *self.queue.lock().await;
        if (hold || walk != queue.head) && queue.waiting_bytes + parcel.rows.memory() > WAITING_BYTES {
            parcel.rows = parcel.rows.parked(&self.run.spool)?;
        }
        queue.waiting_bytes += parcel.rows.memory();
        let waiting = queue.waiting.entry(walk).or_default();
        waiting.is_held = hold;
        waiting.parcels.push(parcel);
        self.release(queue).await?;
        Ok(self.run.tracks[self.at].update(|state| {
            state.rows += count;
            state.rows
        }))
    }

    /// Takes back a walk's pages. Its children may have heard of their rows, and are walked for those all the same.
    pub async fn retract(&self, walk: usize) -> Result<()> {
        let queue = &mut *self.queue.lock().await;
        let mut rows = if walk == queue.head { std::mem::take(&mut queue.head_rows) } else { 0 };
        if let Some(table) = queue.table.as_mut().filter(|_| rows > 0) {
            table.retract(rows).await?;
        }
        for parcel in queue.waiting.remove(&walk).into_iter().flat_map(|waiting| waiting.parcels) {
            queue.waiting_bytes -= parcel.rows.memory();
            rows += parcel.rows.len() as u64;
        }
        self.run.tracks[self.at].update(|state| state.rows -= rows);
        Ok(())
    }

    /// Notes that a walk is over, and lands what was waiting for that.
    pub async fn close(&self, walk: usize) -> Result<()> {
        let queue = &mut *self.queue.lock().await;
        let waiting = queue.waiting.entry(walk).or_default();
        (waiting.is_over, waiting.is_held) = (true, false);
        self.release(queue).await
    }

    async fn release(&self, queue: &mut Queue) -> Result<()> {
        while let Some(first) =
            queue.waiting.first_entry().filter(|first| *first.key() == queue.head && !first.get().is_held)
        {
            let Waiting { parcels, is_over, .. } = first.remove();
            for parcel in parcels {
                queue.waiting_bytes -= parcel.rows.memory();
                queue.head_rows += parcel.rows.len() as u64;
                self.deliver(queue, parcel).await?;
            }
            if is_over {
                (queue.head, queue.head_rows) = (queue.head + 1, 0);
            }
        }
        Ok(())
    }

    async fn parcel(&self, received: &Received, links: &[Value]) -> Result<Parcel> {
        let (rows, join) =
            (received.page.as_ref().map_err(Clone::clone)?.rows.clone(), &self.run.plan.steps[self.at].join);
        let feeds: Vec<_> =
            self.run.tracks[self.at].update(|state| state.feeds.iter().map(|feed| feed.keys.clone()).collect());
        let mut picked = Vec::new();
        for keys in feeds {
            let inherited = |key| links.get(self.run.plan.link_position(self.at, key)?).cloned();
            let (rows, inherited) = (rows.clone(), keys.iter().map(inherited).collect::<Vec<_>>());
            let options = &self.run.plan.request(self.at).options;
            // Values that are part of the key cannot be replaced, so their children need not wait.
            let is_settled = |key: &Key| key.step != self.at || options.primary_key.contains(&key.column);
            let may_change =
                options.deleted_when.is_some() || !options.primary_key.is_empty() && !keys.iter().all(is_settled);
            let by_key =
                may_change.then(|| (options.deleted_when.clone(), options.primary_key.clone(), links.to_vec()));
            let pick = move || match by_key {
                Some((path, key, links)) => {
                    bindings::pick_living(&rows, &keys, &inherited, (path.as_ref(), &key, &links))
                }
                None => bindings::pick(&rows, &keys, &inherited),
            };
            picked.push(on_body(&received.response.body, pick).await?);
        }
        Ok(Parcel { rows, links: join.single_keys().filter_map(|(at, _)| links.get(at).cloned()).collect(), picked })
    }

    async fn deliver(&self, queue: &mut Queue, parcel: Parcel) -> Result<()> {
        if !parcel.picked.is_empty() {
            self.run.tracks[self.at]
                .update(|state| state.feeds.iter_mut().zip(parcel.picked).for_each(|(feed, picked)| feed.add(picked)));
        }
        self.run.tracks[self.at].night.add(&parcel.rows, &parcel.links).await?;
        if let Some(sheet) = self.run.tracks[self.at].sheet.get() {
            lock(sheet).iter_mut().try_for_each(|sheet| sheet.add(&parcel.rows, &parcel.links, &self.run.spool))?;
        }
        match &mut queue.table {
            Some(table) => table.append(parcel.rows, parcel.links).await,
            None => Ok(()),
        }
    }
}
