//! One answer as a walk is given it, and as it keeps it.

use std::sync::Arc;

use serde_json::Value;
use url::Url;

use super::signals::{Signal, Signals};
use super::{Rules, TotalRule, link_header, signal_reader};
use crate::decode::Page;
use crate::model::{Locator, Paging, Result, value};
use crate::vocabulary::{Meaning, Trust, status, structure, values};

/// A response with a good status.
#[derive(Clone, Copy)]
pub struct Answer<'a> {
    pub page: &'a Arc<Page>,
    pub status: u16,
    pub url: &'a Url,
    pub headers: &'a http::HeaderMap,
    /// It is from another origin, so it was sent no credentials.
    pub is_foreign: bool,
    /// The call went out more than once.
    pub was_retried: bool,
    /// It was asked for before the page before it had come.
    pub was_sent_early: bool,
    /// It came in the run that this one resumes.
    pub is_from_earlier_run: bool,
}

impl Answer<'_> {
    /// The first value that stands there and is not null.
    pub fn locate(&self, from: &Locator) -> Result<Option<Value>> {
        Ok(match from {
            Locator::Body(path) => self.page.query(path)?.into_iter().find(|value| !value.is_null()),
            Locator::Header(name) => {
                let value = self.headers.get(name.as_str());
                value.map(|value| String::from_utf8_lossy(value.as_bytes()).trim().into())
            }
        })
    }

    /// What the page holds for a cursor or a link: null if its place is empty, and `None` if there is no such place.
    fn pointer(&self, paging: &Paging) -> Result<Option<Value>> {
        match paging {
            Paging::NextUrl(Locator::Header(name)) if name.eq_ignore_ascii_case("link") => {
                Ok(link_header::next(self.headers).map(Value::from))
            }
            Paging::NextUrl(Locator::Body(path)) | Paging::Cursor { from: Locator::Body(path), .. } => {
                let found = self.page.query_beside_rows(path)?;
                Ok(found.iter().find(|value| !value.is_null()).or(found.first()).cloned())
            }
            Paging::NextUrl(from) | Paging::Cursor { from, .. } => self.locate(from),
            Paging::Count(_) | Paging::LastRow(_) => Ok(None),
        }
    }
}

pub struct Facts {
    pub page: Arc<Page>,
    pub signals: Signals,
    /// What it holds for each of the request's own paging functions, and at the path of the `total` setting.
    pub pointers: Vec<Option<Value>>,
    pub stated_total: Option<u64>,
    pub url: Url,
    pub status: u16,
    pub is_foreign: bool,
    pub was_retried: bool,
    pub was_sent_early: bool,
    pub is_from_earlier_run: bool,
}

impl Facts {
    pub fn new(answer: &Answer, rules: &Rules) -> Result<Facts> {
        let stated_total = match &rules.total {
            TotalRule::At(path) => answer.locate(&Locator::Body(path.clone()))?.as_ref().and_then(value::count),
            _ => None,
        };
        Ok(Facts {
            page: answer.page.clone(),
            signals: signal_reader::read(answer).without_guesses_at(&rules.checkpoints),
            pointers: rules.functions.iter().map(|paging| answer.pointer(paging)).collect::<Result<_>>()?,
            stated_total,
            url: answer.url.clone(),
            status: answer.status,
            is_foreign: answer.is_foreign,
            was_retried: answer.was_retried,
            was_sent_early: answer.was_sent_early,
            is_from_earlier_run: answer.is_from_earlier_run,
        })
    }

    pub fn count(&self) -> u64 {
        self.page.count as u64
    }

    /// Whether it has nothing of a page: no list, no word about paging, and nothing else that the page before had.
    pub fn is_blank(&self, before: Option<&Facts>) -> bool {
        if self.page.count > 0 && !(self.page.is_remark && before.is_some_and(|before| !before.page.is_remark)) {
            return false;
        }
        let is_of_envelope = |signal: &Signal| {
            let is_sure = signal.meaning.trust().is_some_and(|trust| trust <= Trust::Likely);
            let was_there = before.and_then(|before| before.signals.get(&signal.field));
            let is_same = was_there.is_some_and(|old| old.value == signal.value || old.meaning != Meaning::Other);
            is_sure || is_same && !status::is_about_the_outcome(signal.field.name())
        };
        let has_pointer = self.pointers.iter().any(Option::is_some);
        // After a page with a list, a null alone in its place is no page.
        let is_null_alone = self.page.candidates.is_empty() && !self.page.is_xml() && before.is_some();
        let has_list = self.page.has_list && !self.page.is_remark && !is_null_alone;
        self.status == 202 || !has_list && !has_pointer && !self.signals.all().any(is_of_envelope)
    }

    /// On a page with no rows, the code or message that has gone bad since the page `before`. Its value need
    /// not be understood: unless something says that the rows have run out, the page is a failure and not the end.
    pub fn status_gone_bad(&self, before: &Facts) -> Option<&Signal> {
        let statuses = || self.signals.all().filter(|signal| status::is_code_or_message(signal.field.name()));
        if self.page.count > 0 || statuses().any(|signal| status::says_none(&signal.value)) {
            return None;
        }
        // A code that appears only now is news too. A sentence that does may be a mere farewell.
        let is_news = |signal: &Signal| match before.signals.get(&signal.field) {
            Some(earlier) => status::says_well(&earlier.value),
            None => value::count(&signal.value).is_some(),
        };
        statuses()
            .find(|signal| is_news(signal) && !status::says_well(&signal.value) && !values::is_blank(&signal.value))
    }

    /// The columns that tell its rows apart, if any do.
    pub fn key(&self, rules: &Rules, inner: bool) -> Result<Vec<String>> {
        if !rules.primary_key.is_empty() && (inner || self.page.inner_count <= self.page.count) {
            return Ok(rules.primary_key.clone());
        }
        let list = self.page.list_place.as_ref().and_then(|place| place.last()).map_or("", String::as_str);
        Ok(structure::id_among(&self.page.member_names(inner)?, list).cloned().into_iter().collect())
    }

    /// Whether one of the last row's own values has this text.
    pub fn is_in_last_row(&self, text: &str) -> bool {
        let row = self.page.last_row().ok().flatten();
        let mut values = row.iter().filter_map(Value::as_object).flat_map(|row| row.values());
        values.any(|value| !values::is_blank(value) && value::text(value) == text)
    }
}
