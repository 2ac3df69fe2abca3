//! The real binary against real loopback servers, by topic. One test program, because linking is most of a build.

mod apis;
mod auth;
mod demo;
mod docs;
mod evidence;
mod faults;
mod generated;
mod history;
mod incremental;
mod incremental_property;
mod links;
mod paging;
mod plan;
mod push;
mod resume;
mod run;
mod schedule;
mod scripts;
mod secrets;
mod shards;
mod soak;
mod support;
mod tables;
mod web;
mod web_guards;
mod wire;
