//! One pass through a list, by one way of asking: takes each answer, and says what it was.

use std::sync::Arc;

use super::checks::{Check, Checks};
use super::counting::Counting;
use super::ending::{self, Expect, Length};
use super::facts::Facts;
use super::order::Order;
use super::position::{Pointer, Position};
use super::repeats::{self, Repeat};
use super::row_log::{Digest, RowLog};
use super::strategy::Strategy;
use super::totals::{Progress, Reach, Totals};
use super::{PageAddress, PageRequest, Rules, advice};
use crate::decode::Mark;
use crate::model::{Counter, Error, Evidence, Paging, Result, Unit, value};
use crate::vocabulary::Trust;

const MOST_EMPTY_PAGES: u64 = 1000;
const MOST_REPEATED_PAGES: u64 = 20;
/// How fast the number of pages that are fetched ahead grows with each full page.
const WINDOW_GROWTH: u64 = 8;

/// What a pass starts from.
#[derive(Clone)]
pub struct Start<'a> {
    pub rules: &'a Rules,
    /// The number of rows that another request says there are.
    pub expected: Option<u64>,
    /// The pass before, if the list moved during it.
    pub earlier: Option<Arc<RowLog>>,
    pub is_first_pass: bool,
}

pub struct Pass<'a> {
    pub start: Start<'a>,
    pub position: Position,
    pub order: Order,
    pub counting: Counting,
    pub totals: Totals,
    pub log: RowLog,
    pub checks: Checks,
    pub seen: Seen,
    /// The pages accepted, and their rows less any that were dropped as copies.
    pub pages: u64,
    pub rows: u64,
    /// The last page accepted.
    pub previous: Option<(Arc<Facts>, PageAddress)>,
    /// Why the next call is made, or `None` once no page follows.
    pub expect: Option<Expect>,
    /// What the end rests on.
    pub evidence: Evidence,
    pub warnings: Vec<String>,
    /// Blank answers to the call that is being made.
    pub blanks: u32,
    window: u64,
}

/// What the pages so far have been like.
#[derive(Debug, Clone, Default)]
pub struct Seen {
    /// A page has followed a shorter one.
    pub is_uneven: bool,
    /// They have had a next link or cursor, other than a bare number.
    pub had_pointer: bool,
    /// The last ones in a row that brought nothing new, and those that only brought what was added meanwhile.
    pub stalls: u64,
    pub latecomers: u64,
    /// Page 0 was empty, so it is not one of the server's pages.
    starts_at_one: bool,
    /// The last had several rows with the same value for `LastRow`.
    had_tie: bool,
}

/// What an answer was.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    /// A page, of which so many rows at the start have come before.
    Keep(usize),
    Drop,
    Retry(u32),
    Restart(Cause),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cause {
    Moved,
    /// A call was repeated, and the server moves the cursor with each call, or may.
    CursorMoved,
}

/// Why a pass cannot go on.
pub enum Stuck {
    /// Asking this way did not bring the next page. Another way might.
    NoEffect(Error),
    Failed(Error),
}

impl From<Error> for Stuck {
    fn from(error: Error) -> Stuck {
        Stuck::Failed(error)
    }
}

impl From<Stuck> for Error {
    fn from((Stuck::NoEffect(error) | Stuck::Failed(error)): Stuck) -> Error {
        error
    }
}

impl<'a> Pass<'a> {
    pub fn new(start: &Start<'a>, strategy: Option<Strategy>) -> Pass<'a> {
        Pass {
            start: start.clone(),
            position: Position::new(start.rules, strategy),
            order: Order::Position,
            counting: Counting::default(),
            totals: Totals::new(start.expected),
            log: RowLog::after(start.earlier.clone()),
            checks: Checks::default(),
            seen: Seen::default(),
            pages: 0,
            rows: 0,
            previous: None,
            expect: Some(Expect::Open),
            evidence: Evidence::Ended,
            warnings: Vec::new(),
            blanks: 0,
            window: 1,
        }
    }

    pub fn rules(&self) -> &'a Rules {
        self.start.rules
    }

