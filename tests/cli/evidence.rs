//! What a table's wholeness rests on, and the answers that once gave a wrong table with exit 0.

use serde_json::{Value, json};

use crate::support::{Call, Ran, Reply, Rider, get, records, slice};
use crate::{history, web};

/// Runs a GET named `T`.
fn run<R: Into<Reply>>(url: &str, settings: &str, answer: impl FnMut(&Call) -> R + Send + 'static) -> Ran {
    let rider = Rider::new();
    rider.api.on("/t", answer);
    rider.run_job(&[get("T", url)], &format!("concurrency = 1\n[request.T]\n{settings}"), &[])
}

fn run_once(reply: impl Into<Reply>, settings: &str) -> Ran {
    let reply = reply.into();
    run("/t", settings, move |_| reply.clone())
}

/// Ten of `all` rows, from the offset in this parameter.
fn ten(call: &Call, parameter: &str, all: usize) -> Vec<Value> {
    slice(&records(1..=all), call.number(parameter).unwrap_or(0), 10)
}

#[track_caller]
fn whole(ran: Ran, all: usize, evidence: &str) {
    let ran = ran.exits(0);
    assert_eq!(ran.rows("T"), records(1..=all));
    assert_eq!((&ran.entry("T")["evidence"], &ran.entry("T")["warnings"]), (&json!(evidence), &json!([])));
}

#[test]
fn evidence_says_what_showed_the_end() {
    whole(run("/t", "", |call| json!({"data": ten(call, "offset", 25), "total": 25})), 25, "counted");
    whole(run("/t?offset=0", "", |call| ten(call, "offset", 25)), 25, "ended");
    whole(run_once(records(1..=7), ""), 7, "unconfirmed");
    whole(run_once(records(1..=10), "paging = \"none\""), 10, "unconfirmed");
}

#[test]
fn a_child_has_no_better_evidence_than_its_parent() {
    let rider = Rider::new();
    rider.api.always("/t", records(1..=1));
    rider.api.always("/t/1", json!({"data": records(1..=3), "total": 3}));
    let ran = rider.run(&[get("T", "/t"), get("Child", "/t/{{Link(T,id)}}")], &[]).exits(0);
    assert_eq!(ran.entry("Child")["evidence"], "unconfirmed");
}

#[test]
fn a_warning_reaches_the_console_the_history_and_the_web_app() {
    let items = [get("T", "/t")];
    let rider = Rider::new();
    rider.api.always("/t", records(1..=10));
    let source = rider.collection(&items);
    let quiet = rider.call(&["run", source, "--out", "out", "-q"]).exits(0);
    assert!(quiet.stderr.contains("paging = \"none\""), "{}", quiet.stderr);
    let recorded = history::runs(&rider, source)[0].to_string();
    assert!(recorded.contains("unconfirmed") && recorded.contains("paging = "), "{recorded}");

    let (rider, app) = web::shop(&items);
    rider.api.always("/t", records(1..=10));
    app.run("shop").says(200, &["unconfirmed", "paging = "]);
}

#[test]
fn a_silent_cap_is_passed_and_a_filter_is_not_taken_for_an_offset() {
    whole(run("/t", "", |call| ten(call, "skip", 34)), 34, "ended");
    run("/t?first=7", "", |_| records(1..=7)).warned("T", &["exactly 7 rows"]);
    let filtered = |call: &Call| records(if call.query("start").is_some() { 101..=105 } else { 1..=10 });
    assert_eq!(run("/t", "", filtered).warned("T", &["paging = \"none\""]).rows("T"), records(1..=10));
}

#[test]
fn a_total_that_counts_only_a_capped_page_does_not_end_the_walk() {
    let ran = run("/t?limit=100", "", |call| {
        let rows = ten(call, "offset", 23);
        json!({"total": rows.len(), "data": rows})
    });
    whole(ran, 23, "ended");
}

#[test]
fn an_end_cursor_with_no_flag_is_followed() {
    let ran = run("/t", "", |call| {
        let start = call.query("after").map_or(0, |cursor| cursor[1..].parse().unwrap());
        let rows = slice(&records(1..=17), start, 7);
        let cursor = rows.last().map(|row| format!("c{}", row["id"]));
        json!({"nodes": rows, "pageInfo": {"endCursor": cursor}})
    });
    whole(ran, 17, "ended");
}

#[test]
fn totals_under_other_names_are_checked() {
    run_once(json!({"users": records(1..=3), "next_page": null, "count": 9}), "").failed("T", &["9"]);
    run_once(
        json!({"data": {"search": {"issueCount": 9, "nodes": records(1..=3), "pageInfo": {"hasNextPage": false}}}}),
        "",
    )
    .failed("T", &["9"]);
}

