//! A first page or offset that the request has written in it, as a parameter or inside the text of one.

use std::sync::LazyLock;

use regex::Regex;

use super::facts::Facts;
use super::guess::{Basis, Guess, Proof, by_keyset, is_allowed};
use super::strategy::Strategy;
use super::{OwnParameter, Rules};
use crate::model::{Unit, words};
use crate::vocabulary::parameters::{self, Role};

/// The counter that the request is known to walk by before any response has come.
pub fn strategy(rules: &Rules) -> Option<Strategy> {
    let own = literals(rules).into_iter().next().filter(|_| rules.functions.is_empty())?;
    is_allowed(rules, &own.strategy).then_some(own.strategy)
}

/// Each literal first page or offset among the request's own parameters.
pub fn literals(rules: &Rules) -> Vec<Guess> {
    let size = rules.own_size().map(|(_, size)| size);
    let literal = |own: &OwnParameter| {
        let start = own.number().filter(|start| *start <= 1)?;
        let (unit, proof) = match parameters::role(&own.name)? {
            Role::Page => (Unit::Pages, Proof::None),
            Role::Vague if own.name == "p" => (size.map(|_| Unit::Pages)?, Proof::None),
            Role::Offset if start == 0 => (Unit::Rows, Proof::None),
            // An `offset` of 1 may be a page number, and a `from` a time.
            Role::Offset => (Unit::Rows, Proof::Overlap),
            Role::Vague => (size.map(|_| Unit::Rows)?, Proof::Overlap),
            Role::Size | Role::Cursor => return None,
        };
        Some(Guess::new(Strategy::counting(unit, size, start, &own.name), proof, Basis::Named))
    };
    let in_text = |own: &OwnParameter| in_text(own, own.value.as_deref().filter(|_| !own.disabled)?);
    rules.own.iter().filter_map(literal).chain(rules.own.iter().filter_map(in_text)).collect()
}

/// The same with the values that were really sent, and what else an offset of the request's own may turn out to be.
pub fn guesses(rules: &Rules, first: &Facts) -> Vec<Guess> {
    let mut guesses = literals(rules);
    let varying = rules.own.iter().filter(|own| own.value.is_none());
    guesses.extend(varying.filter_map(|own| in_text(own, &sent(first, &own.name)?)));
    for own in rules.own.iter().filter(|own| parameters::role(&own.name) == Some(Role::Offset)) {
        match own.number() {
            Some(1) => guesses.push(Guess::new(
                Strategy::counting(Unit::Pages, None, 1, &own.name),
                Proof::FirstPage,
                Basis::Usual,
            )),
            Some(0) => guesses.extend(by_keyset(first, &own.name)),
            _ => {}
        }
    }
    guesses
}

pub fn sent(first: &Facts, name: &str) -> Option<String> {
    first.url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into())
}

/// A counter inside a parameter that holds a query: `select … STARTPOSITION 1`, `(page:0)` or `{"skip": 0}`.
fn in_text(own: &OwnParameter, text: &str) -> Option<Guess> {
    static COUNTER: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r#"(?is)^(.*(?:\s(startposition|offset)\s+|[({,]\s*"?(page|skip|offset)"?\s*:\s*))([01])\b(.*)$"#)
            .ok()
    });
    static SIZE: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"(?i)\b(?:maxresults|limit|page_size)"?[\s:]+(\d+)"#).ok());
    if !text.contains([' ', ':']) {
        return None;
    }
    let around = |text: &str| {
        let found = COUNTER.as_ref()?.captures(text)?;
        let is_page = found.get(3).is_some_and(|word| word.as_str().eq_ignore_ascii_case("page"));
        Some(((found[1].to_string(), found[5].to_string()), is_page, found[4].parse().ok()?))
    };
    let (sent_around, is_page, start) = around(text)?;
    let size = SIZE.as_ref()?.captures(text).and_then(|found| found[1].parse().ok());
    let strategy = Strategy {
        around: sent_around,
        written_around: around(&own.written).map(|(written, ..)| written),
        ..Strategy::counting(if is_page { Unit::Pages } else { Unit::Rows }, size, start, &own.name)
    };
    Some(Guess::new(strategy, Proof::None, Basis::Named))
}

/// A `select` with no position, whose response has a `startPosition`: that word goes before any `MAXRESULTS`.
pub fn in_select(own: &OwnParameter, text: &str, echo: &str) -> Option<Strategy> {
    let positioned = |text: &str| {
        let lower = text.to_ascii_lowercase();
        let (before, after) = text.split_at(lower.rfind(" maxresults ").unwrap_or(text.trim_end().len()));
        let lacks_it = lower.trim_start().starts_with("select ") && !lower.contains("startposition");
        lacks_it.then(|| format!("{before} STARTPOSITION 1{after}"))
    };
    let own = OwnParameter { written: positioned(&own.written).unwrap_or_default(), ..own.clone() };
    in_text(&own, &positioned(text).filter(|_| words::squash(echo) == "startposition")?).map(|guess| guess.strategy)
}
