//! The failures and warnings of a walk, each with a line that mends it when pasted as printed.

use serde_json::Value;

use super::doubts::{self, Doubts};
use super::facts::Facts;
use super::pass::{Cause, Pass};
use super::signals::Signal;
use super::{Mode, Rules};
use crate::model::{Error, Paging, words};
use crate::vocabulary::{Meaning, Trust};

const ONE_CALL: &str = "paging = \"none\"";

fn setting(rules: &Rules, line: &str) -> String {
    format!("add `{line}` under [request.{}] in a job file", Value::from(rules.request.as_str()))
}

/// Where the pass puts the value that asks for a page.
fn place(pass: &Pass) -> String {
    match pass.position.strategy.as_ref().map(|strategy| &strategy.parameter) {
        Some(Some(name)) => format!("the parameter `{name}`"),
        None if !matches!(pass.position.leader(), Some(Paging::NextUrl(_))) => pass.rules().place.clone(),
        _ => "the next link".into(),
    }
}

/// How to tell postrider the way to the next page. `pointer` is the cursor or link that the server gave, if it did.
fn how_to_page(rules: &Rules, pointer: Option<&Signal>) -> String {
    let from = pointer.and_then(|signal| Some((signal.field.locator()?, signal.is_link)));
    let (function, others) = match from {
        Some((from, true)) => {
            return setting(rules, &format!("query.next = {}", call(&Paging::NextUrl(from).to_string())));
        }
        Some((from, false)) => (Paging::Cursor { from, add: None }.to_string(), ""),
        None => ("PageCount()".into(), " (or use SkipCount, Cursor or LastRow)"),
    };
    match rules.mode {
        Mode::Check => format!("if this request only reads, {}", setting(rules, "read = true")),
        // In a JSON body a cursor stands in quotes, and a number does not.
        Mode::Follow => {
            let text = if others.is_empty() { call(&function).to_string() } else { format!("{{{{{function}}}}}") };
            format!("put {text} where the API takes it, in the `body` setting or the export{others}")
        }
        _ => {
            let line = setting(rules, &format!("query.NAME = {}", call(&function)));
            format!("{line}, with the name of the API's parameter for NAME{others}")
        }
    }
}

fn call(function: &str) -> Value {
    format!("{{{{{function}}}}}").into()
}

/// The server says that there is `more`. `refusal` is a guess that it answered with an error, and that error.
pub fn nothing_gets_it(pass: &Pass, first: &Facts, more: &str, refusal: Option<(String, Error)>) -> Error {
    let rules = pass.rules();
    let error = match refusal {
        Some((line, refusal)) => refusal.at(format!("{more}, so `{line}` was tried")),
        None => Error::new(format!("{more}, and no way to ask for the rest was found")),
    };
    let how = how_to_page(rules, first.signals.pointer(Trust::Possible).filter(|_| rules.mode != Mode::Check));
    let error = error.and_fix(how).and_fix(format!("if one page is all you want, add `{ONE_CALL}` there instead"));
    match pass.totals.shortfall(pass.progress(pass.rows)) {
        Some(said) if said == more => error.and_fix("if the server's total is only an estimate, add `total = false`"),
        _ => error,
    }
}

/// The warning for a first page whose signs nothing has explained, if it has any.
pub fn unexplained(rules: &Rules, doubts: &Doubts, rows: u64) -> Option<String> {
    let signs: Vec<String> = doubts.possible.iter().take(5).map(Signal::quoted).collect();
    let what = match &signs[..] {
        [] if !doubts.looks_capped => return None,
        [] => format!("exactly {} came, which may be a page of a longer list", words::count(rows, "row")),
        _ => format!(
            "{} may mean that there are more than the {} that came",
            signs.join(" or "),
            words::count(rows, "row")
        ),
    };
    let how = how_to_page(rules, doubts.possible.iter().find(|signal| signal.pointer().is_some()));
    Some(format!(
        "{what}, and no way to ask for more was found. If there are more, {how}; if not, add `{ONE_CALL}` there"
    ))
}

pub fn incomplete(rules: &Rules, sign: &Signal) -> Error {
    Error::new(format!("the server reports a failure or a partial answer with {}", sign.quoted()))
        .fix("correct or narrow the request, or run again if the fault is the server's")
        .and_fix(format!("if that is not about the rows, {}", setting(rules, "fail_when = false")))
}

