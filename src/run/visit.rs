//! One visit to a step: waits for what it needs, then runs a walk for each of its bindings, several at a time.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::bindings::Tuple;
use super::caller::Caller;
use super::context::{Goal, Run, Scopes};
use super::frame::Frame;
use super::landing::Landing;
use super::session::{self, Sources};
use super::shards::{self, Share};
use super::starts::Starts;
use super::track::{Stop, Track};
use super::walk::{self, Ending};
use super::{Event, night, past, publish};
use crate::model::{Error, Evidence, Result, lock};
use crate::plan::{NeedKind, Role};
use crate::script::Next;
use crate::template::Function;

/// How many walks a preview makes of each request above the one that it shows.
const PREVIEW_WALKS: usize = 5;

pub struct Visit<'a> {
    pub run: &'a Arc<Run>,
    pub at: usize,
    pub landing: Landing<'a>,
    /// The walks under way, which share the room to read ahead.
    pub active: AtomicUsize,
    /// The number of rows that another request says there are, if this visit is one walk.
    pub expected: Option<u64>,
    pub share: Share,
    /// What a script last asked of `setNextRequest`.
    pub next: &'a Mutex<Option<Next>>,
}

/// The driver has opened the step's track, and this closes it.
pub async fn visit(run: &Arc<Run>, at: usize, scopes: Arc<Scopes>, iterations: Range<usize>) -> Option<Next> {
    let (track, next) = (&run.tracks[at], Mutex::new(None));
    if track.update(|state| state.stop.is_none() && !state.finished)
        && let Err(stop) = attempt(run, at, scopes, iterations, &next).await
    {
        track.stop(stop);
    }
    track.update(|state| (state.open, state.visits) = (false, state.visits + 1));
    lock(&next).take()
}

async fn attempt(
    run: &Arc<Run>,
    at: usize,
    scopes: Arc<Scopes>,
    iterations: Range<usize>,
    next: &Mutex<Option<Next>>,
) -> Result<(), Stop> {
    let (step, track) = (&run.plan.steps[at], &run.tracks[at]);
    let sources = session::sources(run, at).await?;
    let mut frame = Frame::new(run, at, &scopes, iterations.start);
    if run.goal == Goal::Links && !is_needed(run, at) {
        return list_only(run, at, &frame, &sources).await;
    }
    frame.check(run, at)?;
    (run.events)(Event::Started { step: at, name: step.name.clone() });
    let total = Caller::new(run.clone(), at, frame.clone(), sources.clone(), Tuple::new()).total().await?;
    let total = night::total(run, at, total).await?;
    let is_one_walk = step.join.keys.is_empty() && iterations.len() == 1 && frame.windows.is_none();
    let share = shards::begin(run, at, iterations.start, is_one_walk).await?;
    let table = publish::table(run, at).await?;
    let visit = Visit {
        run,
        at,
        landing: Landing::new(run, at, table),
        active: AtomicUsize::new(0),
        expected: total.filter(|_| is_one_walk),
        share,
        next,
    };

    let at_once = if step.is_ordered() { 1 } else { run.plan.job.settings.http.concurrency.saturating_mul(2) };
    let most = match run.goal {
        Goal::Preview(shown) if shown == at => run.plan.job.settings.max_pages.unwrap_or(1),
        Goal::Preview(_) => PREVIEW_WALKS,
        _ => usize::MAX,
    };
    let (mut starts, mut later) = (Starts::new(run, at, &frame, &sources).await?, iterations.clone().skip(1));
    let (mut walks, mut sum, mut more) = (FuturesUnordered::new(), Sum::default(), true);
    while more || !walks.is_empty() {
        tokio::select! {
            biased;
            caller = starts.next(), if more && walks.len() < at_once => match caller?.filter(|_| sum.walks < most) {
                Some(caller) => {
                    if matches!(share, Share::Walks { .. }) && !share.takes(caller.walk_id(false).await?) {
                        continue;
                    }
                    if run.goal == Goal::Links {
                        list(run, at, &caller).await?;
                    }
                    walks.push(walk::walk(&visit, sum.walks, caller));
                    sum.walks += 1;
                }
                None => match later.next() {
                    Some(iteration) => {
                        frame = Frame::new(run, at, &scopes, iteration);
                        frame.check(run, at).map_err(|error| error.at(format!("data row {}", iteration + 1)))?;
                        starts = Starts::new(run, at, &frame, &sources).await?;
                    }
                    None => more = false,
                },
            },
            Some(ending) = walks.next() => sum.add(ending?, track),
        }
        visit.active.store(walks.len(), Relaxed);
    }
    drop(walks);
    shards::end(run, at, iterations.start, share).await?;
    let is_sample = run.goal != Goal::Shard && sum.check(run, at, total.filter(|_| !is_one_walk))?;
    // Walks that together reach the `total` setting are counted, whatever ended each of them.
    let is_counted = !is_one_walk && !is_sample && total == Some(sum.rows);
    track.weaken(if is_counted { Some(Evidence::Counted) } else { sum.evidence });
    let (table, was_sent) = (visit.landing.into_table(), sum.walks == 0 || sum.skipped < sum.walks);
    track.update(|state| {
        let table = table.filter(|_| sum.texts == 0 || state.rows > 0);
        (state.table, state.partial) = (table, state.partial || is_sample);
        state.visited |= was_sent;
        state.visited_now |= was_sent;
    });
    Ok(())
}

