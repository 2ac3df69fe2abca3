//! From the types that were seen, and the job file's settings, to tables and their columns.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::types::{Class, MAX_COLUMNS, Name, Seen, Type};
use super::{Spec, declared};
use crate::decode::tape::VALUE;
use crate::model::words::{suggest, unused};
use crate::model::{Error, Nested, Result};

/// The one column of a table that has had no others, since readers refuse a file with none.
pub const EMPTY: &str = "_empty";

/// Where a column's values come from.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Source {
    /// These members of the table's own row.
    Field(Vec<Name>),
    /// These members of the response's row, which must not be null.
    Key(Vec<Name>),
    /// The place in the list at this level of nesting.
    Index(usize),
    Link(Name),
    Nothing,
}

#[derive(Debug, Clone)]
pub struct Column {
    pub name: String,
    pub source: Source,
    pub stored: DataType,
}

#[derive(Debug, Clone, Default)]
pub struct Table {
    pub suffix: String,
    /// The way from the response's row to this table's rows: the path to a list, then on from its items.
    pub lists: Vec<Vec<Name>>,
    pub columns: Vec<Column>,
}

#[derive(Debug, Clone)]
pub struct Layout {
    /// The main table first.
    pub tables: Vec<Table>,
    /// The primary key and the link values, kept aside to find rows that come again.
    pub keys: Option<Table>,
}

impl Column {
    pub fn field(&self) -> Field {
        Field::new(&self.name, self.stored.clone(), true)
    }
}

impl Table {
    pub fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.columns.iter().map(Column::field).collect::<Vec<_>>()))
    }

    /// Gives every column a name of its own, and keeps the names, the order and the columns of the run before.
    pub fn settle(&mut self, before: &[Column]) {
        let old: HashMap<&Source, (usize, &Column)> =
            before.iter().enumerate().map(|(at, old)| (&old.source, (at, old))).collect();
        self.columns.retain(|column| column.source != Source::Nothing);
        let mut taken = HashSet::default();
        let mut unnamed = Vec::new();
        for column in &mut self.columns {
            match old.get(&column.source) {
                Some((_, old)) if taken.insert(old.name.clone()) => column.name = old.name.clone(),
                _ => unnamed.push(column),
            }
        }
        // Of two that want one name, the server's own field gets it.
        unnamed.sort_by_key(|column| if let Source::Field(path) = &column.source { path.len() } else { usize::MAX });
        unnamed.retain(|column| !taken.insert(column.name.clone()));
        unnamed.into_iter().for_each(|column| column.name = unused(&column.name, &mut taken));

        let places: HashMap<&String, usize> = before.iter().enumerate().map(|(at, old)| (&old.name, at)).collect();
        let gone = before
            .iter()
            .filter(|old| !taken.contains(&old.name) && (old.name != EMPTY || old.source != Source::Nothing));
        self.columns.extend(gone.map(|old| Column { source: Source::Nothing, ..old.clone() }));
        self.columns.sort_by_key(|column| {
            let added = !matches!(column.source, Source::Field(_) | Source::Nothing);
            (added, matches!(column.source, Source::Link(_)), places.get(&column.name).copied().unwrap_or(usize::MAX))
        });
        if self.columns.is_empty() {
            self.columns.push(Column { name: EMPTY.into(), source: Source::Nothing, stored: DataType::Utf8 });
        }
    }
}

impl Spec {
    /// What may join the parts of a column's name.
    pub(super) fn joints(&self) -> &'static [char] {
        if matches!(self.shape.nested, Nested::Flatten | Nested::Tables) { &['.', '_'] } else { &['.'] }
    }
}

/// The members that a column's name stands for, as for values in `Node::find`.
fn locate(row: &Type, name: &str, joints: &[char], through_lists: bool) -> Option<Vec<Name>> {
    if let (Class::List, true) = (row.class, through_lists) {
        return locate(row.item()?, name, joints, true);
    }
    if row.field(name).is_some() {
        return Some(vec![name.into()]);
    }
    row.children.iter().filter(|_| row.class == Class::Struct).find_map(|(field, inner)| {
        let rest = locate(inner, name.strip_prefix(&**field)?.strip_prefix(joints)?, joints, through_lists)?;
        Some([vec![field.clone()], rest].concat())
    })
}

/// Applies `schema` and then `columns`. A declared column that no row has is added.
fn declare(seen: &mut Seen, spec: &Spec) {
    let from_server = spec.declared.iter().map(|(name, kind)| (name, declared::from_server(kind)));
    let all = from_server.chain(spec.shape.columns.iter().map(|(name, kind)| (name, Some(*kind))));
    for (name, kind) in all.filter(|(name, _)| !spec.shape.exclude.contains(name)) {
        let mut place = if spec.link_columns.contains(name) { &mut seen.links } else { &mut seen.row };
        if place.class != Class::Struct {
            continue;
        }
        for member in locate(place, name, spec.joints(), true).unwrap_or_else(|| vec![name.as_str().into()]) {
            while place.class == Class::List && !place.children.is_empty() {
                place = &mut place.children[0].1;
            }
            place = place.member(&member, 2 * MAX_COLUMNS);
        }
        place.declared = kind.map(|kind| declared::stored(kind, place.class == Class::Local));
    }
}

struct Builder<'a> {
    spec: &'a Spec,
    tables: Vec<Table>,
}

