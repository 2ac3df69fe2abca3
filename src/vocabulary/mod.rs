//! What APIs call things. Every list of field and parameter names that finding rows, paging and `import` use is here.
//!
//! A name only suggests what to try. How far it may be believed is its [`Trust`], and a name that is in no list is
//! still a possible sign, so the lists need not be complete.
//!
//! Names are compared with case and punctuation gone, so `hasmore` stands for `has_more` and `X-Has-More` too.

mod fields;
pub mod parameters;
pub mod status;
pub mod structure;
pub mod values;

pub use fields::{Meaning, Name, Trust, is_paging_header};

/// No name that is made of known words is longer, and the search for those words grows with the length.
const LONGEST_KNOWN_NAME: usize = 40;

/// Whether a squashed name fits one of the patterns, in which a `*` at either end stands for any text.
pub fn matches(patterns: &[&str], name: &str) -> bool {
    patterns.iter().any(|pattern| match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(rest), Some(_)) => name.contains(rest.trim_end_matches('*')),
        (Some(end), None) => name.ends_with(end),
        (None, Some(start)) => name.starts_with(start),
        (None, None) => name == *pattern,
    })
}

fn contains_any(name: &str, words: &[&str]) -> bool {
    words.iter().any(|word| name.contains(word))
}

/// Whether a squashed name is nothing but words from these lists. This is what tells `hasmoreresults`, which is about
/// the rows, from `hasmorefacets`, which has a word of its own and so is about something else.
fn is_made_of(name: &str, lists: &[&[&str]]) -> bool {
    if name.is_empty() || name.len() > LONGEST_KNOWN_NAME {
        return name.is_empty();
    }
    let words = lists.iter().flat_map(|list| list.iter()).filter(|word| !word.is_empty());
    words.filter_map(|word| name.strip_prefix(word)).any(|rest| is_made_of(rest, lists))
}
