//! The ways in which a request with no paging function might page, the likeliest first.
//!
//! A guess only has to be worth a call. The search believes none until the server has borne it out.

use serde_json::Value;

use super::doubts::{Doubts, Ending};
use super::facts::Facts;
use super::own_counter::{self, in_select, sent};
use super::signals::Signal;
use super::strategy::Strategy;
use super::totals::LARGEST_TOTAL;
use super::{Mode, OwnParameter, Rules};
use crate::model::{Paging, Unit, value, words};
use crate::vocabulary::parameters::{self, Role};
use crate::vocabulary::{Meaning, Trust, structure};

/// An envelope with more unexplained values than this is mostly data.
const MOST_TOKENS: usize = 8;

#[derive(Debug, Clone)]
pub struct Guess {
    pub strategy: Strategy,
    pub proof: Proof,
    pub basis: Basis,
}

/// What the server must show, besides new rows on page two.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Proof {
    None,
    /// The offset of the last row brings that row first. A filter would not.
    Overlap,
    /// The first page number repeats the response, and the next has none of its rows.
    FirstPage,
    /// The first row's value brings the second row first.
    Keyset,
    /// The call as written still gives page one, so the new rows came because of the guess.
    Control,
}

/// What a guess rests on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Basis {
    /// The request or the response names this very way, so an empty page two is the end.
    Named,
    /// Something suggests more, and this is a usual way to ask for it.
    Usual,
    /// Only the number of rows suggests more. Such calls are few, and are not retried.
    Probe,
}

impl Guess {
    pub fn new(strategy: Strategy, proof: Proof, basis: Basis) -> Guess {
        Guess { strategy, proof, basis }
    }
}

pub fn guesses(rules: &Rules, first: &Facts, doubts: &Doubts) -> Vec<Guess> {
    if doubts.ending == Ending::Sure && doubts.certain.is_none() {
        return Vec::new();
    }
    let is_open = doubts.ending < Ending::Said || doubts.certain.is_some();
    let (named, unnamed): (Vec<&Signal>, Vec<&Signal>) =
        first.signals.pointers().into_iter().partition(|signal| signal.pointer() < Some(Trust::Unknown));
    let is_tried = |signal: &&Signal| is_open || signal.pointer() <= Some(Trust::Likely);
    let named: Vec<&Signal> = named.into_iter().filter(is_tried).take(MOST_TOKENS).collect();
    if let Some(link) = named.iter().find(|signal| signal.is_link && signal.pointer() <= Some(Trust::Likely)) {
        // A link that fails is the server's fault, and no other way would be more to be trusted.
        return by_pointer(rules, first, link, Basis::Named);
    }
    let mut all: Vec<Guess> = named.iter().flat_map(|signal| by_pointer(rules, first, signal, Basis::Named)).collect();
    if is_open {
        // The request's own counter goes first, since it can read ahead, unless the server gives values for it.
        let is_given = |own: &Guess| all.first().is_some_and(|it| it.strategy.parameter == own.strategy.parameter);
        let (given, own): (Vec<Guess>, Vec<Guess>) = own_counter::guesses(rules, first).into_iter().partition(is_given);
        all = [own, all, given, by_echo(rules, first, doubts)].concat();
        let unnamed: Vec<&Signal> = unnamed.into_iter().chain(numbers(first)).take(MOST_TOKENS).collect();
        all.extend(unnamed.iter().flat_map(|signal| by_pointer(rules, first, signal, Basis::Named)));
        // A value of the last row is a cursor more likely than a list pages by a usual counter.
        let tokens = named.iter().chain(&unnamed).filter(|signal| signal.pointer().is_some());
        let (keys, others): (Vec<&Signal>, Vec<&Signal>) =
            tokens.partition(|it| first.is_in_last_row(&value::text(&it.value)));
        all.extend(keys.iter().flat_map(|signal| by_pointer(rules, first, signal, Basis::Usual)));
        all.extend(by_usual_counters(rules, first, doubts));
        all.extend(others.iter().flat_map(|signal| by_pointer(rules, first, signal, Basis::Usual)));
    }
    let mut seen = std::collections::HashSet::new();
    all.retain(|guess| is_allowed(rules, &guess.strategy) && seen.insert(guess.strategy.line()));
    all
}

pub fn is_allowed(rules: &Rules, strategy: &Strategy) -> bool {
    match rules.mode {
        Mode::Guess => true,
        Mode::Follow => strategy.parameter.as_ref().is_none_or(|name| rules.own.iter().any(|own| own.name == *name)),
        Mode::Check | Mode::Once => false,
    }
}

