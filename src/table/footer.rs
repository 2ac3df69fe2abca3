//! What a table's file says about itself, so that the next run needs no other state.

use std::fs::File;

use arrow::datatypes::{DataType, SchemaRef};
use chrono::{DateTime, Utc};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::file::metadata::{KeyValue, ParquetMetaDataReader};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::declared::describe;
use super::edition::{Memory, Spans};
use super::layout::{Column, EMPTY, Source, Table};
use super::types::{Class, Seen};
use super::{Spec, internal};
use crate::model::{Error, Evidence, Result};

const KEY: &str = "postrider";
const VERSION: u32 = 1;

/// What the run records in its tables.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stamp {
    pub started: DateTime<Utc>,
    /// `rows` as the job file gives it.
    pub rows_setting: Option<String>,
    /// Where the rows were found.
    pub rows_path: Option<String>,
    /// Whether this is only a sample.
    pub partial: bool,
    /// What showed that this run's rows are all there are, and the doubts that were left.
    pub evidence: Option<Evidence>,
    pub warnings: Vec<String>,
    /// The way to page that was found, as a line of a job file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paging: Option<String>,
    /// Set where later runs merge into the table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Footer {
    pub version: u32,
    pub stamp: Stamp,
    /// The suffixes of the nested tables that were written with this one.
    pub parts: Vec<String>,
    pub(super) suffix: String,
    shape: Value,
    /// Where each column comes from.
    pub(super) sources: Vec<Source>,
    /// In the main table. This is what tells a column of nulls from a column of text.
    pub(super) seen: Option<Seen>,
    #[serde(default, skip_serializing_if = "Spans::is_empty")]
    pub(super) spans: Spans,
    /// From the file's own metadata.
    #[serde(skip)]
    pub rows: u64,
}

impl Footer {
    /// The footer of `table`. The main table's also has `parts` and `seen`.
    pub(super) fn new(spec: &Spec, stamp: &Stamp, table: &Table, main: Option<(Vec<String>, Seen)>) -> Footer {
        let (parts, seen) = main.unzip();
        Footer {
            version: VERSION,
            stamp: stamp.clone(),
            parts: parts.unwrap_or_default(),
            suffix: table.suffix.clone(),
            shape: shape(spec),
            sources: table.columns.iter().map(|column| column.source.clone()).collect(),
            seen,
            spans: Spans::default(),
            rows: 0,
        }
    }

    /// The names of the members that the table's rows have had.
    pub fn members(&self) -> impl Iterator<Item = &str> {
        let row = self.seen.iter().map(|seen| &seen.row).filter(|row| row.class == Class::Struct);
        row.flat_map(|row| &row.children).map(|(name, _)| &**name)
    }

    pub(super) fn entry(&self) -> Result<KeyValue> {
        Ok(KeyValue::new(KEY.into(), serde_json::to_string(self).map_err(internal)?))
    }

    /// Whether a run with these settings builds on this table, rather than starting afresh.
    pub fn continues(&self, spec: &Spec, rows_setting: Option<&str>) -> bool {
        !self.stamp.partial && self.stamp.rows_setting.as_deref() == rows_setting && self.shape == shape(spec)
    }
}

/// The order in which the job file lists things does not count.
fn shape(spec: &Spec) -> Value {
    let mut shape = spec.shape.clone();
    shape.columns.sort_by(|a, b| a.0.cmp(&b.0));
    shape.exclude.sort();
    serde_json::to_value(shape).unwrap_or_default()
}

/// `None` if postrider did not write the file.
pub fn read_footer(file: &File) -> Result<Option<Footer>> {
    Ok(read(file)?.map(|(footer, _)| footer))
}

fn read(file: &File) -> Result<Option<(Footer, SchemaRef)>> {
    let Ok(metadata) = ParquetMetaDataReader::new().parse_and_finish(file) else { return Ok(None) };
    let metadata = metadata.file_metadata();
    let entry = metadata.key_value_metadata().and_then(|entries| entries.iter().find(|entry| entry.key == KEY));
    let Some(Ok(footer)) = entry.and_then(|entry| entry.value.as_deref()).map(serde_json::from_str::<Value>) else {
        return Ok(None);
    };
    if let Some(version) = footer["version"].as_u64().filter(|&version| version > VERSION.into()) {
        return Err(Error::new(format!(
            "a newer postrider wrote this table, in format {version}; this one reads {VERSION}"
        ))
        .fix("upgrade postrider, or start afresh with --full-refresh"));
    }
    let schema = parquet_to_arrow_schema(metadata.schema_descr(), None).ok();
    let rows = metadata.num_rows().unsigned_abs();
    Ok(serde_json::from_value(footer).ok().map(|footer| Footer { rows, ..footer }).zip(schema.map(SchemaRef::new)))
}

/// A table as the run before left it.
pub(super) struct Before {
    pub footer: Footer,
    pub columns: Vec<Column>,
}

impl Before {
    pub fn read(file: &File) -> Result<Option<Before>> {
        let Some((footer, schema)) = read(file)? else { return Ok(None) };
        let columns = schema.fields().iter().zip(&footer.sources).map(|(field, source)| Column {
            name: field.name().clone(),
            source: source.clone(),
            stored: field.data_type().clone(),
        });
        Ok(Some(Before { columns: columns.collect(), footer }))
    }

    /// How the columns of `table` differ, in words.
    pub fn changes(&self, table: &Table) -> Vec<String> {
        let old: foldhash::HashMap<&String, &Column> =
            self.columns.iter().map(|column| (&column.name, column)).collect();
        let mut changes = Vec::new();
        for column in table.columns.iter().filter(|column| column.name != EMPTY) {
            let old = old.get(&column.name);
            if column.source == Source::Nothing && old.is_some_and(|old| old.source != Source::Nothing) {
                changes.push(format!("column `{}` no longer has values, and is kept as nulls", column.name));
            }
            compare(&column.name, old.map(|old| &old.stored), &column.stored, &mut changes);
        }
        changes
    }
}

fn compare(name: &str, old: Option<&DataType>, new: &DataType, changes: &mut Vec<String>) {
    match (old, new) {
        (None, _) => changes.push(format!("new column `{name}`: {}", describe(new))),
        (Some(DataType::List(old)), DataType::List(new)) => {
            compare(&format!("{name}[]"), Some(old.data_type()), new.data_type(), changes)
        }
        (Some(DataType::Struct(old)), DataType::Struct(new)) => {
            for field in new {
                let old = old.find(field.name()).map(|(_, old)| old.data_type());
                compare(&format!("{name}.{}", field.name()), old, field.data_type(), changes);
            }
        }
        (Some(old), _) if describe(old) != describe(new) => {
            changes.push(format!("column `{name}` changed from {} to {}", describe(old), describe(new)));
        }
        _ => {}
    }
}
