//! Recognises a failure that came with a status of 200.

use serde_json::{Map, Value};

use super::envelope::has_own_identity;
use super::limits::excerpt;
use super::outline::{Object, Part};
use crate::model::words::{split, squash};
use crate::model::{Error, Result, value};
use crate::vocabulary::{Meaning, Name, Trust, status, structure};

/// Members that make the answer a failure, rows or no rows, when they have this value.
const FLAGS: [(&str, bool); 4] = [("ok", false), ("success", false), ("timedout", true), ("incompleteresults", true)];
/// Members that are a failure where they stand in place of rows.
const ERRORS: [&str; 6] = ["error", "fault", "errormessage", "errormessages", "odataerror", "exception"];

/// Members in which a server speaks to people, and the words by which it says that there are no rows, or that all is well.
const MESSAGES: [&str; 6] = ["message", "msg", "detail", "reason", "errmsg", "info"];
const NO_ROWS: [&str; 8] = ["no", "none", "nothing", "empty", "found", "end", "range", "page"];
const WELL: [&str; 6] = ["ok", "success", "successful", "successfully", "succeeded", "done"];
/// These outweigh the others, as in "no access".
const TROUBLE: [&str; 9] = ["access", "permission", "token", "key", "limit", "quota", "error", "not", "try"];

/// Whether a value is anything but null, false, zero or empty.
pub fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => !members.is_empty(),
    }
}

/// XML spells every value as text.
pub fn is_set_in_xml(value: &Value) -> bool {
    is_set(value) && !matches!(value.as_str().map(str::trim), Some("false" | "0"))
}

fn reports_something(value: &Value) -> bool {
    value.as_object().map_or_else(|| is_set_in_xml(value), |members| members.values().any(reports_something))
}

pub fn said(value: &Value) -> String {
    excerpt(value.as_str().map_or_else(|| value.to_string(), String::from).as_bytes())
}

/// Whether an object that would be one row is data, whatever its `error` or `success` say.
pub fn is_record(object: &Object, answers_write: bool) -> bool {
    let data = object
        .members
        .iter()
        .filter(|(name, _)| !structure::is_metadata(name) && !ERRORS.contains(&squash(name).as_str()));
    let is_false = |name: &str| matches!(object.get(name), Some(Part::Scalar(Value::Bool(false))));
    let gives_reason = || ["error", "errors", "message"].iter().any(|name| object.get(name).is_some());
    let scalar = |name: &str| if let Some(Part::Scalar(value)) = object.get(name) { Some(value) } else { None };
    let has_bad_status = ["status", "code", "statusCode"].into_iter().filter_map(scalar).any(is_bad_status);
    let is_refusal =
        (is_false("ok") || is_false("success")) && gives_reason() || has_bad_status && object.get("error").is_some();
    let is_named = object.get("name").is_some() && !object.text("name").is_some_and(|name| name.ends_with("Error"));
    let (has_id, has_data) = (has_own_identity(object) && scalar("id") != Some(&Value::Null), data.count() > 2);
    // A refusal may well name the account or the transaction that it is about.
    if is_refusal {
        !answers_write && has_id && (has_data || scalar("id").is_some())
    } else {
        has_id || is_named || has_data
    }
}

/// An HTTP status in a body. A 404 there may only mean that there are no more rows.
fn is_bad_status(value: &Value) -> bool {
    value::count(value).is_some_and(|status| (400..600).contains(&status) && status != 404)
}

fn has_word(text: &str, among: &[&str]) -> bool {
    split(&text.to_lowercase().replace("not found", "none")).iter().any(|word| among.contains(&word.as_str()))
}

pub fn says_all_is_well(text: &str) -> bool {
    text.is_empty() || has_word(text, &WELL) && !has_word(text, &TROUBLE)
}

fn message<'a>(name: &str, value: &'a Value) -> Option<&'a str> {
    value.as_str().filter(|_| MESSAGES.iter().any(|known| known.eq_ignore_ascii_case(name)))
}

