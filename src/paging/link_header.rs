//! The `Link` header of RFC 8288. URLs and quoted parameters may hold commas and semicolons.

use http::HeaderMap;

pub fn next(headers: &HeaderMap) -> Option<String> {
    links(headers).into_iter().find(|(_, relation)| relation == "next").map(|(url, _)| url)
}

/// Whether having no `next` means something: the header leads back, or its first page is also its last.
pub fn is_about_pages(headers: &HeaderMap) -> bool {
    let links = links(headers);
    let url = |wanted: &str| links.iter().find(|(_, relation)| relation == wanted).map(|(url, _)| url);
    let is_first = |last: &String| last.split(['?', '&']).any(|pair| pair == "page=1");
    url("last").is_some_and(is_first)
        || url("prev").or(url("previous")).is_some()
        || url("first").is_some() && url("first") == url("last")
}

/// Each URL, once for each of its relations.
fn links(headers: &HeaderMap) -> Vec<(String, String)> {
    let mut links = Vec::new();
    for header in headers.get_all(http::header::LINK) {
        let header = String::from_utf8_lossy(header.as_bytes());
        let mut rest = &*header;
        while let Some((url, after)) = rest.split_once('<').and_then(|(_, link)| link.split_once('>')) {
            let (mut relations, mut is_about_another) = (None, false);
            let mut parameters;
            (parameters, rest) = until(after, ',');
            while !parameters.is_empty() {
                let parameter;
                (parameter, parameters) = until(parameters, ';');
                match parameter.split_once('=').map(|(name, value)| (name.trim().to_ascii_lowercase(), value)) {
                    Some((name, value)) if name == "rel" => relations = relations.or(Some(value)),
                    Some((name, value)) if name == "anchor" => {
                        is_about_another |= !value.trim_matches([' ', '"']).is_empty()
                    }
                    _ => {}
                }
            }
            // An anchor makes it the link of another resource.
            let relations = relations.filter(|_| !is_about_another).unwrap_or_default();
            let relations = relations.split([' ', '\t', '"', '\'']).filter(|relation| !relation.is_empty());
            links.extend(relations.map(|relation| (url.trim().into(), relation.to_ascii_lowercase())));
        }
    }
    links
}

/// The text before the first `mark` outside quotes, and after it.
fn until(text: &str, mark: char) -> (&str, &str) {
    let (mut quoted, mut escaped) = (false, false);
    for (at, letter) in text.char_indices() {
        if letter == mark && !quoted {
            return (&text[..at], &text[at + 1..]);
        }
        quoted ^= letter == '"' && !escaped;
        escaped = letter == '\\' && !escaped;
    }
    (text, "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_next_among_commas_and_quotes() {
        for (header, wanted) in [
            (r#"</a?x=1,2;3>; title="a, \"<b>; rel=next"; rel="prev",</b?y=1,2>;REL="last Next""#, Some("/b?y=1,2")),
            ("<https://h/2>; rel=next", Some("https://h/2")),
            (r#"</a>; rel="next"; anchor="/other", </b>; anchor=""; rel=next"#, Some("/b")),
            (r#"</a>; rel="next-archive", <broken"#, None),
        ] {
            let headers = HeaderMap::from_iter([(http::header::LINK, header.parse().unwrap())]);
            assert_eq!(next(&headers).as_deref(), wanted);
        }
    }
}
