//! What the names in a response say about its structure: which hold the rows, which wrap them and which describe them.

use super::{Name, is_made_of, matches};
use crate::model::words::{split, squash};

/// Names under which APIs put their rows.
const ROWS: &str = "data items item results result records record rows row value values hits entry entries edges nodes \
    content contents elements list objects docs documents resources features collection";
/// Those of them that a record would not use for a list of its own.
const ONLY_ROWS: &str = "data results records rows";
/// Objects that only hold the answer.
const WRAPPERS: &str = "data d result results response payload body embedded queryresponse envelope record item";
/// Lists and objects that describe the rows or the call, and are never the rows.
const ASIDES: &str = "errors error warnings warning meta metadata responsemetadata pagination paging pageinfo pageable \
    extensions aggregations aggs shards sort schemas included includes linked sideloads expand debug header context \
    responseheader primarykeys expandedcolumns expandablecolumns suggestedfacets facetresults facetcounts unreachable \
    bbox crs cursor cursors next prev previous page query params parameters request errormessages warningmessages";
/// Those of them that may also be what an API lists, where no other list is.
const LISTED_ASIDES: &str = "schemas parameters params extensions metadata includes context shards aggregations";
/// Words in the names of lists that repeat how the rows were asked for.
const SETTINGS: &str = "sort sorted order group filter select expand";
/// Lists that describe the rows where there are any, and may be the rows where nothing else is.
const WEAK_ASIDES: &str = "links link columns cols columnheaders fields headers facets filters schema names notices";
/// Objects that hold facts about the rows. A total or a "no more" under any other name is about something else.
#[rustfmt::skip]
const CONTAINERS: &[&str] = &[
    "*meta*", "*pag*", "*link*", "*cursor*", "*info", "next*", "total", "summary", "continue", "stats", "counts", "resultset",
    "*information", "additionaldata", "header", "attributes", "nav*", "*status",
];
/// Members that say what kind of thing an object is, and the last words of those kinds that are lists.
const KINDS: &str = "kind type resourcetype object";
const LIST_KINDS: &str = "list collection bundle";
/// A name with any of these words is about paging.
const PAGING_WORDS: &str = "page paging pagination cursor continuation scroll odata marker bookmark";
/// A name made only of these words is about paging, or the state of the call.
const STATUS_WORDS: &str = "total count num number nb size length limit offset skip take top start end from to at index \
    position per max min next prev previous first last current has have is more done finished complete incomplete \
    truncated remaining available pages results result records record items item rows row entries elements hits found \
    matches matched returned filtered of in url uri href link links self token after before since until sync delta \
    ok success successful succeeded status code message msg error errors err errcode errmsg warning warnings info took \
    timed out time timestamp elapsed duration ms millis seconds processing execution response request trace correlation \
    api version kind object type etag score empty sorted sort order by direction query q search generated server \
    cached cache rate quota backoff copyright license attribution jsonrpc stat reason detail exact estimated resource \
    batch continue key keys set left ack http estimate batchcomplete final additional reached capped resume \
    locator evaluated matching all full overall update help cache ts exhaustive hydra view list";
/// Those of them that are data when they are the whole name.
const ALONE_DATA: &str = "key item record row resource search batch set number resume update view list";
/// Ids that belong to the call, not to a record.
const CALL_IDS: &str = "request req trace correlation error scroll next last first max min since start end pit query \
    search response log span after before oldest newest cursor ray debug";

fn among(list: &str, name: &str) -> bool {
    let whole = |(at, _): (usize, &str)| {
        let spaced = |at: usize| list.as_bytes().get(at).is_none_or(|&byte| byte == b' ');
        spaced(at.wrapping_sub(1)) && spaced(at + name.len())
    };
    !name.is_empty() && list.contains(name) && list.match_indices(name).any(whole)
}

pub fn holds_rows(name: &str) -> bool {
    among(ROWS, &squash(name))
}

pub fn holds_only_rows(name: &str) -> bool {
    among(ONLY_ROWS, &squash(name))
}

pub fn is_plural(name: &str) -> bool {
    name.ends_with('s') && !name.ends_with("ss") || among("children people", name)
}

pub fn is_container(name: &str) -> bool {
    matches(CONTAINERS, &squash(name))
}

/// Whether a member such as `"kind": "compute#instanceList"` says that its object is a list. A record may be of the
/// type `list`, so one word is not enough.
pub fn says_it_is_a_list(name: &str, text: &str) -> bool {
    among(KINDS, &squash(name)) && matches!(&split(text)[..], [_, .., last] if among(LIST_KINDS, last))
}

