//! One attempt at a call: from its first hop, through redirects and digest challenges, to a response or a fault.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use http::Method;
use http_auth::DigestClient;

use super::body::Gunzip;
use super::client::Shared;
use super::gate::{Slot, Ticket};
use super::lane::Fault;
use super::quota::Quota;
use super::renew::Flight;
use super::wire::{self, Hop};
use super::{Lease, Note, Prepared, Response, Source, Tally, body, refusal};
use crate::model::{Auth, Error, Result};

pub enum Outcome {
    Answered(Box<Response>, Quota),
    Broke(Fault),
    /// A credential ran out while the call waited for a slot, so nothing was sent.
    Stale,
}

pub struct Attempt<'a> {
    pub shared: &'a Shared,
    pub source: &'a dyn Source,
    pub prepared: &'a Prepared,
    pub tally: &'a Tally,
    pub ticket: Ticket,
    pub number: u32,
    /// Whether to give up a slot rather than send a stale credential.
    pub wants_fresh: bool,
}

impl Attempt<'_> {
    /// Leaves `hop` where the attempt ended.
    pub async fn run(&self, hop: &mut Hop) -> Result<Outcome> {
        let Prepared { call, leases } = self.prepared;
        let Shared { settings, secrets, jar, .. } = self.shared;
        let mut flights: Vec<Flight> = Vec::new();
        let (mut challenge, mut challenges): (Option<Box<DigestClient>>, u32) = (None, 0);
        loop {
            let origin = hop.url.origin();
            let trusted = call.is_home(&origin) || settings.trust_origins.contains(&origin);
            let mut request = wire::request(call, hop, trusted, secrets)?;
            if !trusted {
                self.check_body(&request)?;
            }
            let gate = self.shared.gate(origin);
            let has_expired = || self.wants_fresh && flights.is_empty() && leases.iter().any(Lease::is_stale);
            let stale = || !self.source.is_wanted() || has_expired();
            let slot = gate.enter(self.ticket, stale).await;
            let slot = slot.map_err(|closed| refusal::come_back(closed.status, closed.wait))?;
            let Some(mut slot) = slot else { return Ok(Outcome::Stale) };
            if flights.is_empty() {
                flights.extend(leases.iter().map(Lease::fly));
            }

            if trusted && call.protocol.cookies {
                wire::add_cookies(request.headers_mut(), &jar.matching(&hop.url));
            }
            let uses_digest = trusted && matches!(call.auth, Auth::Digest { .. });
            if uses_digest && let Some(mut digest) = challenge.take().or(slot.lane.digest.take()) {
                wire::answer_digest(&mut request, &mut digest, &call.auth)?;
                slot.lane.digest = Some(digest);
            }
            if let Some(leaving) = self.source.leaving() {
                leaving.await?;
            }
            let outcome = self.exchange(slot, request, hop, trusted).await?;
            let Outcome::Answered(response, _) = &outcome else { return Ok(outcome) };

            if uses_digest && response.status == 401 {
                // A second challenge means a wrong password, unless it says that only the nonce was at fault.
                let deserves_answer = |digest: &DigestClient| challenges == 0 || (challenges < 3 && digest.stale());
                challenge = wire::digest_challenge(&response.headers).filter(|digest| deserves_answer(digest));
                challenges += 1;
            }
            if let Some(next) = hop.next(call, response.status, &response.headers)? {
                (*hop, challenges) = (next, 0);
            } else if challenge.is_none() {
                // To say that something is not there, a server has let the caller in.
                if response.status < 400 || response.status == 404 {
                    flights.iter().for_each(Flight::worked);
                }
                return Ok(outcome);
            }
        }
    }

    /// A next link, a 307 and a 308 take the body along, and that may hold a credential as well as a header can.
    fn check_body(&self, request: &reqwest::Request) -> Result<()> {
        let body = request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default();
        if self.shared.secrets.found_in(&String::from_utf8_lossy(body)) {
            return Err(Error::new("its body holds a secret, and a redirect or link leads it to this other origin")
                .fix(refusal::trust_fix(request.url())));
        }
        Ok(())
    }

    async fn exchange(
        &self,
        mut slot: Slot<'_>,
        request: reqwest::Request,
        hop: &Hop,
        trusted: bool,
    ) -> Result<Outcome> {
        let Shared { settings, secrets, jar, bodies, tls, .. } = self.shared;
        let began = Instant::now();
        self.tally.calls.fetch_add(1, Relaxed);
        let mut incoming = match slot.lane.send(request, tls, settings).await {
            Ok(incoming) => incoming,
            Err(error) => return Ok(self.broke(Fault::new(error, settings.timeout), hop, began)),
        };
        let status = incoming.status().as_u16();
        let mut gunzip = Gunzip::of(incoming.headers());
        let mut body = bodies.start(incoming.content_length().filter(|_| gunzip.is_none()), slot.lane.last_length);
        let headers = std::mem::take(incoming.headers_mut());
        let quota = Quota::read(status, &headers, SystemTime::now());
        if slot.learn(status, quota.wait) {
            let host = hop.url.origin().ascii_serialization();
            (self.shared.notes)(Note::Pause { host, wait: quota.wait.unwrap_or_default() });
        }
        jar.keep(&hop.url, &headers, secrets);
        loop {
            let chunk = match incoming.chunk().await {
                Ok(chunk) => chunk,
                // The status says all there is to know, also that a write did not happen.
                Err(_) if status == 429 => break,
                Err(error) => return Ok(self.broke(Fault::new(error, settings.timeout), hop, began)),
            };
            match &mut gunzip {
                None => body.push(chunk.as_deref().unwrap_or_default())?,
                Some(gunzip) => {
                    if let Err(why) = gunzip.push(chunk.as_deref(), &mut body)? {
                        return Ok(self.broke(Fault::cut_short(&format!("its gzip is damaged: {why}")), hop, began));
                    }
                }
            }
            if chunk.is_none() {
                break;
            }
        }
        let (body, elapsed) = (body.finish()?, began.elapsed());
        let has_no_length = status < 300 && body::ends_with_connection(incoming.version(), &headers);
        let may_be_cut = has_no_length
            && status == 200
            && hop.method != Method::HEAD
            && body::may_be_cut(&body, incoming.version(), &headers);
        if has_no_length && body::is_unfinished_json(&body) {
            return Ok(self.broke(Fault::cut_short("the connection closed in the middle of its JSON"), hop, began));
        }
        slot.lane.last_length = body.len().try_into().unwrap_or_default();
        self.tally.bytes.fetch_add(body.len(), Relaxed);
        self.note(hop, Some(status), elapsed);
        // A task of its own hands the connection back to the lane. A call that came before it would open another.
        tokio::task::yield_now().await;
        let (method, url) = (hop.method.clone(), hop.url.clone());
        let response = Response {
            status,
            method,
            url,
            headers,
            body,
            elapsed,
            attempts: self.number,
            foreign: !trusted,
            redirected: hop.redirects > 0,
            may_be_cut,
        };
        Ok(Outcome::Answered(Box::new(response), quota))
    }

    fn broke(&self, fault: Fault, hop: &Hop, began: Instant) -> Outcome {
        self.tally.unanswered.fetch_add((!fault.unsent).into(), Relaxed);
        self.note(hop, None, began.elapsed());
        Outcome::Broke(fault)
    }

    fn note(&self, hop: &Hop, status: Option<u16>, elapsed: Duration) {
        (self.shared.notes)(Note::Call { method: hop.method.clone(), url: hop.url.clone(), status, elapsed });
    }
}
