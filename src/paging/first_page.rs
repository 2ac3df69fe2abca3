//! Page one, as the answers to guesses are held against it.

use std::sync::Arc;

use foldhash::HashSet;
use serde_json::Value;

use super::Rules;
use super::facts::Facts;
use super::signals::Signal;
use crate::decode::Mark;
use crate::model::{Result, value};
use crate::vocabulary::Meaning;

pub struct FirstPage {
    pub facts: Arc<Facts>,
    key: Vec<String>,
    marks: Vec<Mark>,
    /// What tells its rows apart: their ids, or where those repeat, all that they hold.
    identity: fn(&Mark) -> u64,
    identities: HashSet<u64>,
}

impl FirstPage {
    pub fn new(facts: &Arc<Facts>, rules: &Rules) -> Result<FirstPage> {
        let key = facts.key(rules, false)?;
        let marks = facts.page.marks(&key, false)?;
        let has_distinct_ids = marks.iter().map(|mark| mark.id).collect::<HashSet<u64>>().len() == marks.len();
        let identity: fn(&Mark) -> u64 = if has_distinct_ids { |mark| mark.id } else { |mark| mark.content };
        Ok(FirstPage { facts: facts.clone(), identities: marks.iter().map(identity).collect(), key, marks, identity })
    }

    pub fn len(&self) -> usize {
        self.marks.len()
    }

    /// Whether no two of its rows are alike, so that a row which comes again is that same row.
    pub fn has_distinct_rows(&self) -> bool {
        self.identities.len() == self.marks.len()
    }

    /// The marks of another page's rows, by the same key.
    pub fn marks_of(&self, other: &Facts) -> Result<Vec<Mark>> {
        other.page.marks(&self.key, false)
    }

    /// How many of these rows it has.
    pub fn shared(&self, marks: &[Mark]) -> usize {
        marks.iter().filter(|mark| self.identities.contains(&(self.identity)(mark))).count()
    }

    /// Whether these are its rows in any order, though they may have changed.
    pub fn is_same(&self, marks: &[Mark]) -> bool {
        let identities: HashSet<u64> = marks.iter().map(self.identity).collect();
        !marks.is_empty() && marks.len() == self.len() && identities == self.identities
    }

    /// Whether these are its rows as they were.
    pub fn is_unchanged(&self, marks: &[Mark]) -> bool {
        self.marks == marks
    }

    /// Whether these have its ids in its order.
    pub fn has_ids_of(&self, marks: &[Mark]) -> bool {
        self.marks.iter().map(|mark| mark.id).eq(marks.iter().map(|mark| mark.id))
    }

    pub fn has_first_row_in(&self, marks: &[Mark]) -> bool {
        self.marks.first().is_some_and(|first| marks.contains(first))
    }

    /// Whether these start with its row at `index`.
    pub fn row_starts(&self, index: Option<usize>, marks: &[Mark]) -> bool {
        let row = index.and_then(|index| self.marks.get(index));
        row.zip(marks.first()).is_some_and(|(row, first)| (self.identity)(row) == (self.identity)(first))
    }

    /// A column's value in its first row.
    pub fn first_value(&self, column: &str) -> Option<Value> {
        value::column(&self.facts.page.first_row().ok()??, column).cloned()
    }

    /// Whether a pointer of its own is a value of its last row.
    pub fn is_keyset(&self, pointer: &Signal) -> bool {
        self.facts.is_in_last_row(&value::text(&pointer.value))
    }

    /// Where pages say how many rows are left, whether that has fallen by the rows of page two or is just as it was.
    /// This tells the effect of a guess even where page one differs at every reading.
    pub fn has_counted_down(&self, second: &Facts) -> Option<bool> {
        let signals = &self.facts.signals;
        let mut left = signals.all().filter(|signal| matches!(signal.meaning, Meaning::More(_)) && second.count() > 1);
        let (field, before) = left.find_map(|signal| Some((&signal.field, signal.value.as_u64()?)))?;
        match before.checked_sub(second.signals.get(field)?.value.as_u64()?)? {
            // A number that is not about the rows stands still too, so this counts only beside a keyset.
            0 if before > 1 && signals.pointers().iter().any(|pointer| self.is_keyset(pointer)) => Some(false),
            fall => (fall == second.count()).then_some(true),
        }
    }
}
