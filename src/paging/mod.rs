//! Walks through pages: given an answer, the next call, the end with its evidence, or a failure.
//!
//! Nothing here sends anything. A [`Walk`] is told of each answer in order and says what to ask for next.
//!
//! | File | Answers |
//! | --- | --- |
//! | `walk` | Page one, then the search, then the pass, and another pass if the list has moved. Start here. |
//! | `signals`, `signal_reader` | What does this page say beside its rows? |
//! | `doubts` | After page one, what suggests that there is more? |
//! | `guess`, `own_counter`, `strategy` | Which ways to ask are worth a try? |
//! | `search`, `trial`, `first_page` | Which of them does the server bear out? |
//! | `pass`, `position`, `counting` | What is the next call, going that way, and what was its answer? |
//! | `ending` | Does another page follow? |
//! | `repeats`, `checks` | Why has a page rows that have come before? |
//! | `totals`, `row_log`, `order` | Did all the rows come, each once? |
//! | `advice` | What is the user told? |

mod advice;
mod checks;
mod counting;
mod doubts;
mod ending;
mod facts;
mod first_page;
mod guess;
mod link_header;
mod order;
mod own_counter;
mod pass;
mod position;
mod repeats;
mod row_log;
mod rules;
mod search;
mod signal_reader;
mod signals;
mod strategy;
#[cfg(test)]
mod tests;
mod totals;
mod trial;
mod walk;

use serde_json::Value;

use crate::model::{Address, Evidence, Param, percent};
pub use facts::Answer;
pub use rules::{Mode, OwnParameter, Rules, TotalRule};
pub use walk::Walk;

/// Whether servers answer a page past the end with this error status.
pub fn may_mean_no_such_page(status: u16) -> bool {
    matches!(status, 400 | 404 | 416 | 422)
}

/// Whether the headers point to a next page.
pub fn has_next_link(headers: &http::HeaderMap) -> bool {
    link_header::next(headers).is_some()
}

/// Which page to ask for, and how.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PageRequest {
    pub page: PageAddress,
    /// The server must be asked, even if its answer to this has been kept.
    pub is_fresh: bool,
    /// A limit below the job's own, for a call that may well be refused.
    pub most_retries: Option<u32>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct PageAddress {
    /// One for each of `Rules::functions`.
    pub values: Vec<Option<Value>>,
    /// Replaces the request's URL.
    pub url: Option<String>,
    /// A query parameter to set, unescaped.
    pub parameter: Option<(String, String)>,
    /// How many pages before it had the very same address, as they do where the server moves the cursor.
    pub repeat: u64,
}

impl From<PageAddress> for PageRequest {
    fn from(page: PageAddress) -> PageRequest {
        PageRequest { page, is_fresh: false, most_retries: None }
    }
}

impl PageAddress {
    /// Sets its parameter in a filled-in address.
    pub fn apply(&self, address: &mut Address) {
        let Some((name, value)) = &self.parameter else { return };
        let value = percent::encode(value);
        match address.query.iter_mut().find(|param| !param.disabled && percent::decode(&param.key) == *name) {
            Some(param) => param.value = Some(value),
            // The marks in names such as `$skip` and `page[after]` are written as the APIs' docs have them.
            None if !name.contains(['&', '=', '#', '%', '+', '{']) => address.query.push(Param::new(name, value)),
            None => address.query.push(Param::new(percent::encode(name), value)),
        }
    }
}

/// What an answer turned out to be.
#[derive(Debug, Clone, PartialEq)]
pub struct Verdict {
    /// Set if its rows belong in the table, to the number of items at its start that have come before.
    pub keep_from: Option<usize>,
    pub next: Next,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Next {
    Ask,
    /// Ask after the wait that comes before a retry of this number.
    Retry(u32),
    /// Forget the walk's rows, and ask. Says why, for the report.
    Restart(&'static str),
    End(Outcome),
}

/// How a walk has ended.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Outcome {
    pub evidence: Evidence,
    pub warnings: Vec<String>,
    /// Counted before any filter, with each row once.
    pub rows: u64,
    /// `max_pages` stopped a walk that was not known to be whole.
    pub is_sample: bool,
    /// The name of the field that turned out to be its cursor.
    pub cursor: Option<String>,
}