impl Builder<'_> {
    fn stored(&self, of: &Type) -> DataType {
        Some(of.stored())
            .filter(|stored| self.spec.shape.nested != Nested::Json || !stored.is_nested())
            .unwrap_or(DataType::Utf8)
    }

    fn add(&mut self, table: usize, path: &mut Vec<Name>, of: &Type) {
        let (nested, open) = (self.spec.shape.nested, of.declared.is_none());
        let has_fields = |of: &Type| of.class == Class::Struct && !of.children.is_empty();
        let lifted = matches!(nested, Nested::Flatten | Nested::Tables) && has_fields(of);
        let name = if path.is_empty() { VALUE.into() } else { path.join("_") };
        if open && (lifted || path.is_empty() && of.class == Class::Struct) {
            for (field, inner) in &of.children {
                path.push(field.clone());
                self.add(table, path, inner);
                path.pop();
            }
        } else if let Some(item) =
            of.item().filter(|item| open && nested == Nested::Tables && of.class == Class::List && has_fields(item))
        {
            let (suffix, mut lists) =
                (format!("{}.{name}", self.tables[table].suffix), self.tables[table].lists.clone());
            lists.push(path.clone());
            self.tables.push(Table { suffix, lists, columns: Vec::new() });
            self.add(self.tables.len() - 1, &mut Vec::new(), item);
        } else {
            let column = Column { name, source: Source::Field(path.clone()), stored: self.stored(of) };
            self.tables[table].columns.push(column);
        }
    }

    /// The columns of the key, under their own names.
    fn key(&self, row: &Type, names: &[String], missing: impl Fn(&str) -> Error) -> Result<Vec<Column>> {
        let column = |name: &String| {
            let path = locate(row, name, self.spec.joints(), false).ok_or_else(|| missing(name))?;
            let stored =
                path.iter().try_fold(row, |of, name| of.field(name)).map_or(DataType::Utf8, |of| self.stored(of));
            Ok(Column { name: name.replace('.', "_"), source: Source::Key(path), stored })
        };
        names.iter().filter(|name| !self.spec.link_columns.contains(name)).map(column).collect()
    }
}

impl Layout {
    /// Its tables are yet to be settled. Keys are only looked for if there are rows.
    pub fn new(seen: &Seen, spec: &Spec, has_rows: bool) -> Result<Layout> {
        let mut seen = seen.clone();
        declare(&mut seen, spec);
        let mut builder = Builder { spec, tables: vec![Table::default()] };
        builder.add(0, &mut Vec::new(), &seen.row);
        let link = |(name, of): &(Name, Type)| Column {
            name: name.to_string(),
            source: Source::Link(name.clone()),
            stored: builder.stored(of),
        };
        let mut links: Vec<Column> = seen.links.children.iter().map(link).collect();
        links.sort_by_key(|column| spec.link_columns.iter().position(|name| *name == column.name));

        let key = if spec.primary_key.is_empty() {
            let id = seen.row.children.iter().find(|(name, _)| name.eq_ignore_ascii_case("id"));
            builder.key(&seen.row, &[id.map_or("id", |(name, _)| name).into()], |_| {
                Error::new(
                    "`nested = \"tables\"` needs a key that ties each list to its row, and the rows have no `id`",
                )
                .fix("set `primary_key`")
            })
        } else {
            builder.key(&seen.row, &spec.primary_key, |name| {
                Error::new(format!("the primary key `{name}` is missing from rows, and a key must not be null"))
                    .fix(suggest(name, seen.row.children.iter().map(|(name, _)| &**name)))
            })
        };
        let needed = has_rows && (!spec.primary_key.is_empty() || builder.tables.len() > 1);
        let key = if needed { key? } else { key.unwrap_or_default() };
        let keys = (has_rows && !spec.primary_key.is_empty()).then(|| {
            let mut keys = Table { columns: [&key[..], &links].concat(), ..Table::default() };
            keys.settle(&[]);
            keys
        });

        links.retain(|column| !spec.shape.exclude.contains(&column.name));
        let (mut tables, mut suffixes) = (builder.tables, HashSet::default());
        for table in &mut tables {
            table.suffix = unused(&table.suffix, &mut suffixes);
            if !table.lists.is_empty() {
                table.columns.extend(
                    key.iter().map(|key| Column { name: format!("_{}_{}", spec.name, key.name), ..key.clone() }),
                );
            }
            for (level, list) in table.lists.iter().enumerate() {
                let name =
                    if level + 1 == table.lists.len() { "_index".into() } else { format!("_{}_index", list.join("_")) };
                table.columns.push(Column { name, source: Source::Index(level), stored: DataType::Int64 });
            }
            table.columns.extend(links.iter().cloned());
        }
        Ok(Layout { tables, keys })
    }
}

/// Whether rows of this type hold nothing but nulls at `path`, after going through `lists`.
pub fn is_void(row: &Type, lists: &[Vec<Name>], path: &[Name]) -> bool {
    let steps = lists.iter().flat_map(|list| list.iter().map(Some).chain([None])).chain(path.iter().map(Some));
    let mut of = row;
    for step in steps {
        let next = match (of.class, step) {
            (Class::Struct, Some(name)) => of.field(name),
            (Class::List, None) => of.item(),
            (class, _) => return class == Class::Null,
        };
        let Some(next) = next else { return true };
        of = next;
    }
    of.class == Class::Null
}
