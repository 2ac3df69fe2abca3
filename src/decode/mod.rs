//! From a response's bytes to rows, in two steps.
//!
//! [`skim`] is on the path of every call, so it only finds and counts the rows, and parses what stands around them.
//! The [`Rows`] it gives are still bytes. A table's workers parse them later, several pages at a time, onto a tape.

mod body;
mod condition;
mod csv;
mod cut_list;
mod envelope;
mod failure;
mod find;
mod json;
mod left_out;
mod limits;
mod marks;
pub(crate) mod number;
mod outline;
mod page;
mod rows;
mod select;
mod simd;
mod skim;
pub(crate) mod tape;
#[cfg(test)]
mod tests;
pub(crate) mod time;
mod window;
mod xml;

pub use body::text;
pub(crate) use csv::{Grid, grid};
pub(crate) use cut_list::CutLists;
pub use failure::is_set;
pub(crate) use find::{TOP_LEVEL, outgrown, rows_setting};
pub use left_out::LeftOut;
pub(crate) use limits::excerpt;
pub use marks::Mark;
pub use page::Page;
pub use rows::Rows;
pub use skim::{Reading, skim};