/// Whether this member is a message such as "No orders".
pub fn says_no_rows(name: &str, value: &Value) -> bool {
    message(name, value).is_some_and(|text| has_word(text, &NO_ROWS[..4]) && !has_word(text, &TROUBLE))
}

/// Fails a status or a bare message that came in place of rows, such as "down for maintenance", unless it may mean that there are none.
pub fn check_remark(envelope: &Value, xml: bool) -> Result<()> {
    check_status(envelope, xml)?;
    let Some(members) = envelope.as_object() else { return Ok(()) };
    if let Some((name, value)) = members.iter().find(|(name, value)| status::says_not_ready(name, value)) {
        return Err(failure(&format!("`{name}: {}` in place of rows", said(value)), envelope));
    }
    let complains =
        members.iter().any(|(name, value)| message(name, value).is_some_and(|text| has_word(text, &TROUBLE)));
    let reassures = |(name, value): (&String, &Value)| match value {
        Value::String(text) if message(name, value).is_some() => {
            says_all_is_well(text) || has_word(text, &NO_ROWS) && !has_word(text, &TROUBLE)
        }
        Value::String(text) => !text.is_empty() && says_all_is_well(text),
        Value::Number(_) => matches!(value::count(value), Some(0 | 200 | 204)),
        Value::Bool(flag) => *flag,
        // A null, a list or an object may be where the rows would be.
        Value::Null => !complains,
        _ => true,
    };
    match members.iter().find(|(name, value)| message(name, value).is_some()) {
        Some((name, _)) if !members.iter().any(reassures) => {
            Err(failure(&format!("`{name}` in place of rows"), envelope))
        }
        _ => Ok(()),
    }
}

/// Fails a document with no data whose status is bad, at its top, in a wrapper or among its metadata.
pub fn check_status(level: &Value, is_xml_root: bool) -> Result<()> {
    for (name, value) in level.as_object().into_iter().flatten() {
        let says_failed = || value.as_str().is_some_and(|text| has_word(text, &["fail", "failed", "failure"]));
        let is_bad = match &*squash(name) {
            "status" | "code" | "statuscode" => is_bad_status(value) || says_failed(),
            "success" | "issuccess" | "succeeded" => *value == false || *value == 0,
            _ => false,
        };
        if is_bad {
            return Err(failure(&format!("`{name}: {}`", said(value)), level));
        } else if is_xml_root || name == "meta" || structure::is_wrapper(name) {
            check_status(value, false)?;
        }
    }
    Ok(())
}

/// Whether an object has a status in numbers beside a message, as an error has and a record seldom.
pub fn has_coded_message(object: &Value) -> bool {
    let members = || object.as_object().into_iter().flatten();
    members().any(|(name, value)| message(name, value).is_some()) && members().any(|(_, value)| is_bad_status(value))
}

/// Fails a stream of lines whose last is only an error, which is how a server breaks off after it has sent its status.
/// A line that stands `alone` may have a message and a code too.
pub fn check_last_line(line: &Value, alone: bool) -> Result<()> {
    let Some(members) = line.as_object() else { return Ok(()) };
    let is_error = |name: &String| name == "error" || name == "errors";
    let goes_with_it = |(name, value): (&String, &Value)| {
        alone && (value.is_null() || message(name, value).is_some() || name == "code" || name == "status")
    };
    let says_cut = |(name, value): (&String, &Value)| {
        status::says_failed("", name, value)
            || matches!(Name::alone(name).meaning(value), Meaning::More(Trust::Sure | Trust::Likely))
    };
    if !alone && members.len() == 1 && members.iter().all(says_cut) {
        return Err(failure("its last line", line));
    }
    let is_only_error = members.keys().any(is_error) && members.iter().all(|it| is_error(it.0) || goes_with_it(it));
    if is_only_error { check_level(members, line, false) } else { Ok(()) }
}

