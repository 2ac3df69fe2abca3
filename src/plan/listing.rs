//! A step's calls as a dry run shows them, with stand-ins for the values that only a run would have.

use std::cell::RefCell;

use serde::Serialize;

use super::{NeedKind, Plan, Step};
use crate::model::{Address, Auth, Body, Param, Result, percent};
use crate::paging::PageAddress;
use crate::template::{Blueprint, Function, Lack, Values, encode};

const PAGES_SHOWN: usize = 3;

#[derive(Debug, Serialize)]
pub struct Listed {
    pub name: String,
    pub depends_on: Vec<String>,
    pub skipped: Option<String>,
    pub error: Option<String>,
    pub calls: Vec<ListedCall>,
    pub file: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct ListedCall {
    pub method: String,
    pub url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
}

/// Gives the calls of a step in an iteration.
pub type Lister<'a> = &'a dyn Fn(usize, usize, &Blueprint) -> Result<Vec<ListedCall>>;

/// Every chosen step, in run order.
pub fn all(plan: &Plan, lister: Lister) -> Vec<Listed> {
    plan.order.iter().map(|at| one(plan, *at, lister)).collect()
}

fn one(plan: &Plan, at: usize, lister: Lister) -> Listed {
    let (step, request) = (&plan.steps[at], plan.request(at));
    let mut depends_on: Vec<String> = Vec::new();
    let is_sent = |needed: &Step| needed.skipped.is_none();
    for need in step.needs.iter().filter(|need| need.kind != NeedKind::Cookie || is_sent(&plan.steps[need.step])) {
        let name = &plan.steps[need.step].name;
        depends_on.extend((!depends_on.contains(name)).then(|| name.clone()));
    }
    let (mut listed, mut lacks) = (lister(at, 0, &step.blueprint), step.lacks.clone());
    for iteration in 1..plan.job.iterations.len() {
        let (variables, no_scripts) = (plan.variables(iteration), Default::default());
        let context = plan.context(at, &variables, &no_scripts);
        let blueprint = Blueprint::compile(&request.message, &request.auth, &request.protocol, context);
        let is_data = |name: &str| plan.job.iterations[0].contains_key(name);
        let lacking =
            blueprint.lacks().into_iter().filter(|lack| lack.variable().is_some_and(is_data) && !lacks.contains(lack));
        lacks.extend(lacking.collect::<Vec<_>>());
        listed = listed.and_then(|mut listed| {
            listed.extend(lister(at, iteration, &blueprint)?);
            Ok(listed)
        });
    }
    let error = Lack::error(&lacks, &plan.job.variables).or(listed.as_ref().err().cloned());
    Listed {
        name: step.name.clone(),
        depends_on,
        skipped: step.skipped.clone(),
        error: error.map(|error| error.to_string()),
        calls: listed.unwrap_or_default(),
        file: step.writes_table.then(|| format!("{}.parquet", step.file)),
    }
}

/// The first calls of one walk. `known` gives the functions' values that are not to be stood in for, and null for
/// one that has no value.
pub fn calls(plan: &Plan, at: usize, blueprint: &Blueprint, known: Values) -> Result<Vec<ListedCall>> {
    let step = &plan.steps[at];
    let call = |turn: PageAddress| {
        // A stand-in travels as plain letters, which no escaping touches, and is spelled out at the end.
        let stand_ins = RefCell::new(Vec::new());
        let letters = |number: usize| format!("standin{number}for");
        let mut filled = blueprint.fill(&|function| {
            let shown = match function {
                Function::Paging { paging, .. } => return Ok(step.paging.value(&turn, paging)),
                _ if let Some(value) = known(function)? => return Ok(Some(value).filter(|value| !value.is_null())),
                Function::Link(link) => format!("<{}.{}>", link.request, link.column),
                Function::Value { request, from } => {
                    format!("<{request}.{}>", from.to_string().trim_start_matches("$."))
                }
                Function::Watermark(watermark) => format!("<highest {}>", watermark.gauge.columns.join(",")),
                Function::Checkpoint(_) => "<checkpoint>".into(),
                Function::WindowStart(_) => "<window start>".into(),
                Function::WindowEnd(..) => "<window end>".into(),
                Function::Column(column) => format!("<{:?}.{}>", column.side, column.name),
                _ => "<token>".into(),
            };
            let mut stand_ins = stand_ins.borrow_mut();
            stand_ins.push(shown);
            Ok(Some(letters(stand_ins.len() - 1).into()))
        })?;
        turn.apply(&mut filled.message.url);
        if let Auth::ApiKey { key, value, in_query: true } = &filled.auth {
            filled.message.url.query.retain(|param| param.key != *key);
            filled.message.url.query.push(Param::new(percent::encode(key), percent::encode(value)));
        }
        let stand_ins = stand_ins.into_inner();
        let spell = |text: String| {
            stand_ins.iter().enumerate().fold(text, |text, (at, shown)| text.replace(&letters(at), shown))
        };
        let body = match &filled.message.body {
            Body::File(path) => Some(format!("<the file {path}>")),
            _ => {
                let encoded =
                    encode::encode(&filled.message, &plan.request(at).protocol, &|_| Ok(b"<its content>".into()))?;
                encoded.body.map(|body| String::from_utf8_lossy(&body).into_owned())
            }
        };
        let url = spell(shown_url(&filled.message.url, filled.linked)?);
        Ok(ListedCall { method: filled.message.method.to_uppercase(), url, body: body.map(spell) })
    };
    step.paging.first_addresses(PAGES_SHOWN).into_iter().map(call).collect()
}

/// As it would be sent. One that still holds a variable, or is all a stand-in, is left as it is.
fn shown_url(address: &Address, linked: bool) -> Result<String> {
    let text = encode::url_text(address);
    if linked || text.contains("{{") { Ok(text) } else { Ok(encode::url(address, None)?.into()) }
}
