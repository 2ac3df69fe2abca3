//! `postrider run`, and its closing summary.

use std::cell::RefCell;

use super::{Console, Exit, args, dry_run, interrupted, progress, show};
use crate::model::{Job, Out, Result, Settings};
use crate::plan::Plan;
use crate::run::{self, Entry, Occasion, Report, Status};

pub fn run(arguments: args::Run, console: &Console) -> Result<Exit> {
    let (part, out) = (part(&arguments), RefCell::new(Settings::default().out));
    let load = || arguments.source.load(console);
    let plan = |mut job: Job| {
        let settings = &mut job.settings;
        if let Some(place) = arguments.out {
            settings.out.place = place;
        }
        if !arguments.only.is_empty() || !arguments.folder.is_empty() {
            (settings.only, settings.folders) = (arguments.only, arguments.folder);
        }
        settings.max_pages = arguments.max_pages.map(usize::from);
        (settings.full_refresh, settings.resume) = (arguments.full_refresh, arguments.resume);
        settings.split = arguments.shards.split();
        out.replace(settings.out.clone());
        arguments.fetching.plan(job)
    };
    if arguments.dry_run {
        return dry_run::list(plan(load()?)?, arguments.resolve_links, console);
    }
    let ended = &|report: &Report| {
        if report.error.is_none() {
            tell(report, &out.borrow(), console);
        }
    };
    let occasion =
        Occasion { source: arguments.source.source.as_ref(), part, events: progress::events(console), ended };
    Ok(Exit::of(&run::whole(occasion, load, plan, interrupted())?))
}

/// The flags that make this less than the whole job.
fn part(arguments: &args::Run) -> String {
    let only = arguments.only.iter().map(|glob| format!("--only {glob}"));
    let folders = arguments.folder.iter().map(|name| format!("--folder {name}"));
    let pages = arguments.max_pages.map(|pages| format!("--max-pages {pages}"));
    let shard = arguments.shards.shard.map(|(index, count)| format!("--shard {}/{count}", index + 1));
    only.chain(folders).chain(pages).chain(shard).collect::<Vec<_>>().join(" ")
}

/// Runs a plan that has no source to be recorded under, and tells how it went.
pub fn tables(plan: Plan, console: &Console) -> Result<Report> {
    let out = plan.job.settings.out.clone();
    let report = run::tables(plan, progress::events(console), interrupted())?;
    tell(&report, &out, console);
    Ok(report)
}

fn tell(report: &Report, out: &Out, console: &Console) {
    failures(report, console);
    if console.output.json {
        console.json(report);
    } else if !console.output.quiet {
        console.print(&summary(report, out));
    }
}

/// What went wrong, and what is in doubt. Both show under `-q` too.
pub fn failures(report: &Report, console: &Console) {
    for failure in report.failures() {
        console.say(&format!("error: {failure}"));
    }
    for warning in report.warnings() {
        console.say(&format!("warning: {warning}"));
    }
}

fn summary(report: &Report, out: &Out) -> String {
    let width = report.requests.iter().map(|entry| entry.name.chars().count()).max().unwrap_or(0).min(40);
    let mut lines = Vec::new();
    for entry in &report.requests {
        let (status, detail) = match entry.status {
            Status::Ok => ("ok", outcome(entry, out)),
            Status::Failed => ("FAILED", "its last good file, if it has one, is unchanged".into()),
            Status::Skipped => ("skipped", entry.error.clone().unwrap_or_default()),
        };
        lines.push(format!("{status:7}  {:width$}  {detail}", entry.name));
        let paging = entry.paging.iter().map(|line| format!("paged by itself, as with {line}"));
        lines.extend(paging.chain(entry.notes.iter().cloned()).map(|note| show::indented(&note, 11)));
    }
    let with = |status| report.requests.iter().filter(move |entry| entry.status == status);
    let tables = || with(Status::Ok).filter(|entry| entry.file.is_some());
    let (rows, calls) = (tables().map(|entry| entry.rows).sum(), report.requests.iter().map(|entry| entry.calls).sum());
    let [tables, rows, calls] =
        [(tables().count() as u64, "table"), (rows, "row"), (calls, "call")].map(|(n, noun)| show::count(n, noun));
    let mut total = format!("\nWrote {tables} with {rows}, from {calls} in {:.1} s.", report.seconds);
    for (status, word) in [(Status::Failed, "failed"), (Status::Skipped, "skipped")] {
        total.extend(Some(with(status).count()).filter(|count| *count > 0).map(|count| format!(" {count} {word}.")));
    }
    let warnings = report.warnings().len() as u64;
    if warnings > 0 {
        total += &format!(" {}.", show::count(warnings, "warning"));
    }
    lines.push(total);
    lines.join("\n")
}

fn outcome(entry: &Entry, out: &Out) -> String {
    let mut calls = show::count(entry.calls, "call");
    if entry.retries > 0 {
        calls += &format!(" ({} again)", entry.retries);
    }
    let evidence = if entry.partial { "a sample" } else { entry.evidence.unwrap_or_default().word() };
    match &entry.file {
        Some(file) => format!("{} ({evidence}) from {calls} → {}", show::count(entry.rows, "row"), out.show(file)),
        None => format!("{calls}, no table"),
    }
}
