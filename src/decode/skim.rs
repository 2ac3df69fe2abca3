//! The quick pass over one response: reads its outline, and decides where its rows are.

use serde_json::Value;

use super::body::{self, Content};
use super::envelope::{Hint, has_own_identity, hint};
use super::find::{self, Certainty, Finder, Found, SECOND_OF_PAIR, TOP_LEVEL};
use super::left_out::LeftOut;
use super::outline::{Part, Place};
use super::page::Page;
use super::rows::{Rows, Syntax};
use super::select::{Document, Selection};
use super::{csv, failure, json, limits, xml};
use crate::model::{Error, Format, Path, Result};
use crate::spool::Blob;
use crate::vocabulary::structure;

/// How to read a response.
#[derive(Debug, Clone, Default)]
pub struct Reading {
    /// `None`: from the content type and the first bytes.
    pub format: Option<Format>,
    /// The user's path, or the one remembered from an earlier page or run.
    pub rows: Option<Path>,
    /// The request pages, so an object is an envelope.
    pub paged: bool,
    /// The last segment of the URL's path, which may name the list or be the id of one record.
    pub subject: String,
    /// How many items at the start of the list to leave out, because they came on the page before.
    pub skip: usize,
    pub fail_when: Option<Path>,
    /// The response makes no table, so it may be any text, and its rows may be anywhere or nowhere.
    pub lenient: bool,
    /// `rows` was found earlier, not set by the user.
    pub remembered: bool,
    /// If the path is that of one record, look again at whether the record may be a page of a list.
    pub reconsiders: bool,
    /// It answers a write, which has happened whether or not the answer makes a table.
    pub write: bool,
    /// A failure inside a good status is left to the caller.
    pub unchecked: bool,
}

impl Reading {
    /// Whether the rows are for postrider to choose.
    pub(super) fn chooses_rows(&self) -> bool {
        self.rows.is_none() || self.remembered
    }
}

/// Where the rows are taken to be.
#[derive(Default)]
struct Choice {
    path: Option<Path>,
    /// False where this response says nothing of where the rows of later ones are.
    is_lasting: bool,
    note: Option<String>,
    warning: Option<String>,
    inner_list: Option<Path>,
    /// Why no choice can be made.
    doubt: Option<Error>,
}

/// Finds the rows of a response without parsing them. Fails on an error that came with a good status. Blocks.
pub fn skim(body: Blob, content_type: Option<&str>, reading: &Reading, scratch: &std::path::Path) -> Result<Page> {
    let content_type = content_type.unwrap_or_default();
    let (body, content) = body::open(body, content_type, reading.format, scratch)?;
    let document = read(&body, content, content_type);
    let is_text = document.is_err();
    let mut document = match document {
        Ok(document) => document,
        // Text that is no data may still be a token.
        Err(_) if (reading.lenient || reading.write) && body.len() <= limits::MAX_ROW => {
            let root = Part::Scalar(body::text(&body, None)?.trim().into());
            Document { root, whole: None, xml: false, pair: None }
        }
        Err(error) => return Err(error),
    };
    if is_text && !reading.lenient {
        let mut page = Page::new(document, Selection::default(), None)?;
        (page.is_text, page.note) = (true, Some("the answer is text, which makes no table".into()));
        return Ok(page);
    }
    if !reading.unchecked {
        drop_outcomes(&mut document, scratch)?;
    }
    let finder = Finder { root: &document.root, xml: document.xml, paged: reading.paged, subject: &reading.subject };
    let mut choice = choose(&document, &finder, content, reading)?;
    let selection = match choice.path.as_ref().map(|path| document.select(path, reading.skip, scratch)) {
        Some(Ok(selection)) => selection,
        Some(Err(error)) => {
            choice.doubt = Some(error);
            Selection::default()
        }
        None => Selection::default(),
    };
    let lists = document.root.lists();
    let paged_list = match reading.rows.as_ref().map(leading_names) {
        Some(place) if !reading.chooses_rows() && lists.len() + usize::from(!selection.matched) > 1 => {
            finder.paged_list(&place)?
        }
        _ => None,
    };
    if choice.doubt.is_none() {
        choice.doubt = doubt_about(&document, &finder, &selection, reading, paged_list.is_some())?;
    }
    let left_out = match selection.place.as_ref().zip(choice.path.as_ref()) {
        Some((place, path)) if reading.chooses_rows() && !reading.lenient => {
            LeftOut::beside(&finder, place, path.as_str())?
        }
        _ => LeftOut::default(),
    };
    let has_list = match choice.path {
        Some(_) if matches!(document.root, Part::Scalar(Value::Null)) => false,
        Some(_) if selection.matched => !selection.is_void || document.xml,
        Some(_) => paged_list.is_some() || finder.says_no_rows(),
        None => !lists.is_empty() || finder.says_no_rows(),
    };
    let length = |(place, rows): &(Place, &Rows)| Some((finder.path(place).ok()?.to_string(), rows.len()));
    let candidates = lists.iter().filter_map(length).collect();
    let (place, is_remark) = (selection.place.clone(), finder.is_remark());

    let mut page = Page::new(document, selection, paged_list)?;
    if !reading.unchecked {
        page.check(place.as_deref(), reading, is_remark)?;
    }
    (page.candidates, page.left_out, page.is_text) = (candidates, left_out, is_text);
    (page.note, page.warning, page.inner_list) = (choice.note, choice.warning, choice.inner_list);
    page.has_list = has_list && content != Content::Empty;
    page.is_remark = is_remark && page.is_one_object();
    page.rows_path = choice.path.filter(|_| page.count > 0 && choice.is_lasting || reading.rows.is_some());
    match choice.doubt {
        Some(doubt) if !reading.lenient => Err(doubt),
        _ => Ok(page),
    }
}

