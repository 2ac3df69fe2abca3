//! Random names, and random fields that have nothing to do with paging.

use fastrand::Rng;
use serde_json::{Value, json};

pub fn pick<T: Copy>(random: &mut Rng, among: &[T]) -> T {
    among[random.usize(..among.len())]
}

/// A name that means nothing in any language.
pub fn nonsense(random: &mut Rng) -> String {
    let syllable = |random: &mut Rng| {
        format!(
            "{}{}",
            pick(random, &["z", "v", "k", "gl", "br", "th", "qu"]),
            pick(random, &["a", "o", "u", "ix", "orb"])
        )
    };
    let (first, second) = (syllable(random), syllable(random));
    format!("{first}{}{second}{}", pick(random, &["", "_"]), syllable(random))
}

/// One of the usual names, or a third of the time a random one.
pub fn name(random: &mut Rng, usual: &[&str]) -> String {
    if random.u8(..3) == 0 { nonsense(random) } else { pick(random, usual).into() }
}

pub fn token(random: &mut Rng) -> String {
    (0..random.usize(6..24)).map(|_| random.alphanumeric()).collect()
}

/// A field beside the rows. One that `varies` has another value in every answer.
#[derive(Debug, Clone)]
pub struct Unrelated {
    pub name: String,
    kind: Kind,
    seed: u64,
    varies: bool,
}

#[derive(Debug, Clone, Copy)]
enum Kind {
    Flag,
    Number,
    Fraction,
    Word,
    Sentence,
    Token,
    Time,
    Link,
    Null,
    Words,
    Object,
    Objects,
}

#[rustfmt::skip]
const KINDS: &[(Kind, &[&str])] = &[
    (Kind::Flag, &["end_of_day", "has_more_facets", "more_filters", "is_last_month", "cached", "live", "next_day_delivery",
        "partial_refunds", "final_prices", "sandbox", "has_next_step", "truncated_titles"]),
    (Kind::Number, &["took", "version", "total_amount", "total_views", "unread_count", "ttl", "credits_left", "shard",
        "page_views", "max_age", "remaining", "year", "error_count", "next_level"]),
    (Kind::Fraction, &["total_price", "elapsed", "score", "rate"]),
    (Kind::Word, &["region", "currency", "locale", "source", "next_step", "mode", "plan", "last_editor"]),
    (Kind::Sentence, &["copyright", "description", "disclaimer", "more_info"]),
    (Kind::Token, &["request_id", "etag", "trace", "nonce", "next_invoice", "last_commit", "snapshot", "account_id", "sync_token"]),
    (Kind::Time, &["generated_at", "next_billing_date", "as_of", "last_updated", "next_refresh", "end_date"]),
    (Kind::Link, &["docs", "help_url", "next_steps_url", "home"]),
    (Kind::Null, &["next_billing_url", "notice", "coupon", "parent", "next_review"]),
    (Kind::Words, &["tags", "warnings", "currencies", "sort"]),
    (Kind::Object, &["rate_limit", "account", "stats", "debug", "filters", "usage"]),
    (Kind::Objects, &["facets", "notices", "banners", "columns"]),
];

impl Unrelated {
    pub fn new(random: &mut Rng) -> Unrelated {
        let (kind, names) = pick(random, KINDS);
        let may_vary = matches!(kind, Kind::Number | Kind::Fraction | Kind::Token | Kind::Time);
        Unrelated { name: name(random, names), kind, seed: random.u64(..), varies: may_vary && random.bool() }
    }

    pub fn value(&self, call: usize) -> Value {
        let random = &mut Rng::with_seed(self.seed + if self.varies { call as u64 } else { 0 });
        let word = |random: &mut Rng| pick(random, &["north", "EUR", "en-GB", "archive", "review", "basic"]);
        match self.kind {
            Kind::Flag => random.bool().into(),
            Kind::Number => {
                pick(random, &[3, 30, 300, 90_000]).min(random.u32(..100_000)).saturating_sub(random.u32(..30)).into()
            }
            Kind::Fraction => (f64::from(random.u32(..9000)) + 0.25).into(),
            Kind::Word => word(random).into(),
            Kind::Sentence => "Figures are provided as they are.".into(),
            Kind::Token => token(random).into(),
            Kind::Time => format!("2026-03-{:02}T10:{:02}:00Z", random.u8(1..29), random.u8(..60)).into(),
            // It is never followed, and could lead nowhere if it were.
            Kind::Link => "/docs/intro".into(),
            Kind::Null => Value::Null,
            Kind::Words => (0..random.usize(..3)).map(|_| word(random)).collect(),
            Kind::Object => {
                json!({"limit": random.u8(..), "used": random.u8(..), "tier": word(random), "active": random.bool()})
            }
            Kind::Objects => {
                (0..random.usize(..3)).map(|_| json!({"label": word(random), "count": random.u8(..)})).collect()
            }
        }
    }
}
