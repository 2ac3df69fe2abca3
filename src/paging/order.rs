//! What a walk's next call stands for, which decides whether rows can shift under it.

use serde_json::Value;

use super::facts::Facts;
use super::pass::Pass;
use crate::model::{Paging, value};
use crate::vocabulary::parameters::{self, Role};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Order {
    /// A page number or an offset.
    Position,
    /// A value of the last row. No insert or delete can shift rows past it.
    Keyset,
    /// A cursor that may be either.
    Opaque,
}

impl Order {
    /// That of the pointer on the pass's first page.
    pub fn of(pass: &Pass, pointer: &Value, first: &Facts) -> Order {
        let sent = match pass.position.leader() {
            Some(Paging::LastRow(_)) => return Order::Keyset,
            Some(Paging::NextUrl(_)) => new_in_query(&value::text(pointer), first),
            _ => vec![value::text(pointer)],
        };
        // Where ids count up from one, the last of them is the offset too, and is taken for that.
        let is_position =
            |text: &String| text.parse().is_ok_and(|it: u64| it <= 2 || it == pass.rows || it == pass.rows + 1);
        match &sent[..] {
            [_, ..] if sent.iter().all(is_position) => Order::Position,
            [text] if first.is_in_last_row(text) => Order::Keyset,
            _ => Order::Opaque,
        }
    }
}

/// The values that a link has in its query and the page's own URL has not, but for a size.
fn new_in_query(link: &str, page: &Facts) -> Vec<String> {
    let Ok(next) = page.url.join(link) else { return Vec::new() };
    let new = next.query_pairs().filter(|pair| page.url.query_pairs().all(|own| own != *pair));
    new.filter(|(name, _)| parameters::role(name) != Some(Role::Size)).map(|(_, value)| value.into_owned()).collect()
}