    pub fn is_over(&self) -> bool {
        self.expect.is_none() && self.checks.pending().is_none()
    }

    /// The server's word that there is more.
    pub fn promise(&self) -> Option<&str> {
        if let Some(Expect::Promised(said) | Expect::Owed(said)) = &self.expect { Some(said) } else { None }
    }

    /// Whether rows that come twice mean anything. They do not in a feed, nor where the user's own step overlaps.
    pub fn is_watched(&self) -> bool {
        let has_own_step = |counter: &Counter| counter.step.is_some_and(|step| Some(step) != counter.size);
        self.rules().checkpoints.is_empty() && !self.position.counter().is_some_and(has_own_step)
    }

    /// The call to make next.
    pub fn request(&self) -> PageRequest {
        if let Some(page) = self.checks.pending() {
            return PageRequest { page: page.clone(), is_fresh: true, most_retries: Some(1) };
        }
        let most_retries = (self.expect == Some(Expect::LikelyOver)).then_some(1);
        PageRequest { page: self.position.address(0), is_fresh: self.blanks > 0, most_retries }
    }

    /// How many pages to have on their way, the next one included. With no total, only if `may_overshoot`.
    pub fn window(&self, may_overshoot: bool) -> u64 {
        let is_in_doubt = matches!(self.expect, Some(Expect::InDoubt | Expect::LikelyOver));
        // Pages that are fetched out of order can miss rows of a list that is moving.
        let is_steady = self.checks.pending().is_none() && self.blanks == 0 && !self.log.has_diverged();
        let Some(counter) = self.position.counter().filter(|_| self.pages > 0 && is_steady && !is_in_doubt) else {
            return 1;
        };
        let progress = self.progress(self.rows);
        let page = counter.step.unwrap_or(self.rules().learned.longest()).max(1);
        let done = if counter.step.is_some() { self.position.skipped() } else { progress.rows };
        let by_rows = self.totals.rows().and_then(|total| total.checked_sub(done)).map(|left| left.div_ceil(page));
        match by_rows.or(self.totals.pages().and_then(|total| total.checked_sub(progress.pages))) {
            Some(left) => left.max(1),
            None if may_overshoot => self.window,
            None => 1,
        }
    }

    /// Takes the answer to `request`.
    pub fn take(&mut self, facts: &Arc<Facts>) -> Result<Step, Stuck> {
        if self.checks.pending().is_some() {
            let marks = self.marks(facts)?;
            return Ok(self.checks.answer(&marks, &self.log));
        }
        match self.previous.clone() {
            None => self.counting.see_first(facts, self.start.rules),
            Some((before, _)) if facts.is_blank(Some(&before)) || self.is_owed_but_empty(facts) => {
                return self.blank(advice::blank_page(facts, self.pages + 1));
            }
            Some((before, _)) if repeats::may_have_skipped_a_page(self, facts, &before)? => {
                return Ok(Step::Restart(Cause::CursorMoved));
            }
            Some((first, _)) if self.pages == 1 && self.counting.is_of_inner_rows(self, &first, facts)? => {
                // Page one is at hand, so the pass can start again from it.
                *self = Pass {
                    counting: Counting::of_inner_rows(),
                    ..Pass::new(&self.start, self.position.strategy.clone())
                };
                return self.take(&first).map(|_| Step::Drop);
            }
            Some(_) => {}
        }
        self.blanks = 0;
        let marks = self.marks(facts)?;
        match repeats::judge(self, facts, &marks)? {
            Repeat::No => return self.accept(facts, &marks),
            Repeat::Unsure(check, page) => self.checks.begin(check, page),
            Repeat::ZeroForOne => self.position.count_from_one(),
            Repeat::Shifted => return Ok(Step::Restart(Cause::Moved)),
            Repeat::PastTheEnd => self.end(),
            Repeat::Unproven(warning) => {
                self.doubt(warning);
                self.end();
            }
        }
        Ok(Step::Drop)
    }

