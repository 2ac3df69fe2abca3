//! A step's table from first to last: what it takes over from the last run, and putting it in place.

use std::collections::HashSet;

use super::context::{Goal, Run, blocking};
use super::track::{State, Stop};
use super::{Event, bindings, night, resume, row_choice};
use crate::decode::CutLists;
use crate::model::{Error, Nested, Path, Result, value};
use crate::plan::{NeedKind, Role};
use crate::table::{self, Footer, Previous, Spec, Stamp, TableWriter};
use crate::vocabulary::{Meaning, Name};

/// The table that a visit adds to.
pub async fn table(run: &Run, at: usize) -> Result<Option<TableWriter>, Stop> {
    let (step, request) = (&run.plan.steps[at], run.plan.request(at));
    let begun = run.tracks[at].update(|state| state.table.take());
    if begun.is_some() || !run.writes_table(at) {
        return Ok(begun);
    }
    fetch_footers(run, at).await?;
    if let Some(footer) = basis(run, at)?.filter(|footer| footer.stamp.rows_setting == rows_setting(run, at)) {
        let track = &run.tracks[at];
        if let Some(path) = footer.stamp.rows_path.as_deref().and_then(|path| Path::parse(path).ok()) {
            track.rows_path.get_or_init(|| path);
        }
        let members: Vec<String> = footer.members().map(String::from).collect();
        if !members.is_empty() && step.role == Role::Read {
            track.published_members.get_or_init(|| members);
        }
        footer.stamp.paging.into_iter().for_each(|line| step.paging.learned.remember(line));
    }
    let mut declared = Vec::new();
    for need in step.needs.iter().filter(|need| need.kind == NeedKind::Schema) {
        let pairs = bindings::whole(run, need.step, at, NeedKind::Schema).await?;
        declared.extend(pairs.iter().filter_map(|pair| Some((value::text(pair.first()?), value::text(pair.get(1)?)))));
    }
    Ok(Some(TableWriter::new(Spec {
        name: request.name.trim().into(),
        shape: request.options.shape.clone(),
        declared,
        primary_key: request.options.primary_key.clone(),
        deleted_when: request.options.deleted_when.clone(),
        link_columns: run.plan.link_columns(at),
        scratch: run.folder.scratch().into(),
    })))
}

/// Ends a step that will not be visited again. Doing so twice does nothing.
pub async fn finish(run: &Run, at: usize) {
    let track = &run.tracks[at];
    if track.update(|state| state.finished) {
        return;
    }
    if track.update(|state| state.stop.is_none())
        && let Err(stop) = publish(run, at).await
    {
        track.stop(stop);
    }
    if run.goal == Goal::Tables && track.update(|state| state.stop.is_none()) {
        resume::published(run, at);
    }
    track.update(|state| state.finished = true);
    (run.events)(Event::Finished { step: at, entry: Box::new(run.entry(at, false)) });
}

