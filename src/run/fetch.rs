//! One page: sends its call, polls if the request waits for a job, and skims the response.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;

use super::caller::{Attempt, Caller};
use super::context::{blocking, on_body};
use super::journal::Key;
use super::{Exchange, resume};
use crate::decode::{self, Page, Reading};
use crate::http::{Prepared, Response, Source};
use crate::model::{Auth, Error, Locator, Message, Path, Result, Wait, lock, percent, value};
use crate::paging::{self, Answer, Mode, PageAddress, PageRequest};
use crate::plan::Role;
use crate::script::{Change, Next};

/// How much of a body a preview keeps.
const SHOWN_BYTES: u64 = 1 << 20;
/// A smaller body is not worth another thread, whatever its rows path.
const SLOW_PATH_BYTES: u64 = 64 << 10;

pub struct Fetched {
    /// `None` where a script skipped the call.
    pub received: Option<Received>,
    /// What its pre-request scripts did.
    pub changes: Vec<Change>,
    pub next: Option<Next>,
}

pub struct Received {
    pub response: Response,
    /// An error status is an error here, and so is a body that cannot be read.
    pub page: Result<Arc<Page>>,
    pub sent: Option<(Message, Auth)>,
    /// Its place in the journal, and whether it came from there.
    pub key: Option<Key>,
    pub replayed: bool,
    /// It came from the journal of the run that this one resumes.
    pub is_resumed: bool,
    /// It was fetched ahead, before the page before it had come.
    pub was_sent_early: bool,
    /// The rows path that it was read with.
    read_with: Option<Path>,
}

/// How much a page is wanted, which may change while its call is on its way.
pub struct Demand {
    is_wanted: AtomicBool,
    most_retries: AtomicU32,
    is_fresh: bool,
}

impl Demand {
    pub fn of(request: &PageRequest) -> Demand {
        let most_retries = request.most_retries.unwrap_or(u32::MAX).into();
        Demand { is_wanted: true.into(), most_retries, is_fresh: request.is_fresh }
    }

    pub fn withdraw(&self) {
        self.is_wanted.store(false, Relaxed);
    }

    pub fn limit_retries(&self, most: Option<u32>) {
        self.most_retries.store(most.unwrap_or(u32::MAX), Relaxed);
    }
}

struct Sending<'a> {
    caller: &'a Caller,
    turn: &'a PageAddress,
    demand: &'a Demand,
    attempt: Mutex<Attempt>,
    /// How many writes the walk's scripts had sent before this call.
    writes_before: usize,
}

impl Source for Sending<'_> {
    fn prepare(&self) -> BoxFuture<'_, Result<Prepared>> {
        lock(&self.caller.script_writes).rewind(self.writes_before);
        Box::pin(async {
            self.caller.prepare(self.turn, &self.attempt).await?.ok_or_else(|| Error::new("a script skipped it"))
        })
    }

    fn is_wanted(&self) -> bool {
        self.demand.is_wanted.load(Relaxed)
    }

    fn most_retries(&self) -> u32 {
        self.demand.most_retries.load(Relaxed)
    }

    fn leaving(&self) -> Option<BoxFuture<'_, Result<()>>> {
        Some(Box::pin(self.caller.write.as_ref()?.leaving()))
    }
}

impl Caller {
    /// The first page, of a request that makes no walk.
    pub async fn fetch_once(&self) -> Result<Fetched> {
        let request = PageRequest::from(self.step().paging.address_of(0));
        self.fetch(&request.page, &Demand::of(&request)).await
    }

