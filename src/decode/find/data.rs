//! Tells an object's data from its metadata, and finds a record inside its wrappers.

use serde_json::Value;

use super::Finder;
use crate::decode::envelope::{
    belies, has_own_identity, is_described, is_known_envelope, is_page, says_it_is_a_list, speaks_of_no_rows,
};
use crate::decode::failure;
use crate::decode::outline::{Object, Part, Place};
use crate::model::value;
use crate::vocabulary::{status, structure};

impl Finder<'_> {
    pub fn is_data(&self, name: &str, part: &Part) -> bool {
        match part {
            Part::List(_) => false,
            Part::Scalar(Value::Null) if self.xml || structure::holds_rows(name) || structure::is_wrapper(name) => {
                false
            }
            Part::Scalar(Value::Bool(_)) if status::says_failed("", name, &Value::Bool(true)) => false,
            Part::Scalar(value) => !structure::is_metadata(name) || belies(name, value),
            Part::Object(object) => !is_described(name, object) && self.has_data(object),
        }
    }

    /// Whether anything but lists and metadata is in the object, at any depth.
    pub(super) fn has_data(&self, object: &Object) -> bool {
        let root = self.xml && self.root.object().is_some_and(|root| std::ptr::eq(root, object));
        let known = is_known_envelope(object);
        let is_data = |(name, part): &(String, Part)| match part {
            Part::Object(element) if root => self.has_data(element),
            _ => (!known || structure::is_wrapper(name)) && self.is_data(name, part),
        };
        !object.complete || object.members.iter().any(is_data)
    }

    pub(super) fn has_scalar_data(&self, object: &Object) -> bool {
        let is_data = |(name, part): &(String, Part)| matches!(part, Part::Scalar(_)) && self.is_data(name, part);
        !is_known_envelope(object) && object.members.iter().any(is_data)
    }

    /// Whether the document is only a remark, such as `{"status": "ok"}`, which says nothing of later responses.
    pub fn is_remark(&self) -> bool {
        self.root.object().is_some_and(|root| !self.has_data(root))
    }

    /// Whether a document with no list says that there are no rows, or has the empty wrapper that would hold them.
    pub fn says_no_rows(&self) -> bool {
        fn says_so(object: &Object, xml: bool) -> bool {
            let is_sign = |(name, part): &(String, Part)| match part {
                Part::Scalar(Value::Null) => {
                    xml || structure::holds_rows(name) || structure::is_plural(name) && !structure::is_aside(name)
                }
                Part::Scalar(text) => failure::says_no_rows(name, text),
                Part::Object(inner) if inner.members.is_empty() => {
                    structure::is_wrapper(name) && !structure::holds_rows(name)
                }
                Part::Object(inner) => says_so(inner, xml),
                Part::List(_) => false,
            };
            speaks_of_no_rows(object, "") || says_it_is_a_list(object) || object.members.iter().any(is_sign)
        }
        self.root.object().is_some_and(|root| says_so(root, self.xml))
    }

    /// Whether an object with no list is a page without rows. `{"status": "ok"}` and `{"count": 3}` are rows.
    pub(super) fn is_empty_envelope(&self, root: &Object) -> bool {
        if self.has_data(root) {
            return false;
        }
        let mut object = root;
        loop {
            let hollow = |(name, part): &(String, Part)| match part {
                Part::Scalar(Value::Null) => !structure::is_metadata(name) || structure::holds_rows(name),
                Part::Scalar(count) if value::count(count) == Some(0) => {
                    name.starts_with("result") || structure::counts(name) && (self.xml || object.members.len() > 1)
                }
                Part::Scalar(text) => failure::says_no_rows(name, text),
                Part::Object(inner) if structure::is_wrapper(name) => inner.members.is_empty(),
                Part::Object(inner) => name == "page" || structure::is_aside(name) && self.is_empty_envelope(inner),
                Part::List(_) => false,
            };
            let listing = object.text("kind").is_some_and(|kind| kind.contains('#')) || says_it_is_a_list(object);
            // Counts alone, as in `{"total": 5, "count": 2}`, are the answer to a question about counts.
            let is_tally = object.members.iter().all(|(name, _)| name.contains("total") || name.contains("count"));
            let is_page = self.paged || listing || is_page(object) && !is_tally;
            if is_page || object.members.is_empty() || object.members.iter().any(hollow) {
                return true;
            }
            match self.wrapped(object, self.xml) {
                Some((_, inner)) => object = inner,
                None => return false,
            }
        }
    }

    /// Where the record is, inside its wrappers.
    pub(super) fn record(&self, root: &Object) -> Place {
        let (mut place, mut object) = (Place::new(), root);
        // GraphQL puts the answer under the name of the field that was asked for.
        while let Some((name, inner)) = self.wrapped(object, self.xml || place == ["data"] && object.members.len() == 1)
        {
            place.push(name.clone());
            object = inner;
        }
        if let (true, [], [(name, _)]) = (self.xml, &place[..], &root.members[..]) {
            place.push(name.clone());
        }
        place
    }

    /// The one object that `object` wraps. It must have a wrapper's name, unless `any` will do.
    fn wrapped<'a>(&self, object: &'a Object, any: bool) -> Option<(&'a String, &'a Object)> {
        if any && let [(name, Part::Object(inner))] = &object.members[..] {
            return Some((name, inner));
        }
        let inner = object.members.iter().filter_map(|(name, part)| Some((name, part.object()?)));
        let mut inner = inner.filter(|(name, inner)| !is_described(name, inner));
        let (name, only) = inner.next().filter(|_| inner.next().is_none())?;
        let page = self.xml && is_page(object) && !has_own_identity(object);
        let lists =
            object.members.iter().any(|(name, part)| matches!(part, Part::List(_)) && !structure::is_metadata(name));
        let alone = object.complete && !lists && (page || !self.has_scalar_data(object));
        (alone && (any || structure::is_wrapper(name))).then_some((name, only))
    }
}
