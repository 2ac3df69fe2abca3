//! How one request pages as far as its text tells, and what its walks have learned of the server.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use serde_json::Value;

use super::position::Position;
use super::{Answer, PageAddress, own_counter, signal_reader};
use crate::model::{Locator, Paging, Path, lock, value};
use crate::vocabulary::parameters::{self, Role};
use crate::vocabulary::{Meaning, Trust};

/// All of a request's walks share this.
#[derive(Debug, Default)]
pub struct Rules {
    /// The request's full name, for the line that an error says to add.
    pub request: String,
    /// The paging functions in the request. With none, `mode` says what to do.
    pub functions: Vec<Paging>,
    /// The name of the parameter that the first of them fills, and a description of that place.
    pub parameter: Option<String>,
    pub place: String,
    pub mode: Mode,
    /// A script sends it again for each page.
    pub is_scripted: bool,
    /// Where its checkpoints are. With any, it reads changes, so a row may well come twice.
    pub checkpoints: Vec<Locator>,
    /// A field or header that says the answer is incomplete fails it.
    pub checks_status: bool,
    pub own: Vec<OwnParameter>,
    pub total: TotalRule,
    pub primary_key: Vec<String>,
    pub retries: u32,
    pub max_pages: Option<u64>,
    pub learned: Learned,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Mode {
    /// Follows links, and tries parameters in the query.
    #[default]
    Guess,
    /// Follows links and the request's own parameters. Its other parameters are in its body, where we do not guess.
    Follow,
    /// A write: one call, which fails if the server says that there is more.
    Check,
    /// One call, with no check.
    Once,
}

/// A query parameter of the request.
#[derive(Debug, Clone, Default)]
pub struct OwnParameter {
    pub name: String,
    /// `None` where it differs from call to call.
    pub value: Option<String>,
    /// With its variables and functions, as in the export.
    pub written: String,
    pub disabled: bool,
}

impl OwnParameter {
    /// Whether the request leaves it for us to fill.
    pub(super) fn is_free(&self) -> bool {
        self.disabled || self.value.as_deref() == Some("")
    }

    pub(super) fn number(&self) -> Option<u64> {
        self.value.as_deref().filter(|_| !self.disabled)?.trim().parse().ok()
    }
}

#[derive(Debug, Clone, Default)]
pub enum TotalRule {
    #[default]
    Found,
    Unchecked,
    At(Path),
}

#[derive(Debug, Default)]
pub struct Learned {
    /// The most rows seen in one page.
    longest: AtomicU64,
    /// The guess that has worked in this run, and the one that did in the last, each as a line of a job file.
    found: OnceLock<String>,
    remembered: OnceLock<String>,
    /// The other guesses that have been tried, and whether the server took any notice of each.
    tried: Mutex<HashMap<String, bool>>,
    pub(super) probes: Allowance<11>,
    /// For second looks at a first page that was blank, or whose total may count only that page.
    pub(super) second_looks: Allowance<11>,
}

/// Calls that a request may spend on a doubt, however many walks it has.
#[derive(Debug, Default)]
pub(super) struct Allowance<const MOST: u32>(AtomicU32);

impl<const MOST: u32> Allowance<MOST> {
    pub fn is_left(&self) -> bool {
        self.0.load(Relaxed) < MOST
    }

    /// Spends a call if one is left, and says whether it was.
    pub fn take(&self) -> bool {
        self.0.fetch_update(Relaxed, Relaxed, |spent| (spent < MOST).then_some(spent + 1)).is_ok()
    }
}

impl Learned {
    /// Fields that are named after data could otherwise suggest new guesses without end.
    const MOST_TRIED: usize = 100;

    pub fn longest(&self) -> u64 {
        self.longest.load(Relaxed)
    }

    /// Takes over what a walk, or another process, has learned of the same request.
    pub fn adopt(&self, longest: u64, found: Option<String>) {
        self.longest.fetch_max(longest, Relaxed);
        if let Some(line) = found {
            self.found.get_or_init(|| line);
        }
    }

    /// Takes the guess that worked in the run before.
    pub fn remember(&self, line: String) {
        self.remembered.get_or_init(|| line);
    }

