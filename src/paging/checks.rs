//! Calls that a pass makes only to understand another answer, and what they have shown.

use super::PageAddress;
use super::pass::{Cause, Step};
use super::row_log::{Digest, RowLog};
use crate::decode::Mark;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Check {
    /// Is the last page of the run that this one resumes still as it was?
    Resumed(Digest),
    /// Is the page before still as it was, now that its ids have come again? If not, rows differ at every reading.
    Steady,
    /// Is the last page still as it was? Pages that are fetched ahead reach the server in any order, so an insert can
    /// push a row onto one that has been read. With no total, only the last page shows that.
    Last,
    /// Does a page far past the end repeat the last one too?
    Clamps,
    /// Does one row further back bring the row before, and then this one? Then that row is really there twice.
    Twin(Mark),
}

#[derive(Debug, Clone, Default)]
pub struct Checks {
    /// If an answer was dropped to make it, that page is then asked for again.
    pending: Option<(Check, PageAddress)>,
    /// The last page with rows, if it was fetched ahead.
    early_page: Option<PageAddress>,
    pub rows_are_steady: Option<bool>,
    pub clamps: Option<bool>,
    pub overlaps_are_twins: Option<bool>,
    pub has_last_page_changed: bool,
}

impl Checks {
    /// The page to ask for, if a check is under way.
    pub fn pending(&self) -> Option<&PageAddress> {
        self.pending.as_ref().map(|(_, page)| page)
    }

    pub fn begin(&mut self, check: Check, page: PageAddress) {
        self.pending = Some((check, page));
    }

    pub fn note_last_page(&mut self, early_page: Option<PageAddress>) {
        self.early_page = early_page;
    }

    pub fn begin_with_last_page(&mut self) {
        self.pending = self.early_page.take().map(|page| (Check::Last, page));
    }

    /// Takes the rows that the check brought, which are none if it was refused.
    pub fn answer(&mut self, marks: &[Mark], log: &RowLog) -> Step {
        let (digest, last) = (Digest::of(marks), log.last_page());
        let has_same_ids = last.is_some_and(|last| last.ids == digest.ids);
        let has_other_ids = !has_same_ids && !marks.is_empty();
        match self.pending.take().map(|(check, _)| check) {
            Some(Check::Resumed(then)) if then.ids != digest.ids => return Step::Restart(Cause::Moved),
            // The ids came again because the list moved, which says nothing of its rows.
            Some(Check::Steady) if has_other_ids => return Step::Restart(Cause::Moved),
            Some(Check::Steady) => self.rows_are_steady = Some(last == Some(digest)),
            Some(Check::Last) => self.has_last_page_changed = has_other_ids,
            Some(Check::Clamps) => self.clamps = Some(has_same_ids),
            Some(Check::Twin(row)) => {
                self.overlaps_are_twins = Some(marks.first().copied() == log.last_row() && marks.get(1) == Some(&row));
            }
            Some(Check::Resumed(_)) | None => {}
        }
        Step::Drop
    }
}
