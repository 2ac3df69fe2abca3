//! Walks through pages against awkward servers: the whole table, or a failure that says what to do.

use serde_json::{Value, json};

use crate::support::{Call, Ran, Reply, Rider, get, post, records, slice};

const COUNTED: &str = "/t?page={{PageCount(10)}}";

/// Runs a GET named `T`, and gives the targets that it called too.
fn run<R: Into<Reply>>(
    url: &str,
    settings: &str,
    answer: impl FnMut(&Call) -> R + Send + 'static,
) -> (Ran, Vec<String>) {
    let rider = Rider::new();
    rider.api.on("/t", answer);
    (rider.run_job(&[get("T", url)], &format!("concurrency = 1\n[request.T]\n{settings}"), &[]), rider.api.targets())
}

/// Ten of `all` rows, from an offset.
fn from(offset: usize, all: usize) -> Vec<Value> {
    slice(&records(1..=all), offset, 10)
}

/// For a server that takes page 0 for page 1.
fn page(call: &Call, all: usize) -> Vec<Value> {
    from(10 * call.number("page").unwrap_or(1).saturating_sub(1), all)
}

#[track_caller]
fn whole((ran, targets): (Ran, Vec<String>), all: usize) -> Vec<String> {
    assert_eq!(ran.exits(0).rows("T"), records(1..=all), "{targets:?}");
    targets
}

/// Runs one request for each reply, named by its place.
fn run_each(replies: Vec<Reply>) -> Ran {
    let rider = Rider::new();
    let items: Vec<_> = (0..replies.len()).map(|at| get(&at.to_string(), &format!("/{at}"))).collect();
    replies.into_iter().enumerate().for_each(|(at, reply)| rider.api.always(&format!("/{at}"), reply));
    rider.run(&items, &[])
}

