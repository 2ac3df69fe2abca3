//! XML: `outline` finds the repeated elements in a body without parsing them, and `parse` turns them into tokens.

mod outline;
mod parse;

pub use outline::{member, outline};
pub use parse::parse;

use crate::model::Error;

fn invalid(why: impl std::fmt::Display) -> Error {
    super::limits::unreadable(format!("not valid XML: {}", super::excerpt(why.to_string().as_bytes())))
}

/// A name with its prefix gone.
fn local(name: &str) -> &str {
    name.bytes().position(|byte| byte == b':').map_or(name, |colon| &name[colon + 1..])
}
