//! What a request lacks before it can be sent, and which of its text is secret.

use super::function::definition;
use super::{Blueprint, FUNCTIONS, Piece, Site, syntax};
use crate::model::{Error, Variables, credentials, words};

#[derive(Debug, Clone, PartialEq)]
pub enum Lack {
    Unset(String, Site),
    /// Empty where a host, a whole segment of the path or a credential belongs.
    Empty(String, Site),
    PathVariable(String),
    Auth(String),
}

impl Lack {
    pub fn variable(&self) -> Option<&str> {
        match self {
            Lack::Unset(name, _) | Lack::Empty(name, _) => Some(name),
            _ => None,
        }
    }

    fn describe(&self) -> String {
        match self {
            Lack::Unset(name, site) => format!("the variable `{name}` in {site} is not set"),
            Lack::Empty(name, site) => format!("the variable `{name}` in {site} is empty"),
            Lack::PathVariable(name) => format!("the path variable `:{name}` has no value"),
            Lack::Auth(kind) => format!("`{kind}` auth is not supported"),
        }
    }

    /// One error for all that a request lacks, with the fix for the first.
    pub fn error(lacks: &[Lack], variables: &Variables) -> Option<Error> {
        let error = Error::new(lacks.iter().map(Lack::describe).collect::<Vec<_>>().join("; "));
        let give = |name| format!("give it with --var {name}=…, in an environment (-e) or under [vars] in a job file");
        Some(match lacks.first()? {
            Lack::Empty(name, _) => error.fix(give(name)),
            Lack::Unset(name, _) if let Some(function) = definition(name.trim()) => error
                .fix(format!("if you mean the function, write it like {{{{{}}}}}; if not,", function.example))
                .and_fix(give(name)),
            Lack::Unset(name, _) if let Some(function) = syntax::call_name(name) => {
                let functions = words::list(FUNCTIONS.iter().map(|function| function.name));
                error
                    .fix(format!("there is no function `{function}`; {functions}"))
                    .and_fix("for literal braces, write \\{{")
            }
            Lack::Unset(name, _) => {
                let known = variables.scopes().into_iter().flat_map(|scope| scope.keys().map(String::as_str));
                let error = match words::nearest(name.trim(), known) {
                    Some(near) => error.fix(format!("did you mean `{near}`? If not,")),
                    None => error,
                };
                error.and_fix(give(name)).and_fix("for literal braces, write \\{{")
            }
            Lack::PathVariable(name) => {
                error.fix(format!("give it one in Postman, or `path.{name} = \"…\"` in a job file"))
            }
            Lack::Auth(_) => {
                error.fix("use API key, basic, bearer, digest or OAuth 2, in Postman or under [auth] in a job file")
            }
        })
    }
}

impl Blueprint {
    pub fn lacks(&self) -> Vec<Lack> {
        let empty = self.url.empty_in_host().into_iter().chain(self.url.empty_in_path());
        let mut lacks: Vec<Lack> = empty.map(|name| Lack::Empty(name.into(), Site::Url)).collect();
        for (site, text) in self.texts() {
            let needs_value = site.is_credential() || site == Site::Auth("token_url");
            // A script stores null when the sign-in's response has no token.
            let is_blank =
                |text: &str| text.is_empty() || text == "null" && matches!(site, Site::Auth(_) | Site::Header(_));
            // `Bearer {{token}}` is empty, but `{{prefix}}{{token}}` with a token is not.
            let all_empty = || {
                let blank = |piece: &Piece| matches!(piece, Piece::Typed(_)) || piece.fixed().is_some_and(is_blank);
                text.0.iter().all(blank)
            };
            for piece in text.pieces() {
                let lack = match piece {
                    Piece::Unset(name) => Lack::Unset(name.clone(), site.clone()),
                    Piece::Variable { name, text } if is_blank(text) && needs_value && all_empty() => {
                        Lack::Empty(name.to_string(), site.clone())
                    }
                    _ => continue,
                };
                if !lacks.iter().any(|known| known.variable() == lack.variable()) {
                    lacks.push(lack);
                }
            }
        }
        lacks.extend(self.url.unfilled.iter().cloned().map(Lack::PathVariable));
        lacks.extend(self.unsupported_auth().map(|kind| Lack::Auth(kind.into())));
        lacks
    }

    /// The credentials that are written in it or come from its variables.
    pub fn secrets(&self) -> Vec<String> {
        let mut secrets = Vec::new();
        for (site, text) in self.texts() {
            match site {
                Site::Body => secrets.extend(credentials::in_request(&text.outline()).into_iter().map(String::from)),
                site if site.is_secret() => {
                    let outline = text.outline();
                    let from_variables =
                        text.pieces().into_iter().filter(|piece| matches!(piece, Piece::Variable { .. }));
                    secrets.extend(from_variables.filter_map(Piece::fixed).map(String::from));
                    // What follows a scheme such as `Bearer`.
                    let after_scheme = outline.split_once(' ').filter(|_| matches!(site, Site::Header(_)));
                    let token = after_scheme.map_or(&*outline, |(_, token)| token);
                    // Beside a function, only a long text is more than a label.
                    secrets.extend(
                        token.split("{{}}").filter(|part| *part == token || part.len() >= 16).map(String::from),
                    );
                }
                _ => {}
            }
        }
        secrets.retain(|secret| !secret.trim().is_empty() && !secret.contains("{{}}"));
        secrets
    }
}
