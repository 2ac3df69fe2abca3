//! The keys of `[request.X]` that say how responses become a table.

use std::time::Duration;

use super::node::{Node, Table};
use crate::model::{ColumnType, Format, Names, Nested, Options, Path, Result, SchemaSource, Total, Wait};

const FORMATS: [(&str, Format); 4] =
    [("json", Format::Json), ("ndjson", Format::Ndjson), ("xml", Format::Xml), ("csv", Format::Csv)];
const NESTED: [(&str, Nested); 4] =
    [("keep", Nested::Keep), ("flatten", Nested::Flatten), ("json", Nested::Json), ("tables", Nested::Tables)];
const TYPES: [(&str, ColumnType); 7] = [
    ("string", ColumnType::String),
    ("int64", ColumnType::Int64),
    ("float64", ColumnType::Float64),
    ("bool", ColumnType::Bool),
    ("date", ColumnType::Date),
    ("timestamp", ColumnType::Timestamp),
    ("decimal(10,2)", ColumnType::Decimal { precision: 10, scale: 2 }),
];

pub fn read(table: &mut Table, options: &mut Options, names: &Names) -> Result<()> {
    table.set("rows", &mut options.rows, path)?;
    table.set("format", &mut options.format, |node| node.choice(&FORMATS))?;
    table.set("paging", &mut options.single_call, |node| node.choice(&[("none", true)]))?;
    table.set("total", &mut options.total, total)?;
    table.set("ignore", &mut options.ignore, |node| node.list(|status| status.integer(300..=599u16)))?;
    let mut fail_when = (options.fail_when.take(), options.ignores_status);
    table.set("fail_when", &mut fail_when, |node| match node.value.as_bool() {
        Some(false) => Ok((None, true)),
        _ => Ok((Some(path(node)?), false)),
    })?;
    (options.fail_when, options.ignores_status) = fail_when;
    table.set("read", &mut options.read, Node::bool)?;
    table.set("send", &mut options.send, Node::bool)?;
    table.set("table", &mut options.table, Node::bool)?;
    table.set("primary_key", &mut options.primary_key, Node::texts)?;
    table.set("deleted_when", &mut options.deleted_when, path)?;
    table.set("exclude", &mut options.shape.exclude, Node::texts)?;
    table.set("columns", &mut options.shape.columns, columns)?;
    table.set("nested", &mut options.shape.nested, |node| node.choice(&NESTED))?;
    table.set("schema", &mut options.schema, |node| node.table(|table| schema(table, names)))?;
    table.set("wait", &mut options.wait, |node| node.table(wait))
}

fn path(node: &Node) -> Result<Path> {
    node.parsed(Path::parse)
}

fn total(node: &Node) -> Result<Total> {
    if let Some(checked) = node.value.as_bool() {
        return Ok(if checked { Total::Found } else { Total::Unchecked });
    }
    match node.string()? {
        text if text.contains("{{") || text.contains("<<") => Ok(Total::Template(text.into())),
        _ => path(node).map(Total::At),
    }
}

fn columns(node: &Node) -> Result<Vec<(String, ColumnType)>> {
    node.members()?.iter().map(|column| Ok((column.key.into(), column_type(column)?))).collect()
}

fn column_type(node: &Node) -> Result<ColumnType> {
    let written = node.text()?.to_lowercase().replace(' ', "");
    let Some(size) = written.strip_prefix("decimal") else { return node.choice(&TYPES) };
    let decimal = || {
        let size = size.strip_prefix('(')?.strip_suffix(')')?;
        let (precision, scale) = size.split_once(',').unwrap_or((size, "0"));
        let (precision, scale) = (precision.parse().ok()?, scale.parse().ok()?);
        ((1..=38).contains(&precision) && scale <= precision).then_some(ColumnType::Decimal { precision, scale })
    };
    decimal().ok_or_else(|| {
        node.error(format!("`{written}` is not a decimal type"))
            .fix("write decimal(10,2): all digits, at most 38, and then how many of them follow the point")
    })
}

fn schema(table: &mut Table, names: &Names) -> Result<SchemaSource> {
    Ok(SchemaSource {
        request: table.need("request")?.parsed(|name| names.find(name).map(|_| name.into()))?,
        name_column: table.optional("name", Node::string)?.unwrap_or("name").into(),
        type_column: table.optional("type", Node::string)?.unwrap_or("type").into(),
    })
}

fn wait(table: &mut Table) -> Result<Wait> {
    let (state, until) = (table.need("path")?, table.need("until")?);
    Ok(Wait {
        path: path(&state)?,
        until: Some(until.texts()?).filter(|ends| !ends.is_empty()).ok_or_else(|| until.error("the list is empty"))?,
        fail: table.optional("fail", Node::texts)?.unwrap_or_default(),
        every: table.optional("every", Node::positive_duration)?.unwrap_or(Duration::from_secs(5)),
        limit: table.optional("limit", Node::positive_duration)?.unwrap_or(Duration::from_secs(3600)),
    })
}
