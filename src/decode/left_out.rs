//! The data in a response that does not reach the table, because it stands beside the list that was taken for the rows.

use serde_json::Value;

use super::envelope::{has_own_identity, is_known_envelope};
use super::find::{Finder, glance};
use super::outline::{Object, Part};
use crate::model::{Result, value, words};
use crate::vocabulary::{Meaning, Name, Trust, structure};

#[derive(Debug, Clone, Default)]
pub struct LeftOut {
    /// Where the list is.
    pub path: String,
    /// The names of other lists and objects that hold records.
    pub records: Vec<String>,
    /// The names of the fields around the list that are not about paging or the call.
    pub fields: Vec<String>,
    /// Whether what surrounds the list looks like a record, even if it turns out to be a page too.
    pub is_in_record: bool,
}

impl LeftOut {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.fields.is_empty()
    }

    /// Adds what another page of the same list leaves out.
    pub fn add(&mut self, other: &LeftOut) {
        const MOST_NAMES: usize = 8;
        for (names, others) in [(&mut self.records, &other.records), (&mut self.fields, &other.fields)] {
            for name in others {
                if names.len() < MOST_NAMES && !names.contains(name) {
                    names.push(name.clone());
                }
            }
        }
        if !other.is_empty() {
            self.path.clone_from(&other.path);
            self.is_in_record |= other.is_in_record;
        }
    }

    pub(super) fn beside(finder: &Finder, place: &[String], rows_path: &str) -> Result<LeftOut> {
        let mut left_out = LeftOut::default();
        let (Some(name), Some(Part::List(rows))) = (place.last(), finder.root.at(place)) else { return Ok(left_out) };
        let is_usual_list = structure::holds_rows(name) || name.eq_ignore_ascii_case(finder.subject);
        // A feed has a title and the like whatever it lists.
        let is_feed = finder.xml && place.iter().any(|name| name == "feed" || name == "channel");
        for (object, on_the_way) in finder.around(place).zip(place) {
            let has_fields = !is_feed && !is_known_envelope(object);
            for (member, part) in object.members.iter().filter(|(member, _)| member != on_the_way) {
                // A GraphQL connection may give the same rows twice.
                let is_twin = [member, name].iter().all(|name| *name == "edges" || *name == "nodes");
                if !is_twin && holds_records(member, part)? {
                    left_out.records.push(member.clone());
                } else if has_fields && is_field(finder, member, part, rows.len()) {
                    left_out.fields.push(member.clone());
                    left_out.is_in_record |= !is_usual_list && !is_number(part);
                }
            }
            left_out.is_in_record |= has_own_identity(object);
        }
        if !left_out.is_empty() {
            left_out.path = rows_path.into();
        }
        Ok(left_out)
    }
}

fn is_number(part: &Part) -> bool {
    matches!(part, Part::Scalar(value) if value::count(value).is_some())
}

fn is_field(finder: &Finder, name: &str, part: &Part, rows: usize) -> bool {
    let is_about_paging = |value: &Value| match Name::alone(name).meaning(value) {
        Meaning::Pointer(trust) => trust <= Trust::Likely,
        Meaning::Rows(_) => value::count(value) >= Some(rows as u64),
        meaning => meaning != Meaning::Other,
    };
    match part {
        Part::Scalar(Value::Null | Value::Bool(_)) => false,
        Part::Scalar(text) if text == "" => false,
        Part::Scalar(value) => (finder.is_data(name, part) || structure::is_identity(name)) && !is_about_paging(value),
        _ => finder.is_data(name, part),
    }
}

fn holds_records(name: &str, part: &Part) -> Result<bool> {
    let describes_rows = words::split(name).last().is_some_and(|word| structure::is_weak_aside(word));
    let is_about_the_rows = structure::is_aside(name) || describes_rows || structure::is_container(name);
    let has_records = |object: &Object| {
        object.members.iter().try_fold(false, |any, (name, part)| Ok(any || holds_records(name, part)?))
    };
    match part {
        _ if is_about_the_rows && !structure::is_sideload(name) => Ok(false),
        Part::Scalar(_) => Ok(false),
        Part::List(rows) => glance(rows).map(|(members, is_scalar)| !is_scalar && !members.is_empty()),
        Part::Object(object) if has_own_identity(object) => Ok(true),
        Part::Object(object) => has_records(object),
    }
}
