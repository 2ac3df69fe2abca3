//! Picking up where a killed or failed run stopped: what names a call, and which calls need not be made again.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use super::caller::Caller;
use super::context::Run;
use super::journal::{Id, Journal, Key, Note, file_name, id};
use super::track::Stop;
use crate::http::{Response, Source};
use crate::model::{Job, Result, value};
use crate::paging::PageAddress;
use crate::plan::{Plan, Role, Step};
use crate::store::{Folder, history};
use crate::template::{Blueprint, Function, Piece};

/// Each job has its own journal. A job file that is written around a collection may resume the collection's.
pub fn place(folder: &Folder, job: &Job) -> PathBuf {
    let out = job.settings.out.local().and_then(|out| out.canonicalize().ok()).unwrap_or_default();
    let place = |source: &PathBuf| {
        // The name must stay the same when a project is moved along with its output.
        let source = PathBuf::from(history::key(source));
        let name = out.ancestors().find_map(|shared| source.strip_prefix(shared).ok()).unwrap_or(&source);
        folder.kept().join(format!("journal-{}", file_name(id([name.as_os_str().as_encoded_bytes()]))))
    };
    let may_take_over = job.settings.resume || job.settings.pushing.current.is_some();
    let mut places = job.sources.iter().map(place);
    let found = places.clone().find(|place| may_take_over && place.exists());
    found.or(places.next()).unwrap_or_else(|| folder.kept().join("journal"))
}

/// The plan with the clock of the run that it continues. Any other run starts with a clean slate.
pub fn prepare(plan: Plan, folder: &Folder) -> Result<Plan> {
    let place = place(folder, &plan.job);
    match plan.job.settings.resume.then(|| Journal::unfinished(&place)).transpose()?.flatten() {
        Some(head) => head.plan(plan.job),
        None => {
            Journal::remove(&place);
            Ok(plan)
        }
    }
}

/// Leaves a run that has failed ready to be resumed.
pub fn leave(run: &Run) -> Result<()> {
    for &at in run.plan.order.iter().filter(|_| run.plan.job.settings.resume) {
        let (step, track) = (&run.plan.steps[at], &run.tracks[at]);
        // Responses that fail with no new call would do so for ever.
        let is_stuck =
            track.tally.calls.load(Relaxed) == 0 && track.update(|state| matches!(state.stop, Some(Stop::Failed(_))));
        if is_stuck && !step.is_ordered() {
            run.journal.take(log(step));
        }
    }
    run.journal.folder().map(drop)
}

/// Removes the journal of a run that has succeeded, unless it was only a part of the run that it resumed.
pub fn finish(folder: &Folder, job: &Job) {
    let (place, part) = (place(folder, job), &job.settings.part);
    if part.is_empty() || !matches!(Journal::unfinished(&place), Ok(Some(head)) if head.part != *part) {
        Journal::remove(&place);
    }
}

fn former(journal: &Path, name: &str) -> PathBuf {
    journal.join(format!("former-{}", file_name(id([name]))))
}

/// Keeps files that are about to be replaced, if a resumed run would build their step again. It must start from the
/// same table, or its parents would move on while their children's responses stood still. Blocks.
pub fn set_aside(folder: &Folder, journal: &Journal, names: &[&String]) -> Result<()> {
    let Some(place) = journal.folder()? else { return Ok(()) };
    names.iter().try_for_each(|name| folder.set_aside(name, &former(place, name)))
}

/// Opens a table's file as it was before the run, or the run that it resumes, began.
pub fn read_former(folder: &Folder, place: &Path, name: &str) -> Result<Option<File>> {
    match File::open(former(place, name)) {
        Ok(file) => Ok(file.metadata().is_ok_and(|file| file.len() > 0).then_some(file)),
        Err(_) => folder.read(name),
    }
}

/// Whether a resumed run would go through a step again though it is published, and would then read its table.
pub fn is_built_again(run: &Run, at: usize) -> bool {
    let refresh = &run.plan.steps[at].refresh;
    run.plan.job.settings.split.is_none() && (refresh.merges() && !is_leaf(run, at) || refresh.is_read)
}

/// The log that holds a step's responses.
pub fn log(step: &Step) -> Id {
    id([&step.file])
}

/// Stands for what a request asks for, less its credentials and what its own scripts make anew for each call.
pub fn digest(plan: &Plan, at: usize, blueprint: &Blueprint) -> Id {
    let step = &plan.steps[at];
    let is_steady = |name: &str| {
        !plan.is_secret(name)
            && !step
                .scripts
                .before
                .iter()
                .any(|traits| traits.sets_unknown || traits.sets.iter().any(|set| set == name))
    };
    let mut parts = vec![step.file.clone()];
    for (_, text) in blueprint.texts().into_iter().filter(|(site, _)| !site.is_secret()) {
        parts.extend(text.pieces().into_iter().filter_map(|piece| match piece {
            Piece::Typed(text) => Some(text.clone()),
            Piece::Variable { name, text } if is_steady(name) => Some(text.clone()),
            Piece::Call(call) if let Function::Date(date, _) = &call.function => Some(value::text(date)),
            Piece::Call(call) => Some(call.as_str().into()),
            _ => None,
        }));
    }
    id(parts)
}

