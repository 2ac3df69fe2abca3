//! Decides where a document's rows are, when nobody has said.

use serde_json::Value;

use super::envelope::{
    Hint, belies, counts_none, has_own_id, has_own_identity, has_title, hint, is_described, is_known_envelope, is_page,
    named_list, says_it_is_a_list, speaks_of_no_rows,
};
use super::failure;
use super::outline::{Object, Part, Place};
use super::rows::Rows;
use crate::model::words::squash;
use crate::model::{Error, Path, Result, value};
use crate::vocabulary::structure;

/// The path that is remembered for a top-level array. Unlike `$[*]`, it matches nothing in an object.
pub const TOP_LEVEL: &str = "$[:]";
/// The rows of `[{facts}, [rows]]`.
pub const SECOND_OF_PAIR: &str = "$[1]";

pub enum Found {
    /// An envelope with no rows, which does not show where they would be.
    Nothing,
    List(Path),
    /// One row, and the paths of lists inside it that could be rows instead.
    Record(Path, Vec<Path>, Certainty),
    Ambiguous(Vec<Path>),
}

/// How sure it is that an object with a list in it is one row, and not a page of that list.
#[derive(Clone, Copy, PartialEq)]
pub enum Certainty {
    Sure,
    /// Only a next page would show otherwise.
    Likely,
    /// It looks as much like a page.
    Doubtful,
}

/// How likely a list is to be the rows, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Aside,
    Empty,
    Scalars,
    Objects,
    WellKnown,
    /// The envelope names it.
    Named,
}

struct Candidate {
    place: Place,
    rank: Rank,
    length: usize,
    empty: bool,
    /// Its items have ids, as records do.
    has_ids: bool,
    /// The member of each item that is the row, as in `edges[*].node`.
    inner: Option<&'static str>,
}

impl Candidate {
    fn name(&self) -> &str {
        self.place.last().map_or("", String::as_str)
    }

    fn hint(&self, object: &Object) -> Hint {
        hint(object, self.name(), self.length)
    }
}

pub struct Finder<'a> {
    pub root: &'a Part,
    pub xml: bool,
    pub paged: bool,
    /// The last segment of the URL's path: the name of what is listed, or the id of one record.
    pub subject: &'a str,
}

