//! What a field beside the rows, or a header, says about the pages after this one.

use serde_json::Value;

use super::{contains_any, is_made_of, matches, values};
use crate::model::{value, words};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Meaning {
    /// There are more rows.
    More(Trust),
    /// This is the last page.
    Last(Trust),
    /// A cursor or a link that leads to the next page, unless it is blank.
    Pointer(Trust),
    /// The number of rows, or of pages, in the whole list.
    Rows(Trust),
    Pages(Trust),
    /// The server's echo of where this page is, and how large.
    Page,
    Offset,
    Size,
    /// Understood, and not about paging.
    Other,
}

/// How far a name may be believed, from most to least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
    /// Its meaning is certain, so it can end a walk.
    Sure,
    /// It is about the rows, so a request fails if nothing answers it. It ends no walk.
    Likely,
    /// It resembles such a name. If nothing answers it, that is a warning.
    Possible,
    /// Only its value suggests anything. If nothing answers it, that is a warning too.
    Unknown,
}

impl Meaning {
    pub fn trust(self) -> Option<Trust> {
        match self {
            More(trust) | Last(trust) | Pointer(trust) | Rows(trust) | Pages(trust) => Some(trust),
            _ => None,
        }
    }
}

use Meaning::{Last, More, Other, Pages, Pointer, Rows};
use Trust::{Likely, Possible, Sure, Unknown};

/// Words that stand for the rows, or for nothing, in any name below.
#[rustfmt::skip]
const ROW_WORDS: &[&str] = &[
    "result", "record", "row", "item", "entry", "entries", "element", "hit", "document", "doc", "object", "match", "matches",
    "data", "list", "set", "of", "s", "pagination", "paging", "odata", "hydra",
];

#[rustfmt::skip]
const FLAG_WORDS: &[&str] = &[
    "has", "is", "are", "there", "no", "not", "page", "available", "exist", "to", "fetch", "load", "stream", "reached", "transfer",
    "max", "after", "response", "value", "job",
];
/// With these a flag is certain either way. `true` says more for the first list, and no more for the second.
const SAYS_MORE: &[&str] = &["more", "next"];
const SAYS_LAST: &[&str] = &["last", "endof", "isend", "eof", "finalpage", "isfinal"];
/// With these a flag may be about one page, so it is believed only when it says that there is more.
const SAYS_CUT: &[&str] = &[
    "truncated",
    "additional",
    "continue",
    "capped",
    "limit",
    "exceeded",
    "partial",
    "incomplete",
    "remaining",
    "overflow",
];
const SAYS_DONE: &[&str] = &["done", "finished", "completed", "complete", "exhausted"];

#[rustfmt::skip]
const NEXT_WORDS: &[&str] = &[
    "next", "page", "cursor", "token", "link", "url", "uri", "href", "marker", "offset", "continuation", "number", "after",
    "starting", "opc",
];
#[rustfmt::skip]
const POINTER_WORDS: &[&str] = &[
    "start", "at", "key", "batch", "id", "from", "since", "position", "index", "range", "mark", "search", "skip", "state",
    "query", "value", "evaluated", "last", "ms", "goog", "amz",
];
/// A name made of the two lists above is a pointer if it has one of these, or stands in an object about paging.
#[rustfmt::skip]
const POINTS: &[&str] = &[
    "next", "cursor", "after", "continuation", "continue", "scroll", "marker", "bookmark", "resume", "resumption", "locator",
    "iterator", "pagetoken", "paginationtoken", "pagingtoken", "skiptoken", "pagingstate", "lastevaluated", "more",
];
const POINTS_IN_PAGING: &[&str] = &["token", "key", "position", "older", "forward"];
/// These say where a page ends, whether or not another follows.
const POSITIONS: &[&str] = &["endcursor", "last*", "*position", "*token", "*cursor*", "*next*", "*continu*", "offset"];

const TOTAL_WORDS: &[&str] = &["total", "count", "size", "number", "num", "nb", "all", "overall", "full", "wp"];
const MATCH_WORDS: &[&str] = &["found", "matched", "matching", "filtered", "available", "table"];
const SURE_TOTALS: &[&str] = &["odatacount", "numfound", "numbermatched", "recordsfiltered", "filteredtablerowscount"];
const LEFT_WORDS: &[&str] = &["remaining", "left", "pending"];