fn done_key(plan: &Plan, at: usize) -> Key {
    let settings = format!("{:?}", plan.request(at).options);
    Key { walk: digest(plan, at, &plan.steps[at].blueprint), turn: id([settings]) }
}

/// Takes in the last run's journal, and ends the steps that it has published.
pub fn reopen(run: &Run) -> Result<()> {
    run.journal.reopen(id(["done"]))?;
    for &at in &run.plan.order {
        run.journal.reopen(log(&run.plan.steps[at]))?;
        let Some((Note::Done { file, rows, evidence, warnings }, _)) = run.journal.find(done_key(&run.plan, at)) else {
            continue;
        };
        if is_leaf(run, at)
            && file.as_ref().map_or(Ok(true), |name| run.folder.read_footer(name).map(|file| file.is_some()))?
        {
            run.tracks[at].update(|state| (state.finished, state.file, state.rows) = (true, file, rows));
            run.tracks[at].update(|state| (state.evidence, state.warnings) = (evidence, warnings));
            run.tracks[at].note("published by the run that this one resumes".into());
        }
    }
    Ok(())
}

/// Lets go of a published step's pages, unless a resumed run would need them for other steps.
pub fn published(run: &Run, at: usize) {
    let (done, is_whole) = run.tracks[at].update(|state| {
        let warnings = state.warnings.iter().map(|warning| run.plan.job.secrets.mask(warning)).collect();
        (Note::Done { file: state.file.clone(), rows: state.rows, evidence: state.evidence, warnings }, !state.partial)
    });
    let is_only_step = run.plan.order.len() == 1;
    if is_whole
        && !is_only_step
        && is_leaf(run, at)
        && run.journal.note(id(["done"]), done_key(&run.plan, at), &done).is_ok()
    {
        run.journal.take(log(&run.plan.steps[at]));
    }
}

fn is_leaf(run: &Run, at: usize) -> bool {
    !run.plan.steps[at].is_ordered() && run.plan.steps[at].dependents.is_empty()
}

impl Caller {
    /// Names the walk. A write keeps its name when it is edited, so that mending one never sends the others again.
    pub async fn walk_id(&self, is_write: bool) -> Result<Id> {
        let answers = self.answers().await?;
        let mut parts = vec![self.step().file.clone(), format!("{} {}", self.frame.iteration, self.frame.visit)];
        let may_move = |function: &_| {
            matches!(function, Function::Value { .. } | Function::Watermark(_) | Function::Checkpoint(_))
        };
        for call in self.frame.open_calls.iter().filter(|call| !is_write || !may_move(&call.function)) {
            parts.extend(self.known(&call.function, &answers)?.as_ref().map(value::text));
        }
        parts.extend(self.links.iter().map(value::text));
        // A checkpoint tells walks apart also where it is a URL, or stands in a parameter named like a credential.
        let checkpoints = self.position.checkpoints.iter().filter_map(|(_, value)| value.as_ref().map(value::text));
        parts.extend(checkpoints.chain(self.position.url.clone()).filter(|_| !is_write));
        let digest = if is_write { Id::default() } else { self.frame.digest };
        Ok(id(parts.iter().map(String::as_bytes).chain([&digest[..]])))
    }

    /// Where a turn's response is kept, if it is.
    pub async fn key(&self, turn: &PageAddress) -> Result<Option<Key>> {
        let role = self.step().role;
        if !self.run.journal.is_on() || role == Role::SignIn {
            return Ok(None);
        }
        let walk = match self.id.get() {
            Some(walk) => *walk,
            None => {
                let walk = self.walk_id(role == Role::Write).await?;
                *self.id.get_or_init(|| walk)
            }
        };
        Ok(Some(Key {
            walk,
            turn: id([serde_json::json!([turn.values, turn.url, turn.parameter, turn.repeat]).to_string()]),
        }))
    }

    /// Sends a call and keeps its response, or gives the one that was kept. Says which it did.
    pub async fn exchange(
        &self,
        source: &dyn Source,
        key: Option<Key>,
        is_write: bool,
        may_replay: bool,
    ) -> Result<(Response, bool)> {
        let (journal, tally, log) = (&self.run.journal, &self.run.tracks[self.at].tally, log(self.step()));
        let tally = self.write.as_ref().map_or(tally, |write| &write.tally);
        let Some(key) = key else { return Ok((self.run.client.send(source, tally).await?, false)) };
        if may_replay
            && journal.find(key).is_some_and(|(note, _)| !matches!(note, Note::NotSent))
            && let Some(response) = journal.replay(key, &source.prepare().await?.call)?
        {
            return Ok((response, true));
        }
        if is_write {
            journal.note(log, key, &Note::Sending)?;
        }
        let unanswered = tally.unanswered.load(Relaxed);
        let mut response = self.run.client.send(source, tally).await;
        match &mut response {
            Ok(response) if response.status < 400 => journal.keep(log, key, response, is_write)?,
            Ok(refusal) if is_write && refusal.status < 500 => journal.note(log, key, &Note::NotSent)?,
            Err(_) if is_write && tally.unanswered.load(Relaxed) == unanswered => {
                journal.note(log, key, &Note::NotSent)?
            }
            _ => {}
        }
        Ok((response?, false))
    }
}
