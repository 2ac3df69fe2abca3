//! One response, skimmed: its rows, still as bytes, and the little that paging needs to know.

use serde_json::Value;

use super::condition::is_about_the_object;
use super::left_out::LeftOut;
use super::marks::Mark;
use super::outline::{Part, Place};
use super::rows::{Rows, Syntax};
use super::select::{Document, Query, Selection};
use super::skim::Reading;
use super::tape::{Kind, Tape, VALUE, VALUE_KEY};
use super::{failure, find};
use crate::model::{Error, Path, Result, Step};
use crate::vocabulary::values;

pub struct Page {
    /// The document with an empty array in place of the rows, and only the first item of any other large list. Null
    /// where nothing stands around the rows. XML is `{root: {child: …}}`, with attributes as members.
    pub envelope: Value,
    /// What to remember for later pages, children and runs. `None` while undecided, as on an empty page.
    pub rows_path: Option<Path>,
    /// The names that lead to the list that the server pages, where that is known.
    pub list_place: Option<Place>,
    /// The length of that list, whatever the path takes from it.
    pub count: usize,
    /// The number of rows before any filter. It is more than `count` where the path leads into the list's items.
    pub inner_count: usize,
    /// False where there is not even an empty list or a null in the rows' place, as in `{}` or no body.
    pub has_list: bool,
    /// Its one row is only a remark, such as `{"status": "ok"}`.
    pub is_remark: bool,
    /// Every path that could hold rows, with its length.
    pub candidates: Vec<(String, usize)>,
    /// Where it was read as one row, the list in it that is the rows if that turns out to have further pages.
    pub inner_list: Option<Path>,
    pub left_out: LeftOut,
    /// A remark for the report, and a doubt about where the rows are.
    pub note: Option<String>,
    pub warning: Option<String>,
    /// The body is only text, which a lenient reading or a write lets pass.
    pub is_text: bool,
    pub rows: Rows,
    /// The items that `count` and `inner_count` count.
    counted: Rows,
    unfiltered: Rows,
    /// The rows are not from the list that the server pages.
    is_beside_list: bool,
    document: Document,
    /// What the envelope leaves out.
    omitted: Vec<(Place, Rows)>,
}

impl std::fmt::Debug for Page {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Page").field("count", &self.count).field("envelope", &self.envelope).finish_non_exhaustive()
    }
}

impl Page {
    /// `paged_list` is the place of the list that the server pages, if the rows are not from it.
    pub(super) fn new(document: Document, selection: Selection, paged_list: Option<Place>) -> Result<Page> {
        let mut omitted = Vec::new();
        let envelope = match (&document.root, selection.place.as_deref(), &document.pair) {
            (Part::Object(_), place @ (None | Some([_, ..])), _) => {
                document.root.to_value(&mut Place::new(), place, &mut omitted)?
            }
            (_, None, Some((facts, _))) => Value::Array(vec![facts.clone()]),
            _ => Value::Null,
        };
        let beside = match paged_list.as_ref().and_then(|place| document.root.at(place)) {
            Some(Part::List(list)) => Some(list.clone()),
            _ => None,
        };
        let unfiltered = selection.unfiltered.unwrap_or_else(|| selection.rows.clone());
        // A page whose items happen to hold few rows is not the short page that ends a walk.
        let counted = beside.clone().or(selection.source).unwrap_or_else(|| unfiltered.clone());
        Ok(Page {
            envelope,
            rows_path: None,
            list_place: paged_list.or(selection.place),
            count: counted.len(),
            inner_count: if beside.is_some() { counted.len() } else { unfiltered.len() },
            has_list: false,
            is_remark: false,
            candidates: Vec::new(),
            inner_list: None,
            left_out: LeftOut::default(),
            note: None,
            warning: None,
            is_text: false,
            rows: selection.rows,
            counted,
            unfiltered,
            is_beside_list: beside.is_some(),
            document,
            omitted,
        })
    }

    /// Whether its one row is an object that stands in no list.
    pub fn is_one_object(&self) -> bool {
        let part = self.list_place.as_ref().and_then(|place| self.document.root.at(place));
        self.count == 1 && matches!(part, Some(Part::Object(_)))
    }

    pub fn is_xml(&self) -> bool {
        self.document.xml
    }

