use std::collections::HashSet;

use serde_json::json;

use crate::support::*;

fn shard(rider: &Rider, source: &str, part: &str) -> Ran {
    rider.run_file(source, &["--shard", part, "--run-id", "night"])
}

fn gather(rider: &Rider, source: &str, count: &str) -> Ran {
    rider.run_file(source, &["--gather", count, "--run-id", "night"])
}

#[test]
fn shards_divide_links_and_pages_and_gather_calls_nothing() {
    let rider = Rider::new();
    rider.api.always("/orgs", records(1..=2));
    rider.api.on("/teams", |call| [100 * call.number("org").unwrap()].map(|from| records(from..=from + 20)).concat());
    rider.api.on("/people", |call| [10 * call.number("team").unwrap()].map(|from| records(from..=from + 1)).concat());
    rider
        .api
        .on("/badges", |call| json!([{"n": if call.number("who") == Some(2000) { json!(0.5) } else { json!(1) }}]));
    rider.api.on("/log", |call| slice(&records(1..=295), call.number("skip").unwrap(), 10));
    rider.api.always("/one", records(1..=1));
    let source = rider.collection(&[
        get("Orgs", "/orgs?at={{Date(unix_ms)}}"),
        get("Teams", "/teams?org={{Link(Orgs,id)}}"),
        get("People", "/people?team={{Link(Teams,id)}}"),
        get("Badges", "/badges?who={{Link(People,id)}}&at={{Date(unix_ms)}}"),
        get("Log", "/log?skip={{SkipCount(10)}}"),
        get("One", "/one"),
    ]);
    for part in ["3/3", "1/3", "2/3"] {
        let before = ["/badges", "/log"].map(|path| rider.api.seen(path).len());
        shard(&rider, source, part).exits(0);
        assert!((10..50).contains(&(rider.api.seen("/badges").len() - before[0])));
        assert!((10..30).contains(&(rider.api.seen("/log").len() - before[1])));
    }
    assert!(!rider.path("out/Orgs.parquet").exists());
    let calls = rider.api.targets();
    assert_eq!(calls.iter().collect::<HashSet<_>>().len(), calls.len(), "a call was made twice");
    assert_eq!(rider.api.calls().iter().filter_map(|call| call.query("at")).collect::<HashSet<_>>().len(), 1);

    let tables = |ran: Ran| ["Orgs", "Teams", "People", "Badges", "Log", "One"].map(|name| ran.rows(name));
    let gathered = tables(gather(&rider, source, "3").exits(0));
    assert_eq!(rider.api.calls().len(), calls.len());
    assert_eq!(rider.path("out").read_dir().unwrap().count(), 6, "what was staged is gone");
    assert_eq!(gathered, tables(rider.run_file(source, &["--full-refresh"]).exits(0)));
}

#[test]
fn shards_that_race_agree_on_the_parents_rows() {
    let rider = Rider::new();
    let parents = [records(1..=30), records(31..=60)];
    rider.api.in_turn("/p", parents.map(|rows| Reply::from(rows).delay(700)));
    rider.api.always("/c/.*", records(1..=1));
    let source = rider.collection(&[get("P", "/p"), get("C", "/c/{{Link(P,id)}}")]);
    std::thread::scope(|scope| {
        for part in ["1/2", "2/2"] {
            scope.spawn(|| shard(&rider, source, part).exits(0));
        }
    });
    let ran = gather(&rider, source, "2").exits(0);
    let linked: Vec<_> = ran.rows("C").iter().map(|row| row["_P_id"].clone()).collect();
    assert_eq!((json!(linked), ran.entry("C")["calls"].clone()), (json!(ran.ids("P")), json!(0)));
    assert_eq!(rider.api.seen("/c/.*").len(), 30);
}

#[test]
fn gather_wants_every_shard_to_have_succeeded() {
    let rider = Rider::new();
    rider.api.always("/p", records(1..=20));
    rider.api.always("/c/.*", records(1..=1));
    let source = rider.collection(&[get("P", "/p"), get("C", "/c/{{Link(P,id)}}")]);
    gather(&rider, source, "2").refused(&["missing", "1/2, 2/2"]);
    shard(&rider, source, "1/2").exits(0);
    gather(&rider, source, "2").refused(&["missing", "2/2"]);

    rider.api.always("/c/.*", Reply::from(json!({"why": "locked out"})).status(403));
    shard(&rider, source, "1/2").exits(1);
    shard(&rider, source, "2/2").exits(1);
    gather(&rider, source, "2").failed("C", &["shard 2/2", "locked out"]);
    assert!(!rider.path("out/C.parquet").exists());

    rider.api.always("/c/.*", records(1..=1));
    shard(&rider, source, "2/2").exits(0);
    assert_eq!(gather(&rider, source, "2").exits(0).rows("C").len(), 20);
}

#[test]
fn each_shard_takes_its_share_of_the_rate() {
    let rider = Rider::new();
    rider.api.always("/p", records(1..=120));
    rider.api.always("/c/.*", records(1..=1));
    shard(&rider, rider.job(&[get("P", "/p"), get("C", "/c/{{Link(P,id)}}")], "rate = \"100/s\""), "1/4").exits(0);
    let calls = rider.api.calls();
    assert!(calls.len() > 2 && (calls[calls.len() - 1].at - calls[0].at).as_millis() > 25 * (calls.len() as u128 - 1));
}

#[test]
fn what_cannot_be_shared_is_refused() {
    let rider = Rider::new();
    let source = rider.job(&[post("W", "/w", "{}")], "[request.W]\nsend = true");
    shard(&rider, source, "1/2").refused(&["W", "may write"]);
    let auth = "[auth]\ntype = \"oauth2\"\ngrant = \"refresh_token\"\ntoken_url = \"{{baseUrl}}/token\"\nclient_id = \"a\"\nrefresh_token = \"r-1\"";
    shard(&rider, rider.job(&[get("T", "/t")], auth), "1/2").refused(&["refresh token"]);
    shard(&rider, source, "3/2").refused(&["2/4"]);
    rider.run_file(source, &["--shard", "1/2", "--run-id", "../up"]).refused(&["--run-id"]);
    assert!(rider.api.calls().is_empty());
}

#[test]
fn a_shard_stops_where_the_server_says_that_the_pages_end() {
    let (rider, mut tick) = (Rider::new(), 0);
    rider.api.on("/t", move |call| {
        tick += 1;
        let last = call.number("page").unwrap().min(3) * 2;
        json!({"total": 6, "data": [{"id": last - 1, "seen": tick}, {"id": last, "seen": tick}]})
    });
    let source = rider.collection(&[get("T", "/t?page={{PageCount(2)}}")]);
    ["1/2", "2/2"].into_iter().for_each(|part| drop(shard(&rider, source, part).exits(0)));
    assert_eq!(gather(&rider, source, "2").exits(0).ids("T"), [1, 2, 3, 4, 5, 6]);
}
