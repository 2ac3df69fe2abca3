//! Every number that the pages of one pass have stated, and what those say about the rows that came.
//!
//! A name may make a number the total. So may the way it behaves: one that the rows of several pages come to.

use super::facts::Facts;
use super::signals::Field;
use super::{Rules, TotalRule, doubts};
use crate::model::{Error, Result, value};
use crate::vocabulary::{Meaning, Trust};

/// No list is that long, so a larger number is a time or an id.
pub const LARGEST_TOTAL: u64 = 1_000_000_000;

/// How the rows so far stand against the totals.
#[derive(Debug, Clone, PartialEq)]
pub enum Reach {
    Unknown,
    /// What the server said.
    Short(String),
    /// A number that may be a total is higher.
    MayBeShort,
    /// A total equals page one, so it may count only that.
    OnlyThisPage,
    Reached,
}

/// The rows and pages that have come, with those before a counter's start.
#[derive(Debug, Clone, Copy)]
pub struct Progress {
    pub rows: u64,
    pub pages: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Totals {
    figures: Vec<Figure>,
    pages_seen: u64,
    first_is_foreign: bool,
}

/// One field's numbers.
#[derive(Debug, Clone)]
struct Figure {
    /// `None` for the `total` setting.
    field: Option<Field>,
    meaning: Meaning,
    first: u64,
    lowest: u64,
    highest: u64,
    times_seen: u64,
    /// It was more than the rows so far when it first came, unlike a number that says where a page ends.
    was_ahead: bool,
    /// On every page it has been the length of that page.
    counts_page: bool,
    /// On every page it has been what was left, that page included.
    counts_rest: bool,
}

impl Figure {
    fn new(field: Option<Field>, meaning: Meaning, number: u64, was_ahead: bool) -> Figure {
        let (first, lowest, highest) = (number, number, number);
        Figure {
            field,
            meaning,
            first,
            lowest,
            highest,
            times_seen: 0,
            was_ahead,
            counts_page: true,
            counts_rest: true,
        }
    }

    fn range(&self) -> (u64, u64) {
        if self.counts_rest { (self.first, self.first) } else { (self.lowest, self.highest) }
    }

    fn has_changed(&self) -> bool {
        self.range().0 != self.range().1
    }

    fn is_met_by(&self, rows: u64) -> bool {
        rows == self.range().0 || rows == self.range().1
    }

    fn who(&self) -> String {
        self.field.as_ref().map_or("the `total` setting".into(), Field::to_string)
    }
}

impl Totals {
    /// `expected` is a total that came from another request.
    pub fn new(expected: Option<u64>) -> Totals {
        let figure =
            |total| Figure { counts_page: false, ..Figure::new(None, Meaning::Rows(Trust::Sure), total, true) };
        Totals { figures: expected.map(figure).into_iter().collect(), ..Totals::default() }
    }

    /// Takes the numbers of a page of `count` rows, which came after `before` others.
    pub fn see(&mut self, rules: &Rules, facts: &Facts, before: u64, count: u64) -> Result<()> {
        let is_first = self.pages_seen == 0;
        self.first_is_foreign |= is_first && facts.is_foreign;
        let mut numbers = Vec::new();
        match (&rules.total, facts.stated_total) {
            (TotalRule::Found, _) => numbers.extend(
                facts
                    .signals
                    .all()
                    .filter_map(|signal| Some((Some(&signal.field), signal.meaning, value::count(&signal.value)?))),
            ),
            (TotalRule::At(_), Some(total)) => numbers.push((None, Meaning::Rows(Trust::Sure), total)),
            (TotalRule::At(path), None) if is_first && count > 0 => {
                return Err(Error::new(format!("there is no count at `{path}`, the `total` setting"))
                    .fix("see the response with `postrider preview --raw`, and correct the path"));
            }
            _ => {}
        }
        // Past the end, a total that is counted along with the rows is 0.
        for (field, meaning, number) in numbers.into_iter().filter(|(.., number)| is_first || *number > 0) {
            let index = self.figures.iter().position(|figure| figure.field.as_ref() == field).unwrap_or_else(|| {
                self.figures.push(Figure::new(field.cloned(), meaning, number, number > before + count));
                self.figures.len() - 1
            });
            let figure = &mut self.figures[index];
            // A page that was sent no credentials may see less of the list, so it cannot lower a total.
            if facts.is_foreign && !self.first_is_foreign && number < figure.lowest {
                continue;
            }
            figure.counts_page &= number == count;
            figure.counts_rest &= number.checked_add(before) == Some(figure.first);
            (figure.lowest, figure.highest) = (figure.lowest.min(number), figure.highest.max(number));
            figure.times_seen += 1;
        }
        self.pages_seen += 1;
        Ok(())
    }

    /// The totals of rows that a name vouches for. Where one is certain, those that are only likely have no say.
    fn stated(&self) -> impl Iterator<Item = &Figure> + Clone {
        let is_total = |figure: &Figure, trust| {
            figure.meaning == Meaning::Rows(trust) && !(figure.counts_page && figure.times_seen > 1)
        };
        let has_sure = self.figures.iter().any(|figure| is_total(figure, Trust::Sure));
        self.figures.iter().filter(move |figure| is_total(figure, if has_sure { Trust::Sure } else { Trust::Likely }))
    }