fn choose(document: &Document, finder: &Finder, content: Content, reading: &Reading) -> Result<Choice> {
    let at = |path| Choice { path: Some(path), is_lasting: true, ..Choice::default() };
    match &reading.rows {
        Some(path) if content == Content::File && !reading.lenient && path.as_str() != "$" => {
            return Err(
                Error::new(format!("the response is a file, not data with rows at {path}")).fix("check the URL")
            );
        }
        _ if content == Content::File => return Path::parse("$").map(at),
        Some(path) => {
            let place = path.names().filter(|names| document.root.at(names).and_then(Part::object).is_some());
            return match place.filter(|_| reading.reconsiders) {
                Some(place) => reconsider(document, finder, content, reading, place, at(path.clone())),
                None => Ok(at(path.clone())),
            };
        }
        None if document.whole.is_none() => return Path::parse("$").map(at),
        None if document.pair.is_some() => return Path::parse(SECOND_OF_PAIR).map(at),
        None => {}
    }
    Ok(match finder.find()? {
        Found::Nothing => Choice::default(),
        Found::List(path) => {
            let rival = finder.empty_rival()?.filter(|_| !reading.write);
            let warning = rival.map(|empty| {
                let choices = find::settings(&[path.clone(), empty.clone()]);
                format!("the rows are taken to be at {path}, but may be at {empty}, which is empty; say which with {choices}")
            });
            Choice { warning, ..at(path) }
        }
        Found::Ambiguous(_) if reading.write => at(Path::parse("$")?),
        Found::Ambiguous(paths) => Choice { doubt: Some(find::undecided(None, &paths)), ..Choice::default() },
        Found::Record(path, lists, certainty) => {
            let unpack = format!("the response is one row; for a row per item, set {}", find::settings(&lists));
            let keep = format!("{unpack}, or to keep it so, {}", find::rows_setting(path.as_str()));
            let is_doubtful = certainty == Certainty::Doubtful && !reading.write;
            Choice {
                is_lasting: !finder.is_remark(),
                note: (!lists.is_empty() && !is_doubtful).then_some(unpack),
                warning: is_doubtful.then_some(keep),
                inner_list: lists.into_iter().next().filter(|_| certainty != Certainty::Sure),
                ..at(path)
            }
        }
    })
}

/// Adds to the `choice` of the record at `place` whatever suggests that it is a page of a list after all.
fn reconsider(
    document: &Document,
    finder: &Finder,
    content: Content,
    reading: &Reading,
    place: &[String],
    choice: Choice,
) -> Result<Choice> {
    if !reading.remembered {
        let warning = finder.continued_inside(place)?.filter(|_| !reading.paged).map(|list| {
            let setting = find::rows_setting(list.as_str());
            format!(
                "the row says that {list} goes on in further pages; get them with {setting}, or add `paging = \"none\"`"
            )
        });
        return Ok(Choice { warning, ..choice });
    }
    let fresh = choose(document, finder, content, &Reading::default())?;
    Ok(if fresh.path == choice.path {
        Choice { warning: fresh.warning, inner_list: fresh.inner_list, ..choice }
    } else {
        // The record was chosen from a response with no rows or one, and this one would be read as a list.
        let is_list = matches!(finder.find()?, Found::List(_));
        Choice { inner_list: fresh.path.filter(|_| is_list), ..choice }
    })
}

