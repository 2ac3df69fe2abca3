//! What a step learns during a run that its published table must be told: the news to merge, and what to remember.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::caller::Caller;
use super::context::{Run, blocking};
use super::fetch::Received;
use super::past::{self, Marks, Slot};
use super::{checkpoint, context::Goal};
use crate::decode::Rows;
use crate::model::{Error, Result, lock, value};
use crate::plan::{Key, NeedKind};
use crate::table::{Changes, Edition, Matching, Memory};
use crate::template::{Function, Position};

#[derive(Default)]
pub struct Night {
    marks: tokio::sync::OnceCell<Arc<Marks>>,
    /// Set where there is a table to merge into. Children read it once the step has closed.
    pub changes: Arc<Mutex<Option<Arc<Changes>>>>,
    pub notes: Mutex<Notes>,
}

#[derive(Default)]
pub struct Notes {
    checkpoints: BTreeMap<String, Value>,
    batched: BTreeSet<String>,
    /// The link values that its parents have given it in earlier iterations, each with the parent.
    pub fed: HashSet<(usize, u128)>,
    /// The number of rows that the merged table must reach.
    total: Option<u64>,
    /// Some of its parents had not changed, and were not walked.
    pub passed_over: bool,
    edition: Option<Edition>,
}

impl Night {
    fn change<T>(changes: &Mutex<Option<Arc<Changes>>>, change: impl FnOnce(&mut Changes) -> T) -> Option<T> {
        lock(changes).as_mut().map(|changes| change(Arc::make_mut(changes)))
    }

    /// Whether the table that the step `at` merges into has those of these columns that are its own.
    pub fn has_published(&self, keys: &[Key], at: usize) -> bool {
        let base = self.marks.get().and_then(|marks| marks.base.as_ref());
        base.is_some_and(|base| keys.iter().all(|key| key.step != at || base.may_have(&key.column)))
    }

    pub fn has_passed_over(&self) -> bool {
        lock(&self.notes).passed_over
    }

    fn base_memory(&self) -> Option<&Memory> {
        past::memory(self.marks.get()?.base.as_ref()?)
    }

    /// Notes rows that are going into the table.
    pub async fn add(&self, rows: &Rows, links: &Arc<[Value]>) -> Result<()> {
        if lock(&self.changes).is_none() {
            return Ok(());
        }
        let (changes, rows, links, is_quick) =
            (self.changes.clone(), rows.clone(), links.clone(), rows.size() < 32 << 10);
        let add = move || Night::change(&changes, |changes| changes.add(&rows, &links)).unwrap_or(Ok(()));
        if is_quick { add() } else { blocking(add).await }
    }

    /// Notes link values that the step's parents have, whether or not they are walked tonight.
    pub fn keep(&self, slot: Slot) {
        Night::change(&self.changes, |changes| changes.keep(&slot.singles()));
        let (refresh, notes) = (&slot.plan.steps[slot.at].refresh, &mut *lock(&self.notes));
        if !refresh.watermarks.is_empty() {
            notes.batched.extend(slot.batched());
        }
        // A walk that brings no new checkpoint can start from the old one again.
        for label in refresh.checkpoints.iter().map(|(from, _)| slot.label(from)) {
            if let Some(old) = self.base_memory().and_then(|memory| memory.checkpoints.get(&label)) {
                notes.checkpoints.entry(label).or_insert_with(|| old.clone());
            }
        }
    }
}

/// Reads the step's published table, once, before its first call.
pub async fn begin(run: &Arc<Run>, at: usize) -> Result<Arc<Marks>> {
    let (plan, night) = (&run.plan, &run.tracks[at].night);
    let (step, options) = (&plan.steps[at], &plan.request(at).options);
    if !step.refresh.merges() && !step.refresh.is_own() && !step.refresh.is_read {
        return Ok(Arc::default());
    }
    let read = async || {
        let shared = run.clone();
        let marks =
            blocking(move || shared.past.table(&shared.plan, at).and_then(|_| shared.past.marks(&shared.plan, at)));
        let marks = marks.await?;
        let (links, columns) =
            (plan.link_columns(at), step.refresh.watermarks.iter().flat_map(|(it, _)| &it.gauge.columns));
        let matching = match &options.primary_key[..] {
            _ if !step.refresh.is_own() && !links.is_empty() && !step.is_batched() => Matching::Links,
            [] => Matching::Content(columns.cloned().collect()),
            key => Matching::Key(key.into()),
        };
        let prunes = !links.is_empty() && step.refresh.scouts.is_empty();
        let changes = marks.base.clone().map(|base| Changes::new(base, links, matching, prunes));
        *lock(&night.changes) = changes.transpose()?.map(Arc::new);
        if run.goal == Goal::Preview(at) && step.refresh.is_own() {
            run.tracks[at].note("this is the request as on its first run; `run --dry-run` shows its next calls".into());
        }
        Ok(Arc::new(marks))
    };
    night.marks.get_or_try_init(read).await.cloned()
}

/// The total to hold tonight's rows against. A count of the whole table is kept for the merged one instead.
pub async fn total(run: &Arc<Run>, at: usize, total: Option<u64>) -> Result<Option<u64>> {
    let step = &run.plan.steps[at];
    let counts_changes = step.total.iter().flat_map(|text| text.calls()).any(|call| match &call.function {
        Function::Value { request, .. } => step.named.get(request).is_some_and(|count| {
            let refresh = &run.plan.steps[*count].refresh;
            refresh.is_own() || !refresh.scouts.is_empty()
        }),
        _ => false,
    });
    if begin(run, at).await?.base.is_none() || counts_changes {
        return Ok(total);
    }
    lock(&run.tracks[at].night.notes).total = total;
    Ok(None)
}

