//! Whether another page follows one that has been accepted. `docs/paging.md` has the same rules as a table.

use super::facts::Facts;
use super::order::Order;
use super::pass::{Pass, Stuck};
use super::position::Pointer;
use super::totals::Reach;
use super::{advice, doubts};
use crate::model::{Counter, Paging, Result, Unit};
use crate::vocabulary::Trust;

/// How many pages in a row may have nothing but records beside an empty list, or rows that were added meanwhile.
const MOST_PAGES_BESIDE_THE_LIST: u64 = 20;
const MOST_LATECOMERS: u64 = 3;
/// How many empty pages in a row end a walk by link or cursor that has reached its total.
const MOST_EMPTY_PAGES_PAST_TOTAL: u64 = 3;

/// Why the next call is made, which decides what its answer may be.
#[derive(Debug, Clone, PartialEq)]
pub enum Expect {
    /// The server has said that there is more, so a blank answer or an error is a fault.
    Promised(String),
    /// A total has not been reached. A 404 ends the walk, which the total then fails.
    Owed(String),
    /// Nothing speaks either way. A 404 is the end, and so is a blank answer that comes twice.
    Open,
    /// The page may well have been the last. A 400 is the end too.
    InDoubt,
    /// All says that it was the last, and the call only makes sure. Any answer but new rows is the end.
    LikelyOver,
}

impl Expect {
    /// Whether this error status, or no answer at all, means that there is no such page.
    pub fn ends_on(&self, status: Option<u16>, is_counted: bool) -> bool {
        match (self, status) {
            (Expect::LikelyOver, _) => true,
            (Expect::InDoubt, Some(status)) => super::may_mean_no_such_page(status),
            (Expect::Open | Expect::Owed(_), Some(404)) | (_, Some(416)) => is_counted,
            _ => false,
        }
    }
}

/// The length of a page against that of others.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Length {
    Empty,
    /// Shorter than one that this request has had.
    Shorter,
    /// A first page that is short, or whose size is not known. The server may cap its pages there.
    Unproven,
    Full,
}

impl Length {
    /// That of a page of `count` rows, which the pass has yet to accept.
    pub fn of(pass: &Pass, count: u64) -> Length {
        match pass.position.counter().and_then(|counter| counter.size).or(pass.rules().asked_size()) {
            _ if count == 0 => Length::Empty,
            Some(size) if count >= size => Length::Full,
            _ if count < pass.rules().learned.longest() => Length::Shorter,
            None if doubts::is_usual_size(count) => Length::Full,
            _ if pass.pages == 0 => Length::Unproven,
            _ => Length::Full,
        }
    }
}

/// The page that the pass has just counted.
pub struct Page<'a> {
    pub facts: &'a Facts,
    pub length: Length,
    pub pointer: &'a Pointer,
    /// The pointer that led to it was a bare number, so the next can be worked out.
    pub can_count_on: bool,
    pub is_all_copies: bool,
}

/// `None` is the end.
pub fn after(pass: &Pass, page: &Page) -> Result<Option<Expect>, Stuck> {
    match pass.position.leader() {
        None => Ok(None),
        Some(Paging::Count(counter)) => Ok(after_counted(pass, page, counter)?),
        // A filter that includes its bound gives the last rows again at the end. If they fill a page, it cannot move on.
        Some(_) if page.is_all_copies && pass.order == Order::Keyset => {
            let is_stuck = page.length == Length::Full && pass.rules().learned.longest() > 1;
            if is_stuck { Err(Stuck::NoEffect(advice::no_effect(pass))) } else { Ok(None) }
        }
        Some(_) => Ok(after_followed(pass, page)?),
    }
}

/// Whether a walk by link or cursor ends on its first page with not even an empty place for one.
pub fn shows_nothing(pass: &Pass, facts: &Facts, pointer: &Pointer) -> bool {
    let has_pointers = matches!(pass.position.leader(), Some(Paging::Cursor { .. } | Paging::NextUrl(_)));
    has_pointers && pass.pages == 1 && *pointer == Pointer::Absent && !facts.signals.hints_at_end()
}

/// For a walk by page number or offset.
fn after_counted(pass: &Pass, page: &Page, counter: &Counter) -> Result<Option<Expect>> {
    let (signals, length) = (&page.facts.signals, page.length);
    let reach = match counter.step.zip(pass.totals.rows()) {
        // With a step of the user's own, the offset counts and the rows do not.
        Some((step, total)) if pass.position.skipped().saturating_add(step) < total => Reach::Unknown,
        Some(_) => Reach::Reached,
        None => pass.reach(),
    };
    if signals.says_last() {
        return Ok((matches!(reach, Reach::Short(_)) && length != Length::Empty).then_some(Expect::InDoubt));
    }
    if let Some(sign) = signals.says_more().or(signals.pointer(Trust::Sure)) {
        return Ok(Some(Expect::Promised(sign.promise())));
    }
    Ok(match (length, reach) {
        (_, Reach::Reached) => None,
        (Length::Empty, _) => may_follow_empty(pass, page.facts, counter)?.then_some(Expect::InDoubt),
        (_, Reach::Short(said)) => Some(Expect::Owed(said)),
        _ if signals.has_empty_pointer() || pass.seen.had_pointer => None,
        (Length::Shorter, reach) => after_shorter(pass, page.facts, counter, reach == Reach::MayBeShort),
        (Length::Unproven, Reach::OnlyThisPage) if !doubts::is_usual_size(pass.rows) => {
            pass.rules().learned.second_looks.take().then_some(Expect::InDoubt)
        }
        (Length::Unproven, _) | (Length::Full, Reach::OnlyThisPage) => Some(Expect::InDoubt),
        (Length::Full, _) => Some(Expect::Open),
    })
}

