//! The lists in a document that could be its rows, and how likely each is.

use serde_json::Value;

use super::Finder;
use crate::decode::envelope::{Hint, counts_none, hint, named_list};
use crate::decode::outline::{Object, Part, Place};
use crate::decode::rows::Rows;
use crate::model::Result;
use crate::model::words::squash;
use crate::vocabulary::structure;

/// How likely a list is to be the rows, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    Aside,
    Empty,
    Scalars,
    Objects,
    WellKnown,
    /// The envelope names it.
    Named,
}

pub(super) struct Candidate {
    pub place: Place,
    pub rank: Rank,
    pub length: usize,
    pub empty: bool,
    /// Its items have ids, as records do.
    pub has_ids: bool,
    /// The member of each item that is the row, as in `edges[*].node`.
    pub inner: Option<&'static str>,
}

impl Candidate {
    pub fn name(&self) -> &str {
        self.place.last().map_or("", String::as_str)
    }

    pub fn hint(&self, object: &Object) -> Hint {
        hint(object, self.name(), self.length)
    }
}

impl Finder<'_> {
    pub(super) fn candidates(&self) -> Result<Vec<Candidate>> {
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
}

/// The lists that nothing outranks.
pub(super) fn likeliest(lists: &[Candidate]) -> Vec<&Candidate> {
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
