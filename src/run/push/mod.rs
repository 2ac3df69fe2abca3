//! Runs a job's pushes, one after another. Each has a plan of its own: its target, its actions and what those need.
//!
//! The driver reads the target as it reads any request, into a sheet in place of a table. Then `send` works through
//! the difference, with a `write` for each row.

mod send;
mod write;

use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};

use super::context::{Goal, Run, blocking};
use super::track::Stop;
use super::{Entry, Event, Events, GRACE, Pushed, Report, Status, begin, driver, resume, runtime, scratch};
use crate::cpu;
use crate::model::{Error, Job, Push, Result, lock};
use crate::plan::{Plan, Role, safe_name};
use crate::push::journal::Journal;
use crate::push::{self, Difference, Sheet, Wanted};
use crate::store::{Folder, Hold};
use crate::template::Function;
pub use write::Write;

/// How long a write that was under way when a push was killed gets to show in the target.
const SETTLING: Duration = Duration::from_secs(2);

type Stopper<'a> = Pin<&'a mut dyn Future<Output = ()>>;

/// Does what a plan is for: its job's pushes, or its tables and then any pushes. An error means that nothing was sent.
pub fn tables_or_pushes(plan: Plan, events: Events, stop: impl Future<Output = ()>) -> Result<Report> {
    let (mut stop, began, now, pushing) = (pin!(stop), Instant::now(), plan.now.to_utc(), plan.job.settings.pushing);
    if pushing.current.is_none() && !pushing.after_tables {
        return super::tables(plan, events, stop);
    }
    let first_step = plan.steps.len();
    let plans = plans(&plan, now)?;
    let (out, files) = (plan.job.settings.out.clone(), plan.order.iter().map(|at| plan.steps[*at].file.clone()));
    let (files, last_step) = (files.collect::<Vec<String>>(), first_step + plans.len());
    let mut report = match pushing.current {
        None => super::tables(plan, events.clone(), &mut stop)?,
        Some(_) => Report {
            status: Status::Ok,
            started: now,
            seconds: 0.0,
            interrupted: false,
            error: None,
            requests: Vec::new(),
        },
    };
    for (step, plan) in (first_step..).zip(plans) {
        let Some(push) = plan.push().cloned() else { continue };
        let is_source = |file: &str| {
            let stem = out.local().and_then(|out| std::path::absolute(out.join(format!("{file}."))).ok());
            let both = stem.zip(std::path::absolute(&push.source).ok());
            both.is_some_and(|(stem, source)| source.to_string_lossy().starts_with(&*stem.to_string_lossy()))
        };
        let stale =
            report.requests.iter().zip(&files).find(|(entry, file)| entry.status != Status::Ok && is_source(file));
        let skipped = match stale {
            _ if report.interrupted => Some("the run was interrupted".into()),
            stale => {
                stale.map(|(entry, _)| format!("its source is the table of {}, which was not written", entry.name))
            }
        };
        let mut entry = Entry { name: push.name.clone(), pushed: Some(Pushed::default()), ..Entry::default() };
        if skipped.is_some() {
            (entry.status, entry.error) = (Status::Skipped, skipped);
        } else {
            let ends_job =
                step + 1 == last_step && report.requests.iter().take(files.len()).all(|it| it.status != Status::Failed);
            match one(plan, (step, ends_job), &mut entry, events.clone(), stop.as_mut()) {
                Ok(interrupted) => report.interrupted = interrupted,
                Err(error) if report.requests.is_empty() => return Err(error),
                Err(error) => (entry.status, entry.error) = (Status::Failed, Some(error.to_string())),
            }
        }
        if entry.status == Status::Failed {
            report.status = Status::Failed;
        }
        events(Event::Finished { step, entry: Box::new(entry.clone()) });
        report.requests.push(entry);
    }
    Ok(Report { seconds: began.elapsed().as_millis() as f64 / 1000.0, ..report })
}