    pub async fn fetch(&self, turn: &PageAddress, demand: &Demand) -> Result<Fetched> {
        let (began, wait) = (Instant::now(), self.request().options.wait.as_ref());
        if wait.is_some() && self.step().role == Role::Write {
            return Err(Error::new("`wait` would send this write again and again")
                .fix("put `wait` on the request that asks for the job's state, or mark this one `read = true`"));
        }
        let (key, is_write, mut may_replay) =
            (self.key(turn).await?, self.step().role == Role::Write, !demand.is_fresh);
        loop {
            let writes_before = lock(&self.script_writes).count();
            let sending = Sending { caller: self, turn, demand, attempt: Mutex::default(), writes_before };
            let response = self.exchange(&sending, key, is_write, std::mem::take(&mut may_replay)).await;
            let Attempt { script, sent } = std::mem::take(&mut *lock(&sending.attempt));
            self.run.commit(&script.changes);
            let mut fetched = Fetched { received: None, changes: script.changes, next: script.next };
            if script.skip && script.errors.is_empty() {
                return Ok(fetched);
            }
            let (response, replayed) = response?;
            if let Some(wait) = wait.filter(|_| response.status < 300)
                && !self.is_ready(wait, &response, began).await?
            {
                tokio::time::sleep(if replayed { Duration::ZERO } else { wait.every }).await;
                continue;
            }
            let reading = self.reading(&response);
            let page = if demand.is_wanted.load(Relaxed) {
                self.skim(&response, reading.clone()).await
            } else {
                Err(Error::new("not wanted"))
            };
            // An error inside a 200 may be just what stopped the last run.
            if replayed && page.is_err() && response.status < 300 && !is_write && self.run.plan.job.settings.resume {
                continue;
            }
            let (is_resumed, read_with) = (replayed && self.run.plan.job.settings.resume, reading.rows);
            fetched.received =
                Some(Received { response, page, sent, key, replayed, is_resumed, was_sent_early: false, read_with });
            return Ok(fetched);
        }
    }

    fn reading(&self, response: &Response) -> Reading {
        let (step, options) = (self.step(), &self.request().options);
        Reading {
            format: self.run.plan.job.settings.format.filter(|_| step.gives_rows).or(options.format),
            rows: options.rows.clone().or_else(|| self.run.tracks[self.at].rows_path.get().cloned()),
            paged: step.paging.pages() || paging::has_next_link(&response.headers),
            subject: subject(&response.url),
            skip: 0,
            reconsiders: self.run.tracks[self.at].has_chosen_rows.get().is_none()
                && (options.rows.is_none() || step.paging.mode == Mode::Guess),
            fail_when: options.fail_when.clone(),
            lenient: !step.gives_rows,
            remembered: options.rows.is_none(),
            write: step.role == Role::Write,
            unchecked: false,
        }
    }

    async fn skim(&self, response: &Response, reading: Reading) -> Result<Arc<Page>> {
        // A redirect that is not followed has no rows, which is not to say that there are none.
        let is_unfollowed = response.status >= 300 && self.step().role == Role::Read && self.step().gives_rows;
        if response.status >= 400 || is_unfollowed {
            return Err(self.run.client.refusal(response));
        }
        if let Some(error) = unfinished(response).filter(|_| self.step().role == Role::Read && !reading.lenient) {
            return Err(error.at(format!("{} {}", response.method, response.url)));
        }
        let (body, scratch) = (response.body.clone(), self.run.folder.scratch().to_path_buf());
        let content_type = response.content_type().map(String::from);
        // A path with more than names parses every row, which is work for all the cores.
        let is_slow = body.len() > SLOW_PATH_BYTES && reading.rows.as_ref().is_some_and(|path| path.names().is_none());
        let skim = move || decode::skim(body, content_type.as_deref(), &reading, &scratch);
        let page = if is_slow { blocking(skim).await } else { on_body(&response.body, skim).await };
        page.map(Arc::new).map_err(|error| error.at(format!("{} {}", response.method, response.url)))
    }

    /// A response as it reads with its rows at another path.
    pub async fn skim_at(&self, response: &Response, rows: &Path) -> Result<Arc<Page>> {
        self.skim(response, Reading { rows: Some(rows.clone()), ..self.reading(response) }).await
    }

    /// Reads a page again without the first items of its list.
    pub async fn skip_items(&self, received: &mut Received, skip: usize) {
        received.page = self.skim(&received.response, Reading { skip, ..self.reading(&received.response) }).await;
    }

    /// Keeps an error status that turned out to be an answer, such as the end of the pages.
    pub fn keep_refusal(&self, received: &mut Received) -> Result<()> {
        match received.key.filter(|_| received.response.status >= 400 && !received.replayed) {
            Some(key) => self.run.journal.keep(resume::log(self.step()), key, &mut received.response, false),
            None => Ok(()),
        }
    }

    /// The first page to show where the rows are decides it for all, so one that was read before then is read again.
    pub async fn agree_on_rows(&self, received: &mut Received) {
        let pinned = &self.run.tracks[self.at].rows_path;
        let found = received.page.as_ref().ok().and_then(|page| page.rows_path.as_ref());
        let pinned = found.map_or(pinned.get(), |found| Some(pinned.get_or_init(|| found.clone())));
        if received.read_with.is_none() && pinned.is_some() && pinned != found && received.response.status < 300 {
            received.page = self.skim(&received.response, self.reading(&received.response)).await;
        }
    }