    /// Whether `Reading::skip` can take the first items of the counted list out of the rows.
    pub fn can_skip(&self) -> bool {
        !self.is_beside_list
    }

    /// The lines of a CSV whose cells are all empty. They make no rows, but the server counts them.
    pub fn empty_lines(&self) -> usize {
        self.counted.empty_lines
    }

    /// Equal for two pages with the same rows, whatever their envelopes say.
    pub fn digest(&self) -> Result<u64> {
        self.counted.digest()
    }

    /// The same for the other lists of records in the response, if there are any with items.
    pub fn digest_of_other_lists(&self) -> Result<Option<u64>> {
        let mut digest = None;
        for (place, list) in self.document.root.lists() {
            if Some(&place) != self.list_place.as_ref() && !find::glance(list)?.0.is_empty() && !find::is_aside(&place)
            {
                digest = Some(digest.unwrap_or(0) ^ list.digest()?);
            }
        }
        Ok(digest)
    }

    /// The items that are counted. Where each gives one row, as in `edges[*].node`, the row is what has the id.
    fn items(&self, inner: bool) -> &Rows {
        let is_one_each = self.inner_count == self.count && !self.is_beside_list;
        if inner || is_one_each { &self.unfiltered } else { &self.counted }
    }

    /// The marks of the counted items, or with `inner` of the rows inside them.
    pub fn marks(&self, key: &[String], inner: bool) -> Result<Vec<Mark>> {
        self.items(inner).marks(key)
    }

    /// The names in the first of those items, or in the header of a CSV that has no rows.
    pub fn member_names(&self, inner: bool) -> Result<Vec<String>> {
        match &self.document.root {
            Part::List(Rows { syntax: Syntax::Csv(dialect), .. }) => Ok(dialect.names().cloned().collect()),
            _ => self.items(inner).first().column_names(),
        }
    }

    pub(super) fn check(&self, place: Option<&[String]>, reading: &Reading, is_remark: bool) -> Result<()> {
        let xml = self.document.xml;
        if let Some(path) = &reading.fail_when {
            let is_set = if xml { failure::is_set_in_xml } else { failure::is_set };
            let mut found = self.query(path)?;
            if is_about_the_object(path)
                && let Part::Object(_) = &self.document.root
            {
                found.extend(path.select(&Value::Array(vec![self.whole()?])).into_iter().cloned());
            }
            if let Some(value) = found.into_iter().find(is_set) {
                return Err(Error::new(format!("`fail_when` matches at {path}: {}", failure::said(&value))));
            }
        }
        let last = self.unfiltered.last();
        if self.document.whole.is_none() && matches!(last.syntax, Syntax::Lines(_)) && last.size() < 4096 {
            self.last_row()?.iter().try_for_each(|line| failure::check_last_line(line, self.count == 1))?;
        }
        if matches!(last.syntax, Syntax::Csv(_)) && last.size() < 4096 {
            self.last_row()?.iter().try_for_each(failure::check_last_row)?;
        }
        let row = place.and_then(|place| self.document.root.at(place)?.object());
        let place = place.or_else(|| reading.rows.as_ref()?.names()).unwrap_or_default();
        // What would be the only row may be the error itself.
        let named_so = xml && place.iter().any(|name| name == "Fault" || name.eq_ignore_ascii_case("error"));
        if xml && place == ["errors", "error"] && reading.chooses_rows() {
            return failure::check(&self.whole()?, &[], false, xml);
        }
        let wants_rows = !reading.lenient && !reading.write;
        if row.is_some_and(|row| named_so || !failure::is_record(row, reading.write)) {
            let whole = self.whole()?;
            failure::check(&whole, place, false, xml)?;
            return match is_remark && !reading.lenient {
                // Earlier responses had more to say.
                true if wants_rows && reading.remembered && reading.rows.is_some() => {
                    failure::check_remark(&whole, xml)
                }
                true if failure::has_coded_message(&whole) => failure::check_status(&whole, xml),
                _ => Ok(()),
            };
        }
        failure::check(&self.envelope, place, self.count > 0, xml)?;
        if self.count == 0 && wants_rows { failure::check_remark(&self.envelope, xml) } else { Ok(()) }
    }

    /// The document, with only the first item of any large list.
    fn whole(&self) -> Result<Value> {
        self.document.root.to_value(&mut Place::new(), None, &mut Vec::new())
    }

