//! The rows that one pass has brought, by their marks: enough to tell a repeated page, and a list that has moved.
//!
//! A row that is inserted or moved ahead of the walk's position pushes another onto the next page, where it comes
//! twice. One that is deleted or moved away pulls another onto the page before, where it is missed. So a pass in which
//! an id comes twice, or the total changes, is held against a second pass.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashSet;
use foldhash::quality::FixedState;

use crate::decode::Mark;

/// How many rows are remembered of a walk by cursor, which is seldom a position in disguise.
const CURSOR_WINDOW: usize = 200_000;

/// A mark in twelve bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed(4))]
struct Entry {
    id: u64,
    content: u32,
}

/// Stands for the rows of one page, and for their ids alone.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Digest {
    pub rows: u64,
    pub ids: u64,
}

impl Digest {
    pub fn of(marks: &[Mark]) -> Digest {
        let ids: Vec<u64> = marks.iter().map(|mark| mark.id).collect();
        let rows: Vec<u64> = marks.iter().map(|mark| mark.content).collect();
        Digest { rows: FixedState::default().hash_one(rows), ids: FixedState::default().hash_one(ids) }
    }
}

/// The rows of a pass whose id has come on an earlier page.
#[derive(Debug, Clone, Copy, Default)]
pub struct Repeats {
    pub all: u64,
    pub unchanged: u64,
}

#[derive(Debug, Clone, Default)]
pub struct RowLog {
    /// In order once the pass is over.
    entries: Vec<Entry>,
    /// The last rows, in the order in which they came.
    recent: Vec<Mark>,
    /// Of each page that had rows.
    pages: Vec<Digest>,
    digests: HashSet<u64>,
    /// The id with which each page ended.
    page_ends: HashSet<u64>,
    /// One page has had an id twice, so ids tell nothing and whole rows are compared. Or it has had a whole row twice.
    ids_repeat_by_nature: bool,
    rows_repeat_by_nature: bool,
    /// The rows that shared their id with another on the same page.
    repeats_in_page: u64,
    repeats: Repeats,
    has_overlap: bool,
    /// Some row's id is not one more, or one less, than that of the row before.
    has_id_gap: bool,
    earlier: Option<Arc<RowLog>>,
    /// It does not read as the earlier pass did, other than by growing at its end.
    has_diverged: bool,
    /// It has a row, right after the end of one of the earlier pass's pages, that the earlier pass lacks.
    has_found_skipped_row: bool,
}

impl RowLog {
    /// The log of a pass that is held against the one before.
    pub fn after(earlier: Option<Arc<RowLog>>) -> RowLog {
        let ids_repeat_by_nature = earlier.as_ref().is_some_and(|earlier| earlier.ids_repeat_by_nature);
        RowLog { earlier, ids_repeat_by_nature, ..RowLog::default() }
    }

    pub fn is_second_look(&self) -> bool {
        self.earlier.is_some()
    }

    pub fn has_diverged(&self) -> bool {
        self.has_diverged
    }

    pub fn has_overlap(&self) -> bool {
        self.has_overlap
    }

    pub fn last_page(&self) -> Option<Digest> {
        self.pages.last().copied()
    }

    pub fn last_row(&self) -> Option<Mark> {
        self.recent.last().copied()
    }

    pub fn has_page(&self, digest: u64) -> bool {
        self.digests.contains(&digest)
    }

    /// How many of a page's first rows are the last ones that came. With `by_id` they may have changed meanwhile.
    pub fn overlap(&self, marks: &[Mark], by_id: bool) -> usize {
        // Ids that came twice in much of the earlier pass are the same things at other times, such as sensors.
        let ids_tell = !self.ids_repeat_by_nature && !self.earlier.as_ref().is_some_and(|it| it.is_mostly_repeats());
        let is_same = |a: &Mark, b: &Mark| if by_id && ids_tell { a.id == b.id } else { a == b };
        let Some(first) = marks.first() else { return 0 };
        let starts = (0..self.recent.len()).filter(|start| is_same(&self.recent[*start], first));
        let length = |start: usize| {
            let run = self.recent[start..].iter().zip(marks);
            run.clone().all(|(a, b)| is_same(a, b)).then(|| run.count())
        };
        // Natural repeats could make a long search of this, and a true overlap starts at the first of few.
        starts.take(8).find_map(length).unwrap_or(0)
    }

    /// Notes whether a page is the same as the earlier pass had in its place.
    pub fn compare(&mut self, digest: Digest) {
        let Some(earlier) = &self.earlier else { return };
        let index = self.pages.len();
        self.has_diverged |= index + 1 < earlier.pages.len() && earlier.pages[index] != digest;
    }

