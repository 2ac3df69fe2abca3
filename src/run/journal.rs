//! The responses that a run has had, kept so that another can have them without a call.
//!
//! A resumed run and a gather are ordinary runs that look here first. So paging, links, scripts and types come out as
//! they would have, with no second path. Sign-ins are never kept.

use std::collections::HashMap;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use http::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::seal;
use crate::http::{Call, Response};
use crate::model::{Error, Evidence, Job, Result, Secrets, Settings, lock};
use crate::plan::Plan;
use crate::spool::Blob;
use crate::store::log::{Log, Record};

const VERSION: u32 = 1;
const HEAD: &str = "run.json";
/// A body too large for memory would have to be copied. In a run's first moments it is cheaper to fetch it again.
const FIRST_MOMENTS: Duration = Duration::from_secs(1);
/// A kept body up to this size is read back into memory.
const SMALL: u64 = 16 << 20;

/// Names a walk or a turn, the same in every process.
pub type Id = [u8; 16];

pub fn id<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> Id {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_le_bytes());
        hash.update(part);
    }
    hash.finalize().first_chunk().copied().unwrap_or_default()
}

pub fn file_name(id: Id) -> String {
    format!("{:032x}", u128::from_le_bytes(id))
}

#[derive(Debug, Clone, Copy)]
pub struct Key {
    pub walk: Id,
    pub turn: Id,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Note {
    /// `url` is there only after a redirect, and less any signature.
    Response {
        status: u16,
        headers: Vec<(String, String)>,
        url: Option<String>,
        /// It is from another origin, so it was sent no credentials.
        #[serde(default)]
        foreign: bool,
    },
    /// The body is a `Response` and its body, encrypted.
    Sealed,
    /// A write is about to go out. With nothing after it, its outcome is unknown.
    Sending,
    /// It did not happen, so it may be sent again.
    NotSent,
    /// The walk has started afresh, so what came before is void.
    Void,
    /// The step is published, and nothing needs its pages.
    Done {
        file: Option<String>,
        rows: u64,
        #[serde(default)]
        evidence: Option<Evidence>,
        #[serde(default)]
        warnings: Vec<String>,
    },
    /// From a shard: what the step's walks learned of the server, or why it failed.
    Learned {
        longest: u64,
        line: Option<String>,
    },
    Failed {
        error: String,
    },
}

/// What all the processes of one run must agree on.
#[derive(Serialize, Deserialize)]
pub struct Head {
    version: u32,
    started: DateTime<Utc>,
    full_refresh: bool,
    /// The flags that narrowed the run.
    pub part: String,
}

impl Head {
    pub fn of(plan: &Plan) -> Head {
        let Settings { full_refresh, part, .. } = &plan.job.settings;
        Head { version: VERSION, started: plan.now.to_utc(), full_refresh: *full_refresh, part: part.clone() }
    }

    /// The job's plan as part of that run.
    pub fn plan(&self, mut job: Job) -> Result<Plan> {
        job.settings.full_refresh |= self.full_refresh;
        Plan::new(job, self.started)
    }

    pub fn text(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }

    pub fn parse(text: &[u8]) -> Result<Head> {
        let head = serde_json::from_slice(text).ok().filter(|head: &Head| head.version == VERSION);
        head.ok_or_else(|| Error::new("it was begun by a newer postrider, or is damaged"))
    }
}

pub struct Journal {
    /// With none, nothing is kept.
    folder: Option<PathBuf>,
    head: Head,
    began: Instant,
    /// Whether this process may come back to what it has added, as a shard does.
    rereads: bool,
    secrets: Secrets,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_made: bool,
    logs: HashMap<Id, Log>,
    known: HashMap<Id, HashMap<Id, (Vec<u8>, Blob)>>,
}

impl Journal {
    pub fn new(folder: Option<PathBuf>, head: Head, rereads: bool, secrets: Secrets) -> Journal {
        Journal { folder, head, began: Instant::now(), rereads, secrets, state: Mutex::default() }
    }