/// Numbers that say where the next page starts, if they say anything: the rows so far, a 2, a key, or a huge token.
fn numbers(first: &Facts) -> impl Iterator<Item = &Signal> {
    let count = first.count();
    first.signals.all().filter(move |signal| {
        let is_position = |number| [count, count + 1].contains(&number) || number == 2 || number >= LARGEST_TOTAL;
        let may_point = |number| is_position(number) || first.is_in_last_row(&value::text(&signal.value));
        signal.meaning == Meaning::Rows(Trust::Unknown)
            && count > 0
            && value::count(&signal.value).is_some_and(may_point)
    })
}

/// Where a pointer might go: in a parameter that its name or the request suggests, or else in a usual one.
fn by_pointer(rules: &Rules, first: &Facts, signal: &Signal, basis: Basis) -> Vec<Guess> {
    let Some(from) = signal.field.locator().filter(|_| signal.is_link || !signal.field.name().contains(": ")) else {
        return Vec::new();
    };
    let trust = signal.pointer().unwrap_or(Trust::Unknown);
    let proof = if trust <= Trust::Likely { Proof::None } else { Proof::Control };
    let field = Some(signal.field.clone());
    if signal.is_link {
        let strategy = Strategy { parameter: None, field, ..Strategy::new(Paging::NextUrl(from), "") };
        return vec![Guess::new(strategy, proof, basis)];
    }
    let names = if basis == Basis::Named {
        named_parameters(rules, first, signal)
    } else {
        usual_parameters(rules, first, signal)
    };
    let paging = Paging::Cursor { from, add: None };
    let guess = |name: &String| {
        Guess::new(Strategy { field: field.clone(), ..Strategy::new(paging.clone(), name) }, proof, basis)
    };
    names.iter().map(guess).collect()
}

fn named_parameters(rules: &Rules, first: &Facts, signal: &Signal) -> Vec<String> {
    let (name, number) = (signal.field.name(), value::count(&signal.value));
    let mut names: Vec<String> = Vec::new();
    if words::squash(name) == "next" {
        names.extend((number == Some(first.count())).then(|| "offset".into()));
        names.extend((number == Some(2)).then(|| parameters::USUAL_PAGE.into()));
    }
    names.extend(parameters::for_cursor(name).iter().map(|name| name.to_string()));
    names.extend(parameters::without_next(name));
    names.push(name.into());
    let is_named = signal.pointer().is_some_and(|trust| trust <= Trust::Likely);
    let is_listed = |own: &&OwnParameter| {
        names.iter().any(|name| words::squash(name) == words::squash(&own.name))
            || is_named && parameters::role(&own.name) == Some(Role::Cursor)
    };
    let own = rules.own.iter().filter(|own| own.is_free()).filter(is_listed).map(|own| own.name.clone());
    let mut names: Vec<String> = own.chain(names.iter().cloned()).collect();
    // A parameter that the request already fills, such as a date in `after`, is a filter until all else has failed.
    names.sort_by_key(|name| is_filled(rules, name) && !parameters::is_position(name));
    names
}

fn usual_parameters(rules: &Rules, first: &Facts, signal: &Signal) -> Vec<String> {
    let is_named = signal.pointer() < Some(Trust::Unknown) || first.is_in_last_row(&value::text(&signal.value));
    let usual =
        parameters::USUAL_CURSORS.iter().take(if is_named { usize::MAX } else { 1 }).map(|name| name.to_string());
    let may_take_it =
        |own: &&OwnParameter| own.is_free() && parameters::role(&own.name).is_none_or(|it| it == Role::Cursor);
    let free = rules.own.iter().filter(may_take_it).filter(|own| is_named || parameters::role(&own.name).is_some());
    free.take(MOST_TOKENS).map(|own| own.name.clone()).chain(usual.filter(|name| !is_filled(rules, name))).collect()
}

fn is_filled(rules: &Rules, name: &str) -> bool {
    rules.own.iter().any(|own| own.name == name && !own.is_free())
}

fn size(rules: &Rules, first: &Facts) -> Option<u64> {
    // An echo that equals a short page may only count that page.
    let echo = first.signals.echo(Meaning::Size).map(|(_, size)| size).filter(|size| *size > first.count());
    rules.own_size().map(|(_, size)| size).or(echo)
}

/// The response says which page or offset it is, so the server has such a parameter.
fn by_echo(rules: &Rules, first: &Facts, doubts: &Doubts) -> Vec<Guess> {
    let (size, mut strategies) = (size(rules, first), Vec::new());
    if let Some((signal, start @ 0..=1)) = first.signals.echo(Meaning::Offset) {
        strategies
            .extend(rules.own.iter().filter_map(|own| in_select(own, &sent(first, &own.name)?, signal.field.name())));
        strategies.push(Strategy::counting(Unit::Rows, size, start, signal.field.name()));
    }
    if let Some((signal, start @ 0..=1)) = first.signals.echo(Meaning::Page) {
        let is_parameter = parameters::role(signal.field.name()) == Some(Role::Page);
        let names =
            [(signal.field.name(), is_parameter), (parameters::USUAL_PAGE, is_parameter || doubts.certain.is_some())];
        let names = names.into_iter().filter(|(_, is_likely)| *is_likely);
        strategies.extend(names.map(|(name, _)| Strategy::counting(Unit::Pages, size, start, name)));
    }
    strategies.into_iter().map(|strategy| Guess::new(strategy, Proof::None, Basis::Named)).collect()
}

