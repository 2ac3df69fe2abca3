//! How each request pages, as far as its own text tells.

use std::collections::HashSet;

use super::{NeedKind, Plan, Role, Step};
use crate::model::{Total, percent};
use crate::paging::{Mode, OwnParameter, Rules, TotalRule};
use crate::template::{Function, Site, Text};
use crate::vocabulary::parameters;

pub fn assign(plan: &mut Plan) {
    let sent = || plan.order.iter().map(|at| &plan.steps[*at]).filter(|step| step.skipped.is_none());
    let scripted: HashSet<String> =
        sent().flat_map(|step| step.scripts.all()).flat_map(|traits| traits.sets.clone()).collect();
    // A script that cannot be followed may do anything, but cannot page unless this name stands somewhere.
    let scripts = plan.job.requests.iter().flat_map(|request| request.before.iter().chain(&request.after));
    let values =
        plan.job.variables.scopes().into_iter().flat_map(|scope| scope.values().filter_map(|value| value.as_str()));
    let steers = sent().any(|step| step.scripts.all().any(|traits| traits.steers))
        && scripts.map(|script| &*script.code).chain(values).any(|code| code.contains("setNextRequest"));
    let needs = sent().flat_map(|step| &step.needs);
    let give_rows: HashSet<usize> =
        needs.filter(|need| matches!(need.kind, NeedKind::Link | NeedKind::Schema)).map(|need| need.step).collect();
    for at in plan.order.clone() {
        plan.steps[at].gives_rows = plan.steps[at].writes_table || give_rows.contains(&at) || plan.is_target(at);
        plan.steps[at].gives_rows &= !plan.is_action(at);
        plan.steps[at].paging = rules(plan, at, &scripted, steers);
    }
}

fn rules(plan: &Plan, at: usize, scripted: &HashSet<String>, steers: bool) -> Rules {
    let (step, request) = (&plan.steps[at], plan.request(at));
    let mut rules = Rules {
        request: step.name.clone(),
        max_pages: plan.job.settings.max_pages.map(|most| most as u64),
        total: match &request.options.total {
            Total::Found => TotalRule::Found,
            Total::At(path) => TotalRule::At(path.clone()),
            Total::Unchecked | Total::Template(_) => TotalRule::Unchecked,
        },
        primary_key: request.options.primary_key.clone(),
        retries: plan.job.settings.http.retry.retries,
        checks_status: step.gives_rows && step.role == Role::Read && !request.options.ignores_status,
        ..Rules::default()
    };
    for (site, call) in step.blueprint.calls() {
        if let Function::Checkpoint(checkpoint) = &call.function {
            rules.checkpoints.push(checkpoint.from.clone());
        }
        if let Function::Paging { paging, .. } = &call.function
            && !rules.functions.contains(paging)
        {
            if rules.functions.is_empty() {
                rules.place = site.to_string();
                rules.parameter = if let Site::Query(name) = site { Some(percent::decode(&name)) } else { None };
            }
            rules.functions.push(paging.clone());
        }
    }
    let is_scripted = |text: &Text| text.variables().any(|name| scripted.contains(name));
    let varies = |text: &Text| {
        let from_data = |name| plan.job.iterations.iter().any(|row| row.contains_key(name));
        text.0.iter().any(|piece| piece.fixed().is_none()) || is_scripted(text) || text.variables().any(from_data)
    };
    let (mut script_pages, mut starts_anywhere) = (false, false);
    for (key, value) in &step.blueprint.url.query {
        let (name, value) = (percent::decode(&key.outline()), value.clone().unwrap_or_default());
        // A watermark in `offset` says where tonight's rows begin, not which one page is wanted.
        if parameters::is_position(&name) && value.calls().any(|call| call.function.is_positional()) {
            starts_anywhere = true;
        } else if is_scripted(&value)
            && (parameters::is_position(&name) || parameters::role(&name) == Some(parameters::Role::Cursor))
        {
            script_pages = true;
        } else {
            let written = request.message.url.query.iter().find(|param| percent::decode(&param.key) == name);
            rules.own.push(OwnParameter {
                written: written.map(|param| param.text().into()).unwrap_or_default(),
                name,
                value: (!varies(&value)).then(|| percent::decode(&value.outline())),
                disabled: false,
            });
        }
    }
    let disabled = request.message.url.query.iter().filter(|param| param.disabled);
    rules.own.extend(disabled.map(|param| OwnParameter {
        name: percent::decode(&param.key),
        disabled: true,
        ..OwnParameter::default()
    }));
    let by_itself = rules.functions.is_empty();
    rules.is_scripted = by_itself && steers && (script_pages || loops_by_script(step));
    rules.mode = match step.role {
        _ if request.options.single_call => Mode::Once,
        _ if rules.is_scripted || by_itself && !step.gives_rows => Mode::Once,
        Role::Write => Mode::Check,
        Role::SignIn if by_itself => Mode::Check,
        _ if script_pages || starts_anywhere || step.blueprint.method.outline().to_uppercase() != "GET" => Mode::Follow,
        _ => Mode::Guess,
    };
    rules
}

/// Whether a request's own scripts may send it again with other values, and so do its paging.
fn loops_by_script(step: &Step) -> bool {
    let texts = step.blueprint.texts();
    let is_used = |name: &String| {
        texts.iter().any(|(site, text)| !site.is_credential() && text.variables().any(|used| used == name))
    };
    let changes_it =
        step.scripts.all().any(|traits| traits.edits_request || traits.sets_unknown || traits.sets.iter().any(is_used));
    changes_it && step.scripts.all().any(|traits| traits.steers)
}
