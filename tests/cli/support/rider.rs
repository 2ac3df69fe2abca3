//! Runs the binary in a scratch folder that is also its home, with nothing of the real environment.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Api, Item, pairs, read_table};

pub struct Rider {
    /// What `{{baseUrl}}` points at.
    pub api: Api,
    home: Arc<TempDir>,
}

impl Rider {
    pub fn new() -> Rider {
        Rider { api: Api::new(), home: tempfile::tempdir().unwrap().into() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn write<'a>(&self, name: &'a str, content: impl AsRef<[u8]>) -> &'a str {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        name
    }

    /// Writes `shop.json`.
    pub fn collection(&self, items: &[Item]) -> &'static str {
        let items: Vec<_> = items.iter().map(|item| &item.0).collect();
        let collection =
            json!({"info": {"name": "Shop"}, "item": items, "variable": pairs(&[("baseUrl", &self.api.url)])});
        self.write("shop.json", collection.to_string())
    }

    /// Writes `job.toml` around a collection.
    pub fn job(&self, items: &[Item], settings: &str) -> &'static str {
        self.write("job.toml", format!("collection = \"{}\"\n{settings}", self.collection(items)))
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_postrider"));
        command.args(arguments).current_dir(self.home.path()).env_clear().env("HOME", self.home.path());
        command.env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn finish(&self, command: &mut Command) -> Ran {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!stderr.contains("panicked"), "{stderr}");
        Ran { code: output.status.code(), stdout, stderr, home: self.home.clone() }
    }

    /// The files under a folder of the home, at any depth.
    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        let (mut open, mut files) = (vec![self.path(folder)], Vec::new());
        while let Some(path) = open.pop() {
            match path.read_dir() {
                Ok(entries) => open.extend(entries.map(|entry| entry.unwrap().path())),
                Err(_) => files.extend(path.exists().then_some(path)),
            }
        }
        files.sort();
        files
    }

    pub fn call(&self, arguments: &[&str]) -> Ran {
        self.finish(&mut self.command(arguments))
    }

    /// `run SOURCE --json`, into `out`.
    pub fn run_file(&self, source: &str, flags: &[&str]) -> Ran {
        self.call(&[&["run", source, "--out", "out", "--json"], flags].concat())
    }

    pub fn run(&self, items: &[Item], flags: &[&str]) -> Ran {
        self.run_file(self.collection(items), flags)
    }

    pub fn run_job(&self, items: &[Item], settings: &str, flags: &[&str]) -> Ran {
        self.run_file(self.job(items, settings), flags)
    }
}

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    home: Arc<TempDir>,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stderr, self.stdout);
        self
    }

    pub fn report(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {}\n{}", self.stdout, self.stderr))
    }

    #[track_caller]
    pub fn entry(&self, name: &str) -> Value {
        self.report()["requests"].as_array().unwrap().iter().find(|entry| entry["name"] == name).unwrap().clone()
    }

    /// The table's rows as they are now.
    #[track_caller]
    pub fn rows(&self, table: &str) -> Vec<Value> {
        let path = self.home.path().join(format!("out/{table}.parquet"));
        assert!(path.exists(), "there is no table {table}\n{}\n{}", self.stderr, self.stdout);
        read_table(&path)
    }

    #[track_caller]
    pub fn ids(&self, table: &str) -> Vec<usize> {
        self.rows(table).iter().map(|row| row["id"].as_u64().unwrap() as usize).collect()
    }

    /// The request failed, with each of these in its error.
    #[track_caller]
    pub fn failed(self, name: &str, words: &[&str]) -> Ran {
        let ran = self.exits(1);
        let entry = ran.entry(name);
        assert!(
            entry["status"] == "failed" && words.iter().all(|word| entry["error"].as_str().unwrap().contains(word)),
            "{entry}"
        );
        ran
    }

    /// The run went well, and the request has a warning with each of these in it.
    #[track_caller]
    pub fn warned(self, name: &str, words: &[&str]) -> Ran {
        let ran = self.exits(0);
        let entry = ran.entry(name);
        let has_words = |warning: &Value| words.iter().all(|word| warning.as_str().unwrap().contains(word));
        assert!(entry["warnings"].as_array().unwrap().iter().any(has_words), "{entry}");
        ran
    }

    /// Nothing was run, and each of these is in the message.
    #[track_caller]
    pub fn refused(self, words: &[&str]) {
        let ran = self.exits(2);
        assert!(words.iter().all(|word| ran.stderr.contains(word)), "{}", ran.stderr);
    }
}
