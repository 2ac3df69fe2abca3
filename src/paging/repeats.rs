//! What it means when a page has rows that have come before.

use super::checks::Check;
use super::ending::Expect;
use super::facts::Facts;
use super::order::Order;
use super::pass::{Pass, Stuck};
use super::position::Pointer;
use super::row_log::Digest;
use super::totals::Reach;
use super::{PageAddress, advice, doubts};
use crate::decode::Mark;
use crate::model::{Paging, Result};

/// So many pages on, any list has ended.
const FAR_AHEAD: u64 = 100_000;
/// A server that stops at a usual number of at least so many rows may have a limit there.
const SMALLEST_RESULT_WINDOW: u64 = 1000;

/// Whether a page repeats an earlier one, and why.
pub enum Repeat {
    No,
    /// Only this call can tell.
    Unsure(Check, PageAddress),
    /// The server has taken page 0 for page 1.
    ZeroForOne,
    /// Rows may have shifted by a page.
    Shifted,
    /// The server gives its last page for any after it.
    PastTheEnd,
    /// That, or it takes no notice of what is asked. There is a warning if the number of rows suggests so.
    Unproven(Option<String>),
}

pub fn judge(pass: &Pass, facts: &Facts, marks: &[Mark]) -> Result<Repeat, Stuck> {
    let Some((last, (before, address))) = pass.log.last_page().zip(pass.previous.as_ref()) else {
        return Ok(Repeat::No);
    };
    let digest = Digest::of(marks);
    let is_copy = match pass.checks.rows_are_steady {
        _ if marks.is_empty() || !pass.log.has_page(digest.ids) => false,
        // A filter that includes its bound ends with the last row alone.
        _ if pass.order == Order::Keyset && marks.len() == 1 && digest.ids == last.ids => false,
        _ if pass.log.has_page(digest.rows) => true,
        Some(are_steady) => !are_steady,
        // Asking again would move such a cursor on.
        None if pass.position.is_repeating() || before.count() == 0 => false,
        None => return Ok(Repeat::Unsure(Check::Steady, address.clone())),
    };
    let may_have_shifted = pass.order == Order::Position && pass.start.is_first_pass && pass.pages > 2;
    let has_reached_total = matches!(pass.reach(), Reach::Reached | Reach::OnlyThisPage);
    match pass.pages {
        _ if !is_copy => Ok(Repeat::No),
        2.. if pass.expect == Some(Expect::LikelyOver) => Ok(Repeat::PastTheEnd),
        _ if digest.ids != last.ids && may_have_shifted => Ok(Repeat::Shifted),
        _ if digest.ids != last.ids => Err(advice::circle(pass).into()),
        1 if pass.position.is_page_zero(1) && !has_reached_total => Ok(Repeat::ZeroForOne),
        1 => first_page_again(pass, before),
        _ => last_page_again(pass, facts),
    }
}

/// A guess has failed. The user's own counter may have met a list of one page, unless that page was full.
fn first_page_again(pass: &Pass, first: &Facts) -> Result<Repeat, Stuck> {
    let is_by_last_row = matches!(pass.position.leader(), Some(Paging::LastRow(_)));
    let is_users_counter =
        pass.position.strategy.is_none() && pass.position.has_next_on_every_page() && !is_by_last_row;
    let may_have_more = pass.reach() != Reach::OnlyThisPage;
    let is_full = pass.rules().asked_size().is_some_and(|size| first.count() >= size);
    if !is_users_counter || pass.promise().is_some() || is_full && may_have_more {
        return Err(Stuck::NoEffect(advice::no_effect(pass)));
    }
    let looks_capped = doubts::is_usual_size(first.count()) && may_have_more;
    Ok(Repeat::Unproven(looks_capped.then(|| advice::may_have_no_effect(pass))))
}

fn last_page_again(pass: &Pass, facts: &Facts) -> Result<Repeat, Stuck> {
    let (is_counted, pointer) = (pass.position.counter().is_some(), pass.position.pointer(facts)?);
    let is_stuck = match pass.checks.clamps {
        _ if !is_counted => !matches!(pointer, Pointer::New(_)) || pass.position.has_next_on_every_page(),
        _ if pass.expect == Some(Expect::InDoubt) => true,
        Some(clamps) => clamps,
        None => return Ok(Repeat::Unsure(Check::Clamps, pass.position.address(FAR_AHEAD))),
    };
    let says_last = facts.signals.says_last() || !is_counted && matches!(pointer, Pointer::Empty | Pointer::Absent);
    if !is_stuck {
        Ok(Repeat::No)
    } else if pass.promise().is_some() && !says_last && pass.reach() != Reach::Reached {
        Err(Stuck::NoEffect(advice::no_effect(pass)))
    } else if is_counted && doubts::is_usual_size(pass.rows) && pass.rows >= SMALLEST_RESULT_WINDOW {
        Ok(Repeat::Unproven(Some(advice::may_be_window(pass))))
    } else {
        Ok(Repeat::PastTheEnd)
    }
}

/// How many rows at the start of a page are copies, to be dropped. `None` if only the server can tell.
pub fn copies_at_start(pass: &Pass, facts: &Facts, marks: &[Mark]) -> Result<Option<usize>> {
    if !facts.page.can_skip() || pass.counting.counts_inner_rows() || !pass.is_watched() {
        return Ok(Some(0));
    }
    let (log, is_by_offset) = (&pass.log, pass.position.is_by_offset());
    let unchanged = log.overlap(marks, false);
    // A server that filters its pages after cutting them counts the rows that it hides.
    let follows_gap = is_by_offset && (pass.expect == Some(Expect::LikelyOver) || pass.seen.is_uneven);
    Ok(match pass.checks.overlaps_are_twins {
        // A row that has changed is a newer version, unless the walk has not moved.
        _ if pass.order == Order::Keyset => Some(log.overlap(marks, pass.position.pointer(facts)? == Pointer::Same)),
        _ if follows_gap => Some(unchanged),
        _ if log.has_diverged() => Some(log.overlap(marks, true)),
        _ if unchanged == 0 || !log.is_second_look() || !is_by_offset => Some(0),
        are_twins => are_twins.map(|are_twins| if are_twins { 0 } else { unchanged }),
    })
}

/// A cursor that never changes is moved by the server, so a call that went out twice has skipped a page.
pub fn may_have_skipped_a_page(pass: &Pass, facts: &Facts, before: &Facts) -> Result<bool> {
    let was_repeated = facts.was_retried || pass.blanks > 0 || before.is_from_earlier_run && !facts.is_from_earlier_run;
    if !was_repeated || pass.position.has_next_on_every_page() {
        return Ok(false);
    }
    let pointer = pass.position.pointer(facts)?;
    let stands_still = pass.position.is_repeating() || pointer == Pointer::Same && facts.count() > 0;
    // If page two is the last, nothing shows whether its cursor would have changed.
    let is_token = pass.order == Order::Opaque && matches!(pass.position.leader(), Some(Paging::Cursor { .. }));
    let is_unknown = is_token && pass.pages == 1 && !matches!(pointer, Pointer::New(_));
    Ok(stands_still || is_unknown && pass.start.is_first_pass)
}
