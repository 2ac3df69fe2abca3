//! What an object's own members say about it: that it is a record, a page, or a description of something else.

use serde_json::Value;

use super::failure;
use super::outline::{Object, Part};
use crate::model::value;
use crate::model::words::squash;
use crate::vocabulary::{Meaning, Name, Trust, structure, values};

/// What an object with data of its own says of being a page all the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hint {
    Silent,
    /// It is a page, perhaps the only one.
    Page,
    /// There is another after it.
    More,
}

/// Whether the object under this name is metadata. Names such as `order` and `results` are so only for a scalar.
pub fn is_described(name: &str, object: &Object) -> bool {
    let metadata = structure::is_metadata(name) && !structure::is_wrapper(name) && !structure::holds_rows(name);
    structure::is_aside(name) || metadata && !has_own_identity(object) && !name.eq_ignore_ascii_case("order")
}

pub fn has_own_identity(object: &Object) -> bool {
    let identifies = |(name, part): &(String, Part)| matches!(part, Part::Scalar(_)) && structure::is_identity(name);
    !is_known_envelope(object) && object.members.iter().any(identifies)
}

/// Whether the object has a member such as `id`, as opposed to `user_id`, which a page may repeat from its request.
pub fn has_own_id(object: &Object) -> bool {
    has_own_identity(object) && object.members.iter().any(|(name, _)| structure::is_own_id(name))
}

/// Envelopes that have an id of their own: one that says it is a list, a FHIR bundle, Hydra's, Xero's, and JSON-RPC's.
pub fn is_known_envelope(object: &Object) -> bool {
    object.text("resourceType") == Some("Bundle")
        || says_it_is_a_list(object)
        || is_google_list(object)
        || object.get("hydra:member").is_some()
        || object.get("ProviderName").and(object.get("Status")).is_some() && object.get("Id").is_some()
        || object.get("jsonrpc").is_some() && !matches!(object.get("result"), Some(Part::Scalar(_)))
}

/// Whether the object says of itself that it is one page of several.
pub fn is_page(object: &Object) -> bool {
    let count = |test: fn(&str) -> bool| object.members.iter().filter(|(name, _)| test(name)).count();
    let is_slice = ["number", "size", "last"].iter().all(|name| object.get(name).is_some());
    count(structure::continues) > 0 || (is_slice || count(structure::counts) > 1) && !has_own_identity(object)
}

/// Whether an XML element is a page that holds only text, with a count of 0 or an empty element for its list.
pub fn is_page_with_no_rows(element: &Object) -> bool {
    let says_none = |(name, part): &(String, Part)| match part {
        Part::Scalar(Value::Null) => structure::is_plural(name) && !structure::is_metadata(name),
        Part::Scalar(count) => squash(name).ends_with("count") && value::count(count) == Some(0),
        _ => false,
    };
    let has_only_text = element.members.iter().all(|(_, part)| matches!(part, Part::Scalar(_)));
    has_only_text && is_page(element) && !has_own_id(element) && element.members.iter().any(says_none)
}

/// Whether a member of a page holds a cursor or a link to the next.
pub fn has_pointer(page: &Object) -> bool {
    page.members.iter().any(|(name, part)| match part {
        Part::Scalar(value) if !values::is_blank(value) => {
            matches!(Name::alone(name).meaning(value), Meaning::Pointer(Trust::Sure | Trust::Likely))
        }
        _ => false,
    })
}

/// Whether the object says that there are no rows.
pub fn counts_none(object: &Object) -> bool {
    let is_total = |name: &str| ["count", "total", "totalcount", "totalresults"].contains(&&*squash(name));
    let is_zero = |part: &Part| matches!(part, Part::Scalar(count) if value::count(count) == Some(0));
    let mut totals = object.members.iter().filter(|(name, _)| is_total(name)).peekable();
    totals.peek().is_some() && totals.all(|(_, part)| is_zero(part))
}

