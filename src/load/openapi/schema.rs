//! What a schema says, through its `$ref`s, `allOf`s and their like.

use std::collections::HashSet;

use serde_json::Value;

use super::{items, members, text};
use crate::model::words::squash;
use crate::vocabulary::structure;

const MOST_HOPS: usize = 32;
const MOST_PARTS: usize = 64;

/// Follows references within the document. One that leads nowhere, or in a circle, is returned as it is.
pub fn resolve<'a>(root: &'a Value, node: &'a Value) -> &'a Value {
    let target = |node: &&Value| {
        let pointer = node["$ref"].as_str()?.strip_prefix('#')?;
        root.pointer(&percent_encoding::percent_decode_str(pointer).decode_utf8_lossy())
    };
    std::iter::successors(Some(node), target).take(MOST_HOPS).last().unwrap_or(node)
}

#[derive(Clone)]
pub struct Schema<'a> {
    root: &'a Value,
    /// The schema itself, and all that it is composed of.
    parts: Vec<&'a Value>,
}

impl<'a> Schema<'a> {
    pub fn new(root: &'a Value, node: &'a Value) -> Schema<'a> {
        let mut parts = vec![resolve(root, node)];
        let mut next = 0;
        while let Some(&part) = parts.get(next) {
            let inner = ["allOf", "oneOf", "anyOf"].into_iter().flat_map(|key| items(&part[key]));
            parts.extend(inner.take(MOST_PARTS - parts.len()).map(|node| resolve(root, node)));
            next += 1;
        }
        Schema { root, parts }
    }

    pub fn field(&self, key: &str) -> &'a Value {
        self.parts.iter().find_map(|part| part.get(key)).unwrap_or(&Value::Null)
    }

    /// The JSON type other than null, or nothing.
    pub fn kind(&self) -> &'a str {
        let stated = self.parts.iter().flat_map(|part| items(&part["type"]).iter().chain([&part["type"]]));
        match stated.map(text).find(|kind| !["", "null"].contains(kind)) {
            Some(kind) => kind,
            None if self.field("items").is_object() => "array",
            None if self.field("properties").is_object() => "object",
            None => "",
        }
    }

    pub fn is_scalar(&self) -> bool {
        ["string", "integer", "number"].contains(&self.kind())
    }

    fn members(&self) -> impl Iterator<Item = (&'a str, &'a Value)> {
        self.parts.iter().flat_map(|part| members(&part["properties"]))
    }

    pub fn names(&self) -> HashSet<&'a str> {
        self.members().map(|(name, _)| name).collect()
    }

    /// Whether it says nothing of use.
    pub fn is_unknown(&self) -> bool {
        ["", "object"].contains(&self.kind()) && self.members().next().is_none()
    }

    pub fn properties(&self) -> impl Iterator<Item = (&'a str, Schema<'a>)> {
        self.members().map(|(name, node)| (name, Schema::new(self.root, node)))
    }

    /// Whatever its case and punctuation; `squashed` has neither.
    pub fn property(&self, squashed: &str) -> Option<(&'a str, Schema<'a>)> {
        let (name, node) = self.members().find(|(name, _)| squash(name) == squashed)?;
        Some((name, Schema::new(self.root, node)))
    }

    /// The schema of one row, if this is a list or an envelope around one.
    pub fn rows(&self) -> Option<Schema<'a>> {
        let mut wrapped =
            self.properties().filter(|(name, _)| structure::holds_rows(name) || structure::is_wrapper(name));
        self.own_rows().or_else(|| wrapped.find_map(|(_, inner)| inner.own_rows()))
    }

    fn own_rows(&self) -> Option<Schema<'a>> {
        let element = |list: &Schema<'a>| Schema::new(self.root, list.field("items"));
        if self.kind() == "array" {
            return Some(element(self));
        }
        if self.property("id").is_some() {
            return None;
        }
        let mut lists: Vec<_> = self.properties().filter(|(_, schema)| schema.kind() == "array").collect();
        lists.retain(|(name, _)| !["errors", "warnings", "messages", "links"].contains(&squash(name).as_str()));
        let named = lists.iter().find(|(name, _)| structure::holds_rows(name));
        named.or(lists.first().filter(|_| lists.len() == 1)).map(|(_, list)| element(list))
    }
}
