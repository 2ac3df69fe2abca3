//! Templates that are URLs. Variables may hold delimiters, as in Postman; functions' values never do.

use super::fill::{Filler, Place};
use super::resolve::Resolver;
use super::{Piece, Text};
use crate::model::{Address, Error, Param, Result, value};

#[derive(Debug, Clone)]
pub struct Url {
    pub base: Text,
    pub query: Vec<(Text, Option<Text>)>,
    /// `:name` segments that have no value.
    pub unfilled: Vec<String>,
}

impl Url {
    pub(super) fn compile(address: &Address, resolver: &mut Resolver) -> Url {
        let mut unfilled = Vec::new();
        let mut whole = Text::default();
        for piece in resolver.text(address.base.trim_start()).0 {
            match piece {
                Piece::Typed(text) => path_variables(&text, address, resolver, &mut whole.0, &mut unfilled),
                piece => whole.0.push(piece),
            }
        }
        let mut in_query = whole.outline().contains('?');
        for param in address.query.iter().filter(|param| !param.disabled) {
            whole.0.push(Piece::Typed(if std::mem::replace(&mut in_query, true) { "&" } else { "?" }.into()));
            whole.0.extend(typed_as_text(resolver.text(&param.key), &['&', '#', '=']));
            if let Some(value) = &param.value {
                whole.0.push(Piece::Typed("=".into()));
                whole.0.extend(typed_as_text(resolver.text(value), &['&', '#']));
            }
        }
        let (mut whole, fragment) = whole.cut('#');
        // Without its paging function, say, the request would quietly be another.
        if let Some(call) = fragment.iter().flat_map(Text::calls).next() {
            let error = Error::new("this function stands after a `#`, where the URL ends").fix("write the `#` as %23");
            whole.0.push(Piece::Mistake(call.point(error).into()));
        }
        let (base, mut rest) = whole.cut('?');
        let mut query = Vec::new();
        while let Some(text) = rest {
            let pair;
            (pair, rest) = text.cut('&');
            query.push(pair.cut('='));
        }
        Url { base, query, unfilled }
    }

    /// The variables that are empty where the scheme or host belongs.
    pub fn empty_in_host(&self) -> Vec<&str> {
        let (mut seen, mut empty) = (String::new(), Vec::new());
        for (at, piece) in self.base.0.iter().enumerate() {
            let after_host = !seen.is_empty() && !seen.ends_with(['/', '.']);
            let ends_label = || {
                let next =
                    self.base.0[at + 1..].iter().map(|piece| piece.fixed().unwrap_or("x")).find(|t| !t.is_empty());
                next.is_none_or(|next| next.starts_with(['/', '.', ':']))
            };
            match piece {
                _ if has_path(&seen) => break,
                Piece::Variable { name, text } if text.trim().is_empty() && !after_host && ends_label() => {
                    empty.push(&**name);
                }
                piece => seen += piece.fixed().unwrap_or("x"),
            }
        }
        empty
    }

    /// The variables that are empty where they make up a whole segment of the path, which would then be another's.
    pub fn empty_in_path(&self) -> Vec<&str> {
        let outline = |pieces: &[Piece]| Text(pieces.to_vec()).outline();
        let is_whole_segment = |at: usize| {
            let (before, after) = (outline(&self.base.0[..at]), outline(&self.base.0[at + 1..]));
            has_path(&before) && before.ends_with('/') && (after.is_empty() || after.starts_with('/'))
        };
        let empty = self.base.0.iter().enumerate().filter_map(|(at, piece)| match piece {
            Piece::Variable { name, text } if text.trim().is_empty() && is_whole_segment(at) => Some(&**name),
            _ => None,
        });
        empty.collect()
    }

