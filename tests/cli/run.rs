//! Running a collection: its flags, its report, and input that is not what it should be.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::*;

#[test]
fn requests_run_side_by_side_under_one_limit() {
    let rider = Rider::new();
    rider.api.on("/t", |call| Reply::from(slice(&records(1..=55), call.number("at").unwrap(), 10)).delay(40));
    rider.api.always("/.{2,}", Reply::from(records(1..=1)).delay(40));
    let ran = rider.run(
        &[get("T", "/t?at={{SkipCount(10)}}"), get("C", "/c/{{Link(T,id)}}"), get("X", "/xx")],
        &["--concurrency", "3"],
    );
    assert_eq!((ran.exits(0).rows("T"), rider.api.most_open()), (records(1..=55), 3));
}

#[test]
fn the_report_and_the_summary_say_what_happened() {
    let rider = Rider::new();
    rider.api.always("/good", records(1..=3));
    let items = [folder("Sales", &[get("Good", "/good")]), get("Bad", "/bad"), request("DELETE", "Wipe", "/all")];
    let ran = rider.run(&items, &[]).failed("Bad", &["404", "/bad", "no such route"]);
    let good = ran.entry("Sales/Good");
    assert_eq!(
        json!([good["file"], good["rows"], good["calls"], good["retries"], good["error"]]),
        json!(["Sales/Good.parquet", 3, 1, 0, null])
    );
    assert_eq!((&ran.report()["status"], &ran.entry("Wipe")["status"]), (&json!("failed"), &json!("skipped")));

    let ran = rider.call(&["run", "shop.json"]).exits(1);
    assert!(
        ran.stdout.contains("3 rows (unconfirmed) from 1 call → out/Sales/Good.parquet")
            && ran.stdout.contains("1 failed. 1 skipped.")
    );
    assert!(ran.stderr.starts_with("error: Bad: "));
    let ran = rider.call(&["run", "shop.json", "-q", "--folder", "Sales"]).exits(0);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("", ""));
}

#[test]
fn a_table_keeps_the_permissions_that_its_owner_gave_it() {
    let rider = Rider::new();
    rider.api.always("/t", records(1..=1));
    let mode = |name| rider.path(name).metadata().unwrap().permissions().mode() & 0o777;
    rider.run(&[get("T", "/t")], &[]).exits(0);
    assert_eq!(mode("out/T.parquet"), mode("shop.json"));
    std::fs::set_permissions(rider.path("out/T.parquet"), PermissionsExt::from_mode(0o640)).unwrap();
    rider.run(&[get("T", "/t")], &[]).exits(0);
    assert_eq!(mode("out/T.parquet"), 0o640);
}

#[test]
fn bad_input_is_refused_and_nothing_is_touched() {
    let rider = Rider::new();
    rider.run_file("absent.json", &[]).refused(&["absent.json"]);
    rider.run_file(rider.write("page.json", "<html>"), &[]).refused(&["page.json"]);
    rider.run_file(rider.write("list.json", "[1]"), &[]).refused(&["list.json", "collection"]);
    rider.run(&[get("T", "/t?d={{Date(yyyy, -1Dya)}}")], &[]).refused(&["T: the parameter `d`", "^^^", "`Day`"]);
    rider.run(&[get("Orders", "/t")], &["--only", "Ordrs"]).refused(&["`Orders`"]);
    rider.run(&[get("T", "/t")], &["--now", "soon"]).refused(&["--now"]);
    rider.run(&[get("T", "/t")], &["--timezone", "Europe/Amstrdam"]).refused(&["Europe/Amsterdam"]);
    assert!(!rider.path("out").exists());
    rider.call(&["run", "shop.json", "--out", "shop.json/out"]).refused(&["shop.json/out", "--out"]);
    assert!(rider.api.calls().is_empty());
}

#[test]
fn dates_are_in_the_jobs_zone_unless_a_flag_says_otherwise() {
    let rider = Rider::new();
    rider.api.always("/t", records(1..=1));
    let (items, zone) = ([get("T", "/t?d={{Date(yyyy-MM-dd HH)}}")], "timezone = \"Asia/Tokyo\"");
    rider.run_job(&items, zone, &["--now", "2024-03-31T20:00:00Z"]).exits(0);
    rider.run_job(&items, zone, &["--now", "2024-03-31T20:00:00Z", "--timezone", "america/new_york"]).exits(0);
    assert_eq!(rider.api.targets(), ["/t?d=2024-04-01%2005", "/t?d=2024-03-31%2016"]);
}

#[test]
fn rows_of_iteration_data_fill_one_table_in_order() {
    let rider = Rider::new();
    rider.api.on("/t", |call| {
        Reply::from(json!([{"id": call.number("page")}])).delay(300 / call.number("page").unwrap() as u64)
    });
    let ran = rider.run(&[get("T", "/t?page={{n}}")], &["-d", rider.write("rows.csv", "n\n1\n2\n3\n")]).exits(0);
    assert_eq!((ran.ids("T"), rider.api.calls().len()), (vec![1, 2, 3], 3));
}

#[test]
fn a_collection_can_be_a_url() {
    let rider = Rider::new();
    rider.api.always("/t", records(1..=2));
    rider.api.always(
        "/c.json",
        Reply::text("text/plain", std::fs::read(rider.path(rider.collection(&[get("T", "/t")]))).unwrap()),
    );
    assert_eq!(rider.run_file(&format!("{}/c.json", rider.api.url), &[]).exits(0).ids("T"), [1, 2]);
}

#[test]
fn a_servers_text_cannot_steer_the_terminal() {
    let rider = Rider::new();
    rider.api.always("/t", json!([{"\u{1b}[2J": "\u{1b}]0;title\u{7}"}]));
    let ran = rider.call(&["preview", rider.collection(&[get("T", "/t")]), "T", "--raw"]).exits(0);
    assert!(ran.stdout.contains("]0;title") && !ran.stdout.contains('\u{1b}'));
}
