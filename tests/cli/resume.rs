use serde_json::json;

use crate::support::*;

const NO_RETRY: &str = "[retry]\nretries = 0";

fn fault() -> Reply {
    Reply::from(json!({"why": "down"})).status(500)
}

#[test]
fn a_failed_run_goes_on_with_its_clock_and_its_pages() {
    let rider = Rider::new();
    let page = |call: &Call| slice(&records(1..=45), 10 * (call.number("page").unwrap() - 1), 10);
    rider.api.on("/t", move |call| if call.number("page") == Some(3) { fault() } else { page(call).into() });
    rider.api.always("/other", records(1..=2));
    let items = [get("T", "/t?day={{Date(yyyy-MM-dd)}}&page={{PageCount(10)}}"), get("Other", "/other")];
    rider.run_job(&items, NO_RETRY, &["--now", "2024-05-01", "--concurrency", "1"]).failed("T", &["500"]);

    rider.api.on("/t", page);
    rider.api.forget_calls();
    let ran = rider.run_job(&items, NO_RETRY, &["--resume", "--concurrency", "1"]).exits(0);
    assert_eq!((ran.rows("T"), ran.entry("Other")["rows"].clone()), (records(1..=45), json!(2)));
    assert_eq!(rider.api.targets(), [3, 2, 4, 5].map(|page| format!("/t?day=2024-05-01&page={page}")));
    assert!(!rider.path("out/.postrider").exists());

    rider.api.forget_calls();
    rider.run_job(&items, NO_RETRY, &["--resume", "--concurrency", "1"]).exits(0);
    assert_eq!(rider.api.calls().len(), 6, "with nothing to resume, it is an ordinary run");
}

#[test]
fn a_killed_fan_out_repeats_only_what_was_in_flight() {
    let rider = Rider::new();
    rider.api.always("/p", records(1..=200));
    rider.api.on("/c/.*", |call| {
        let id: usize = call.path()[3..].parse().unwrap();
        Reply::from(records(id..=id)).status(if id.is_multiple_of(10) { 404 } else { 200 }).delay(if id > 120 {
            60_000
        } else {
            0
        })
    });
    let job =
        rider.job(&[get("P", "/p"), get("C", "/c/{{Link(P,id)}}")], "concurrency = 1\n[request.C]\nignore = [404]");
    let mut child = rider.command(&["run", job]).spawn().unwrap();
    wait_for(|| !rider.api.seen("/c/121").is_empty());
    child.kill().unwrap();
    child.wait().unwrap();

    rider.api.on("/c/.*", |call| [call.path()[3..].parse().unwrap()].map(|id| records(id..=id)).concat());
    rider.api.forget_calls();
    let ids = rider.run_file(job, &["--resume"]).exits(0).ids("C");
    assert_eq!(ids.iter().filter(|id| **id < 120).count(), 108);
    assert!(ids.is_sorted() && ids.ends_with(&(121..=200).collect::<Vec<_>>()) && rider.api.calls().len() <= 81);
}

#[test]
fn an_expired_cursor_restarts_its_walk() {
    let rider = Rider::new();
    let page = |ids, next: Option<&str>| Reply::from(json!({"data": records(ids), "next_cursor": next}));
    rider.api.in_turn("/t", [page(1..=2, Some("a")), page(3..=4, Some("b")), fault()]);
    rider.api.always("/c/.*", records(1..=1));
    let items = [get("T", "/t?c={{Cursor(next_cursor)}}"), get("C", "/c/{{Link(T,id)}}")];
    rider.run_job(&items, NO_RETRY, &[]).failed("T", &["500"]);

    rider.api.in_turn("/t", [fault().status(410), page(2..=3, Some("x")), page(4..=5, None)]);
    let ran = rider.run_job(&items, NO_RETRY, &["--resume"]).exits(0);
    assert_eq!(ran.ids("T"), [2, 3, 4, 5]);
    assert_eq!(ran.rows("C").iter().map(|row| row["_T_id"].clone()).collect::<Vec<_>>(), [2, 3, 4, 5]);
}

