//! The GET operations of a document, in one shape for all versions.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::schema::{Schema, resolve};
use super::{items, literal, members, text};
use crate::model::{Error, Result};

/// Linking looks at every stretch of a path.
const MOST_SEGMENTS: usize = 64;

pub struct Operation {
    /// The operationId, or words from the path. No two are alike.
    pub name: String,
    pub path: String,
    pub tags: Vec<String>,
    pub summary: String,
    pub(super) parameters: Vec<Parameter>,
}

pub(super) struct Parameter {
    pub name: String,
    /// `path`, `query` or `header`.
    pub place: String,
    pub required: bool,
    pub description: String,
    /// The JSON type, or nothing where the document gives none.
    pub kind: String,
    /// The default, or the only value allowed.
    pub default: Option<String>,
    pub example: Option<f64>,
    pub minimum: Option<f64>,
    pub maximum: Option<f64>,
}

/// A stretch of a path.
pub(super) enum Piece<'a> {
    Text(&'a str),
    Parameter(&'a str),
}

pub(super) fn pieces(mut path: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some((before, (name, after))) =
        path.split_once('{').and_then(|(text, rest)| Some((text, rest.split_once('}')?)))
    {
        pieces.extend([Piece::Text(before), Piece::Parameter(name)]);
        path = after;
    }
    pieces.push(Piece::Text(path));
    pieces
}

impl Operation {
    pub(super) fn labels(&self) -> impl Iterator<Item = &str> {
        [&self.path, &self.name].into_iter().chain(&self.tags).map(String::as_str)
    }

    /// The path without the query or fragment that some documents add to tell operations apart.
    pub(super) fn route(&self) -> &str {
        self.path.split(['?', '#']).next().unwrap_or_default()
    }

    pub(super) fn parameters_in(&self, place: &str) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(move |parameter| parameter.place == place)
    }

    pub(super) fn path_item<'a>(&self, root: &'a Value) -> &'a Value {
        resolve(root, &root["paths"][&self.path])
    }

    pub(super) fn node<'a>(&self, root: &'a Value) -> &'a Value {
        &self.path_item(root)["get"]
    }

    fn success<'a>(&self, root: &'a Value) -> &'a Value {
        let responses = members(&self.node(root)["responses"]).filter(|(status, _)| status.starts_with('2'));
        responses.min_by_key(|&(status, _)| status).map_or(&Value::Null, |(_, response)| resolve(root, response))
    }

    pub(super) fn response<'a>(&self, root: &'a Value) -> Schema<'a> {
        let success = self.success(root);
        let content = members(&success["content"]).min_by_key(|(media, _)| !media.contains("json"));
        Schema::new(root, &content.map_or(success, |(_, content)| content)["schema"])
    }

    pub(super) fn media_types<'a>(&self, root: &'a Value) -> Vec<&'a str> {
        let produces = items(self.node(root).get("produces").unwrap_or(&root["produces"])).iter().map(text);
        members(&self.success(root)["content"]).map(|(media, _)| media).chain(produces).collect()
    }
}

pub(super) fn read_all(root: &Value) -> Result<Vec<Operation>> {
    let (mut operations, mut taken) = (Vec::new(), HashMap::new());
    for (path, item) in members(&root["paths"]).filter(|(path, _)| !path.starts_with("x-")) {
        let item = local(root, item).map_err(|error| error.at(path))?;
        let get = &item["get"];
        if !get.is_object() {
            continue;
        }
        if path.matches(['/', '{']).count() > MOST_SEGMENTS {
            return Err(Error::new(format!("a path has more than {MOST_SEGMENTS} parts")));
        }
        let name = Some(literal::name(text(&get["operationId"]))).filter(|name| !name.is_empty());
        operations.push(Operation {
            name: unique(name.unwrap_or_else(|| literal::word(&path.replace('{', "by_"))), &mut taken),
            path: path.into(),
            tags: items(&get["tags"]).iter().map(|tag| text(tag).into()).collect(),
            summary: text(get.get("summary").unwrap_or(&get["description"])).lines().next().unwrap_or_default().into(),
            parameters: parameters(root, item).map_err(|error| error.at(path))?,
        });
    }
    Ok(operations)
}

/// `taken` counts the uses of each name.
fn unique(mut name: String, taken: &mut HashMap<String, usize>) -> String {
    loop {
        let uses = taken.entry(name.to_lowercase()).or_default();
        *uses += 1;
        if *uses == 1 {
            return name;
        }
        name = format!("{name}_{uses}");
    }
}

/// Leaving out a path or a parameter that lives in another file would make a collection that only looks right.
fn local<'a>(root: &'a Value, node: &'a Value) -> Result<&'a Value> {
    let node = resolve(root, node);
    match node["$ref"].as_str() {
        Some(target) if !target.starts_with('#') => {
            Err(Error::new(format!("it refers to another file, `{target}`")).fix("bundle the document into one file"))
        }
        _ => Ok(node),
    }
}

/// The operation's own, and those of its path that it does not replace.
fn parameters(root: &Value, item: &Value) -> Result<Vec<Parameter>> {
    let (mut parameters, mut seen) = (Vec::new(), HashSet::new());
    for node in items(&item["get"]["parameters"]).iter().chain(items(&item["parameters"])) {
        let node = local(root, node)?;
        let (name, place) = (text(&node["name"]), text(&node["in"]));
        if name.is_empty() || !seen.insert((name, place)) {
            continue;
        }
        // Swagger 2 has the schema's fields on the parameter itself.
        let schema = Schema::new(root, node.get("schema").unwrap_or(node));
        let only_choice = Some(items(schema.field("enum"))).filter(|choices| choices.len() == 1).and_then(<[_]>::first);
        let (maximum, beyond) = (schema.field("maximum").as_f64(), schema.field("exclusiveMaximum"));
        // YAML has made a number of text such as `1.10` or `01234`, whose spelling is lost.
        let is_as_written = |value: &&Value| schema.kind() != "string" || !value.is_f64();
        parameters.push(Parameter {
            name: name.into(),
            place: place.into(),
            required: node["required"] == true,
            description: text(&node["description"]).into(),
            kind: schema.kind().into(),
            default: [schema.field("default"), schema.field("const")]
                .into_iter()
                .chain(only_choice)
                .filter(is_as_written)
                .find_map(scalar),
            example: node.get("example").unwrap_or(schema.field("example")).as_f64(),
            minimum: schema.field("minimum").as_f64(),
            maximum: beyond.as_f64().or(maximum.filter(|_| beyond == true)).map(|beyond| beyond - 1.0).or(maximum),
        });
    }
    Ok(parameters)
}

pub(super) fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
