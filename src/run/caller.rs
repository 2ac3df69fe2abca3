//! Makes the calls of one walk: fills in the request, afresh for each attempt, with its scripts and sign-ins.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

use serde_json::Value;
use url::{Origin, Url};

use super::bindings::Tuple;
use super::context::{Run, Scopes};
use super::files;
use super::frame::{Frame, check, compile};
use super::journal::Id;
use super::push::Write;
use super::scripts::Writes;
use super::session::{Answers, Sources};
use crate::http::{Call, Prepared};
use crate::model::{Address, Auth, Error, Message, Param, Request, Result, lock, percent, value, words};
use crate::paging::PageAddress;
use crate::plan::{Role, Step};
use crate::script::{Outcome, Phase};
use crate::template::{Blueprint, Filled, Filler, Function, Pass, Position, Values, encode, literal_braces};

pub struct Caller {
    pub run: Arc<Run>,
    pub at: usize,
    pub frame: Arc<Frame>,
    pub sources: Sources,
    /// In the order of the step's `Join::keys`.
    pub links: Tuple,
    pub position: Position,
    /// The walk's name in the journal.
    pub id: OnceLock<Id>,
    pub script_writes: Mutex<Writes>,
    /// In a push, the row that it sends.
    pub write: Option<Arc<Write>>,
    /// The script that is running has fetched a token.
    pub script_signed_in: AtomicBool,
    /// Where the walk's credentials belong, and its first URL.
    home: OnceLock<(Origin, Url)>,
    /// The last page's URL, which a relative next link is read against.
    previous: Mutex<Option<Url>>,
}

/// What preparing a call has done besides.
#[derive(Default)]
pub struct Attempt {
    pub script: Outcome,
    /// The request as it is sent, where a test script will want it.
    pub sent: Option<(Message, Auth)>,
}

impl Caller {
    pub fn new(run: Arc<Run>, at: usize, frame: Arc<Frame>, sources: Sources, links: Tuple) -> Caller {
        Caller {
            run,
            at,
            frame,
            sources,
            links,
            position: Position::default(),
            id: OnceLock::new(),
            script_writes: Mutex::default(),
            write: None,
            script_signed_in: false.into(),
            home: OnceLock::new(),
            previous: Mutex::new(None),
        }
    }

    pub fn starting(self, position: Position) -> Caller {
        Caller { position, ..self }
    }

    pub fn step(&self) -> &Step {
        &self.run.plan.steps[self.at]
    }

    pub fn request(&self) -> &Request {
        self.run.plan.request(self.at)
    }

    pub fn follow(&self, url: &Url) {
        *lock(&self.previous) = Some(url.clone());
    }

    pub fn first_url(&self) -> Option<&Url> {
        self.home.get().map(|(_, url)| url)
    }

    /// Says which of a linked request's walks an error is about.
    pub fn about(&self, error: Error) -> Error {
        match self.home.get().filter(|_| !self.links.is_empty()) {
            Some((_, url)) => error.at(url),
            None => error,
        }
    }

    /// The variables as this walk sees them now.
    pub fn scopes(&self, answers: &Answers) -> Arc<Scopes> {
        if self.step().scripts.change_state() {
            return self.run.scopes();
        }
        let mut scopes = self.frame.scopes.clone();
        answers.renewed().for_each(|changes| Arc::make_mut(&mut scopes).apply(changes));
        scopes
    }

    /// The value of a function that is the same for all of the walk's pages.
    pub fn known(&self, function: &Function, answers: &Answers) -> Result<Option<Value>> {
        let step = self.step();
        let named = |name: &String| {
            let unplanned = || Error::new(format!("`{name}` is named only in a later row of iteration data"));
            step.named.get(name).copied().ok_or_else(|| unplanned().fix("put the function in the request itself"))
        };
        match function {
            Function::Link(link) => {
                let parent = named(&link.request)?;
                let at = step.join.keys.iter().position(|key| key.step == parent && key.column == link.column);
                Ok(at.and_then(|at| self.links.get(at)).cloned())
            }
            Function::Value { request, from } => answers.value(named(request)?, from).map(Some).ok_or_else(|| {
                Error::new(format!("the response of {request} has nothing at `{from}`"))
                    .fix("see it with `postrider preview --raw`, and correct the path in Value")
            }),
            Function::Column(column) => match &self.write {
                Some(write) => write.change.value(column).map(Some),
                None => Err(Error::new("it uses Row or Target, so only a push can send it")),
            },
            function => self.position.value(function, &|function| self.known(function, answers)),
        }
    }

