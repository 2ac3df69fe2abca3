//! JSON: `outline` finds the lists in a body without parsing them, and `parse` turns their rows into tokens.

mod outline;
mod parse;

pub use outline::{lines, member, outline};
pub use parse::parse;

use super::limits::{excerpt_of, unreadable};
use crate::model::Error;

fn invalid(expected: &str, rest: &[u8]) -> Error {
    let found = match rest {
        [] => "it ends".into(),
        _ => format!("it has `{}`", excerpt_of(rest, 60)),
    };
    unreadable(format!("not valid JSON: {found} where {expected} should be"))
}
