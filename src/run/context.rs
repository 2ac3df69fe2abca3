//! What all the parts of one run share.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tokio::sync::Notify;

use super::journal::Journal;
use super::past::Past;
use super::script_tokens::ScriptTokens;
use super::track::{Stop, Track};
use super::{Entry, Event, Events, Report, Status, bindings, resume};
use crate::http::{Client, Note};
use crate::model::{Error, Result, Variables, lock};
use crate::plan::Plan;
use crate::script::{Change, Sandbox};
use crate::spool::{Blob, Spool};
use crate::store::Folder;

/// Work on up to this many bytes takes less time than handing it to another thread would save.
const QUICK: usize = 1 << 20;

pub struct Run {
    pub plan: Plan,
    pub goal: Goal,
    pub client: Client,
    pub sandbox: Sandbox,
    pub script_tokens: ScriptTokens,
    pub folder: Arc<Folder>,
    /// For pages that wait for their turn to land.
    pub spool: Spool,
    /// One for each step of the plan.
    pub tracks: Vec<Track>,
    pub past: Past,
    pub events: Events,
    pub journal: Arc<Journal>,
    /// A shard has used rows that the others do not share.
    pub start_over: Notify,
    scopes: Mutex<Arc<Scopes>>,
    iteration: AtomicUsize,
    began: Instant,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Tables,
    /// Make a share of the calls, and stage the responses.
    Shard,
    /// Fetch only what others depend on, and list the calls.
    Links,
    Preview(usize),
    /// Fetch a push's target, and what its actions need.
    Push,
}

/// The variables at one moment of a run.
#[derive(Clone)]
pub struct Scopes {
    pub variables: Variables,
    pub from_scripts: HashSet<String>,
}

impl Scopes {
    pub fn apply(&mut self, changes: &[Change]) {
        for change in changes {
            change.apply(&mut self.variables);
            self.from_scripts.extend(change.set().map(|(name, _)| name.to_string()));
        }
    }
}

impl Run {
    pub fn new(plan: Plan, goal: Goal, folder: Arc<Folder>, journal: Arc<Journal>, events: Events) -> Result<Run> {
        let to_events = events.clone();
        let notes = move |note: Note| {
            let level = if matches!(note, Note::Call { .. }) { 2 } else { 1 };
            to_events(Event::Detail { level, text: note.to_string() });
        };
        let job = &plan.job;
        folder.secrets().iter().for_each(|secret| job.secrets.add(secret));
        let tracks: Vec<Track> = plan.steps.iter().map(|_| Track::default()).collect();
        bindings::subscribe(&plan, &tracks);
        let published = folder.clone();
        let past = match goal {
            Goal::Tables if job.settings.resume => {
                let place = resume::place(&folder, job);
                Past::new(&plan, move |name| resume::read_former(&published, &place, name))
            }
            Goal::Tables | Goal::Shard => Past::new(&plan, move |name| published.read(name)),
            Goal::Links => Past::looking(&plan),
            // These want all of a request's rows from the server, and merge nothing.
            Goal::Preview(_) | Goal::Push => Past::new(&plan, |_| Ok(None)),
        };
        Ok(Run {
            past,
            client: Client::new(&job.settings.http, job.secrets.clone(), folder.scratch().into(), Arc::new(notes))?,
            sandbox: Sandbox::new(job.folder.clone()),
            script_tokens: ScriptTokens::default(),
            spool: Spool::new(folder.scratch()),
            scopes: Mutex::new(Arc::new(Scopes { variables: plan.variables(0), from_scripts: HashSet::new() })),
            folder,
            journal,
            start_over: Notify::new(),
            iteration: AtomicUsize::new(0),
            began: Instant::now(),
            plan,
            goal,
            tracks,
            events,
        })
    }

