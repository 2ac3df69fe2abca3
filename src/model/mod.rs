//! The plain types that the stages share. Nothing here does I/O or imports another module.

mod auth;
pub mod credentials;
mod error;
mod escaped;
mod evidence;
mod job;
mod names;
mod options;
mod out;
mod paging;
mod path;
pub mod percent;
mod push;
mod request;
mod schedule;
mod secret;
pub mod value;
mod variables;
pub mod words;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use auth::{Auth, Grant, OAuth2};
pub use error::{Error, Result};
pub use evidence::Evidence;
pub use job::{Backoff, HttpSettings, Job, Retry, RetryRule, Settings, Split, Tls};
pub use names::Names;
pub use options::{ColumnType, Format, Nested, Options, SchemaSource, Shape, Total, Wait};
pub use out::{BucketUrl, Cloud, Out, Place};
pub use paging::{Counter, Locator, Paging, Unit};
pub use path::{Path, Step};
pub use push::{Action, After, Extract, MaxDeletes, Push, Pushing};
pub use request::{Address, Body, Message, Param, Part, PartContent, Protocol, Request, Script, cut};
pub use schedule::Schedule;
pub use secret::Secrets;
pub use variables::{Scope, Variables};

/// No lock is held across a step that can leave its data half changed, so a poisoned one is still good.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
