//! What one request's response gives others: values, variables and cookies. A sign-in's is fetched again when it dies.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::header::SET_COOKIE;
use serde_json::Value;

use super::caller::Caller;
use super::context::{Goal, Run};
use super::fetch::Received;
use super::frame::Frame;
use super::track::{State, Stop};
use crate::http::{Lease, Renewable, Response};
use crate::model::{Error, Locator, Result, Secrets, credentials, value, words};
use crate::plan::{NeedKind, Role, Step};
use crate::script::Change;

/// The sessions that a step draws on.
pub type Sources = Arc<[Arc<Session>]>;

pub struct Session {
    step: usize,
    answer: Renewable<Arc<Answer>>,
    /// For a sign-in, what it takes to send it again.
    again: Option<(Arc<Frame>, Sources)>,
    has_cookie: bool,
}

struct Answer {
    values: Vec<(Locator, Value)>,
    /// What its scripts set, if that was after the requests that use it had begun.
    renewed: Vec<Change>,
}

/// The sessions' answers, for one attempt at a call.
#[derive(Default)]
pub struct Answers {
    by_step: Vec<(usize, Arc<Answer>)>,
    pub leases: Vec<Lease>,
}

impl Answers {
    pub fn value(&self, step: usize, from: &Locator) -> Option<Value> {
        let (_, answer) = self.by_step.iter().find(|(known, _)| *known == step)?;
        answer.values.iter().find(|(known, _)| known == from).map(|(_, value)| value.clone())
    }

    pub fn renewed(&self) -> impl Iterator<Item = &[Change]> {
        self.by_step.iter().map(|(_, answer)| &answer.renewed[..]).filter(|changes| !changes.is_empty())
    }
}

/// Waits for the steps that this one needs whole before it starts.
pub async fn sources(run: &Run, at: usize) -> Result<Sources, Stop> {
    let (step, mut sources) = (&run.plan.steps[at], Vec::<Arc<Session>>::new());
    for need in step.needs.iter().filter(|need| !matches!(need.kind, NeedKind::Link | NeedKind::Schema)) {
        let needed = &run.plan.steps[need.step];
        let when_closed = |state: &mut State| (!state.open).then(|| (state.stop.clone(), state.session.clone()));
        let (stop, session) = run.tracks[need.step].when(when_closed).await;
        let fate = match (&need.kind, &stop) {
            (NeedKind::Cookie, Some(Stop::Failed(_))) if gives_only_a_cookie(needed) && !has_credentials(step) => {
                Some("failed")
            }
            (NeedKind::Cookie, _) | (NeedKind::Variable(_), Some(Stop::Passed)) => None,
            (_, Some(stop)) => Some(stop.fate()),
            (NeedKind::Value, None) if session.is_none() && run.goal == Goal::Links => Some("a dry run does not send"),
            (NeedKind::Value, None) if session.is_none() => Some("gave no response"),
            _ => None,
        };
        if let Some(fate) = fate {
            return Err(Stop::Skipped(need.kind.unmet(&needed.name, fate)));
        }
        let is_new = |session: &Arc<Session>| !sources.iter().any(|known| known.step == session.step);
        let session =
            session.filter(|session| is_new(session) && (need.kind != NeedKind::Cookie || session.has_cookie));
        sources.extend(session);
    }
    Ok(sources.into())
}

/// Without such a login, a request with no credentials of its own might quietly get only what anyone may see.
fn gives_only_a_cookie(login: &Step) -> bool {
    login.answers.is_empty() && login.scripts.after.iter().all(|traits| traits.sets.is_empty())
}

fn has_credentials(step: &Step) -> bool {
    step.blueprint.texts().iter().any(|(site, _)| site.is_credential())
}

/// Keeps what others want from a step's first page.
pub fn begin(caller: &Caller, received: &Received) -> Result<()> {
    let (step, response) = (caller.step(), &received.response);
    if step.role != Role::SignIn && step.answers.is_empty() {
        return Ok(());
    }
    let (answer, life) = answer(caller, received, Vec::new())?;
    let session = Session {
        step: caller.at,
        answer: Renewable::with(answer, life),
        again: (step.role == Role::SignIn && caller.links.is_empty())
            .then(|| (caller.frame.clone(), caller.sources.clone())),
        has_cookie: response.headers.contains_key(SET_COOKIE) || !caller.run.client.cookies(&response.url).is_empty(),
    };
    caller.run.tracks[caller.at].update(|state| state.session = Some(Arc::new(session)));
    Ok(())
}

fn answer(caller: &Caller, received: &Received, renewed: Vec<Change>) -> Result<(Arc<Answer>, Option<Duration>)> {
    let (step, secrets, mut values) = (caller.step(), &caller.run.plan.job.secrets, Vec::new());
    for wanted in &step.answers {
        let Some(found) = received.answer().map(|facts| facts.locate(&wanted.from)).transpose()?.flatten() else {
            continue;
        };
        if wanted.is_secret {
            secrets.add(&value::text(&found));
        }
        values.push((wanted.from.clone(), found));
    }
    let can_renew = step.role == Role::SignIn && caller.links.is_empty();
    let life = can_renew.then(|| read_sign_in(&received.response, secrets)).flatten();
    Ok((Arc::new(Answer { values, renewed }), life))
}

/// Takes the credentials in a sign-in's response for secrets, and gives how long it says that they last.
pub fn read_sign_in(response: &Response, secrets: &Secrets) -> Option<Duration> {
    let headers =
        response.headers.iter().filter(|(name, _)| *name != SET_COOKIE && words::is_credential(name.as_str()));
    headers.filter_map(|(_, text)| text.to_str().ok()).for_each(|text| secrets.add(text));
    let body = String::from_utf8_lossy(response.body.in_memory().filter(|body| body.len() < 1 << 20)?);
    credentials::in_sign_in(&body).into_iter().for_each(|credential| secrets.add(credential));
    credentials::life(&body).map(Duration::from_secs)
}

impl Caller {
    /// What its sources give now. A sign-in that has run out is sent again first, once for all who wait.
    pub async fn answers(&self) -> Result<Answers> {
        let mut answers = Answers::default();
        for session in self.sources.iter() {
            let (answer, lease) = session.answer.get(|| renew(&self.run, session)).await?;
            answers.by_step.push((session.step, answer));
            answers.leases.extend(session.again.is_some().then_some(lease));
        }
        Ok(answers)
    }
}

/// Boxed, because a sign-in may draw on another.
fn renew<'a>(run: &'a Arc<Run>, session: &'a Session) -> BoxFuture<'a, Result<(Arc<Answer>, Option<Duration>)>> {
    let sign_in = async move {
        let (frame, sources) = session.again.clone().ok_or_else(|| Error::new("it is not a sign-in"))?;
        let caller = Caller::new(run.clone(), session.step, frame, sources, Vec::new());
        let mut fetched = caller.fetch_once().await?;
        let received = fetched.received.ok_or_else(|| Error::new("a script skipped it"))?;
        received.page.as_ref().map_err(Error::clone)?;
        fetched.changes.extend(caller.test(&received).await?.changes);
        answer(&caller, &received, fetched.changes)
    };
    let name = &run.plan.steps[session.step].name;
    Box::pin(async move { sign_in.await.map_err(|error| error.at(format!("signing in again with {name}"))) })
}