    /// Adds a page, less the `skip` rows that are dropped. With `is_windowed`, the oldest rows are forgotten.
    pub fn add(&mut self, marks: &[Mark], digest: Digest, skip: usize, is_windowed: bool) {
        if marks.is_empty() {
            return;
        }
        let kept = &marks[skip..];
        self.has_overlap |= skip == 0 && self.overlap(marks, false) > 0;
        self.look_for_skipped(kept);
        let ids = || self.recent.last().into_iter().chain(kept).map(|mark| mark.id);
        self.has_id_gap |= ids().zip(ids().skip(1)).any(|(before, after)| before.abs_diff(after) != 1);
        self.pages.push(digest);
        self.digests.extend([digest.rows, digest.ids]);
        self.recent.drain(..self.recent.len().saturating_sub(3 * marks.len() + 64));
        self.recent.extend(kept);
        self.page_ends.extend(marks.last().map(|mark| mark.id));

        let mut distinct = kept.to_vec();
        distinct.sort_unstable();
        let repeats_in_page = distinct.array_windows().filter(|[a, b]| a.id == b.id).count() as u64;
        distinct.dedup();
        self.repeats_in_page += repeats_in_page;
        self.ids_repeat_by_nature |= repeats_in_page > 0;
        self.rows_repeat_by_nature |= distinct.len() < kept.len();
        if is_windowed && self.entries.len() > CURSOR_WINDOW {
            self.entries.drain(..CURSOR_WINDOW / 2);
        }
        let entries: Vec<Entry> = distinct.iter().map(|mark| self.entry(mark)).collect();
        self.entries.extend(entries);
    }

    fn entry(&self, mark: &Mark) -> Entry {
        Entry { id: if self.ids_repeat_by_nature { mark.content } else { mark.id }, content: mark.content as u32 }
    }

    fn look_for_skipped(&mut self, marks: &[Mark]) {
        let Some(earlier) = &self.earlier else { return };
        let is_inner_end = |mark: &Mark| earlier.page_ends.contains(&mark.id) && earlier.last_row() != Some(*mark);
        let befores = self.recent.last().into_iter().chain(marks);
        let afters = marks.iter().skip(usize::from(self.recent.is_empty()));
        let is_skipped =
            |(before, after): (&Mark, &Mark)| is_inner_end(before) && !earlier.has_id(self.entry(after).id);
        self.has_found_skipped_row |= befores.zip(afters).any(is_skipped);
    }

    fn has_id(&self, id: u64) -> bool {
        self.entries.binary_search_by_key(&id, |entry| entry.id).is_ok()
    }

    fn is_mostly_repeats(&self) -> bool {
        self.repeats.all * 2 >= self.entries.len() as u64 && self.repeats.all > 8
    }

    /// Ends the pass, and counts what came twice.
    pub fn close(&mut self) -> Repeats {
        self.entries.sort_unstable();
        let count =
            |is_repeat: fn(&[Entry; 2]) -> bool| self.entries.array_windows().filter(|it| is_repeat(it)).count() as u64;
        if !self.rows_repeat_by_nature {
            self.repeats = Repeats { all: count(|[a, b]| a.id == b.id), unchanged: count(|[a, b]| a == b) };
        }
        self.repeats
    }

    /// How many of a closed pass's rows do not count towards a total.
    pub fn copies(&self, has_primary_key: bool) -> u64 {
        match has_primary_key {
            true => self.repeats.all + self.repeats_in_page,
            // Among so many rows with one id, two may have the same short hash by chance.
            false if self.is_mostly_repeats() => 0,
            false => self.repeats.unchanged,
        }
    }

    /// Whether a closed pass in which rows may have shifted is whole all the same, by the pass before it.
    pub fn is_borne_out(&self) -> bool {
        let Some(earlier) = &self.earlier else { return false };
        let has_all_rows = || earlier.entries.iter().all(|entry| self.entries.binary_search(entry).is_ok());
        let has_all_ids = || earlier.entries.iter().all(|entry| self.has_id(entry.id));
        match (self.repeats, self.has_diverged) {
            (Repeats { all: 0, .. }, _) => has_all_ids(),
            // Ids repeat by nature only if the rows that have them read the same twice.
            (Repeats { unchanged, .. }, false) => unchanged <= earlier.repeats.unchanged && has_all_rows(),
            (Repeats { unchanged, .. }, true) => unchanged == 0 && has_all_rows(),
        }
    }

    /// Whether this pass shows that the earlier one missed nothing between its pages, though the list changed.
    pub fn shows_no_gaps(&self) -> bool {
        self.earlier.is_some() && !self.has_found_skipped_row
    }

    /// Whether the ids count up or down by one, which leaves no room for a row that was missed.
    pub fn has_consecutive_ids(&self) -> bool {
        !self.has_id_gap
    }

    /// For the next pass to be held against.
    pub fn into_earlier(self) -> Arc<RowLog> {
        Arc::new(RowLog { earlier: None, ..self })
    }
}