/// How a visit's walks have ended.
#[derive(Default)]
struct Sum {
    walks: usize,
    rows: u64,
    cut: bool,
    evidence: Option<Evidence>,
    skipped: usize,
    texts: usize,
    ignored: usize,
    refusal: Option<Error>,
}

impl Sum {
    fn add(&mut self, ending: Ending, track: &Track) {
        match ending {
            Ending::Done(outcome) => {
                (self.rows, self.cut) = (self.rows + outcome.rows, self.cut || outcome.is_sample);
                self.weaken(outcome.evidence);
                outcome.warnings.into_iter().for_each(|warning| track.warn(warning));
            }
            Ending::Skipped | Ending::Expired => self.skipped += 1,
            Ending::Text => self.texts += 1,
            Ending::Ignored(refusal) => {
                // The server has said that there is nothing here.
                self.weaken(Evidence::Ended);
                self.ignored += 1;
                self.refusal.get_or_insert(refusal);
            }
        }
    }

    fn weaken(&mut self, evidence: Evidence) {
        self.evidence = Some(self.evidence.map_or(evidence, |so_far| so_far.min(evidence)));
    }

    /// Fails where the walks together cannot be the table, and says whether they are only a sample of it.
    fn check(&self, run: &Run, at: usize, total: Option<u64>) -> Result<bool> {
        let (Sum { walks, ignored, rows, .. }, may_sample) = (self, run.plan.job.settings.max_pages.is_some());
        match &self.refusal {
            // The few parents that have changed may well all lack what the others have.
            Some(refusal) if ignored == walks && *walks > 1 && !run.tracks[at].night.has_passed_over() => {
                let error = refusal.clone().at(format!("all {walks} walks ended in a status that `ignore` lists"));
                return Err(error.fix("check the URL: it is unlikely that none of them exists"));
            }
            Some(_) => {
                run.tracks[at].note(format!("ignored {ignored} of {walks} walks, for a status that `ignore` lists"))
            }
            None => {}
        }
        match total.filter(|total| rows < total) {
            Some(total) if !may_sample => {
                Err(Error::new(format!("the `total` setting says that there are {total} rows, but {rows} came"))
                    .fix("check the paging, and that both requests have the same filter"))
            }
            short => Ok(self.cut || short.is_some()),
        }
    }
}

/// Whether a dry run must fetch this step to list another's calls. It never sends a write.
fn is_needed(run: &Run, at: usize) -> bool {
    let plan = &run.plan;
    // A cookie changes nothing that is listed, so it matters only to a step that is itself fetched.
    let needs_it = |other: &usize| {
        let mut needs = plan.steps[*other].needs.iter().filter(|need| need.step == at);
        needs.any(|need| need.kind != NeedKind::Schema && (need.kind != NeedKind::Cookie || is_needed(run, *other)))
    };
    plan.steps[at].role != Role::Write && plan.steps[at].dependents.iter().any(needs_it)
}

async fn list_only(run: &Arc<Run>, at: usize, frame: &Arc<Frame>, sources: &Sources) -> Result<(), Stop> {
    let mut starts = Starts::new(run, at, frame, sources).await?;
    run.tracks[at].update(|state| state.listed = Some(state.listed.take().unwrap_or_default()));
    while let Some(caller) = starts.next().await? {
        list(run, at, &caller).await?;
    }
    run.tracks[at].update(|state| state.visited = true);
    Ok(())
}

async fn list(run: &Run, at: usize, caller: &Caller) -> Result<()> {
    let answers = caller.answers().await?;
    let known = |function: &Function| match caller.known(function, &answers) {
        value if function.is_positional() => value.map(|value| Some(value.unwrap_or_default())),
        value => Ok(value.ok().flatten()),
    };
    let calls = past::listed(&run.plan, at, &caller.frame.blueprint, &caller.position, &known)?;
    run.tracks[at].update(|state| state.listed.get_or_insert_default().extend(calls));
    Ok(())
}
