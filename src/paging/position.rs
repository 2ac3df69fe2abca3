//! How far a walk has come, and so what its next call is.

use serde_json::Value;

use super::facts::Facts;
use super::strategy::Strategy;
use super::{PageAddress, Rules};
use crate::model::{Counter, Paging, Result, Unit, value};
use crate::vocabulary::{Trust, parameters, values};

#[derive(Debug, Clone)]
pub struct Position {
    /// Set where the way to ask was guessed. Its function is then the only one.
    pub strategy: Option<Strategy>,
    functions: Vec<Paging>,
    /// The function that decides the end. Any others move along with it.
    leader: usize,
    pages: u64,
    /// The next offset, less the counter's start, and the step that is expected after it.
    skipped: u64,
    stride: Option<u64>,
    /// What the page before gave each function that is not a counter.
    carried: Vec<Option<Value>>,
    repeat: u64,
}

/// What a page gives the leading function for the next call.
#[derive(Debug, Clone, PartialEq)]
pub enum Pointer {
    New(Value),
    /// The very one that was sent for this page.
    Same,
    /// Its place is there, and empty.
    Empty,
    Absent,
}

impl Position {
    pub fn new(rules: &Rules, strategy: Option<Strategy>) -> Position {
        let functions = strategy.as_ref().map_or_else(|| rules.functions.clone(), |it| vec![it.paging.clone()]);
        let rank = |index: &usize| match functions[*index] {
            Paging::NextUrl(_) => 0,
            Paging::Cursor { .. } => 1,
            Paging::LastRow(_) => 2,
            Paging::Count(_) => 3,
        };
        let (leader, carried) = ((0..functions.len()).min_by_key(rank).unwrap_or(0), vec![None; functions.len()]);
        Position { strategy, functions, leader, pages: 0, skipped: 0, stride: None, carried, repeat: 0 }
    }

    pub fn leader(&self) -> Option<&Paging> {
        self.functions.get(self.leader)
    }

    pub fn counter(&self) -> Option<&Counter> {
        if let Paging::Count(counter) = self.leader()? { Some(counter) } else { None }
    }

    /// Whether every page gives a next call, the last too.
    pub fn has_next_on_every_page(&self) -> bool {
        matches!(self.leader(), Some(Paging::Count(_) | Paging::LastRow(_) | Paging::Cursor { add: Some(_), .. }))
    }

    /// Whether the user's step is longer than a page.
    pub fn takes_a_sample(&self) -> bool {
        self.counter().is_some_and(|counter| counter.step.is_some_and(|step| step > counter.size.unwrap_or(step)))
    }

    pub fn is_by_offset(&self) -> bool {
        self.counter().is_some_and(|counter| counter.unit == Unit::Rows)
    }

    pub fn is_page_zero(&self, pages: u64) -> bool {
        self.pages == pages && self.counter().is_some_and(|counter| counter.unit == Unit::Pages && counter.start == 0)
    }

    /// The rows that offsets have stepped over.
    pub fn skipped(&self) -> u64 {
        self.skipped
    }

    /// Whether the next call is the same as the last, because the cursor has not changed.
    pub fn is_repeating(&self) -> bool {
        self.repeat > 0
    }

    /// The page that is `ahead` after the next one. Only counters can see past the next.
    pub fn address(&self, ahead: u64) -> PageAddress {
        let mut address = PageAddress::default();
        for (paging, carried) in self.functions.iter().zip(&self.carried) {
            address.values.push(match paging {
                Paging::Count(counter) => Some(self.count(counter, ahead).into()),
                Paging::NextUrl(_) => {
                    address.url = carried.as_ref().map(value::text);
                    None
                }
                _ => carried.clone(),
            });
        }
        if let Some(strategy) = &self.strategy {
            address.parameter = address.values.pop().flatten().and_then(|value| strategy.address(&value).parameter);
        }
        PageAddress { repeat: self.repeat, ..address }
    }

    /// The page that starts one row before the next.
    pub fn one_row_back(&self) -> PageAddress {
        Position { skipped: self.skipped.saturating_sub(1), ..self.clone() }.address(0)
    }

    fn count(&self, counter: &Counter, ahead: u64) -> u64 {
        let stride = counter.step.or(self.stride).or(counter.size).unwrap_or(0);
        counter.start.saturating_add(match counter.unit {
            Unit::Pages => self.pages.saturating_add(ahead),
            Unit::Rows => self.skipped.saturating_add(ahead.saturating_mul(stride)),
        })
    }

    /// For a server that has taken page 0 for page 1.
    pub fn count_from_one(&mut self) {
        if let Some(Paging::Count(counter)) = self.functions.get_mut(self.leader) {
            counter.start = 1;
        }
        self.strategy = self.strategy.as_ref().map(|strategy| strategy.starting_at(1));
    }

    pub fn pointer(&self, facts: &Facts) -> Result<Pointer> {
        Ok(match self.found(self.leader, facts)? {
            None => Pointer::Absent,
            Some(value) if values::is_blank(&value) => Pointer::Empty,
            Some(value) if self.carried.get(self.leader) == Some(&Some(value.clone())) => Pointer::Same,
            Some(value) => Pointer::New(value),
        })
    }

