//! The calls that prove one guess or fail it.

use std::sync::Arc;

use super::doubts::Doubts;
use super::facts::Facts;
use super::first_page::FirstPage;
use super::guess::{Basis, Guess, Proof};
use super::pass::{Pass, Start, Step, Stuck};
use super::{PageAddress, PageRequest, may_mean_no_such_page};
use crate::decode::Mark;
use crate::model::{Error, Paging, Result};
use crate::vocabulary::Trust;

/// How many empty pages a guess that may mean nothing is followed through.
const MOST_EMPTY_PAGES: u64 = 3;

/// An answer, or the status and the error that came in its place.
pub type Reply<'a> = Result<&'a Arc<Facts>, (Option<u16>, Error)>;

pub struct Trial<'a> {
    pub guess: Guess,
    /// It has taken page one by this guess.
    pub pass: Pass<'a>,
    call: Call,
    /// The guess has worked for this request before, so an error is a fault and not a sign that it is wrong.
    is_known: bool,
    /// One of its calls has been answered with a blank, and made again.
    has_had_blank: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Call {
    /// The calls of the proofs of these names. Page 1 may have had the ids of page one with other values.
    Overlap,
    PageOne,
    PageZero {
        one_had_the_ids: bool,
    },
    Keyset,
    Control,
    Second,
    /// Page one as written, after the guess has failed in a way that a list which moved would explain.
    Recheck {
        had_other_rows: bool,
    },
}

/// What an answer has shown.
pub enum Finding {
    /// The trial goes on, after this.
    Next(Step),
    /// The guess is right, and the pass has done this with the answer.
    Proven(Step),
    /// Nothing follows page one this way. That is the end only if the guess `is_believed` with no new rows.
    Empty { is_believed: bool },
    /// With `had_other_rows`, it brought rows that page one lacks although the list has held still.
    Failed { had_other_rows: bool },
    /// Page one is not as it was.
    Moved,
}

const FAILED: Finding = Finding::Failed { had_other_rows: false };

