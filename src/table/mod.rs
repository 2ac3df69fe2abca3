//! From rows to Parquet files, with types that come from every row.
//!
//! Pages are gathered into units. A worker parses one unit, finds the types of its values, and encodes it as a row
//! group straight away. At the end the units' types are joined, and only the chunks whose type changed are redone.

mod assemble;
mod build;
mod cells;
mod changes;
mod class;
mod cut_lists;
mod declared;
mod direct;
mod edition;
mod export;
mod footer;
mod group;
mod keys;
mod layout;
mod lines;
mod merge;
mod published;
mod rewrite;
mod sample;
#[cfg(test)]
mod tests;
mod types;
mod unit;
mod values;
mod widen;
mod writer;

use std::path::PathBuf;

pub use changes::{Changes, Matching};
pub use edition::{Edition, Memory};
pub use export::write_csv;
pub use footer::{Footer, Stamp, read_footer};
pub use lines::json_lines;
pub use published::{Columns, Key, Published, REBUILD};
pub use sample::{Sample, sample};
pub use values::digest_all as digest;
pub use writer::TableWriter;

use crate::model::{Error, Path, Shape};

/// What a table should be like.
#[derive(Debug, Clone, Default)]
pub struct Spec {
    /// The request's own name, for `_<Name>_<key>` in nested tables.
    pub name: String,
    pub shape: Shape,
    /// From `schema`: a column, and the server's name for its type.
    pub declared: Vec<(String, String)>,
    /// Among rows with the same link values, the last with a key wins.
    pub primary_key: Vec<String>,
    /// A row that matches takes its key out of the table.
    pub deleted_when: Option<Path>,
    pub link_columns: Vec<String>,
    /// An existing folder on the output's disk, for spools and staged files.
    pub scratch: PathBuf,
}

/// A published file of this table. One that is partial, foreign or made with other settings is ignored.
#[derive(Debug)]
pub struct Previous {
    /// Empty for the main table, and `.lines` for `Name.lines.parquet`.
    pub suffix: String,
    /// Only its footer is read, and from a bucket no more than that may be there.
    pub file: std::fs::File,
}

/// A complete file, not yet synced or renamed.
#[derive(Debug)]
pub struct Staged {
    /// As in [`Previous`], with the field's name as the server wrote it.
    pub suffix: String,
    pub file: tempfile::NamedTempFile,
    pub rows: u64,
    /// How the columns differ from those of the run before.
    pub changes: Vec<String>,
}

/// A fault in Arrow or Parquet, which no input should cause.
fn internal(error: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot encode the table: {error}"))
}
