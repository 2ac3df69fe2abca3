//! The secrets of a run, and the masking that all output passes through.
//!
//! A secret can be escaped in more ways than can be listed, so the text is unescaped instead, a layer at a time, and
//! each layer is searched. Secrets are found by hash: adding one rebuilds nothing, and a search takes no longer with a
//! fresh cookie from every call than with one password.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use foldhash::{HashMap, HashSet};
use memchr::memmem::Finder;

use super::escaped::Layer;
use super::words;

const MASK: &str = "***";
/// How many of its first bytes a form is filed under.
const ANCHOR: usize = 4;
/// From this length on, a match is no accident wherever it stands.
const DISTINCT: usize = 8;

/// How many secrets every response is searched for. A run that has more gets a new one with each call.
const QUOTABLE: usize = 64;
/// What stands where we, or a server, shortened a text.
const CUTS: [&str; 2] = ["…", "..."];

/// Clones share one list, so a token that arrives mid-run is masked everywhere.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Index>>);

#[derive(Default)]
struct Index {
    hasher: foldhash::quality::RandomState,
    added: HashSet<u64>,
    forms: HashSet<u64>,
    /// The lengths of the forms that start with these bytes.
    lengths: HashMap<Box<[u8]>, Vec<usize>>,
    /// The hashes of the forms' first `DISTINCT` bytes, by which one that was cut short is known.
    heads: HashSet<u64>,
    /// The first and the latest secrets, each with a search for its longest word, which no escaping changes.
    quotable: Vec<(Arc<str>, Finder<'static>)>,
}

impl Secrets {
    /// Costs one look-up when the secret is known already.
    pub fn add(&self, secret: &str) {
        self.insert(secret, true);
    }

    /// Like `add`, for one that belongs to a single response or call, so that another run will not come to know it.
    pub fn add_passing(&self, secret: &str) {
        self.insert(secret, false);
    }

    fn insert(&self, secret: &str, lasts: bool) {
        let secret = secret.trim();
        let index = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let hash = index.hasher.hash_one(secret);
        if secret.is_empty() || index.added.contains(&hash) {
            return;
        }
        drop(index);
        let mut index = self.0.write().unwrap_or_else(PoisonError::into_inner);
        index.added.insert(hash);
        if lasts {
            index.note_quotable(secret);
        }
        // A secret may hold what looks like an escape, which goes when the text around it is unescaped.
        Layer::peel(secret).for_each(|layer| index.insert(&layer.bytes));
        // In a URL, all from the `#` on is cut off.
        if let Some((head, _)) = secret.split_once('#').filter(|(head, _)| head.len() >= ANCHOR) {
            index.insert(head.as_bytes());
        }
        base64_forms(secret.as_bytes()).iter().for_each(|form| index.insert(form.as_bytes()));
        if secret.contains(char::is_whitespace) {
            // Messages put a server's words on one line, and a server may quote one line of a key.
            let lines = secret.lines().filter(|line| line.trim().len() >= DISTINCT);
            for part in lines.chain([secret]) {
                index.insert(part.split_whitespace().collect::<Vec<_>>().join(" ").as_bytes());
            }
        }
    }

    /// Hides every known secret, whole or cut short, and the passwords and credential parameters of any URL.
    pub fn mask(&self, text: &str) -> String {
        let index = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let mut spans = Vec::new();
        for layer in Layer::peel(text) {
            let bytes = &layer.bytes;
            let found = index
                .find(bytes)
                .into_iter()
                .chain(index.find_cut(bytes))
                .chain(credential_parameters(bytes))
                .chain(url_passwords(bytes));
            spans.extend(found.map(|span| layer.source(span)));
        }
        spans.sort_by_key(|span| span.start);
        let (mut masked, mut done) = (String::with_capacity(text.len()), 0);
        for span in spans {
            let start = text.floor_char_boundary(span.start);
            if start > done || done == 0 {
                masked.push_str(&text[done..start]);
                masked.push_str(MASK);
            }
            done = done.max(text.ceil_char_boundary(span.end));
        }
        masked + &text[done..]
    }

