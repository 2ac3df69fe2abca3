//! One walk through a request's pages: page one, a search for the way on, the rest of the pass, and the verdict on it.

use std::sync::Arc;

use super::doubts::Ending;
use super::facts::{Answer, Facts};
use super::order::Order;
use super::pass::{Cause, Pass, Start, Step};
use super::search::{Findings, Progress, Search};
use super::trial::Reply;
use super::{Mode, Next, Outcome, PageRequest, Rules, Verdict, advice, doubts::Doubts};
use crate::model::{Error, Evidence, Result};

/// A list that has moved during each of so many passes will not hold still.
const MOST_PASSES: u32 = 4;

pub struct Walk<'a> {
    start: Start<'a>,
    /// While a search is on, this has only page one, and stands if the search finds nothing.
    pass: Pass<'a>,
    search: Option<Box<Search<'a>>>,
    passes: u32,
    /// Blank answers in place of page one.
    blanks: u32,
}

impl<'a> Walk<'a> {
    /// `expected` is the number of rows that another request says there are.
    pub fn new(rules: &'a Rules, expected: Option<u64>) -> Walk<'a> {
        let start = Start { rules, expected, earlier: None, is_first_pass: true };
        Walk { pass: Pass::new(&start, None), start, search: None, passes: 1, blanks: 0 }
    }

    /// The call to make next.
    pub fn request(&self) -> PageRequest {
        match &self.search {
            Some(search) => search.request(),
            None if self.blanks > 0 && self.is_on_first_page() => PageRequest { is_fresh: true, ..self.pass.request() },
            None => self.pass.request(),
        }
    }

    /// The next call and those likely to follow it, `most` at most. With no total, the later ones may lie past the end,
    /// so they come only if `may_overshoot`.
    pub fn requests(&self, most: usize, may_overshoot: bool) -> Vec<PageRequest> {
        let mut requests = vec![self.request()];
        if let Some(pass) = self.search.as_deref().map_or(Some(&self.pass), Search::likely_pass) {
            let allowed = self.start.rules.max_pages.map_or(u64::MAX, |most| most.saturating_sub(pass.pages));
            let window = pass.window(may_overshoot).min(allowed).min(most as u64);
            requests.extend((1..window).map(|ahead| pass.position.address(ahead).into()));
        }
        requests
    }

    /// Whether it goes by page number or offset, which do not expire as a cursor or a link may.
    pub fn is_counted(&self) -> bool {
        self.search.as_deref().and_then(Search::likely_pass).unwrap_or(&self.pass).position.counter().is_some()
    }

    /// Whether it needs no further page, and at most checks one that it has had.
    pub fn is_past_last_page(&self) -> bool {
        self.search.is_none() && self.pass.expect.is_none()
    }

    pub fn is_on_first_page(&self) -> bool {
        self.pass.pages == 0
    }

    /// Whether it is trying what no walk of this request has tried yet. The others should wait to learn from it.
    pub fn is_exploring(&self) -> bool {
        self.search.as_deref().is_some_and(Search::is_exploring)
    }

    /// The number of rows that the server says there are.
    pub fn total(&self) -> Option<u64> {
        self.pass.totals.rows()
    }

    /// Takes the answer to `request`.
    pub fn page(&mut self, answer: &Answer) -> Result<Verdict> {
        let rules = self.start.rules;
        if rules.mode == Mode::Once && !rules.checks_status {
            return Ok(keep_and_end(Outcome { rows: answer.page.count as u64, ..Outcome::default() }));
        }
        let facts = Arc::new(Facts::new(answer, rules)?);
        let gone_bad = || facts.status_gone_bad(&self.pass.previous.as_ref()?.0);
        if let Some(sign) = facts.signals.failure.as_ref().or_else(gone_bad).filter(|_| rules.checks_status) {
            return self.refused(Some(facts.status), advice::incomplete(rules, sign));
        }
        if self.is_on_first_page() {
            return self.first_page(&facts);
        }
        self.take(Ok(&facts))
    }

    /// Takes an error in place of the answer. It has a status unless the server gave none.
    pub fn refused(&mut self, status: Option<u16>, error: Error) -> Result<Verdict> {
        if self.is_on_first_page() { Err(error) } else { self.take(Err((status, error))) }
    }

    /// Takes any reply after page one.
    fn take(&mut self, reply: Reply) -> Result<Verdict> {
        let step = match self.search.take() {
            None => match reply {
                Ok(facts) => self.pass.take(facts)?,
                Err((status, error)) => self.pass.refused(status, error)?,
            },
            // The last two passes are kept for a list that moves once its paging is known.
            Some(search) => match search.take(reply, self.passes + 1 < MOST_PASSES)? {
                Progress::Next(_, step @ Step::Restart(_)) => step,
                Progress::Next(search, step) => {
                    self.search = Some(search);
                    let next = if let Step::Retry(number) = step { Next::Retry(number) } else { Next::Ask };
                    return Ok(Verdict { keep_from: None, next });
                }
                Progress::Found(pass, step) => {
                    self.pass = *pass;
                    step
                }
                Progress::Exhausted(findings) => {
                    return Ok(Verdict { keep_from: None, next: self.without_a_way_on(*findings)? });
                }
            },
        };
        self.after_step(step)
    }

    fn first_page(&mut self, facts: &Arc<Facts>) -> Result<Verdict> {
        let rules = self.start.rules;
        if let Some(next) = self.look_again(facts)? {
            return Ok(Verdict { keep_from: None, next });
        }
        if rules.is_one_call() {
            return Ok(keep_and_end(Outcome { rows: facts.count(), ..Outcome::default() }));
        }
        let step = self.pass.take(facts)?;
        if !rules.functions.is_empty() {
            return self.after_step(step);
        }
        let next = match Search::begin(&self.start, facts, Doubts::of(facts, &self.pass, rules))? {
            Progress::Exhausted(findings) => self.without_a_way_on(*findings)?,
            Progress::Next(search, _) if rules.max_pages != Some(1) => {
                self.search = Some(search);
                Next::Ask
            }
            _ => self.sample(),
        };
        Ok(Verdict { keep_from: Some(0).filter(|_| !matches!(next, Next::Restart(_))), next })
    }

    /// A blank first page is asked for once more. A 202 promises rows, so it is retried and then fails.
    fn look_again(&mut self, facts: &Facts) -> Result<Option<Next>> {
        let rules = self.start.rules;
        if rules.mode == Mode::Check || facts.status == 204 || facts.count() > 0 || !facts.is_blank(None) {
            return Ok(None);
        }
        self.blanks += 1;
        match facts.status {
            202 if self.blanks <= rules.retries => Ok(Some(Next::Retry(self.blanks))),
            202 => Err(advice::blank_page(facts, 1)),
            // A later pass is of a list that is known to have rows.
            _ if self.blanks == 1 && (self.passes > 1 || rules.learned.second_looks.take()) => Ok(Some(Next::Ask)),
            _ if self.passes > 1 => Err(advice::blank_page(facts, 1)),
            _ => Ok(None),
        }
    }

    fn after_step(&mut self, step: Step) -> Result<Verdict> {
        let next = match step {
            Step::Retry(number) => Next::Retry(number),
            Step::Restart(cause) => self.restart(cause, false)?,
            _ if self.pass.is_over() => self.finish(self.pass.pages > 1)?,
            _ if self.start.rules.max_pages.is_some_and(|most| self.pass.pages >= most) => self.sample(),
            _ => Next::Ask,
        };
        let keep_from = if let Step::Keep(skip) = step { Some(skip) } else { None };
        Ok(Verdict { keep_from: keep_from.filter(|_| !matches!(next, Next::Restart(_))), next })
    }

    /// Ends a walk at page one, with whatever doubts the search has left.
    fn without_a_way_on(&mut self, findings: Findings) -> Result<Next> {
        let (rules, Findings { first, doubts, has_ended, refusal, is_refusal_final }) = (self.start.rules, findings);
        match &doubts.certain {
            Some(_) if rules.max_pages.is_some() && !has_ended => return Ok(self.sample()),
            Some(more) if !has_ended => return Err(advice::nothing_gets_it(&self.pass, &first, more, refusal)),
            None if !has_ended && let Some((_, error)) = refusal.filter(|_| is_refusal_final) => return Err(error),
            _ => {}
        }
        if !has_ended && doubts.ending == Ending::Silent {
            self.pass.evidence = Evidence::Unconfirmed;
            if rules.mode != Mode::Check {
                self.pass.warnings.extend(advice::unexplained(rules, &doubts, first.count()));
            }
        }
        self.finish(has_ended)
    }

    fn sample(&self) -> Next {
        Next::End(Outcome { rows: self.pass.rows, is_sample: true, ..Outcome::default() })
    }

    /// Holds a pass that is over against the totals, and against the pass before. It `has_paged` if the server has
    /// answered for a page after the first.
    fn finish(&mut self, has_paged: bool) -> Result<Next> {
        let (rules, pass) = (self.start.rules, &mut self.pass);
        let (repeats, has_key) = (pass.log.close(), !rules.primary_key.is_empty());
        // Under a keyset no row can shift, and with a key the table keeps one of two versions of a row.
        let total_counts = pass.order != Order::Keyset && pass.totals.has_changed(pass.progress(pass.rows).rows);
        let repeats_count = (repeats.all > 0 || pass.log.has_overlap()) && !(has_key && pass.order == Order::Keyset);
        let may_have_shifted =
            pass.is_watched() && pass.pages > 1 && (total_counts || repeats_count || pass.checks.has_last_page_changed);
        let is_no_position = pass.order == Order::Opaque && pass.log.shows_no_gaps() && (has_key || repeats.all == 0);
        if may_have_shifted && !pass.log.is_borne_out() && !is_no_position {
            return if rules.max_pages.is_some() { Ok(self.sample()) } else { self.restart(Cause::Moved, true) };
        }
        // A page that a delete has emptied may be answered with a 404, which has no total to show the change.
        let may_have_shrunk =
            has_paged && pass.order == Order::Position && pass.totals.is_nearly_met(pass.progress(pass.rows).rows);
        if may_have_shrunk && self.start.is_first_pass && rules.max_pages.is_none() {
            return self.restart(Cause::Moved, false);
        }
        let copies = if pass.counting.has_ids() && pass.is_watched() { pass.log.copies(has_key) } else { 0 };
        let rows = pass.rows.saturating_sub(copies);
        let progress = pass.progress(rows);
        let mut outcome = Outcome {
            evidence: pass.evidence,
            warnings: std::mem::take(&mut pass.warnings),
            rows,
            ..Outcome::default()
        };
        match pass.totals.shortfall(progress).filter(|_| !pass.position.takes_a_sample()) {
            Some(_) if rules.max_pages.is_some() => return Ok(self.sample()),
            Some(said) => return Err(advice::shortfall(rules, said)),
            None if pass.totals.is_met(progress.rows) => {
                (outcome.evidence, outcome.warnings) = (Evidence::Counted, Vec::new())
            }
            None if has_paged => {
                let unexplained =
                    pass.totals.unexplained(progress.rows).map(|total| advice::may_be_total(rules, total, rows));
                let twins = (copies > 0 && !has_key).then(|| advice::twins(copies));
                outcome.warnings.extend(unexplained.into_iter().chain(twins));
                outcome.evidence = if outcome.warnings.is_empty() { outcome.evidence } else { Evidence::Unconfirmed };
            }
            None => {}
        }
        outcome.cursor = pass.position.strategy.as_ref().and_then(|it| Some(it.field.as_ref()?.name().into()));
        Ok(Next::End(outcome))
    }

    /// Starts another pass, which is held against this one if this one `is_whole`.
    fn restart(&mut self, cause: Cause, is_whole: bool) -> Result<Next> {
        if self.passes == MOST_PASSES {
            return Err(advice::will_not_hold_still(self.start.rules, cause, MOST_PASSES));
        }
        if is_whole {
            self.start.earlier = Some(std::mem::take(&mut self.pass.log).into_earlier());
        }
        self.start.is_first_pass = false;
        (self.pass, self.search) = (Pass::new(&self.start, None), None);
        (self.passes, self.blanks) = (self.passes + 1, 0);
        Ok(Next::Restart(match cause {
            Cause::Moved => "it was read again, because rows came twice or the list changed meanwhile",
            Cause::CursorMoved => {
                "it was read again after a retry, because the server may move the cursor with each call"
            }
        }))
    }
}

fn keep_and_end(outcome: Outcome) -> Verdict {
    Verdict { keep_from: Some(0), next: Next::End(outcome) }
}
