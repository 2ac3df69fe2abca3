//! The client of a run, and the loop that repeats a call until it has its final answer.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::HashMap;
use url::{Origin, Url};

use super::attempt::{Attempt, Outcome};
use super::body::Bodies;
use super::cookies::Jar;
use super::gate::{Gate, Ticket};
use super::oauth::Accounts;
use super::wire::{self, Hop};
use super::{Lease, Note, Prepared, Response, Source, Tally, lock, refusal, retry, tls};
use crate::model::{Auth, Error, HttpSettings, Result, Secrets};

/// A credential that is stale whenever its call's turn comes is sent anyway after this many tries.
const MOST_STALE: u32 = 3;
/// A call that keeps getting 401 for credentials that serve other calls slows down after this many renewals.
const QUICK_RENEWALS: u32 = 8;

/// Clones share their connections, limits, cookies and tokens.
#[derive(Clone)]
pub struct Client {
    pub(super) shared: Arc<Shared>,
}

pub(super) struct Shared {
    pub settings: HttpSettings,
    pub secrets: Secrets,
    pub notes: Arc<dyn Fn(Note) + Send + Sync>,
    pub tls: rustls::ClientConfig,
    pub jar: Jar,
    pub bodies: Bodies,
    pub accounts: Accounts,
    gates: Mutex<HashMap<Origin, Arc<Gate>>>,
    tickets: AtomicU64,
}

impl Shared {
    pub fn gate(&self, origin: Origin) -> Arc<Gate> {
        lock(&self.gates).entry(origin).or_insert_with(|| Arc::new(Gate::new(&self.settings))).clone()
    }
}

impl Client {
    /// Large bodies go to files in `scratch`, which need not exist before the first of them.
    pub fn new(
        settings: &HttpSettings,
        secrets: Secrets,
        scratch: PathBuf,
        notes: Arc<dyn Fn(Note) + Send + Sync>,
    ) -> Result<Client> {
        let shared = Shared {
            tls: tls::config(&settings.tls)?,
            settings: settings.clone(),
            secrets,
            notes,
            jar: Jar::default(),
            bodies: Bodies::new(scratch),
            accounts: Accounts::default(),
            gates: Mutex::default(),
            tickets: AtomicU64::new(0),
        };
        Ok(Client { shared: Arc::new(shared) })
    }

    /// Gives the final response, whatever its status. It is an error to have none, or to be asked to wait too long.
    /// Dropping the future cancels the call and frees its slot.
    pub async fn send(&self, source: &dyn Source, tally: &Tally) -> Result<Response> {
        self.send_as(Ticket::Ordinary, source, tally).await
    }

    /// The error for a response that the caller does not accept.
    pub fn refusal(&self, response: &Response) -> Error {
        refusal::of_response(response, &self.shared.secrets)
    }

    /// Waits as before retry `number` of a call whose answer had a good status and was of no use.
    pub async fn wait_to_retry(&self, url: &Url, number: u32, tally: &Tally) {
        let wait = retry::wait(&self.shared.settings.retry, number, None, fastrand::f64());
        tally.retries.fetch_add(1, Relaxed);
        (self.shared.notes)(Note::Retry { url: url.clone(), why: "the answer was not a page".into(), wait });
        tokio::time::sleep(wait).await;
    }

    /// Whether this host has sent a 429.
    pub fn was_throttled(&self, url: &Url) -> bool {
        lock(&self.shared.gates).get(&url.origin()).is_some_and(|gate| gate.was_throttled())
    }

    pub fn cookies(&self, url: &Url) -> Vec<(String, String)> {
        self.shared.jar.matching(url)
    }

