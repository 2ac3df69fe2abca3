//! Tries the guesses in turn, until the server bears one out or none is left.

use std::collections::VecDeque;
use std::sync::Arc;

use super::doubts::Doubts;
use super::facts::Facts;
use super::first_page::FirstPage;
use super::guess::{self, Basis, Guess, Proof};
use super::pass::{Cause, Pass, Start, Step};
use super::trial::{Finding, Reply, Trial};
use super::{PageRequest, Rules};
use crate::model::{Error, Result};
use crate::vocabulary::parameters::{self, Role};

pub struct Search<'a> {
    start: Start<'a>,
    first: FirstPage,
    guesses: VecDeque<Guess>,
    trial: Trial<'a>,
    findings: Findings,
}

/// What the guesses that have failed leave behind.
pub struct Findings {
    pub first: Arc<Facts>,
    pub doubts: Doubts,
    /// A guess that can be believed has led to an empty page.
    pub has_ended: bool,
    /// The first guess that the server answered with an error that may be the true cause, and that error.
    pub refusal: Option<(String, Error)>,
    /// The request's own counter got it, so the request fails even with no sign of more.
    pub is_refusal_final: bool,
}

pub enum Progress<'a> {
    /// The search goes on, after this.
    Next(Box<Search<'a>>, Step),
    /// With what the pass did with the last answer.
    Found(Box<Pass<'a>>, Step),
    Exhausted(Box<Findings>),
}

impl<'a> Search<'a> {
    pub fn begin(start: &Start<'a>, first: &Arc<Facts>, doubts: Doubts) -> Result<Progress<'a>> {
        let mut guesses = guess::guesses(start.rules, first, &doubts);
        guesses.sort_by_key(|guess| known_start(start.rules, guess).is_none());
        let findings =
            Findings { first: first.clone(), doubts, has_ended: false, refusal: None, is_refusal_final: false };
        if guesses.is_empty() {
            return Ok(Progress::Exhausted(findings.into()));
        }
        Ok(next_guess(start.clone(), FirstPage::new(first, start.rules)?, guesses.into(), findings))
    }

    /// Whether it is trying what no walk of this request has tried yet, which other walks should wait for.
    pub fn is_exploring(&self) -> bool {
        let rules = self.start.rules;
        rules.found().is_none() && rules.learned.trial(&self.trial.guess.strategy.line()).is_none()
    }

    /// The pass that is on trial, if later pages may be fetched along with its next.
    pub fn likely_pass(&self) -> Option<&Pass<'a>> {
        self.trial.may_read_ahead().then_some(&self.trial.pass)
    }

    pub fn request(&self) -> PageRequest {
        self.trial.request(&self.first, &self.findings.doubts)
    }

    /// Takes the reply to `request`. Page one is read again if the list has moved and it `may_restart`.
    pub fn take(mut self: Box<Self>, reply: Reply, may_restart: bool) -> Result<Progress<'a>> {
        let (rules, was_refused, mut refusal) = (self.start.rules, reply.is_err(), None);
        if self.trial.is_probe() {
            rules.learned.probes.take();
        }
        let finding = self.trial.take(reply, &self.first, &self.findings.doubts, &mut refusal);
        let (finding, line) = (finding.map_err(|error| self.about_guess(error))?, self.trial.guess.strategy.line());
        if let Some(error) = refusal {
            let is_own_counter = self.trial.is_plain() && self.trial.pass.position.counter().is_some() && rules.pages();
            self.findings.is_refusal_final |= was_refused && is_own_counter;
            self.findings.refusal.get_or_insert((line.clone(), error));
        }
        match finding {
            Finding::Next(_) if self.trial.is_probe() && !rules.learned.probes.is_left() => {}
            Finding::Next(step) => return Ok(Progress::Next(self, step)),
            Finding::Moved if may_restart => return Ok(Progress::Next(self, Step::Restart(Cause::Moved))),
            Finding::Proven(step) => {
                rules.learned.adopt(0, self.trial.pass.position.strategy.as_ref().map(|strategy| strategy.line()));
                return Ok(Progress::Found(self.trial.pass.into(), step));
            }
            Finding::Empty { is_believed } => self.came_back_empty(is_believed, line),
            Finding::Failed { had_other_rows: true } => {
                self.note_other_rows();
                rules.learned.note_trial(line, false);
            }
            Finding::Failed { .. } | Finding::Moved => rules.learned.note_trial(line, false),
        }
        Ok(next_guess(self.start, self.first, self.guesses, self.findings))
    }

    fn about_guess(&self, error: Error) -> Error {
        let strategy = &self.trial.guess.strategy;
        match (&self.findings.doubts.certain, &strategy.parameter) {
            (Some(more), None) => error.at(more),
            (Some(more), Some(_)) => error.at(format!("{more}, so `{}` was tried", strategy.line())),
            (None, _) => error,
        }
    }

    fn came_back_empty(&mut self, is_believed: bool, line: String) {
        let (Guess { strategy, basis, .. }, learned) = (&self.trial.guess, &self.start.rules.learned);
        let doubts = &mut self.findings.doubts;
        // A token that has an effect under its own name is explained, whatever else is.
        doubts.possible.retain(|signal| *basis != Basis::Named || Some(&signal.field) != strategy.field.as_ref());
        self.findings.has_ended |= is_believed;
        if is_believed && strategy.field.is_none() {
            learned.adopt(0, Some(line.clone()));
            self.guesses.clear();
        } else if is_believed {
            // A cursor in the wrong parameter may give an empty page too, so its other parameters get their turn.
            let is_in_doubt = doubts.certain.is_some() && self.start.rules.found() != Some(&line);
            self.guesses.retain(|other| is_in_doubt && other.strategy.field.is_some());
        }
        learned.note_trial(line, true);
    }

    /// An offset that does not count rows has brought rows that page one lacks. So there are more, and it may take a key.
    fn note_other_rows(&mut self) {
        let name = self.trial.guess.strategy.parameter.as_deref().unwrap_or_default();
        let is_meant_to_page = self.trial.guess.basis == Basis::Named || parameters::role(name) == Some(Role::Offset);
        if self.trial.pass.position.is_by_offset() && is_meant_to_page {
            let said = format!("`{name}` does not count rows, but it brings rows that the first page lacks");
            self.findings.doubts.certain.get_or_insert(said);
            guess::by_keyset(&self.first.facts, name)
                .into_iter()
                .rev()
                .for_each(|guess| self.guesses.push_front(guess));
        }
    }
}

