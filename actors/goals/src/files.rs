//! Reads JSON files, and writes them atomically.

use std::io;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    caesar_config::write_atomically(path, &serde_json::to_vec_pretty(value)?)
}

/// The error names the file.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, String> {
    let text = caesar_config::read_text(path).map_err(|error| error.to_string())?;
    serde_json::from_str(&text).map_err(|error| format!("{}: {error}", path.display()))
}