#[test]
fn a_result_that_says_it_is_partial_fails_unless_the_user_says_otherwise() {
    for (name, sign) in [("_clusters", json!({"total": 2, "skipped": 1})), ("terminated_early", json!(true))] {
        let body = json!({name: sign, "hits": {"hits": records(1..=3)}});
        run_once(body.clone(), "").failed("T", &[name]);
        assert_eq!(run_once(body, "fail_when = false").exits(0).ids("T"), [1, 2, 3]);
    }
}

#[test]
fn an_offset_that_is_the_last_key_gives_every_row_once() {
    let numbers: Vec<usize> = (1..=300).filter(|number| number % 7 != 0).collect();
    for url in ["/t", "/t?offset=0"] {
        let all = numbers.clone();
        let ran = run(url, "", move |call| {
            let after = all.iter().filter(|number| **number > call.number("offset").unwrap_or(0)).take(100);
            let journals: Vec<_> =
                after.map(|it| json!({"JournalID": format!("j{it}"), "JournalNumber": it})).collect();
            json!({"Status": "OK", "Journals": journals})
        });
        let got: Vec<_> = ran.exits(0).rows("T").iter().map(|row| row["JournalNumber"].clone()).collect();
        assert_eq!(json!(got), json!(numbers), "{url}");
    }
}

#[test]
fn pages_that_are_filtered_after_they_are_cut_give_every_row_once() {
    let is_shown = |number: &usize| !number.is_multiple_of(9) && !(60..75).contains(number);
    let user = |number| json!({"accountId": format!("u{number}")});
    let ran = run("/t?startAt=0&maxResults=50", "", move |call| {
        let page = (1..=200).skip(call.number("startAt").unwrap()).take(50);
        page.filter(is_shown).map(user).collect::<Vec<_>>()
    });
    assert_eq!(ran.exits(0).rows("T"), (1..=200).filter(is_shown).map(user).collect::<Vec<_>>());
}

#[test]
fn a_link_about_another_resource_is_not_followed() {
    let reply = Reply::from(records(1..=3)).header("Link", "</elsewhere?page=2>; rel=\"next\"; anchor=\"/other\"");
    whole(run_once(reply, ""), 3, "unconfirmed");
}

#[test]
fn what_stands_beside_the_rows_is_no_row() {
    let patient = json!({"resource": {"resourceType": "Patient", "id": "p"}, "search": {"mode": "match"}});
    let remark = json!({"resourceType": "OperationOutcome", "issue": [{"severity": "information"}]});
    let entries = json!([patient, {"resource": remark, "search": {"mode": "outcome"}}]);
    let bundle = json!({"resourceType": "Bundle", "type": "searchset", "total": 1, "entry": entries});
    assert_eq!(run_once(bundle, "").exits(0).rows("T"), [patient["resource"].clone()]);

    let zones = json!({"kind": "compute#zoneList", "id": "projects/p/zones", "items": records(1..=7)});
    assert_eq!(run_once(zones, "").exits(0).rows("T"), records(1..=7));

    let no_calls = r#"<TwilioResponse><Calls page="0" pagesize="50" start="0" end="0" uri="/t"
        firstpageuri="/t?Page=0" previouspageuri="" nextpageuri=""/></TwilioResponse>"#;
    assert_eq!(run_once(Reply::text("application/xml", no_calls), "").exits(0).entry("T")["rows"], 0);
}

#[test]
fn a_body_with_no_length_that_is_cut_is_asked_for_again() {
    let head = "HTTP/1.1 200 OK\r\nContent-Type: text/csv\r\n\r\n";
    let body = "id,name\n1,row 1\n2,row 2\n";
    for cut_at in [0, "id,name\n1,row 1\n".len(), body.len() - 3] {
        let rider = Rider::new();
        rider.api.in_turn("/t", [&body[..cut_at], body].map(|sent| Reply::raw(&format!("{head}{sent}"))));
        assert_eq!(rider.run(&[get("T", "/t")], &[]).exits(0).rows("T"), records(1..=2), "{cut_at}");
    }
    run_once(Reply::text("text/csv", "id,name,city\n1,a,Oslo\n2,b"), "").failed("T", &["cells"]);
}

