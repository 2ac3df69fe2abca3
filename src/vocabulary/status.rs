//! The words by which a server says, beside a good status, that its answer has failed or is not all there.

use serde_json::Value;

use super::{contains_any, is_made_of, matches, values};
use crate::model::value;
use crate::model::words::{split, squash};

/// Words that stand for the answer as a whole. A name with any other word is about something else.
#[rustfmt::skip]
const ANSWER_WORDS: &[&str] = &[
    "is", "has", "was", "result", "response", "request", "search", "query", "data", "overall", "api", "execution", "operation",
    "s", "shard", "zone", "region", "location", "node", "source", "partition",
];
#[rustfmt::skip]
const FAILED: &[&str] = &[
    "failed", "failure", "fail", "error", "incomplete", "partial", "partially", "timedout", "timeout", "terminatedearly", "aborted",
    "throttled", "denied", "unreachable", "unavailable", "unauthorized", "forbidden", "degraded",
];
const SUCCEEDED: &[&str] = &["success", "successful", "succeeded"];
const STATUSES: &[&str] = &["status", "state", "stat", "outcome", "code", "result", "response", "ack", "completeness"];
const NOT_READY: &[&str] = &["pending", "processing", "running", "queued", "accepted", "progress", "busy", "wait"];
const NEGATIONS: &[&str] = &["no", "not", "none", "without", "never"];

/// Whether this member, of an object named `parent`, says that the answer has failed or lacks a part.
/// Paging cannot mend that, unlike a flag that says there is more.
pub fn says_failed(parent: &str, name: &str, value: &Value) -> bool {
    let (parent, name) = (squash(parent), squash(name));
    let is_trouble = contains_any(&name, FAILED) && is_made_of(&name, &[ANSWER_WORDS, FAILED]);
    // Alone, these are often how a server says that there is another page.
    let may_mean_more = matches(&["partial", "ispartial", "incomplete"], &name);
    let is_error_code = name.starts_with("err") && is_made_of(&name, &[&["error", "err", "code", "no", "number"]]);
    let is_success = contains_any(&name, &["succe"]) && is_made_of(&name, &[ANSWER_WORDS, SUCCEEDED]);
    match (values::flag(&name, value), value) {
        _ if is_error_code && value::count(value).is_some() => is_report(value),
        (Some(flag), _) if is_success => !flag && value.is_boolean(),
        (Some(flag), _) => flag && is_trouble && !may_mean_more,
        (_, Value::Array(items)) => is_trouble && !items.is_empty(),
        (_, Value::Object(members)) => is_trouble && members.values().any(is_report),
        (_, Value::Number(_)) => {
            // Shards that hold no match are skipped by design, but clusters are skipped when they are down.
            let is_lost = is_trouble && parent == "shards" || (is_trouble || name == "skipped") && parent == "clusters";
            is_lost && value::count(value).is_some_and(|count| count > 0)
        }
        (_, Value::String(text)) if is_code_or_message(&name) && matches(&["notok", "nok"], &squash(text)) => true,
        (_, Value::String(text)) if is_status(&parent, &name) => is_bad_status(text),
        (_, Value::String(_)) => matches(&["error", "errormessage"], &name) && is_report(value),
        _ => false,
    }
}

/// Whether this member says that the rows are still being prepared.
pub fn says_not_ready(name: &str, value: &Value) -> bool {
    let words = value.as_str().filter(|_| is_status("", &squash(name))).map(split).unwrap_or_default();
    words.iter().any(|word| NOT_READY.contains(&word.as_str()))
}

/// Whether a member of this name only says how the call went.
pub fn is_about_the_outcome(name: &str) -> bool {
    is_status("", &squash(name)) || is_remark(name) || matches(&["ok", "success", "error", "errors"], &squash(name))
}

/// Whether a member of this name is a code or a sentence for how the call went, under any prefix: `retCode`, `errmsg`.
pub fn is_code_or_message(name: &str) -> bool {
    matches(&["*code", "*status", "*msg", "*message", "ret", "errno"], &squash(name))
}

/// Whether such a code or sentence says that all went well.
pub fn says_well(value: &Value) -> bool {
    matches(&["0", "200", "ok", "success*"], &squash(&value::text(value)))
}

/// Whether such a code or sentence says only that there are no rows, or no more.
pub fn says_none(value: &Value) -> bool {
    let words = split(&value::text(value));
    let has = |among: &[&str]| words.iter().any(|word| among.contains(&word.as_str()));
    has(&["no", "none", "nothing", "zero", "empty", "found", "end", "last", "range", "page", "204", "404", "416"])
        && !has(&["access", "permission", "token", "key", "limit", "quota"])
}

/// Whether a member or a header of this name holds words for people, such as a warning.
pub fn is_remark(name: &str) -> bool {
    matches(&["message", "messages", "msg", "*warning*", "notice*", "note", "notes", "info", "detail"], &squash(name))
}

/// Whether a sentence says that the rows were cut short.
pub fn says_cut(sentence: &str) -> bool {
    let words = split(sentence);
    let has = |among: &[&str]| words.iter().any(|word| among.contains(&word.as_str()));
    let is_cut = has(&["truncated", "incomplete", "partial", "capped", "unreachable"])
        || has(&["only"]) && has(&["first"])
        || has(&["limited", "exceeded", "exceeds"]) && !has(&["rate"]);
    is_cut
        && has(&["result", "results", "rows", "records", "items", "data", "response", "list"])
        && !has(&["no", "not"])
}

fn is_status(parent: &str, name: &str) -> bool {
    let is_named = |name: &str| contains_any(name, STATUSES) && is_made_of(name, &[ANSWER_WORDS, STATUSES]);
    is_named(name) || matches(&["type", "value"], name) && is_named(parent) && !matches(&["result", "response"], parent)
}

fn is_bad_status(text: &str) -> bool {
    let words = split(text);
    let has = |among: &[&str]| words.iter().any(|word| among.contains(&word.as_str()));
    let is_over_limit = has(&["over", "exceeded", "reached"]) && has(&["limit", "quota"]);
    let is_bad = has(FAILED) || is_over_limit || contains_any(&squash(text), &["timedout", "ratelimited"]);
    is_bad && !has(NEGATIONS)
}

/// Whether the value of an `error` reports one. Some servers always have the member, with a word for "none" in it.
fn is_report(value: &Value) -> bool {
    match value {
        Value::String(text) => {
            !matches(&["", "0", "00*", "200", "ok", "none", "null", "false", "noerror*", "success*"], &squash(text))
        }
        Value::Number(_) => !matches!(value::count(value), Some(0 | 200)),
        other => !values::is_blank(other),
    }
}
