//! The executor: walks the plan, fans out, applies back-pressure and emits events.
//!
//! `driver` goes through the plan's order and starts a `visit` to each step. A visit gets its `bindings` from the steps
//! above it and runs one `walk` for each; a walk has a `caller` fetch its pages, and `landing` puts them in order.
//! When no more visits can come, `publish` puts the table in place. Steps wait for each other through their `track`.
//! For an incremental table, `past` reads the published one, `starts` chooses the walks, and `night` gathers the news.

mod bindings;
mod caller;
mod checkpoint;
mod context;
mod driver;
mod fetch;
mod files;
mod frame;
mod journal;
mod landing;
mod login;
mod night;
mod notify;
mod past;
mod prefetch;
mod publish;
mod push;
mod report;
mod resume;
mod row_choice;
mod script_tokens;
mod scripts;
mod seal;
mod session;
mod shards;
mod spread;
mod starts;
mod track;
mod visit;
mod walk;
mod whole;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::http::{Call, Client, Tally};
use crate::model::{Error, Evidence, HttpSettings, Out, Result, Secrets, Split};
use crate::plan::listing::Listed;
use crate::plan::{Plan, Step};
use crate::store::{Folder, Hold};
use crate::table::{self, Sample};
use context::{Goal, Run};
use journal::{Head, Journal};
pub use login::Login;
pub use past::listing;
pub use push::tables_or_pushes;
pub use report::{Entry, Event, Events, Exchange, Pushed, Report, Status};
pub use whole::{Occasion, whole};

/// How long an ending run waits for its workers.
const GRACE: Duration = Duration::from_secs(2);

/// Fetches and publishes the tables, until done or until `stop` is. An error means that nothing was sent.
pub fn tables(plan: Plan, events: Events, stop: impl Future<Output = ()>) -> Result<Report> {
    let (out, split) = (plan.job.settings.out.clone(), plan.job.settings.split.clone());
    if split.is_some() {
        shards::check(&plan)?;
    }
    let goal = if split.as_ref().is_some_and(|split| split.shard.is_some()) { Goal::Shard } else { Goal::Tables };
    execute(plan, goal, &out, events, stop, |run, interrupted| {
        let mut report = run.report(interrupted);
        let tidied = match &split {
            Some(split @ Split { shard: Some(index), .. }) if !interrupted => shards::stage(run, split, *index),
            Some(_) if report.status == Status::Failed => Ok(()),
            Some(split) => shards::clear(run, split),
            None if report.status == Status::Failed => {
                // If even this cannot be written, the failure in the report says why.
                let _ = resume::leave(run);
                Ok(())
            }
            // The last push lets go of it.
            None if run.plan.job.settings.pushing.after_tables && !run.plan.job.pushes.is_empty() => {
                run.journal.folder().map(drop)
            }
            None => {
                resume::finish(&run.folder, &run.plan.job);
                Ok(())
            }
        };
        if let Err(error) = tidied {
            report.fail("(staging)", &error);
        }
        Ok(report)
    })
}

/// A dry run that fetches what other requests depend on, so as to list every linked call.
pub fn links(plan: Plan, events: Events, stop: impl Future<Output = ()>) -> Result<(Vec<Listed>, Report)> {
    let mut listed = listing(&plan);
    execute(plan, Goal::Links, &scratch()?.path().into(), events, stop, |run, interrupted| {
        let report = run.report(interrupted);
        for ((listed, entry), at) in listed.iter_mut().zip(&report.requests).zip(&run.plan.order) {
            match (entry.status, run.tracks[*at].update(|state| state.listed.take())) {
                (Status::Failed, _) => listed.error.clone_from(&entry.error),
                (Status::Ok, Some(calls)) => listed.calls = calls,
                _ => listed.skipped = listed.skipped.take().or(entry.error.clone()),
            }
        }
        Ok((listed, report))
    })
}

pub struct Preview {
    pub entry: Entry,
    /// What is known of how it pages, in words.
    pub paging: String,
    pub exchanges: Vec<Exchange>,
    pub sample: Option<Sample>,
    pub report: Report,
}

