//! Recognises an operation's paging parameters, and writes the functions that walk them.

use super::literal::{self, template};
use super::operation::{Operation, Parameter};
use super::schema::Schema;
use crate::model::words::squash;
use crate::vocabulary::parameters::{self, Role};
use crate::vocabulary::{Meaning, Name, Trust, structure, values};

/// The words before the first page's number in a description.
const LEADS: [&str; 7] =
    ["startsat", "startingat", "startsfrom", "startingfrom", "defaultis", "defaultsto", "firstpageis"];
/// Asked for where the document gives no hint. Few servers refuse it.
const MODEST_SIZE: f64 = 50.0;
const LARGEST_SIZE: f64 = 1000.0;

/// The values of the paging parameters, by name. What this leaves out, a run may still find from the responses.
pub fn values<'a>(operation: &'a Operation, response: &Schema) -> Vec<(&'a str, String)> {
    let find = |role: Role, fits: &dyn Fn(&Parameter) -> bool| {
        operation.parameters_in("query").find(|query| parameters::role(&query.name) == Some(role) && fits(query))
    };
    // Text may be a token, but not where the response is a bare array with nowhere to give one.
    let is_number =
        |parameter: &Parameter| is_number(parameter) || parameter.kind == "string" && response.kind() == "array";
    let size_parameter = find(Role::Size, &is_number);
    let size = size_parameter.map(|size| {
        let stated = size.maximum.map(|most| most.min(LARGEST_SIZE)).or(number(size));
        stated.filter(|size| *size >= 1.0).unwrap_or(MODEST_SIZE).max(size.minimum.unwrap_or(1.0)) as u64
    });

    let is_last_id = |parameter: &Parameter| squash(&parameter.name) == squash(parameters::USUAL_LAST_ID);
    let cursor = || {
        // A name such as `created_after` is a filter.
        let is_filter = |name: &str| name.ends_with("after") && !["after", "pageafter"].contains(&name);
        let parameter = find(Role::Cursor, &|parameter| !is_filter(&squash(&parameter.name)))?;
        let path = pointer_path(response, ("", 0), &|name| !values::is_url(name.squashed(), ""), &parameter.name)?;
        Some((parameter, template(&format!("Cursor($.{path})"))))
    };
    let last_row = || {
        let (id, _) = response.rows()?.property("id").filter(|(id, _)| literal::word(id) == *id)?;
        Some((find(Role::Cursor, &is_last_id)?, template(&format!("LastRow({id})"))))
    };
    let page = || {
        let parameter = find(Role::Page, &is_number)?;
        // A walk that starts too high would lose rows, so where the document does not say, the run finds out.
        let start = first(parameter).or(parameter.required.then_some(0))?;
        Some((parameter, counter("PageCount", size, (start == 0).then_some("start=0"))))
    };
    let offset = || {
        let is_start = |parameter: &Parameter| parameter.name == "start" && is_number(parameter);
        let parameter = find(Role::Offset, &is_number).or_else(|| find(Role::Vague, &is_start))?;
        // With nothing else to go by, `start` is as likely to be a time. A run checks what a plain 0 there does.
        if parameter.name == "start" && number(parameter).is_none() {
            return size.map(|_| (parameter, "0".into()));
        }
        let from_one = first(parameter) == Some(1);
        match size {
            Some(_) => Some((parameter, counter("SkipCount", size, from_one.then_some("start=1")))),
            None => (!from_one).then(|| (parameter, "0".into())),
        }
    };
    // Where responses have a next link, a page number may be no more than the client's own note of where it is.
    let has_link = pointer_path(response, ("", 0), &|name| values::is_url(name.squashed(), ""), "").is_some();
    let is_counted = find(Role::Page, &is_number).is_some();
    let walked = match cursor().or_else(last_row) {
        None if has_link => None,
        None if is_counted => page(),
        None => offset(),
        followed => followed,
    };
    let size = size_parameter.zip(size).filter(|_| walked.is_some() || has_link || is_counted);
    let walked = walked.map(|(parameter, value)| (parameter.name.as_str(), value));
    walked.into_iter().chain(size.map(|(parameter, size)| (parameter.name.as_str(), size.to_string()))).collect()
}

fn counter(function: &str, size: Option<u64>, start: Option<&str>) -> String {
    let arguments: Vec<String> = size.iter().map(u64::to_string).chain(start.map(Into::into)).collect();
    template(&format!("{function}({})", arguments.join(", ")))
}

fn is_number(parameter: &Parameter) -> bool {
    ["integer", "number", ""].contains(&parameter.kind.as_str()) || number(parameter).is_some()
}

fn number(parameter: &Parameter) -> Option<f64> {
    parameter.default.as_ref()?.parse().ok()
}

/// Whether counting starts at 0 or at 1, where the document says.
fn first(parameter: &Parameter) -> Option<u8> {
    let description = squash(&parameter.description);
    let says = |digit: u8, word: &str| {
        let spellings = [digit.to_string(), word.into()];
        let phrases = spellings.iter().flat_map(|n| [format!("{n}based"), format!("{n}indexed")]);
        // The number must end there, since a default of 10 is not one of 1.
        let leads_to_it = |lead: &&str| {
            let mut rests = spellings.iter().filter_map(|n| description.split_once(&format!("{lead}{n}")));
            rests.any(|(_, rest)| !rest.starts_with(|letter: char| letter.is_ascii_digit()))
        };
        let is_said = phrases.into_iter().any(|phrase| description.contains(&phrase)) || LEADS.iter().any(leads_to_it);
        is_said.then_some(digit)
    };
    let stated = |value: Option<f64>| [0u8, 1].into_iter().find(|&start| value == Some(start.into()));
    // An example of 1 may be of the second page.
    let example = stated(parameter.example).filter(|start| *start == 0);
    says(0, "zero").or(says(1, "one")).or(stated(number(parameter))).or(stated(parameter.minimum)).or(example)
}

/// The dotted path of a field that leads to the next page and `fits`, in an object under `parent` at this depth.
/// `parameter` is where a cursor would go back.
fn pointer_path(
    schema: &Schema,
    (parent, depth): (&str, usize),
    fits: &dyn Fn(&Name) -> bool,
    parameter: &str,
) -> Option<String> {
    let plain = || schema.properties().filter(|(name, _)| literal::word(name) == *name);
    let leads_on = |written: &str| {
        let name = Name::new(written, parent, "");
        // A field that is only named like the parameter may be an echo of this page's cursor.
        let is_next = name.meaning(&"c1".into()) == Meaning::Pointer(Trust::Sure)
            || parameters::for_cursor(written).contains(&parameter) && squash(written) != "lastid"
            || name.squashed() == "continuationtoken";
        is_next && fits(&name) && !matches!(name.squashed(), "next" | "nextpage")
    };
    let own = plain().find(|(name, field)| field.is_scalar() && leads_on(name)).map(|(name, _)| name.to_string());
    own.or_else(|| {
        let mut holders = plain().filter(|(name, _)| depth < 2 && structure::is_container(name));
        holders.find_map(|(name, inside)| {
            Some(format!("{name}.{}", pointer_path(&inside, (name, depth + 1), fits, parameter)?))
        })
    })
}