    /// The head of the unfinished run whose journal is in `folder`, if there is one.
    pub fn unfinished(folder: &Path) -> Result<Option<Head>> {
        let Some(text) = std::fs::read(folder.join(HEAD)).ok().filter(|text| !text.is_empty()) else { return Ok(None) };
        let head =
            Head::parse(&text).map_err(|error| error.at("the last run cannot be resumed").fix("leave out --resume"))?;
        Ok(Some(head))
    }

    pub fn is_on(&self) -> bool {
        self.folder.is_some()
    }

    /// Takes in what an earlier run has left in the log of this name.
    pub fn reopen(&self, log: Id) -> Result<()> {
        let path = self.folder.as_ref().map(|folder| folder.join(file_name(log)));
        if let Some(path) = path.filter(|path| !lock(&self.state).logs.contains_key(&log) && path.exists()) {
            let (opened, records) = Log::open(&path)?;
            lock(&self.state).logs.insert(log, opened);
            self.learn(records);
        }
        Ok(())
    }

    pub fn learn(&self, records: Vec<Record>) {
        let known = &mut lock(&self.state).known;
        for Record { note, body } in records {
            let Some((walk, rest)) = note.split_first_chunk() else { continue };
            let Some((turn, note)) = rest.split_first_chunk() else { continue };
            match note == br#""Void""# {
                true => drop(known.remove(walk)),
                false => drop(known.entry(*walk).or_default().insert(*turn, (note.into(), body))),
            }
        }
    }

    pub fn find(&self, key: Key) -> Option<(Note, Blob)> {
        let state = lock(&self.state);
        let (note, body) = state.known.get(&key.walk)?.get(&key.turn)?;
        Some((serde_json::from_slice(note).ok()?, body.clone()))
    }

    /// The response that was kept for a call. It is an error if the call is a write that may have happened.
    pub fn replay(&self, key: Key, call: &Call) -> Result<Option<Response>> {
        let kept = match self.find(key) {
            // If it will not open, a read is made again, but a write must not be.
            Some((Note::Sealed, body)) => {
                self.unseal(&body.bytes()?).or((!call.repeatable).then_some((Note::Sending, body)))
            }
            kept => kept,
        };
        let (status, headers, url, foreign, body) = match kept {
            Some((Note::Response { status, headers, url, foreign }, body)) => (status, headers, url, foreign, body),
            Some((Note::Sending, _)) => {
                let what = format!(
                    "{} {} may have gone out before the last run stopped, so it is not sent again",
                    call.method, call.url
                );
                return Err(Error::new(what).fix("see whether it took effect, and then run without --resume"));
            }
            _ => return Ok(None),
        };
        let header = |(name, value): (String, String)| {
            Some((name.parse::<HeaderName>().ok()?, HeaderValue::try_from(value).ok()?))
        };
        Ok(Some(Response {
            status,
            method: call.method.clone(),
            url: url.and_then(|url| url.parse().ok()).unwrap_or_else(|| call.url.clone()),
            headers: headers.into_iter().filter_map(header).collect(),
            body: if body.len() <= SMALL { body.loaded()? } else { body },
            elapsed: Duration::ZERO,
            attempts: 1,
            foreign,
            redirected: false,
            may_be_cut: false,
        }))
    }

    fn unseal(&self, sealed: &[u8]) -> Option<(Note, Blob)> {
        let (note, body) = seal::open(sealed, &self.secrets)?;
        Some((serde_json::from_slice(&note).ok()?, bytes::Bytes::from(body).into()))
    }

