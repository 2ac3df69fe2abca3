//! What a job file can say about one request, beyond what is sent.

use std::time::Duration;

use serde::Serialize;

use super::Path;

#[derive(Debug, Clone, Default)]
pub struct Options {
    pub rows: Option<Path>,
    pub format: Option<Format>,
    /// `paging = "none"`: one call, with no completeness check.
    pub single_call: bool,
    pub total: Total,
    /// Statuses that mean "no rows" on a walk's first call.
    pub ignore: Vec<u16>,
    pub fail_when: Option<Path>,
    /// `fail_when = false`: a field or header that says the answer is incomplete is about something else.
    pub ignores_status: bool,
    pub read: Option<bool>,
    pub send: Option<bool>,
    pub table: Option<bool>,
    pub primary_key: Vec<String>,
    /// A row that matches removes its key.
    pub deleted_when: Option<Path>,
    pub shape: Shape,
    pub schema: Option<SchemaSource>,
    pub wait: Option<Wait>,
}

/// The settings that decide a table's columns.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Shape {
    pub nested: Nested,
    pub columns: Vec<(String, ColumnType)>,
    pub exclude: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Ndjson,
    Xml,
    Csv,
}

/// Where the number of rows that a walk should bring is stated.
#[derive(Debug, Clone, Default)]
pub enum Total {
    /// In a well-known field or header, if anywhere.
    #[default]
    Found,
    Unchecked,
    At(Path),
    /// A template, such as `{{Value(Count, $.n)}}`.
    Template(String),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub enum Nested {
    #[default]
    Keep,
    Flatten,
    Json,
    Tables,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum ColumnType {
    String,
    Int64,
    Float64,
    Bool,
    Date,
    Timestamp,
    Decimal { precision: u8, scale: u8 },
}

/// Another request whose rows declare this one's columns.
#[derive(Debug, Clone)]
pub struct SchemaSource {
    pub request: String,
    pub name_column: String,
    pub type_column: String,
}

/// Polls until the value at `path` is one of `until`.
#[derive(Debug, Clone)]
pub struct Wait {
    pub path: Path,
    pub until: Vec<String>,
    pub fail: Vec<String>,
    pub every: Duration,
    pub limit: Duration,
}
