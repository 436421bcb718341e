//! Explains an error that the sandbox may have caused. The kernel tells only the plugin, so this goes by its words.

use std::path::Path;

use super::Confinement;

const DENIED: [&str; 3] = ["Permission denied", "permission denied", "EACCES"];
const OUT_OF_MEMORY: [&str; 4] =
    ["MemoryError", "memory allocation of", "out of memory", "Cannot allocate memory"];
const OUT_OF_PROCESSES: [&str; 3] = ["Resource temporarily unavailable", "can't start new thread", "EAGAIN"];

impl Confinement {
    /// The line of the manifest that would allow what `error` complains of.
    pub(in crate::plugin) fn explain(&self, error: &str) -> Option<String> {
        let last_line_with = |phrases: &[&str]| {
            error
                .lines()
                .flat_map(|line| line.split(" | "))
                .filter(|line| phrases.iter().any(|phrase| line.contains(phrase)))
                .last()
        };
        let cure = if let Some(line) = last_line_with(&DENIED) {
            match first_path(line) {
                Some(path) if self.can_write(path) => return None,
                Some(path) if self.can_read(path) || !path.exists() => {
                    format!(
                        "write = [{:?}] under [sandbox]",
                        path.ancestors().find(|folder| folder.exists())?
                    )
                }
                Some(path) => format!("read = [{path:?}], or write, under [sandbox]"),
                None if self.only_ports.is_some() => {
                    "network = true, or the file's folder in read or write, under [sandbox]".into()
                }
                None => "the file's folder in read or write under [sandbox]".into(),
            }
        } else if last_line_with(&OUT_OF_MEMORY).is_some() {
            format!("memory_limit_mib = {} at the top", self.memory_limit_mib.saturating_mul(2))
        } else {
            last_line_with(&OUT_OF_PROCESSES)?;
            format!("max_processes = {} under [sandbox]", self.max_processes.saturating_mul(2))
        };
        Some(format!(
            "If its sandbox refused that, the owner can allow it with {cure} in the plugin.toml of {}.",
            self.plugin
        ))
    }
}

fn first_path(line: &str) -> Option<&Path> {
    let quoted = line.split(['\'', '"', '`']).skip(1).step_by(2);
    let words = line.split_whitespace().map(|word| word.trim_end_matches([':', ',', '.', ')']));
    quoted.chain(words).find(|text| text.starts_with('/')).map(Path::new)
}