    /// Keeps a response. Its body then has a place on disk, which saves others from writing it again.
    pub fn keep(&self, log: Id, key: Key, response: &mut Response, is_write: bool) -> Result<()> {
        let is_cheap_to_lose = !is_write && !self.rereads && self.began.elapsed() < FIRST_MOMENTS;
        if !self.is_on() || response.body.in_memory().is_none() && is_cheap_to_lose {
            return Ok(());
        }
        let headers = response.headers.iter().filter(|(name, _)| *name != http::header::SET_COOKIE);
        let headers = headers
            .map(|(name, value)| (name.as_str().into(), String::from_utf8_lossy(value.as_bytes()).into()))
            .collect();
        let note = Note::Response {
            status: response.status,
            headers,
            url: response.redirected.then(|| self.secrets.mask(response.url.as_str())),
            foreign: response.foreign,
        };
        // An error's words are of no use later, and may quote a credential.
        let body = if response.status < 400 { response.body.clone() } else { response.body.slice(0..0) };
        let head = serde_json::to_vec(&note).map_err(Error::new)?;
        if let Some(secret) = seal::quoted(&head, &body, &self.secrets)? {
            // One too large for memory is not kept at all: a read is then made again, and a write stays unknown.
            let Some(text) = body.in_memory() else { return Ok(()) };
            let sealed = bytes::Bytes::from(seal::seal(&head, text, &secret)?);
            return self.append(log, key, &Note::Sealed, &sealed.into()).map(drop);
        }
        let stored = self.append(log, key, &note, &body)?;
        if response.status < 400 {
            response.body = stored;
        }
        Ok(())
    }

    pub fn note(&self, log: Id, key: Key, note: &Note) -> Result<()> {
        self.append(log, key, note, &bytes::Bytes::new().into()).map(drop)
    }

    fn append(&self, log: Id, key: Key, note: &Note, body: &Blob) -> Result<Blob> {
        let Some(folder) = &self.folder else { return Ok(body.clone()) };
        let mut bytes = [key.walk, key.turn].concat();
        serde_json::to_writer(&mut bytes, note).map_err(Error::new)?;
        let mut state = lock(&self.state);
        self.make(&mut state)?;
        let log = match state.logs.entry(log) {
            std::collections::hash_map::Entry::Occupied(open) => open.into_mut(),
            std::collections::hash_map::Entry::Vacant(place) => {
                place.insert(Log::open(&folder.join(file_name(log)))?.0)
            }
        };
        let (file, start) = log.append(&bytes, body)?;
        if matches!(note, Note::Sending) {
            log.sync()?;
        }
        drop(state);
        if self.rereads || matches!(note, Note::Void) {
            self.learn(vec![Record { note: bytes, body: Blob::on_disk(file.clone(), start, body.len()) }]);
        }
        Ok(body.also_at(file, start))
    }

    /// Its folder, if it has one. That is made on first use, so that a run with nothing to keep costs nothing.
    pub fn folder(&self) -> Result<Option<&Path>> {
        self.make(&mut lock(&self.state)).map(|()| self.folder.as_deref())
    }

    fn make(&self, state: &mut State) -> Result<()> {
        let Some(folder) = self.folder.as_ref().filter(|_| !state.is_made) else { return Ok(()) };
        let (made, head) = (DirBuilder::new().mode(0o700).recursive(true).create(folder), folder.join(HEAD));
        // A resumed run leaves the head as the first one wrote it.
        let is_there = head.metadata().is_ok_and(|head| head.len() > 0);
        let made = made.and_then(|()| if is_there { Ok(()) } else { std::fs::write(head, self.head.text()) });
        made.map_err(|error| Error::new(format!("cannot write in {}: {error}", folder.display())))?;
        state.is_made = true;
        Ok(())
    }

    /// Removes a log, and gives what it held. Those who still read from it can go on.
    pub fn take(&self, log: Id) -> Option<Blob> {
        let content = lock(&self.state).logs.remove(&log)?.content();
        let _ = std::fs::remove_file(self.folder.as_ref()?.join(file_name(log)));
        Some(content)
    }

    /// For a run that has nothing left to resume.
    pub fn remove(folder: &Path) {
        // What cannot be removed now is removed by the next run.
        let _ = std::fs::remove_dir_all(folder);
    }
}
