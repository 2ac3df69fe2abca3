//! How one step is getting on, in a form that other steps can wait for.

use std::sync::{Arc, Mutex, OnceLock};

use tokio::sync::Notify;
use url::{Origin, Url};

use super::Exchange;
use super::bindings::Feed;
use super::night::Night;
use super::session::Session;
use crate::http::Tally;
use crate::model::{Error, Evidence, Path, lock};
use crate::plan::listing::ListedCall;
use crate::push::Sheet;
use crate::table::TableWriter;

const MOST_NOTES: usize = 20;

#[derive(Default)]
pub struct Track {
    pub tally: Tally,
    /// Where the rows are, once a page or an earlier run has shown it.
    pub rows_path: OnceLock<Path>,
    /// Set once the first answer with rows has shown whether it is one record or a page of a list.
    pub has_chosen_rows: tokio::sync::OnceCell<()>,
    /// The names in the rows of the table that this run builds on.
    pub published_members: OnceLock<Vec<String>>,
    /// Held by the walk that is trying ways to page.
    pub exploring: tokio::sync::Mutex<()>,
    /// Where its credentials belong, and its first URL. A URL in its rows is read against these.
    pub home: OnceLock<(Origin, Url)>,
    pub night: Night,
    /// Where the rows go, if this is a push's target.
    pub sheet: OnceLock<Mutex<Option<Sheet>>>,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
pub struct State {
    /// A visit is under way.
    pub open: bool,
    /// A visit has been made and not skipped by a script: ever, and in this iteration.
    pub visited: bool,
    pub visited_now: bool,
    pub visits: usize,
    /// In a shard: it has only a part of its rows.
    pub is_divided: bool,
    pub stop: Option<Stop>,
    pub finished: bool,
    pub partial: bool,
    pub rows: u64,
    pub file: Option<String>,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// The weakest of its walks and its parents so far.
    pub evidence: Option<Evidence>,
    /// Some answer has been held against the published table, and some answer had its shape.
    pub has_answer: bool,
    pub has_published_shape: bool,
    /// Between visits. A visit takes it while it runs.
    pub table: Option<TableWriter>,
    pub feeds: Vec<Feed>,
    pub session: Option<Arc<Session>>,
    /// The last visit's first page, and how many visits in a row have brought the same.
    pub repeats: (u64, u64),
    pub listed: Option<Vec<ListedCall>>,
    pub exchanges: Vec<Exchange>,
}

/// Why a step ends with no table.
#[derive(Debug, Clone)]
pub enum Stop {
    Failed(Error),
    Skipped(String),
    /// A script skipped it, or steered the run past it.
    Passed,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Failed(error)
    }
}

impl Stop {
    /// What became of the step, for those that needed it.
    pub fn fate(&self) -> &'static str {
        if matches!(self, Stop::Failed(_)) { "failed" } else { "was skipped" }
    }
}

impl Track {
    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut lock(&self.state));
        self.changed.notify_waiters();
        result
    }

    /// Waits until `ready` gives something.
    pub async fn when<T>(&self, mut ready: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(result) = ready(&mut lock(&self.state)) {
                return result;
            }
            changed.await;
        }
    }

    /// The first reason stands.
    pub fn stop(&self, stop: Stop) {
        self.update(|state| {
            state.stop.get_or_insert(stop);
            state.table = None;
        });
    }

    /// Adds to the report, once. A test that fails on every page must not flood it.
    pub fn note(&self, note: String) {
        self.update(|state| add_once(&mut state.notes, note, "more notes were left out"));
    }

    /// The same for a doubt about the data.
    pub fn warn(&self, warning: String) {
        self.update(|state| add_once(&mut state.warnings, warning, "more warnings were left out"));
    }

    /// Lowers the step's evidence to that of one of its walks or parents.
    pub fn weaken(&self, evidence: Option<Evidence>) {
        self.update(|state| state.evidence = state.evidence.into_iter().chain(evidence).min());
    }
}

fn add_once(texts: &mut Vec<String>, text: String, in_place_of_more: &str) {
    match texts.len() {
        _ if texts.contains(&text) => {}
        MOST_NOTES => texts.push(in_place_of_more.into()),
        count if count < MOST_NOTES => texts.push(text),
        _ => {}
    }
}