    /// Takes an error in place of a page after the first. It has a status unless the server gave no answer.
    pub fn refused(&mut self, status: Option<u16>, error: Error) -> Result<Step, Stuck> {
        if self.checks.pending().is_some() {
            return Ok(self.checks.answer(&[], &self.log));
        }
        let is_counted = self.position.counter().is_some();
        match status {
            _ if self.expect.as_ref().is_some_and(|expect| expect.ends_on(status, is_counted)) => {
                self.end();
                Ok(Step::Drop)
            }
            // An error inside a good status may pass, as a blank answer may.
            Some(..300) if self.blanks < self.rules().retries => Ok(self.retry()),
            Some(status) if status < 300 || super::may_mean_no_such_page(status) => Err(Stuck::NoEffect(error)),
            _ => Err(Stuck::Failed(error)),
        }
    }

    /// An empty list where a total says that there is more gets one more chance, since the walk would fail.
    fn is_owed_but_empty(&self, facts: &Facts) -> bool {
        let is_empty = facts.count() == 0 && !facts.signals.hints_at_end();
        matches!(self.expect, Some(Expect::Owed(_))) && is_empty && self.blanks == 0
    }

    /// After a promise, a blank answer is retried and then fails. Otherwise it is the end once it has come twice.
    fn blank(&mut self, error: Error) -> Result<Step, Stuck> {
        if self.blanks == 0 && !matches!(self.expect, Some(Expect::Promised(_))) {
            self.blanks = 1;
            return Ok(Step::Drop);
        }
        match self.promise() {
            Some(_) if self.blanks < self.rules().retries => return Ok(self.retry()),
            Some(said) => return Err(Stuck::NoEffect(error.at(said))),
            None => self.end(),
        }
        Ok(Step::Drop)
    }

    fn retry(&mut self) -> Step {
        self.blanks += 1;
        Step::Retry(self.blanks)
    }

    fn end(&mut self) {
        self.expect = None;
        if self.totals.rows().is_none() && self.is_watched() && !self.log.has_consecutive_ids() {
            self.checks.begin_with_last_page();
        }
    }

    /// Notes that the end will prove nothing, and why that should be looked at, if it should.
    fn doubt(&mut self, warning: Option<String>) {
        self.evidence = Evidence::Unconfirmed;
        self.warnings.extend(warning.filter(|warning| !self.warnings.contains(warning)));
    }

    /// The marks of a page's rows. A request that makes one call needs them only to count its keys against a total.
    fn marks(&mut self, facts: &Facts) -> Result<Vec<Mark>> {
        let may_have_total = facts.signals.all().next().is_some() || self.start.expected.is_some();
        let is_needed = self.position.leader().is_some() || may_have_total && !self.rules().primary_key.is_empty();
        if is_needed { self.counting.marks(facts, self.start.rules) } else { Ok(Vec::new()) }
    }

    fn accept(&mut self, facts: &Arc<Facts>, marks: &[Mark]) -> Result<Step, Stuck> {
        let (rules, digest, page_before) = (self.rules(), Digest::of(marks), self.log.last_page());
        if !marks.is_empty() {
            self.log.compare(digest);
        }
        let Some(skip) = repeats::copies_at_start(self, facts, marks)? else {
            self.checks.begin(Check::Twin(marks[0]), self.position.one_row_back());
            return Ok(Step::Drop);
        };
        let count = self.counting.add(facts, rules);
        let length = Length::of(self, count);
        self.note_page(facts, length, skip, page_before == Some(digest))?;
        self.log.add(marks, digest, skip, self.order != Order::Position);
        self.totals.see(rules, facts, self.rows, count)?;
        rules.learned.adopt(count, None);
        let (address, counted_on) = (self.position.address(0), self.position.counted_on(self.rows, count));
        (self.pages, self.rows) = (self.pages + 1, self.rows + count - skip as u64);

        let pointer = self.position.pointer(facts)?;
        if let (1, Pointer::New(value)) = (self.pages, &pointer) {
            self.order = Order::of(self, value, facts);
        }
        let is_all_copies = skip > 0 && skip == marks.len();
        let expect = ending::after(
            self,
            &ending::Page { facts, length, pointer: &pointer, can_count_on: counted_on.is_some(), is_all_copies },
        )?;
        if expect.is_none() && ending::shows_nothing(self, facts, &pointer) {
            self.doubt(advice::may_be_wrong_path(self, facts));
        }
        self.seen.had_pointer |= facts.signals.pointer(Trust::Sure).is_some_and(|it| value::count(&it.value).is_none());

        // Stepping by the rows that came never skips one, whatever the server hides.
        let whole_page = self.position.counter().and_then(|counter| counter.size).unwrap_or(rules.learned.longest());
        self.position.advance(facts, if count == 0 { whole_page.max(1) } else { count }, counted_on)?;
        self.window = if length == Length::Full { self.window.saturating_mul(WINDOW_GROWTH) } else { 1 };
        if count > 0 {
            self.checks.note_last_page(facts.was_sent_early.then(|| address.clone()));
        }
        match expect {
            None => self.end(),
            expect => self.expect = expect,
        }
        let before = self.previous.replace((facts.clone(), address));
        if let Some(((before, page), digest)) = before.zip(page_before)
            && before.is_from_earlier_run
            && !facts.is_from_earlier_run
            && self.order == Order::Position
            && before.count() > 0
        {
            self.checks.begin(Check::Resumed(digest), page);
        }
        Ok(Step::Keep(skip))
    }

