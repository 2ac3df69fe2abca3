//! What a value beside the rows looks like, whatever its name.

use serde_json::Value;

use super::{contains_any, matches};
use crate::model::{value, words};

/// What a server may write in place of a cursor on its last page.
const END_MARKS: &[&str] = &["none", "nil", "undefined", "end", "eof", "done", "nomore*"];
/// A run of letters in one case that is this long is no word.
const LONGEST_WORD: usize = 15;

/// A flag, however it is spelled. `1` and `Y` could be cursors too, so for them the squashed name has a say.
pub fn flag(name: &str, value: &Value) -> Option<bool> {
    let is_question = || matches(&["has*", "is*", "more*", "*more", "*truncated"], name);
    let text = match value {
        Value::Bool(flag) => return Some(*flag),
        Value::Number(number) => return number.as_u64().filter(|n| *n < 2 && is_question()).map(|n| n == 1),
        _ => value.as_str().filter(|text| text.len() <= 5)?.to_ascii_lowercase(),
    };
    match &*text {
        "true" | "yes" => Some(true),
        "false" | "no" => Some(false),
        "1" | "y" | "0" | "n" if is_question() => Some(text == "1" || text == "y"),
        _ => None,
    }
}

/// What servers write where there is no next page.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => matches!(text.trim(), "" | "null"),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        _ => false,
    }
}

/// What some servers write for "no next page", though a cursor that the user has named may really be that.
pub fn is_end_mark(value: &Value) -> bool {
    let text = value::text(value);
    text == "0" || text == "-1" || text.len() < 20 && !text.contains('=') && matches(END_MARKS, &words::squash(&text))
}

/// A base64 cursor may start with a slash too, so the squashed name has a say.
pub fn is_url(name: &str, text: &str) -> bool {
    let is_relative = text.starts_with('?')
        || text.contains('?') && text.contains('=')
        || text.starts_with('/') && !text.ends_with('=');
    text.starts_with("http://")
        || text.starts_with("https://")
        || contains_any(name, &["url", "uri", "link", "href"])
        || is_relative && !contains_any(name, &["cursor", "token", "marker", "offset", "after", "key"])
}

/// The URL in `{"rel": "next", "href": …}`, as Atom and FHIR have it.
pub fn next_link(link: &Value) -> Option<&str> {
    let is_next = |said: &Value| said.as_str().is_some_and(|said| said.eq_ignore_ascii_case("next"));
    let says_next = |said: &Value| is_next(said) || said.as_array().is_some_and(|all| all.iter().any(is_next));
    let mut relations = ["rel", "relation", "name"].iter().filter_map(|name| link.get(name));
    let url = ["href", "url", "uri"].iter().find_map(|name| link.get(name)?.as_str());
    url.filter(|_| relations.any(says_next))
}

/// Whether the text is a sentence, a date or a time zone.
pub fn is_for_people(text: &str) -> bool {
    let as_zero = |letter: char| if letter.is_ascii_digit() { '0' } else { letter };
    let shape: String = text.chars().take(10).map(as_zero).collect();
    text.contains(char::is_whitespace) || ["0000-00-00", "+00:00", "-00:00"].contains(&&*shape)
}

/// Whether the text means nothing to a person, as a cursor does not. Words, codes such as `en-US`, measures such as
/// `12ms`, versions and addresses all mean something.
pub fn is_token(text: &str) -> bool {
    if text.len() < 2 || !text.is_ascii() || text.contains('@') || is_for_people(text) {
        return false;
    }
    let number = text.trim_start_matches(['v', '-']).trim_end_matches(['m', 's', '%']);
    if number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return false;
    }
    let words = words::split(text);
    let is_scrambled = words.iter().filter(|word| word.len() < 3).count() > 2
        || words.iter().any(|word| word.len() > LONGEST_WORD)
        || words.iter().any(|word| word.len() > 3 && !word.contains(['a', 'e', 'i', 'o', 'u', 'y']));
    is_scrambled || text.contains(|letter: char| letter.is_ascii_digit() || letter == '=')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_told_from_what_people_read() {
        for text in ["c4", "4-g1AAAAB", "eyJpZCI6NH0", "MTA=", "aXRlbQ", "qwhzkx", "itr/10"] {
            assert!(is_token(text), "{text}");
        }
        for text in
            ["ok", "EUR", "en-US", "FeatureCollection", "v2.1", "12ms", "2024-01-01T10:00:00Z", "a1@b.c", "Q3 2024"]
        {
            assert!(!is_token(text), "{text}");
        }
    }
}
