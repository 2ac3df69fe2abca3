//! What goes into the client and what comes out of it.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, Method};
use url::{Origin, Url};

use super::Lease;
use crate::model::{Auth, Protocol, Result};
use crate::spool::Blob;

#[derive(Clone)]
pub struct Call {
    pub method: Method,
    pub url: Url,
    pub headers: Vec<(String, String)>,
    pub body: Option<Bytes>,
    /// With its fields already rendered.
    pub auth: Auth,
    pub protocol: Protocol,
    /// Where credentials belong. Any other origin gets none, unless it is trusted.
    pub home: Origin,
    /// A read or a sign-in. A write is retried only when it cannot have happened, or by the user's own rule.
    pub repeatable: bool,
}

impl Call {
    /// A plain read of `url`, with no auth.
    pub fn get(url: Url) -> Call {
        Call {
            method: Method::GET,
            home: url.origin(),
            url,
            headers: Vec::new(),
            body: None,
            auth: Auth::None,
            protocol: Protocol::default(),
            repeatable: true,
        }
    }

    /// An upgrade from http to https, on the same host and the default ports, does not leave home.
    pub(super) fn is_home(&self, origin: &Origin) -> bool {
        match (&self.home, origin) {
            (Origin::Tuple(from, home, 80), Origin::Tuple(to, host, 443)) => {
                from == "http" && to == "https" && home == host
            }
            _ => self.home == *origin,
        }
    }
}

pub struct Prepared {
    pub call: Call,
    /// The renewable credentials that were rendered into the call.
    pub leases: Vec<Lease>,
}

/// Makes a call afresh for each attempt.
pub trait Source: Sync {
    /// Never called while a slot is held, so it may send calls of its own.
    fn prepare(&self) -> BoxFuture<'_, Result<Prepared>>;

    /// Once this is false, a call that is still waiting for its turn fails unsent. One that is
    /// out is left to land, because the server works on it either way.
    fn is_wanted(&self) -> bool {
        true
    }

    /// A limit on retries below that of the settings.
    fn most_retries(&self) -> u32 {
        u32::MAX
    }

    /// What must be done once a call has its turn, before it goes out. If that fails, it does not.
    fn leaving(&self) -> Option<BoxFuture<'_, Result<()>>> {
        None
    }
}

impl Source for Call {
    fn prepare(&self) -> BoxFuture<'_, Result<Prepared>> {
        Box::pin(async { Ok(Prepared { call: self.clone(), leases: Vec::new() }) })
    }
}

#[derive(Debug, Default)]
pub struct Tally {
    /// Everything that was sent: retries and redirects too, but not token requests.
    pub calls: AtomicU64,
    pub retries: AtomicU64,
    /// Of response bodies, once decompressed.
    pub bytes: AtomicU64,
    /// Calls that may have reached the server and got no whole answer. After one, a write's outcome is unknown.
    pub unanswered: AtomicU64,
}

#[derive(Debug, Clone)]
pub struct Response {
    pub status: u16,
    pub method: Method,
    /// After redirects, and without the auth that the client added.
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Blob,
    /// Of the last exchange alone, with no waiting for a slot.
    pub elapsed: Duration,
    pub attempts: u32,
    /// The URL is on another origin, so it was sent no credentials.
    pub foreign: bool,
    pub redirected: bool,
    /// Only the closing of the connection ended its body, at a place where that need not have been the end.
    pub may_be_cut: bool,
}

impl Response {
    pub fn content_type(&self) -> Option<&str> {
        self.headers.get(http::header::CONTENT_TYPE)?.to_str().ok()
    }
}

/// What the client is doing, for those who ask to see it. Nothing in a note is masked yet.
#[derive(Debug, Clone)]
pub enum Note {
    Call { method: Method, url: Url, status: Option<u16>, elapsed: Duration },
    Retry { url: Url, why: String, wait: Duration },
    Pause { host: String, wait: Duration },
}

impl fmt::Display for Note {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Note::Call { method, url, status, elapsed } => {
                let status = status.map_or("no answer".into(), |status| status.to_string());
                write!(out, "{method} {url} -> {status} in {}", span(*elapsed))
            }
            Note::Retry { url, why, wait } => write!(out, "trying {url} again in {}: {why}", span(*wait)),
            Note::Pause { host, wait } => write!(out, "leaving {host} alone for {}, as it asks", span(*wait)),
        }
    }
}

/// A length of time as people say it.
pub(super) fn span(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds @ ..1.0 => format!("{:.0} ms", seconds * 1000.0),
        seconds @ ..120.0 => format!("{seconds:.1} s"),
        seconds @ ..7200.0 => format!("{:.0} min", seconds / 60.0),
        seconds => format!("{:.0} h", seconds / 3600.0),
    }
}