/// Fails a CSV file whose last row is a comment that says the rows were cut.
pub fn check_last_row(row: &Value) -> Result<()> {
    let cells: Vec<_> = row.as_object().into_iter().flatten().map(|(_, cell)| value::text(cell)).collect();
    let line = cells.join(",");
    if line.starts_with("# ") && status::says_cut(&line) { Err(failure("its last line", &line.into())) } else { Ok(()) }
}

/// Fails a FHIR `OperationOutcome` that is more than a remark.
pub fn check_outcome(outcome: &Value) -> Result<()> {
    let is_among = |value: &Value, words: &[&str]| value.as_str().is_some_and(|text| words.contains(&text));
    let is_grave = |issue: &&Value| {
        is_among(&issue["severity"], &["fatal", "error"]) || is_among(&issue["code"], &["incomplete", "too-costly"])
    };
    match outcome["issue"].as_array().into_iter().flatten().find(is_grave) {
        Some(issue) => Err(failure("an OperationOutcome", issue)),
        None => Ok(()),
    }
}

/// Checks the envelope, and each object on the way to the rows at `place`.
pub fn check(envelope: &Value, place: &[String], has_rows: bool, xml: bool) -> Result<()> {
    if xml && let Some(fault) = envelope.pointer("/Envelope/Body/Fault") {
        return Err(failure("a SOAP Fault", fault));
    }
    let mut level = envelope;
    for depth in 0.. {
        let Some(members) = level.as_object() else { break };
        check_level(members, level, has_rows)?;
        let root = members.values().next().filter(|_| xml && depth == 0);
        let wrapped =
            || members.iter().find(|(name, _)| !has_rows && structure::is_wrapper(name)).map(|(_, inner)| inner);
        let Some(next) = root.or_else(|| members.get(place.get(depth)?)).or_else(wrapped) else { break };
        level = next;
    }
    Ok(())
}

fn check_level(members: &Map<String, Value>, level: &Value, has_rows: bool) -> Result<()> {
    for (name, value) in members {
        let squashed = squash(name);
        let flag = value
            .as_bool()
            .or_else(|| value.as_str().filter(|text| text.len() <= 5)?.to_ascii_lowercase().parse().ok())
            .or((*value == 0 && name == "ok" && !has_rows).then_some(false));
        if let Some(flag) = flag.filter(|&flag| FLAGS.contains(&(&squashed, flag))) {
            return Err(failure(&format!("`{name}: {flag}`"), level));
        }
        let nested = value.is_array() || value.is_object();
        let failed = match squashed.as_str() {
            "errors" => (nested || !has_rows && value.is_string()) && reports_something(value),
            "shards" => value.get("failed").is_some_and(is_set),
            "status" => !has_rows && value.as_str().is_some_and(|status| status.eq_ignore_ascii_case("error")),
            name => !has_rows && ERRORS.contains(&name) && reports_something(value),
        };
        if failed {
            return Err(failure(&format!("`{name}`"), if nested { value } else { level }));
        }
    }
    Ok(())
}

fn failure(what: &str, words: &Value) -> Error {
    Error::new(format!("the server reports a failure with {what}: {}", said(words)))
        .fix("correct the request or its sign-in, or run again if the fault is the server's")
}

/// The refusal of a web page or other text where data was expected.
pub fn not_data(head: &[u8], html: bool) -> Error {
    if !html {
        return Error::new(format!("the response is not JSON, XML or CSV: {}", excerpt(head)))
            .fix("set `format` if it is one of them, or `table = false` if it is not meant to be a table");
    }
    let page = String::from_utf8_lossy(head);
    let pieces = page.split('<').filter(|piece| !piece.starts_with("script") && !piece.starts_with("style"));
    let words: Vec<&str> = pieces.map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text)).collect();
    Error::new(format!("the response is an HTML page, not data: {}", excerpt(words.join(" ").trim().as_bytes())))
        .fix("check the URL and the sign-in: this is often a login or error page")
}