    async fn is_ready(&self, wait: &Wait, response: &Response, began: Instant) -> Result<bool> {
        // A job that is still running may well say `success: false`.
        let reading = Reading { lenient: true, ..Reading::default() };
        let page = self.skim(response, Reading { unchecked: true, ..reading.clone() }).await?;
        let state = answer(&page, response).locate(&Locator::Body(wait.path.clone()))?;
        let state = state.as_ref().map(value::text);
        if state.is_none() {
            self.skim(response, reading).await?;
        }
        let is_in = |states: &[String]| {
            state.as_ref().is_some_and(|state| states.iter().any(|known| known.eq_ignore_ascii_case(state)))
        };
        let said = state
            .as_ref()
            .map_or(format!("there is nothing at `{}`", wait.path), |state| format!("`{}` is {state:?}", wait.path));
        if is_in(&wait.fail) {
            let words = decode::excerpt(&response.body.slice(0..SHOWN_BYTES).bytes()?);
            Err(Error::new(format!("the job at {} failed: {said}, in {words}", response.url)))
        } else if !is_in(&wait.until) && began.elapsed() + wait.every > wait.limit {
            Err(Error::new(format!("the job at {} was not done within the limit of `wait`: {said}", response.url))
                .fix("raise `limit`, or check `path` and `until`"))
        } else {
            Ok(is_in(&wait.until))
        }
    }

    /// A call as a preview shows it. The paths that could hold the rows matter most where none could be chosen.
    pub async fn previewed(&self, received: &Received) -> Exchange {
        let mut exchange = received.exchange();
        if received.page.is_err() && received.response.status < 300 {
            let page = self.skim(&received.response, Reading { lenient: true, ..Reading::default() }).await;
            exchange.candidates = page.map(|page| page.candidates.clone()).unwrap_or_default();
        }
        exchange
    }
}

/// The last segment of a URL's path, less an extension such as `.json`.
fn subject(url: &url::Url) -> String {
    let last = url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    percent::decode(last.strip_suffix(".json").or(last.strip_suffix(".xml")).unwrap_or(last))
}

/// The error for a 206 that has only some of the body's bytes.
fn unfinished(response: &Response) -> Option<Error> {
    let range = response.headers.get(http::header::CONTENT_RANGE)?.to_str().ok()?.strip_prefix("bytes ")?;
    let is_part = response.status == 206 && !range.ends_with(&format!("/{}", response.body.len()));
    let error = Error::new(format!("the server sent only the bytes {range}"));
    is_part.then(|| error.fix("take the Range header out of the request"))
}

pub fn answer<'a>(page: &'a Arc<Page>, response: &'a Response) -> Answer<'a> {
    // These methods have no body by design, as a 204 has none.
    let has_no_body = matches!(response.method, http::Method::HEAD | http::Method::OPTIONS) && response.body.is_empty();
    Answer {
        page,
        status: if has_no_body { 204 } else { response.status },
        url: &response.url,
        headers: &response.headers,
        is_foreign: response.foreign,
        was_retried: response.attempts > 1,
        was_sent_early: false,
        is_from_earlier_run: false,
    }
}

impl Received {
    pub fn answer(&self) -> Option<Answer<'_>> {
        Some(self.answer_with(self.page.as_ref().ok()?))
    }

    pub fn answer_with<'a>(&'a self, page: &'a Arc<Page>) -> Answer<'a> {
        let (was_sent_early, is_from_earlier_run) = (self.was_sent_early, self.is_resumed);
        Answer { was_sent_early, is_from_earlier_run, ..answer(page, &self.response) }
    }

    fn exchange(&self) -> Exchange {
        let (response, page) = (&self.response, self.page.as_ref().ok());
        Exchange {
            method: response.method.to_string(),
            url: response.url.to_string(),
            status: response.status,
            rows: page.map(|page| page.rows.len()),
            rows_path: page.and_then(|page| Some(page.rows_path.as_ref()?.to_string())),
            candidates: page.map(|page| page.candidates.clone()).unwrap_or_default(),
            body: decode::text(&response.body.slice(0..SHOWN_BYTES), response.content_type())
                .unwrap_or_else(|error| error.to_string()),
        }
    }
}
