//! Walks against servers that are functions.

use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::decode::{Reading, skim};
use crate::model::{Counter, Error, Locator, Paging, Path, Result, Unit, value};

/// The ids of a page and what stands beside them, or an error status.
type Reply = std::result::Result<(Vec<u64>, Value), u16>;

struct Walked {
    ids: Vec<u64>,
    /// The answers that the walk took in.
    calls: usize,
    outcome: Outcome,
}

/// Runs a walk as the executor does: the pages that it foresees are answered early, in any order, and used only if it
/// then asks for them.
fn walk(rules: &Rules, mut server: impl FnMut(&PageAddress) -> Reply) -> Result<Walked> {
    let (mut walk, mut ids, mut early) = (Walk::new(rules, None), Vec::new(), Vec::<(PageAddress, Reply)>::new());
    let (url, headers) = ("http://127.0.0.1/t".parse().unwrap(), Default::default());
    for calls in 1..10_000 {
        let requests = walk.requests(16, true);
        let was_sent_early = early.iter().any(|(page, _)| *page == requests[0].page);
        for request in requests.iter().rev() {
            if !early.iter().any(|(page, _)| *page == request.page) {
                early.push((request.page.clone(), server(&request.page)));
            }
        }
        let at = early.iter().position(|(page, _)| *page == requests[0].page).unwrap();
        let (verdict, came) = match early.remove(at).1 {
            Err(status) => (walk.refused(Some(status), Error::new(status))?, Vec::new()),
            Ok((came, mut body)) => {
                body["data"] = came.iter().map(|id| json!({"id": id})).collect();
                let reading = Reading { rows: Path::parse("data").ok(), ..Reading::default() };
                let page = Arc::new(skim(bytes::Bytes::from(body.to_string()).into(), None, &reading, "".as_ref())?);
                let (is_foreign, was_retried, is_from_earlier_run) = Default::default();
                let (page, url, headers, status) = (&page, &url, &headers, 200);
                let answer =
                    Answer { page, status, url, headers, is_foreign, was_retried, was_sent_early, is_from_earlier_run };
                (walk.page(&answer)?, came)
            }
        };
        ids.extend(verdict.keep_from.map_or(&[][..], |skip| &came[skip..]));
        match verdict.next {
            Next::End(outcome) => return Ok(Walked { ids, calls, outcome }),
            Next::Restart(_) => (ids, early) = Default::default(),
            Next::Ask | Next::Retry(_) => {}
        }
    }
    panic!("the walk never ended");
}

fn counted(unit: Unit, size: u64) -> Rules {
    let counter = Counter { unit, size: Some(size), start: 0, step: None, until_empty: false };
    Rules { functions: vec![Paging::Count(counter)], ..Default::default() }
}

fn with_query(query: &[(&str, u64)]) -> Rules {
    let own = |(name, value): &(&str, u64)| OwnParameter {
        name: name.to_string(),
        value: Some(value.to_string()),
        ..Default::default()
    };
    Rules { own: query.iter().map(own).collect(), ..Default::default() }
}

fn number(page: &PageAddress) -> u64 {
    let given = page.parameter.as_ref().map(|(_, text)| Value::from(text.as_str()));
    given.or(page.values.first().cloned().flatten()).as_ref().and_then(value::count).unwrap_or(0)
}

fn parameter(page: &PageAddress, name: &str) -> Option<u64> {
    page.parameter.as_ref().filter(|(given, _)| given == name).map(|_| number(page))
}

fn ids(from: u64, count: u64, all: u64) -> Vec<u64> {
    (from..from.saturating_add(count).min(all)).collect()
}

