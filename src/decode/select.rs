//! Follows a path to the rows. A plain path costs nothing; any other copies what it selects, a piece at a time.

use serde_json::Value;

use super::cut_list::CutLists;
use super::find::{SECOND_OF_PAIR, TOP_LEVEL};
use super::outline::{Part, Place};
use super::rows::{Lines, Rows, Syntax};
use super::tape::{Kind, Node, Tape, VALUE_KEY};
use crate::model::{Error, Path, Result, Step, words};

pub struct Document {
    pub root: Part,
    /// The document as one row. CSV and NDJSON, whose root is a list, have none.
    pub whole: Option<Rows>,
    pub xml: bool,
    /// Where the document is `[{facts}, [rows]]`, those two.
    pub pair: Option<(Value, Rows)>,
}

#[derive(Default)]
pub struct Selection {
    pub rows: Rows,
    /// The rows before any filter, where there is one.
    pub unfiltered: Option<Rows>,
    /// The list that the rows were copied from.
    pub source: Option<Rows>,
    /// The part that the envelope leaves out.
    pub place: Option<Place>,
    /// False if the path led nowhere, as opposed to an empty list or a null.
    pub matched: bool,
    /// The path led to `false`, `""` or `{}`, which give no rows but are no list either.
    pub is_void: bool,
}

impl Document {
    /// Parses all of it onto the tape.
    pub fn parse(&self, tape: &mut Tape) -> Result<u32> {
        let (at, mut rows) = (tape.end(), Vec::new());
        match (&self.whole, &self.root) {
            (Some(whole), _) if !self.xml => whole.parse(tape, &mut rows)?,
            (Some(list), _) | (None, Part::List(list)) => {
                tape.open(if self.xml { Kind::Element } else { Kind::Array }, VALUE_KEY);
                list.parse(tape, &mut rows)?;
                tape.close(at);
            }
            (None, Part::Scalar(value)) => return Ok(tape.push_value(VALUE_KEY, value, Kind::String)),
            (None, Part::Object(object)) => object.row.parse(tape, &mut rows)?,
        }
        Ok(at)
    }

    /// The rows at `path`, less those from the first `skip` items of the list.
    pub fn select(&self, path: &Path, skip: usize, scratch: &std::path::Path) -> Result<Selection> {
        let skipped = |rows: Rows| {
            let mut index = 0..;
            if skip == 0 { Ok(rows) } else { rows.filtered(scratch, |_| index.next() >= Some(skip)) }
        };
        if let Some((_, rows)) = self.pair.as_ref().filter(|_| path.as_str() == SECOND_OF_PAIR) {
            return Ok(Selection { rows: skipped(rows.clone())?, matched: true, ..Selection::default() });
        }
        let top_level = path.as_str() == TOP_LEVEL && matches!(self.root, Part::List(_));
        let steps = if top_level { Vec::new() } else { path.steps() };
        let (mut part, mut place) = (&self.root, Place::new());
        while let (Part::Object(object), Some((Step::Name(name), _))) = (part, steps.get(place.len())) {
            match object.get(name) {
                Some(member) => part = member,
                None if object.complete => return Ok(Selection::default()),
                None => break,
            }
            place.push(name.clone());
        }
        let rest = &steps[place.len()..];
        // In a JSONPath over XML, `[*]` means each element of that name, and there may be only one.
        let itemwise = matches!(rest.first(), Some((Step::Each | Step::Filter, _))) && !path.is_element_path();
        let all = rest.is_empty() || itemwise && matches!(rest, [(Step::Each, _)]);
        let plain =
            |rows: Rows| Ok(Selection { rows, place: Some(place.clone()), matched: true, ..Selection::default() });
        let void = || plain(Rows::default()).map(|selection| Selection { is_void: true, ..selection });
        let list = match part {
            Part::Scalar(Value::Null) => return Ok(Selection { matched: all || itemwise, ..Selection::default() }),
            Part::List(rows) if all => return plain(skipped(self.with_header(rows, &place)?)?),
            Part::List(rows) => Some(self.with_header(rows, &place)?),
            Part::Object(object) if rest.is_empty() && object.members.is_empty() => return void(),
            Part::Object(object) if rest.is_empty() || self.xml && all => return plain(object.row.clone()),
            Part::Object(object) => (self.xml && itemwise).then(|| object.row.clone()),
            Part::Scalar(value) if all && (*value == false || *value == "") && !place.is_empty() => return void(),
            Part::Scalar(Value::String(text)) if all && !self.xml && !place.is_empty() => {
                return Err(Error::new(format!(
                    "{path} holds no rows, but the text: {}",
                    super::excerpt(text.as_bytes())
                ))
                .fix("if that is no error message, point `rows` at a list or an object"));
            }
            Part::Scalar(_) => None,
        };
        // A name after a list goes for each item in XML, and for each line in NDJSON.
        let by_name = matches!(rest.first(), Some((Step::Name(_), _))) && (self.xml || self.whole.is_none());
        let self_contained =
            !rest.iter().any(|(step, text)| matches!(step, Step::Filter | Step::Other) && text.contains('$'));
        if let Some(list) = list.as_ref().filter(|_| (itemwise || by_name) && self_contained) {
            let list = &skipped(list.clone())?;
            let steps: Vec<_> =
                by_name.then_some((Step::Each, "[*]")).into_iter().chain(rest.iter().cloned()).collect();
            let mut copier = Copier::new(&steps, self.xml, path, list.text_kind(), scratch)?;
            // Items that are only filtered need no second copy to stand for them all.
            let unfiltered = matches!(rest, [(Step::Filter, _)]).then(|| list.clone());
            copier.outputs.truncate(if unfiltered.is_some() { 1 } else { 2 });
            list.each_piece(|tape, rows| rows.iter().try_for_each(|&row| copier.copy(tape, row, true)))?;
            copier.matched |= list.is_empty();
            let copied = copier.finish()?;
            let unfiltered = unfiltered.or(copied.unfiltered);
            return Ok(Selection { source: Some(list.clone()), place: Some(place), unfiltered, ..copied });
        }
        let text = self.whole.as_ref().or(list.as_ref()).map_or(Kind::String, Rows::text_kind);
        let (mut tape, mut copier) = (Tape::default(), Copier::new(&steps, self.xml, path, text, scratch)?);
        let root = self.parse(&mut tape)?;
        copier.copy(&mut tape, root, false)?;
        let copied = copier.finish()?;
        Ok(Selection { place: list.map(|_| place), rows: skipped(copied.rows.clone())?, ..copied })
    }