    /// The same run from its start, with its sign-ins and all that it has in its journal.
    pub fn afresh(&self) -> Result<Run> {
        let plan = Plan::new(self.plan.job.clone(), self.plan.now.to_utc())?;
        let run = Run::new(plan, self.goal, self.folder.clone(), self.journal.clone(), self.events.clone())?;
        for (track, before) in run.tracks.iter().zip(&self.tracks) {
            track.tally.calls.store(before.tally.calls.load(Relaxed), Relaxed);
        }
        Ok(Run { client: self.client.clone(), began: self.began, ..run })
    }

    pub fn scopes(&self) -> Arc<Scopes> {
        lock(&self.scopes).clone()
    }

    pub fn commit(&self, changes: &[Change]) {
        if !changes.is_empty() {
            Arc::make_mut(&mut lock(&self.scopes)).apply(changes);
        }
    }

    /// The iteration whose row of data is in the run's scopes.
    pub fn iteration(&self) -> usize {
        self.iteration.load(Relaxed)
    }

    /// Whether a script may send a write.
    pub fn may_write(&self) -> bool {
        self.plan.job.settings.allow_writes && self.goal != Goal::Links && !self.plan.job.settings.pushing.dry_run
    }

    pub fn begin_iteration(&self, iteration: usize) {
        self.iteration.store(iteration, Relaxed);
        if let Some(row) = self.plan.job.iterations.get(iteration) {
            Arc::make_mut(&mut lock(&self.scopes)).variables.data = row.clone();
        }
    }

    pub fn writes_table(&self, at: usize) -> bool {
        match self.goal {
            Goal::Tables => self.plan.steps[at].writes_table,
            Goal::Links | Goal::Shard | Goal::Push => false,
            Goal::Preview(step) => step == at && self.plan.steps[at].writes_table,
        }
    }

    /// A step's line in the report, as things stand.
    pub fn entry(&self, at: usize, interrupted: bool) -> Entry {
        let (step, track) = (&self.plan.steps[at], &self.tracks[at]);
        track.update(|state| {
            let (status, error) = match (&state.stop, state.finished) {
                (Some(Stop::Skipped(why)), _) => (Status::Skipped, Some(why.clone())),
                (Some(Stop::Passed), _) => (Status::Skipped, Some("a script skipped it, or steered past it".into())),
                (Some(Stop::Failed(error)), _) => (Status::Failed, Some(error.to_string())),
                (None, false) if interrupted => (Status::Failed, Some("the run was interrupted".into())),
                (None, _) => (Status::Ok, None),
            };
            let is_ok = status == Status::Ok;
            Entry {
                name: step.name.clone(),
                status,
                file: state.file.clone(),
                rows: if is_ok { state.rows } else { 0 },
                calls: track.tally.calls.load(Relaxed),
                retries: track.tally.retries.load(Relaxed),
                error,
                partial: is_ok && state.partial,
                evidence: is_ok.then(|| state.evidence.unwrap_or_default()),
                warnings: if is_ok { state.warnings.clone() } else { Vec::new() },
                paging: step.paging.found().map(String::from),
                notes: state.notes.clone(),
                pushed: None,
            }
        })
    }

    pub fn report(&self, interrupted: bool) -> Report {
        let requests: Vec<Entry> = self.plan.order.iter().map(|at| self.entry(*at, interrupted)).collect();
        let failed = interrupted || requests.iter().any(|entry| entry.status == Status::Failed);
        Report {
            status: if failed { Status::Failed } else { Status::Ok },
            started: self.plan.now.to_utc(),
            seconds: self.began.elapsed().as_millis() as f64 / 1000.0,
            interrupted,
            error: None,
            requests,
        }
    }
}

/// Does work that blocks on another thread.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    joined(tokio::task::spawn_blocking(work)).await
}

/// Waits for a task's result. A panic in the task is an error here.
pub async fn joined<T>(task: impl Future<Output = Result<Result<T>, tokio::task::JoinError>>) -> Result<T> {
    task.await.map_err(|error| Error::new(format!("a worker stopped: {error}")))?
}

/// Does work on a body: here if that is quick, else on another thread.
pub async fn on_body<T: Send + 'static>(body: &Blob, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    if body.in_memory().is_some_and(|bytes| bytes.len() <= QUICK) { work() } else { blocking(work).await }
}
