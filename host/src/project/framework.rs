use super::{Environment, Tree};
use crate::text;

/// Modules and packages, and the framework that each stands for. Keras 3 runs on any, so it decides last.
const SIGNS: [(&str, &str); 9] = [
    ("torch", "torch"),
    ("torchvision", "torch"),
    ("lightning", "torch"),
    ("pytorch_lightning", "torch"),
    ("jax", "jax"),
    ("flax", "jax"),
    ("tensorflow", "tensorflow"),
    ("transformers", "torch"),
    ("keras", "tensorflow"),
];
const MOST_FILES_READ: usize = 200;

/// The framework that the artifact imports, else that the project requires, else that its other files import.
pub fn framework(tree: &Tree, artifact: Option<&str>, environment: &Environment) -> Option<String> {
    let first_word =
        |text: &str| text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default().to_lowercase();
    let known = |names: Vec<String>| {
        SIGNS.iter().find(|(sign, _)| names.iter().any(|name| name == sign)).map(|sign| sign.1.into())
    };
    let imported = |path: &str| {
        let source = text::read(&tree.root.join(path)).ok()?;
        // In a notebook each line of code is a JSON string.
        let statements =
            source.split('\n').flat_map(|line| line.split("\\n")).map(|line| line.trim_start_matches([' ', '\t', '"']));
        known(
            statements
                .filter_map(|line| line.strip_prefix("import ").or(line.strip_prefix("from ")))
                .map(first_word)
                .collect(),
        )
    };
    let conda = environment.conda.iter().flat_map(|(yaml, _)| yaml.lines());
    let required =
        environment.requirements.lines().chain(conda).map(|line| first_word(line.trim_start_matches([' ', '-'])));
    (artifact.and_then(imported))
        .or_else(|| known(required.map(|name| name.replace("pytorch", "torch")).collect()))
        .or_else(|| tree.files().filter(|path| path.ends_with(".py")).take(MOST_FILES_READ).find_map(imported))
}