/// Fetches the first pages of one step, and what it needs, into a table that is thrown away.
pub fn preview(
    plan: Plan,
    step: usize,
    rows: usize,
    events: Events,
    stop: impl Future<Output = ()>,
) -> Result<Preview> {
    execute(plan, Goal::Preview(step), &scratch()?.path().into(), events, stop, |run, interrupted| {
        let entry = run.entry(step, interrupted);
        let file = entry.file.as_deref().map(|name| run.folder.read(name)).transpose()?.flatten();
        Ok(Preview {
            sample: file.map(|file| table::sample(file, 0, rows)).transpose()?,
            exchanges: run.tracks[step].update(|state| std::mem::take(&mut state.exchanges)),
            report: run.report(interrupted),
            paging: paging_in_words(&run.plan.steps[step], &entry),
            entry,
        })
    })
}

fn paging_in_words(step: &Step, entry: &Entry) -> String {
    let written: Vec<String> = step.paging.functions.iter().map(ToString::to_string).collect();
    match (&entry.paging, entry.evidence) {
        (Some(line), _) => format!("Found by itself, as with {line}"),
        _ if !written.is_empty() => written.join(", "),
        _ if entry.partial => "Not known yet: there may be more than was fetched".into(),
        (_, Some(Evidence::Counted)) => "One page, which has as many rows as the server's total".into(),
        (_, Some(Evidence::Ended)) => "One page, and the server shows that it has no more".into(),
        _ => "One call, with no sign of more and none of the end".into(),
    }
}

/// The bytes at a URL, for a collection or an OpenAPI document that is not a file.
pub fn download(url: &url::Url) -> Result<Bytes> {
    let (settings, secrets) = (HttpSettings::default(), Secrets::default());
    let client = Client::new(&settings, secrets, std::env::temp_dir(), Arc::new(|_| {}))?;
    let response = runtime()?.block_on(client.send(&Call::get(url.clone()), &Tally::default()))?;
    match response.body.len() {
        _ if response.status >= 300 => Err(client.refusal(&response)),
        size if size > 256 << 20 => Err(Error::new("it is larger than the limit of 256 MiB")),
        _ => response.body.bytes(),
    }
}

/// Calls wait rather than compute, so one thread serves them all and leaves the other cores to decoding.
pub fn runtime() -> Result<tokio::runtime::Runtime> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| Error::new(format!("cannot start: {error}")))
}

fn scratch() -> Result<tempfile::TempDir> {
    tempfile::tempdir()
        .map_err(|error| Error::new(format!("cannot make a temporary folder: {error}")).fix("set TMPDIR"))
}

/// Sets a run up with the clock and the journal that its goal calls for.
fn begin(plan: Plan, goal: Goal, folder: Folder, events: Events) -> Result<Run> {
    let split = plan.job.settings.split.clone();
    let (plan, place) = match &split {
        Some(split) => (shards::prepare(plan, split, &folder)?, Some(folder.scratch().join("journal"))),
        None if goal == Goal::Tables => {
            let plan = resume::prepare(plan, &folder)?;
            let place = resume::place(&folder, &plan.job);
            (plan, Some(place))
        }
        None => (plan, None),
    };
    let journal = Journal::new(place, Head::of(&plan), goal == Goal::Shard, plan.job.secrets.clone());
    let run = Run::new(plan, goal, folder.into(), journal.into(), events)?;
    match split {
        Some(split) if goal == Goal::Tables => shards::load(&run, &split)?,
        None if run.plan.job.settings.resume => resume::reopen(&run)?,
        _ => {}
    }
    Ok(run)
}

fn execute<T>(
    plan: Plan,
    goal: Goal,
    out: &Out,
    events: Events,
    stop: impl Future<Output = ()>,
    conclude: impl FnOnce(&Run, bool) -> Result<T>,
) -> Result<T> {
    let runtime = runtime()?;
    let result = runtime.block_on(async {
        let folder = Folder::open(out, if goal == Goal::Shard { Hold::Shared } else { Hold::Alone })?;
        let (mut run, mut stop) = (Arc::new(begin(plan, goal, folder, events)?), std::pin::pin!(stop));
        let interrupted = loop {
            tokio::select! {
                biased;
                () = &mut stop => break true,
                () = run.start_over.notified() => {}
                () = driver::drive(&run) => break false,
            }
            run = Arc::new(run.afresh()?);
        };
        run.client.settle().await;
        conclude(&run, interrupted)
    });
    runtime.shutdown_timeout(GRACE);
    result
}
