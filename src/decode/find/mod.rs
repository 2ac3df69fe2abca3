//! Decides where a document's rows are, when nobody has said.

mod candidates;
mod data;
mod messages;
mod page_or_record;

use serde_json::Value;

use super::envelope::{Hint, counts_none, has_pointer, hint, is_page_with_no_rows};
use super::outline::{Object, Part, Place};
use crate::model::{Path, Result};
use crate::vocabulary::structure;
use candidates::{Candidate, Rank, likeliest};
pub use candidates::{glance, is_aside};
pub use messages::{outgrown, rows_setting, settings, undecided};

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
        if let Some(empty) = self.empty_rows(&lists, &best) {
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
        let is_empty_xml_page =
            |(_, part): &(String, Part)| self.xml && part.object().is_some_and(is_page_with_no_rows);
        if self.is_empty_envelope(root) || root.members.iter().any(is_empty_xml_page) {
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

    /// The list of an object that was taken for one row, if the object now says that the list goes on.
    pub fn outgrown(&self, place: &[String]) -> Result<Option<Path>> {
        let Some(object) = self.root.at(place).and_then(Part::object) else { return Ok(None) };
        let has_list = || object.members.iter().any(|(_, part)| matches!(part, Part::List(_)));
        if !has_list() || hint(object, "", usize::MAX) != Hint::More {
            return Ok(None);
        }
        Ok(if let Found::List(path) = self.find()? { Some(path) } else { None })
    }

    /// The list inside the object at `place` that would be the rows, if something around it says that it goes on.
    pub fn continued_inside(&self, place: &[String]) -> Result<Option<Path>> {
        let Found::List(path) = self.find()? else { return Ok(None) };
        let lists = self.candidates()?;
        let [list] = likeliest(&lists)[..] else { return Ok(None) };
        let goes_on = |object: &Object| list.hint(object) == Hint::More || has_pointer(object);
        Ok((list.place.starts_with(place) && self.around(&list.place).any(goes_on)).then_some(path))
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
        self.root
            .at(parent)
            .and_then(Part::object)
            .is_some_and(|parent| is_feed || counts_none(parent) || is_page_with_no_rows(parent))
    }
}
