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
    for (name, child) in &place.children {
        names.push(name.to_string());
        if child.class == Class::List && has_possible_sign(place, name) {
            lists.push(names.clone());
        }
        collect(child, names, lists);
        names.pop();
    }
}

/// Whether a field of `holder` could say that its list is cut. A "yes" costs another parse of every row.
fn has_possible_sign(holder: &Type, list: &str) -> bool {
    let is_record = holder.field("id").is_some();
    let is_sign =
        |name: &str| CutLists::may_be_sign(name, list) && (!is_record || CutLists::may_be_sign_in_record(name, list));
    holder.children.iter().any(|(name, field)| match field.class {
        Class::List => false,
        Class::Struct => CutLists::may_be_sign(name, list) && field.children.iter().any(|(inner, _)| is_sign(inner)),
        _ => is_sign(name),
    })
}
