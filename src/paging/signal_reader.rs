//! Reads a page's signals from its headers and its envelope.

use serde_json::{Map, Value};

use super::signals::{Field, Signal, Signals};
use super::{Answer, link_header};
use crate::model::{value, words};
use crate::vocabulary::parameters::{self, Role};
use crate::vocabulary::{Meaning, Name, Trust, is_paging_header, status, structure, values};

/// How far to look where the way leads neither to the rows nor through known containers.
const DEEPEST: usize = 6;

pub fn read(answer: &Answer) -> Signals {
    let place = answer.page.list_place.as_deref();
    let list = place.and_then(<[String]>::last).map_or("", String::as_str);
    let mut reader = Reader { signals: Signals::default(), answer, place, list, names: Vec::new() };
    reader.headers();
    let envelope = &answer.page.envelope;
    if let Some(members) = envelope.get(0).unwrap_or(envelope).as_object() {
        reader.object(members, true);
    }
    reader.signals
}

struct Reader<'a> {
    signals: Signals,
    answer: &'a Answer<'a>,
    /// The names that lead to the rows, where that is known, and the last of them.
    place: Option<&'a [String]>,
    list: &'a str,
    /// The names that lead to the member being read.
    names: Vec<String>,
}

impl Reader<'_> {
    fn headers(&mut self) {
        let headers = self.answer.headers;
        let next = link_header::next(headers);
        if next.is_some() || link_header::is_about_pages(headers) {
            self.add(Field::Header("Link".into()), &next.into(), Meaning::Pointer(Trust::Sure));
        }
        for (name, text) in headers {
            if let Ok(text) = text.to_str() {
                self.header(name.as_str(), text);
            }
        }
        let has_total = self.signals.all().any(|signal| signal.meaning == Meaning::Rows(Trust::Sure));
        let is_by_bytes = headers.get("content-range").is_some_and(|range| range.as_bytes().starts_with(b"bytes"));
        if self.answer.status == 206 && !has_total && !is_by_bytes && self.answer.page.count > 0 {
            self.add(Field::Header(":status".into()), &"206".into(), Meaning::More(Trust::Likely));
        }
    }

    fn header(&mut self, full_name: &str, text: &str) {
        let (field, name) = (|| Field::Header(full_name.into()), full_name.strip_prefix("x-").unwrap_or(full_name));
        // A vendor's name may stand before the rest.
        let without_vendor = name.split_once('-').map_or(name, |(_, rest)| rest);
        let is_custom = name != full_name || is_paging_header(name);
        if is_custom && [name, without_vendor].iter().any(|name| status::says_failed("", name, &text.into())) {
            self.note_failure(field(), &text.into());
        }
        if name == "content-range" && !text.starts_with("bytes") {
            if let Some(total) = text.rsplit_once('/').and_then(|(_, total)| total.trim().parse::<u64>().ok()) {
                self.add(field(), &total.into(), Meaning::Rows(Trust::Sure));
            }
        } else if name.contains("warning") && status::says_cut(text) {
            self.add(field(), &text.into(), Meaning::More(Trust::Likely));
        } else if name.ends_with("pagination")
            && let Ok(Value::Object(members)) = serde_json::from_str(text)
        {
            for (name, value) in &members {
                // No function could name a cursor inside a header, so of those only a link is of use.
                self.add(Field::Header(format!("{full_name}: {name}")), value, Name::alone(name).meaning(value));
            }
        } else if is_paging_header(name) {
            let value = &text.trim().into();
            let (whole, rest) = (Name::alone(name), Name::alone(without_vendor).meaning(value));
            let is_plain = matches!(rest.trust(), Some(Trust::Sure | Trust::Likely)) && !whole.is_elsewhere();
            let meaning = whole.meaning(value);
            self.add(field(), value, if is_plain && meaning.trust() != Some(Trust::Sure) { rest } else { meaning });
        }
    }

    /// The object `is_near` if everything above it is on the way to the rows, or a known container.
    fn object(&mut self, members: &Map<String, Value>, is_near: bool) {
        let parent = self.names.last().cloned().unwrap_or_default();
        for (name, value) in members {
            self.names.push(name.clone());
            if Some(&self.names[..]) != self.place {
                self.member(members, &parent, value, is_near);
            }
            self.names.pop();
        }
    }

    fn member(&mut self, siblings: &Map<String, Value>, parent: &str, value: &Value, is_near: bool) {
        let written = self.names.last().cloned().unwrap_or_default();
        // The status of a record that holds the rows, such as a cancelled order, is that record's own.
        let is_in_record = siblings.keys().any(|name| structure::is_own_id(name)) && value.is_string();
        let is_not_ready = self.answer.page.count == 0 && status::says_not_ready(&written, value);
        let may_fail = is_near && !is_in_record || parent.starts_with('_');
        if may_fail && (status::says_failed(parent, &written, value) || is_not_ready) && !self.is_echo(&written, value)
        {
            self.note_failure(self.field(), value);
        }
        if is_near && status::is_remark(&written) && status::says_cut(&value::text(value)) {
            return self.add(self.field(), &value::text(value).into(), Meaning::More(Trust::Likely));
        }
        let links = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        if is_near
            && let Some(url) =
                links.iter().find_map(values::next_link).filter(|_| written.to_lowercase().contains("link"))
        {
            return self.add(self.field(), &url.into(), Meaning::Pointer(Trust::Sure));
        }
        match value {
            // Some put the one object that they have in a list.
            Value::Array(items) => match &items[..] {
                [Value::Object(one)] if structure::is_container(&written) => self.object(one, is_near),
                [] | [Value::Object(_) | Value::Array(_), ..] => {}
                // A sort key can be a cursor.
                _ => self.leaf(siblings, parent, value, is_near),
            },
            Value::Object(inner) if !written.to_lowercase().ends_with("key") => {
                // The text of an XML element that has attributes too.
                if let Some(text) = inner.get("value").filter(|text| text.is_string() && self.answer.page.is_xml()) {
                    self.leaf(siblings, parent, text, is_near);
                }
                self.inner_object(&written, inner, is_near);
            }
            _ => self.leaf(siblings, parent, value, is_near),
        }
    }

    fn inner_object(&mut self, name: &str, members: &Map<String, Value>, is_near: bool) {
        let leads_to_rows = self.place.is_none_or(|place| place.starts_with(&self.names));
        let stays_near = is_near && (leads_to_rows || structure::is_container(name));
        // A cursor or a flag in another record, or beside another list, is that one's own.
        let is_list_of_objects = |value: &Value| value.get(0).is_some_and(Value::is_object);
        let is_another = || members.iter().any(|(name, value)| structure::is_own_id(name) || is_list_of_objects(value));
        if stays_near || self.names.len() < DEEPEST && !is_another() {
            self.object(members, stays_near);
        }
    }

    fn leaf(&mut self, siblings: &Map<String, Value>, parent: &str, value: &Value, is_near: bool) {
        let field = self.field();
        let name = Name::new(field.name(), parent, self.list);
        let meaning = match in_context(name.meaning(value), &name, siblings) {
            // Away from the rows, a total or a "no more" may be about anything.
            Meaning::Pointer(trust) if !is_near => Meaning::Pointer(trust.max(Trust::Possible)),
            Meaning::Rows(Trust::Sure) if !is_near => Meaning::Rows(Trust::Unknown),
            Meaning::More(trust) if !is_near && trust > Trust::Sure => Meaning::More(Trust::Possible),
            meaning @ Meaning::More(_) => meaning,
            _ if !is_near => Meaning::Other,
            meaning => meaning,
        };
        let is_doubtful = meaning.trust().is_some_and(|trust| trust > Trust::Sure);
        let is_echo = is_doubtful && self.is_echo(field.name(), value);
        self.add(field, value, if is_echo { Meaning::Other } else { meaning });
    }

    /// Whether the server only repeats what the request said: a filter such as `after`, a size, or an id in the path.
    fn is_echo(&self, name: &str, value: &Value) -> bool {
        let (url, text, is_number) = (self.answer.url, value::text(value), value::count(value).is_some());
        let is_its_own =
            |key: &str| words::squash(key) == words::squash(name) || parameters::role(key) == Some(Role::Size);
        let is_text = value.is_string() && !is_number;
        url.query_pairs().any(|(key, sent)| sent == text && (is_text || is_its_own(&key)))
            || is_text && url.path().split('/').any(|segment| segment == text)
    }

    fn field(&self) -> Field {
        if self.answer.page.envelope.is_array() {
            Field::Fact(self.names.clone())
        } else {
            Field::Member(self.names.clone())
        }
    }

    fn add(&mut self, field: Field, value: &Value, meaning: Meaning) {
        let text = value.as_str().unwrap_or_default();
        let is_url = !text.is_empty() && values::is_url(&words::squash(field.name()), text);
        let meaning = match meaning {
            // A URL under a name that does not say "next" is the next page only if it is this list with another query.
            Meaning::Pointer(trust) if is_url && trust > Trust::Likely && !self.is_same_list(text) => Meaning::Other,
            meaning => meaning,
        };
        let is_link = is_url && matches!(meaning, Meaning::Pointer(_));
        self.signals.all.push(Signal { field, value: value.clone(), meaning, is_link });
    }

    fn is_same_list(&self, link: &str) -> bool {
        let own = self.answer.url;
        let is_another_page = |url: &url::Url| url.query_pairs().any(|pair| own.query_pairs().all(|sent| sent != pair));
        own.join(link)
            .is_ok_and(|url| url.origin() == own.origin() && url.path() == own.path() && is_another_page(&url))
    }

    fn note_failure(&mut self, field: Field, value: &Value) {
        self.signals.failure.get_or_insert(Signal {
            field,
            value: value.clone(),
            meaning: Meaning::Other,
            is_link: false,
        });
    }
}

