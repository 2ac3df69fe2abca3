//! Calls that are on their way before their pages are needed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::task::JoinHandle;

use super::caller::Caller;
use super::context::joined;
use super::fetch::{Demand, Fetched, Received};
use super::visit::Visit;
use crate::model::{Error, Result};
use crate::paging::{PageAddress, PageRequest};

/// The most memory that pages fetched ahead may hold, in one walk.
const AHEAD_BYTES: usize = 32 << 20;
/// The same once there are enough of them for every connection, when more only cover for a slow page.
const SPARE_AHEAD_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Prefetch {
    calls: VecDeque<Early>,
    /// Of the last page accepted.
    page_bytes: usize,
    url: Option<url::Url>,
}

struct Early {
    page: PageAddress,
    demand: Arc<Demand>,
    task: JoinHandle<Result<Fetched>>,
}

/// A call that is out is left to land: the server works on it either way, so it must keep its slot.
impl Drop for Early {
    fn drop(&mut self) {
        self.demand.withdraw();
    }
}

impl Prefetch {
    /// Notes a page that has been accepted, by which the next ones are sized.
    pub fn note(&mut self, received: &Received) {
        self.page_bytes = received.page.as_ref().map_or(0, |page| page.rows.memory());
        self.url = Some(received.response.url.clone());
    }

    /// How many calls may be on their way, and whether they may risk lying past the end.
    pub fn room(&self, visit: &Visit) -> (usize, bool) {
        let settings = &visit.run.plan.job.settings.http;
        let Some(url) = self.url.as_ref().filter(|_| !visit.run.plan.steps[visit.at].is_ordered()) else {
            return (1, false);
        };
        let share = settings.concurrency.saturating_mul(2) / visit.active.load(Relaxed).max(1);
        let may_overshoot =
            settings.concurrency > 1 && settings.spacing.is_none() && !visit.run.client.was_throttled(url);
        let [most, with_spares] = [AHEAD_BYTES, SPARE_AHEAD_BYTES].map(|bytes| bytes / self.page_bytes.max(1));
        (share.min(most.min(settings.concurrency).max(with_spares).max(4)), may_overshoot)
    }

    /// The answer to the first of `requests`, having set the others going.
    pub async fn next(&mut self, caller: &Arc<Caller>, requests: Vec<PageRequest>) -> Result<Fetched> {
        let wanted = requests.first().cloned().ok_or_else(|| Error::new("there is no page to fetch"))?;
        // A page that is asked for again, or a check, leaves the pages after it on their way.
        if wanted.is_fresh {
            return caller.fetch(&wanted.page, &Demand::of(&wanted)).await;
        }
        if self.calls.front().map(|early| &early.page) != Some(&wanted.page) {
            self.calls.clear();
        }
        if requests.len() == 1 && self.calls.is_empty() {
            return caller.fetch(&wanted.page, &Demand::of(&wanted)).await;
        }
        let was_sent_early = !self.calls.is_empty();
        for request in requests.into_iter().skip(self.calls.len()) {
            let (page, demand) = (request.page.clone(), Arc::new(Demand::of(&request)));
            let (caller, its_demand) = (caller.clone(), demand.clone());
            let task = tokio::spawn(async move { caller.fetch(&request.page, &its_demand).await });
            self.calls.push_back(Early { page, demand, task });
        }
        let mut first = self.calls.pop_front().ok_or_else(|| Error::new("there is no page to fetch"))?;
        first.demand.limit_retries(wanted.most_retries);
        let mut fetched = joined(&mut first.task).await?;
        fetched.received.iter_mut().for_each(|received| received.was_sent_early = was_sent_early && !received.replayed);
        Ok(fetched)
    }
}
