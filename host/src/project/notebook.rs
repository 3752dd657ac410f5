use std::path::Path;

use bytesize::ByteSize;
use farfit_core::{Error, Result, Value};
use serde::Deserialize;

use crate::text;

const LARGEST: ByteSize = ByteSize::mib(256);

#[derive(Deserialize)]
struct Notebook {
    nbformat: u32,
    cells: Option<Vec<Cell>>,
    #[serde(default)]
    metadata: Value,
}

#[derive(Deserialize)]
struct Cell {
    cell_type: String,
}

/// Finds what would stop a notebook from starting.
pub fn check(path: &Path) -> Result<()> {
    let refuse = |why: String, hint| Err(Error::bad_input(format!("{}: {why}", path.display())).hint(hint));
    let notebook: Notebook = match serde_json::from_str(&text::read_up_to(path, LARGEST)?) {
        Ok(notebook) => notebook,
        Err(error) => {
            return refuse(format!("not a valid notebook: {error}"), "mend it, or save it again from Jupyter");
        }
    };
    if notebook.nbformat != 4 {
        return refuse(format!("notebook format {} is not supported", notebook.nbformat), "save it again from Jupyter");
    }
    if !notebook.cells.iter().flatten().any(|cell| cell.cell_type == "code") {
        return refuse("the notebook has no code cell".into(), "check that it was saved");
    }
    match notebook.metadata.pointer("/kernelspec/language").and_then(Value::as_str) {
        Some(language) if !language.to_lowercase().starts_with("python") => {
            refuse(format!("its kernel is for {language}, not Python"), "run it with --command instead")
        }
        _ => Ok(()),
    }
}
