//! From a response to a table: which rows, which types, and what stays when the server goes wrong.

use serde_json::{Value, json};

use crate::support::{Ran, Reply, Rider, get, post, records};

/// Runs a GET named `T` against one reply.
fn run(rider: &Rider, reply: impl Into<Reply>, settings: &str) -> Ran {
    rider.api.always("/t", reply);
    rider.run_job(&[get("T", "/t")], &format!("[request.T]\n{settings}"), &[])
}

#[track_caller]
fn rows(reply: impl Into<Reply>, settings: &str) -> Vec<Value> {
    run(&Rider::new(), reply, settings).exits(0).rows("T")
}

fn two() -> Vec<Value> {
    records(1..=2)
}

fn json_text(text: &str) -> Reply {
    Reply::text("application/json", text)
}

#[test]
fn envelopes_are_seen_through() {
    for body in [
        json!({"code": "OK", "msg": "", "data": {"list": two(), "total": 2}}),
        json!({"help": "/docs", "success": true, "result": {"count": 2, "results": two()}}),
        json!({"hits": two(), "nbHits": 2, "page": 0, "nbPages": 1, "exhaustiveTypo": true, "params": ""}),
        json!({"draw": 1, "recordsTotal": 50, "recordsFiltered": 2, "data": two()}),
        json!({"@id": "/t", "@type": "hydra:Collection", "hydra:member": two(), "hydra:totalItems": 2}),
        json!({"league": "north", "teams": two(), "links": {"next": null}}),
    ] {
        assert_eq!(rows(body.clone(), ""), two(), "{body}");
    }
}

#[test]
fn a_record_is_one_row_whatever_its_fields_are_called() {
    for body in [
        json!({"id": 7, "total": 300, "items": two()}),
        json!({"number": "A-1", "total": 300, "lines": two()}),
        json!({"total": 99.5, "items": two()}),
        json!({"code": "NL", "cities": two()}),
        json!({"title": "Atlas", "page_count": 300, "authors": two()}),
        json!({"name": "Move house", "complete": false, "steps": two()}),
        json!({"total": 5, "count": 2}),
        json!({"id": 1, "ok": false, "error": "timeout"}),
    ] {
        assert_eq!(rows(body.clone(), ""), [body]);
    }
    let ran = run(&Rider::new(), json!({"id": 7, "items": two()}), "");
    assert!(ran.entry("T")["notes"][0].as_str().unwrap().contains("rows = \"$.items\""));
}

#[test]
fn an_answer_that_means_none_adds_no_row_to_a_child() {
    let rider = Rider::new();
    let none =
        [json!({"message": "No orders"}), json!({"meta": {"result_count": 0}}), json!({"data": null}), json!({})];
    rider.api.always("/p", records(1..=5));
    none.into_iter().enumerate().for_each(|(at, body)| rider.api.always(&format!("/c/{}", at + 1), body));
    rider.api.always("/c/5", json!({"data": records(1..=1)}));
    let ran = rider.run(&[get("P", "/p"), get("C", "/c/{{Link(P, id)}}")], &["--concurrency", "1"]).exits(0);
    assert_eq!(ran.rows("C"), [json!({"id": 1, "name": "row 1", "_P_id": 5})]);
}

#[test]
fn a_failure_with_a_good_status_leaves_the_last_table() {
    let rider = Rider::new();
    run(&rider, json!({"data": two()}), "").exits(0);
    for (reply, word) in [
        (Reply::from(json!({"message": "Down for maintenance"})), "maintenance"),
        (json!({"success": false, "message": "denied", "region": "eu", "host": "a", "build": 3}).into(), "denied"),
        (json!({"name": "ValidationError", "error": "bad date"}).into(), "bad date"),
        (json!({"ok": 0, "errmsg": "not primary"}).into(), "not primary"),
        (json!({"items": two()}).into(), "$.items"),
        (Reply::text("text/plain", "Try again later"), "Try again later"),
        (Reply::text("text/html", "<html><body>Sign in</body></html>"), "Sign in"),
    ] {
        assert_eq!(run(&rider, reply, "").failed("T", &[word]).rows("T"), two());
    }
    let broken_off = Reply::text("application/x-ndjson", "{\"id\":1}\n{\"error\":\"lost the shard\"}\n");
    run(&Rider::new(), broken_off, "").failed("T", &["lost the shard"]);
    run(&Rider::new(), json!({"data": two(), "problem": "stale"}), "fail_when = \"$.problem\"").failed("T", &["stale"]);
    assert!(run(&rider, json!({"message": "No results found"}), "").exits(0).rows("T").is_empty());
}

