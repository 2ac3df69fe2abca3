//! One request: its calls, its settings and a preview of what comes back. A test of the connection is a preview too.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;

use super::plan::{self, Row};
use crate::model::{Auth, Error, Names, Result, Secrets};
use crate::plan::{Plan, Role};
use crate::run::{self, Exchange, Preview, Status};
use crate::template::Lack;
use crate::web::shelf::{JobFile, Opened, plan_of};
use crate::web::toml_keys;
use crate::web::view::{self, Grid, Problem};
use crate::web::visit::Visit;

const ROWS_SHOWN: usize = 25;
const MOST_PAGES: usize = 10;
const LONGEST_BODY: usize = 100_000;

#[derive(Template)]
#[template(path = "request.html")]
struct Page<'a> {
    job: &'a JobFile,
    row: &'a Row,
    rows_setting: String,
    /// The `:variables` of its path that are empty or were set here.
    path_variables: Vec<(String, String)>,
    /// Whether a POST is marked as a read, where that is the question.
    reads: Option<bool>,
}

#[derive(Template)]
#[template(path = "preview.html")]
struct Shown<'a> {
    job: &'a JobFile,
    at: usize,
    name: &'a str,
    problems: Vec<Problem>,
    /// Masked.
    calls: Vec<Exchange>,
    grid: Option<Grid>,
    fetched: String,
    paging: String,
    warnings: Vec<String>,
    notes: Vec<String>,
    /// How many pages to ask for to see the next.
    next: Option<usize>,
}

#[derive(Template)]
#[template(path = "connected.html")]
struct Connected {
    name: String,
    call: Option<Exchange>,
}

/// Each with its value in the job file.
fn path_variables(job: &JobFile, opened: &Opened, at: usize) -> Result<Vec<(String, String)>> {
    let (document, names) = (job.document()?, Names::new(&opened.plan.job.requests));
    if job.check_open(&document).is_err() {
        return Ok(Vec::new());
    }
    let sections = document.get("request").into_iter().flat_map(toml_keys::members);
    let own = sections.filter(|(name, _)| names.find(name) == Ok(at)).filter_map(|(_, section)| section.get("path"));
    let set =
        own.flat_map(toml_keys::members).filter_map(|(name, value)| Some((name.into(), opened.mask(value.as_str()?))));
    let lacked = opened.plan.steps[at].lacks.iter().filter_map(|lack| match lack {
        Lack::PathVariable(name) => Some((name.clone(), String::new())),
        _ => None,
    });
    Ok(set.chain(lacked).collect())
}

pub fn show(visit: &Visit) -> Result<Response> {
    let (job, opened) = visit.open()?;
    let (at, rows) = (visit.step(&opened)?, plan::rows(&job, &opened));
    let row = rows.iter().find(|row| row.at == at).ok_or_else(|| Error::new("there is no such request"))?;
    let options = &opened.plan.request(at).options;
    let page = Page {
        job: &job,
        row,
        rows_setting: options.rows.as_ref().map(|rows| opened.mask(&rows.to_string())).unwrap_or_default(),
        path_variables: path_variables(&job, &opened, at)?,
        reads: options.read.or((row.method == "POST" && row.is_write).then_some(false)),
    };
    view::page(Some(&job), "plan", &page)
}

pub fn save(visit: &Visit) -> Result<Response> {
    let mut draft = visit.draft()?;
    let opened = Opened::new(draft.load()?)?;
    let (at, names) = (visit.step(&opened)?, Names::new(&opened.plan.job.requests));
    let typed = |field: &str| visit.has(field).then(|| visit.text(field).into());
    if visit.get("rows").is_some() {
        draft.set_option(&names, at, &["rows"], typed("rows"));
    }
    if visit.get("read").is_some() {
        draft.set_option(&names, at, &["read"], visit.has("read").then(|| true.into()));
    }
    for (name, shown) in path_variables(&draft.job, &opened, at)? {
        let field = format!("path.{name}");
        if visit.get(&field).is_some_and(|value| value != shown) {
            draft.set_option(&names, at, &["path", &name], typed(&field));
        }
    }
    view::go(
        &draft.save()?.url(&format!("request?at={at}&name={}", view::escape(&opened.plan.steps[at].name))),
        "Saved.",
    )
}