/// The usual page and offset parameters, where something suggests more and nothing says how to ask.
fn by_usual_counters(rules: &Rules, first: &Facts, doubts: &Doubts) -> Vec<Guess> {
    let free = |role| rules.own.iter().filter(move |own| own.is_free() && parameters::role(&own.name) == Some(role));
    let may_be_full = first.count() > 0 && first.count() >= rules.learned.longest() && !first.page.is_one_object();
    let is_known_to_page =
        rules.found_or_remembered().is_some() || free(Role::Page).chain(free(Role::Offset)).next().is_some();
    let (basis, most) = match doubts {
        _ if doubts.has_sign_without_pointer() => (Basis::Usual, usize::MAX),
        Doubts { looks_capped: true, .. } => (Basis::Probe, usize::MAX),
        Doubts { ending: Ending::Silent, .. } if may_be_full && is_known_to_page => (Basis::Probe, 0),
        _ => return Vec::new(),
    };
    let size = size(rules, first);
    let page = |name: &str| Guess::new(Strategy::counting(Unit::Pages, size, 1, name), Proof::FirstPage, basis);
    let offset = |name: &str| Guess::new(Strategy::counting(Unit::Rows, size, 0, name), Proof::Overlap, basis);
    let beside_size = |pairs: &[(&str, &str)]| {
        let (name, _) = rules.own_size()?;
        pairs.iter().find_map(|(size, other)| Some(format!("{}{other}", name.strip_suffix(size)?)))
    };
    let mut guesses: Vec<Guess> = free(Role::Page).map(|own| page(&own.name)).collect();
    guesses.extend(free(Role::Offset).map(|own| offset(&own.name)));
    let mut usual = Vec::new();
    if first.signals.says_more().is_some() {
        let strategy = Strategy::new(Paging::LastRow("id".into()), parameters::USUAL_LAST_ID);
        usual.push(Guess::new(strategy, Proof::None, basis));
    }
    usual.push(page(parameters::USUAL_PAGE));
    usual.extend(beside_size(parameters::SIZE_TO_OFFSET).map(|name| offset(&name)));
    usual.extend(beside_size(parameters::SIZE_TO_PAGE).map(|name| page(&name)));
    usual.extend(parameters::USUAL_OFFSETS.iter().map(|name| offset(name)));
    // With no reason to look, only the way that has worked before is taken.
    let is_known = |guess: &Guess| {
        [0, 1].iter().any(|it| rules.found_or_remembered() == Some(&guess.strategy.starting_at(*it).line()))
    };
    guesses.extend(usual.into_iter().filter(|guess| most > 0 || is_known(guess)));
    guesses.retain(|guess| guess.strategy.parameter.as_ref().is_none_or(|name| !is_filled(rules, name)));
    if doubts.is_strong() {
        guesses.extend(parameters::RARE_PAGES.iter().filter_map(|(name, before, after)| {
            let around = match sent(first, name).filter(|text| !text.is_empty()) {
                None => (before.to_string(), after.to_string()),
                // The page goes in front of what the request has between the same brackets.
                Some(text) => (before.to_string(), format!(",{}", text.strip_prefix(before.get(..1)?)?)),
            };
            let mut guess = page(name);
            guess.strategy.around = around;
            Some(guess)
        }));
    }
    guesses
}

/// The parameter may take the value of a number that rises from row to row, as some `offset`s do.
pub fn by_keyset(first: &Facts, parameter: &str) -> Vec<Guess> {
    let (Ok(Some(Value::Object(top))), Ok(Some(bottom))) = (first.page.first_row(), first.page.last_row()) else {
        return Vec::new();
    };
    let rises = |(name, value): &(&String, &Value)| {
        let rise = value.as_u64().zip(bottom[name.as_str()].as_u64()).and_then(|(top, bottom)| bottom.checked_sub(top));
        first.count() > 1 && rise.is_some_and(|rise| rise + 1 >= first.count())
    };
    let mut columns: Vec<&String> = top.iter().filter(rises).map(|(name, _)| name).collect();
    columns.sort_by_key(|name| !structure::is_identity(name) && !words::squash(name).ends_with("number"));
    let guess = |column: &&String| {
        Guess::new(Strategy::new(Paging::LastRow(column.to_string()), parameter), Proof::Keyset, Basis::Usual)
    };
    columns.iter().take(2).map(guess).collect()
}