    /// Notes what a page is like, and fails a walk that would never end.
    fn note_page(&mut self, facts: &Facts, length: Length, copies: usize, is_repeat: bool) -> Result<()> {
        let is_empty = length == Length::Empty;
        let follows_shorter = !is_empty && self.pages > 1 && self.expect == Some(Expect::LikelyOver);
        let is_latecomer = follows_shorter && length == Length::Shorter && copies == 0 && self.position.is_by_offset();
        self.seen.is_uneven |= follows_shorter;
        self.seen.latecomers = if is_latecomer { self.seen.latecomers + 1 } else { 0 };
        self.seen.starts_at_one |= is_empty && self.position.is_page_zero(0);
        self.seen.stalls = if is_empty || is_repeat { self.seen.stalls + 1 } else { 0 };
        // A filter that leaves out its bound loses the rest of a tie that a page ends in.
        if let Some(Paging::LastRow(column)) = self.position.leader().cloned() {
            if self.seen.had_tie && copies == 0 && !is_empty {
                self.doubt(Some(advice::ties(&column)));
            }
            self.seen.had_tie = facts.page.marks(&[column], true)?.array_windows().any(|[a, b]| a.id == b.id);
        }
        match self.seen.stalls {
            MOST_EMPTY_PAGES.. => Err(advice::endless(self)),
            MOST_REPEATED_PAGES.. if is_repeat => Err(advice::no_effect(self)),
            _ => Ok(()),
        }
    }

    /// So many rows, with the rows and pages that lie before a counter's start.
    pub fn progress(&self, rows: u64) -> Progress {
        // With rows inside the items of a list, a total may count either.
        let inner_rows =
            self.counting.nested_rows().filter(|inner| self.is_over() && self.totals.rows() == Some(*inner));
        let (rows_before, pages_before) = match self.position.counter() {
            // Servers count from 0 or 1, so we assume the fewest.
            None | Some(Counter { start: 0 | 1, .. }) => (0, 0),
            Some(Counter { unit, start, size, .. }) => {
                let page = size.unwrap_or(u64::MAX).min(self.rules().learned.longest()).max(1);
                match unit {
                    Unit::Pages => ((start - 1).saturating_mul(page), start - 1),
                    Unit::Rows => (*start, start.div_ceil(page)),
                }
            }
        };
        let pages = self.pages.saturating_sub(self.seen.starts_at_one.into());
        Progress {
            rows: inner_rows.unwrap_or(rows).saturating_add(rows_before),
            pages: pages.saturating_add(pages_before),
        }
    }

    pub fn reach(&self) -> Reach {
        match self.totals.reach(self.progress(self.rows)) {
            // Some of the rows that reach it have come twice.
            Reach::Reached if self.log.has_overlap() => Reach::Unknown,
            reach => reach,
        }
    }
}
