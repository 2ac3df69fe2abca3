//! What shows that a table is whole.

use serde::{Deserialize, Serialize};

/// From the weakest to the strongest, so that a table made of several parts gets the least.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Evidence {
    /// Nothing shows either way.
    #[default]
    Unconfirmed,
    /// The server said that a page was the last, a page came short after longer ones, or one more call brought nothing.
    Ended,
    /// The rows reach a total that the server stated.
    Counted,
}

impl Evidence {
    pub fn word(self) -> &'static str {
        match self {
            Evidence::Unconfirmed => "unconfirmed",
            Evidence::Ended => "ended",
            Evidence::Counted => "counted",
        }
    }

    /// What the word means, for people.
    pub fn meaning(self) -> &'static str {
        match self {
            Evidence::Unconfirmed => "Nothing shows whether the server has more rows",
            Evidence::Ended => "The server showed that it has no more pages",
            Evidence::Counted => "The rows reach a total that the server stated",
        }
    }
}
