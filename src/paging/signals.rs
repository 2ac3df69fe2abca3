//! What a page says beside its rows, in its headers and its envelope. Nothing is dropped: a field that is not
//! understood is a signal too, with little trust.

use std::fmt;

use serde_json::Value;

use crate::model::{Locator, Path, value, words};
use crate::vocabulary::{Meaning, Trust, values};

#[derive(Debug, Default)]
pub struct Signals {
    pub all: Vec<Signal>,
    /// A field or a header that says the answer has failed, or lacks a part.
    pub failure: Option<Signal>,
}

#[derive(Debug, Clone)]
pub struct Signal {
    pub field: Field,
    pub value: Value,
    pub meaning: Meaning,
    /// A pointer that is a URL, and not a cursor.
    pub is_link: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Field {
    Header(String),
    /// The names that lead to it from the root.
    Member(Vec<String>),
    /// The same from the first item of `[{facts}, [rows]]`.
    Fact(Vec<String>),
}

impl Field {
    pub fn name(&self) -> &str {
        match self {
            Field::Header(name) => name.strip_prefix("x-").unwrap_or(name),
            Field::Member(names) | Field::Fact(names) => names.last().map_or("", String::as_str),
        }
    }

    pub fn locator(&self) -> Option<Locator> {
        let path = match self {
            Field::Header(name) => return Some(Locator::Header(name.clone())),
            Field::Member(names) => Path::from_names(names),
            Field::Fact(names) => {
                Path::from_names(names).and_then(|it| Path::parse(&it.as_str().replacen('$', "$[0]", 1)))
            }
        };
        path.ok().map(Locator::Body)
    }
}

impl fmt::Display for Field {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Field::Header(name) => write!(out, "the header `{name}`"),
            Field::Member(names) | Field::Fact(names) => write!(out, "`{}`", names.join(".")),
        }
    }
}

impl Signal {
    /// The trust in a pointer that leads somewhere.
    pub fn pointer(&self) -> Option<Trust> {
        let leads_on = !values::is_blank(&self.value) && !values::is_end_mark(&self.value);
        if let Meaning::Pointer(trust) = self.meaning { leads_on.then_some(trust) } else { None }
    }

    /// The field and the start of its value, unless its name suggests a credential.
    pub fn quoted(&self) -> String {
        if words::is_credential(self.field.name()) {
            return self.field.to_string();
        }
        let most = if self.pointer().is_some() { 40 } else { 200 };
        format!("{} ({})", self.field, words::shortened(&value::text(&self.value), most))
    }

    /// What it says, if it is a flag or a pointer.
    pub fn promise(&self) -> String {
        match (self.meaning, &self.value) {
            (Meaning::Pointer(_), _) => format!("{} points to another page", self.field),
            (_, Value::String(_)) => format!("{} says that there are more rows", self.quoted()),
            _ => format!("{} says that there are more rows", self.field),
        }
    }
}

impl Signals {
    /// The same, where the fields at these places are known to be something else than what they might have been.
    pub fn without_guesses_at(mut self, places: &[Locator]) -> Signals {
        for signal in
            self.all.iter_mut().filter(|signal| !places.is_empty() && signal.meaning.trust() > Some(Trust::Likely))
        {
            if signal.field.locator().is_some_and(|place| places.contains(&place)) {
                signal.meaning = Meaning::Other;
            }
        }
        self
    }

    pub fn all(&self) -> impl Iterator<Item = &Signal> + Clone {
        self.all.iter()
    }

    pub fn get(&self, field: &Field) -> Option<&Signal> {
        self.all().find(|signal| signal.field == *field)
    }

    /// A flag that plainly says that there are more rows.
    pub fn says_more(&self) -> Option<&Signal> {
        self.all().find(|signal| matches!(signal.meaning, Meaning::More(trust) if trust <= Trust::Likely))
    }

    /// Whether a flag whose meaning is certain says that this is the last page, and no other says otherwise.
    pub fn says_last(&self) -> bool {
        self.all().any(|signal| signal.meaning == Meaning::Last(Trust::Sure)) && self.says_more().is_none()
    }

    /// Whether the place for a pointer to the next page is there, and empty.
    pub fn has_empty_pointer(&self) -> bool {
        let is_empty = |signal: &Signal| signal.meaning == Meaning::Pointer(Trust::Sure) && signal.pointer().is_none();
        self.all().any(is_empty) && self.pointer(Trust::Sure).is_none()
    }

    /// Whether anything says that there is no more, however little that weighs against a sign that there is.
    pub fn hints_at_end(&self) -> bool {
        self.all().any(|signal| matches!(signal.meaning, Meaning::Last(_))) || self.has_empty_pointer()
    }

    /// The pointers that lead somewhere, the most trusted first, and links before cursors.
    pub fn pointers(&self) -> Vec<&Signal> {
        let mut pointers: Vec<&Signal> = self.all().filter(|signal| signal.pointer().is_some()).collect();
        pointers.sort_by_key(|signal| (signal.pointer(), !signal.is_link));
        pointers
    }

    /// The first of them, if it has at least this much trust.
    pub fn pointer(&self, least: Trust) -> Option<&Signal> {
        self.pointers().first().copied().filter(|signal| signal.pointer() <= Some(least))
    }

    /// The server's echo of where this page is, or how large.
    pub fn echo(&self, meaning: Meaning) -> Option<(&Signal, u64)> {
        self.all().filter(|signal| signal.meaning == meaning).find_map(|it| Some((it, value::count(&it.value)?)))
    }
}
