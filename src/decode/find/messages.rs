//! What to tell a user who has to say where the rows are.

use serde_json::Value;

use super::TOP_LEVEL;
use crate::model::{Error, Path};

/// `rows = "$.a"` or `rows = "$.b"`
pub fn settings(paths: &[Path]) -> String {
    paths.iter().take(10).map(|path| rows_setting(path.as_str())).collect::<Vec<_>>().join(" or ")
}

pub fn rows_setting(path: &str) -> String {
    format!("`rows = {}`", Value::from(path))
}

/// The failure for a page whose rows could be at any of `paths`, and are not at `expected`.
pub fn undecided(expected: Option<&Path>, paths: &[Path]) -> Error {
    let listed = paths.iter().take(10).map(Path::as_str).collect::<Vec<_>>().join(" or ");
    let what = match expected.map(Path::as_str) {
        None => format!("the rows could be at {listed}"),
        Some(TOP_LEVEL) => format!("the rows were a top-level array before, but now seem to be at {listed}"),
        Some(expected) => format!("nothing is at {expected}, but there are rows at {listed}"),
    };
    Error::new(what).fix(format!("say where they are in the job file, with {}", settings(paths)))
}

/// The failure for a response that was one row before, and now has a list that goes on in further pages.
pub fn outgrown(list: &Path) -> Error {
    Error::new(format!("the response was one row before, but now says that {list} goes on in further pages"))
        .fix(format!("say that those are the rows in the job file, with {}", rows_setting(list.as_str())))
}