impl Finder<'_> {
    pub fn path(&self, place: &[String]) -> Result<Path> {
        if self.xml && !place.is_empty() {
            Path::parse(&format!("/{}", place.join("/")))
        } else {
            Path::from_names(place)
        }
    }

    fn list_path(&self, list: &Candidate) -> Result<Path> {
        let path = self.path(&list.place)?;
        list.inner.map_or(Ok(path.clone()), |inner| Path::parse(&format!("{path}[*].{inner}")))
    }

    pub fn find(&self) -> Result<Found> {
        let root = match self.root {
            Part::Scalar(Value::Null) => return Ok(Found::Nothing),
            Part::Scalar(_) => return Ok(Found::Record(self.path(&[])?, Vec::new(), Certainty::Sure)),
            Part::List(rows) if rows.is_empty() => return Ok(Found::Nothing),
            Part::List(_) => return Path::parse(TOP_LEVEL).map(Found::List),
            Part::Object(root) => root,
        };
        let lists = self.candidates()?;
        let mut best = likeliest(&lists);
        if let Some(empty) = self.empty_rows(root, &lists, &best) {
            return self.list_path(empty).map(Found::List);
        }
        let paths = |lists: &[&Candidate]| lists.iter().map(|list| self.list_path(list)).collect::<Result<Vec<_>>>();
        if best.iter().any(|list| self.is_enveloped(root, list)) {
            return Ok(match best[..] {
                _ if best.iter().all(|list| list.empty) => Found::Nothing,
                // The count may be of the empty list, or the server may not have counted.
                [list]
                    if list.rank < Rank::WellKnown
                        && counts_none(root)
                        && let Some(empty) = lists.iter().find(|list| list.rank == Rank::Empty) =>
                {
                    Found::Ambiguous(paths(&[empty, list])?)
                }
                [list] => Found::List(self.list_path(list)?),
                _ => Found::Ambiguous(paths(&best)?),
            });
        }
        if self.is_empty_envelope(root) {
            return Ok(Found::Nothing);
        }
        // Beside lists that hold no records, an empty one may be the rows of a page that has none.
        let has_records = best.iter().any(|list| list.has_ids || list.rank >= Rank::WellKnown);
        if let Some(empty) = lists.iter().find(|list| !has_records && self.may_be_empty_rows(list)) {
            best = vec![empty];
        }
        let certainty = if let [list] = best[..] { self.certainty(list) } else { Certainty::Sure };
        best.retain(|list| list.rank >= Rank::Objects && !list.empty || certainty == Certainty::Doubtful);
        Ok(Found::Record(self.path(&self.record(root))?, paths(&best)?, certainty))
    }

    /// An empty list that is the rows although other lists have items, because those are no records and the page says so.
    fn empty_rows<'a>(&self, root: &Object, lists: &'a [Candidate], best: &[&Candidate]) -> Option<&'a Candidate> {
        if best.iter().any(|list| !list.empty && (list.has_ids || list.rank >= Rank::WellKnown)) {
            return None;
        }
        let is_rows = |list: &&Candidate| {
            let is_named = self.is_plainly_rows(list);
            let is_likely = list.rank == Rank::WellKnown || structure::is_plural(list.name());
            list.empty && self.stands_like_rows(list) && (is_named || is_likely && speaks_of_no_rows(root, list.name()))
        };
        lists
            .iter()
            .filter(is_rows)
            .max_by_key(|list| list.rank)
            .filter(|list| !self.around(&list.place).any(has_own_id))
    }

    fn may_be_empty_rows(&self, list: &Candidate) -> bool {
        list.empty && self.may_be_rows(list)
    }

    /// Whether a list is named as rows are, in an object with no id or title to show that it is a record.
    fn may_be_rows(&self, list: &Candidate) -> bool {
        let is_record = |object: &Object| has_own_id(object) || has_title(object);
        structure::is_plural(list.name()) && self.stands_like_rows(list) && !self.around(&list.place).any(is_record)
    }

    /// An empty list that might be the rows, where the list that was chosen has nothing to show that it is.
    pub fn empty_rival(&self) -> Result<Option<Path>> {
        let lists = self.candidates()?;
        let is_weak =
            matches!(likeliest(&lists)[..], [list] if !list.empty && !list.has_ids && list.rank < Rank::WellKnown);
        let rival = lists.iter().find(|list| is_weak && self.may_be_empty_rows(list));
        rival.map(|list| self.list_path(list)).transpose()
    }

    /// The objects around a list, from the root inwards.
    pub fn around<'a>(&'a self, place: &'a [String]) -> impl DoubleEndedIterator<Item = &'a Object> + Clone {
        (0..place.len()).filter_map(|depth| self.root.at(&place[..depth])?.object())
    }

    /// Whether the URL asks for this very object: `/orders/A-77` for one that holds `A-77`, `/cart` for one with `cart_id`.
    fn is_asked_for(&self, object: &Object) -> bool {
        let own_id = format!("{}id", squash(self.subject));
        let is_subject = |(name, part): &(String, Part)| match part {
            Part::Scalar(value) => {
                squash(name) == own_id || value::text(value) == self.subject && self.is_data(name, part)
            }
            _ => false,
        };
        !self.subject.is_empty() && object.members.iter().any(is_subject)
    }

    /// Whether a list of objects stands where the rows of a page would: at the top, or inside wrappers.
    fn stands_like_rows(&self, list: &Candidate) -> bool {
        let wrappers = list.place.split_last().map_or(&[][..], |(_, wrappers)| wrappers);
        !self.xml
            && !matches!(list.rank, Rank::Aside | Rank::Scalars)
            && wrappers.iter().all(|name| structure::is_wrapper(name))
            && !self.around(&list.place).any(|object| self.is_asked_for(object))
    }

    /// Whether something around the list has an id of any kind, a title, a price or a code, as a record does.
    fn is_in_named_object(&self, list: &Candidate) -> bool {
        // A `total` above the list's length is a price or a sign of more, which only a call can tell.
        let is_of_a_record = |(name, part): &(String, Part)| match part {
            Part::Scalar(value) => {
                belies(name, value) || name == "total" && value::count(value) > Some(list.length as u64)
            }
            _ => false,
        };
        let is_record = |object: &Object| {
            has_own_identity(object) || has_title(object) || object.members.iter().any(is_of_a_record)
        };
        self.around(&list.place).any(is_record)
    }

    /// Whether a list is the rows although data stands beside it and nothing speaks of pages.
    fn is_plainly_rows(&self, list: &Candidate) -> bool {
        if !self.stands_like_rows(list) || self.around(&list.place).any(has_own_id) {
            return false;
        }
        let is_length = |(_, part): &(String, Part)| matches!(part, Part::Scalar(count) if list.length > 1 && value::count(count) == Some(list.length as u64));
        let looks_like_rows = list.rank >= Rank::WellKnown
            || list.has_ids && structure::is_plural(list.name())
            || self.around(&list.place).any(|object| object.members.iter().any(is_length));
        list.rank == Rank::Named
            || structure::holds_only_rows(list.name())
            || looks_like_rows && !self.is_in_named_object(list)
    }

    fn certainty(&self, list: &Candidate) -> Certainty {
        let has_id = self.around(&list.place).any(has_own_id);
        let may_be_page = (list.empty || list.has_ids) && self.may_be_rows(list);
        if !self.stands_like_rows(list) || has_id && list.rank < Rank::WellKnown {
            Certainty::Sure
        } else if structure::holds_only_rows(list.name()) || !has_id && (list.rank >= Rank::WellKnown || may_be_page) {
            Certainty::Doubtful
        } else {
            Certainty::Likely
        }
    }

    /// The list that the server pages, where the user's rows are at `place` and that is plainly another.
    pub fn paged_list(&self, place: &[String]) -> Result<Option<Place>> {
        let lists = self.candidates()?;
        let is_beside_rows = place.iter().any(|name| structure::is_aside(name));
        Ok(match likeliest(&lists)[..] {
            [list] if place.starts_with(&list.place) || list.rank < Rank::Objects && !list.empty => None,
            [list] if is_beside_rows || list.rank == Rank::Named => Some(list.place.clone()),
            [list] if structure::holds_only_rows(list.name()) && !place.iter().any(|it| structure::holds_rows(it)) => {
                Some(list.place.clone())
            }
            _ => None,
        })
    }

    /// Whether the document is only a remark, such as `{"status": "ok"}`, which says nothing of later responses.
    pub fn is_remark(&self) -> bool {
        self.root.object().is_some_and(|root| !self.has_data(root))
    }

    /// Whether a document with no list says that there are no rows, or has the empty wrapper that would hold them.
    pub fn says_no_rows(&self) -> bool {
        fn says_so(object: &Object, xml: bool) -> bool {
            let is_sign = |(name, part): &(String, Part)| match part {
                Part::Scalar(Value::Null) => {
                    xml || structure::holds_rows(name) || structure::is_plural(name) && !structure::is_aside(name)
                }
                Part::Scalar(text) => failure::says_no_rows(name, text),
                Part::Object(inner) if inner.members.is_empty() => {
                    structure::is_wrapper(name) && !structure::holds_rows(name)
                }
                Part::Object(inner) => says_so(inner, xml),
                Part::List(_) => false,
            };
            speaks_of_no_rows(object, "") || says_it_is_a_list(object) || object.members.iter().any(is_sign)
        }
        self.root.object().is_some_and(|root| says_so(root, self.xml))
    }

    /// The list of an object that was taken for one row, if the object now says that the list goes on.
    pub fn outgrown(&self, place: &[String]) -> Result<Option<Path>> {
        let Some(object) = self.root.at(place).and_then(Part::object) else { return Ok(None) };
        let has_list = || object.members.iter().any(|(_, part)| matches!(part, Part::List(_)));
        if !has_list() || hint(object, "", usize::MAX) != Hint::More {
            return Ok(None);
        }
        Ok(if let Found::List(path) = self.find()? { Some(path) } else { None })
    }

    /// The paths that would give rows, for a page on which the expected path gives none.
    pub fn in_sight(&self, expected: &Path) -> Result<Vec<Path>> {
        let lists = self.candidates()?;
        let lists = lists.iter().filter(|list| !list.empty && list.rank > Rank::Aside);
        let mut paths = lists.map(|list| self.list_path(list)).collect::<Result<Vec<_>>>()?;
        if paths.is_empty()
            && let Found::Record(path, ..) = self.find()?
            && !self.is_remark()
            && !self.is_empty_feed(expected)
        {
            paths.push(path);
        }
        Ok(paths)
    }

    /// Whether the XML element that should hold the rows is one that has a title and the like even with none.
    fn is_empty_feed(&self, expected: &Path) -> bool {
        let Some((_, parent)) = expected.names().and_then(<[String]>::split_last).filter(|_| self.xml) else {
            return false;
        };
        let is_feed = parent.last().is_some_and(|name| name == "feed" || name == "channel");
        self.root.at(parent).and_then(Part::object).is_some_and(|parent| is_feed || counts_none(parent))
    }

    fn candidates(&self) -> Result<Vec<Candidate>> {
        let named = self.root.object().and_then(named_list);
        let is_hollow = || {
            let is_void = |(name, part): &(String, Part)| {
                matches!(part, Part::Scalar(Value::Null)) && structure::holds_rows(name)
            };
            self.root.object().is_some_and(|root| counts_none(root) || root.members.iter().any(is_void))
        };
        let mut candidates = Vec::new();
        for (place, rows) in self.root.lists() {
            // A root element says nothing by its name: it is often <response>, <page> or <query>.
            let telling = &place[usize::from(self.xml).min(place.len())..];
            let name = place.last().map_or("", String::as_str);
            let (members, scalars) = glance(rows)?;
            let has = |member: &str| members.iter().any(|name| name == member);
            let aside = |(at, step): (usize, &String)| {
                // `query.results` and `page.items` hold rows, but `meta.items` and `_links.item` do not.
                let holder = at + 1 < telling.len() && ["query", "page"].contains(&step.as_str()) && !scalars;
                let element = self.xml && at + 1 == telling.len() && structure::lists(&place[at], step, false);
                let is_last = at + 1 == telling.len()
                    && !scalars
                    && !rows.is_empty()
                    && structure::may_be_rows(step)
                    && !is_hollow();
                structure::is_aside(step) && !holder && !element && !is_last
            };
            if telling.iter().enumerate().any(aside)
                || structure::is_weak_aside(name) && (has("rel") || has("relation"))
            {
                continue;
            }
            let rank = match name {
                _ if named == Some(name) || !scalars && !name.is_empty() && squash(name) == squash(self.subject) => {
                    Rank::Named
                }
                _ if telling.iter().any(|step| structure::is_weak_aside(step)) => Rank::Aside,
                _ if structure::holds_rows(name) => Rank::WellKnown,
                _ if rows.is_empty() => Rank::Empty,
                _ if structure::may_be_rows(name) && !self.xml || scalars && structure::is_setting(name) => Rank::Aside,
                _ if scalars => Rank::Scalars,
                _ => Rank::Objects,
            };
            let wrapped = |&(list, inner): &(&str, &str)| !self.xml && name == list && has(inner);
            let inner = [("edges", "node"), ("entry", "resource")].into_iter().find(wrapped).map(|(_, inner)| inner);
            let has_ids = structure::id_among(&members, name).is_some();
            candidates.push(Candidate { rank, length: rows.len(), empty: rows.is_empty(), has_ids, inner, place });
        }
        self.promote_continued(&mut candidates);
        Ok(candidates)
    }

    /// A list in an object of its own that says it goes on is the rows, unless the document speaks for another.
    fn promote_continued(&self, lists: &mut [Candidate]) {
        let Some(root) = self.root.object().filter(|_| lists.len() > 1) else { return };
        let is_claimed = |list: &Candidate| {
            list.place.len() == 1 && (structure::holds_only_rows(list.name()) || list.hint(root) > Hint::Silent)
        };
        if lists.iter().any(is_claimed) {
            return;
        }
        let goes_on =
            |list: &Candidate| self.around(&list.place).next_back().is_some_and(|it| list.hint(it) == Hint::More);
        let (continued, others): (Vec<_>, Vec<_>) = lists.iter_mut().partition(|list| goes_on(list));
        if continued.iter().any(|list| list.rank >= Rank::Objects) {
            others.into_iter().for_each(|list| list.rank = Rank::Aside);
        }
    }

    /// Whether everything around the list is an envelope, rather than a record that the list belongs to.
    fn is_enveloped(&self, root: &Object, list: &Candidate) -> bool {
        let around = || self.around(&list.place);
        if !self.has_data(root) {
            return true;
        }
        if list.rank == Rank::Aside {
            return false;
        }
        if self.xml {
            // In XML the repeated elements are the rows, unless they are the lines of something with an id.
            let feed = list.place.len() == 2 && (self.paged || list.place[1] == "entry");
            let tags = list.rank == Rank::Scalars && (!self.paged || list.place.len() > 2);
            return !tags && (feed || around().all(|object| !has_own_identity(object) || is_page(object)));
        }
        let parent = around().next_back().unwrap_or(root);
        let goes_on = |object: &Object| list.hint(object) == Hint::More;
        let paging = |object: &Object| match (has_own_identity(object), list.rank == Rank::Scalars) {
            (true, true) => false,
            (false, true) => is_page(object) || goes_on(object),
            (true, false) if has_own_id(object) => is_page(object) || goes_on(object),
            (_, false) => is_page(object) || list.hint(object) >= Hint::Page,
        };
        let are_tags = list.rank == Rank::Scalars && root.get("id").is_some();
        let outer = || around().rev().skip(1);
        self.paged && !are_tags
            || paging(root)
            || paging(parent) && outer().all(|outer| !self.has_scalar_data(outer))
            || goes_on(parent) && !outer().any(has_own_id)
            || self.is_plainly_rows(list)
    }

    pub fn is_data(&self, name: &str, part: &Part) -> bool {
        match part {
            Part::List(_) => false,
            Part::Scalar(Value::Null) if self.xml || structure::holds_rows(name) || structure::is_wrapper(name) => {
                false
            }
            Part::Scalar(value) => !structure::is_metadata(name) || belies(name, value),
            Part::Object(object) => !is_described(name, object) && self.has_data(object),
        }
    }

    /// Whether anything but lists and metadata is in the object, at any depth.
    fn has_data(&self, object: &Object) -> bool {
        let root = self.xml && self.root.object().is_some_and(|root| std::ptr::eq(root, object));
        let known = is_known_envelope(object);
        let is_data = |(name, part): &(String, Part)| match part {
            Part::Object(element) if root => self.has_data(element),
            _ => (!known || structure::is_wrapper(name)) && self.is_data(name, part),
        };
        !object.complete || object.members.iter().any(is_data)
    }

    fn has_scalar_data(&self, object: &Object) -> bool {
        let is_data = |(name, part): &(String, Part)| matches!(part, Part::Scalar(_)) && self.is_data(name, part);
        !is_known_envelope(object) && object.members.iter().any(is_data)
    }

    /// Whether an object with no list is a page without rows. `{"status": "ok"}` and `{"count": 3}` are rows.
    fn is_empty_envelope(&self, root: &Object) -> bool {
        if self.has_data(root) {
            return false;
        }
        let mut object = root;
        loop {
            let hollow = |(name, part): &(String, Part)| match part {
                Part::Scalar(Value::Null) => !structure::is_metadata(name) || structure::holds_rows(name),
                Part::Scalar(count) if value::count(count) == Some(0) => {
                    name.starts_with("result") || structure::counts(name) && (self.xml || object.members.len() > 1)
                }
                Part::Scalar(text) => failure::says_no_rows(name, text),
                Part::Object(inner) if structure::is_wrapper(name) => inner.members.is_empty(),
                Part::Object(inner) => name == "page" || structure::is_aside(name) && self.is_empty_envelope(inner),
                Part::List(_) => false,
            };
            let listing = object.text("kind").is_some_and(|kind| kind.contains('#')) || says_it_is_a_list(object);
            // Counts alone, as in `{"total": 5, "count": 2}`, are the answer to a question about counts.
            let is_tally = object.members.iter().all(|(name, _)| name.contains("total") || name.contains("count"));
            let is_page = self.paged || listing || is_page(object) && !is_tally;
            if is_page || object.members.is_empty() || object.members.iter().any(hollow) {
                return true;
            }
            match self.wrapped(object, self.xml) {
                Some((_, inner)) => object = inner,
                None => return false,
            }
        }
    }

    /// The one object that `object` wraps. It must have a wrapper's name, unless `any` will do.
    fn wrapped<'a>(&self, object: &'a Object, any: bool) -> Option<(&'a String, &'a Object)> {
        if any && let [(name, Part::Object(inner))] = &object.members[..] {
            return Some((name, inner));
        }
        let inner = object.members.iter().filter_map(|(name, part)| Some((name, part.object()?)));
        let mut inner = inner.filter(|(name, inner)| !is_described(name, inner));
        let (name, only) = inner.next().filter(|_| inner.next().is_none())?;
        let page = self.xml && is_page(object) && !has_own_identity(object);
        let lists =
            object.members.iter().any(|(name, part)| matches!(part, Part::List(_)) && !structure::is_metadata(name));
        let alone = object.complete && !lists && (page || !self.has_scalar_data(object));
        (alone && (any || structure::is_wrapper(name))).then_some((name, only))
    }

    /// Where the record is, inside its wrappers.
    fn record(&self, root: &Object) -> Place {
        let (mut place, mut object) = (Place::new(), root);
        // GraphQL puts the answer under the name of the field that was asked for.
        while let Some((name, inner)) = self.wrapped(object, self.xml || place == ["data"] && object.members.len() == 1)
        {
            place.push(name.clone());
            object = inner;
        }
        if let (true, [], [(name, _)]) = (self.xml, &place[..], &root.members[..]) {
            place.push(name.clone());
        }
        place
    }
}