    pub(super) async fn send_as(
        &self,
        rank: fn(u64) -> Ticket,
        source: &dyn Source,
        tally: &Tally,
    ) -> Result<Response> {
        let shared = &*self.shared;
        let (policy, secrets) = (&shared.settings.retry, &shared.secrets);
        let ticket = rank(shared.tickets.fetch_add(1, Relaxed));
        let (mut retries, mut renewals, mut stale) = (0u32, 0u32, 0);
        let (mut resume, mut refused): (Option<Hop>, Vec<Lease>) = (None, Vec::new());
        let mut unsure_length = None;
        loop {
            if !source.is_wanted() {
                return Err(Error::new("the call is no longer wanted"));
            }
            let prepared = self.prepare(source).await?;
            let Prepared { call, leases } = &prepared;
            let mut hop = resume.take().unwrap_or_else(|| Hop::first(call));
            let number = retries.saturating_add(renewals).saturating_add(1);
            let attempt =
                Attempt { shared, source, prepared: &prepared, tally, ticket, number, wants_fresh: stale < MOST_STALE };
            let outcome = attempt.run(&mut hop).await.map_err(|error| refusal::at_hop(error, &hop, secrets))?;
            if let Outcome::Answered(response, _) = &outcome {
                wire::register_typed(call, response, secrets);
            }
            // A write that was redirected may have happened, so it goes on from where it got to.
            resume = (!call.repeatable && hop.redirects > 0).then(|| hop.clone());
            // Once it has been turned into a GET, what is left of it is a read.
            let repeatable = call.repeatable || !hop.original;
            let may_retry = retries < policy.retries.min(source.most_retries()) && source.is_wanted();
            let (why, wait) = match outcome {
                Outcome::Stale => {
                    stale += 1;
                    continue;
                }
                Outcome::Broke(fault) if may_retry && !fault.lasting && (repeatable || fault.unsent) => {
                    retries += 1;
                    (fault.what, retry::wait(policy, retries, None, fastrand::f64()))
                }
                Outcome::Broke(fault) => {
                    return Err(refusal::at_hop(refusal::of_fault(&fault, number, repeatable), &hop, secrets));
                }
                Outcome::Answered(response, _) if *leases != refused && is_worth_renewing(&response, leases).await => {
                    // A source that gives the same credentials again has no others.
                    refused = leases.clone();
                    renewals = renewals.saturating_add(1);
                    let wait = if renewals > QUICK_RENEWALS { policy.delay } else { Duration::ZERO };
                    ("401, so the sign-in is renewed".into(), wait)
                }
                Outcome::Answered(response, quota) if retry::is_wanted(policy, &response, quota, repeatable) => {
                    if let Some(wait) = quota.wait.filter(|wait| *wait > policy.max_wait) {
                        return Err(refusal::of_long_wait(&response, wait, secrets));
                    } else if !may_retry {
                        return Ok(*response);
                    }
                    retries += 1;
                    (refusal::status_line(response.status), retry::wait(policy, retries, quota.wait, fastrand::f64()))
                }
                // A body that may have been cut off is believed when it comes twice.
                Outcome::Answered(response, _)
                    if may_retry && repeatable && response.may_be_cut && unsure_length != Some(response.body.len()) =>
                {
                    (retries, unsure_length) = (retries + 1, Some(response.body.len()));
                    ("the connection closed where the body may not have ended".into(), Duration::ZERO)
                }
                Outcome::Answered(response, _) => return Ok(*response),
            };
            stale = 0;
            tally.retries.fetch_add(1, Relaxed);
            (shared.notes)(Note::Retry { url: hop.url, why, wait });
            if !wait.is_zero() {
                tokio::time::sleep(wait).await;
            }
        }
    }

    /// The source's call, with its OAuth token in place.
    async fn prepare(&self, source: &dyn Source) -> Result<Prepared> {
        let mut prepared = source.prepare().await?;
        if let Auth::OAuth2(oauth) = &mut prepared.call.auth
            && let Some((token, lease)) = self.fetched_token(oauth).await?
        {
            oauth.access_token = token;
            prepared.leases.push(lease);
        }
        Ok(prepared)
    }
}

async fn is_worth_renewing(response: &Response, leases: &[Lease]) -> bool {
    let mut worth = false;
    // Another origin never saw the credentials, so its 401 says nothing of them.
    if response.status == 401 && !response.foreign {
        for lease in leases {
            worth |= lease.refused().await;
        }
    }
    worth
}