    /// Masks every text in a report but the names and statuses, by which programs find their way in it. Those come from
    /// the collection, and a password such as "password" would otherwise change them.
    pub fn mask_report(&self, report: &mut serde_json::Value) {
        match report {
            serde_json::Value::String(text) => *text = self.mask(text),
            serde_json::Value::Array(items) => items.iter_mut().for_each(|item| self.mask_report(item)),
            serde_json::Value::Object(members) => {
                let is_text = |name: &str| {
                    !["name", "file", "depends_on", "status", "evidence", "method", "started"].contains(&name)
                };
                members.iter_mut().filter(|(name, _)| is_text(name)).for_each(|(_, member)| self.mask_report(member));
            }
            _ => {}
        }
    }

    /// A secret that one of these texts seems to quote. Unlike `found_in`, this is quick enough for every response.
    pub fn quoted_in(&self, texts: &[&[u8]]) -> Option<Arc<str>> {
        let index = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let quoted = index.quotable.iter().find(|(_, word)| texts.iter().any(|text| word.find(text).is_some()));
        quoted.map(|(secret, _)| secret.clone())
    }

    /// All that `quoted_in` may give.
    pub fn quotable(&self) -> Vec<Arc<str>> {
        let index = self.0.read().unwrap_or_else(PoisonError::into_inner);
        index.quotable.iter().map(|(secret, _)| secret.clone()).collect()
    }

    /// Whether a known secret stands in `text`, in any form.
    pub fn found_in(&self, text: &str) -> bool {
        let index = self.0.read().unwrap_or_else(PoisonError::into_inner);
        Layer::peel(text).any(|layer| !index.find(&layer.bytes).is_empty())
    }
}

impl Index {
    fn note_quotable(&mut self, secret: &str) {
        let words = secret.split(|letter: char| !letter.is_ascii_alphanumeric() && !"-_.".contains(letter));
        let word = words.max_by_key(|word| word.len()).filter(|word| word.len() > ANCHOR).unwrap_or(secret);
        if word.len() > ANCHOR {
            if self.quotable.len() == QUOTABLE {
                self.quotable.remove(QUOTABLE / 2);
            }
            self.quotable.push((secret.into(), Finder::new(word).into_owned()));
        }
    }

    fn insert(&mut self, form: &[u8]) {
        let form = fold_plus(form);
        self.forms.insert(self.hasher.hash_one(&form[..]));
        self.heads.extend(form.get(..DISTINCT).map(|head| self.hasher.hash_one(head)));
        let lengths = self.lengths.entry(form[..form.len().min(ANCHOR)].into()).or_default();
        if !lengths.contains(&form.len()) {
            lengths.push(form.len());
        }
    }

    fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let text = fold_plus(text);
        let mut spans = Vec::new();
        for start in 0..text.len() {
            let anchors = (1..=ANCHOR).filter_map(|length| text.get(start..start + length));
            for length in anchors.filter_map(|anchor| self.lengths.get(anchor)).flatten() {
                let span = start..start + length;
                let known = |form: &[u8]| self.forms.contains(&self.hasher.hash_one(form));
                if text.get(span.clone()).is_some_and(known) && is_meant(&text, &span) {
                    spans.push(span);
                }
            }
        }
        spans
    }

    /// The starts of secrets that run into a cut. Text is shortened in places that know no secrets, long before it is shown.
    fn find_cut(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut cuts: Vec<usize> = CUTS.iter().flat_map(|cut| memchr::memmem::find_iter(text, cut)).collect();
        cuts.sort_unstable();
        let (text, mut from) = (fold_plus(text), 0);
        let is_cut_form = |rest: &[u8]| {
            let lengths = rest.get(..ANCHOR).and_then(|anchor| self.lengths.get(anchor));
            // An escape that was itself cut is still there, and longer than what it stood for.
            lengths.is_some_and(|lengths| {
                lengths.iter().any(|length| *length >= DISTINCT && rest.len() < length + DISTINCT)
            }) && rest.get(..DISTINCT).is_none_or(|head| self.heads.contains(&self.hasher.hash_one(head)))
        };
        let start_before =
            |cut| (std::mem::replace(&mut from, cut)..cut).find(|at| is_cut_form(&text[*at..cut])).map(|at| at..cut);
        cuts.into_iter().filter_map(start_before).collect()
    }
}

/// A form writes a space as `+`, and a server that reads one turns `+` into a space.
fn fold_plus(text: &[u8]) -> Vec<u8> {
    text.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect()
}