const PAGE_ECHOES: &[&str] = &["page", "currentpage", "pagenumber", "pageno", "pagenum", "pageindex", "number"];
const OFFSET_ECHOES: &[&str] = &["offset", "start", "startat", "skip", "startindex", "startposition"];
const SIZE_ECHOES: &[&str] =
    &["*perpage", "pagesize", "pagelen", "pagelength", "limit", "maxresults", "maxitems", "top"];

/// Names, and objects, that look back or at another run, or that are about the account's limits.
#[rustfmt::skip]
const ELSEWHERE: &[&str] = &[
    "*prev*", "*before*", "first*", "startcursor", "self", "*synctoken", "*synccursor", "*delta*", "*ratelimit*", "*quota*", "nextjs*",
    "moreinfo*", "shards", "clusters", "*unfiltered*",
];
/// A value under a name with one of these words is about the call or the account, and is never a cursor or a total.
#[rustfmt::skip]
const ABOUT_THE_CALL: &[&str] = &[
    "request", "req", "trace", "correlation", "transaction", "ray", "span", "log", "etag", "checksum", "hash", "signature",
    "version", "revision", "build", "status", "code", "kind", "type", "schema", "context", "server", "host", "node", "region",
    "took", "elapsed", "duration", "latency", "time", "timestamp", "ts", "ms", "millis", "seconds", "ttl", "expires", "reset",
    "date", "year", "generated", "updated", "created", "amount", "price", "cost", "sum", "balance", "credits", "bytes", "score",
    "secret", "password", "session", "auth", "access", "refresh", "csrf", "api", "name", "title", "label", "license", "locale",
    "timezone", "sort", "order", "query", "q", "filter", "message", "description", "database", "table",
];

/// Whether a header is looked at. Most are about the transport, so one must have a word of paging in its name.
pub fn is_paging_header(name: &str) -> bool {
    const WORDS: &[&str] = &["total", "count", "next", "pag", "cursor", "more", "continu", "locator", "scroll"];
    contains_any(name, WORDS) || contains_any(name, &["marker", "last", "truncated", "partial", "incomplete", "capped"])
}

/// The name of a field or a header, and what surrounds it.
pub struct Name<'a> {
    written: &'a str,
    squashed: String,
    /// That of the object which it is in.
    parent: String,
    /// That of the list of rows, in the singular, because `has_more_orders` is about the rows if they are orders.
    list: String,
}