/// Puts the next guess on trial that is worth a call.
fn next_guess<'a>(
    start: Start<'a>,
    first: FirstPage,
    mut guesses: VecDeque<Guess>,
    mut findings: Findings,
) -> Progress<'a> {
    let (rules, is_certain) = (start.rules, findings.doubts.certain.is_some());
    while let Some(mut guess) = guesses.pop_front() {
        let known_start = known_start(rules, &guess);
        // What another walk of this run has learned needs no second trial, unless the list has moved since.
        let may_rely = start.is_first_pass && guess.proof != Proof::None;
        if let Some(number) = known_start.filter(|_| may_rely && rules.found().is_some()) {
            guess = Guess { strategy: guess.strategy.starting_at(number), proof: Proof::None, basis: Basis::Named };
        }
        let has_failed = may_rely && !is_certain && rules.learned.trial(&guess.strategy.line()) == Some(false);
        let is_spent = guess.basis == Basis::Probe && !rules.learned.probes.is_left();
        if known_start.is_none() && (has_failed || is_spent) {
            continue;
        }
        let Some(trial) = Trial::new(&start, guess, &first, known_start.is_some()) else { continue };
        if !trial.pass.is_over() {
            return Progress::Next(Search { start, first, guesses, trial, findings }.into(), Step::Drop);
        }
        // By the request's own way of counting, this page is the last.
        if trial.guess.basis == Basis::Named && trial.guess.strategy.field.is_none() && !is_certain {
            findings.has_ended = true;
            break;
        }
    }
    Progress::Exhausted(findings.into())
}

/// Where the guess starts to count, if it is the one that has worked for this request before.
fn known_start(rules: &Rules, guess: &Guess) -> Option<u64> {
    let known = rules.found_or_remembered()?;
    [0, 1].into_iter().find(|start| guess.strategy.starting_at(*start).line() == known)
}