/// The secret encoded alone, and the part of a longer encoding that it decides, at each of three alignments.
fn base64_forms(secret: &[u8]) -> Vec<String> {
    let mut forms = vec![STANDARD.encode(secret)];
    for engine in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
        let inner = (0..3).filter_map(|skip| secret.get(skip..)).map(|rest| &rest[..rest.len() / 3 * 3]);
        let encoded = inner.chain([secret]).map(|bytes| engine.encode(bytes));
        forms.extend(encoded.filter(|form| form.len() >= DISTINCT));
    }
    forms
}

/// Whether a match is the secret itself. A short one may as well be part of a word, an address or a count.
fn is_meant(text: &[u8], span: &Range<usize>) -> bool {
    let (before, found, after) = (&text[..span.start], &text[span.clone()], &text[span.end..]);
    let digits = found.iter().filter(|byte| byte.is_ascii_digit()).count();
    if found.len() >= DISTINCT || (found.len() > ANCHOR && (1..found.len()).contains(&digits)) {
        return true;
    }
    let in_word = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_alphanumeric);
    if in_word(before.last()) || in_word(after.first()) {
        return false;
    }
    let everyday = found.len() == 1 || (found.len() < ANCHOR && digits == found.len());
    if !everyday {
        return true;
    }
    let runs_on = matches!(after, [b'.' | b'-' | b':', next, ..] if next.is_ascii_alphanumeric());
    let labelled = |label: &str| {
        before.len().checked_sub(label.len()).is_some_and(|at| before[at..].eq_ignore_ascii_case(label.as_bytes()))
    };
    let opens_value = matches!(before.last(), Some(b'=' | b'"' | b'\'' | b'`' | b'>' | b':' | b'/'))
        || ["bearer ", "token ", "password ", "key ", "secret "].into_iter().any(labelled)
        || ((before.is_empty() || labelled(": ")) && after.first() != Some(&b' '));
    opens_value && !runs_on
}

/// The length of the part of a URL that `text` starts with.
fn part_length(text: &[u8], delimiters: &[u8]) -> usize {
    let ends = |byte: &u8| byte.is_ascii_whitespace() || b"\"<>`\\".contains(byte) || delimiters.contains(byte);
    text.iter().position(ends).unwrap_or(text.len())
}

fn credential_parameters(text: &[u8]) -> Vec<Range<usize>> {
    let mut spans: Vec<Range<usize>> = Vec::new();
    for at in memchr::memchr3_iter(b'?', b'&', b'#', text) {
        let rest = &text[at + 1..];
        let name = &rest[..part_length(rest, b"=?&#")];
        let hidden = spans.last().is_some_and(|span| span.contains(&at));
        let Some(value) = rest[name.len()..].strip_prefix(b"=").filter(|_| !hidden) else { continue };
        // `sig` is the signature of an Azure link.
        if name != b"sig" && !words::is_credential(&String::from_utf8_lossy(name)) {
            continue;
        }
        let mut value = &value[..part_length(value, b"&#'")];
        while let [kept @ .., b'.' | b',' | b':' | b';' | b')'] = value {
            value = kept;
        }
        let is_placeholder = ["{{", "%7B%7B", "%3C"].iter().any(|opening| value.starts_with(opening.as_bytes()));
        if !value.is_empty() && !is_placeholder {
            let start = at + name.len() + 2;
            spans.push(start..start + value.len());
        }
    }
    spans
}

fn url_passwords(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    memchr::memmem::find_iter(text, b"://").filter_map(|at| {
        let start = at + 3;
        let authority = &text[start..][..part_length(&text[start..], b"/?#")];
        let user = &authority[..memchr::memrchr(b'@', authority)?];
        // With no password, the user name is the credential.
        let from = memchr::memchr(b':', user).map(|colon| colon + 1).filter(|&from| from < user.len()).unwrap_or(0);
        Some(start + from..start + user.len()).filter(|span| !span.is_empty())
    })
}

impl std::fmt::Debug for Secrets {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("Secrets(..)")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn mask(secrets: &[&str], text: &str) -> String {
        let known = Secrets::default();
        secrets.iter().for_each(|secret| known.add(secret));
        known.mask(text)
    }