/// Why the path that was given or remembered may not be where this response has its rows.
fn doubt_about(
    document: &Document,
    finder: &Finder,
    selection: &Selection,
    reading: &Reading,
    is_beside_paged_list: bool,
) -> Result<Option<Error>> {
    let Some(path) = &reading.rows else { return Ok(None) };
    if !selection.matched {
        // A list that goes with the rows, such as `included`, is left out of a page that has nothing for it.
        let may_be_absent = is_beside_paged_list && leading_names(path).iter().any(|name| structure::is_aside(name));
        let others = if may_be_absent { Vec::new() } else { finder.in_sight(path)? };
        return Ok((!others.is_empty()).then(|| find::undecided(Some(path), &others)));
    }
    let Some(place) = selection.place.as_ref().filter(|_| reading.remembered) else { return Ok(None) };
    if document.pair.is_some() && path.as_str() == TOP_LEVEL {
        return Ok(Some(find::undecided(Some(path), &[Path::parse(SECOND_OF_PAIR)?])));
    }
    if document.xml && selection.source.is_some() {
        // What stood alone around the rows now repeats, so it may be the rows itself.
        return Ok(Some(find::undecided(None, &[finder.path(place)?, path.clone()])));
    }
    Ok(finder.outgrown(place)?.map(|list| find::outgrown(&list)))
}

fn leading_names(path: &Path) -> Place {
    let name = |(step, _)| if let crate::model::Step::Name(name) = step { Some(name) } else { None };
    path.steps().into_iter().map_while(name).collect()
}

fn read(body: &Blob, content: Content, content_type: &str) -> Result<Document> {
    let list = |rows| Ok(Document { root: Part::List(rows), whole: None, xml: false, pair: None });
    match content {
        Content::Empty => list(Rows::default()),
        Content::Html | Content::Prose => {
            Err(failure::not_data(&body.slice(0..64 << 10).bytes()?, content == Content::Html))
        }
        Content::File => {
            let media = Some(body::media_type(content_type)).filter(|media| !media.is_empty());
            let syntax = Syntax::File(media.as_deref().unwrap_or("application/octet-stream").into());
            list(Rows::one(body, 0..body.len(), syntax))
        }
        Content::Data(Format::Csv) => list(csv::rows(body)?),
        Content::Data(Format::Ndjson) => list(json::lines(body)?),
        Content::Data(Format::Xml) => {
            xml::outline(body).map(|(root, whole)| Document { root, whole: Some(whole), xml: true, pair: None })
        }
        Content::Data(Format::Json) => match json::outline(body)? {
            Some((root, whole)) => Ok(Document { pair: pair(&root)?, root, whole: Some(whole), xml: false }),
            None => list(json::lines(body)?),
        },
    }
}

/// The two halves of `[{facts}, [rows]]`. With no rows, the second may be null.
fn pair(root: &Part) -> Result<Option<(Value, Rows)>> {
    let Part::List(items) = root else { return Ok(None) };
    if items.len() != 2 {
        return Ok(None);
    }
    let (first, second) = (items.first(), items.last());
    let start = second.blob().slice(0..64).bytes()?;
    if !start.trim_ascii_start().starts_with(b"[") && start.trim_ascii() != b"null" {
        return Ok(None);
    }
    let Some((facts @ Part::Object(_), _)) = json::outline(first.blob())? else { return Ok(None) };
    let rows = match (facts.object(), json::outline(second.blob())?) {
        (Some(facts), Some((Part::List(rows), _))) if !has_own_identity(facts) => rows,
        (Some(facts), _) if super::envelope::is_page(facts) || hint(facts, "", 0) > Hint::Silent => Rows::default(),
        _ => return Ok(None),
    };
    Ok(Some((facts.to_value(&mut Place::new(), None, &mut Vec::new())?, rows)))
}

/// Takes out of a FHIR bundle the entries in which the server remarks on the search, and fails on one that is grave.
fn drop_outcomes(document: &mut Document, scratch: &std::path::Path) -> Result<()> {
    let Part::Object(bundle) = &mut document.root else { return Ok(()) };
    if bundle.text("resourceType") != Some("Bundle") {
        return Ok(());
    }
    let Some((_, Part::List(entries))) = bundle.members.iter_mut().find(|(name, _)| name == "entry") else {
        return Ok(());
    };
    let mut outcomes = Vec::new();
    let others = entries.filtered(scratch, |entry| {
        let mut found = Vec::new();
        entry.find("resource.resourceType", &['.'], false, &mut found);
        let is_outcome = found.iter().any(|at| entry.tape.node(*at).text() == b"OperationOutcome");
        outcomes.extend(is_outcome.then(|| entry.to_value(true)));
        !is_outcome
    })?;
    if !outcomes.is_empty() {
        *entries = others;
    }
    outcomes.iter().try_for_each(|entry| failure::check_outcome(&entry["resource"]))
}