/// The lists that nothing outranks.
fn likeliest(lists: &[Candidate]) -> Vec<&Candidate> {
    let top = lists.iter().map(|list| list.rank).max();
    let mut best: Vec<&Candidate> = lists.iter().filter(|list| Some(list.rank) == top).collect();
    if best.iter().any(|list| !list.empty) {
        best.retain(|list| !list.empty);
    } else if top == Some(Rank::WellKnown) {
        best.extend(lists.iter().filter(|list| list.rank == Rank::Objects));
    }
    if best.iter().any(|list| list.has_ids) && top == Some(Rank::Objects) {
        best.retain(|list| list.has_ids);
    }
    // A GraphQL connection may give the same rows twice.
    let doubled = |edges: &Candidate| {
        let nodes = edges.place.split_last().map(|(_, parent)| [parent, &["nodes".into()]].concat());
        edges.inner.is_some() && lists.iter().any(|list| !list.empty && Some(&list.place) == nodes.as_ref())
    };
    best.retain(|list| !doubled(list));
    best
}

/// Whether the list at this place describes the rows or the call.
pub fn is_aside(place: &[String]) -> bool {
    place.iter().any(|name| structure::is_aside(name) || structure::is_weak_aside(name))
}

/// The member names of a list's first item, and whether that is a scalar.
pub fn glance(rows: &Rows) -> Result<(Vec<String>, bool)> {
    let (mut members, mut scalar) = (Vec::new(), false);
    rows.first().visit(|row| {
        scalar = row.kind().is_scalar();
        members.extend(row.members().take(20).map(|(key, _)| row.tape.name(key).to_string()));
    })?;
    Ok((members, scalar))
}

