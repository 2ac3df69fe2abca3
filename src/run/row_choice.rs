//! Checks on the rows that postrider has chosen: that they are the list and not the record around it, that they leave
//! out no data in silence, and that they have something of the last run's shape.

use std::sync::Arc;

use super::caller::Caller;
use super::context::Run;
use super::fetch::{Demand, Received};
use crate::decode::{self, LeftOut};
use crate::model::{Error, Evidence, Result};
use crate::paging::{Mode, Next, Outcome, Walk};
use crate::table::Footer;
use crate::vocabulary::structure;

/// An object with a list in it is a page of that list if the server has a second one, which only a call can show.
/// A request asks once, with the first such answer that it gets.
pub async fn ask_if_record_is_page(caller: &Arc<Caller>, received: &mut Received) -> Result<()> {
    let (track, rules) = (&caller.run.tracks[caller.at], &caller.step().paging);
    let Some(page) = received.page.as_ref().ok().cloned() else { return Ok(()) };
    if track.has_chosen_rows.get().is_some() || page.count == 0 {
        return Ok(());
    }
    let ask = async || {
        let Some(list) = page.inner_list.as_ref().filter(|_| rules.mode == Mode::Guess && rules.max_pages != Some(1))
        else {
            page.warning.iter().for_each(|warning| track.warn(warning.clone()));
            return Ok(());
        };
        caller.follow(&received.response.url);
        let mut walk = Walk::new(rules, None);
        let (mut answered, mut response) = (caller.skim_at(&received.response, list).await, received.response.clone());
        loop {
            let verdict = match &answered {
                Ok(page) => walk.page(&super::fetch::answer(page, &response)),
                Err(error) => walk.refused(Some(response.status), error.clone()),
            };
            if rules.found().is_some() || !verdict.is_ok_and(|verdict| !matches!(verdict.next, Next::End(_))) {
                break;
            }
            let request = walk.request();
            let fetched = caller.fetch(&request.page, &Demand::of(&request)).await;
            let Some(next) = fetched.ok().and_then(|fetched| fetched.received) else { break };
            (answered, response) = (caller.skim_at(&next.response, list).await, next.response);
        }
        match rules.found() {
            None => page.warning.iter().for_each(|warning| track.warn(warning.clone())),
            Some(_) if track.rows_path.get_or_init(|| list.clone()) != list => return Err(decode::outgrown(list)),
            Some(_) => {}
        }
        Ok(())
    };
    track.has_chosen_rows.get_or_try_init(ask).await.map(drop)
}

/// The warnings for data that stood beside a walk's rows.
pub fn left_out_warnings(left_out: &LeftOut, outcome: &Outcome) -> Vec<String> {
    let path = &left_out.path;
    let listed = |names: Vec<&String>| names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    let accept = format!("if they are not wanted, say so with {}", decode::rows_setting(path));
    let mut warnings = Vec::new();
    if !left_out.records.is_empty() {
        let names = listed(left_out.records.iter().collect());
        warnings.push(format!("the rows are those at {path}, which leaves out the records in {names}; {accept}"));
    }
    // What stands beside the rows of a list that is known to be paged is an envelope, unless it looks like a record.
    let is_envelope = outcome.evidence > Evidence::Unconfirmed && !left_out.is_in_record;
    let fields: Vec<&String> = left_out.fields.iter().filter(|name| Some(*name) != outcome.cursor.as_ref()).collect();
    if !fields.is_empty() && !is_envelope {
        let names = listed(fields);
        // As one row, a list of several pages would lose all but the first.
        let keep = if outcome.evidence == Evidence::Unconfirmed {
            ", or keep it all as one row with `rows = \"$\"`"
        } else {
            ""
        };
        warnings.push(format!(
            "the rows are those at {path}, which leaves out the fields {names} around them; {accept}{keep}"
        ));
    }
    warnings
}

/// Notes whether an answer has something of the published table's shape: some of its members, or an empty list.
pub fn note_shape(run: &Run, at: usize, received: &Received) -> Result<()> {
    let track = &run.tracks[at];
    let (Some(known), Ok(page)) = (track.published_members.get(), &received.page) else { return Ok(()) };
    if track.update(|state| state.has_published_shape) {
        return Ok(());
    }
    let is_known = |names: &[String]| names.iter().any(|name| known.contains(name));
    let has_shape = if page.rows.is_empty() {
        let header = if page.count == 0 { page.member_names(true)? } else { Vec::new() };
        received.response.status == 204 || page.has_list && (header.is_empty() || is_known(&header))
    } else if page.is_remark {
        // A status alone is the shape only of a table that had nothing more.
        let names = page.rows.column_names()?;
        known.iter().all(|name| names.contains(name))
            || known.iter().all(|name| structure::is_metadata(name)) && is_known(&names)
    } else {
        is_known(&page.member_names(true)?) || is_known(&page.rows.column_names()?)
    };
    track.update(|state| (state.has_published_shape, state.has_answer) = (has_shape, true));
    Ok(())
}

/// Fails a run in which no answer had anything of the shape of the table that it would replace, or add rows to.
pub fn check_shape(run: &Run, at: usize, published: Option<&Footer>) -> Result<()> {
    let (has_no_shape, rows) =
        run.tracks[at].update(|state| (state.has_answer && !state.has_published_shape, state.rows));
    let Some(published) = published.filter(|published| published.rows > 0 && has_no_shape) else { return Ok(()) };
    if rows == 0 && run.plan.steps[at].refresh.merges() {
        return Ok(());
    }
    let had = match published.stamp.rows_path.as_deref() {
        None | Some("$" | decode::TOP_LEVEL) => String::new(),
        Some(path) => format!(" at {path}"),
    };
    let came = if rows == 0 { "no list of rows, not even an empty one" } else { "none of those columns" };
    let columns = published.members().take(5).collect::<Vec<_>>().join(", ");
    Err(Error::new(format!("the last run had rows{had} with {columns}, but the answer now has {came}"))
        .fix("see it with `postrider preview --raw`; if it is right, run with --full-refresh"))
}