#[test]
fn a_write_is_done_whatever_its_answer_looks_like() {
    let rider = Rider::new();
    let send = |reply: Reply| {
        rider.api.always("/w", reply);
        rider.run(&[post("W", "/w", "{}")], &["--allow-writes"])
    };
    let report = json!({"created": two(), "updated": two()});
    assert_eq!(send(report.clone().into()).exits(0).rows("W"), std::slice::from_ref(&report));
    for reply in [Reply::text("text/plain", "Created"), Reply::text("text/html", "<p>Thank you</p>"), json_text("OK")] {
        let ran = send(reply).exits(0);
        assert_eq!((&ran.entry("W")["status"], &ran.entry("W")["file"]), (&json!("ok"), &Value::Null));
        assert_eq!(ran.rows("W"), std::slice::from_ref(&report));
    }
    send(json!({"ok": false, "error": "read only"}).into()).failed("W", &["read only"]);
}

#[test]
fn no_value_changes_on_its_way_into_a_column() {
    let body = r#"[{"big": 9007199254740993, "huge": 1E400, "at": "2024-03-01T01:00:00+01:00", "fine": "2024-01-01T00:00:00.123456789Z",
        "day": "2024-02-29", "never": "2024-02-30", "mix": "a"},
        {"big": 0.5, "huge": 1, "at": "/Date(0)/", "fine": "2024-01-01T00:00:00Z", "day": null, "never": "2024-02-01", "mix": {"b": 1}}]"#;
    let wanted = [
        json!({"big": "9007199254740993.0", "huge": "1E400", "at": "2024-03-01T00:00:00Z", "fine": "2024-01-01T00:00:00.123456789Z",
            "day": "2024-02-29", "never": "2024-02-30", "mix": "a"}),
        json!({"big": "0.5", "huge": "1", "at": "1970-01-01T00:00:00Z", "fine": "2024-01-01T00:00:00Z", "day": null,
            "never": "2024-02-01", "mix": "{\"b\":1}"}),
    ];
    assert_eq!(rows(json_text(body), ""), wanted);
}

#[test]
fn columns_only_widen_from_run_to_run_until_a_setting_changes() {
    let rider = Rider::new();
    run(&rider, json!([{"a": 1, "b": "x"}]), "").exits(0);
    let ran = run(&rider, json!([{"a": "one", "c": true}]), "").exits(0);
    assert_eq!(ran.entry("T")["notes"], json!(["column `a` changed from int64 to string", "new column `c`: bool"]));
    assert_eq!(run(&rider, json!([{"a": 1}]), "").rows("T"), [json!({"a": "1", "b": null, "c": null})]);
    assert_eq!(run(&rider, json!([{"a": 1, "z": 2}]), "exclude = [\"z\"]").rows("T"), [json!({"a": 1})]);
}

#[test]
fn keys_and_declared_types_are_enforced() {
    let twice = json!([{"id": 1, "v": "old"}, {"id": 2, "v": "only"}, {"id": 1, "v": "new"}]);
    assert_eq!(rows(twice, "primary_key = [\"id\"]"), [json!({"id": 2, "v": "only"}), json!({"id": 1, "v": "new"})]);
    run(&Rider::new(), json!([{"id": null}]), "primary_key = [\"id\"]").failed("T", &["`id`", "null"]);
    assert_eq!(rows(json!([{"a": "9.9"}]), "columns = { a = \"decimal(4,2)\" }"), [json!({"a": "9.90"})]);
    for (kind, value) in [("int64", "1.5"), ("decimal(4,2)", "1.234"), ("float64", "9007199254740993"), ("bool", "2")] {
        let reply = json_text(&format!("[{{\"a\": {value}}}]"));
        run(&Rider::new(), reply, &format!("columns = {{ a = \"{kind}\" }}")).failed("T", &["`a`", kind, value]);
    }
}

