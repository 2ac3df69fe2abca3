//! A job's tables: the list, pages of rows, and downloads.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use askama::Template;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use indicatif::DecimalBytes;
use tokio::sync::mpsc;

use crate::model::{Error, Evidence, Result};
use crate::table;
use crate::web::shelf::{JobFile, Opened};
use crate::web::view::{self, Grid, Time};
use crate::web::visit::Visit;

const PAGE: u64 = 50;

#[derive(Template)]
#[template(path = "tables.html")]
struct List<'a> {
    job: &'a JobFile,
    place: String,
    is_bucket: bool,
    tables: Vec<Summary>,
}

struct Summary {
    title: String,
    /// The query that names it.
    query: String,
    rows: String,
    columns: usize,
    size: String,
    written: Time,
    /// From its footer, which has neither if an earlier release wrote it.
    evidence: Option<Evidence>,
    warnings: Vec<String>,
}

#[derive(Template)]
#[template(path = "table.html")]
struct Rows<'a> {
    job: &'a JobFile,
    table: Summary,
    path: String,
    columns: Vec<(String, String)>,
    grid: Grid,
    total: u64,
    page: u64,
    pages: u64,
}

impl Rows<'_> {
    /// The pager's buttons, each with its page if that is another one.
    fn turns(&self) -> [(&str, Option<u64>); 4] {
        [("First", 1), ("Previous", self.page - 1), ("Next", self.page + 1), ("Last", self.pages)]
            .map(|(label, to)| (label, (to != self.page && (1..=self.pages).contains(&to)).then_some(to)))
    }
}

/// The job's own tables under `out`, without `.parquet`. Other jobs may write there too.
fn stems(opened: &Opened, out: &Path) -> BTreeSet<String> {
    let own: HashSet<&str> = opened.plan.steps.iter().map(|step| step.file.as_str()).collect();
    let folder_of = |stem: &&str| stem.rfind('/').map_or(String::new(), |at| stem[..=at].into());
    let mut stems = BTreeSet::new();
    for folder in own.iter().map(folder_of).chain([String::new()]).collect::<HashSet<_>>() {
        let entries = fs::read_dir(out.join(&folder)).into_iter().flatten().flatten();
        let files = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
        let found =
            files.filter_map(|file| Some(folder.clone() + file.file_name().to_str()?.strip_suffix(".parquet")?));
        // A nested table is `Name.field`, and the log of a push is `Name.push`.
        let is_part = |stem: &str| stem.match_indices('.').any(|(at, _)| own.contains(&stem[..at]));
        stems.extend(found.filter(|stem| own.contains(&**stem) || is_part(stem) || stem.ends_with(".push")));
    }
    stems
}

fn path(out: &Path, stem: &str) -> PathBuf {
    out.join(format!("{stem}.parquet"))
}

/// The table that the URL names. It is looked up in the list, so the name is never taken for a path.
fn chosen(visit: &Visit, opened: &Opened) -> Option<(String, PathBuf)> {
    let out = opened.plan.job.settings.out.local()?;
    let stem = stems(opened, out).take(visit.get("name")?)?;
    Some((stem.clone(), path(out, &stem)))
}

fn open(path: &Path) -> Result<File> {
    File::open(path).map_err(|why| Error::new(format!("cannot read the table: {why}")))
}

fn summary(opened: &Opened, stem: &str, path: &Path, sample: Option<&table::Sample>) -> Result<Summary> {
    let metadata = fs::metadata(path).map_err(Error::new)?;
    let stamp = table::read_footer(&open(path)?).ok().flatten().map(|footer| footer.stamp).unwrap_or_default();
    Ok(Summary {
        evidence: stamp.evidence,
        warnings: stamp.warnings.iter().map(|warning| opened.mask(warning)).collect(),
        title: opened.mask(stem),
        query: format!("?name={}", view::escape(stem)),
        rows: sample.map_or("unreadable".into(), |sample| view::number(sample.total)),
        columns: sample.map_or(0, |sample| sample.columns.len()),
        size: DecimalBytes(metadata.len()).to_string(),
        written: Time(metadata.modified().map_err(Error::new)?.into()),
    })
}

pub fn list(visit: &Visit) -> Result<Response> {
    let (job, opened) = visit.open()?;
    let (out, mut tables) = (&opened.plan.job.settings.out, Vec::new());
    if let Some(out) = out.local() {
        for stem in stems(&opened, out) {
            let path = path(out, &stem);
            let sample = open(&path).and_then(|file| table::sample(file, 0, 0));
            tables.push(summary(&opened, &stem, &path, sample.ok().as_ref())?);
        }
    }
    let list = List { job: &job, place: opened.mask(&out.to_string()), is_bucket: out.local().is_none(), tables };
    view::page(Some(&job), "tables", &list)
}

pub fn show(visit: &Visit) -> Result<Response> {
    let (job, opened) = visit.open()?;
    let Some((stem, path)) = chosen(visit, &opened) else { return Ok(view::not_found()) };
    let pages = table::sample(open(&path)?, 0, 0)?.total.div_ceil(PAGE).max(1);
    let page = (visit.number("page").unwrap_or(1) as u64).clamp(1, pages);
    let offset = (page - 1) * PAGE;
    let sample = table::sample(open(&path)?, offset, PAGE as usize)?;
    let rows = Rows {
        job: &job,
        table: summary(&opened, &stem, &path, Some(&sample))?,
        path: opened.mask(&path.to_string_lossy()),
        columns: sample.columns.iter().map(|(name, kind)| (opened.mask(name), opened.mask(kind))).collect(),
        grid: Grid::new(&sample, offset, &opened.plan.job.secrets),
        total: sample.total,
        page,
        pages,
    };
    view::page(Some(&job), "tables", &rows)
}

/// Blocks while the browser is behind, so that a download of any size takes little memory.
struct Pipe(mpsc::Sender<io::Result<Bytes>>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn download(visit: &Visit) -> Result<Response> {
    let (_, opened) = visit.open()?;
    let Some((stem, path)) = chosen(visit, &opened) else { return Ok(view::not_found()) };
    let (file, is_csv) = (open(&path)?, visit.text("as") == "csv");
    let (sender, mut chunks) = mpsc::channel(8);
    tokio::task::spawn_blocking(move || {
        let mut pipe = Pipe(sender);
        let sent = match is_csv {
            true => table::write_csv(file, &mut pipe),
            false => io::copy(&mut io::BufReader::with_capacity(1 << 18, file), &mut pipe).map(drop),
        };
        // An error breaks the connection, so that half a table cannot pass for a whole one.
        sent.or_else(|error| pipe.0.blocking_send(Err(error)))
    });
    let (kind, extension) =
        if is_csv { ("text/csv; charset=utf-8", "csv") } else { ("application/vnd.apache.parquet", "parquet") };
    let name = view::escape(stem.rsplit('/').next().unwrap_or_default());
    let headers = [
        (CONTENT_TYPE, kind.into()),
        (CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}.{extension}")),
    ];
    let body = Body::from_stream(futures_util::stream::poll_fn(move |context| chunks.poll_recv(context)));
    Ok((headers, body).into_response())
}
