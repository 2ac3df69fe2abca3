//! The Runs page: the run under way, or a past one, and the history. The scheduler has masked all of them.

use askama::Template;
use axum::response::Response;

use crate::model::{Evidence, Result};
use crate::run::{Entry, Report, Status};
use crate::schedule::{Live, LiveRequest, Scheduler, State};
use crate::store::history;
use crate::web::shelf::JobFile;
use crate::web::view::{self, Problem, Time};
use crate::web::visit::Visit;

const RUNS_SHOWN: usize = 30;
const CHART_HEIGHT: f64 = 64.0;

#[derive(Template)]
#[template(path = "runs.html")]
struct Runs<'a> {
    job: &'a JobFile,
    /// The past run that was asked for, if any.
    chosen: &'a str,
    live: Option<Live>,
    shown: Option<Past>,
    refusal: Option<Problem>,
    lines: Vec<Line>,
    history: Vec<Past>,
    charts: [Chart; 2],
}

pub struct Past {
    id: String,
    pub started: Time,
    pub state: &'static str,
    pub rows: String,
    duration: String,
    summary: String,
    warnings: u64,
}

/// One request of a run.
#[derive(Default)]
struct Line {
    name: String,
    state: &'static str,
    rows: u64,
    total: Option<u64>,
    calls: u64,
    table: Option<String>,
    problem: Option<Problem>,
    evidence: Option<Evidence>,
    warnings: Vec<String>,
    notes: Vec<String>,
}

struct Chart {
    title: &'static str,
    most: String,
    /// Oldest first: the height, the run's state and a label.
    bars: Vec<(u32, &'static str, String)>,
}

impl Past {
    pub fn new(report: &Report) -> Past {
        Past {
            id: report.started.timestamp_micros().to_string(),
            started: Time(report.started),
            state: if report.interrupted { "stopped" } else { word(report.status) },
            warnings: report.warnings().len() as u64,
            rows: view::number(report.rows()),
            duration: view::duration(report.seconds),
            summary: format!("{} in {}", view::count(report.rows(), "row"), view::duration(report.seconds)),
        }
    }
}

fn word(status: Status) -> &'static str {
    match status {
        Status::Ok => "ok",
        Status::Failed => "failed",
        Status::Skipped => "skipped",
    }
}

impl Line {
    fn new(name: &str, state: &'static str, error: Option<&str>) -> Line {
        let problem = error.filter(|_| state == "failed").map(Problem::new);
        let why_skipped = error.filter(|_| problem.is_none()).map(|why| view::reason(why).into());
        Line { name: name.into(), state, problem, notes: why_skipped.into_iter().collect(), ..Line::default() }
    }

    fn live(request: &LiveRequest) -> Line {
        let state = match request.state {
            State::Waiting => "waiting",
            State::Running => "running",
            State::Ok => "ok",
            State::Failed => "failed",
            State::Skipped => "skipped",
        };
        let LiveRequest { rows, calls, total, .. } = *request;
        Line { rows, calls, total, ..Line::new(&request.name, state, request.error.as_deref()) }
    }

    fn past(entry: &Entry, job: &JobFile) -> Line {
        let mut line = Line::new(&entry.name, word(entry.status), entry.error.as_deref());
        line.notes.extend(entry.pushed.as_ref().map(ToString::to_string));
        line.notes.extend((entry.retries > 0).then(|| format!("{} tried again", view::count(entry.retries, "call"))));
        line.notes.extend(entry.notes.iter().cloned());
        let stem = entry.file.as_ref().and_then(|file| file.strip_suffix(".parquet"));
        let table = stem.map(|stem| job.url(&format!("table?name={}", view::escape(stem))));
        let evidence = entry.evidence.filter(|_| entry.file.is_some());
        Line { rows: entry.rows, calls: entry.calls, table, evidence, warnings: entry.warnings.clone(), ..line }
    }
}

impl Chart {
    fn new(title: &'static str, reports: &[Report], value: fn(&Report) -> f64, label: fn(f64) -> String) -> Chart {
        let most = reports.iter().map(value).fold(0.0, f64::max);
        let bar = |report: &Report| {
            let height = (value(report) / most * CHART_HEIGHT).max(2.0) as u32;
            (
                height,
                Past::new(report).state,
                format!("{}: {}", report.started.format("%F %R UTC"), label(value(report))),
            )
        };
        Chart { title, most: label(most), bars: reports.iter().rev().map(bar).collect() }
    }
}

fn runs<'a>(visit: &'a Visit, job: &'a JobFile) -> Result<Runs<'a>> {
    // In this order, because a run is in the history before it stops being live.
    let (live, chosen) = (visit.app.scheduler.live(&job.path), visit.text("run"));
    let reports: Vec<Report> = history::runs(&job.path, RUNS_SHOWN)?;
    let asked_for = reports.iter().find(|report| Past::new(report).id == chosen);
    let live = live.filter(|_| asked_for.is_none());
    let shown = asked_for.or(reports.first()).filter(|_| live.is_none());
    let past = shown.iter().flat_map(|report| &report.requests).map(|entry| Line::past(entry, job));
    let mut lines: Vec<Line> = live.iter().flat_map(|live| &live.requests).map(Line::live).chain(past).collect();
    // A large export is mostly writes that are held back.
    lines.sort_by_key(|line| (line.state != "failed" || live.is_some(), line.state == "skipped"));
    Ok(Runs {
        job,
        chosen,
        live,
        shown: shown.map(Past::new),
        refusal: shown.and_then(|report| report.error.as_deref()).map(Problem::new),
        lines,
        history: reports.iter().map(Past::new).collect(),
        charts: [
            Chart::new("Rows", &reports, |report| report.rows() as f64, |rows| view::number(rows as u64)),
            Chart::new("Duration", &reports, |report| report.seconds, view::duration),
        ],
    })
}

pub fn show(visit: &Visit) -> Result<Response> {
    let job = visit.job()?;
    view::page(Some(&job), "runs", &runs(visit, &job)?)
}

/// The same without the frame, which the page asks for again and again.
pub fn progress(visit: &Visit) -> Result<Response> {
    view::fragment(&runs(visit, &visit.job()?)?)
}

pub fn start(visit: &Visit) -> Result<Response> {
    let (job, scheduler) = (visit.job()?, &visit.app.scheduler);
    let run = if visit.has("afresh") { Scheduler::run_afresh } else { Scheduler::run_now };
    match run(scheduler, &job.path) {
        Err(_) if scheduler.live(&job.path).is_some() => view::go(&job.url("runs"), "It is already running."),
        started => started.and_then(|()| view::go(&job.url("runs"), "")),
    }
}

pub fn cancel(visit: &Visit) -> Result<Response> {
    let job = visit.job()?;
    visit.app.scheduler.cancel(&job.path);
    view::go(&job.url("runs"), "Cancelled. Unfinished tables keep their last good file.")
}
