//! A few megabytes of consecutive rows, which one worker turns into one row group of each table.

use bytes::Bytes;
use foldhash::HashMap;
use parquet::schema::types::ColumnPath;

use super::cells::{self, Cells, Input, Parsed, encode, write};
use super::direct::Direct;
use super::group::{self, Group};
use super::layout::{Column, Layout, Source, Table, is_void};
use super::types::Seen;
use super::widen::widen;
use super::{Spec, cut_lists, internal};
use crate::decode::Rows;
use crate::decode::tape::{ABSENT, Tape};
use crate::model::{Error, Result};
use crate::spool::{Blob, Spool};

/// A column with more leaves than this is not read back whole, as it may be mostly nulls.
const MAX_WIDENED_LEAVES: usize = 64;

pub struct Unit {
    /// Kept for a type that turns out to need the values' original text.
    inputs: Vec<Input>,
    pub seen: Seen,
    /// The lists inside its rows that say they are cut, each as the dotted names that lead to it.
    pub cut_lists: Vec<String>,
    /// Its row group of each table of its own layout, then that of the keys.
    groups: Vec<Option<Blob>>,
}

/// Which of a layout's tables is meant.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Data,
    Keys,
}

fn own_layout(seen: &Seen, spec: &Spec) -> Result<Vec<(Role, Table)>> {
    let Layout { mut tables, keys } = Layout::new(seen, spec, true)?;
    tables.iter_mut().for_each(|table| table.settle(&[]));
    Ok(tables.into_iter().map(|table| (Role::Data, table)).chain(keys.map(|keys| (Role::Keys, keys))).collect())
}

/// The rows' own types, and their row group of each table that those give.
fn first_groups(inputs: &[Input], spec: &Spec) -> Result<(Seen, Vec<Option<Bytes>>)> {
    if let Some(direct) = Direct::new(inputs, spec)? {
        let seen = direct.seen();
        let layout = own_layout(&seen, spec)?;
        if layout.iter().all(|(_, table)| direct.holds(table)) {
            return Ok((seen, layout.iter().map(|(_, table)| direct.write(table).map(Some)).collect::<Result<_>>()?));
        }
    }
    let parsed = Parsed::new(inputs, spec, None)?;
    let seen = parsed.seen();
    let layout = own_layout(&seen, spec)?;
    Ok((seen, layout.iter().map(|(_, table)| Cells::new(&parsed, table).write_all(table)).collect::<Result<_>>()?))
}

impl Unit {
    /// Encodes the rows with the types that they have by themselves. With a `spool`, nothing stays in memory.
    pub fn new(mut inputs: Vec<Input>, spec: &Spec, spool: Option<&Spool>) -> Result<Unit> {
        let (seen, groups) = first_groups(&inputs, spec)?;
        let cut_lists = cut_lists::find(&inputs, &seen.row)?;
        let mut groups: Vec<_> = groups.into_iter().map(|group| group.map(Blob::from)).collect();
        if let Some(spool) = spool {
            Rows::park_all(inputs.iter_mut().map(|(rows, _)| rows), spool)?;
            for group in groups.iter_mut().flatten() {
                *group = group.parked(spool)?;
            }
        }
        Ok(Unit { inputs, seen, cut_lists, groups })
    }

    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    pub fn rows(&self) -> usize {
        self.inputs.iter().map(|(rows, _)| rows.len()).sum()
    }

    /// For each row, whether it matches `deleted_when`.
    pub fn deleted(&self, spec: &Spec) -> Result<Vec<bool>> {
        Ok(self.inputs.iter().map(|(rows, _)| cells::deleted(rows, spec)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Its row group of `table`, whose types may be wider than its own, with only the rows that `keep` marks.
    pub fn conform(&self, spec: &Spec, (role, table): (Role, &Table), keep: Option<&[bool]>) -> Result<Option<Bytes>> {
        let layout = own_layout(&self.seen, spec)?;
        let own =
            layout.iter().zip(&self.groups).find(|((own_role, own), _)| *own_role == role && own.lists == table.lists);
        let (own, bytes) = match own {
            Some((_, None)) => return Ok(None),
            None if is_void(&self.seen.row, &table.lists, &[]) => return Ok(None),
            Some(((_, own), Some(group))) if keep.is_none() => (own, group.bytes()?),
            _ => return Cells::new(&Parsed::new(&self.inputs, spec, keep)?, table).write_all(table),
        };
        let same = |(a, b): (&Column, &Column)| (&a.name, &a.source, &a.stored) == (&b.name, &b.source, &b.stored);
        if own.columns.len() == table.columns.len() && own.columns.iter().zip(&table.columns).all(same) {
            return Ok(Some(bytes));
        }
        self.patch(spec, (own, &Group::open(bytes)?), table).map(Some)
    }

    /// Copies the chunks that are right as they are, and redoes the others in the cheapest way that is exact.
    fn patch(&self, spec: &Spec, (own, old): (&Table, &Group), table: &Table) -> Result<Bytes> {
        let columns: HashMap<&Source, usize> =
            own.columns.iter().enumerate().map(|(at, own)| (&own.source, at)).collect();
        let leaves: HashMap<&ColumnPath, usize> =
            old.schema().columns().iter().enumerate().map(|(at, leaf)| (leaf.path(), at)).collect();
        let (parsed, mut cells) = (std::cell::OnceCell::new(), None);
        write(table, |schema, to| {
            let mut by_column = schema.columns().chunk_by(|a, b| a.path().parts().first() == b.path().parts().first());
            for (column, wanted) in table.columns.iter().zip(&mut by_column) {
                let index = columns.get(&column.source).copied().filter(|_| column.source != Source::Nothing);
                let same_name = index.is_some_and(|index| own.columns[index].name == column.name);
                let copies =
                    wanted.iter().map(|leaf| leaves.get(leaf.path()).filter(|&&at| old.schema().column(at) == *leaf));
                let void = match &column.source {
                    Source::Field(path) => is_void(&self.seen.row, &table.lists, path),
                    source => *source == Source::Nothing,
                };
                if let Some(copies) = copies.collect::<Option<Vec<_>>>().filter(|_| same_name) {
                    copies.into_iter().try_for_each(|&leaf| old.copy(leaf, to)).map_err(internal)?;
                } else if void {
                    encode(&Tape::default(), &vec![ABSENT; old.rows()], column, to)?;
                } else if let Some(index) = index.filter(|_| wanted.len() <= MAX_WIDENED_LEAVES)
                    && let Some(wider) = widen(old.read(Some(index))?.column(0), &column.stored)
                {
                    group::encode(&column.name, &wider, |leaves| 0..leaves, to)?;
                } else {
                    let parsed =
                        parsed.get_or_init(|| Parsed::new(&self.inputs, spec, None)).as_ref().map_err(Error::clone)?;
                    cells.get_or_insert_with(|| Cells::new(parsed, table)).write(column, to)?;
                }
            }
            Ok(())
        })
    }
}
