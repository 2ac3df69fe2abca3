//! What a run tells of itself: events while it goes, and a report at the end.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::model::{Error, Evidence};
use crate::push::Counts;

pub type Events = Arc<dyn Fn(Event) + Send + Sync>;

/// Text in an event is not masked yet.
#[derive(Debug, Clone)]
pub enum Event {
    Started {
        step: usize,
        name: String,
    },
    /// `total` is the number of rows that the server expects, if it has said.
    Progress {
        step: usize,
        rows: u64,
        calls: u64,
        total: Option<u64>,
    },
    Finished {
        step: usize,
        entry: Box<Entry>,
    },
    /// For those who ask for this much detail: 0 is warnings, 1 is retries and scripts' output, 2 is every call.
    Detail {
        level: u8,
        text: String,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Report {
    pub status: Status,
    pub started: DateTime<Utc>,
    pub seconds: f64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub interrupted: bool,
    /// Why a run in the history has no requests: it was refused before it began, or killed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub requests: Vec<Entry>,
}

impl Report {
    /// Adds a failure that is no one request's.
    pub fn fail(&mut self, name: &str, error: &Error) {
        self.status = Status::Failed;
        let error = Some(error.to_string());
        self.requests.push(Entry { name: name.into(), status: Status::Failed, error, ..Entry::default() });
    }

    /// All that went wrong, each with its request's name.
    pub fn failures(&self) -> Vec<String> {
        let failed = self.requests.iter().filter(|entry| entry.status == Status::Failed);
        let failed = failed.map(|entry| format!("{}: {}", entry.name, entry.error.as_deref().unwrap_or_default()));
        self.error.iter().cloned().chain(failed).collect()
    }

    /// All the doubts about its data, each with its request's name.
    pub fn warnings(&self) -> Vec<String> {
        let of = |entry: &Entry| {
            entry.warnings.iter().map(|warning| format!("{}: {warning}", entry.name)).collect::<Vec<_>>()
        };
        self.requests.iter().flat_map(of).collect()
    }

    /// In the tables that were written.
    pub fn rows(&self) -> u64 {
        self.requests.iter().filter(|entry| entry.file.is_some()).map(|entry| entry.rows).sum()
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub status: Status,
    /// The table that this run wrote, under the output folder.
    pub file: Option<String>,
    pub rows: u64,
    pub calls: u64,
    pub retries: u64,
    /// What went wrong, or why it was skipped.
    pub error: Option<String>,
    /// `--max-pages` cut the table short.
    pub partial: bool,
    /// What shows that its rows are all there are. Only a request that went well has any.
    #[serde(default)]
    pub evidence: Option<Evidence>,
    /// Doubts about the data that a person should look at.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// How it paged where the request did not say, as a line of a job file.
    pub paging: Option<String>,
    /// Changed columns, failed tests and the like.
    pub notes: Vec<String>,
    /// Where the entry is a push's. Its `file` is then the log.
    #[serde(flatten)]
    pub pushed: Option<Pushed>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Pushed {
    /// The rows that were sent, whatever came of them; in a dry run, that would be.
    #[serde(flatten)]
    pub counts: Counts,
    pub failed: u64,
    pub unknown: u64,
    /// In a dry run, the first changes of each kind, in words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sample: Vec<String>,
}

impl std::fmt::Display for Pushed {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Counts { insert, update, delete, unchanged } = self.counts;
        write!(out, "insert {insert}, update {update}, delete {delete}, unchanged {unchanged}")?;
        let mut trouble =
            [("failed", self.failed), ("unknown", self.unknown)].into_iter().filter(|(_, rows)| *rows > 0);
        trouble.try_for_each(|(word, rows)| write!(out, "; {word} {rows}"))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Ok,
    Failed,
    Skipped,
}

/// One call of a preview.
#[derive(Debug, Clone, Serialize)]
pub struct Exchange {
    pub method: String,
    pub url: String,
    pub status: u16,
    pub rows: Option<usize>,
    pub rows_path: Option<String>,
    /// Every path that could hold the rows, with its length.
    pub candidates: Vec<(String, usize)>,
    /// The start of the body, as text.
    pub body: String,
}