    /// The values at `path` in the whole document, rows included.
    pub fn query(&self, path: &Path) -> Result<Vec<Value>> {
        let (steps, xml) = (path.steps(), self.document.xml);
        let enough = self.envelope.is_object() && self.omitted.iter().all(|(place, rows)| misses(&steps, place, rows));
        if enough && !xml {
            return Ok(path.select(&self.envelope).into_iter().cloned().collect());
        }
        let mut tape = Tape::default();
        let root = match (&self.document.root, steps.first()) {
            _ if enough => tape.push_value(VALUE_KEY, &self.envelope, Kind::Cell),
            // Nothing in a list has a name, but a file of one line can stand for that line.
            (Part::List(rows), Some((Step::Name(_), _))) if rows.len() != 1 || self.document.whole.is_some() => {
                return Ok(Vec::new());
            }
            (Part::List(_), Some((Step::Name(_), _))) => self.document.parse(&mut tape)? + 1,
            _ => self.document.parse(&mut tape)?,
        };
        let found = Query::new(&steps, xml, path)?.run(&mut tape, root, false, Kind::String);
        let values = found.into_iter().map(|at| tape.node(at).to_value(!xml));
        // An element's text is what is wanted of it, also where it has attributes.
        Ok(values
            .map(|value| value.get(VALUE).filter(|text| xml && text.is_string()).cloned().unwrap_or(value))
            .collect())
    }

    /// The values at the path of a cursor or a link. One such as `$..endCursor` does not look inside the rows or any
    /// other list, because a cursor there is that row's own.
    pub fn query_beside_rows(&self, path: &Path) -> Result<Vec<Value>> {
        let steps = path.steps();
        let is_search = steps.iter().any(|(step, _)| matches!(step, Step::Anywhere(_)));
        let is_plain = steps.iter().all(|(step, _)| matches!(step, Step::Name(_) | Step::Anywhere(_)));
        if !is_search || !is_plain || self.envelope.is_null() && self.is_one_object() {
            return self.query(path);
        }
        let mut outside = self.envelope.clone();
        outside.as_object_mut().into_iter().flat_map(|members| members.values_mut()).for_each(clear_lists);
        let text = |value: &Value| value.get(VALUE).filter(|text| self.is_xml() && text.is_string()).cloned();
        Ok(path.select(&outside).into_iter().map(|value| text(value).unwrap_or_else(|| value.clone())).collect())
    }

    pub fn first_row(&self) -> Result<Option<Value>> {
        Ok(self.unfiltered.first().values(true)?.pop())
    }

    /// The last row before any filter.
    pub fn last_row(&self) -> Result<Option<Value>> {
        let row = self.unfiltered.last().values(true)?.pop();
        Ok(row.map(|row| if row.is_object() { row } else { Value::from_iter([(VALUE, row)]) }))
    }
}

/// Empties the lists of objects in a value. A list of scalars may be a cursor, and one of links may hold the next.
fn clear_lists(value: &mut Value) {
    match value {
        Value::Array(items) if items.iter().any(|item| item.is_object() && values::next_link(item).is_none()) => {
            items.retain(|item| values::next_link(item).is_some());
        }
        Value::Object(members) => members.values_mut().for_each(clear_lists),
        _ => {}
    }
}

/// Whether a path is sure not to depend on the `rows` at `place`.
fn misses(steps: &[(Step, &str)], place: &[String], rows: &Rows) -> bool {
    let mut complex = steps.iter().filter(|(step, _)| matches!(step, Step::Filter | Step::Other));
    if complex.clone().any(|(_, text)| text.contains('$')) {
        return false;
    }
    let leading = steps.iter().map_while(|(step, _)| if let Step::Name(name) = step { Some(name) } else { None });
    if leading.zip(place).any(|(step, name)| step != name) {
        return true;
    }
    // `$..endCursor` cannot match inside rows that never spell that name.
    match (steps, rows.blob().in_memory(), complex.next()) {
        ([.., (Step::Name(name) | Step::Anywhere(name), _)], Some(bytes), None) => {
            let spelled_as_is = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.@".contains(&byte));
            spelled_as_is && !place.contains(name) && memchr::memmem::find(bytes, name.as_bytes()).is_none()
        }
        _ => false,
    }
}