    /// The number of rows that the `total` setting's template comes to.
    pub async fn total(&self) -> Result<Option<u64>> {
        let Some(template) = &self.step().total else { return Ok(None) };
        let answers = self.answers().await?;
        let text = Filler::new(&|function| self.known(function, &answers)).plain(template)?.unwrap_or_default();
        let count = value::count(&text.as_str().into());
        count
            .map(Some)
            .ok_or_else(|| Error::new(format!("the `total` setting comes to {text:?}, which is not a count")))
    }

    /// The call for a turn, or `None` if a script skips it. A script's changes go to `attempt`, not to the run, so that
    /// a retry starts from the same variables.
    pub async fn prepare(&self, turn: &PageAddress, attempt: &Mutex<Attempt>) -> Result<Option<Prepared>> {
        let (run, request) = (&*self.run, self.request());
        let mut answers = self.answers().await?;
        // Before the variables are read, because it takes a refused token out of them.
        self.script_lease().await?;
        let mut scopes = self.scopes(&answers);
        let token = self.token(&scopes, &mut answers).await?;
        let values = |function: &Function| match function {
            Function::Paging { paging, .. } if !self.step().paging.functions.contains(paging) => {
                Err(Error::new(format!("the arguments of {paging} were not known when the run started"))
                    .fix("write them in the function, or in a variable that no script or row of data changes"))
            }
            Function::Paging { paging, .. } => Ok(self.step().paging.value(turn, paging)),
            Function::AccessToken => Ok(token.clone()),
            function => self.known(function, &answers),
        };
        let filled = if !request.before.is_empty() {
            let mut seen = Filled { message: request.message.clone(), auth: Auth::None, linked: false };
            if self.frame.has_functions || *turn != PageAddress::default() {
                seen = self.fill(&compile(run, self.at, &request.message, &scopes, Pass::Functions), turn, &values)?;
            }
            let mut outcome = self.script(Phase::Before, &scopes, (&seen.message, &request.auth), None).await;
            Arc::make_mut(&mut scopes).apply(&outcome.changes);
            let (edited, error, skip) = (outcome.message.take(), outcome.errors.first().cloned(), outcome.skip);
            lock(attempt).script = outcome;
            match error {
                Some(error) => return Err(error),
                None if skip => return Ok(None),
                None => {}
            }
            self.fill_after_script(&seen, edited, &scopes, turn, &values)?
        } else if Arc::ptr_eq(&scopes, &self.frame.scopes) {
            self.fill(&self.frame.blueprint, turn, &values)?
        } else {
            let blueprint = compile(run, self.at, &request.message, &scopes, Pass::Whole);
            self.check(&blueprint, &scopes)?;
            self.fill(&blueprint, turn, &values)?
        };
        let call = self.call(&filled, turn)?;
        if !request.after.is_empty() {
            lock(attempt).sent = Some((filled.message, filled.auth));
        }
        answers.leases.extend(self.script_lease().await?);
        Ok(Some(Prepared { call, leases: answers.leases }))
    }

    fn check(&self, blueprint: &Blueprint, scopes: &Scopes) -> Result<()> {
        check(blueprint, scopes)?;
        blueprint.secrets().iter().for_each(|secret| self.run.plan.job.secrets.add(secret));
        self.step().check_role(blueprint)
    }

    /// What a script has `seen` was only a view. All that it left alone is filled in with the variables that it set.
    fn fill_after_script(
        &self,
        seen: &Filled,
        edited: Option<Message>,
        scopes: &Scopes,
        turn: &PageAddress,
        values: Values,
    ) -> Result<Filled> {
        let own = compile(&self.run, self.at, &self.request().message, scopes, Pass::Whole);
        let Some(edited) = edited.filter(|edited| *edited != seen.message) else {
            self.check(&own, scopes)?;
            return self.fill(&own, turn, values);
        };
        let mut blueprint = compile(&self.run, self.at, &edited, scopes, Pass::Variables);
        let mut filled = Filled { linked: seen.linked, ..blueprint.fill(values)? };
        if edited.url.base == seen.message.url.base {
            // A link's value in the path is data, even if it reads like a verb.
            (blueprint.url.base, blueprint.url.unfilled) = (own.url.base.clone(), own.url.unfilled.clone());
        }
        self.check(&blueprint, scopes)?;
        if self.frame.has_functions {
            filled.message.restore(&seen.message, &edited, self.fill(&own, turn, values)?.message);
        }
        Ok(filled)
    }

