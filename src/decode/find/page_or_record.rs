//! Whether the object around a list is a page of that list, or a record that the list belongs to.

use super::candidates::{Candidate, Rank};
use super::{Certainty, Finder};
use crate::decode::envelope::{Hint, belies, has_own_id, has_own_identity, has_title, is_page, speaks_of_no_rows};
use crate::decode::outline::{Object, Part};
use crate::model::value;
use crate::model::words::squash;
use crate::vocabulary::structure;

impl Finder<'_> {
    /// Whether everything around the list is an envelope, rather than a record that the list belongs to.
    pub(super) fn is_enveloped(&self, root: &Object, list: &Candidate) -> bool {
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

    pub(super) fn certainty(&self, list: &Candidate) -> Certainty {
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

    /// An empty list that is the rows although other lists have items, because those are no records and the page says so.
    pub(super) fn empty_rows<'a>(&self, lists: &'a [Candidate], best: &[&Candidate]) -> Option<&'a Candidate> {
        if best.iter().any(|list| !list.empty && (list.has_ids || list.rank >= Rank::WellKnown)) {
            return None;
        }
        let is_rows = |list: &&Candidate| {
            let is_named = self.is_plainly_rows(list);
            let is_likely = list.rank == Rank::WellKnown || structure::is_plural(list.name());
            list.empty
                && self.stands_like_rows(list)
                && (is_named
                    || is_likely && self.around(&list.place).any(|object| speaks_of_no_rows(object, list.name())))
        };
        lists
            .iter()
            .filter(is_rows)
            .max_by_key(|list| list.rank)
            .filter(|list| !self.around(&list.place).any(has_own_id))
    }

    pub(super) fn may_be_empty_rows(&self, list: &Candidate) -> bool {
        list.empty && self.may_be_rows(list)
    }

    /// Whether a list is named as rows are or holds records, in an object with no id or title to show that it is a record.
    fn may_be_rows(&self, list: &Candidate) -> bool {
        let is_record = |object: &Object| has_own_id(object) || has_title(object);
        (structure::is_plural(list.name()) || list.has_ids)
            && self.stands_like_rows(list)
            && !self.around(&list.place).any(is_record)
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

    /// Whether a list of objects stands where the rows of a page would: at the top, or inside wrappers.
    fn stands_like_rows(&self, list: &Candidate) -> bool {
        let wrappers = list.place.split_last().map_or(&[][..], |(_, wrappers)| wrappers);
        !self.xml
            && !matches!(list.rank, Rank::Aside | Rank::Scalars)
            && wrappers.iter().all(|name| structure::is_wrapper(name) || structure::holds_rows(name))
            && !self.around(&list.place).any(|object| self.is_asked_for(object))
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
}
