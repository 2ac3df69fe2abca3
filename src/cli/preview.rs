//! `postrider preview`.

use serde_json::{Value, json};

use super::{Console, Exit, args, interrupted, progress, show};
use crate::model::{Error, Names, Path, Result};
use crate::run::{self, Exchange, Preview, Status};

const ROWS_SHOWN: usize = 10;

pub fn preview(arguments: args::Preview, console: &Console) -> Result<Exit> {
    let mut job = arguments.source.load(console)?;
    let at = Names::new(&job.requests).find(&arguments.request)?;
    job.settings.single = Some(at);
    job.settings.max_pages = Some(arguments.pages.into());
    let plan = arguments.fetching.plan(job)?;
    let step = &plan.steps[at];
    if let Some(why) = &step.skipped {
        return Err(Error::new(format!("it is held back: {why}")).at(&step.name));
    }
    let has_no_table = !step.writes_table;
    let preview = run::preview(plan, at, ROWS_SHOWN, progress::events(console), interrupted())?;
    if console.output.json {
        console.json(&document(preview.entry.clone(), &preview, arguments.raw));
    } else if !preview.exchanges.is_empty() || preview.sample.is_some() {
        console.print(&sections(&preview, arguments.raw || has_no_table, console).join("\n\n"));
    }
    super::run::failures(&preview.report, console);
    if preview.entry.status == Status::Skipped {
        console.say(&format!("{} was skipped: {}", preview.entry.name, preview.entry.error.unwrap_or_default()));
    }
    Ok(Exit::of(&preview.report))
}

fn sections(preview: &Preview, raw: bool, console: &Console) -> Vec<String> {
    let call = |call: &Exchange| {
        let rows = call.rows.map(|rows| format!(", {}", show::count(rows as u64, "row"))).unwrap_or_default();
        format!("  {} {} → {}{rows}", call.method, call.url, call.status)
    };
    let mut sections = Vec::new();
    if !preview.exchanges.is_empty() {
        sections.push(format!("Calls\n{}", preview.exchanges.iter().map(call).collect::<Vec<_>>().join("\n")));
    }
    if raw {
        let bodies = preview.exchanges.iter().enumerate();
        sections.extend(bodies.map(|(at, call)| format!("Response {}\n{}", at + 1, call.body.trim_end())));
    }
    if let Some(sample) = &preview.sample {
        let rows = show::rows(sample, |text| console.clean(text));
        sections.push(format!("First rows, of {} fetched\n{}", sample.total, show::indented(&rows, 1)));
        let columns = show::grid(sample.columns.iter().map(|(name, kind)| vec![name.clone(), kind.clone()]));
        sections.push(format!("Columns\n{}", show::indented(&columns, 1)));
        sections.push(format!("Paging\n  {}", preview.paging));
    }
    let places = places(preview);
    if !places.is_empty() {
        let paths = show::indented(&show::grid(places), 1);
        sections.push(format!("Where rows could be (choose with `rows = \"…\"` in a job file)\n{paths}"));
    }
    if !preview.entry.notes.is_empty() {
        sections.push(format!("Notes\n{}", show::indented(&preview.entry.notes.join("\n"), 2)));
    }
    sections
}

/// Each path that could hold the rows, its length, and whether it is the one in use.
fn places(preview: &Preview) -> Vec<Vec<String>> {
    let Some(first) = preview.exchanges.iter().find(|call| !call.candidates.is_empty()) else { return Vec::new() };
    let mut places = Vec::new();
    for (path, length) in &first.candidates {
        let length = show::count(*length as u64, "element");
        // The rows may be a member of each item, as in `edges[*].node`.
        let is_inside =
            |rows: &&String| rows.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('['));
        let Some(rows) = first.rows_path.as_ref().filter(is_inside) else {
            places.push(vec![path.clone(), length]);
            continue;
        };
        let (used, each) = match rows.strip_prefix(path) {
            Some("" | "[:]") => (path, format!("{path}[*]")),
            _ => (rows, rows.clone()),
        };
        places.push(vec![used.clone(), length, "← used".into()]);
        let columns = preview.sample.iter().flat_map(|sample| &sample.columns);
        for (name, _) in columns.filter(|(_, kind)| kind.starts_with("list<struct")) {
            let inner = match Path::from_names(std::slice::from_ref(name)) {
                _ if path.starts_with('/') => format!("{path}/{name}"),
                Ok(member) => format!("{each}{}[*]", member.as_str().trim_start_matches('$')),
                Err(_) => continue,
            };
            places.push(vec![inner, "a list in each row".into()]);
        }
    }
    places
}

fn document(entry: run::Entry, preview: &Preview, raw: bool) -> Value {
    let mut calls = json!(preview.exchanges);
    for call in calls.as_array_mut().into_iter().flatten().filter(|_| !raw).filter_map(Value::as_object_mut) {
        call.shift_remove("body");
    }
    let columns = preview.sample.iter().flat_map(|sample| &sample.columns);
    json!({
        "name": entry.name,
        "status": entry.status,
        "error": entry.error,
        "paging": entry.paging,
        "evidence": entry.evidence,
        "warnings": entry.warnings,
        "notes": entry.notes,
        "calls": calls,
        "columns": columns.map(|(name, kind)| json!({"name": name, "type": kind})).collect::<Vec<_>>(),
        "rows": preview.sample.as_ref().map_or(&[][..], |sample| &sample.rows),
    })
}