pub fn is_wrapper(name: &str) -> bool {
    among(WRAPPERS, &squash(name))
}

pub fn is_aside(name: &str) -> bool {
    among(ASIDES, &squash(name)) || name == "_links" || name.starts_with('@') && name != "@graph"
}

/// Whether a list that goes with the rows holds records of its own, which the rows refer to.
pub fn is_sideload(name: &str) -> bool {
    among("included includes linked sideloads", &squash(name))
}

pub fn may_be_rows(name: &str) -> bool {
    among(LISTED_ASIDES, &squash(name)) && !name.starts_with(['_', '@'])
}

/// Such as `sort_by`, but not `order_ids`.
pub fn is_setting(name: &str) -> bool {
    matches!(&split(name)[..], [word, rest @ ..] if among(SETTINGS, word) && rest.iter().all(|word| among("by fields keys", word)))
}

pub fn is_weak_aside(name: &str) -> bool {
    among(WEAK_ASIDES, &squash(name))
}

/// Whether only a page has a member of this name.
pub fn continues(name: &str) -> bool {
    among("pagination paging pageinfo pageable", &squash(name)) || Name::alone(name).is_only_in_pages()
}

/// Whether a record may have a member of this name, but hardly two.
pub fn counts(name: &str) -> bool {
    among("count next previous prev cursor islast links", &squash(name)) || Name::alone(name).is_counter()
}

/// Whether a number of this name counts the items of a list that there are, or those of them that were sent.
pub fn counts_matches_or_sent(name: &str) -> bool {
    split(name).last().is_some_and(|word| among("available found matched returned", word))
}

/// Whether this is the usual name for an object's own id.
pub fn is_own_id(name: &str) -> bool {
    among("id uuid guid sysid", &squash(name))
}

/// Whether an object with a member of this name is something that people name, as they do not name a page.
pub fn is_title(name: &str) -> bool {
    among("name title email login username subject", &squash(name))
}

/// The member that tells the rows of a list apart: `id`, else `order_id` among orders, else an id that comes first.
pub fn id_among<'a>(members: &'a [String], list: &str) -> Option<&'a String> {
    let own = format!("{}id", squash(list).trim_end_matches('s'));
    let named = members.iter().find(|name| is_own_id(name)).or(members.iter().find(|name| squash(name) == own));
    named.or(members.first().filter(|name| is_identity(name)))
}

/// Whether a member of this name tells which record an object is.
pub fn is_identity(name: &str) -> bool {
    match &split(name)[..] {
        [word] => among("id uuid guid", word),
        [.., owner, word] => word == "id" && !among(CALL_IDS, owner) && !among(PAGING_WORDS, owner) && owner != "odata",
        [] => false,
    }
}

/// Whether a member of this name is about paging or the call, rather than data.
pub fn is_metadata(name: &str) -> bool {
    if is_identity(name) {
        return false;
    }
    let words = split(name);
    let about_the_call = |word: &String| among(STATUS_WORDS, word) || word == "id";
    // `total_orders` and `orders_count` count rows. `order` and `key` alone are data.
    let counting = matches!(&words[..], [first, last] if first == "total" && last.ends_with('s') || last == "count");
    let ambiguous = matches!(&words[..], [word] if among(ALONE_DATA, word));
    // XML attributes are often written with nothing between their words, as `firstpageuri` is.
    let is_run_together = || is_made_of(name, &[&["page"], &STATUS_WORDS.split(' ').collect::<Vec<_>>()]);
    is_aside(name)
        || name.contains("page") && is_run_together()
        || is_weak_aside(name)
        || counts(name)
        || continues(name)
        || name.starts_with(['_', '$']) && !is_wrapper(name)
        || words.iter().any(|word| among(PAGING_WORDS, word))
        || counting
        || !words.is_empty() && !ambiguous && words.iter().all(about_the_call)
}

/// Whether the XML element `parent` is a list of `child` elements, even where there is just one.
pub fn lists(parent: &str, child: &str, like_a_row: bool) -> bool {
    let (parent, child) = (squash(parent), squash(child));
    let plural = parent.strip_prefix(&child).is_some_and(|end| among("s es list set collection array", end))
        || child.strip_suffix('y').is_some_and(|stem| parent.strip_suffix("ies") == Some(stem))
        || parent.strip_prefix("arrayof") == Some(&child);
    !child.is_empty() && plural || like_a_row && among("item entry row record", &child)
}
