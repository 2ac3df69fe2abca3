//! One random API. It is honest: it gives some sign of how it pages, or cuts its list at a usual size.

use std::collections::BTreeSet;
use std::fmt;

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::envelope::{Unrelated, name, nonsense, pick};
use crate::support::{Call, Reply};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Style {
    /// All the rows at once.
    Whole,
    Page {
        first: usize,
    },
    Offset,
    /// A token that stands for an offset, the offset itself, or a token that stands for the last row.
    Cursor(Cursor),
    LinkInBody,
    LinkInHeader,
    LastId,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Cursor {
    Encoded,
    Number,
    Keyset,
}

/// How a request for pages by number or offset is told of that.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Hint {
    InRequest,
    Echo,
    Total,
    Flag,
    UsualSize,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Mishap {
    None,
    Blank(&'static str),
    Error(u16),
    Insert,
    Move,
    Delete,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum PastTheEnd {
    Empty,
    NotFound,
    LastPage,
}

#[derive(Debug)]
pub struct Server {
    seed: u64,
    style: Style,
    hint: Hint,
    size: usize,
    length: usize,
    past_the_end: PastTheEnd,
    /// The parameter that it takes, and whether it refuses any other.
    parameter: String,
    is_strict: bool,
    /// The names in its answers. With no `list` they are bare arrays.
    list: Option<String>,
    container: Option<&'static str>,
    pointer: String,
    omits_last_pointer: bool,
    total: Option<String>,
    flag: Option<&'static str>,
    unrelated: Vec<Unrelated>,
    /// It happens just before this call is answered.
    mishap: (usize, Mishap),
    state: State,
}

struct State {
    /// Each row's id, and the key by which the list is in order.
    rows: Vec<(usize, usize)>,
    /// The ids that have been in the list all the time, and ever.
    always: BTreeSet<usize>,
    ever: BTreeSet<usize>,
    gone: Option<(usize, usize)>,
    has_text_ids: bool,
    calls: usize,
    random: Rng,
}

impl fmt::Debug for State {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} calls", self.calls)
    }
}

impl fmt::Display for Server {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unrelated: Map<_, _> = self.unrelated.iter().map(|field| (field.name.clone(), field.value(1))).collect();
        let Server { seed, style, hint, size, length, past_the_end, parameter, is_strict, mishap, .. } = self;
        write!(
            out,
            "{seed} {style:?} {hint:?} {length}/{size} {past_the_end:?} ?{parameter} strict={is_strict} {mishap:?}"
        )?;
        write!(
            out,
            "\n  {:?} {}",
            (&self.list, self.container, &self.pointer, &self.total, self.flag),
            Value::from(unrelated)
        )
    }
}

#[rustfmt::skip]
const STYLES: &[Style] = &[
    Style::Whole, Style::Page { first: 1 }, Style::Page { first: 1 }, Style::Page { first: 0 }, Style::Offset, Style::Offset,
    Style::Cursor(Cursor::Encoded), Style::Cursor(Cursor::Encoded), Style::Cursor(Cursor::Number), Style::Cursor(Cursor::Keyset),
    Style::LinkInBody, Style::LinkInHeader, Style::LastId,
];
const CURSORS: &[&str] = &[
    "next_cursor",
    "nextPageToken",
    "continuation",
    "bookmark",
    "position",
    "resume_from",
    "endCursor",
    "scroll",
    "next",
];
const TOTALS: &[&str] = &["total", "total_count", "count", "totalResults", "numberMatched", "hits", "size", "n_found"];