    pub(super) fn remembered(&self) -> Option<&str> {
        self.remembered.get().map(String::as_str)
    }

    pub(super) fn note_trial(&self, line: String, had_effect: bool) {
        lock(&self.tried).insert(line, had_effect);
    }

    /// Whether a guess had an effect, if it has been tried.
    pub(super) fn trial(&self, line: &str) -> Option<bool> {
        let tried = lock(&self.tried);
        tried.get(line).copied().or((tried.len() >= Learned::MOST_TRIED).then_some(false))
    }
}

impl Rules {
    /// Whether the address of any page can be told without the pages before it.
    pub fn is_counted(&self) -> bool {
        let is_counter = |paging: &Paging| matches!(paging, Paging::Count(_));
        self.mode != Mode::Once && self.functions.iter().all(is_counter) && self.address_of(0) != self.address_of(1)
    }

    /// The address of a page of a counted walk, from 0, if all before it are full.
    pub fn address_of(&self, page: u64) -> PageAddress {
        Position::new(self, None).address(page)
    }

    /// The first addresses of a walk, as far as they can be known without a response.
    pub fn first_addresses(&self, most: usize) -> Vec<PageAddress> {
        let position = Position::new(self, own_counter::strategy(self));
        let counts = position.counter().is_some() && position.address(0) != position.address(1);
        let most =
            if counts && self.mode != Mode::Once { self.max_pages.unwrap_or(u64::MAX).min(most as u64) } else { 1 };
        (0..most).map(|ahead| position.address(ahead)).collect()
    }

    /// Whether the server says that nothing comes after this page of a counted walk, from 0.
    pub fn is_last(&self, page: u64, answer: &Answer) -> bool {
        let (signals, count) = (signal_reader::read(answer), answer.page.count as u64);
        // A total that equals the page may count only that.
        let is_passed = |total: u64| total > count && total <= page.saturating_mul(count);
        let totals = signals.all().filter(|signal| signal.meaning == Meaning::Rows(Trust::Sure));
        let is_past_total = totals.filter_map(|total| value::count(&total.value)).any(is_passed);
        signals.says_last() || signals.says_more().is_none() && is_past_total && matches!(self.total, TotalRule::Found)
    }

    /// How the request pages, if that was found rather than written.
    pub fn found(&self) -> Option<&str> {
        self.learned.found.get().map(String::as_str)
    }

    /// The same, or else how it paged the last time that it had to.
    pub fn found_or_remembered(&self) -> Option<&str> {
        self.found().or(self.learned.remembered())
    }

    /// Whether the request is known to page before any response has come.
    pub fn pages(&self) -> bool {
        !self.functions.is_empty() || own_counter::strategy(self).is_some()
    }

    /// What one of the request's functions is worth on a page.
    pub fn value(&self, page: &PageAddress, function: &Paging) -> Option<Value> {
        page.values.get(self.functions.iter().position(|known| known == function)?)?.clone()
    }

    /// Whether the one call as written is all that is wanted: by a setting, or because it names a later page.
    pub(super) fn is_one_call(&self) -> bool {
        let is_number = |own: &OwnParameter| own.value.is_none() || own.number().is_some();
        let names_page = |own: &OwnParameter| !own.disabled && parameters::is_position(&own.name) && is_number(own);
        self.mode == Mode::Once
            || self.functions.is_empty() && self.own.iter().any(names_page) && own_counter::literals(self).is_empty()
    }

    /// The request's own size parameter, and its value.
    pub(super) fn own_size(&self) -> Option<(&str, u64)> {
        let mut sizes = self.own.iter().filter(|own| parameters::role(&own.name) == Some(Role::Size));
        sizes.find_map(|own| Some((own.name.as_str(), own.number().filter(|size| *size > 0)?)))
    }

    /// The number of rows that the request asks for in a page.
    pub(super) fn asked_size(&self) -> Option<u64> {
        let size = |paging: &Paging| if let Paging::Count(counter) = paging { counter.size } else { None };
        self.functions.iter().find_map(size).or(self.own_size().map(|(_, size)| size))
    }
}
