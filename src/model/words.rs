//! Names as people write them: their words, and the nearest valid spelling of a slip.

pub const CREDENTIAL_WORDS: [&str; 8] =
    ["key", "token", "secret", "password", "auth", "session", "signature", "cookie"];

/// The lower-case words of a name: `X-Api-Key`, `apiKey` and `API_KEY` all end in `api`, `key`.
pub fn split(name: &str) -> Vec<String> {
    let letters: Vec<char> = name.chars().collect();
    let mut words = vec![String::new()];
    for (at, &letter) in letters.iter().enumerate() {
        let before = at.checked_sub(1).map(|at| letters[at]);
        let ends_acronym =
            before.is_some_and(char::is_uppercase) && letters.get(at + 1).is_some_and(|c| c.is_lowercase());
        let starts_word = letter.is_uppercase() && (before.is_some_and(|c| !c.is_uppercase()) || ends_acronym);
        if starts_word || !letter.is_alphanumeric() {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| letter.is_alphanumeric()) {
            word.extend(letter.to_lowercase());
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

/// A name with its case and punctuation gone, so that `has_more` and `hasMore` compare equal.
pub fn squash(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}

/// Whether a header, parameter or field of this name holds a credential. Paging tokens do not.
pub fn is_credential(name: &str) -> bool {
    const JOINED: [&str; 6] = ["authorization", "apikey", "accesstoken", "authtoken", "sessionid", "passwd"];
    const PAGING: [&str; 11] = [
        "page",
        "paging",
        "pagination",
        "next",
        "continuation",
        "cursor",
        "skip",
        "skiptoken",
        "sync",
        "delta",
        "start",
    ];
    let words = split(name);
    let has = |list: &[&str]| words.iter().any(|word| list.contains(&word.as_str()));
    (has(&CREDENTIAL_WORDS) || has(&JOINED)) && !has(&PAGING)
}

/// Whether a variable holds a secret by its name alone, wherever it is used: `apiKey`, but not `issueKey` or `tokenUrl`.
pub fn names_a_secret(name: &str) -> bool {
    const KEYS: [&str; 11] = [
        "api",
        "secret",
        "access",
        "private",
        "app",
        "client",
        "consumer",
        "auth",
        "signing",
        "subscription",
        "master",
    ];
    let words = split(name);
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [.., kind, "key"] => KEYS.contains(&kind),
        [.., last] => last != "key" && is_credential(last) && is_credential(name),
        [] => false,
    }
}

/// The candidate that `typed` was most likely meant to be, if any is close.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let allowed = (typed.chars().count() / 3).clamp(1, 4);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(typed.len()) <= 4 * allowed)
        .map(|candidate| (strsim::osa_distance(&typed, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// "did you mean …?" where a candidate is close, else a list of the first few.
pub fn suggest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<&str> = candidates.into_iter().collect();
    match nearest(typed, candidates.iter().copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None => list(candidates),
    }
}

/// "use one of: …", with the first few candidates.
pub fn list<'a>(candidates: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 30;
    let candidates: Vec<&str> = candidates.into_iter().collect();
    let more = if candidates.len() > SHOWN { ", …" } else { "" };
    format!("use one of: {}{more}", candidates[..candidates.len().min(SHOWN)].join(", "))
}

/// `name`, or failing that `name_2`, `name_3` and so on. The result is added to `taken`.
pub fn unused(name: &str, taken: &mut foldhash::HashSet<String>) -> String {
    // Trying every number would take quadratic time on a header that has one name throughout.
    let numbered = (2..100).chain(taken.len()..).map(|number| format!("{name}_{number}"));
    let free = std::iter::once(name.to_string()).chain(numbered).find(|name| !taken.contains(name)).unwrap_or_default();
    taken.insert(free.clone());
    free
}

/// `1,200 rows`
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number), if number == 1 { "" } else { "s" })
}

pub fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most.saturating_sub(1)) {
        Some((at, _)) if text.chars().nth(most).is_some() => format!("{}…", &text[..at]),
        _ => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_told_by_their_words() {
        for name in ["X-Api-Key", "apiKey", "APIKey", "apikey", "Authorization", "client_secret", "X-MBX-APIKEY"] {
            assert!(is_credential(name), "{name}");
        }
        for name in ["keyword", "author", "pageToken", "next_token", "$skiptoken", "monkey"] {
            assert!(!is_credential(name), "{name}");
        }
    }

    #[test]
    fn a_variable_is_secret_by_its_last_words() {
        assert!(["apiKey", "APIKEY", "client_secret", "adminPassword", "token"].into_iter().all(names_a_secret));
        assert!(!["issueKey", "key", "tokenUrl", "authHost", "pageToken"].into_iter().any(names_a_secret));
    }

    #[test]
    fn suggests_only_what_is_close() {
        assert_eq!(suggest("Evnts", ["Orders", "Events"]), "did you mean `Events`?");
        assert_eq!(suggest("zzz", ["a", "b"]), "use one of: a, b");
    }
}