    /// The number that comes next, if the last pointer was only the number of a page or of `rows_before` rows.
    pub fn counted_on(&self, rows_before: u64, rows: u64) -> Option<Value> {
        let is_cursor = matches!(self.leader()?, Paging::Cursor { add: None, .. });
        let sent = value::count(self.carried.get(self.leader)?.as_ref()?).filter(|_| is_cursor)?;
        match sent {
            _ if (rows_before..=rows_before + 1).contains(&sent) && rows > 1 => Some((sent + rows).into()),
            _ if (self.pages..=self.pages + 1).contains(&sent) => Some((sent + 1).into()),
            _ => None,
        }
    }

    /// Moves past a page. An offset steps by `rows`, and `pointer` stands in for one that the page lacks.
    pub fn advance(&mut self, facts: &Facts, rows: u64, pointer: Option<Value>) -> Result<()> {
        let found = (0..self.functions.len()).map(|index| self.found(index, facts));
        let mut carried: Vec<_> =
            found.map(|found| Ok(found?.filter(|it| !values::is_blank(it)))).collect::<Result<_>>()?;
        if let Some(own) = carried.get_mut(self.leader).filter(|own| own.is_none()) {
            *own = pointer;
        }
        let own_step = |paging: &Paging| if let Paging::Count(counter) = paging { counter.step } else { None };
        let step = self.functions.iter().find_map(own_step).or_else(|| self.told_step(facts)).unwrap_or(rows);
        let has_counter = self.functions.iter().any(|paging| matches!(paging, Paging::Count(_)));
        self.repeat = if carried == self.carried && !has_counter { self.repeat + 1 } else { 0 };
        (self.pages, self.carried) = (self.pages + 1, carried);
        (self.skipped, self.stride) = (self.skipped.saturating_add(step), Some(step));
        Ok(())
    }

    /// The step to the offset in the server's own next link, which counts the rows that it hides too.
    fn told_step(&self, facts: &Facts) -> Option<u64> {
        let counter = self.counter().filter(|counter| counter.unit == Unit::Rows)?;
        let link = facts.signals.pointer(Trust::Sure).filter(|pointer| pointer.is_link)?;
        let next = facts.url.join(link.value.as_str()?).ok()?;
        let sent = self.count(counter, 0);
        let is_offset = |name: &str| {
            let is_sent = facts.url.query_pairs().any(|(key, value)| key == name && value.parse() == Ok(sent));
            parameters::role(name) == Some(parameters::Role::Offset) && (is_sent || self.pages == 0)
        };
        let told: u64 = next.query_pairs().find(|(name, _)| is_offset(name))?.1.parse().ok()?;
        told.checked_sub(sent).filter(|step| *step > 0)
    }

    /// What a page holds for one function. It is blank where the place for it is empty.
    fn found(&self, index: usize, facts: &Facts) -> Result<Option<Value>> {
        let held = match self.strategy.as_ref().and_then(|strategy| strategy.field.as_ref()) {
            // A link may move from one field to another, and a word such as `end` may stand in a cursor's place.
            Some(field) => {
                let is_link = matches!(self.leader(), Some(Paging::NextUrl(_)));
                let any_link = || facts.signals.pointer(Trust::Sure).filter(|other| is_link && other.is_link);
                let signal = facts.signals.get(field).filter(|it| !values::is_blank(&it.value)).or_else(any_link);
                let value = signal.or(facts.signals.get(field)).map(|signal| signal.value.clone());
                value.map(|value| if values::is_end_mark(&value) { Value::Null } else { value })
            }
            None => facts.pointers.get(index).cloned().flatten(),
        };
        Ok(match self.functions.get(index) {
            None | Some(Paging::Count(_)) => None,
            Some(Paging::NextUrl(_)) => held.map(url_in),
            Some(Paging::Cursor { add: None, .. }) => held,
            Some(Paging::Cursor { add: Some(add), .. }) => {
                let number = held.and_then(|page| value::text(&page).trim().parse::<i64>().ok());
                number.and_then(|page| page.checked_add(*add)).map(Value::from)
            }
            Some(Paging::LastRow(column)) => {
                facts.page.last_row()?.and_then(|row| value::column(&row, column).cloned())
            }
        })
    }
}

/// The URL in a link, which may be an object, or a list of links of which one is the next.
fn url_in(link: Value) -> Value {
    let url = match &link {
        Value::Array(links) if links.iter().all(Value::is_object) => links.iter().find_map(values::next_link),
        Value::Object(members) if members.contains_key("rel") => values::next_link(&link),
        Value::Object(members) => members.get("href").or(members.get("url")).and_then(Value::as_str),
        Value::String(url) => Some(url.as_str()),
        _ => return link,
    };
    // HAL links may be URI templates, whose optional parameters we leave out.
    let template = url.filter(|url| url.ends_with('}')).and_then(|url| url.find("{?").or(url.find("{&")));
    url.map(|url| &url[..template.unwrap_or(url.len())]).into()
}