impl Caller {
    fn slot(&self) -> Slot<'_> {
        Slot { plan: &self.run.plan, at: self.at, iteration: self.frame.iteration, links: &self.links }
    }

    fn night(&self) -> &Night {
        &self.run.tracks[self.at].night
    }

    pub fn note_checkpoints(&self, received: &Received) -> Result<()> {
        let Some(facts) = received.answer() else { return Ok(()) };
        for (from, is_in_path) in &self.step().refresh.checkpoints {
            let Some(mut found) = facts.locate(from)?.filter(|found| found != "") else { continue };
            if let Some(relative) = found.as_str().filter(|text| *is_in_path && text.starts_with(['/', '?'])) {
                found = received.response.url.join(relative).map_or(found.clone(), |url| url.as_str().into());
            }
            let is_checkpoint = |call: &Arc<crate::template::Call>| matches!(call.function, Function::Checkpoint(_));
            let own = self.frame.blueprint.url.query.iter();
            let own = own.filter(|(_, text)| !text.as_ref().is_some_and(|text| text.calls().any(is_checkpoint)));
            let own: Vec<String> = own.map(|(name, _)| name.outline()).collect();
            let (label, checkpoints) = (self.slot().label(from), &mut lock(&self.night().notes).checkpoints);
            match checkpoint::conceal(&found, &own, &self.run.plan) {
                Some(stored) => drop(checkpoints.insert(label, stored)),
                None if checkpoints.get(&label).is_some_and(|old| value::text(old) == value::text(&found)) => {}
                None => {
                    checkpoints.remove(&label);
                    self.run.tracks[self.at]
                        .note(format!("the checkpoint at `{from}` holds a secret, so it is not kept"));
                }
            }
        }
        Ok(())
    }

    /// Notes that the walk has been made.
    pub fn note_walk(&self) {
        if self.position.replaces {
            Night::change(&self.night().changes, |changes| changes.replace(&self.slot().singles()));
        }
        for (from, _) in &self.step().refresh.checkpoints {
            if !lock(&self.night().notes).checkpoints.contains_key(&self.slot().label(from)) {
                self.run.tracks[self.at]
                    .note(format!("there is no checkpoint from `{from}`, so the next run starts afresh"));
            }
        }
    }

    /// Whether this status says that the walk's checkpoint is too old, and it can start again.
    /// Rows that have landed already do no harm if they have a key.
    pub fn has_expired(&self, status: u16, is_first: bool) -> bool {
        let can_repeat = is_first || !self.request().options.primary_key.is_empty();
        status == 410 && can_repeat && !self.position.checkpoints.is_empty()
    }

    /// The same walk as on its first night.
    pub fn afresh(&self) -> Arc<Caller> {
        for (from, _) in &self.position.checkpoints {
            lock(&self.night().notes).checkpoints.remove(&self.slot().label(from));
        }
        self.run.tracks[self.at].note("a checkpoint had expired (410), so its rows were fetched afresh".into());
        let mut position = Position::default();
        position.replaces = self.slot().owns_its_rows();
        let caller =
            Caller::new(self.run.clone(), self.at, self.frame.clone(), self.sources.clone(), self.links.clone());
        Arc::new(caller.starting(position))
    }
}

/// What the step's footer will remember, and what is merged. Its parents must have been published.
pub fn conclude(run: &Run, at: usize) -> (Option<Memory>, Option<Arc<Changes>>) {
    let (step, night) = (&run.plan.steps[at], &run.tracks[at].night);
    let Some(fingerprint) = step.refresh.fingerprint.clone() else { return (None, None) };
    let (edition, rebuilt) = match night.base_memory() {
        Some(old) => (Edition { serial: old.edition.serial.saturating_add(1), ..old.edition.clone() }, old.rebuilt),
        None => (Edition { line: uuid::Uuid::new_v4().simple().to_string(), serial: 0 }, run.plan.now.to_utc()),
    };
    let parents = step.needs.iter().filter(|need| need.kind == NeedKind::Link).map(|need| need.step);
    let parents: BTreeSet<usize> = parents.chain(step.join.relations.iter().map(|relation| relation.step)).collect();
    let parents = parents.iter().filter_map(|parent| lock(&run.tracks[*parent].night.notes).edition.clone()).collect();
    let notes = &mut *lock(&night.notes);
    notes.edition = Some(edition.clone());
    let (checkpoints, batched) = (std::mem::take(&mut notes.checkpoints), std::mem::take(&mut notes.batched));
    (Some(Memory { fingerprint, edition, rebuilt, parents, checkpoints, batched }), lock(&night.changes).clone())
}

/// Holds a merged table against the `total` setting.
pub fn check_total(run: &Run, at: usize, rows: u64) -> Result<()> {
    match lock(&run.tracks[at].night.notes).total.filter(|total| rows < *total) {
        Some(total) => Err(Error::new(format!(
            "the `total` setting says that there are {total} rows, but the merged table has {rows}"
        ))
        .fix(crate::table::REBUILD)
        .and_fix("if rows can appear with an earlier time than others before them, give Watermark a `lookback`")),
        None => Ok(()),
    }
}
