//! What the server counts in a page. With rows such as `$.orders[*].lines[*]`, that is the orders or the lines.
//!
//! It is taken to be the orders, by which no offset skips a row, unless page one has just one or page two starts among
//! the lines of page one.

use foldhash::HashSet;

use super::Rules;
use super::facts::Facts;
use super::pass::Pass;
use crate::decode::Mark;
use crate::model::{Counter, Result, Unit};

#[derive(Debug, Clone, Default)]
pub struct Counting {
    counts_inner_rows: bool,
    /// Some page has had more rows than items.
    is_nested: bool,
    inner_rows: u64,
    /// The columns that tell rows apart, once a page has had rows.
    key: Option<Vec<String>>,
}

impl Counting {
    pub fn of_inner_rows() -> Counting {
        Counting { counts_inner_rows: true, ..Counting::default() }
    }

    pub fn counts_inner_rows(&self) -> bool {
        self.counts_inner_rows
    }

    /// The rows so far, where it is the items around them that are counted.
    pub fn nested_rows(&self) -> Option<u64> {
        (self.is_nested && !self.counts_inner_rows).then_some(self.inner_rows)
    }

    pub fn has_ids(&self) -> bool {
        self.key.as_ref().is_some_and(|key| !key.is_empty())
    }

    pub fn see_first(&mut self, first: &Facts, rules: &Rules) {
        self.counts_inner_rows |= first.page.count == 1 && first.page.inner_count > 1 && rules.asked_size() != Some(1);
    }

    /// Whether page two shows that the pass's offsets count the inner rows after all.
    pub fn is_of_inner_rows(&self, pass: &Pass, first: &Facts, second: &Facts) -> Result<bool> {
        let is_plain_offset = matches!(pass.position.counter(), Some(Counter { unit: Unit::Rows, step: None, .. }));
        if !is_plain_offset || self.nested_rows().is_none() {
            return Ok(false);
        }
        let key = first.key(pass.rules(), true)?;
        let ids =
            |facts: &Facts| facts.page.marks(&key, true).map(|marks| Vec::from_iter(marks.iter().map(|it| it.id)));
        let (first_ids, second_ids) = (ids(first)?, ids(second)?);
        let are_distinct = first_ids.iter().collect::<HashSet<_>>().len() == first_ids.len();
        Ok(are_distinct && first_ids.get(first.page.count..).is_some_and(|rest| second_ids.starts_with(rest)))
    }

    /// Takes a page that is accepted, and gives its length as the server counts it.
    pub fn add(&mut self, facts: &Facts, rules: &Rules) -> u64 {
        let page = &facts.page;
        self.is_nested |= page.inner_count > page.count;
        self.inner_rows += page.inner_count as u64;
        let rows = if self.counts_inner_rows { page.inner_count } else { page.count } as u64;
        // CSV lines of empty cells count, but they may also be padding, of which a page has more than it has room for.
        let room = rules.asked_size().unwrap_or(u64::MAX).saturating_sub(rows);
        if rows == 0 { 0 } else { rows + room.min(page.empty_lines() as u64) }
    }

    pub fn marks(&mut self, facts: &Facts, rules: &Rules) -> Result<Vec<Mark>> {
        let key = match &self.key {
            _ if facts.count() == 0 => return Ok(Vec::new()),
            Some(key) => key,
            None => self.key.insert(facts.key(rules, self.counts_inner_rows)?),
        };
        facts.page.marks(key, self.counts_inner_rows)
    }
}