/// All are planned first, so that a mistake in the last refuses the first too.
fn plans(of: &Plan, now: DateTime<Utc>) -> Result<Vec<Plan>> {
    let mut files: Vec<String> = of.steps.iter().map(|step| step.file.to_lowercase()).collect();
    let plan = |(at, push): (usize, &Push)| {
        let file = format!("{}.push", safe_name(&push.name));
        if files.contains(&file.to_lowercase()) {
            let error = Error::new(format!("its log would go to {file}.parquet, which is taken"));
            return Err(error.at(format!("push.{}", push.name)).fix("give the push another name"));
        }
        files.push(file.to_lowercase());
        let mut job: Job = of.job.clone();
        // A target is read whole, whatever an earlier run has of it.
        (job.settings.pushing.current, job.settings.full_refresh, job.settings.resume) = (Some(at), true, false);
        Plan::new(job, now)
    };
    of.job.pushes.iter().enumerate().map(plan).collect()
}

/// Fills in the entry, and says whether it was interrupted. An error means that nothing was sent.
/// With `ends_job`, it is the last push after tables that have succeeded.
fn one(
    mut plan: Plan,
    (step, ends_job): (usize, bool),
    entry: &mut Entry,
    events: Events,
    stop: Stopper,
) -> Result<bool> {
    let Some(push) = plan.push().cloned() else { return Ok(false) };
    let settings = &plan.job.settings;
    let is_dry = settings.pushing.dry_run;
    // A dry run makes no folder, and looks in one only for the rows that were sent before.
    let stays_out = is_dry && (push.target.is_some() || !settings.out.local().is_some_and(|out| out.is_dir()));
    let temporary = stays_out.then(scratch).transpose()?;
    let out = temporary.as_ref().map_or_else(|| settings.out.clone(), |folder| folder.path().into());
    plan.order.retain(|at| !push.writes_with(*at));
    for step in plan.steps.iter_mut().filter(|step| is_dry && step.role == Role::Write) {
        step.skipped = Some("a dry run sends no write".into());
    }
    let runtime = runtime()?;
    let result = runtime.block_on(async {
        let run = Arc::new(begin(plan, Goal::Push, Folder::open(&out, Hold::Alone)?, events)?);
        // Beside the journal of the tables, so that only a run which resumes those finds it.
        let ended = resume::place(&run.folder, &run.plan.job).join(format!("pushed-{step}"));
        let ended = run.plan.job.settings.pushing.after_tables.then_some(ended);
        if let Some(before) = ended.iter().find_map(|path| serde_json::from_slice(&std::fs::read(path).ok()?).ok()) {
            *entry = before;
            return Ok(false);
        }
        let course = Course { run: run.clone(), push: Arc::new(push), step, is_stopped: Arc::default() };
        let result = course.follow(entry, stop).await;
        run.client.settle().await;
        for (track, step) in run.tracks.iter().zip(&run.plan.steps) {
            entry.calls += track.tally.calls.load(Relaxed);
            entry.retries += track.tally.retries.load(Relaxed);
            let notes = track.update(|state| state.notes.clone());
            entry.notes.extend(notes.into_iter().map(|note| format!("{}: {note}", step.name)));
            let warnings = track.update(|state| state.warnings.clone());
            entry.warnings.extend(warnings.into_iter().map(|warning| format!("{}: {warning}", step.name)));
        }
        if let Err(error) = result {
            (entry.status, entry.error) = (Status::Failed, Some(error.to_string()));
        }
        let is_stopped = course.is_stopped.load(Relaxed);
        match ended.filter(|_| !is_stopped) {
            Some(_) if ends_job => resume::finish(&run.folder, &run.plan.job),
            Some(path) => {
                let mut entry = serde_json::json!(entry);
                run.plan.job.secrets.mask_report(&mut entry);
                std::fs::write(path, entry.to_string())
                    .map_err(|error| Error::new(format!("cannot note that it has ended: {error}")))?;
            }
            None => {}
        }
        Ok(is_stopped)
    });
    runtime.shutdown_timeout(GRACE);
    result
}