    /// The numbers that no name vouches for, and that do not merely follow the pages.
    fn unnamed(&self) -> impl Iterator<Item = &Figure> {
        let is_named =
            |figure: &Figure| matches!(figure.meaning, Meaning::Pages(_) | Meaning::Size | Meaning::Pointer(_));
        self.figures
            .iter()
            .filter(move |figure| figure.was_ahead && figure.highest < LARGEST_TOTAL && !is_named(figure))
    }

    fn page_totals(&self, trust: Trust) -> impl Iterator<Item = &Figure> {
        // `pageCount` is sometimes the count of this page's rows.
        let counts_rows = |figure: &Figure| figure.counts_page && figure.who().to_lowercase().contains("count");
        self.figures
            .iter()
            .filter(move |it| matches!(it.meaning, Meaning::Pages(own) if own <= trust) && !counts_rows(it))
    }

    /// The number of rows that the server says there are.
    pub fn rows(&self) -> Option<u64> {
        let sure = self.stated().filter(|figure| figure.meaning == Meaning::Rows(Trust::Sure));
        sure.map(|figure| figure.range().1).max()
    }

    pub fn pages(&self) -> Option<u64> {
        self.page_totals(Trust::Sure).map(|figure| figure.range().1).max()
    }

    pub fn reach(&self, progress: Progress) -> Reach {
        let is_only_this_page = || self.stated().any(|figure| figure.counts_page && figure.first > 0);
        let is_changing = self.stated().any(Figure::has_changed);
        match self.shortfall(progress) {
            _ if self.pages() == Some(progress.pages) => Reach::Reached,
            Some(said) => Reach::Short(said),
            None if self.pages_seen == 1 && is_only_this_page() => Reach::OnlyThisPage,
            None if self.rows() == Some(progress.rows) && !is_changing => Reach::Reached,
            None if self.unnamed().any(|it| it.meaning != Meaning::Other && it.range().0 > progress.rows) => {
                Reach::MayBeShort
            }
            None => Reach::Unknown,
        }
    }

    /// What the server said, if it has more than this. Rows may be deleted during a walk, so the lowest figure counts.
    pub fn shortfall(&self, Progress { rows, pages }: Progress) -> Option<String> {
        let by_rows = self.stated().min_by_key(|figure| figure.range().0);
        match (by_rows, self.page_totals(Trust::Likely).min_by_key(|figure| figure.lowest)) {
            (Some(total), _) if rows < total.range().0 => {
                Some(format!("{} says that there are {} rows, but {rows} came", total.who(), total.range().0))
            }
            (Some(total), _) if !total.counts_page => None,
            (_, Some(total)) if pages < total.lowest => {
                Some(format!("{} says that there are {} pages, but {pages} came", total.who(), total.lowest))
            }
            _ => None,
        }
    }

    /// The totals that these rows come to: one with a name, or over several pages any number.
    fn met_by(&self, rows: u64) -> impl Iterator<Item = &Figure> {
        let stated = self.stated().filter(move |figure| (figure.range().0..=figure.range().1).contains(&rows));
        stated.chain(self.unnamed().filter(move |figure| self.pages_seen > 1 && figure.is_met_by(rows)))
    }

    pub fn is_met(&self, rows: u64) -> bool {
        self.met_by(rows).next().is_some()
    }

    /// Whether a total has changed during a pass that brought so many rows.
    pub fn has_changed(&self, rows: u64) -> bool {
        // Rows that shifted are missed or come twice, so an unnamed total is only nearly met.
        let is_near = |figure: &&Figure| {
            let (lowest, highest) = figure.range();
            figure.meaning != Meaning::Other && (lowest..=highest).contains(&rows) && highest - lowest <= highest / 2
        };
        self.stated().chain(self.met_by(rows)).chain(self.unnamed().filter(is_near)).any(Figure::has_changed)
    }

    /// Whether a number that may be a total is so little above these rows that a delete could explain it.
    pub fn is_nearly_met(&self, rows: u64) -> bool {
        let is_near =
            |figure: &Figure| (rows + 1..=rows + 3).contains(&figure.lowest) && figure.meaning != Meaning::Other;
        !self.is_met(rows) && self.stated().chain(self.unnamed()).any(is_near)
    }

    /// A number that is named like a total and is still higher than the rows, as its field and its value.
    pub fn unexplained(&self, rows: u64) -> Option<(String, u64)> {
        let is_page_size = |figure: &Figure| {
            figure.field.as_ref().is_some_and(|it| it.name() == "size") && doubts::is_usual_size(figure.first)
        };
        let is_higher = |figure: &&Figure| {
            figure.meaning == Meaning::Rows(Trust::Possible) && figure.range().0 > rows && !is_page_size(figure)
        };
        let figure = self.unnamed().find(is_higher).filter(|_| !self.is_met(rows))?;
        Some((figure.who(), figure.range().0))
    }
}