#[test]
fn a_request_that_has_changed_is_fetched_again() {
    let rider = Rider::new();
    rider.api.on("/p", |call| json!([{"id": call.number("shop")}]));
    rider.api.in_turn("/c/.*", [fault(), records(1..=1).into()]);
    let items = [get("P", "/p?shop={{shop}}"), get("C", "/c/{{Link(P,id)}}")];
    rider.run_job(&items, NO_RETRY, &["--var", "shop=1"]).exits(1);
    assert_eq!(rider.run_job(&items, NO_RETRY, &["--var", "shop=2", "--resume"]).exits(0).ids("P"), [2]);
}

#[test]
fn a_write_is_never_repeated() {
    let rider = Rider::new();
    rider.api.always("/p", records(1..=3));
    rider.api.always("/w/.*", json!({"id": 1}));
    rider.api.in_turn("/w/2", [fault().status(422), json!({"id": 2}).into()]);
    rider.api.always("/w/3", fault());
    let items = [get("P", "/p"), post("W", "/w/{{Link(P,id)}}", r#"{"key": "{{$guid}}"}"#)];
    let run = |flags: &[&str]| rider.run_job(&items, NO_RETRY, &[&["--allow-writes"], flags].concat());
    run(&[]).failed("W", &["422"]);
    run(&["--resume"]).failed("W", &["500"]);
    run(&["--resume"]).failed("W", &["/w/3", "not sent again"]);
    assert_eq!(rider.api.targets(), ["/p", "/w/1", "/w/2", "/w/2", "/w/3"]);
}

#[test]
fn neither_a_retry_nor_a_resume_repeats_a_scripts_write() {
    let rider = Rider::new();
    rider.api.always("/order", json!({"id": 7}));
    rider.api.in_turn("/t/7", [fault(), fault(), records(1..=1).into()]);
    let code = "pm.sendRequest({url: pm.variables.get('baseUrl') + '/order', method: 'POST'}, (_, r) => pm.variables.set('id', r.json().id));";
    let (items, settings) = ([get("T", "/t/{{id}}").before(code)], "[retry]\nretries = 1\ndelay = \"1ms\"");
    rider.run_job(&items, settings, &["--allow-writes"]).exits(1);
    assert_eq!(rider.run_job(&items, settings, &["--allow-writes", "--resume"]).exits(0).ids("T"), [1]);
    assert_eq!(rider.api.seen("/order").len(), 1);
}

#[test]
fn a_sign_in_is_not_kept() {
    let rider = Rider::new();
    rider.api.always("/login", json!({"token": "open-sesame"}));
    rider.api.always("/p", records(1..=1));
    let signed = |name, url| get(name, url).header("X-Token", "{{Value(Login, token)}}");
    rider
        .run(
            &[post("Login", "/login", "{}"), signed("P", "/p?api_key=typed-key"), signed("C", "/c/{{Link(P,id)}}")],
            &[],
        )
        .exits(1);
    let kept = rider.files("out/.postrider/kept").into_iter();
    let kept: String = kept.map(|file| String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned()).collect();
    assert!(kept.contains("row 1") && !kept.contains("sesame") && !kept.contains("typed-key"));
}

#[test]
fn a_published_parent_does_not_move_on_while_its_child_is_resumed() {
    let rider = Rider::new();
    let night = |ids, token: &str| Reply::from(json!({"data": records(ids), "sync": token}));
    rider.api.in_turn("/p", [night(1..=3, "a"), night(1..=2, "b"), night(1..=1, "c")]);
    rider.api.on("/c/.*", |_| json!([{"night": 1}]));
    let items = [get("P", "/p?sync={{Checkpoint(sync)}}"), get("C", "/c/{{Link(P,id)}}")];
    let run = |flags: &[&str]| rider.run_job(&items, &format!("request.P.primary_key = ['id']\n{NO_RETRY}"), flags);
    let nights = |ran: Ran| {
        let mut rows = ran.exits(0).rows("C");
        rows.sort_by_key(|row| row["_P_id"].as_u64());
        rows.iter().map(|row| row["night"].clone()).collect::<Vec<_>>()
    };
    run(&[]).exits(0);
    rider.api.on("/c/.*", |call| if call.path() == "/c/2" { fault().delay(200) } else { json!([{"night": 2}]).into() });
    run(&[]).failed("C", &["500"]);
    rider.api.on("/c/.*", |_| json!([{"night": 3}]));
    assert_eq!((nights(run(&["--resume"])), rider.api.seen("/p").len()), (vec![json!(2), json!(3), json!(1)], 2));
    assert_eq!(nights(run(&[])), [3, 3, 1]);
}

#[test]
fn a_journal_outlasts_other_jobs_and_parts_of_its_own() {
    let rider = Rider::new();
    rider.api.always("/w|/z", json!({"id": 1}));
    rider.api.in_turn("/t", [fault(), records(1..=1).into()]);
    let items = [post("W", "/w", "{}"), get("T", "/t"), get("Z", "/z")];
    let job = rider.job(&items, &format!("request.W.send = true\n{NO_RETRY}"));
    rider.run_file(job, &[]).failed("T", &["500"]);
    rider.run_file(rider.write("other.toml", "collection = 'shop.json'\nonly = ['Z']"), &[]).exits(0);
    rider.run_file(job, &["--resume", "--only", "Z"]).exits(0);
    rider.run_file(job, &["--resume"]).exits(0);
    assert!(rider.api.seen("/w").len() == 1 && !rider.path("out/.postrider").exists());
}

#[test]
fn a_run_with_no_response_yet_keeps_its_clock_and_its_full_refresh() {
    let rider = Rider::new();
    rider.api.in_turn("/t", [records(1..=3).into(), fault(), records(2..=3).into()]);
    let items = [get("T", "/t?day={{Date(yyyy-MM-dd)}}&after={{Watermark(id, 0, key=id)}}")];
    rider.run_job(&items, NO_RETRY, &[]).exits(0);
    rider.run_job(&items, NO_RETRY, &["--full-refresh", "--now", "2024-05-01"]).exits(1);
    assert_eq!(rider.run_job(&items, NO_RETRY, &["--resume"]).exits(0).ids("T"), [2, 3]);
    assert_eq!(rider.api.targets()[2], "/t?day=2024-05-01&after=0");
}

#[test]
fn responses_that_can_only_fail_are_not_replayed_for_ever() {
    let rider = Rider::new();
    rider.api.in_turn("/t", [json!([{"id": null}]).into(), records(1..=1).into()]);
    let run = || rider.run_job(&[get("T", "/t")], "request.T.primary_key = ['id']", &["--resume"]);
    assert_eq!([run().code, run().code, run().code], [Some(1), Some(1), Some(0)]);
}

#[test]
fn windows_and_sign_ins_keep_walks_apart_whatever_their_parameters_are_called() {
    let (rider, mut logins) = (Rider::new(), 0);
    rider.api.on("/login", move |_| {
        logins += 1;
        json!({"token": format!("token-{logins}")})
    });
    let items = [
        post("Login", "/login", "{}"),
        get("T", "/t?u={{Value(Login,token)}}&date_key={{WindowStart(yyyyMMdd, 2024-01-01, 1Day)}}"),
    ];
    let day = move |call: &Call| records(call.number("date_key").map(|day| day % 100..=day % 100).unwrap());
    rider.api.on("/t", move |call| if day(call) == records(3..=3) { fault().delay(200) } else { day(call).into() });
    rider.run_job(&items, NO_RETRY, &["--now", "2024-01-03"]).exits(1);
    rider.api.on("/t", day);
    assert_eq!(
        (rider.run_job(&items, NO_RETRY, &["--resume"]).exits(0).ids("T"), rider.api.seen("/t").len()),
        (vec![1, 2, 3], 4)
    );
}
