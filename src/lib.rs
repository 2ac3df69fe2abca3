//! Runs a Postman collection as a data job and writes one Parquet file per request.
//!
//! Data moves one way: `load` → `plan` → `run` → `paging` → `http` → `decode` → `table` → `store`.
//! `docs/architecture.md` says what each module is for.
//!
//! The library's interface is [`cli::main`]. The hidden modules are public only for this project's tests and fuzzers,
//! and change freely.

pub mod cli;
mod cpu;
#[doc(hidden)]
pub mod decode;
mod demo;
mod http;
mod load;
#[doc(hidden)]
pub mod model;
#[doc(hidden)]
pub mod paging;
mod plan;
mod push;
#[doc(hidden)]
pub mod run;
#[doc(hidden)]
pub mod schedule;
#[doc(hidden)]
pub mod script;
mod spool;
#[doc(hidden)]
pub mod store;
#[doc(hidden)]
pub mod table;
#[doc(hidden)]
pub mod template;
mod vocabulary;
mod web;
