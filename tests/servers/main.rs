//! The real binary against third-party servers. `.ci/servers` installs them and runs this with only loopback in reach.

mod appbuilder;
mod browser;
mod bucket;
mod dask;
mod django;
mod gitea;
mod linked;
mod oidc;
mod push;
mod seaweed;
mod server;
#[path = "../cli/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the harness also serves tests/cli, which uses all of it")]
mod support;
mod webdriver;