impl<'a> Name<'a> {
    pub fn new(written: &'a str, parent: &str, list: &str) -> Name<'a> {
        let list = words::squash(list).trim_end_matches('s').into();
        Name { written, squashed: words::squash(written), parent: words::squash(parent), list }
    }

    /// A name with nothing known about its place.
    pub fn alone(written: &'a str) -> Name<'a> {
        Name::new(written, "", "")
    }

    pub fn squashed(&self) -> &str {
        &self.squashed
    }

    pub fn meaning(&self, value: &Value) -> Meaning {
        if self.is_elsewhere() {
            return Other;
        }
        if let Some(flag) = values::flag(&self.squashed, value) {
            return self.of_flag(flag);
        }
        let count = value::count(value);
        if let Some(meaning) = count.and_then(|count| self.of_count(count)) {
            return meaning;
        }
        if let Some(meaning) = value.as_str().and_then(|text| self.of_phrase(text)) {
            return meaning;
        }
        let is_for_people = value.as_str().is_some_and(values::is_for_people);
        let is_link = value.as_str().is_some_and(|text| text.contains('?') || text.contains("://"));
        match self.pointer() {
            // A link to the last page would bring new rows too.
            _ if is_link && (self.has(&["last", "end"]) && !self.has(&["next"]) || self.parent.starts_with("last")) => {
                Other
            }
            Some(Sure) => Pointer(Sure),
            Some(Likely) if !is_for_people || self.is_named_as_cursor() => Pointer(Likely),
            _ if is_for_people || self.is_about_the_call() => Other,
            Some(_) if values::is_blank(value) || count.is_some() => Pointer(Possible),
            _ if count.is_some() => Rows(if self.resembles_total() { Possible } else { Unknown }),
            resembles if is_link || value.as_str().is_some_and(values::is_token) => {
                Pointer(resembles.unwrap_or(Unknown))
            }
            _ => Other,
        }
    }

    /// Whether it is about something other than the pages to come, whatever its value.
    pub fn is_elsewhere(&self) -> bool {
        matches(ELSEWHERE, &self.squashed) || matches(ELSEWHERE, &self.parent)
    }

    /// Whether it is a flag or a pointer that no record would have. A record may well have a `next` or a `more`.
    pub fn is_only_in_pages(&self) -> bool {
        let is_sign = self.of_flag(true) == More(Sure) || self.pointer() == Some(Sure);
        is_sign && !matches(&["next", "more", "nextnumber"], &self.squashed)
            || matches(&["istruncated", "continuationtoken"], &self.squashed)
    }

    /// Whether a number under it counts rows or pages, or says where a page is.
    pub fn is_counter(&self) -> bool {
        let is_counter = match self.of_count(2) {
            Some(Rows(trust) | Pages(trust)) => trust <= Likely,
            meaning => matches!(meaning, Some(Meaning::Page | Meaning::Offset | Meaning::Size)),
        };
        is_counter && !matches(&["number", "top"], &self.squashed)
    }

    /// Whether it has a word that only a cursor has.
    pub fn is_named_as_cursor(&self) -> bool {
        contains_any(
            &self.squashed,
            &["cursor", "token", "continu", "pag", "marker", "since", "start", "from", "range"],
        )
    }

    /// Whether it is made of the words in `lists`, and of words for the rows.
    fn has_only(&self, lists: &[&[&str]]) -> bool {
        is_made_of(&self.squashed, &[&[ROW_WORDS, &[&self.list]], lists].concat())
    }

    fn has(&self, words: &[&str]) -> bool {
        contains_any(&self.squashed, words)
    }

    fn has_word(&self, among: &[&str]) -> bool {
        words::split(self.written).iter().any(|word| among.contains(&word.as_str()))
    }

    fn is_about_the_call(&self) -> bool {
        // An id other than that of the last row belongs to the call or to whatever the rows belong to.
        let is_id = self.has_word(&["id", "uuid", "guid"]) && !self.has(&["next", "last", "max", "min", "end"]);
        is_id || self.has_word(ABOUT_THE_CALL) && !self.has(&["cursor", "continu"])
    }

    fn of_flag(&self, flag: bool) -> Meaning {
        let is_plain = self.has_only(&[FLAG_WORDS, SAYS_MORE, SAYS_LAST, SAYS_CUT, SAYS_DONE]);
        let flag = flag != (is_plain && self.squashed.starts_with("no"));
        let (says_more, trust) = match is_plain {
            true if self.has(SAYS_MORE) => (flag, Sure),
            true if self.has(SAYS_LAST) => (!flag, Sure),
            true if self.has(SAYS_CUT) => (flag, Likely),
            true if self.has(SAYS_DONE) => (!flag, Likely),
            _ if self.has_word(&["more", "next", "truncated", "capped", "incomplete"]) => (flag, Possible),
            _ if self.has_word(&["last", "end", "final"]) => (!flag, Possible),
            _ => return Other,
        };
        match (says_more, trust) {
            (true, _) => More(trust),
            (false, Possible) => Other,
            (false, _) => Last(trust),
        }
    }

    /// A value such as `MoreDataAvailable` is a flag under any name.
    fn of_phrase(&self, text: &str) -> Option<Meaning> {
        let phrase = Name::new(text, "", &self.list);
        let is_flag = phrase.has(&["more", "truncated"]) && phrase.has_only(&[FLAG_WORDS, &["more"], SAYS_CUT]);
        is_flag.then(|| if phrase.squashed.starts_with("no") { Last(Likely) } else { More(Likely) })
    }

    fn of_count(&self, count: u64) -> Option<Meaning> {
        let name = self.squashed.as_str();
        let is_total = self.has(&["total"]) && self.has_only(&[TOTAL_WORDS, MATCH_WORDS]);
        let counts_pages = || self.has(&["page"]) && self.has_only(&[TOTAL_WORDS, &["page"]]);
        Some(match name {
            _ if self.pointer() == Some(Sure) => return None,
            _ if matches(PAGE_ECHOES, name) => Meaning::Page,
            _ if matches(OFFSET_ECHOES, name) => Meaning::Offset,
            _ if matches(SIZE_ECHOES, name) => Meaning::Size,
            "lastpage" | "maxpage" => Pages(Likely),
            _ if counts_pages() && !self.has(&["size", "item", "result", "record"]) => Pages(Sure),
            // A summary adds up the rows' values as often as it counts them.
            "total" if self.parent == "summary" => Other,
            "value" if self.parent == "total" => Rows(Sure),
            "itemcount" if self.parent == "pagination" => Rows(Sure),
            _ if is_total || matches(SURE_TOTALS, name) || self.written == "__count" => Rows(Sure),
            // Alone, these are as often about calls, bytes or this one page.
            "count" | "size" => Rows(Possible),
            "remaining" | "left" | "pending" => {
                if count > 0 {
                    More(Possible)
                } else {
                    Other
                }
            }
            _ if self.has(LEFT_WORDS) && self.has_only(&[LEFT_WORDS, &["count", "page"]]) => {
                if count > 0 {
                    More(Likely)
                } else {
                    Last(Likely)
                }
            }
            _ if self.has(&["count", "num", "nb", "found", "matching"])
                && self.has_only(&[TOTAL_WORDS, MATCH_WORDS]) =>
            {
                Rows(Likely)
            }
            _ if self.has(&["pag"]) && self.has_word(&["total"]) && !self.has(&["size", "per", "view"]) => {
                Pages(Possible)
            }
            _ => return None,
        })
    }

    fn resembles_total(&self) -> bool {
        self.has_word(&["total", "count", "hits", "matches", "results", "found", "num", "nb"])
    }

    /// How sure it is, by the name alone, that this leads to the next page.
    fn pointer(&self) -> Option<Trust> {
        let name = self.squashed.as_str();
        let is_under_next = self.parent.starts_with("next") && is_made_of(&self.parent, &[NEXT_WORDS]);
        let is_in_paging = matches(&["pag*", "*links", "cursor*", "continue"], &self.parent);
        if (self.has(&["next"]) || is_under_next) && self.has_only(&[NEXT_WORDS]) || name == "sforcelocator" {
            Some(Sure)
        } else if matches(&["endcursor", "lastid"], name) {
            Some(Possible)
        } else if self.has(POINTS) && self.has_only(&[NEXT_WORDS, POINTER_WORDS, POINTS])
            || is_in_paging && matches(POINTS_IN_PAGING, name)
            || is_under_next && self.has_only(&[NEXT_WORDS, POINTER_WORDS])
            || matches(&["continue", "cursor"], &self.parent) && !matches(&["has*", "total*", "limit", "count"], name)
            || name == "offset"
        {
            Some(Likely)
        } else {
            matches(POSITIONS, name).then_some(Possible)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_name_is_believed_as_far_as_its_words_are_about_the_rows() {
        for (name, value, wanted) in [
            ("has_more", json!(false), Last(Sure)),
            ("hasmoreresults", json!("Y"), More(Sure)),
            ("has_more_orders", json!(false), Last(Sure)),
            ("has_more_facets", json!(false), Other),
            ("has_more_facets", json!(true), More(Possible)),
            ("no_more_data", json!(true), Last(Sure)),
            ("end_of_stream", json!(true), Last(Sure)),
            ("end_of_day", json!(true), Other),
            ("IsTruncated", json!("false"), Last(Likely)),
            ("exceededTransferLimit", json!(true), More(Likely)),
            ("OverallStatus", json!("MoreDataAvailable"), More(Likely)),
            ("more_results", json!("NO_MORE_RESULTS"), Last(Likely)),
            ("@odata.nextLink", json!("https://h/2"), Pointer(Sure)),
            ("next_page", json!(2), Pointer(Sure)),
            ("bookmark", json!("b"), Pointer(Likely)),
            ("next_invoice", json!("INV-7"), Pointer(Possible)),
            ("next_billing", json!("2024-01-01"), Other),
            ("zork", json!("eyJpZCI6NH0"), Pointer(Unknown)),
            ("request_id", json!("eyJpZCI6NH0"), Other),
            ("total_orders", json!(9), Rows(Sure)),
            ("nbHits", json!(9), Rows(Likely)),
            ("total_views", json!(9), Rows(Possible)),
            ("total_amount", json!(9), Other),
            ("zork", json!(9), Rows(Unknown)),
            ("X-WP-TotalPages".trim_start_matches("X-"), json!("3"), Pages(Sure)),
        ] {
            assert_eq!(Name::new(name, "", "orders").meaning(&value), wanted, "{name}: {value}");
        }
    }
}
