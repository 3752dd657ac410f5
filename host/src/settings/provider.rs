//! A provider's own settings, checked against what its plugin declares.

use farfit_core::{Descriptor, Error, Result, Setting, Settings};

use super::file::{Entry, SettingsFile, normal_key};
use super::{pair, variable, variable_name};
use crate::plugins::names;
use crate::problems::Problems;
use crate::text;

/// Reads the `KEY=VALUE` texts of `--config.KEY=VALUE` flags.
pub fn parse_flags(flags: &[String]) -> Result<Vec<Entry>> {
    let entry = |flag: &String| {
        let (key, value) = pair("--config", flag)?;
        Ok(Entry { key: normal_key(key), value: value.into(), place: format!("--config.{key}") })
    };
    flags.iter().map(entry).collect()
}

/// From the lowest layer up: defaults, the cloud's own variables, `files` in order, `FARFIT_*` variables, `flags`.
pub fn provider_settings(descriptor: &Descriptor, files: &[&SettingsFile], flags: &[Entry]) -> Result<Settings> {
    let declared = &descriptor.settings;
    let mut problems = Problems::default();
    let mut entries: Vec<(Entry, bool)> = Vec::new();
    let entry = |setting: &Setting, place: String, value: String| {
        (Entry { key: setting.key.clone(), value: value.into(), place }, true)
    };

    entries.extend(declared.iter().filter_map(|setting| {
        let set = |name: &String| Some((name.clone(), std::env::var(name).ok().filter(|value| !value.is_empty())?));
        setting.variables.iter().find_map(set).map(|(name, value)| entry(setting, name, value))
    }));
    // The plugin's own name comes last, so that its section wins over an alias's.
    let sections: Vec<_> = names(descriptor).rev().collect();
    for file in files {
        let found = sections.iter().filter_map(|name| file.providers.get(*name)).flatten();
        entries.extend(found.map(|entry| (entry.clone(), file.trusted)));
        // A section of another provider is none of this one's business, but a misspelt one would be ignored silently.
        for section in file.providers.keys().filter(|section| !sections.contains(&section.as_str())) {
            if sections.iter().any(|name| {
                name.len() > 4 && strsim::damerau_levenshtein(name, section) == 1 && !is_sibling(name, section)
            }) {
                let message = format!("{}: unknown section [providers.{section}]", file.path.display());
                problems.push(Error::bad_input(message).hint(text::suggest(section, sections.iter().copied())));
            }
        }
    }
    for name in &sections {
        entries.extend(declared.iter().filter_map(|setting| {
            let words = [*name, &setting.key];
            variable(&words).map(|value| entry(setting, variable_name(&words), value))
        }));
    }
    entries.extend(flags.iter().map(|flag| (flag.clone(), true)));

    let mut settings = Settings(declared.iter().filter_map(|s| Some((s.key.clone(), s.default.clone()?))).collect());
    for (entry, trusted) in entries {
        let value = match declared.iter().find(|setting| setting.key == entry.key) {
            Some(setting) => entry.value_as(setting.kind, trusted || setting.in_project),
            None => Err(entry.unknown(declared.iter().map(|setting| setting.key.as_str()))),
        };
        settings.0.extend(problems.check(value).map(|value| (entry.key, value)));
    }
    problems.finish_with(Some(settings))
}

/// As `x-gpu` and `x-tpu` are: one letter apart on purpose.
fn is_sibling(name: &str, other: &str) -> bool {
    name.len() == other.len() && name.split_once('-').zip(other.split_once('-')).is_some_and(|(a, b)| a.0 == b.0)
}
