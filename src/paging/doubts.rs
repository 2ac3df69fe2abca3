//! What page one of a request with no paging function suggests about further pages, and how strongly.

use super::facts::Facts;
use super::pass::Pass;
use super::signals::Signal;
use super::totals::LARGEST_TOTAL;
use super::{Rules, TotalRule};
use crate::model::value;
use crate::vocabulary::{Meaning, Trust};

/// The sizes at which servers cut a list when nothing has asked for a size.
const USUAL_SIZES: [u64; 13] = [10, 20, 25, 30, 50, 100, 200, 250, 500, 1000, 2000, 5000, 10_000];

pub fn is_usual_size(rows: u64) -> bool {
    USUAL_SIZES.contains(&rows)
}

#[derive(Debug, Clone)]
pub struct Doubts {
    /// The server's plain word that there is more. If nothing gets the rest, the request fails.
    pub certain: Option<String>,
    /// Fields that may mean the same. If nothing explains them, that is a warning.
    pub possible: Vec<Signal>,
    /// It has just as many rows as were asked for, or as servers usually send. That too is a warning.
    pub looks_capped: bool,
    pub ending: Ending,
}

/// How firmly the page says that it is all there is.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Ending {
    Silent,
    /// By a total or a flag that may be about this page alone. Guesses are tried, but their failure is no warning.
    Hinted,
    /// By an empty place for a pointer, against which only another pointer is tried.
    Said,
    /// By a flag whose meaning is certain.
    Sure,
}

impl Doubts {
    /// `pass` has taken the page.
    pub fn of(first: &Facts, pass: &Pass, rules: &Rules) -> Doubts {
        let (signals, count) = (&first.signals, pass.rows);
        let ending = match count {
            _ if signals.says_last() => Ending::Sure,
            _ if signals.has_empty_pointer() => Ending::Said,
            _ if signals.hints_at_end() || pass.totals.is_met(count) || pass.totals.pages() == Some(1) => {
                Ending::Hinted
            }
            _ => Ending::Silent,
        };
        let pointer = signals.pointer(Trust::Likely).filter(|_| ending < Ending::Said);
        let said = signals.says_more().or(pointer).map(Signal::promise);
        let certain = said.or_else(|| pass.totals.shortfall(pass.progress(count)));

        let may_be_total = |signal: &Signal| {
            let is_higher = value::count(&signal.value).is_some_and(|it| it > count && it < LARGEST_TOTAL);
            is_higher && matches!(rules.total, TotalRule::Found)
        };
        let is_possible = |signal: &&Signal| match signal.meaning {
            Meaning::More(trust) => trust > Trust::Likely,
            Meaning::Pointer(trust) => trust > Trust::Likely && signal.pointer().is_some() && count > 0,
            Meaning::Rows(trust) => trust > Trust::Likely && may_be_total(signal),
            Meaning::Pages(trust) => trust > Trust::Likely && value::count(&signal.value) > Some(1),
            _ => false,
        };
        let possible = signals.all().filter(is_possible).filter(|_| ending == Ending::Silent).cloned().collect();
        let is_stated_size =
            [rules.asked_size(), signals.echo(Meaning::Size).map(|(_, size)| size)].contains(&Some(count));
        let is_list = count > 0 && !first.page.is_one_object();
        Doubts { certain, possible, looks_capped: is_list && (is_usual_size(count) || is_stated_size), ending }
    }

    /// Whether a flag or a number suggests more, which says nothing of how to ask for it.
    pub fn has_sign_without_pointer(&self) -> bool {
        self.certain.is_some() || self.possible.iter().any(|signal| signal.pointer().is_none())
    }

    /// Whether the server has all but said that there is more, so that even rare ways to ask are worth a call.
    pub fn is_strong(&self) -> bool {
        self.certain.is_some() || self.possible.iter().any(|signal| signal.meaning == Meaning::Rows(Trust::Possible))
    }
}
