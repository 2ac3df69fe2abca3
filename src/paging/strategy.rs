//! One way to ask for the next page that the request does not spell out.

use serde_json::Value;

use super::PageAddress;
use super::signals::Field;
use crate::model::{Counter, Paging, Unit, value};

#[derive(Debug, Clone)]
pub struct Strategy {
    pub paging: Paging,
    /// The query parameter to set. A link needs none.
    pub parameter: Option<String>,
    /// The text before and after the value in that parameter: as it is sent, and as the export has it.
    pub around: (String, String),
    pub written_around: Option<(String, String)>,
    /// Where pages have its cursor or link.
    pub field: Option<Field>,
}

impl Strategy {
    pub fn new(paging: Paging, parameter: &str) -> Strategy {
        Strategy {
            paging,
            parameter: Some(parameter.into()),
            around: Default::default(),
            written_around: None,
            field: None,
        }
    }

    pub fn counting(unit: Unit, size: Option<u64>, start: u64, parameter: &str) -> Strategy {
        Strategy::new(Paging::Count(Counter { unit, size, start, step: None, until_empty: false }), parameter)
    }

    /// The same, counting from another number.
    pub fn starting_at(&self, start: u64) -> Strategy {
        let mut strategy = self.clone();
        if let Paging::Count(counter) = &mut strategy.paging {
            counter.start = start;
        }
        strategy
    }

    /// The page at which its parameter has this value.
    pub fn address(&self, value: &Value) -> PageAddress {
        let text = format!("{}{}{}", self.around.0, value::text(value), self.around.1);
        PageAddress { parameter: self.parameter.clone().map(|name| (name, text)), ..PageAddress::default() }
    }

    /// The job file's line that says the same.
    pub fn line(&self) -> String {
        let name = self.parameter.as_deref().unwrap_or("next");
        let is_bare = name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter));
        let key = if is_bare { name.into() } else { Value::from(name).to_string() };
        let (before, after) = self.written_around.as_ref().unwrap_or(&self.around);
        format!("query.{key} = {}", Value::from(format!("{before}{{{{{}}}}}{after}", self.paging)))
    }
}
