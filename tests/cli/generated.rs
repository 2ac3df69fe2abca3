//! Seeded, honest APIs of every paging style, read with no set-up. The oracle is each server's own list.
//!
//! `APIS=10000 cargo test --test cli generated -- --nocapture` reads more of them, and prints the tally.
//! `FIRST_SEED` chooses others.

mod envelope;
mod server;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::support::{Ran, Rider, get};
use server::Server;

/// How many APIs one run of the binary reads.
const BATCH: u64 = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reading {
    Whole,
    WholeWithWarning,
    Failed,
    WrongWithWarning,
    WrongInSilence,
}

fn judge(ran: &Ran, entry: &serde_json::Value, server: &Server) -> Reading {
    if entry["status"] != "ok" {
        return Reading::Failed;
    }
    let rows = ran.rows(entry["name"].as_str().unwrap());
    match (server.is_whole(&rows), entry["warnings"].as_array().unwrap().is_empty()) {
        (true, true) => Reading::Whole,
        (true, false) => Reading::WholeWithWarning,
        (false, false) => Reading::WrongWithWarning,
        (false, true) => Reading::WrongInSilence,
    }
}

fn read_batch(seeds: std::ops::Range<u64>, tally: &mut BTreeMap<Reading, u64>) {
    let rider = Rider::new();
    let servers: BTreeMap<String, Server> = seeds.map(|seed| (seed.to_string(), Server::new(seed))).collect();
    let items: Vec<_> = servers.iter().map(|(name, server)| get(name, &server.url())).collect();
    let servers = Arc::new(Mutex::new(servers));
    let shared = servers.clone();
    rider.api.on(r"/\d+/.*", move |call| {
        shared.lock().unwrap().get_mut(call.path().split('/').nth(1).unwrap()).unwrap().answer(call)
    });
    let ran = rider.run_job(&items, "[retry]\ndelay = \"1ms\"", &[]);
    for entry in ran.report()["requests"].as_array().unwrap() {
        let name = entry["name"].as_str().unwrap();
        let server = &servers.lock().unwrap()[name];
        let reading = judge(&ran, entry, server);
        *tally.entry(reading).or_default() += 1;
        if reading >= Reading::Failed {
            let calls = rider.api.seen(&format!("/{name}/.*"));
            let queries: Vec<_> =
                calls.iter().map(|call| call.target.split_once('?').map_or("", |(_, query)| query)).collect();
            println!(
                "{reading:?}: {server}\n  {} {} {}\n  {queries:?}",
                entry["rows"], entry["error"], entry["warnings"]
            );
        }
    }
}

#[test]
fn no_table_is_wrong_in_silence_and_nearly_all_are_whole() {
    let number = |name: &str, default: u64| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (first, count, mut tally) = (number("FIRST_SEED", 0), number("APIS", 400), BTreeMap::new());
    for start in (first..first + count).step_by(BATCH as usize) {
        read_batch(start..(start + BATCH).min(first + count), &mut tally);
    }
    println!("{tally:?}");
    let of = |reading| tally.get(&reading).copied().unwrap_or(0);
    assert_eq!(of(Reading::WrongInSilence), 0, "{tally:?}");
    assert!((of(Reading::Whole) + of(Reading::WholeWithWarning)) * 100 >= count * 98, "{tally:?}");
}
