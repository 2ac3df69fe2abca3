//! APIs that page by number or by offset.

use super::*;

#[test]
fn jira_by_offset_and_by_token() {
    fn search(api: &Listing) -> Reply {
        let at = api.call.number("startAt").unwrap_or(0);
        json!({"expand": "schema,names", "startAt": at, "maxResults": PAGE, "total": api.all, "issues": api.rows(at)})
            .into()
    }
    fn boards(api: &Listing) -> Reply {
        let at = api.call.number("startAt").unwrap_or(0);
        json!({"maxResults": PAGE, "startAt": at, "isLast": api.after(at).is_none(), "values": api.rows(at)}).into()
    }
    fn new_search(api: &Listing) -> Reply {
        let at = api.offset("nextPageToken");
        with(
            json!({"issues": api.rows(at), "isLast": api.after(at).is_none()}),
            "nextPageToken",
            api.after(at).map(token),
        )
        .into()
    }
    reads_whole(search, "/rest/api/2/search?jql=project%3DA&maxResults=1000");
    reads_whole(boards, "/rest/agile/1.0/board");
    reads_whole(new_search, "/rest/api/3/search/jql?jql=project%3DA");
}

#[test]
fn wordpress_with_an_error_past_the_end() {
    fn posts(api: &Listing) -> Reply {
        let (page, offset) = api.page("page");
        if page > api.pages().max(1) {
            return refusal(400, json!({"code": "rest_post_invalid_page_number", "data": {"status": 400}}));
        }
        Reply::from(api.rows(offset)).header("X-WP-Total", api.all).header("X-WP-TotalPages", api.pages())
    }
    reads_whole(posts, "/wp-json/wp/v2/posts");
    reads_whole(posts, "/wp-json/wp/v2/posts?per_page=10&page=1");
}

#[test]
fn xero_with_its_own_dates_and_an_envelope_that_has_an_id() {
    /// With no `page` it gives everything at once.
    fn invoices(api: &Listing) -> Reply {
        let (is_paged, (page, offset)) = (api.call.query("page").is_some(), api.page("page"));
        let invoice =
            |n| json!({"InvoiceID": n, "Reference": format!("row {n}"), "Date": "/Date(1700000000000+0000)/"});
        let rows: Vec<_> = if is_paged { api.numbers(offset) } else { 1..api.all + 1 }.map(invoice).collect();
        let envelope =
            json!({"Id": "c1", "Status": "OK", "ProviderName": "App", "DateTimeUTC": "/Date(1)/", "Invoices": rows});
        let pagination = json!({"page": page, "pageSize": PAGE, "pageCount": api.pages(), "itemCount": api.all});
        with(envelope, "pagination", is_paged.then_some(pagination)).into()
    }
    reads_whole(invoices, "/api.xro/2.0/Invoices");
    reads_whole(invoices, "/api.xro/2.0/Invoices?page=1");
    assert_eq!(run(invoices, 1, get("T", "/Invoices"), "").rows("T")[0]["Date"], "2023-11-14T22:13:20Z");
}

#[test]
fn quickbooks_inside_the_text_of_its_query() {
    /// `maxResults` and `totalCount` count this page, and past the end the entity is missing.
    fn query(api: &Listing) -> Reply {
        let text = api.call.query("query").unwrap();
        let start =
            text.split_once("STARTPOSITION ").map_or(1, |(_, rest)| rest.split(' ').next().unwrap().parse().unwrap());
        let rows = api.rows(start - 1);
        let found =
            json!({"Invoice": rows, "startPosition": start, "maxResults": rows.len(), "totalCount": rows.len()});
        json!({"QueryResponse": if rows.is_empty() { json!({}) } else { found }, "time": "2024-01-01T00:00:00.000-08:00"}).into()
    }
    reads_whole(query, "/v3/company/1/query?query=select * from Invoice");
    reads_whole(query, "/v3/company/1/query?query=select * from Invoice STARTPOSITION 1 MAXRESULTS 10");
}

#[test]
fn socrata_which_gives_no_sign_of_more() {
    let rows: Mock = |api| api.rows(api.call.number("$offset").unwrap_or(0)).into();
    reads_whole(rows, "/resource/abcd-1234.json?$order=:id&$limit=10&$offset=0");
    reads_whole(rows, "/resource/abcd-1234.json?$order=:id");
}