#[derive(Debug, Clone, Copy)]
enum PastTheEnd {
    Empty,
    Clamp,
    Status(u16),
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, failure_persistence: None, rng_seed: prop::test_runner::RngSeed::Fixed(7), ..Default::default() })]

    #[test]
    fn a_counted_walk_gives_the_whole_table_or_fails(
        all in 0..70u64,
        size in 1..15u64,
        cap in 1..20u64,
        by_offset: bool,
        written: bool,
        (says_more, says_total, ragged) in any::<(bool, bool, bool)>(),
        past in prop::sample::select(&[
            PastTheEnd::Empty, PastTheEnd::Clamp, PastTheEnd::Status(404), PastTheEnd::Status(416),
            PastTheEnd::Status(400), PastTheEnd::Status(500),
        ][..]),
        broken in prop::option::weighted(0.2, (0..70u64, prop::sample::select(&[403u16, 500][..]))),
    ) {
        // Only a server that says when it has more may give short pages in mid-walk.
        let length = |from: u64| if ragged && (says_more || says_total) { 1 + from * 7 % size.min(cap) } else { size.min(cap) };
        let starts: Vec<u64> = std::iter::successors(Some(0), |from| Some(from + length(*from)).filter(|next| *next < all)).collect();
        let server = |page: &PageAddress| {
            let asked = parameter(page, if by_offset { "offset" } else { "page" }).unwrap_or(if written { number(page) } else { 0 });
            let mut from = if by_offset { asked } else { starts.get(asked as usize).copied().unwrap_or(all) };
            if from >= all && all > 0 {
                match past {
                    PastTheEnd::Status(status) => return Err(status),
                    PastTheEnd::Clamp => from = starts[starts.len() - 1],
                    PastTheEnd::Empty => {}
                }
            }
            let came = ids(from, length(from), all);
            if let Some((_, status)) = broken.filter(|(row, _)| came.contains(row)) {
                return Err(status);
            }
            let mut body = json!({});
            if says_more { body["has_more"] = (from + length(from) < all).into(); }
            if says_total { body["total"] = all.into(); }
            Ok((came, body))
        };
        let rules = match written {
            true => counted(if by_offset { Unit::Rows } else { Unit::Pages }, size),
            false => with_query(&[(if by_offset { "offset" } else { "page" }, 0), ("limit", size)]),
        };
        let is_sound = broken.is_none() && (says_more || matches!(past, PastTheEnd::Empty | PastTheEnd::Status(404 | 416)));
        match walk(&rules, server) {
            Ok(walked) => prop_assert_eq!(walked.ids, ids(0, all, all)),
            Err(error) => prop_assert!(!is_sound, "{}", error),
        }
    }

    #[test]
    fn a_guessed_cursor_gives_the_whole_table_or_says_that_it_may_not(
        pages in prop::collection::vec(0..4u64, 1..8),
        field in prop::sample::select(&["next_cursor", "nextPageToken", "continuation", "next_batch"][..]),
        taken in prop::sample::select(&["cursor", "pageToken", "continuation", "batch", "unheard_of"][..]),
    ) {
        let server = |page: &PageAddress| {
            let sent = page.parameter.as_ref().filter(|(name, _)| name == taken);
            let at = sent.map_or(0, |(_, cursor)| cursor[1..].parse().unwrap());
            let next = (at + 1 < pages.len()).then(|| format!("c{}", at + 1));
            Ok((ids(pages[..at].iter().sum(), pages[at], 99), json!({field: next})))
        };
        let is_usual = taken == "cursor" || taken.ends_with(&field[field.len() - 4..]);
        match walk(&Rules::default(), server) {
            Ok(walked) => prop_assert_eq!(walked.ids, ids(0, pages.iter().sum(), 99)),
            Err(error) => prop_assert!(!is_usual && error.to_string().contains(field), "{}", error),
        }
    }

    /// Each call may be preceded by a change. The walk need not succeed, but may not succeed with a wrong table.
    #[test]
    fn a_list_that_keeps_moving_lands_whole_or_fails(
        all in 5..40u64,
        size in 2..6u64,
        changes in prop::collection::vec(prop::option::weighted(0.25, (any::<bool>(), 0..40usize)), 0..30),
    ) {
        let (mut list, mut always, mut changes) = (ids(0, all, all), ids(0, all, all), changes.into_iter());
        let mut new_ids = 100..;
        // An insert and a delete in one pass can cancel out where no total shows either, so pages come one at a time.
        let rules = Rules { functions: vec![Paging::Cursor { from: Locator::Body(Path::parse("at").unwrap()), add: None }], ..Default::default() };
        let walked = walk(&rules, |page| {
            match changes.next().flatten() {
                Some((true, at)) => list.insert(at % (list.len() + 1), new_ids.next().unwrap()),
                Some((false, at)) if !list.is_empty() => {
                    let gone = list.remove(at % list.len());
                    always.retain(|id| *id != gone);
                }
                _ => {}
            }
            let (from, end) = (number(page) as usize, (number(page) + size) as usize);
            let came = list.iter().skip(from).take(size as usize).copied().collect();
            Ok((came, json!({"total": list.len(), "at": (end < list.len()).then_some(end)})))
        });
        if let Ok(Walked { ids, .. }) = walked {
            prop_assert!(always.iter().all(|id| ids.contains(id)), "{:?} lacks some of {:?}", ids, always);
            prop_assert_eq!(ids.iter().collect::<std::collections::HashSet<_>>().len(), ids.len());
        }
    }
}