impl<'a> Trial<'a> {
    /// `None` where the proof cannot be had, for want of a row to hold it against.
    pub fn new(start: &Start<'a>, guess: Guess, first: &FirstPage, is_known: bool) -> Option<Trial<'a>> {
        let call = match guess.proof {
            Proof::Overlap | Proof::FirstPage if first.len() == 0 => return None,
            Proof::None | Proof::Control => Call::Second,
            Proof::Overlap => Call::Overlap,
            Proof::FirstPage => Call::PageOne,
            Proof::Keyset => Call::Keyset,
        };
        let pass = pass_by(start, &guess, &first.facts).ok()?;
        Some(Trial { guess, pass, call, is_known, has_had_blank: false })
    }

    /// Whether its calls count against the few that a request may spend on a round number of rows.
    pub fn is_probe(&self) -> bool {
        self.guess.basis == Basis::Probe && !self.is_known
    }

    /// Whether the request or the response names this very way, and it needs no proof but new rows.
    pub fn is_plain(&self) -> bool {
        self.guess.basis == Basis::Named && self.guess.proof == Proof::None
    }

    /// Whether the next call is an ordinary page two, which later pages may be fetched along with.
    pub fn may_read_ahead(&self) -> bool {
        self.call == Call::Second && self.guess.basis == Basis::Named
    }

    pub fn request(&self, first: &FirstPage, doubts: &Doubts) -> PageRequest {
        let strategy = &self.guess.strategy;
        let mut request: PageRequest = match (self.call, &strategy.paging) {
            (Call::Overlap, _) => self.pass.position.one_row_back().into(),
            (Call::PageOne, _) => strategy.address(&1.into()).into(),
            (Call::PageZero { .. }, _) => strategy.address(&0.into()).into(),
            (Call::Keyset, Paging::LastRow(column)) => strategy.address(&first.first_value(column).into()).into(),
            (Call::Second, _) => self.pass.request(),
            _ => PageRequest { is_fresh: true, ..PageAddress::default().into() },
        };
        request.is_fresh |= self.has_had_blank;
        if self.is_probe() {
            request.most_retries = Some(0);
        } else if !self.is_trusted() && doubts.certain.is_none() {
            request.most_retries = Some(1);
        }
        request
    }

    fn is_trusted(&self) -> bool {
        self.is_known || self.guess.proof == Proof::None
    }

    /// Takes the reply to `request`. An error that may be the true cause of a later failure goes to `refusal`.
    pub fn take(
        &mut self,
        reply: Reply,
        first: &FirstPage,
        doubts: &Doubts,
        refusal: &mut Option<Error>,
    ) -> Result<Finding> {
        let marks = reply.as_ref().map_or(Ok(Vec::new()), |facts| first.marks_of(facts))?;
        match &reply {
            _ if self.call == Call::Second => self.second_page(reply, &marks, first, doubts, refusal),
            Err((status, error)) if self.is_known && !status.is_some_and(may_mean_no_such_page) => Err(error.clone()),
            Ok(facts) if facts.is_blank(Some(&first.facts)) && facts.status != 204 && !self.has_had_blank => {
                self.has_had_blank = true;
                Ok(Finding::Next(Step::Drop))
            }
            _ => self.proof(reply.ok(), &marks, first),
        }
    }

    /// Takes the answer to any call but that for page two.
    fn proof(&mut self, facts: Option<&Arc<Facts>>, marks: &[Mark], first: &FirstPage) -> Result<Finding> {
        let is_first = first.is_same(marks);
        let counts_from_zero = self.pass.position.counter().is_some_and(|counter| counter.start == 0);
        self.call = match self.call {
            Call::Overlap if first.row_starts(first.len().checked_sub(1), marks) => {
                self.is_known = true;
                Call::Second
            }
            // So it counts from one, unless a row has just been inserted.
            Call::Overlap if first.row_starts(first.len().checked_sub(2), marks) && counts_from_zero && !is_first => {
                self.count_from(1, first, Call::Control)?
            }
            Call::PageOne if first.is_unchanged(marks) => self.count_from(1, first, Call::Second)?,
            Call::PageOne if is_first || first.shared(marks) == 0 => Call::PageZero { one_had_the_ids: is_first },
            Call::PageZero { one_had_the_ids } if first.is_unchanged(marks) || is_first && !one_had_the_ids => {
                self.count_from(0, first, Call::Second)?
            }
            Call::PageZero { one_had_the_ids: true } => self.count_from(1, first, Call::Second)?,
            Call::Keyset if first.row_starts(Some(1), marks) => Call::Second,
            Call::Control if is_first => {
                // The walk goes on from this answer, since the first one's cursor may be used up.
                self.pass = pass_by(&self.pass.start, &self.guess, facts.unwrap_or(&first.facts))?;
                return Ok(Finding::Proven(Step::Drop));
            }
            Call::Recheck { had_other_rows } if is_first => return Ok(Finding::Failed { had_other_rows }),
            Call::Control | Call::Recheck { .. } => return Ok(if marks.is_empty() { FAILED } else { Finding::Moved }),
            _ => return Ok(self.recheck_or_fail(marks, first)),
        };
        Ok(Finding::Next(Step::Drop))
    }

    fn count_from(&mut self, start: u64, first: &FirstPage, next: Call) -> Result<Call> {
        self.guess.strategy = self.guess.strategy.starting_at(start);
        self.pass = pass_by(&self.pass.start, &self.guess, &first.facts)?;
        Ok(next)
    }

    fn second_page(
        &mut self,
        reply: Reply,
        marks: &[Mark],
        first: &FirstPage,
        doubts: &Doubts,
        refusal: &mut Option<Error>,
    ) -> Result<Finding> {
        let page = reply.as_ref().ok().filter(|_| self.pass.checks.pending().is_none());
        let has_counted_down = page.and_then(|facts| first.has_counted_down(facts));
        if has_counted_down == Some(false) && doubts.certain.is_none() {
            return Ok(FAILED);
        }
        if page.is_some() && self.has_too_much_of_first(marks, first) {
            return Ok(self.recheck_or_fail(marks, first));
        }
        let rows_before = self.pass.rows;
        let taken = match &reply {
            Ok(facts) => self.pass.take(facts),
            Err((status, error)) => self.pass.refused(*status, error.clone()),
        };
        let step = match taken {
            Ok(step) => step,
            Err(Stuck::Failed(error)) if self.is_known || self.is_plain() => return Err(error),
            Err(Stuck::NoEffect(error) | Stuck::Failed(error)) => {
                // That a server refuses a parameter which nothing suggested is no news.
                let is_news = match &reply {
                    Err((status, _)) => self.is_plain() || !matches!(status, Some(400..500)),
                    Ok(facts) => facts.is_blank(Some(&first.facts)) || self.guess.strategy.parameter.is_none(),
                };
                *refusal = Some(error).filter(|_| is_news);
                return Ok(self.recheck_or_fail(marks, first));
            }
        };
        let has_new_rows = self.pass.rows > rows_before;
        Ok(match step {
            Step::Keep(_) if has_new_rows && self.guess.proof == Proof::Control && has_counted_down != Some(true) => {
                self.call = Call::Control;
                Finding::Next(Step::Drop)
            }
            Step::Keep(_) if has_new_rows || self.pass.totals.has_changed(self.pass.rows) => Finding::Proven(step),
            Step::Retry(number) if !self.is_trusted() && (number > 1 || self.is_probe()) => FAILED,
            Step::Restart(_) | Step::Retry(_) => Finding::Next(step),
            _ if self.pass.is_over() => {
                Finding::Empty { is_believed: self.is_believed_if_empty(&reply, first, doubts) }
            }
            _ if !self.is_trusted() && self.pass.pages > MOST_EMPTY_PAGES => FAILED,
            _ => Finding::Next(Step::Drop),
        })
    }

    /// Whether page two is mostly page one. A list that has moved gives a few rows again, and the pass deals with those,
    /// as it does with a page that has just the ids of page one.
    fn has_too_much_of_first(&self, marks: &[Mark], first: &FirstPage) -> bool {
        let (shared, is_link) = (first.shared(marks), self.guess.strategy.parameter.is_none());
        match self.guess.proof {
            _ if shared == 0 || first.has_ids_of(marks) || !first.has_distinct_rows() => false,
            Proof::None if is_link => false,
            Proof::FirstPage => true,
            _ if first.has_first_row_in(marks) => true,
            // A filter that includes its bound gives one row again.
            Proof::Control => shared > 1,
            _ => shared * 2 > first.len(),
        }
    }

    /// A wrong guess can bring an empty page too, so that ends the walk only where the guess had good reason.
    fn is_believed_if_empty(&self, reply: &Reply, first: &FirstPage, doubts: &Doubts) -> bool {
        let (Guess { strategy, proof, basis }, signals) = (&self.guess, &first.facts.signals);
        let Some(pointer) = strategy.field.as_ref().and_then(|field| signals.get(field)) else {
            let is_proven = *basis == Basis::Named || *proof != Proof::None && doubts.certain.is_none();
            // Many servers say "more" of any full page, and take it back on the next.
            let is_taken_back = reply.as_ref().is_ok_and(|facts| facts.signals.says_last());
            // A refusal of the page after a round one may be a limit of the account.
            let may_be_limit = matches!(reply, Err((Some(400 | 422), _))) && doubts.looks_capped;
            return signals.pointer(Trust::Likely).is_none() && (is_proven && !may_be_limit || is_taken_back);
        };
        if pointer.pointer().is_none_or(|trust| trust == Trust::Unknown) {
            return false;
        }
        if first.len() > 0 {
            let is_usual = strategy.parameter.as_deref() == Some("cursor") && pointer.pointer() <= Some(Trust::Likely);
            return *basis == Basis::Named || is_usual || first.is_keyset(pointer);
        }
        // The same empty page again may only mean that the parameter was ignored.
        !reply.as_ref().is_ok_and(|facts| facts.signals.get(&pointer.field).is_some_and(|it| it.value == pointer.value))
    }

    fn recheck_or_fail(&mut self, marks: &[Mark], first: &FirstPage) -> Finding {
        // With a row or two to a page, a row that is inserted makes the next call repeat page one.
        let may_have_shifted =
            marks.len() <= 2 && self.guess.basis == Basis::Named && self.guess.proof != Proof::Control;
        if marks.is_empty() || first.is_same(marks) && !may_have_shifted {
            return FAILED;
        }
        self.call = Call::Recheck { had_other_rows: first.shared(marks) < marks.len() };
        Finding::Next(Step::Drop)
    }
}

fn pass_by<'a>(start: &Start<'a>, guess: &Guess, first: &Arc<Facts>) -> Result<Pass<'a>> {
    let mut pass = Pass::new(start, Some(guess.strategy.clone()));
    pass.take(first)?;
    Ok(pass)
}