impl Server {
    pub fn new(seed: u64) -> Server {
        let random = &mut Rng::with_seed(seed);
        let style = pick(random, STYLES);
        let is_counted = matches!(style, Style::Page { .. } | Style::Offset);
        let hint = pick(random, &[Hint::InRequest, Hint::Echo, Hint::Total, Hint::Flag, Hint::UsualSize]);
        let hint = if is_counted { hint } else { Hint::InRequest };
        let size =
            if hint == Hint::UsualSize { pick(random, &[10, 20, 25]) } else { pick(random, &[2, 3, 4, 7, 10, 20]) };
        let length = (size * random.usize(..5) + random.usize(..3)).saturating_sub(1);
        let total = (hint == Hint::Total || random.u8(..3) == 0).then(|| name(random, TOTALS));
        let has_flag = hint == Hint::Flag || style == Style::LastId || style != Style::Whole && random.u8(..4) == 0;
        let flag =
            has_flag.then(|| pick(random, &["has_more", "hasNextPage", "is_last", "moreRecords", "IsTruncated"]));
        let pointer =
            name(random, if style == Style::LinkInBody { &["next", "next_page_url", "nextLink"] } else { CURSORS });
        let parameter = match style {
            Style::Cursor(_) => pointer.clone(),
            Style::LastId => "starting_after".into(),
            Style::Offset if hint == Hint::Echo => pick(random, &["offset", "startAt", "skip"]).into(),
            Style::Offset => pick(random, &["offset", "skip", "startAt", "$skip", "start"]).into(),
            Style::Page { .. } => "page".into(),
            _ => pick(random, &["page_start", "offset"]).into(),
        };
        let needs_body = total.is_some() || flag.is_some() || hint == Hint::Echo;
        let may_be_bare = !needs_body && (is_counted || matches!(style, Style::Whole | Style::LinkInHeader));
        let list = match random.u8(..8) {
            0 | 1 if may_be_bare => None,
            2 => Some(nonsense(random) + "s"),
            _ => Some(pick(random, &["data", "items", "results", "records", "orders", "users", "value"]).into()),
        };
        let mishaps =
            [Mishap::None, Mishap::Blank(pick(random, &["", "{}", "null"])), Mishap::Error(pick(random, &[500, 503]))];
        // Only a total reveals a delete, and nothing reveals that the very row which names the next page has moved.
        let delete = if total.is_some() { Mishap::Delete } else { Mishap::None };
        let changes = [Mishap::Insert, if style == Style::LastId { Mishap::None } else { Mishap::Move }, delete];
        let mut ids: Vec<usize> = (1..=length).collect();
        if random.bool() {
            ids.iter_mut().for_each(|id| *id = *id * 1000 + random.usize(..1000));
            random.shuffle(&mut ids);
        }
        let past_the_end = [PastTheEnd::Empty, PastTheEnd::Empty, PastTheEnd::NotFound, PastTheEnd::LastPage];
        Server {
            past_the_end: if matches!(style, Style::Page { .. }) {
                pick(random, &past_the_end)
            } else {
                PastTheEnd::Empty
            },
            is_strict: random.u8(..4) == 0,
            container: pick(random, &[None, None, Some("meta"), Some("pagination")]),
            omits_last_pointer: random.bool(),
            unrelated: (0..random.usize(..5)).map(|_| Unrelated::new(random)).collect(),
            mishap: (random.usize(1..6), pick(random, &[mishaps, changes].concat())),
            state: State {
                rows: ids.iter().enumerate().map(|(index, id)| (*id, 1000 + index * 10)).collect(),
                always: ids.iter().copied().collect(),
                ever: ids.into_iter().collect(),
                gone: None,
                has_text_ids: random.u8(..3) == 0,
                calls: 0,
                random: random.fork(),
            },
            seed,
            style,
            hint,
            size,
            length,
            parameter,
            list,
            pointer,
            total,
            flag,
        }
    }

    /// The request as its export has it. Half of the paths are named after their list.
    pub fn url(&self) -> String {
        let path = self.list.as_deref().filter(|_| self.seed.is_multiple_of(2)).unwrap_or("find");
        let query = match (self.style, self.hint) {
            (Style::Page { first }, Hint::InRequest) => format!("?page={first}&limit={}", self.size),
            (Style::Offset, Hint::InRequest) => format!("?{}=0&limit={}", self.parameter, self.size),
            _ => String::new(),
        };
        format!("/{}/{path}{query}", self.seed)
    }

    /// Whether a table has each row that was there all the time, no row twice, and nothing else.
    pub fn is_whole(&self, table: &[Value]) -> bool {
        let id = |row: &Value| row["name"].as_str()?.strip_prefix("row ")?.parse().ok();
        let Some(ids) = table.iter().map(id).collect::<Option<BTreeSet<usize>>>() else { return false };
        ids.len() == table.len() && ids.is_superset(&self.state.always) && ids.is_subset(&self.state.ever)
    }

    pub fn answer(&mut self, call: &Call) -> Reply {
        self.state.calls += 1;
        match self.mishap {
            (at, _) if at != self.state.calls => {}
            (_, Mishap::Blank(body)) => return Reply::text("application/json", body),
            (_, Mishap::Error(status)) => return Reply::from(json!({"message": "try again"})).status(status),
            (_, change) => self.state.change(change),
        }
        let query = call.target.split_once('?').map_or("", |(_, query)| query);
        let is_unknown = |(name, _): (std::borrow::Cow<str>, _)| name != self.parameter && name != "limit";
        let start = self.start(call.query(&self.parameter).as_deref());
        match start.filter(|_| !self.is_strict || !url::form_urlencoded::parse(query.as_bytes()).any(is_unknown)) {
            None => Reply::from(json!({"message": "bad parameter"})).status(400),
            Some(start) if start == 0 || start < self.state.rows.len() => self.page(call, start),
            Some(start) => match self.past_the_end {
                PastTheEnd::Empty => self.page(call, start),
                PastTheEnd::NotFound => Reply::from(json!({"detail": "no such page"})).status(404),
                PastTheEnd::LastPage => {
                    self.page(call, self.state.rows.len().saturating_sub(1) / self.size * self.size)
                }
            },
        }
    }

