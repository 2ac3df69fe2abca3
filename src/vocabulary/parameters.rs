//! The query parameters by which APIs are asked for a page.

use super::matches;
use crate::model::words::squash;

/// What a request's own parameter does.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    Page,
    Offset,
    /// An offset or a page beside a page size. Alone it may be a time or an id.
    Vague,
    Size,
    Cursor,
}

#[rustfmt::skip]
const ROLES: &[(Role, &[&str])] = &[
    (Role::Page, &["page", "pagenumber", "pageno", "pagenum", "pagenr", "pageindex", "currentpage", "paged", "pg"]),
    (Role::Offset, &["offset", "skip", "startat", "sysparmoffset", "pageoffset", "resultoffset", "skipcount", "firstresult",
        "startindex", "startposition", "startrecord", "startrow"]),
    (Role::Vague, &["start", "from", "p"]),
    (Role::Size, &["*limit", "*perpage", "per", "*pagesize", "pagelen", "size", "top", "take", "count", "rows", "maxresults",
        "maxrecords", "maxitems", "*recordcount", "max", "first", "num", "retmax", "maxcount", "maxrows", "numresults"]),
    (Role::Cursor, &["*cursor", "*after", "pagetoken", "paginationtoken", "pagingtoken", "next*", "continuation*", "*marker",
        "skiptoken", "pageinfo", "scrollid"]),
];

/// Where a cursor goes back, if not under its own name.
#[rustfmt::skip]
const CURSORS: &[(&str, &[&str])] = &[
    ("nextpagetoken", &["pageToken", "page_token", "pagination_token"]),
    ("nextcursor", &["cursor", "start_cursor", "after", "startCursor", "starting_after", "page_cursor"]),
    ("nexttoken", &["next_token", "pagination_token"]),
    ("opcnextpage", &["page"]),
    ("nextpagenumber", &["page"]),
    ("next", &["cursor", "_next", "after", "start_cursor"]),
    ("nextmarker", &["marker"]),
    ("nextcontinuationtoken", &["continuation-token"]),
    ("mscontinuationtoken", &["continuationToken"]),
    ("sforcelocator", &["locator"]),
    ("aftercursor", &["page[after]", "cursor", "after"]),
    ("endcursor", &["after"]),
    ("lastid", &["after", "starting_after", "after_id"]),
];

/// Tried where nothing names a parameter, the most usual first.
pub const USUAL_PAGE: &str = "page";
pub const USUAL_OFFSETS: &[&str] = &["offset", "skip", "startAt", "$offset", "$skip", "start", "from", "startIndex"];
pub const USUAL_CURSORS: &[&str] = &["cursor", "after", "since"];
pub const USUAL_LAST_ID: &str = "starting_after";
/// Tried last, and only where the server shows that it has more: a name, and the text around the page number.
pub const RARE_PAGES: &[(&str, &str, &str)] = &[("pageNumber", "", ""), ("q", "(page:", ")")];

/// The last word of a size parameter, and the word that its partner then has: `$top` and `$skip`.
pub const SIZE_TO_OFFSET: &[(&str, &str)] =
    &[("limit", "offset"), ("limit]", "offset]"), ("top", "skip"), ("take", "skip")];
pub const SIZE_TO_PAGE: &[(&str, &str)] = &[("[size]", "[number]"), ("_limit", "_page"), ("pageSize", "pageNumber")];

pub fn role(name: &str) -> Option<Role> {
    let name = squash(name);
    ROLES.iter().find(|(_, names)| matches(names, &name)).map(|(role, _)| *role)
}

/// Whether a parameter of this name says which page to send.
pub fn is_position(name: &str) -> bool {
    matches!(role(name), Some(Role::Page | Role::Offset))
}

/// The parameters in which a cursor of this name is known to go back.
pub fn for_cursor(field: &str) -> &'static [&'static str] {
    let field = squash(field);
    CURSORS.iter().find(|(name, _)| *name == field).map_or(&[], |(_, parameters)| parameters)
}

/// `next_page_token` gives `page_token`, and `nextPageToken` gives `pageToken`.
pub fn without_next(name: &str) -> Option<String> {
    let rest = name.get(4..).filter(|_| name.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("next")))?;
    let mut letters = rest.trim_start_matches(['_', '-']).chars();
    let first = letters.next()?;
    let first = if name.starts_with('N') { first } else { first.to_ascii_lowercase() };
    Some(format!("{first}{}", letters.as_str()))
}