    #[test]
    fn every_spelling_of_a_secret_is_masked() {
        let secret = "sé cret+/<\"1😀";
        for spelling in [
            secret,
            "s%C3%A9%20cret%2B%2F%3C%221%F0%9F%98%80",
            "s%c3%A9+cret%2b/%3c%221😀",
            "s%25C3%25A9%2520cret%252B%252F%253C%25221😀",
            r#"s\u00e9 cret+\/<\"1\ud83d\ude00"#,
            r#"s\\u00E9%20cret+/<\\\"1😀"#,
            "s&#233; cret&#x2B;/&lt;&quot;1😀",
            &STANDARD.encode(secret),
            &URL_SAFE_NO_PAD.encode(secret),
        ] {
            assert_eq!(mask(&[secret], &format!("é({spelling})é")), "é(***)é", "{spelling}");
        }
        assert_eq!(mask(&["a%41 b-c-d"], "x=a%41%20b-c-d"), "x=***");
    }

    #[test]
    fn a_secret_inside_longer_base64_is_masked() {
        for user in ["a:", "an:", "ann:"] {
            let masked = mask(&["correct-horse-battery"], &STANDARD.encode(format!("{user}correct-horse-battery!")));
            assert!(masked.contains(MASK) && masked.len() <= 15, "{masked}");
        }
    }

    #[test]
    fn a_secret_that_was_cut_short_or_put_on_one_line_is_masked() {
        let secret = "correct/horse/battery";
        for start in ["corr", "correct/", "correct%2Fhorse%2", r"correct\/horse\/batter"] {
            assert_eq!(mask(&[secret], &format!("no {start}… or {start}...")), "no ***… or ***...");
        }
        assert_eq!(mask(&[secret], "correctly so…"), "correctly so…");
        assert_eq!(mask(&["first line\n  second  line"], r"first line\n second line!"), r"***\n ***!");
    }

    #[test]
    fn secrets_that_overlap_leave_nothing() {
        assert_eq!(mask(&["abcdefgh", "efghijkl", "abcdefghi"], "abcdefghijkl, abcdefgh"), "***, ***");
    }

    #[test]
    fn a_short_secret_is_masked_only_as_a_whole_value() {
        let ordinary = "1 request failed: 1 row of 10 from http://127.0.0.1:8001/v1/upward/at0m in 1.5 s";
        assert_eq!(mask(&["1", "pw", "t0", "", " "], ordinary), ordinary);
        assert_eq!(mask(&["1"], r#"?p=1&q=12 {"p": "1"} Bearer 1"#), r#"?p=***&q=12 {"p": "***"} Bearer ***"#);
        assert_eq!(mask(&["pw", "t0"], "bad pw for Bearer%20t0."), "bad *** for Bearer%20***.");
        assert_eq!(mask(&["1"], "1"), "***");
    }

    #[test]
    fn credentials_in_a_url_are_masked_by_name() {
        for (text, masked) in [
            (
                "GET http://h/a?X-Amz-Signature=a%20b&pageToken=7: no",
                "GET http://h/a?X-Amz-Signature=***&pageToken=7: no",
            ),
            ("(https://ann:p%40w@h/x?sig=abc)", "(https://ann:***@h/x?sig=***)"),
            ("https://sk_live:@h/a@b", "https://***@h/a@b"),
            (r#""http:\/\/h?a=1\u0026api_key=k&amp;token=t""#, r#""http:\/\/h?a=1\u0026api_key=***&amp;token=***""#),
            ("/go?to=%2Fa%3Ftoken%3Dabc&x=1", "/go?to=%2Fa%3Ftoken%3D***&x=1"),
            ("/a?key=<Keys.id>&token={{token}}&secret=", "/a?key=<Keys.id>&token={{token}}&secret="),
        ] {
            assert_eq!(mask(&[], text), masked);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_text_lets_a_secret_through(secret in "[a-cé%&\\\\+2;]{8,12}", around in "[a-cé%&\\\\u#0-2;?=:/@ ]{0,20}") {
            let encoded: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
            let masked = mask(&[&secret], &format!("{around}{secret}{around} {encoded} {around}"));
            prop_assert!(!masked.contains(&secret) && !masked.contains(&encoded), "{masked}");
        }
    }
}