    /// The address, and whether a function's value chose its origin.
    pub(super) fn fill(&self, filler: Filler) -> Result<(Address, bool)> {
        let (base, linked) = self.fill_base(filler)?;
        // A value that is the whole URL brings its own query.
        let mut address =
            if base.contains(['?', '#']) { Address::parse(&base) } else { Address { base, ..Default::default() } };
        for (key, value) in &self.query {
            let Some(key) = filler.text(key, Place::Url)? else { continue };
            match value.as_ref().map(|value| filler.text(value, Place::Url)).transpose()? {
                Some(None) => {}
                value => address.query.push(Param { key, value: value.flatten(), disabled: false }),
            }
        }
        Ok((address, linked))
    }

    fn fill_base(&self, filler: Filler) -> Result<(String, bool)> {
        let (mut out, mut linked) = (String::new(), false);
        let mut in_path = Vec::new();
        for (at, piece) in self.base.0.iter().enumerate() {
            let Piece::Call(call) = piece else {
                out += &filler.literal(piece)?;
                continue;
            };
            let Some(datum) = filler.datum(call)? else { continue };
            let text = filler.write(&datum, Place::Url)?;
            if out.trim().is_empty() {
                (out, linked) = (filler.guarded(value::text(&datum.value)), true);
                continue;
            }
            if has_path(&out) || out.ends_with("}}") {
                in_path.push((out.len(), text.len(), call));
            } else if text.contains('%') {
                let error = Error::new(format!("{:?} cannot be part of a host name", value::text(&datum.value)));
                return Err(call.point(error).fix("put a / before the function, or wrap it in Raw(…) if it is a path"));
            } else {
                linked |= datum.escaping.is_some() || !self.names_a_domain(at + 1);
            }
            out += &text;
        }
        for (start, length, call) in in_path {
            let from = out[..start].rfind('/').map_or(0, |slash| slash + 1);
            let to = out[start + length..].find('/').map_or(out.len(), |slash| start + length + slash);
            let segments = out[from..to].to_ascii_lowercase().replace("%2e", ".");
            if from == to || segments.split(['/', '\\']).any(|segment| matches!(segment, "." | "..")) {
                let error =
                    Error::new(format!("the value {:?} would lead to another path", &out[start..start + length]));
                return Err(call
                    .point(error)
                    .fix("leave that row out with a filter in the `rows` setting of its request"));
            }
        }
        Ok((out, linked))
    }

    /// Whether what follows is a domain such as `.example.com`, under which any name is the user's own choice.
    fn names_a_domain(&self, from: usize) -> bool {
        let rest = Text(self.base.0[from..].to_vec()).outline();
        rest.split(['/', ':', '{']).next().is_some_and(|host| host.matches('.').count() >= 2)
    }
}

fn has_path(url: &str) -> bool {
    url.split_once("://").map_or(url, |(_, rest)| rest).contains('/')
}

/// Percent-encodes the `marks` that were typed into a query part, where they are text rather than delimiters.
fn typed_as_text(text: Text, marks: &[char]) -> impl Iterator<Item = Piece> {
    text.0.into_iter().map(move |piece| match piece {
        Piece::Typed(text) => {
            Piece::Typed(marks.iter().fold(text, |text, mark| text.replace(*mark, &format!("%{:02X}", *mark as u8))))
        }
        piece => piece,
    })
}

/// Adds typed text to `out`, with each `/:name` replaced by its value.
fn path_variables(
    text: &str,
    address: &Address,
    resolver: &mut Resolver,
    out: &mut Vec<Piece>,
    unfilled: &mut Vec<String>,
) {
    let mut rest = text;
    while let Some(at) = rest.find("/:") {
        let after = &rest[at + 2..];
        let name = after.split(['/', '.']).next().unwrap_or_default();
        let given = address.path_variables.iter().rfind(|variable| variable.key == name);
        let value = given.map(|variable| resolver.text(variable.text())).filter(|value| !value.outline().is_empty());
        out.push(Piece::Typed(rest[..=at].into()));
        match value.filter(|_| !name.is_empty()) {
            Some(value) => out.extend(value.0),
            None => {
                out.push(Piece::Typed(format!(":{name}")));
                unfilled.extend((!name.is_empty()).then(|| name.into()));
            }
        }
        rest = &after[name.len()..];
    }
    out.push(Piece::Typed(rest.into()));
}