#[test]
fn offsets_step_past_rows_that_the_server_hides() {
    let shown = |id: &u64| ![12, 13, 31].contains(id);
    let wanted: Vec<u64> = (0..45).filter(shown).collect();
    let with_flag = |page: &PageAddress| {
        let came = ids(number(page), 10, 45).into_iter().filter(shown).collect();
        Ok((came, json!({"has_more": number(page) + 10 < 45})))
    };
    assert_eq!(walk(&counted(Unit::Rows, 10), with_flag).unwrap().ids, wanted);
    let silent = |page: &PageAddress| with_flag(page).map(|(came, _)| (came, json!({})));
    assert_eq!(walk(&with_query(&[("startAt", 0), ("maxResults", 10)]), silent).unwrap().ids, wanted);
}

#[test]
fn a_usual_page_parameter_finds_out_where_pages_start() {
    for first in [0, 1] {
        let server = |page: &PageAddress| {
            let from = 10 * parameter(page, "page").unwrap_or(first).saturating_sub(first);
            Ok((ids(from, 10, 35), json!({"more_results": from + 10 < 35})))
        };
        assert_eq!(walk(&Rules::default(), server).unwrap().ids, ids(0, 35, 35));
    }
}

#[test]
fn a_usual_offset_finds_out_that_it_counts_from_one() {
    let server =
        |page: &PageAddress| Ok((ids(parameter(page, "start").unwrap_or(1) - 1, 10, 30), json!({"total": 30})));
    assert_eq!(walk(&Rules::default(), server).unwrap().ids, ids(0, 30, 30));
}

#[test]
fn totals_are_believed_as_far_as_their_names_and_the_rows_bear_them_out() {
    let with = |body: Value| walk(&counted(Unit::Pages, 10), |page| Ok((ids(10 * number(page), 10, 30), body.clone())));
    let ending = |body: Value| {
        let Walked { ids: came, outcome, .. } = with(body).unwrap();
        assert_eq!(came, ids(0, 30, 30));
        (outcome.evidence, outcome.warnings.len())
    };
    assert_eq!(with(json!({"meta": {"total": 30}})).unwrap().calls, 3);
    assert_eq!(ending(json!({"meta": {"total": 30}})), (Evidence::Counted, 0));
    assert_eq!(ending(json!({"zork": 30})), (Evidence::Counted, 0));
    assert_eq!(
        ending(json!({"_shards": {"total": 20}, "count": 20, "total_amount": 99, "zork": 500})),
        (Evidence::Ended, 0)
    );
    assert_eq!(ending(json!({"total": {"value": 20, "relation": "gte"}})), (Evidence::Ended, 0));
    assert_eq!(ending(json!({"total_widgets": 500})), (Evidence::Unconfirmed, 1));
    let failure = |body: Value| with(body).err().unwrap().to_string();
    assert!(failure(json!({"total_items": 31})).contains("31 rows, but 30 came"));
    assert!(failure(json!({"totalPages": 9})).contains("total = false"));
}

#[test]
fn a_list_that_only_grows_is_no_failure() {
    for at_the_start in [true, false] {
        let (mut list, mut new_ids) = (ids(0, 40, 40), 100..);
        let walked = walk(&Rules { retries: 1, ..counted(Unit::Rows, 10) }, |page| {
            list.insert(if at_the_start { 0 } else { list.len() }, new_ids.next().unwrap());
            Ok((list.iter().skip(number(page) as usize).take(10).copied().collect(), json!({"total": list.len()})))
        });
        let old: Vec<u64> = walked.unwrap().ids.into_iter().filter(|id| *id < 100).collect();
        assert_eq!(old, ids(0, 40, 40));
    }
}

#[test]
fn endless_empty_pages_are_refused() {
    let cursor = Paging::Cursor { from: Locator::Body(Path::parse("c").unwrap()), add: None };
    let rules = Rules { functions: vec![cursor], ..Default::default() };
    let error = walk(&rules, |page| Ok((Vec::new(), json!({"c": number(page) + 1})))).err().unwrap();
    assert!(error.to_string().contains("1,000 empty pages"));
}
