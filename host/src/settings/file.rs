//! Reads a `farfit.toml` or the user's `config.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use farfit_core::{Error, SettingKind, Value};
use serde::Deserialize;
use toml::Spanned;

use super::options::{KEYS, Scope};
use super::value::coerce;
use crate::problems::Problems;
use crate::text;

/// A value, with the place where the user wrote it.
#[derive(Debug, Clone)]
pub struct Entry {
    pub key: String,
    pub value: Value,
    pub place: String,
}

#[derive(Debug, Default)]
pub struct SettingsFile {
    pub path: PathBuf,
    /// A project's file is not: anyone may have written it.
    pub trusted: bool,
    /// Checked, and of the right kinds.
    pub values: BTreeMap<String, Value>,
    /// Checked only when that provider is used, since its plugin declares the keys.
    pub providers: BTreeMap<String, Vec<Entry>>,
}

type Table = BTreeMap<Spanned<String>, toml::Value>;

#[derive(Deserialize)]
struct Sections {
    #[serde(default)]
    outputs: Table,
    #[serde(default)]
    providers: BTreeMap<String, Table>,
}

impl SettingsFile {
    /// A file that does not exist is an empty one.
    pub fn load(path: &Path, trusted: bool, problems: &mut Problems) -> Self {
        let mut file = Self { path: path.into(), trusted, ..Self::default() };
        if let Some(text) = path.is_file().then(|| problems.check(text::read(path))).flatten() {
            file.read(&text, problems);
        }
        file
    }

    fn read(&mut self, text: &str, problems: &mut Problems) {
        let path = self.path.clone();
        let entries = |table: Table, prefix: &str| -> Vec<Entry> {
            let entry = |(key, value): (Spanned<String>, _)| Entry {
                key: format!("{prefix}{}", normal_key(key.get_ref())),
                value: serde_json::to_value(value).unwrap_or_default(),
                place: text::place(&path, text, key.span().start),
            };
            table.into_iter().map(entry).collect()
        };
        let (mut top, sections) = match toml::from_str::<Table>(text).and_then(|top| Ok((top, toml::from_str(text)?))) {
            Ok(parsed) => parsed,
            Err(error) => return problems.push(text::toml_error(&path, text, &error)),
        };
        let Sections { outputs, providers } = sections;
        top.retain(|key, _| !["outputs", "providers"].contains(&key.get_ref().as_str()));
        self.providers = providers.into_iter().map(|(name, table)| (name.to_lowercase(), entries(table, ""))).collect();
        for entry in entries(top, "").into_iter().chain(entries(outputs, "outputs.")) {
            if let Some(value) = problems.check(self.check(&entry)) {
                self.values.insert(entry.key, value);
            }
        }
    }

    fn check(&self, entry: &Entry) -> Result<Value, Error> {
        let Some(&(_, kind, scope)) = KEYS.iter().find(|(key, ..)| *key == entry.key) else {
            return Err(entry.unknown(KEYS.iter().map(|(key, ..)| *key).chain(["providers"])));
        };
        entry.value_as(kind, self.trusted || scope == Scope::Anywhere)
    }
}

impl Entry {
    pub fn unknown<'a>(&self, known: impl IntoIterator<Item = &'a str>) -> Error {
        Error::bad_input(format!("{}: unknown key `{}`", self.place, self.key)).hint(text::suggest(&self.key, known))
    }

    pub fn value_as(&self, kind: SettingKind, allowed: bool) -> Result<Value, Error> {
        let Self { key, value, place } = self;
        if !allowed {
            return Err(Error::bad_input(format!("{place}: a project's file may not set `{key}`"))
                .hint("if you trust the value, pass it as a flag or a variable, or put it in your own config.toml"));
        }
        coerce(kind, value).map_err(|expected| Error::bad_input(format!("{place}: `{key}` must be {expected}")))
    }
}

/// Keys are the flags' names, with hyphens or underscores.
pub fn normal_key(key: &str) -> String {
    key.replace('-', "_").to_lowercase()
}
