//! Finds a list inside a row that says it has more items than it holds, as `{"data": […], "has_more": true}` does.

use std::sync::Arc;

use foldhash::HashMap;
use serde_json::Value;

use super::rows::Rows;
use super::tape::Node;
use crate::model::{Error, Result, value};
use crate::vocabulary::{Meaning, Name, Trust, structure, values};

/// Remembers which names could be such a sign, because every row is looked at and most names cannot.
#[derive(Default)]
pub struct CutLists {
    possible_signs: HashMap<Arc<str>, bool>,
}

impl CutLists {
    /// Whether a member of this name could say that the list beside it, named `list`, is cut.
    pub fn may_be_sign(name: &str, list: &str) -> bool {
        let samples = [Value::Bool(true), Value::Bool(false), "c1".into(), 2.into()];
        let is_sign = |value| {
            let meaning = Name::new(name, "", list).meaning(value);
            matches!(meaning, Meaning::More(Trust::Sure | Trust::Likely))
                || matches!(meaning, Meaning::Pointer(Trust::Sure) | Meaning::Rows(Trust::Sure))
        };
        samples.iter().any(is_sign) || structure::is_container(name) || structure::counts_matches_or_sent(name)
    }

    /// In a record, a sign is about a list only if it names that list or counts what was sent.
    pub fn may_be_sign_in_record(name: &str, list: &str) -> bool {
        names_list(&Name::alone(name), list) || structure::counts_matches_or_sent(name)
    }

    pub fn refusal(list: &str) -> Error {
        Error::new(format!("the list `{list}` in a row says that it has more items than came with it"))
            .fix("fetch that list with a request of its own, which links to this one")
    }

    /// The names that lead to the first list on the way through `names` that is cut. An `is_item` has been taken from
    /// a list that paging looks after, and otherwise the first list on the way is that one.
    pub(super) fn find(&mut self, node: Node, names: &[String], is_item: bool) -> Option<String> {
        let (name, rest) = names.split_first()?;
        let (_, child) = node.members().find(|(key, _)| **node.tape.name(*key) == **name)?;
        let is_list = child.kind().is_list();
        if is_item && is_list && self.says_cut(node, name, child.items().count()) {
            return Some(name.clone());
        }
        let inner = child.items().find_map(|item| self.find(item, rest, is_item || is_list))?;
        Some(format!("{name}.{inner}"))
    }

    fn says_cut(&mut self, holder: Node, list: &str, length: usize) -> bool {
        let mut meanings = Vec::new();
        for (key, member) in holder.members() {
            let name = holder.tape.name(key);
            let is_possible = match self.possible_signs.get(name) {
                Some(is_possible) => *is_possible,
                None => *self.possible_signs.entry(name.clone()).or_insert(CutLists::may_be_sign(name, list)),
            };
            if is_possible && !member.kind().is_list() {
                read(name, "", &member.to_value(true), (list, length), &mut meanings);
            }
        }
        // A count of those that were sent shows that a higher count beside it is of the whole list.
        let tallies = || meanings.iter().filter_map(|sign| sign.tally);
        if tallies().any(|it| it == length as u64) && tallies().any(|it| it > length as u64) {
            return true;
        }
        if !meanings.iter().any(|sign| sign.says_more) || meanings.iter().any(|sign| sign.says_last) {
            return false;
        }
        let others = || holder.members().map(|(key, _)| &**holder.tape.name(key)).filter(|name| *name != list);
        // In a record, a `total` or a `next` is the record's own, and so is a `total` that is alone beside a list.
        let only_wraps = others().all(structure::is_metadata);
        let counters = others().filter(|name| structure::counts(name)).count();
        let is_believed = |sign: &Sign| sign.names_list || only_wraps && (!sign.may_be_price || counters > 1);
        meanings.iter().any(|sign| sign.says_more && is_believed(sign))
    }
}

struct Sign {
    says_more: bool,
    says_last: bool,
    /// Its name has that of the list in it, as `lines@odata.nextLink` has.
    names_list: bool,
    may_be_price: bool,
    /// Its number, if that counts the items that there are, or that were sent.
    tally: Option<u64>,
}

fn read(written: &str, parent: &str, value: &Value, (list, length): (&str, usize), signs: &mut Vec<Sign>) {
    if let Value::Object(members) = value {
        return members.iter().for_each(|(name, value)| read(name, written, value, (list, length), signs));
    }
    let name = Name::new(written, parent, list);
    let meaning = name.meaning(value);
    let says_more = match meaning {
        Meaning::More(trust) => trust <= Trust::Likely,
        Meaning::Pointer(Trust::Sure) => !values::is_blank(value) && !values::is_end_mark(value),
        Meaning::Rows(Trust::Sure) => value::count(value) > Some(length as u64),
        _ => false,
    };
    let may_be_price = matches!(meaning, Meaning::Rows(_)) && !name.squashed().contains("count");
    let names_list = names_list(&name, list) && !may_be_price;
    let tally = value::count(value).filter(|_| structure::counts_matches_or_sent(written));
    signs.push(Sign { tally, says_more, says_last: meaning == Meaning::Last(Trust::Sure), names_list, may_be_price });
}

fn names_list(name: &Name, list: &str) -> bool {
    name.squashed().contains(list.to_lowercase().trim_end_matches('s'))
}

impl Rows {
    /// Those of the lists inside the rows, each given by the names that lead to it, that are cut in some row.
    pub fn cut_lists(&self, lists: &[Vec<String>]) -> Result<Vec<String>> {
        let mut finders: Vec<CutLists> = lists.iter().map(|_| CutLists::default()).collect();
        let mut found = vec![None; lists.len()];
        self.visit(|row| {
            for ((found, finder), names) in found.iter_mut().zip(&mut finders).zip(lists) {
                *found = found.take().or_else(|| finder.find(row, names, true));
            }
        })?;
        Ok(found.into_iter().flatten().collect())
    }
}