pub fn blank_page(facts: &Facts, page: u64) -> Error {
    if facts.status == 202 {
        return Error::new("the server has taken the request (202), but has no rows for it yet")
            .fix("run again later, or poll the job's state with `wait`");
    }
    let came = match &facts.page.envelope {
        Value::Null => "an empty answer".into(),
        envelope => format!("`{}`", words::shortened(&envelope.to_string(), 200)),
    };
    Error::new(format!("{came} came in place of page {page}")).fix("run again, with --resume to keep the pages so far")
}

pub fn no_effect(pass: &Pass) -> Error {
    let though = pass.promise().map(|more| format!(", though {more}")).unwrap_or_default();
    let (page, place) = (pass.pages + 1, place(pass));
    Error::new(format!("page {page} repeats page {}{though}: {place} has no effect", pass.pages)).fix(format!(
        "check its name in the API's docs; if one call is all you want, {}",
        setting(pass.rules(), ONE_CALL)
    ))
}

pub fn may_have_no_effect(pass: &Pass) -> String {
    let (rows, once) = (words::count(pass.rows, "row"), setting(pass.rules(), ONE_CALL));
    format!("page 2 repeats the {rows} of page 1, so {} may have no effect. If those are all, {once}", place(pass))
}

pub fn may_be_window(pass: &Pass) -> String {
    let rows = words::count(pass.rows, "row");
    format!(
        "after exactly {rows} the server repeats its last page, so it may give no more than that. Narrow the request"
    )
}

pub fn circle(pass: &Pass) -> Error {
    Error::new(format!("page {} repeats an earlier one: the pages go round in a circle", pass.pages + 1))
        .fix(format!("check {}", place(pass)))
}

pub fn endless(pass: &Pass) -> Error {
    Error::new("1,000 empty pages came in a row, and the server still says that there is more")
        .fix(format!("check {}", place(pass)))
}

pub fn finds_nothing(pass: &Pass, sign: Option<&Signal>) -> Error {
    let leader = pass.position.leader().map(Paging::to_string).unwrap_or_default();
    let though = sign.map(|sign| format!(", though {}", sign.promise())).unwrap_or_default();
    Error::new(format!("{leader} finds nothing new on page {}{though}", pass.pages))
        .fix("see the response with `postrider preview --raw`, and correct the function")
}

/// The warning for a cursor's path that is not in a first page which looks as if it had a next.
pub fn may_be_wrong_path(pass: &Pass, first: &Facts) -> Option<String> {
    let is_token = |signal: &&Signal| matches!(signal.meaning, Meaning::Pointer(_)) && signal.pointer().is_some();
    let token = first.signals.all().find(is_token).filter(|_| doubts::is_usual_size(pass.rows))?;
    let leader = pass.position.leader()?;
    Some(format!("{leader} finds nothing on page 1, and {} may be the cursor. Check the path", token.quoted()))
}

pub fn ties(column: &str) -> String {
    format!(
        "several rows have the same `{column}`, so LastRow({column}) loses some where a page ends among them. \
         Page by a unique column, or by a filter that includes its bound"
    )
}

pub fn twins(rows: u64) -> String {
    format!(
        "{} came on two pages with the same id and values, both times that the list was read. If its order is not steady, \
         others are missing: sort it by a unique column",
        words::count(rows, "row")
    )
}

pub fn may_be_total(rules: &Rules, (who, total): (String, u64), rows: u64) -> String {
    let ignore = setting(rules, "total = false");
    format!(
        "{who} is {total}, but the pages ended after {}. If it counts something else, {ignore}",
        words::count(rows, "row")
    )
}

pub fn shortfall(rules: &Rules, said: String) -> Error {
    Error::new(said)
        .fix("check the paging, and that the rows come in a steady order")
        .and_fix(format!("if the server only estimates, {}", setting(rules, "total = false")))
}

pub fn will_not_hold_still(rules: &Rules, cause: Cause, passes: u32) -> Error {
    match cause {
        Cause::Moved => Error::new(format!("the list moved during each of {passes} readings, so rows may be missing"))
            .fix("sort it by a column that does not change, or page it by a cursor or LastRow, or run when it is quiet")
            .and_fix(format!("if only its total wavers, {}", setting(rules, "total = false"))),
        Cause::CursorMoved => Error::new(format!(
            "the server moves the cursor with each call, and a call had to be repeated in each of {passes} readings"
        ))
        .fix("run again when the server is well"),
    }
}
