//! `postrider schedule` and `postrider history`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::{SecondsFormat, Utc};
use clap::Args;
use futures_util::FutureExt;
use serde_json::json;

use super::{Console, Exit, args, interrupted, show};
use crate::model::{Error, Result};
use crate::run::{self, Report, Status};
use crate::schedule::{self, Scheduler};
use crate::{load, store};

const TIMES_LISTED: usize = 5;
const WIDEST_ERROR: usize = 80;

#[derive(Args)]
pub struct Schedule {
    /// The folder of job files
    dir: PathBuf,
    /// Show each job's next times, and run nothing
    #[arg(long)]
    list: bool,
    /// List as if it were this time, such as 2024-03-31T10:20:30Z
    #[arg(long, value_name = "TIME", requires = "list")]
    now: Option<String>,
}

#[derive(Args)]
pub struct History {
    /// The job file or collection (a file or a URL) that was run
    source: PathBuf,
    /// How many runs to show [default: 20, and all with --json]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
}

pub fn schedule(arguments: Schedule, console: &Console) -> Result<Exit> {
    if arguments.list {
        return list(&arguments.dir, arguments.now.as_deref(), console);
    }
    run::runtime()?.block_on(async {
        // Listens before any run can start, so that no signal finds the process unprepared.
        let mut signal = std::pin::pin!(interrupted());
        if signal.as_mut().now_or_never().is_none() {
            let routine = if console.output.quiet { Arc::new(drop) } else { log(console) };
            let scheduler = Scheduler::with_logs(&arguments.dir, routine.clone(), log(console))?;
            routine(format!("running the job files in {} until Ctrl-C", arguments.dir.display()));
            signal.await;
            scheduler.stop();
        }
        Ok(Exit::Done)
    })
}

/// A scheduler's lines on stderr, each with its time.
pub fn log(console: &Console) -> schedule::Log {
    let console = console.clone();
    Arc::new(move |line| console.say(&format!("{} {line}", Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true))))
}

fn list(dir: &Path, now: Option<&str>, console: &Console) -> Result<Exit> {
    let (mut jobs, mut broken, mut lines) = (Vec::new(), Vec::new(), Vec::new());
    for path in schedule::job_files(dir)? {
        let name = load::job_name(&path);
        match load::outline(&path).map(|outline| outline.schedule) {
            Ok(Some(schedule)) => {
                let now = now.map_or(Ok(Utc::now()), |text| args::time(text, schedule.zone()))?;
                let next: Vec<_> = schedule.after(now).take(TIMES_LISTED).map(|time| time.to_rfc3339()).collect();
                let (written, zone) = (schedule.written(), schedule.zone().name());
                lines.push(format!("{name}: {written} ({zone})\n{}", show::indented(&next.join("\n"), 2)));
                jobs.push(json!({"name": name, "schedule": written, "timezone": zone, "next": next}));
            }
            Ok(None) => lines.push(format!("{name}: no schedule")),
            Err(error) => {
                console.error(&error);
                broken.push(json!({"name": name, "error": error.to_string()}));
            }
        }
    }
    if console.output.json {
        console.json(&json!({"jobs": jobs, "broken": broken}));
    } else if !lines.is_empty() {
        console.print(&lines.join("\n"));
    } else if broken.is_empty() {
        console.say(&format!("There are no job files (*.toml) in {}.", dir.display()));
    }
    Ok(if jobs.is_empty() && !broken.is_empty() { Exit::Refused } else { Exit::Done })
}

pub fn history(arguments: History, console: &Console) -> Result<Exit> {
    let History { source, limit } = arguments;
    let most = limit.unwrap_or(if console.output.json { usize::MAX } else { 20 });
    let runs: Vec<Report> = store::history::runs(&source, most)?;
    if runs.is_empty() && !source.is_file() && !source.to_string_lossy().contains("://") {
        let error = Error::new("there is no such file, and no run of one").at(source.display());
        return Err(error.fix("name the job file or collection that was run"));
    }
    if console.output.json {
        console.json(&json!({"runs": runs}));
    } else if runs.is_empty() {
        console.say("It has not been run yet.");
    } else {
        let header = ["started", "status", "seconds", "rows", "error or warning"].map(String::from).to_vec();
        console.print(&show::grid([header].into_iter().chain(runs.iter().map(row))));
    }
    Ok(Exit::Done)
}

fn row(run: &Report) -> Vec<String> {
    let status = match run.status {
        _ if run.interrupted => "interrupted",
        Status::Failed => "FAILED",
        _ => "ok",
    };
    let warnings = run.warnings().into_iter().map(|warning| format!("warning: {warning}"));
    let failures: Vec<String> = run.failures().into_iter().chain(warnings).collect();
    let error = failures.first().and_then(|failure| failure.lines().next()).unwrap_or_default();
    vec![
        run.started.to_rfc3339_opts(SecondsFormat::Secs, true),
        status.into(),
        format!("{:.1}", run.seconds),
        run.rows().to_string(),
        show::shortened(error, WIDEST_ERROR),
    ]
}