/// One push under way.
struct Course {
    run: Arc<Run>,
    push: Arc<Push>,
    /// Its number in events, after those of the requests.
    step: usize,
    is_stopped: Arc<AtomicBool>,
}

impl Course {
    async fn follow(&self, entry: &mut Entry, mut stop: Stopper<'_>) -> Result<()> {
        (self.run.events)(Event::Started { step: self.step, name: self.push.name.clone() });
        let difference = tokio::select! {
            biased;
            () = &mut stop => {
                self.is_stopped.store(true, Relaxed);
                return Err(Error::new("the push was interrupted before it sent a row"));
            }
            difference = self.difference() => difference?,
        };
        let Difference { counts, notes, objection, changes } = difference;
        entry.notes = notes;
        if self.run.plan.job.settings.pushing.dry_run {
            entry.pushed = Some(self.rehearse(counts, changes).await?);
            return objection.map_or(Ok(()), Err);
        }
        entry.pushed.get_or_insert_default().counts.unchanged = counts.unchanged;
        match objection {
            Some(objection) => Err(objection),
            None => self.send(counts.changes(), changes, entry, stop).await,
        }
    }

    fn journal(&self) -> std::path::PathBuf {
        Journal::path(self.run.folder.kept(), &safe_name(&self.push.name))
    }

    /// Reads both sides, and all that the actions need.
    async fn difference(&self) -> Result<Difference> {
        let (run, push) = (self.run.clone(), self.push.clone());
        let (path, folder) = (push.source.clone(), run.folder.clone());
        let source = cpu::spawn(move || push::read_source(&path, folder.scratch())).result().await?;
        if let Some(at) = push.target {
            let sheet = Sheet::new(run.plan.steps[at].name.clone(), run.plan.link_columns(at));
            run.tracks[at].sheet.get_or_init(|| Mutex::new(Some(sheet)));
            if let Some(age) = Journal::age(&self.journal()) {
                tokio::time::sleep(SETTLING.saturating_sub(age)).await;
            }
        }
        driver::drive(&run).await;
        let target = push.target.map(|at| self.target(at)).transpose()?;
        blocking(move || {
            let (wanted, is_dry) = (wanted(&run.plan, &push), run.plan.job.settings.pushing.dry_run);
            match push.target.zip(target) {
                Some((at, target)) => {
                    let options = &run.plan.request(at).options;
                    push::compare(&push, [source, target], options, &wanted, (is_dry, run.folder.scratch()))
                }
                None => push::listed(&push, source, &wanted),
            }
        })
        .await
    }

    fn target(&self, at: usize) -> Result<Sheet> {
        let track = &self.run.tracks[at];
        let sheet = track.sheet.get().and_then(|sheet| lock(sheet).take());
        match (track.update(|state| state.stop.clone()), sheet) {
            (None, Some(sheet)) => Ok(sheet),
            (stop, _) => {
                let place = format!("the target {} cannot be read whole", self.run.plan.steps[at].name);
                Err(self.cause(stop.unwrap_or(Stop::Passed)).at(place))
            }
        }
    }

    /// Why a request was stopped. The report has no entry for what it needed, so this tells of that too.
    fn cause(&self, stop: Stop) -> Error {
        let failure = |at: &usize| match self.run.tracks[*at].update(|state| state.stop.clone())? {
            Stop::Failed(error) => Some(error),
            _ => None,
        };
        match stop {
            Stop::Failed(error) => error,
            Stop::Skipped(why) => match self.run.plan.order.iter().find_map(failure) {
                Some(error) => error.at(why),
                None => Error::new(why),
            },
            Stop::Passed => Error::new("a script skipped it, or steered past it"),
        }
    }
}

fn wanted(plan: &Plan, push: &Push) -> Vec<Wanted> {
    let mut wanted = Vec::new();
    for &(action, at) in &push.actions {
        for (_, call) in plan.steps[at].calls() {
            if let Function::Column(column) = &call.function {
                wanted.push(Wanted { action, side: column.side, name: column.name.clone() });
            }
        }
    }
    wanted
}