/// Whether the object, or its metadata, has what an empty page would: a count of 0, its own place, or no next page.
pub fn speaks_of_no_rows(object: &Object, list: &str) -> bool {
    fn speaks(parent: &str, object: &Object, list: &str) -> bool {
        object.members.iter().any(|(name, part)| match part {
            Part::Scalar(value) => match Name::new(name, parent, list).meaning(value) {
                Meaning::Rows(trust) => {
                    value::count(value) == Some(0) && (trust < Trust::Unknown || !parent.is_empty())
                }
                Meaning::Pointer(trust) => value.is_null() && (trust <= Trust::Likely || !parent.is_empty()),
                Meaning::Last(_) | Meaning::Page | Meaning::Offset => true,
                _ => value.is_null() && !parent.is_empty(),
            },
            Part::Object(inner) => structure::is_container(name) && speaks(name, inner, list),
            Part::List(_) => false,
        })
    }
    speaks("", object, list)
}

/// What the scalars and metadata of an object say of its list, which has this name and so many items.
pub fn hint(object: &Object, list: &str, length: usize) -> Hint {
    hint_under("", object, list, length)
}

fn hint_under(parent: &str, object: &Object, list: &str, length: usize) -> Hint {
    let hint = |(written, part): &(String, Part)| match part {
        Part::Scalar(value) => {
            // A record may have a `total`, a `next` or a `complete`, but not inside its `meta`.
            let may_be_data = parent.is_empty() && !Name::alone(written).is_only_in_pages();
            scalar_hint(
                &Name::new(written, parent, list),
                value,
                length,
                may_be_data && has_own_id(object),
                may_be_data,
            )
        }
        Part::Object(inner) if is_described(written, inner) => hint_under(written, inner, list, length),
        Part::List(links) if written.contains("link") && links.size() < 32 << 10 => {
            let has_next =
                links.values(false).is_ok_and(|links| links.iter().any(|it| values::next_link(it).is_some()));
            if has_next { Hint::More } else { Hint::Silent }
        }
        _ => Hint::Silent,
    };
    object.members.iter().map(hint).max().unwrap_or(Hint::Silent)
}

fn scalar_hint(name: &Name, value: &Value, length: usize, is_in_record: bool, may_be_data: bool) -> Hint {
    let is_common = |names: &[&str]| may_be_data && names.contains(&name.squashed());
    match name.meaning(value) {
        _ if is_common(&["done", "complete", "completed", "finished", "partial", "incomplete", "last"]) => Hint::Silent,
        Meaning::More(trust) if trust <= Trust::Likely => Hint::More,
        Meaning::Last(_) => Hint::Page,
        Meaning::Pointer(Trust::Sure) if values::is_blank(value) && !is_in_record => Hint::Page,
        Meaning::Pointer(trust) if trust <= Trust::Likely && !values::is_blank(value) => {
            let text = value.as_str().unwrap_or_default();
            let is_page_link = values::is_url(name.squashed(), text) && (text.contains('?') || !is_in_record);
            if !may_be_data || is_page_link || name.is_named_as_cursor() { Hint::More } else { Hint::Silent }
        }
        _ if is_common(&["total", "totalitems", "totalsize", "pages", "pagecount", "numpages"]) => Hint::Silent,
        Meaning::Rows(Trust::Sure) if value::count(value) > Some(length as u64) => Hint::More,
        Meaning::Rows(Trust::Sure) | Meaning::Pages(Trust::Sure) => Hint::Page,
        _ => Hint::Silent,
    }
}

/// Whether a value shows that its name does not mean what it would in an envelope: a price, or a country's code.
pub fn belies(name: &str, value: &Value) -> bool {
    match value {
        Value::Number(number) => name == "total" && number.as_f64().is_some_and(|total| total.fract() != 0.0),
        Value::String(code) => name == "code" && code.parse::<i64>().is_err() && !failure::says_all_is_well(code),
        _ => false,
    }
}

pub fn says_it_is_a_list(object: &Object) -> bool {
    let says_so =
        |(name, _): &(String, Part)| object.text(name).is_some_and(|it| structure::says_it_is_a_list(name, it));
    // A record such as a shopping list has a title, and its items under a name of its own.
    object.members.iter().any(says_so) && !has_title(object)
}

pub fn has_title(object: &Object) -> bool {
    object.members.iter().any(|(name, _)| structure::is_title(name))
}

fn is_google_list(object: &Object) -> bool {
    object.text("kind").is_some_and(|kind| kind.contains('#'))
        && object.get("items").is_some()
        && object.get("id").is_none()
}

/// The name of the list that the envelope itself says is the rows.
pub fn named_list(object: &Object) -> Option<&str> {
    if is_google_list(object) { Some("items") } else { object.get("meta")?.object()?.text("key") }
}