    /// Rows that are arrays take their column names from a list beside them, as in `{"columns": […], "rows": […]}`.
    fn with_header(&self, rows: &Rows, place: &[String]) -> Result<Rows> {
        let mut rows = rows.clone();
        let parent = place.split_last().and_then(|(_, parent)| self.root.at(parent)?.object()).filter(|_| !self.xml);
        let beside =
            ["columns", "fields", "headers", "cols", "columnHeaders"].iter().find_map(|name| parent?.get(name));
        if let Some(Part::List(columns)) = beside
            && rows.blob().slice(0..256).bytes()?.trim_ascii_start().starts_with(b"[")
        {
            let mut taken = Default::default();
            let name = |column: &Value| Some(words::unused(column.get("name").unwrap_or(column).as_str()?, &mut taken));
            rows.syntax = Syntax::Json { header: columns.values(false)?.iter().map(name).collect() };
        }
        Ok(rows)
    }
}

/// A path, ready to be run over tokens.
pub enum Query {
    /// Names and wildcards, which need no JSONPath engine.
    Walk {
        steps: Vec<Step>,
        xml: bool,
    },
    Engine(Path),
    /// A filter on a list's items that names the members it looks at, so the engine need see no others.
    Sieve {
        filter: Path,
        /// The path with every item let through.
        rest: Box<Query>,
    },
}

impl Query {
    /// `steps` are those of `path`, or some of them.
    pub fn new(steps: &[(Step, &str)], xml: bool, path: &Path) -> Result<Query> {
        if let [(Step::Filter, filter), rest @ ..] = steps
            && names_its_members(filter)
        {
            let rest = Query::new(&[&[(Step::Each, "[*]")], rest].concat(), xml, path)?;
            return Ok(Query::Sieve { filter: Path::parse(&format!("${filter}"))?, rest: Box::new(rest) });
        }
        if steps.iter().any(|(step, _)| matches!(step, Step::Filter | Step::Other)) {
            return Path::parse(&format!("${}", steps.iter().map(|(_, text)| *text).collect::<String>()))
                .map(Query::Engine);
        }
        // A walk over XML visits each element of a name by itself.
        let implied = |at: usize| xml && at > 0 && steps[at].0 == Step::Each && !path.is_element_path();
        Ok(Query::Walk {
            steps: (0..steps.len()).filter(|&at| !implied(at)).map(|at| steps[at].0.clone()).collect(),
            xml,
        })
    }