async fn publish(run: &Run, at: usize) -> Result<(), Stop> {
    let (step, track) = (&run.plan.steps[at], &run.tracks[at]);
    if !track.update(|state| state.visited) {
        return Err(Stop::Passed);
    }
    for need in step.needs.iter().filter(|need| need.kind == NeedKind::Link) {
        let ended = |state: &mut State| state.finished.then(|| (state.stop.clone(), state.partial, state.evidence));
        let (stop, partial, evidence) = run.tracks[need.step].when(ended).await;
        if let Some(stop) = stop {
            return Err(Stop::Skipped(need.kind.unmet(&run.plan.steps[need.step].name, stop.fate())));
        }
        track.update(|state| state.partial |= partial);
        track.weaken(evidence);
    }
    let (Some(mut table), partial) = track.update(|state| (state.table.take(), state.partial)) else { return Ok(()) };
    let (name, old) = (run.plan.file_name(at, ""), footer(run, at)?);
    if partial && run.folder.read_footer(&name)?.is_some() && old.as_ref().is_none_or(|old| !old.stamp.partial) {
        let error =
            Error::new(format!("--max-pages took only a sample, which may not replace the whole table in {name}"));
        return Err(error.fix("send the sample to another folder with --out").into());
    }
    row_choice::check_shape(run, at, basis(run, at)?.as_ref())?;
    for list in table.close().await? {
        check_cut_list(run, at, &list)?;
    }
    let mut previous = Vec::new();
    for suffix in basis(run, at)?.into_iter().flat_map(|old| [String::new()].into_iter().chain(old.parts)) {
        previous
            .extend(run.folder.read_footer(&run.plan.file_name(at, &suffix))?.map(|file| Previous { suffix, file }));
    }
    let rows_path = track.rows_path.get().map(Path::to_string);
    let (memory, changes) = night::conclude(run, at);
    let mask = |text: &str| run.plan.job.secrets.mask(text);
    let (evidence, warnings) =
        track.update(|state| (state.evidence, state.warnings.iter().map(|it| mask(it)).collect()));
    let stamp = Stamp {
        started: run.plan.now.to_utc(),
        rows_setting: rows_setting(run, at),
        rows_path,
        partial,
        evidence: Some(evidence.unwrap_or_default()),
        warnings,
        paging: step.paging.found_or_remembered().map(mask),
        memory,
    };
    let staged = table.merging(changes).finish(previous, stamp).await?;
    let rows = staged.first().map_or(0, |main| main.rows);
    night::check_total(run, at, rows)?;
    let (mut files, mut names) = (Vec::new(), HashSet::new());
    // The main table goes last, because its footer is what tells of the others.
    for part in staged.into_iter().rev() {
        let name = run.plan.file_name(at, &part.suffix);
        if !names.insert(name.to_lowercase()) {
            return Err(Error::new(format!("two of its lists would both go to {name}"))
                .fix("`exclude` one of them")
                .into());
        }
        let place = if part.suffix.is_empty() { String::new() } else { format!("{name}: ") };
        part.changes.iter().for_each(|change| track.note(format!("{place}{change}")));
        files.push((name, part.file));
    }
    let old_parts = old.into_iter().flat_map(|old| old.parts).map(|suffix| run.plan.file_name(at, &suffix));
    let (folder, stale) =
        (run.folder.clone(), old_parts.filter(|name| !names.contains(&name.to_lowercase())).collect::<Vec<_>>());
    let journal = resume::is_built_again(run, at).then(|| run.journal.clone());
    blocking(move || {
        let names: Vec<&String> = files.iter().map(|(name, _)| name).chain(&stale).collect();
        journal.iter().try_for_each(|journal| resume::set_aside(&folder, journal, &names))?;
        folder.publish(files, &stale)
    })
    .await?;
    track.update(|state| (state.file, state.rows) = (Some(name), rows));
    Ok(())
}

/// A list inside the rows that says it is cut may stay nested, with a warning. It may not become a table.
fn check_cut_list(run: &Run, at: usize, list: &str) -> Result<()> {
    // Another request may get the rest, by the link or the cursor that stands beside the list.
    let holder = list.rsplit_once('.').map_or(list, |(holder, _)| holder);
    let children = run.plan.steps[at].dependents.iter().flat_map(|child| &run.plan.steps[*child].join.keys);
    let leads_on = |column: &str| {
        let name = column.rsplit('.').next().unwrap_or(column);
        name == "url" || matches!(Name::alone(name).meaning(&"c1".into()), Meaning::Pointer(_))
    };
    let is_beside_list = |column: &str| column.starts_with(holder) && !column.starts_with(&format!("{list}."));
    let is_followed =
        children.filter(|key| key.step == at).any(|key| is_beside_list(&key.column) && leads_on(&key.column));
    match run.plan.request(at).options.shape.nested {
        Nested::Tables if !is_followed => {
            Err(CutLists::refusal(list).and_fix(format!("or leave it out, with `exclude = [\"{holder}\"]`")))
        }
        _ => {
            run.tracks[at].warn(format!("the list `{list}` is cut in some rows, where it says that it has more items"));
            Ok(())
        }
    }
}

fn rows_setting(run: &Run, at: usize) -> Option<String> {
    run.plan.request(at).options.rows.as_ref().map(Path::to_string)
}

/// Has a bucket fetch the footers of a step's files on another thread, so that reading them later holds up no call.
async fn fetch_footers(run: &Run, at: usize) -> Result<()> {
    let fetch = |suffix: &str| {
        let (folder, name) = (run.folder.clone(), run.plan.file_name(at, suffix));
        blocking(move || folder.read_footer(&name).map(drop))
    };
    if run.plan.job.settings.out.local().is_none() {
        fetch("").await?;
        let parts = basis(run, at)?.map(|old| old.parts).unwrap_or_default();
        futures_util::future::try_join_all(parts.iter().map(|suffix| fetch(suffix))).await?;
    }
    Ok(())
}

fn footer(run: &Run, at: usize) -> Result<Option<Footer>> {
    let name = run.plan.file_name(at, "");
    let footer = run.folder.read_footer(&name)?.map(|file| table::read_footer(&file)).transpose();
    footer.map(Option::flatten).map_err(|error| error.at(name))
}

/// The footer of the table that this run builds on, if it builds on one.
fn basis(run: &Run, at: usize) -> Result<Option<Footer>> {
    Ok(footer(run, at)?.filter(|footer| !footer.stamp.partial && !run.plan.job.settings.full_refresh))
}