/// `rows = "$.a"` or `rows = "$.b"`
pub fn settings(paths: &[Path]) -> String {
    paths.iter().take(10).map(|path| rows_setting(path.as_str())).collect::<Vec<_>>().join(" or ")
}

pub fn rows_setting(path: &str) -> String {
    format!("`rows = {}`", Value::from(path))
}

/// The failure for a page whose rows could be at any of `paths`, and are not at `expected`.
pub fn undecided(expected: Option<&Path>, paths: &[Path]) -> Error {
    let listed = paths.iter().take(10).map(Path::as_str).collect::<Vec<_>>().join(" or ");
    let what = match expected.map(Path::as_str) {
        None => format!("the rows could be at {listed}"),
        Some(TOP_LEVEL) => format!("the rows were a top-level array before, but now seem to be at {listed}"),
        Some(expected) => format!("nothing is at {expected}, but there are rows at {listed}"),
    };
    Error::new(what).fix(format!("say where they are in the job file, with {}", settings(paths)))
}

/// The failure for a response that was one row before, and now has a list that goes on in further pages.
pub fn outgrown(list: &Path) -> Error {
    Error::new(format!("the response was one row before, but now says that {list} goes on in further pages"))
        .fix(format!("say that those are the rows in the job file, with {}", rows_setting(list.as_str())))
}
