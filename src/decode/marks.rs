//! Two hashes for each row, by which a walk knows the row when it comes again.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::outline::Part;
use super::rows::{Rows, Syntax};
use super::{json, xml};
use crate::model::{Result, value};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mark {
    /// Stands for the row's key, or for all of the row where it has none.
    pub id: u64,
    /// Stands for all of the row.
    pub content: u64,
}

impl Mark {
    fn new(key: Option<&[u8]>, row: &[u8]) -> Mark {
        let hash = |bytes: &[u8]| FixedState::default().hash_one(bytes);
        // A number stands for itself, so that the marks of a list in the order of its ids need no sorting.
        let number = |key: &[u8]| str::from_utf8(key).ok().filter(|key| !key.starts_with(['0', '+']))?.parse().ok();
        let content = hash(row);
        let key = key.filter(|key| !key.is_empty() && *key != b"null");
        Mark { id: key.map_or(content, |key| number(key).unwrap_or_else(|| hash(key))), content }
    }
}

impl Rows {
    /// The mark of each row. `key` is the columns that tell rows apart, if any do.
    pub fn marks(&self, key: &[String]) -> Result<Vec<Mark>> {
        let mut marks = Vec::with_capacity(self.len());
        let member = if let [name] = key { Some(name.as_str()).filter(|name| !name.contains('.')) } else { None };
        if self.bounds.is_some() || self.len() == 1 {
            self.add_marks(member, &mut marks)?;
        } else {
            self.pieces().try_for_each(|piece| piece.recut()?.add_marks(member, &mut marks))?;
        }
        if member.is_none() && !key.is_empty() {
            let mut marks = marks.iter_mut();
            self.pick(key, &mut |cells| {
                let texts: Option<Vec<String>> = cells.iter().map(|cell| cell.as_ref().map(value::text)).collect();
                if let (Some(mark), Some(texts)) = (marks.next(), texts) {
                    mark.id = FixedState::default().hash_one(texts);
                }
            })?;
        }
        Ok(marks)
    }

    /// Finds the key in the rows' bytes, since parsing them here would double the work of a whole run.
    fn add_marks(&self, member: Option<&str>, marks: &mut Vec<Mark>) -> Result<()> {
        let bytes = self.blob().bytes()?;
        let whole = std::iter::once(0..bytes.len() as u32).collect();
        for place in self.bounds.clone().unwrap_or(whole).iter() {
            let row = bytes.get(place.start as usize..place.end as usize).unwrap_or_default();
            let key = member.and_then(|name| match &self.syntax {
                Syntax::Json { .. } | Syntax::Lines(_) => json::member(row, name),
                Syntax::Xml(_) => xml::member(row, name),
                Syntax::Csv(dialect) => dialect.member(row, name),
                Syntax::File(_) => None,
            });
            marks.push(Mark::new(key, row.trim_ascii()));
        }
        Ok(())
    }

    /// One piece of a long list, with the place of each of its rows found again.
    fn recut(&self) -> Result<Rows> {
        let outline = |open: &str, close: &str| -> Result<_> {
            Ok(bytes::Bytes::from([open.as_bytes(), &self.blob().bytes()?, close.as_bytes()].concat()).into())
        };
        let list = match &self.syntax {
            _ if self.len() == 1 => None,
            Syntax::Json { .. } => json::outline(&outline("[", "]")?)?.map(|(list, _)| list),
            Syntax::Lines(_) => Some(Part::List(json::lines(self.blob())?)),
            Syntax::Csv(dialect) => Some(Part::List(dialect.recut(self.blob())?)),
            Syntax::Xml(name) => {
                let (root, _) = xml::outline(&outline("<rows>", "</rows>")?)?;
                let list = root.lists().into_iter().find(|(place, _)| place.len() == 2 && *place[1] == **name);
                list.map(|(_, rows)| Part::List(rows.clone()))
            }
            Syntax::File(_) => None,
        };
        Ok(if let Some(Part::List(rows)) = list { rows } else { self.clone() })
    }
}