#[test]
fn a_blank_answer_after_a_promise_of_more_is_retried_and_then_fails() {
    let first = || Reply::from(json!({"data": records(1..=3), "next": "/t?p=2"}));
    let rider = Rider::new();
    rider.api.in_turn("/t", [first(), json!({}).into(), json!({"data": records(4..=5), "next": null}).into()]);
    whole(rider.run(&[get("T", "/t")], &[]), 5, "ended");

    rider.api.on("/t", move |call| if call.query("p").is_some() { json!({}).into() } else { first() });
    let ran = rider.run_job(&[get("T", "/t")], "retry.retries = 1", &[]).failed("T", &["next"]);
    assert_eq!(ran.rows("T"), records(1..=5));
}

#[test]
fn a_row_that_is_deleted_in_mid_walk_hides_no_other() {
    let mut calls = 0;
    let ran = run("/t?offset={{SkipCount(10)}}", "", move |call| {
        calls += 1;
        let all = records(if calls > 1 { 2..=35 } else { 1..=35 });
        json!({"total": all.len(), "data": slice(&all, call.number("offset").unwrap(), 10)})
    });
    assert_eq!(ran.exits(0).rows("T"), records(2..=35));
}

#[test]
fn a_cut_list_inside_a_row_warns_while_nested_and_fails_as_a_table() {
    let invoices = json!([{"id": 1, "lines": {"data": records(1..=2), "has_more": true}}]);
    run_once(invoices.clone(), "").warned("T", &["lines"]);
    run_once(invoices.clone(), "nested = \"tables\"").failed("T", &["lines"]);
    run_once(invoices, "rows = \"$[*].lines.data[*]\"").failed("T", &["lines.data"]);
}

#[test]
fn only_a_list_replaces_last_nights_list() {
    let (rider, items) = (Rider::new(), [get("T", "/t")]);
    rider.api.always("/t", json!({"data": records(1..=3)}));
    rider.run(&items, &[]).exits(0);
    for shapeless in [json!({"status": "ok"}).into(), Reply::text("text/plain", "Back soon"), json!({}).into()] {
        rider.api.always("/t", shapeless);
        assert_eq!(rider.run(&items, &[]).exits(1).rows("T"), records(1..=3));
    }
    rider.api.always("/t", json!({"data": []}));
    assert_eq!(rider.run(&items, &[]).exits(0).entry("T")["rows"], 0);
}

#[test]
fn an_empty_variable_that_is_a_whole_path_segment_fails_by_name() {
    let rider = Rider::new();
    let ran = rider.run(&[get("T", "/t/{{team}}/users")], &["--var", "team="]);
    assert_ne!(ran.code, Some(0));
    assert!(format!("{}{}", ran.stdout, ran.stderr).contains("team"));
    assert_eq!(rider.api.targets(), Vec::<String>::new());
}

#[test]
fn the_paging_line_in_a_report_works_when_pasted() {
    let by_links: fn(&Call) -> Value = |call| {
        let next = call.number("at").unwrap_or(0) + 10;
        let links = if next < 25 { json!([{"rel": "next", "href": format!("/t?at={next}")}]) } else { json!([]) };
        json!({"items": ten(call, "at", 25), "links": links})
    };
    let by_number: fn(&Call) -> Value = |call| {
        let page = call.number("page").unwrap_or(1);
        json!({"items": slice(&records(1..=25), page * 10 - 10, 10), "next": (page < 3).then_some(page + 1)})
    };
    for answer in [by_links, by_number] {
        let entry = run("/t", "", answer).exits(0).entry("T");
        let line = entry["paging"].as_str().unwrap_or_else(|| panic!("{entry}"));
        assert_eq!(run("/t", line, answer).exits(0).rows("T"), records(1..=25), "{line}");
    }
}

#[test]
fn an_error_code_beside_an_empty_list_is_not_the_end() {
    let then = |last: Value| {
        run("/t?page=1", "", move |call| match call.number("page").unwrap() {
            page @ 1..=2 => json!({"retCode": 0, "retMsg": "OK", "items": records(page * 10 - 9..=page * 10)}),
            _ => last.clone(),
        })
    };
    then(json!({"retCode": 10006, "retMsg": "Too many visits", "items": []})).failed("T", &["10006"]);
    assert_eq!(then(json!({"retCode": 7, "retMsg": "No more data", "items": []})).exits(0).rows("T"), records(1..=20));
    then(json!({"resultCode": 9, "items": []})).failed("T", &["resultCode"]);
    run_once(json!({"status": "0", "message": "NOTOK", "result": []}), "").failed("T", &["NOTOK"]);
    for (name, sign) in [("error_code", json!(17)), ("isSuccess", json!(false)), ("jobComplete", json!(false))] {
        run_once(json!({"items": records(1..=7), name: sign}), "").failed("T", &[name]);
    }
    whole(run_once(json!({"items": records(1..=7), "error_code": 0, "isSuccess": true}), ""), 7, "unconfirmed");
}

