//! Looks for lists inside the rows that say they are cut, only where the rows' type has a place for such a sign.

use super::cells::Input;
use super::types::{Class, Type};
use crate::decode::CutLists;
use crate::model::Result;

/// Each list that is cut in some row, as the dotted names that lead to it.
pub fn find(inputs: &[Input], row: &Type) -> Result<Vec<String>> {
    let (mut lists, mut found) = (Vec::new(), Vec::new());
    collect(row, &mut Vec::new(), &mut lists);
    for (rows, _) in inputs.iter().filter(|_| !lists.is_empty()) {
        found.extend(rows.cut_lists(&lists)?);
        found.sort();
        found.dedup();
    }
    Ok(found)
}

/// Adds the names that lead to each list which has a possible sign beside it.
fn collect(place: &Type, names: &mut Vec<String>, lists: &mut Vec<Vec<String>>) {
    if let Some(item) = place.item().filter(|_| place.class == Class::List) {
        return collect(item, names, lists);
    }
    if place.class != Class::Struct {
        return;
    }
    let is_bare_total = |name: &str| name == "total" && place.field("id").is_some();
    for (name, child) in &place.children {
        names.push(name.to_string());
        let mut siblings = place.children.iter().filter(|(other, it)| it.class != Class::List && !is_bare_total(other));
        if child.class == Class::List && siblings.any(|(other, _)| CutLists::may_be_sign(other, name)) {
            lists.push(names.clone());
        }
        collect(child, names, lists);
        names.pop();
    }
}