/// An empty page may not be past the end if it is page 0, or if another list in it has new records.
fn may_follow_empty(pass: &Pass, facts: &Facts, counter: &Counter) -> Result<bool> {
    if pass.position.is_page_zero(0) {
        return Ok(true);
    }
    let has_new_records = match (&pass.previous, facts.page.digest_of_other_lists()?) {
        (_, None) => false,
        (Some((before, _)), digest) => before.page.digest_of_other_lists()? != digest,
        (None, Some(_)) => counter.unit == Unit::Pages,
    };
    Ok(has_new_records && pass.seen.stalls < MOST_PAGES_BESIDE_THE_LIST)
}

/// A page that is shorter than another is the last, unless the server may filter its pages after cutting them.
fn after_shorter(pass: &Pass, facts: &Facts, counter: &Counter, may_be_short_of_total: bool) -> Option<Expect> {
    if pass.seen.latecomers >= MOST_LATECOMERS {
        return None;
    }
    // Which of two lists, or of two levels of one, the size is about is not known for sure.
    let has_two_lists = facts.page.candidates.len() > 1 && pass.pages > 1 && !facts.page.is_xml();
    if counter.until_empty || has_two_lists || pass.counting.nested_rows().is_some() {
        return Some(Expect::InDoubt);
    }
    let was_never_full = counter.size.is_none_or(|size| pass.rules().learned.longest() < size);
    let may_filter = pass.position.strategy.is_some() || was_never_full || pass.seen.is_uneven;
    let is_worth_a_call = may_be_short_of_total || may_filter && pass.pages > 1 && counter.step.is_none();
    is_worth_a_call.then_some(Expect::LikelyOver)
}

/// For a walk by link, cursor or last row.
fn after_followed(pass: &Pass, page: &Page) -> Result<Option<Expect>> {
    let (signals, pointer, reach) = (&page.facts.signals, page.pointer, pass.reach());
    let (flag, is_empty, is_first) = (signals.says_more(), page.length == Length::Empty, pass.pages == 1);
    let leads_on = matches!(pointer, Pointer::New(_)) || *pointer == Pointer::Same && !is_empty;
    if signals.says_last() {
        return Ok((leads_on && !is_empty && matches!(reach, Reach::Short(_))).then_some(Expect::InDoubt));
    }
    let promise = flag.map(|flag| Expect::Promised(flag.promise()));
    if leads_on {
        // A name such as `endCursor` only says where the page ends.
        let field = pass.position.strategy.as_ref().and_then(|strategy| signals.get(strategy.field.as_ref()?));
        let is_position = field.is_some_and(|signal| signal.pointer() == Some(Trust::Possible));
        return Ok(promise.or(match reach {
            // Some servers have a next link on every page, even past the end.
            Reach::Reached if is_empty && pass.seen.stalls >= MOST_EMPTY_PAGES_PAST_TOTAL => None,
            _ if !pass.position.has_next_on_every_page() && is_position && page.length != Length::Full => {
                Some(Expect::Open)
            }
            _ if !pass.position.has_next_on_every_page() => {
                Some(Expect::Promised("the page before points to another".into()))
            }
            _ if is_empty => None,
            Reach::Reached => None,
            Reach::Short(said) => Some(Expect::Owed(said)),
            _ => Some(Expect::Open),
        }));
    }
    if *pointer == Pointer::Absent && page.can_count_on && !is_empty && reach != Reach::Reached {
        return Ok(promise.or(Some(if page.length == Length::Full { Expect::InDoubt } else { Expect::LikelyOver })));
    }
    // On page one, a path that finds nothing may be a slip, so any cursor in sight counts against it. A cursor that
    // stands still on an empty page is how a feed says that it has no more for now.
    let least = if is_first && !signals.has_empty_pointer() { Trust::Likely } else { Trust::Sure };
    let other_pointer = signals.pointer(least).filter(|_| *pointer != Pointer::Same);
    let is_by_last_row = matches!(pass.position.leader(), Some(Paging::LastRow(_)));
    let must_be_there = pass.position.has_next_on_every_page() && !is_empty && (is_first || is_by_last_row);
    match flag.or(other_pointer) {
        None if !must_be_there => Ok(None),
        sign => Err(advice::finds_nothing(pass, sign)),
    }
}
