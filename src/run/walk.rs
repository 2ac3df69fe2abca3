//! Fetches the pages that one walk asks for, ahead of need where it can, and lands those that it accepts.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::caller::Caller;
use super::context::Goal;
use super::fetch::Received;
use super::journal::{Key, Note};
use super::prefetch::Prefetch;
use super::shards::Share;
use super::visit::Visit;
use super::{Event, resume, row_choice, session};
use crate::decode::{LeftOut, Page};
use crate::model::{Error, Result, lock};
use crate::paging::{Next, Outcome, Verdict, Walk, may_mean_no_such_page};
use crate::plan::Role;
use crate::script::Next as Steer;

/// A script that has sent a request again so often, with the same answer each time, will not stop.
const MOST_REPEATS: u64 = 1000;

pub enum Ending {
    Done(Outcome),
    /// Its first call got a status that `ignore` lists.
    Ignored(Error),
    /// A write was answered with text, which makes no table.
    Text,
    /// Its checkpoint is too old.
    Expired,
    /// By a script.
    Skipped,
}

/// How far a walk rests on the run that this one resumes.
#[derive(Default)]
struct Past {
    /// Its last page came from the journal, so the next may be there too.
    is_replaying: bool,
    /// No page has come from the server yet, so its cursor may have expired.
    is_unconfirmed: bool,
    /// Set while a failure would be the fault of the pages that were kept.
    suspect: Option<Key>,
}

/// `index` is the walk's place among those of its visit.
pub async fn walk(visit: &Visit<'_>, index: usize, mut caller: Arc<Caller>) -> Result<Ending> {
    let mut past = Past::default();
    let mut ending = match visit.share {
        Share::Pages { index, count } => stride(visit, &caller, index, count).await,
        _ => pages(visit, index, &caller, &mut past).await,
    };
    if let (Err(_), Some(key)) = (&ending, past.suspect) {
        let why = "a walk could not go on from where the last run stopped, so it started afresh";
        forget(visit, index, Some(key), why).await?;
        ending = pages(visit, index, &caller, &mut Past::default()).await;
    }
    if let Ok(Ending::Expired) = ending {
        caller = caller.afresh();
        ending = pages(visit, index, &caller, &mut Past::default()).await;
    }
    let ending = ending?;
    if !matches!(ending, Ending::Skipped) {
        caller.note_walk();
    }
    visit.landing.close(index).await?;
    Ok(ending)
}

/// Takes back all that a walk has brought, so that it can start again.
async fn forget(visit: &Visit<'_>, index: usize, key: Option<Key>, why: &str) -> Result<()> {
    if let Some(key) = key {
        visit.run.journal.note(resume::log(&visit.run.plan.steps[visit.at]), key, &Note::Void)?;
    }
    visit.run.tracks[visit.at].note(why.into());
    visit.landing.retract(index).await
}

async fn pages(visit: &Visit<'_>, index: usize, caller: &Arc<Caller>, past: &mut Past) -> Result<Ending> {
    let (run, track) = (visit.run, &visit.run.tracks[visit.at]);
    let (mut walk, mut prefetch) = (Walk::new(&caller.step().paging, visit.expected), Prefetch::default());
    let (mut exploring, mut has_begun) = (None, false);
    let mut left_out = LeftOut::default();
    loop {
        let is_first = walk.is_on_first_page();
        let (most, may_overshoot) = prefetch.room(visit);
        let requests = walk.requests(if past.is_replaying { 1 } else { most }, may_overshoot);
        let mut received = match prefetch.next(caller, requests).await {
            Ok(fetched) => {
                steer(visit, fetched.next);
                match fetched.received {
                    Some(received) => received,
                    None if is_first && !has_begun => return Ok(Ending::Skipped),
                    None => return Err(Error::new("a script skipped one of its pages")),
                }
            }
            Err(error) => match walk.refused(None, error)?.next {
                Next::End(outcome) => return Ok(done(outcome, &left_out)),
                _ => continue,
            },
        };
        if let Some(ending) = look_over(visit, caller, &mut received, is_first).await? {
            return Ok(ending);
        }
        if is_first {
            // While one walk tries guesses, the others wait here for what it learns.
            exploring.take();
            exploring = Some(track.exploring.lock().await);
        }
        let verdict = judge(caller, &mut walk, &received, past)?;
        exploring.take_if(|_| !walk.is_exploring());
        caller.keep_refusal(&mut received)?;
        if verdict.keep_from.is_some() || received.page.as_ref().is_ok_and(|page| page.count == 0) {
            caller.note_checkpoints(&received)?;
        }
        if let Some(skip) = verdict.keep_from {
            prefetch.note(&received);
            let page =
                keep(visit, index, caller, &mut received, skip, !std::mem::replace(&mut has_begun, true)).await?;
            if caller.step().gives_rows {
                let rows = visit.landing.land(index, &received, &caller.links, past.is_unconfirmed).await?;
                let (calls, total) =
                    (track.tally.calls.load(Relaxed), walk.total().filter(|_| caller.links.is_empty()));
                (run.events)(Event::Progress { step: visit.at, rows, calls, total });
            }
            if is_first && page.is_text && caller.step().gives_rows {
                return Ok(Ending::Text);
            }
            left_out.add(&page.left_out);
        }
        match verdict.next {
            // Calls for pages past the end would hold up the check.
            Next::Ask if walk.is_past_last_page() => prefetch = Prefetch::default(),
            Next::Ask => {}
            Next::Retry(number) => run.client.wait_to_retry(&received.response.url, number, &track.tally).await,
            Next::Restart(why) => {
                (prefetch, *past) = (Prefetch::default(), Past::default());
                forget(visit, index, received.key, why).await?;
            }
            Next::End(outcome) => return Ok(done(outcome, &left_out)),
        }
    }
}