#[test]
fn a_last_line_that_says_the_rows_were_cut_is_no_row() {
    let lines = "{\"id\": 1}\n{\"id\": 2}\n{\"truncated\": true}\n";
    run_once(Reply::text("application/x-ndjson", lines), "").failed("T", &["last line"]);
    let csv = "id,name\n1,a\n# truncated, more rows available\n";
    run_once(Reply::text("text/csv", csv), "").failed("T", &["last line"]);
}

#[test]
fn an_empty_first_night_does_not_make_the_envelope_the_row() {
    let (rider, items) = (Rider::new(), [get("T", "/t")]);
    let listing = |all: usize| {
        move |call: &Call| {
            let start = call.query("after").map_or(0, |after| after[3..].parse().unwrap());
            let after = (start + 10 < all).then(|| format!("t3_{}", start + 10));
            json!({"kind": "Listing", "data": {"after": after, "dist": 0, "children": slice(&records(1..=all), start, 10)}})
        }
    };
    rider.api.on("/t", listing(0));
    assert_eq!(rider.run(&items, &[]).exits(0).entry("T")["rows"], 0);
    rider.api.on("/t", listing(35));
    assert_eq!(rider.run(&items, &[]).exits(0).rows("T"), records(1..=35));
}

#[test]
fn an_xml_page_with_a_count_of_zero_has_no_rows_on_any_night() {
    let (rider, items) = (Rider::new(), [get("T", "/t")]);
    for keys in [0, 3, 0] {
        let contents: String = (0..keys).map(|key| format!("<Contents><Key>k{key}</Key></Contents>")).collect();
        let facts = format!("<Name>b</Name><KeyCount>{keys}</KeyCount><IsTruncated>false</IsTruncated>");
        let body = format!("<ListBucketResult>{facts}{contents}</ListBucketResult>");
        rider.api.always("/t", Reply::text("application/xml", body));
        assert_eq!(rider.run(&items, &[]).exits(0).entry("T")["rows"], keys);
    }
}

#[test]
fn a_page_that_is_kept_as_one_row_warns() {
    let page = json!({"format": "x", "startIndex": 0, "totalResults": 35, "v": records(1..=10)});
    run_once(page.clone(), "rows = \"$\"").warned("T", &["$.v", "further pages"]);
    assert_eq!(run_once(page, "rows = \"$\"\npaging = \"none\"").exits(0).entry("T")["warnings"], json!([]));
    run_once(json!({"gesamt": 35, "daten": records(1..=7)}), "").warned("T", &["$.daten"]);
    run_once(json!({"pagina": 1, "totalPaginas": 5, "data": records(1..=7)}), "").warned("T", &["totalPaginas"]);
}

#[test]
fn a_next_link_that_never_stops_ends_at_the_total() {
    let ran = run("/t", "", |call| {
        let next = format!("/t?offset={}", call.number("offset").unwrap_or(0) + 10);
        json!({"records": ten(call, "offset", 35), "total": 35, "_links": {"next": next}})
    });
    assert!(ran.entry("T")["calls"].as_u64() < Some(10));
    whole(ran, 35, "counted");
}

#[test]
fn an_inner_list_with_fewer_returned_than_available_is_cut() {
    let comics = json!({"available": 9, "returned": 2, "items": records(1..=2)});
    run_once(json!([{"id": 1, "comics": comics}]), "").warned("T", &["comics.items"]);
}

#[test]
fn null_does_not_replace_a_csv_table() {
    let (rider, items) = (Rider::new(), [get("T", "/t")]);
    rider.api.always("/t", Reply::text("text/csv", "id,name\n1,row 1\n"));
    rider.run(&items, &[]).exits(0);
    rider.api.always("/t", Value::Null);
    assert_eq!(rider.run(&items, &[]).exits(1).rows("T"), records(1..=1));
}

#[test]
fn a_preview_of_one_page_says_only_what_is_known() {
    let rider = Rider::new();
    let source = rider.collection(&[get("T", "/t")]);
    for (rows, wanted) in [(7, "no sign of more and none of the end"), (10, "Not known yet")] {
        rider.api.always("/t", records(1..=rows));
        let shown = rider.call(&["preview", source, "T"]).exits(0).stdout;
        assert!(shown.contains(wanted), "{shown}");
    }
}