/// What the other members of an object change about the meaning of one.
fn in_context(meaning: Meaning, name: &Name, siblings: &Map<String, Value>) -> Meaning {
    let has_sibling = |test: &dyn Fn(&str) -> bool| siblings.keys().any(|sibling| test(sibling));
    let has_next = || has_sibling(&|name| Name::alone(name).meaning(&Value::Null) == Meaning::Pointer(Trust::Sure));
    match meaning {
        // Elasticsearch stops counting at some point, and says so.
        Meaning::Rows(_) if siblings.get("relation").is_some_and(|relation| relation == "gte") => {
            Meaning::Rows(Trust::Likely)
        }
        Meaning::Rows(Trust::Possible) if name.squashed() == "count" && has_next() => Meaning::Rows(Trust::Sure),
        // A GraphQL connection has no count but that of its nodes, whatever it calls them.
        Meaning::Rows(Trust::Possible) if name.squashed().ends_with("count") && siblings.contains_key("pageInfo") => {
            Meaning::Rows(Trust::Likely)
        }
        // Beside the number of a page, `size` is that of the page.
        Meaning::Rows(_) if name.squashed() == "size" && siblings.contains_key("number") => Meaning::Size,
        // Beside a time at which it is reset, what remains is calls.
        Meaning::More(_) if name.squashed() == "remaining" && has_sibling(&|name| name.starts_with("reset")) => {
            Meaning::Other
        }
        meaning => meaning,
    }
}
