//! One row's call, and what can be known of its outcome.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::http::{Response, Tally};
use crate::model::{Error, Push, Result};
use crate::paging::Answer;
use crate::push::Change;
use crate::push::journal::{Journal, Outcome, Record};
use crate::run::caller::Caller;
use crate::run::context::blocking;

pub struct Write {
    pub change: Change,
    /// Of this row alone.
    pub tally: Tally,
    /// What the journal says while the call is out.
    pub(super) record: Record,
    pub(super) journal: Arc<Journal>,
    /// With no target to look at afterwards, the record must outlive a power cut too.
    pub(super) syncs: bool,
    pub(super) is_stopped: Arc<AtomicBool>,
}

pub(super) enum Ending {
    /// By a script, or because the push was interrupted.
    Unsent,
    /// `is_unheard` where the server was called and gave no response.
    Ended { record: Box<Record>, is_unheard: bool },
}

impl Write {
    /// The last thing before the call goes out.
    pub async fn leaving(&self) -> Result<()> {
        if self.is_stopped.load(Relaxed) {
            return Err(Error::new("the push was interrupted"));
        }
        self.journal.write(&self.record)?;
        let journal = self.journal.clone();
        if self.syncs { blocking(move || journal.sync()).await } else { Ok(()) }
    }

    pub(super) async fn send(&self, caller: &Caller, push: &Push) -> Ending {
        let fetched = caller.fetch_once().await;
        let (mut record, was_called) = (Box::new(self.record.clone()), self.tally.calls.load(Relaxed) > 0);
        let error = match fetched.map(|fetched| fetched.received) {
            Ok(None) if !was_called => return Ending::Unsent,
            Err(_) if !was_called && self.is_stopped.load(Relaxed) => return Ending::Unsent,
            Ok(Some(received)) => {
                let (response, method) = (&received.response, caller.step().blueprint.method.outline());
                let was_turned = response.redirected && !response.method.as_str().eq_ignore_ascii_case(&method);
                let doubt = doubt(response, was_turned.then(|| caller.first_url()).flatten());
                record.status = Some(response.status);
                match (doubt, received.answer()) {
                    (Some(doubt), _) => {
                        Some(caller.run.client.refusal(response).fix(format!("{doubt}, so check whether it happened")))
                    }
                    (None, None) => {
                        record.outcome = Outcome::Failed;
                        received.page.as_ref().err().cloned().map(Error::without_fix)
                    }
                    (None, Some(facts)) => {
                        record.outcome = Outcome::Done;
                        let extracted = extract(&facts, push, &mut record);
                        extracted.and(caller.test(&received).await.map(drop)).err()
                    }
                }
            }
            unheard => {
                if self.tally.unanswered.load(Relaxed) == 0 {
                    record.outcome = Outcome::Failed;
                }
                Some(unheard.err().unwrap_or_else(|| Error::new("a script skipped it")))
            }
        };
        record.error = error.map(|error| caller.run.plan.job.secrets.mask(&error.to_string()));
        Ending::Ended { is_unheard: was_called && record.status.is_none(), record }
    }
}

fn extract(facts: &Answer, push: &Push, record: &mut Record) -> Result<()> {
    for extract in push.extract.iter().filter(|extract| extract.action.is_none_or(|action| action == record.action)) {
        record.extracted.extend(facts.locate(&extract.from)?.map(|value| (extract.name.clone(), value)));
    }
    Ok(())
}

/// Why a response does not tell whether the write happened. `turned_from` is where a redirect made it a GET.
fn doubt(response: &Response, turned_from: Option<&url::Url>) -> Option<&'static str> {
    let is_page = response.content_type().is_some_and(|media| media.to_ascii_lowercase().starts_with("text/html"))
        && response.body.slice(0..256).bytes().is_ok_and(|head| head.trim_ascii_start().starts_with(b"<"));
    let is_same_place =
        |from: &url::Url| from.path().trim_end_matches('/') == response.url.path().trim_end_matches('/');
    match response.status {
        502 | 504 => Some("a gateway lost track of this write"),
        status if turned_from.is_some_and(|from| status >= 400 || is_same_place(from)) => {
            Some("a redirect turned this write into a GET")
        }
        303 => None,
        300..400 => Some("this write got a redirect that was not followed"),
        ..300 if is_page => Some("this write got an HTML page, which is often a login or error page"),
        _ => None,
    }
}