#[test]
fn a_sign_of_more_that_nothing_answers_fails_under_any_name() {
    let signs = json!({
        "moreRecords": true, "has_more": "yes", "more": 1, "isLastPage": false, "final_page": false, "truncated": true,
        "hasAdditionalPages": true, "continuation": "abc", "next_key": "k", "cursor": "x", "bookmark": "b", "skipToken": "s",
        "next": {"page": 2}, "search_after": [10, "x"], "LastEvaluatedKey": {"pk": {"N": "10"}}, "nextStartAt": 10,
        "remainingCount": 15, "totalNumberOfItems": 25, "numFound": "25", "page_count": 3,
        "total": 25.0, "continue": {"from": "x"}, "paging": [{"next": "x"}], "stats": {"total": 25},
    });
    let (mut names, mut replies) = (Vec::new(), Vec::new());
    for (name, value) in signs.as_object().unwrap() {
        names.extend([name.as_str(); 2]);
        replies.push(json!({"data": from(0, 10), name: value}).into());
        replies.push(json!({"things": from(0, 10), "meta": {name: value}}).into());
    }
    for (name, value) in [
        ("x-has-more", "true"),
        ("x-is-last", "false"),
        ("next-range", "id ]10..; max=10"),
        ("x-ms-continuation", "abc"),
        ("x-record-count", "25"),
        ("content-range", "items 0-9/25"),
        ("x-pagination", r#"{"TotalCount": 25}"#),
    ] {
        names.push(name);
        replies.push(Reply::from(from(0, 10)).header(name, value));
    }
    let mut ran = run_each(replies);
    for (at, name) in names.iter().enumerate() {
        ran = ran.failed(&at.to_string(), &[name, "query.NAME", "paging = \"none\""]);
    }
}

#[test]
fn ordinary_metadata_costs_no_call_and_raises_no_alarm() {
    let beside = [
        json!({"count": 2, "took": 50, "request_id": "f3a9c1d2", "etag": "W/a81c"}),
        json!({"total": 2}),
        json!({"nextSyncToken": "x", "cursor": null}),
        json!({"more_info": "/docs"}),
        json!({"offset": "+01:00"}),
        json!({"summary": {"total": 1500}}),
        json!({"meta": {"next_billing": "2024-01-01", "more_results": "NO_MORE_RESULTS"}}),
        json!({"meta": {"rate_limit": {"remaining": 50, "total": 100}, "remaining": 9, "reset": 60}}),
        json!({"total": "150.00", "prev_batch_cursor": "x"}),
        json!({"pageInfo": {"endCursor": "x", "hasNextPage": false}}),
    ];
    let reply = |mut body: Value| {
        body["data"] = records(1..=2).into();
        body.into()
    };
    let ran = run_each(beside.iter().cloned().map(reply).collect()).exits(0);
    for (at, body) in beside.iter().enumerate() {
        assert_eq!((ran.ids(&at.to_string()), &ran.entry(&at.to_string())["calls"]), (vec![1, 2], &json!(1)), "{body}");
    }
    let echo = |_: &Call| json!({"data": records(1..=2), "meta": {"after": "1700000000"}});
    assert_eq!(whole(run("/t?after=1700000000", "", echo), 2).len(), 1);
}

#[test]
fn a_cursor_finds_its_parameter() {
    for (field, parameter) in [
        ("nextCursor", "after"),
        ("next_page_token", "page_token"),
        ("NextToken", "NextToken"),
        ("NextMarker", "marker"),
        ("next_key", "key"),
        ("continuation_token", "continuation_token"),
    ] {
        let answer = move |call: &Call| {
            let at = call.query(parameter).map_or(0, |cursor| cursor[1..].parse().unwrap());
            json!({"data": from(at, 25), field: (at < 20).then(|| format!("c{}", at + 10))})
        };
        let (ran, targets) = run("/t", "", answer);
        assert_eq!(ran.entry("T")["paging"], format!("query.{parameter} = \"{{{{Cursor($.{field})}}}}\""));
        whole((ran, targets), 25);
    }
}

#[test]
fn a_page_with_data_of_its_own_is_still_a_page() {
    for own in [json!({"source": "archive"}), json!({"user_id": 7})] {
        let answer = move |call: &Call| {
            let (at, mut body) = (call.number("cursor").unwrap_or(0), own.clone());
            body["orders"] = from(at, 25).into();
            body["meta"] = json!({"next_cursor": (at < 20).then_some(at + 10)});
            body
        };
        whole(run("/t", "", answer), 25);
    }
}

#[test]
fn one_row_that_grows_further_pages_fails() {
    let rider = Rider::new();
    let items = [get("T", "/t")];
    rider.api.always("/t", json!({"name": "archive", "orders": records(1..=2)}));
    assert_eq!(rider.run(&items, &[]).exits(0).rows("T").len(), 1);
    rider.api.always("/t", json!({"name": "archive", "orders": records(1..=2), "nextPageToken": "x"}));
    rider.run(&items, &[]).failed("T", &["further pages", "rows = \"$.orders\""]);
}

#[test]
fn a_literal_zero_works_on_a_server_that_counts_from_one() {
    for url in ["/t?page=0", "/t?page=0&per_page=10"] {
        whole(run(url, "", |call| page(call, 25)), 25);
    }
    let by_row = |call: &Call| from(call.number("start").unwrap().saturating_sub(1), 25);
    whole(run("/t?start=0&limit=10", "", by_row), 25);
    run("/t?page=0&per_page=10", "", |_| from(0, 10)).0.warned("T", &["exactly 10 rows"]);
}

#[test]
fn rows_that_differ_each_time_do_not_pass_for_new_pages() {
    let mut calls = 0;
    let stamped = move |_: &Call| {
        calls += 1;
        (1..=10).map(|id| json!({"id": id, "seen": calls})).collect::<Vec<_>>()
    };
    assert_eq!(run("/t?page=1", "", stamped).0.warned("T", &["exactly 10 rows"]).ids("T").len(), 10);
    let mut offset = 0;
    let shuffled = move |_: &Call| {
        offset = (offset + 3) % 16;
        json!({"total": 25, "data": from(offset, 25)})
    };
    run("/t", "", shuffled).0.failed("T", &["25 rows"]);
    let readings = |call: &Call| page(call, 25).iter().map(|row| json!({"id": 7, "at": row["id"]})).collect::<Vec<_>>();
    assert_eq!(run("/t?page=1", "", readings).0.exits(0).ids("T").len(), 25);
}

#[test]
fn a_parameter_of_the_export_is_used_only_if_it_pages() {
    let by_offset = |call: &Call| json!({"data": from(call.number("offset").unwrap_or(0), 25), "total": 25});
    for url in ["/t?offset=", "/t?page=1&offset=0&limit=10"] {
        whole(run(url, "", by_offset), 25);
    }
    // `from` is a time here, at which there is a row every two seconds.
    let by_time = |call: &Call| from(call.number("from").unwrap() / 2, 25);
    run("/t?from=0&limit=10", "", by_time).0.failed("T", &["`from` does not count rows", "LastRow"]);
}

#[test]
fn a_total_that_counts_what_is_left_or_a_row_twice_ends_nothing() {
    let left = |at: usize| json!({"data": from(at, 30), "total": 30usize.saturating_sub(at)});
    whole(run(COUNTED, "", move |call| left(10 * (call.number("page").unwrap() - 1))), 30);
    whole(run("/t?id={{LastRow(id)}}", "", move |call| left(call.number("id").unwrap_or(0))), 30);
    let inclusive = |call: &Call| json!({"data": from(call.number("id").unwrap_or(1) - 1, 20), "total": 20});
    whole(run("/t?id={{LastRow(id)}}", "primary_key = [\"id\"]", inclusive), 20);
}

#[test]
fn a_later_page_is_one_call_as_written() {
    let answer =
        |_: &Call| Reply::from(json!({"data": from(0, 10), "total": 90})).header("Link", "</t?page=8>; rel=next");
    assert_eq!(whole(run("/t?page=7", "", answer), 10), ["/t?page=7"]);
    assert_eq!(whole(run(COUNTED, "paging = \"none\"", answer), 10), ["/t?page=1"]);
}

#[test]
fn a_flag_that_is_taken_back_by_an_empty_page() {
    let answer = |call: &Call| {
        let rows = from(call.number("starting_after").unwrap_or(0), 10);
        json!({"has_more": rows.len() == 10, "data": rows})
    };
    assert_eq!(whole(run("/t", "", answer), 10).len(), 2);
}

#[test]
fn a_walk_makes_no_call_that_it_can_do_without() {
    let calls = |all: usize, wrap: fn(Vec<Value>, usize) -> Value| {
        whole(run(COUNTED, "", move |call| wrap(page(call, all), all)), all).len()
    };
    let (bare, totalled) = (|rows: Vec<Value>, _| rows.into(), |rows, all| json!({"data": rows, "total": all}));
    assert_eq!([0, 7, 25, 30].map(|all| calls(all, bare)), [1, 2, 3, 4]);
    assert_eq!([0, 7, 10, 25, 30].map(|all| calls(all, totalled)), [1, 2, 2, 3, 3]);
}

#[test]
fn offsets_follow_the_size_that_the_server_gives() {
    let targets = whole(run("/t?o={{SkipCount(1000)}}", "", |call| from(call.number("o").unwrap(), 25)), 25);
    assert_eq!(targets, ["/t?o=0", "/t?o=10", "/t?o=20", "/t?o=25"]);
}

#[test]
fn what_comes_after_the_last_page_is_the_end_or_a_failure() {
    let then = |reply: Reply| {
        let rider = Rider::new();
        rider.api.on("/t", move |call| match page(call, 20) {
            rows if rows.is_empty() => reply.clone(),
            rows => json!({"data": rows}).into(),
        });
        (rider.run_job(&[get("T", COUNTED)], "concurrency = 1\nretry.retries = 1", &[]), rider.api.targets())
    };
    let status = |status| Reply::from(json!({"detail": "why"})).status(status);
    for end in
        [status(404), status(416), json!({"message": "No more results"}).into(), json!({"data": from(10, 20)}).into()]
    {
        whole(then(end), 20);
    }
    then(status(400)).0.failed("T", &["400", "why"]);
    then(json!({"message": "API rate limit exceeded"}).into()).0.failed("T", &["rate limit exceeded"]);
    then(json!({"data": from(0, 20)}).into()).0.failed("T", &["circle"]);
    then(json!({"items": from(20, 30)}).into()).0.failed("T", &["$.data", "$.items"]);
}

#[test]
fn a_total_counts_distinct_rows_before_the_filter() {
    let answer = |call: &Call| json!({"data": page(call, 25), "total": 25});
    whole(run(COUNTED, "rows = \"$.data[?@.id < 4]\"", answer), 3);
    let shifting = |call: &Call| {
        let rows = [records(1..=10), records(10..=19)].concat();
        json!({"data": slice(&rows, 10 * (call.number("page").unwrap() - 1), 10), "total": 20})
    };
    run(COUNTED, "primary_key = [\"id\"]", shifting).0.failed("T", &["20 rows, but 19 came", "total = false"]);
    whole(run(COUNTED, "primary_key = [\"id\"]\ntotal = false", shifting), 19);
}

#[test]
fn a_total_from_another_request_finds_the_paging() {
    let rider = Rider::new();
    rider.api.in_turn("/count", [json!({"n": 25}).into(), json!({"n": 26}).into()]);
    rider.api.on("/t", |call| page(call, 25));
    let run = || {
        rider.run_job(&[get("Count", "/count"), get("T", "/t")], "[request.T]\ntotal = \"{{Value(Count, $.n)}}\"", &[])
    };
    let ran = run().exits(0);
    assert_eq!((ran.ids("T").len(), &ran.entry("Count")["file"]), (25, &Value::Null));
    run().failed("T", &["26 rows, but 25 came"]);
}

#[test]
fn a_csv_export_pages_by_a_header() {
    let answer = |call: &Call| {
        let (id, next) = if call.query("locator").is_some() { (2, "null") } else { (1, "MTAw") };
        Reply::text("text/csv", format!("id,name\n{id},row {id}\n")).header("Sforce-Locator", next)
    };
    whole(run("/t", "", answer), 2);
}

#[test]
fn links_go_out_once_each_and_in_batches() {
    let rider = Rider::new();
    rider.api.always("/p", json!([{"tags": ["a/b", "c"]}, {"tags": null}, {"tags": ["c", "d"]}]));
    rider.api.on("/c/.*", |call| json!({"id": 1, "path": call.path()}));
    rider.api.on("/b", |call| json!([call.json()]));
    let batched = post("B", "/b", r#"{"tags": "{{Link(P, tags, batch=2)}}"}"#);
    let items = [get("P", "/p"), get("C", "/c/{{Link(P, tags)}}"), batched, get("Slip", "/c/{{Link(P, tag)}}")];
    let ran = rider.run_job(&items, "[request.B]\nread = true", &[]).failed("Slip", &["`tag`", "tags"]);
    let children = [("/c/a%2Fb", "a/b"), ("/c/c", "c"), ("/c/d", "d")];
    assert_eq!(ran.rows("C"), children.map(|(path, tag)| json!({"id": 1, "path": path, "_P_tags": tag})));
    assert_eq!(ran.rows("B"), [json!({"tags": "a/b,c"}), json!({"tags": "d"})]);
}

#[test]
fn a_job_is_polled_until_it_is_done_or_has_failed() {
    let wait = r#"wait = { path = "$.state", until = ["done"], fail = ["error"], every = "10ms" }"#;
    let ending = |last: Value| {
        let mut answers = vec![last, json!({"state": "busy", "success": false})];
        run("/t", wait, move |_| answers.pop().unwrap()).0
    };
    assert_eq!(ending(json!({"state": "done", "id": 4})).exits(0).ids("T"), [4]);
    ending(json!({"state": "error", "why": "disk full"})).failed("T", &["disk full"]);
    ending(json!({"error": "no such job"})).failed("T", &["no such job"]);
}

#[test]
fn a_sample_and_its_children_never_replace_whole_tables() {
    let rider = Rider::new();
    rider.api.on("/p", |call| page(call, 12));
    rider.api.always("/c/.*", records(1..=1));
    let (items, sample) = ([get("P", "/p?page=1"), get("C", "/c/{{Link(P, id)}}")], ["--max-pages", "1"]);
    assert_eq!(rider.run(&items, &sample).exits(0).ids("C").len(), 10);
    assert_eq!(rider.run(&items, &[]).exits(0).ids("C").len(), 12);
    let ran = rider.run(&items, &sample).failed("P", &["--out"]);
    assert_eq!([ran.ids("P").len(), ran.ids("C").len()], [12, 12]);
}

#[test]
fn an_ignored_page_number_is_caught_though_the_rows_hold_the_time() {
    let (rider, mut tick) = (Rider::new(), 0);
    rider.api.on("/t", move |_| {
        tick += 1;
        json!([{"id": 1, "seen": tick}, {"id": 2, "seen": tick}])
    });
    rider.run(&[get("T", "/t?page={{PageCount(2)}}")], &[]).failed("T", &["`page`", "no effect"]);
}

#[test]
fn a_sign_of_more_counts_at_any_depth_and_beside_attributes() {
    let history = json!({"nodes": from(0, 10), "pageInfo": {"hasNextPage": true}});
    let deep = json!({"data": {"repository": {"ref": {"target": {"history": history}}}}});
    let xml = "<r><has_more type='boolean'>true</has_more><row id='1'/><row id='2'/></r>";
    run_each(vec![deep.into(), Reply::text("text/xml", xml)]).failed("0", &["hasNextPage"]).failed("1", &["has_more"]);
}

#[test]
fn what_only_looks_like_the_end_does_not_stop_a_counted_walk() {
    let ends = "</t?page=1>; rel=first, </t?page=4>; rel=last";
    whole(run(COUNTED, "", move |call| Reply::from(page(call, 35)).header("Link", ends)), 35);
    let stray = |call: &Call| json!({"data": page(call, 35), "next_billing_url": null, "facets_has_more": false});
    whole(run(COUNTED, "", stray), 35);
    let window =
        |call: &Call| Reply::from(page(call, 35)).status(if call.number("page") < Some(3) { 200 } else { 400 });
    run("/t?page={{PageCount(100)}}", "", window).0.failed("T", &["400"]);
}

#[test]
fn rows_inside_a_list_are_paged_by_whatever_the_server_counts() {
    let lines = |lines: &[Value]| json!({"lines": lines});
    let by_order = move |call: &Call| {
        let orders: Vec<_> = records(1..=70).chunks(2).map(lines).collect();
        json!({"orders": slice(&orders, call.number("offset").unwrap(), 10), "total": 35})
    };
    let by_line = move |call: &Call| {
        let orders: Vec<_> = from(call.number("offset").unwrap(), 35).chunks(4).map(lines).collect();
        json!({"orders": orders, "total": 35})
    };
    for url in ["/t?offset={{SkipCount(10)}}", "/t?offset={{SkipCount(20)}}", "/t?offset=0&limit=10"] {
        whole(run(url, "rows = '$.orders[*].lines[*]'", by_order), 70);
        whole(run(url, "rows = '$.orders[*].lines[*]'", by_line), 35);
    }
}

#[test]
fn pages_of_readings_from_the_same_sensors_are_no_repeats() {
    let readings = |call: &Call| {
        page(call, 35)
            .iter()
            .map(|row| json!({"id": row["id"].as_u64().unwrap() % 5, "at": row["id"]}))
            .collect::<Vec<_>>()
    };
    for url in ["/t?page={{PageCount()}}", COUNTED, "/t?page=1"] {
        assert_eq!(run(url, "", readings).0.exits(0).ids("T").len(), 35);
    }
}

#[test]
fn a_watermark_in_an_offset_leaves_the_next_link_followed() {
    let answer = |call: &Call| {
        let at = call.number("offset").unwrap();
        json!({"data": from(at, 25), "next": (at < 20).then(|| format!("/t?offset={}", at + 10))})
    };
    whole(run("/t?offset={{Watermark(id, 0)}}", "", answer), 25);
}

#[test]
fn a_status_that_promises_or_cuts_the_rows_fails() {
    let cut = Reply::text("text/csv", "id\n1\n2\n").status(206).header("Content-Range", "bytes 0-6/500");
    run_each(vec![Reply::text("text/csv", "").status(202), cut]).failed("0", &["wait"]).failed("1", &["0-6/500"]);
}