fn done(mut outcome: Outcome, left_out: &LeftOut) -> Ending {
    outcome.warnings.extend(row_choice::left_out_warnings(left_out, &outcome));
    Ending::Done(outcome)
}

/// Settles where an answer's rows are, and ends the walk if the answer is one that the request's settings provide for.
async fn look_over(
    visit: &Visit<'_>,
    caller: &Arc<Caller>,
    received: &mut Received,
    is_first: bool,
) -> Result<Option<Ending>> {
    if is_first {
        row_choice::ask_if_record_is_page(caller, received).await?;
    }
    caller.agree_on_rows(received).await;
    if visit.run.goal == Goal::Preview(visit.at) {
        let exchange = caller.previewed(received).await;
        visit.run.tracks[visit.at].update(|state| state.exchanges.push(exchange));
    }
    let status = received.response.status;
    if caller.has_expired(status, is_first) {
        return caller.keep_refusal(received).map(|()| Some(Ending::Expired));
    }
    let Some(refusal) = received.page.as_ref().err().filter(|_| is_first).cloned() else { return Ok(None) };
    if caller.request().options.ignore.contains(&status) {
        return caller.keep_refusal(received).map(|()| Some(Ending::Ignored(refusal)));
    }
    // It fails either way, but its script may be there to stop the run on just such an answer.
    steer(visit, caller.test(received).await.ok().and_then(|tested| tested.next));
    Ok(None)
}

/// Hands an answer to the walk, and keeps track of whether a failure would be the fault of pages from the last run.
fn judge(caller: &Caller, walk: &mut Walk, received: &Received, past: &mut Past) -> Result<Verdict> {
    let status = received.response.status;
    past.is_unconfirmed |= walk.is_on_first_page() && received.is_resumed && caller.step().role != Role::Write;
    let may_have_expired =
        received.page.is_ok() || !walk.is_counted() && !matches!(status, 401 | 408 | 429 | 502..=504);
    past.suspect = received.key.filter(|_| past.is_unconfirmed && may_have_expired);
    let verdict = match &received.page {
        Ok(page) => walk.page(&received.answer_with(page)).map_err(|error| caller.about(error))?,
        Err(error) => walk.refused(Some(status), error.clone())?,
    };
    (past.is_replaying, past.suspect) = (received.replayed, None);
    past.is_unconfirmed &= received.replayed || verdict.keep_from.is_none();
    Ok(verdict)
}

/// Does all that comes before a page lands, and gives the page less its first `skip` items.
async fn keep(
    visit: &Visit<'_>,
    index: usize,
    caller: &Caller,
    received: &mut Received,
    skip: usize,
    is_first: bool,
) -> Result<Arc<Page>> {
    let step = caller.step();
    caller.follow(&received.response.url);
    if skip > 0 {
        caller.skip_items(received, skip).await;
    }
    let page = received.page.clone()?;
    // Postman would have sent only the first page of a request that we page unasked.
    let keeps_state = step.paging.functions.is_empty() && step.scripts.after.iter().any(|traits| traits.changes_state);
    if is_first || page.count > 0 && !keeps_state {
        steer(visit, caller.test(received).await?.next);
    }
    if is_first && index == 0 {
        session::begin(caller, received)?;
        watch_for_loop(visit, &page)?;
    }
    if step.gives_rows {
        page.note.iter().for_each(|note| visit.run.tracks[visit.at].note(note.clone()));
        row_choice::note_shape(visit.run, visit.at, received)?;
    }
    Ok(page)
}

/// A shard's share of a counted walk: every `count`th page, until one looks like the end. Gather decides where it is.
async fn stride(visit: &Visit<'_>, caller: &Arc<Caller>, index: u64, count: u64) -> Result<Ending> {
    let (rules, mut prefetch, mut previous) = (&caller.step().paging, Prefetch::default(), (0, None));
    for done in 0.. {
        let (most, may_overshoot) = prefetch.room(visit);
        let window = if may_overshoot { most.min(2 * done + 1) } else { 1 };
        let requests = (done..done + window.max(1)).map(|nth| rules.address_of(index + nth as u64 * count).into());
        let Some(mut received) = prefetch.next(caller, requests.collect()).await?.received else { break };
        if received.answer().is_some_and(|answer| rules.is_last(index + done as u64 * count, &answer)) {
            break;
        }
        match &received.page {
            Ok(page) if page.count > 0 && page.count >= previous.0 && previous.1 != Some(page.digest()?) => {
                previous = (page.count, Some(page.digest()?));
                prefetch.note(&received);
            }
            Err(_) if may_mean_no_such_page(received.response.status) => {
                caller.keep_refusal(&mut received)?;
                break;
            }
            Err(error) if (index, done) == (0, 0) => return Err(error.clone()),
            _ => break,
        }
    }
    Ok(Ending::Done(Outcome::default()))
}

fn steer(visit: &Visit, next: Option<Steer>) {
    if next.is_some() {
        *lock(visit.next) = next;
    }
}

fn watch_for_loop(visit: &Visit, page: &Page) -> Result<()> {
    let is_steered = lock(visit.next).is_some();
    let digest = if is_steered { page.digest()? } else { 0 };
    let repeats = visit.run.tracks[visit.at].update(|state| {
        state.repeats = (digest, if is_steered && state.repeats.0 == digest { state.repeats.1 + 1 } else { 0 });
        state.repeats.1
    });
    if repeats < MOST_REPEATS {
        return Ok(());
    }
    *lock(visit.next) = None;
    Err(Error::new("a script has sent it 1,000 times in a row with the same answer")
        .fix("check when it stops calling setNextRequest"))
}