    /// The matches under `at`. With `item`, that is one item of the list which the first step goes over.
    pub fn run(&self, tape: &mut Tape, at: u32, item: bool, text: Kind) -> Vec<u32> {
        match self {
            Query::Walk { steps, xml } => {
                let mut found = Vec::new();
                walk(tape.node(at), steps.get(usize::from(item)..).unwrap_or_default(), *xml, &mut found);
                found
            }
            Query::Sieve { .. } if !item => {
                let items: Vec<u32> = tape.node(at).children().map(|item| item.at).collect();
                items.into_iter().flat_map(|item| self.run(tape, item, true, text)).collect()
            }
            Query::Sieve { filter, rest } => {
                let members = tape.node(at).children().filter(|_| tape.node(at).kind().is_object());
                let named = members.map(|member| (&**tape.name(member.key()), member));
                let seen = named.filter(|(name, _)| filter.as_str().contains(name));
                let list = Value::Array(vec![seen.map(|(name, member)| (name, member.to_value(true))).collect()]);
                if filter.select(&list).is_empty() { Vec::new() } else { rest.run(tape, at, true, text) }
            }
            Query::Engine(path) => {
                let value = tape.node(at).to_value(true);
                let value = if item { Value::Array(vec![value]) } else { value };
                path.select(&value).into_iter().map(|found| tape.push_value(VALUE_KEY, found, text)).collect()
            }
        }
    }
}

/// Whether each `@` in a filter is followed by a member's name, spelled as it is, and nothing refers to the root.
fn names_its_members(filter: &str) -> bool {
    let is_name = |after: &str| after.strip_prefix('.').is_some_and(|name| name.starts_with(char::is_alphabetic));
    !filter.contains(['$', '\\']) && filter.split('@').skip(1).all(is_name)
}

fn walk(node: Node, steps: &[Step], xml: bool, found: &mut Vec<u32>) {
    if xml && node.kind().is_list() {
        return node.children().for_each(|item| walk(item, steps, xml, found));
    }
    let Some((step, rest)) = steps.split_first() else { return found.push(node.at) };
    for child in node.children() {
        let named = |name: &str| node.kind().is_object() && **node.tape.name(child.key()) == *name;
        match step {
            Step::Name(name) | Step::Anywhere(name) if !named(name) => {}
            _ => walk(child, rest, xml, found),
        }
        if matches!(step, Step::Anywhere(_)) {
            walk(child, steps, xml, found);
        }
    }
}

struct Output {
    query: Query,
    lines: Lines,
}

/// Copies out what a path selects.
struct Copier {
    /// The rows; then, if the path has a filter, the rows without it.
    outputs: Vec<Output>,
    /// The path up to its last name, which tells an empty list from a wrong path.
    probe: Query,
    matched: bool,
    /// Whether a match that is a list stands for its items.
    spread: bool,
    text: Kind,
    /// The names on the way to the rows, at which a list may say that it is cut.
    names: Vec<String>,
    cut_lists: CutLists,
}

impl Copier {
    fn new(steps: &[(Step, &str)], xml: bool, path: &Path, text: Kind, scratch: &std::path::Path) -> Result<Copier> {
        let query = |steps: &[(Step, &str)]| Query::new(steps, xml, path);
        let output = |query| Output { query, lines: Lines::new(scratch) };
        let unfiltered: Vec<_> =
            steps.iter().map(|step| if step.0 == Step::Filter { (Step::Each, "[*]") } else { step.clone() }).collect();
        let mut outputs = vec![output(query(steps)?)];
        if unfiltered != steps {
            outputs.push(output(query(&unfiltered)?));
        }
        let many =
            |(step, text): &(Step, &str)| *step == Step::Each || *step == Step::Other && text.contains([':', '*', '?']);
        let named = unfiltered.len() - unfiltered.iter().rev().take_while(|step| many(step)).count();
        let probe = query(&unfiltered[..if named == 0 { unfiltered.len().min(1) } else { named }])?;
        let name = |(step, _): &(Step, &str)| if let Step::Name(name) = step { Some(name.clone()) } else { None };
        let (names, spread) = (steps.iter().filter_map(name).collect(), named == steps.len());
        Ok(Copier { outputs, probe, matched: false, spread, text, names, cut_lists: CutLists::default() })
    }

    fn copy(&mut self, tape: &mut Tape, at: u32, item: bool) -> Result<()> {
        self.matched = self.matched || !self.probe.run(tape, at, item, self.text).is_empty();
        for (index, output) in self.outputs.iter_mut().enumerate() {
            let all_found = output.query.run(tape, at, item, self.text);
            let gives_rows = index == 0 && !all_found.is_empty();
            if gives_rows && let Some(list) = self.cut_lists.find(tape.node(at), &self.names, item) {
                return Err(CutLists::refusal(&list));
            }
            for found in all_found {
                let found = tape.node(found);
                for row in found.items().filter(|_| self.spread).chain((!self.spread).then_some(found)) {
                    output.lines.push(row)?;
                }
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<Selection> {
        let mut outputs = self.outputs.into_iter().map(|output| output.lines.finish(self.text));
        let (rows, unfiltered) = (outputs.next().transpose()?.unwrap_or_default(), outputs.next().transpose()?);
        Ok(Selection { rows, unfiltered, matched: self.matched, ..Selection::default() })
    }
}