#[test]
fn a_schema_comes_from_another_request() {
    let rider = Rider::new();
    rider.api.always("/fields", json!([{"name": "a", "type": "double"}, {"name": "z", "type": "datetime"}]));
    rider.api.always("/t", json!([{"a": 1}]));
    let ran = rider.run_job(
        &[get("T", "/t"), get("Fields", "/fields")],
        "[request.T]\nschema = { request = \"Fields\" }",
        &[],
    );
    assert_eq!(ran.exits(0).rows("T"), [json!({"a": 1.0, "z": null})]);
}

#[test]
fn nested_values_are_lifted_or_moved_without_losing_a_name() {
    let body = json!([{"id": 1, "to": {"city": "Oslo"}, "to_city": "own", "lines": [{"qty": 2}]}]);
    let ran = run(&Rider::new(), body, "nested = \"tables\"").exits(0);
    assert_eq!(ran.rows("T"), [json!({"id": 1, "to_city_2": "Oslo", "to_city": "own"})]);
    assert_eq!(ran.rows("T.lines"), [json!({"qty": 2, "_T_id": 1, "_index": 0})]);
}

#[test]
fn every_format_gives_the_same_table() {
    let wanted = [json!({"zip": "01234", "kg": 1.5}), json!({"zip": "99999", "kg": null})];
    for (content_type, body) in [
        ("text/csv", "zip,kg\n01234,1.5\n99999,\n"),
        ("text/csv", "Parcels;\r\n\r\nzip;kg\r\n01234;1,5\r\nzip;kg\r\n99999;\r\n"),
        ("text/csv", "# made in May, by hand\n# version 1\nzip,kg\n01234,1.5\n99999,\n"),
        ("text/plain", "{\"zip\":\"01234\",\"kg\":1.5}\n{\"zip\":\"99999\"}\n"),
        ("text/xml", "<r><p zip='01234'><kg>1.5</kg></p><p zip='99999'><kg/></p></r>"),
    ] {
        assert_eq!(rows(Reply::text(content_type, body), ""), wanted, "{body}");
    }
}

#[test]
fn a_preview_shows_the_paging_and_every_place_for_rows() {
    let rider = Rider::new();
    let edges = [json!({"node": {"id": 1, "lines": [{"qty": 2}]}})];
    rider.api.always("/t", json!({"edges": edges, "included": two(), "next_cursor": "x"}));
    let source = rider.collection(&[get("T", "/t"), get("Keyed", "/t?key={{apiKey}}")]);
    let shown = rider.call(&["preview", source, "T"]).exits(0).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "id int64",
        "Paging Not known yet",
        "$.edges[*].node 1 element ← used",
        "$.edges[*].node.lines[*]",
        "$.included 2 elements",
    ] {
        assert!(shown.contains(part), "{part} in {shown}");
    }
    let lacking = rider.call(&["preview", source, "Keyed"]).exits(1);
    assert!(lacking.stdout.is_empty() && lacking.stderr.contains("apiKey"));
    assert!(rider.api.calls().len() == 1 && !rider.path("out").exists());
}

#[test]
fn init_writes_a_job_that_runs_what_is_ready() {
    let rider = Rider::new();
    rider.api.always("/t", two());
    let source = rider.collection(&[get("T", "/t"), get("Keyed", "/k?key={{apiKey}}"), post("Search", "/s", "{}")]);
    rider.call(&["init", source]).exits(0);
    let job = std::fs::read_to_string(rider.path("shop.toml")).unwrap();
    assert!(job.contains("# apiKey = { env = \"API_KEY\" }") && job.contains("# [request.\"Search\"]"), "{job}");
    assert_eq!(rider.run_file("shop.toml", &[]).exits(0).rows("T"), two());
    assert_eq!(rider.api.targets(), ["/t"]);
    rider.call(&["init", source]).refused(&["there already"]);
}

#[test]
fn an_excluded_element_does_not_come_back_in_markup() {
    let rider = Rider::new();
    rider.api.always("/t", Reply::text("text/xml", "<items><item><ssn>2</ssn> is on file</item></items>"));
    rider.run_job(&[get("T", "/t")], "request.T.exclude = ['ssn']", &[]).failed("T", &["`ssn`", "`value`"]);
}