/// The plan for the first pages of one request.
fn sample_plan(opened: &Opened, at: usize, pages: usize) -> Result<Plan> {
    let mut job = opened.plan.job.clone();
    for (request, send) in job.requests.iter_mut().zip(&opened.sends) {
        request.options.send = *send;
    }
    (job.settings.single, job.settings.max_pages) = (Some(at), Some(pages));
    // Somebody is waiting.
    job.settings.http.retry.retries = 0;
    let plan = plan_of(job)?;
    let is_sent_write = |at: &&usize| plan.steps[**at].role == Role::Write && plan.steps[**at].skipped.is_none();
    let refusal = match (&plan.steps[at].skipped, plan.order.iter().find(is_sent_write)) {
        (Some(why), _) => format!("it is held back: {}", view::reason(why)),
        (_, Some(write)) => format!("{} may write, and a preview sends no writes", plan.steps[*write].name),
        _ => return Ok(plan),
    };
    Err(Error::new(opened.mask(&refusal)))
}

fn fetch(visit: &Visit, plan: Plan, at: usize, rows: usize) -> Result<(Preview, Vec<Problem>)> {
    let secrets = plan.job.secrets.clone();
    let preview = run::preview(plan, at, rows, Arc::new(|_| {}), visit.abandoned());
    let mut preview = preview.map_err(|error| Error::new(secrets.mask(&error.to_string())))?;
    preview.exchanges.iter_mut().for_each(|call| mask(call, &secrets));
    let failed = preview.report.requests.iter().filter(|entry| entry.status == Status::Failed);
    let told = failed.chain(Some(&preview.entry).filter(|entry| entry.status == Status::Skipped));
    let problems = told.map(|entry| format!("{}: {}", entry.name, entry.error.as_deref().unwrap_or_default()));
    let problems = problems.map(|text| Problem::new(&secrets.mask(&text))).collect();
    Ok((preview, problems))
}

fn mask(call: &mut Exchange, secrets: &Secrets) {
    let paths = call.candidates.iter_mut().map(|(path, _)| path).chain(&mut call.rows_path);
    paths.chain([&mut call.method, &mut call.url, &mut call.body]).for_each(|text| *text = secrets.mask(text));
    call.body = view::shortened(&call.body, LONGEST_BODY);
}

pub fn preview(visit: &Visit) -> Result<Response> {
    let (job, opened) = visit.open()?;
    let (at, pages) = (visit.step(&opened)?, visit.number("pages").unwrap_or(1).clamp(1, MOST_PAGES));
    let plan = sample_plan(&opened, at, pages)?;
    let (mut preview, problems) = fetch(visit, plan, at, if pages == 1 { ROWS_SHOWN } else { 100_000 })?;
    // The rows of the last page are the news.
    let before: usize = preview.exchanges.iter().rev().skip(1).filter_map(|call| call.rows).sum();
    let grid = preview.sample.as_mut().map(|sample| {
        let skipped = if pages > 1 && before < sample.rows.len() { before } else { 0 };
        sample.rows = sample.rows.drain(skipped..).take(ROWS_SHOWN).collect();
        Grid::new(sample, skipped as u64, &opened.plan.job.secrets)
    });
    let entry = &preview.entry;
    view::fragment(&Shown {
        job: &job,
        at,
        name: &opened.plan.steps[at].name,
        problems,
        grid,
        fetched: format!(
            "{} from {}",
            view::count(entry.rows, "row"),
            view::count(preview.exchanges.len() as u64, "call")
        ),
        paging: opened.mask(&preview.paging),
        warnings: entry.warnings.iter().map(|warning| opened.mask(warning)).collect(),
        notes: entry.notes.iter().map(|note| opened.mask(note)).collect(),
        next: (entry.partial && pages < MOST_PAGES).then_some(pages + 1),
        calls: preview.exchanges,
    })
}

/// Fetches one page of the first read that is ready, by preference one that signs in.
pub fn test_connection(visit: &Visit) -> Result<Response> {
    let (job, opened) = visit.open()?;
    let mut rows = plan::rows(&job, &opened);
    rows.retain(|row| row.state != "off" && opened.plan.steps[row.at].role == Role::Read);
    let is_open_to_all = |row: &Row| opened.plan.request(row.at).auth == Auth::None;
    let best = rows.iter().min_by_key(|row| (row.state != "ready", is_open_to_all(row)));
    let row = best.ok_or_else(|| Error::new("no request that only reads is switched on").fix("see the plan"))?;
    if row.state != "ready" {
        return Err(Error::new(&row.reason).at(&row.title).fix("fill in what is missing, and save it first"));
    }
    let (preview, problems) = fetch(visit, sample_plan(&opened, row.at, 1)?, row.at, 0)?;
    match problems.first() {
        Some(problem) => view::fragment(problem),
        None => view::fragment(&Connected { name: row.title.clone(), call: preview.exchanges.into_iter().next() }),
    }
}

impl Shown<'_> {
    fn with_candidates(&self) -> Option<&Exchange> {
        self.calls.iter().find(|call| !call.candidates.is_empty())
    }
}