    /// The index of the first row that a value of its parameter asks for.
    fn start(&self, sent: Option<&str>) -> Option<usize> {
        let (Some(sent), rows) = (sent, &self.state.rows) else { return Some(0) };
        let in_token = || usize::from_str_radix(sent.strip_prefix("c2")?.strip_suffix('=')?, 16).ok();
        match self.style {
            Style::Whole => Some(0),
            Style::Page { first } => Some(sent.parse::<usize>().ok()?.saturating_sub(first) * self.size),
            Style::Cursor(Cursor::Encoded) => in_token(),
            Style::Cursor(Cursor::Keyset) => in_token().map(|key| rows.partition_point(|row| row.1 <= key)),
            Style::LastId => self.state.key_of(sent).map(|key| rows.partition_point(|row| row.1 <= key)),
            _ => sent.parse().ok(),
        }
    }

    fn page(&self, call: &Call, start: usize) -> Reply {
        let (all, size) = (&self.state.rows, if self.style == Style::Whole { usize::MAX } else { self.size });
        let page: Vec<_> = all.iter().skip(start).take(size).collect();
        let (end, mut facts) = (start + page.len(), Map::new());
        let link = (end < all.len()).then(|| format!("{}?{}={end}", call.path(), self.parameter));
        let pointer: Option<Value> = match self.style {
            Style::Cursor(Cursor::Encoded) => Some(link.as_ref().map(|_| format!("c2{end:x}=")).into()),
            Style::Cursor(Cursor::Number) => Some(link.as_ref().map(|_| end).into()),
            Style::Cursor(Cursor::Keyset) => {
                Some(link.as_ref().and(page.last()).map(|row| format!("c2{:x}=", row.1)).into())
            }
            Style::LinkInBody => Some(link.clone().into()),
            _ => None,
        };
        facts.extend(
            pointer.filter(|it| !it.is_null() || !self.omits_last_pointer).map(|it| (self.pointer.clone(), it)),
        );
        facts.extend(self.total.clone().map(|name| (name, all.len().into())));
        facts.extend(self.flag.map(|name| (name.into(), (link.is_some() != (name == "is_last")).into())));
        if self.hint == Hint::Echo {
            let place = if let Style::Page { first } = self.style { first + start / self.size } else { start };
            facts.insert(self.parameter.clone(), place.into());
        }
        let rows: Value =
            page.iter().map(|(id, _)| json!({"id": self.state.id(*id), "name": format!("row {id}")})).collect();
        let reply = Reply::from(self.list.as_ref().map_or(rows.clone(), |list| self.envelope(list, rows, facts)));
        match link.filter(|_| self.style == Style::LinkInHeader) {
            Some(link) => reply.header("Link", format!("<{link}>; rel=\"next\"")),
            None => reply,
        }
    }

    fn envelope(&self, list: &str, rows: Value, facts: Map<String, Value>) -> Value {
        let mut body: Map<_, _> =
            self.unrelated.iter().map(|it| (it.name.clone(), it.value(self.state.calls))).collect();
        body.insert(list.into(), rows);
        match self.container.filter(|_| !facts.is_empty()) {
            Some(container) => drop(body.insert(container.into(), facts.into())),
            None => body.extend(facts),
        }
        body.into()
    }
}

impl State {
    fn id(&self, id: usize) -> Value {
        if self.has_text_ids { format!("obj_{id}").into() } else { id.into() }
    }

    /// The key of a row that the list has, or had when the walk was at it.
    fn key_of(&self, id: &str) -> Option<usize> {
        let id: usize = id.trim_start_matches("obj_").parse().ok()?;
        self.rows
            .iter()
            .find(|row| row.0 == id)
            .map(|row| row.1)
            .or(self.gone.filter(|row| row.0 == id).map(|row| row.1))
    }

    fn change(&mut self, change: Mishap) {
        let at = self.random.usize(..=self.rows.len());
        match change {
            Mishap::Insert => {
                self.rows.insert(at, (999_999, self.rows.get(at).map_or(99_999, |next| next.1 - 5)));
                self.ever.insert(999_999);
            }
            // As a row that is edited does, in a list that is in the order of the last change.
            Mishap::Move if at < self.rows.len() => {
                let (id, _) = self.rows.remove(at);
                self.rows.push((id, 99_999));
            }
            Mishap::Delete if at < self.rows.len() => {
                self.gone = Some(self.rows.remove(at));
                self.always.retain(|id| self.gone.is_none_or(|gone| gone.0 != *id));
            }
            _ => {}
        }
    }
}