    /// The value of `{{ZAPAccessToken}}`, where the request uses it.
    async fn token(&self, scopes: &Scopes, answers: &mut Answers) -> Result<Option<Value>> {
        let Some(auth) = self.run.plan.token_auth(self.at).filter(|_| self.frame.uses_token) else { return Ok(None) };
        let blueprint =
            Blueprint::of_auth(auth, self.run.plan.context(self.at, &scopes.variables, &scopes.from_scripts));
        check(&blueprint, scopes)?;
        let Auth::OAuth2(oauth) = blueprint.fill_auth(&|function| self.known(function, answers))? else {
            return Ok(None);
        };
        let (token, lease) = self.run.client.access_token(&oauth).await?;
        answers.leases.push(lease);
        Ok(Some(token.into()))
    }

    /// Fills in the request, and points it at the turn's page.
    fn fill(&self, blueprint: &Blueprint, turn: &PageAddress, values: Values) -> Result<Filled> {
        let mut filled = blueprint.fill(values)?;
        turn.apply(&mut filled.message.url);
        let delta = self.position.url.as_ref().filter(|_| turn.url.is_none());
        if delta.is_some() && self.home.get().is_none() {
            // A stored link is trusted no more than a next link: the credentials belong to the request's own URL.
            self.settle_home(&self.frame.blueprint.fill(values)?)?;
        }
        if let (Some(next), Some((home, first))) = (turn.url.as_ref().or(delta), self.home.get()) {
            let next = Address { base: next.clone(), ..Default::default() };
            let mut next = encode::url(&next, lock(&self.previous).as_ref())?;
            let is_home = next.origin() == *home && first.origin() == *home;
            if is_home && next.username().is_empty() {
                // Both fail only for a URL with no host, which this is not.
                let _ = (next.set_username(first.username()), next.set_password(first.password()));
            }
            let text = if blueprint.is_a_view() { literal_braces(next.as_str()) } else { next.into() };
            let own = std::mem::replace(&mut filled.message.url, Address::parse(&text)).query;
            // Servers leave a key that was typed in the query out of their links, and still want it.
            let query = &mut filled.message.url.query;
            // Or they copy in a token that has been renewed since.
            let is_old = |param: &Param| self.run.plan.job.secrets.found_in(param.text());
            let is_lost = |key: &str| {
                is_home && words::is_credential(key) && query.iter().filter(|param| param.key == key).all(is_old)
            };
            let pages = |key: &str| delta.is_some() && self.step().paging.parameter == Some(percent::decode(key));
            let carried: Vec<_> = own.into_iter().filter(|param| is_lost(&param.key) || pages(&param.key)).collect();
            query.retain(|param| carried.iter().all(|own| own.key != param.key));
            query.extend(carried);
            if delta.is_some() {
                turn.apply(&mut filled.message.url);
            }
        }
        Ok(filled)
    }

    /// A request's URL, and the walk's home, which the first one decides.
    fn settle_home(&self, filled: &Filled) -> Result<(Url, &(Origin, Url))> {
        let run = &self.run;
        // A URL from a response is no more trusted than the request that brought it.
        let parent =
            filled.linked.then(|| self.url_source()).flatten().and_then(|parent| run.tracks[parent].home.get());
        let url = encode::url(&filled.message.url, parent.map(|(_, url)| url))?;
        // A host that a source's row names has nothing to vouch for it but `trust_origins`.
        let unlinked = || if filled.linked && self.write.is_some() { Origin::new_opaque() } else { url.origin() };
        let own = || (parent.map_or_else(unlinked, |(home, _)| home.clone()), url.clone());
        let first = self.home.get_or_init(own);
        Ok((url, first))
    }

    fn call(&self, filled: &Filled, turn: &PageAddress) -> Result<Call> {
        let (run, protocol) = (&self.run, &self.request().protocol);
        let (url, first) = self.settle_home(filled)?;
        let is_link = filled.linked || turn.url.is_some() || self.position.url.is_some();
        let home = if is_link { first.0.clone() } else { url.origin() };
        run.tracks[self.at].home.get_or_init(|| first.clone());
        let encoded =
            encode::encode(&filled.message, protocol, &|path| files::read(run.plan.job.folder.as_deref(), path))?;
        Ok(Call {
            method: encoded.method,
            url,
            headers: encoded.headers,
            body: encoded.body,
            auth: filled.auth.clone(),
            protocol: protocol.clone(),
            home,
            repeatable: self.step().role != Role::Write,
        })
    }

    /// The step whose response gives this one its host.
    fn url_source(&self) -> Option<usize> {
        self.frame.blueprint.url.base.calls().find_map(|call| match &call.function {
            Function::Link(link) => self.step().named.get(&link.request).copied(),
            Function::Value { request, .. } => self.step().named.get(request).copied(),
            Function::Column(_) => self.run.plan.push()?.target,
            _ => None,
        })
    }
}
