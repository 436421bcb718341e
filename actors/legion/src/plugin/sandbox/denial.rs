//! Explains an error that the sandbox may have caused. The kernel tells only the plugin, so this goes by its words.

use std::path::Path;

use super::Confinement;

const PERMISSION_DENIED_PHRASES: [&str; 3] = ["Permission denied", "permission denied", "EACCES"];
const OUT_OF_MEMORY_PHRASES: [&str; 4] =
    ["MemoryError", "memory allocation of", "out of memory", "Cannot allocate memory"];
const OUT_OF_PROCESSES_PHRASES: [&str; 3] =
    ["Resource temporarily unavailable", "can't start new thread", "EAGAIN"];

impl Confinement {
    /// The line of the manifest that would allow what `error` complains of.
    pub(in crate::plugin) fn manifest_hint_for(&self, error: &str) -> Option<String> {
        let last_line_with = |phrases: &[&str]| {
            error
                .lines()
                .flat_map(|line| line.split(" | "))
                .filter(|line| phrases.iter().any(|phrase| line.contains(phrase)))
                .last()
        };
        let manifest_line = if let Some(line) = last_line_with(&PERMISSION_DENIED_PHRASES) {
            match first_path(line) {
                Some(path) if self.can_write(path) => return None,
                Some(path) if self.can_read(path) || !path.exists() => {
                    match path.ancestors().find(|folder| folder.exists()) {
                        Some(folder) if !holds_home_or_caesar(folder) => {
                            format!("write = [{folder:?}] under [sandbox]")
                        }
                        _ => format!("write = [{path:?}], which must exist, under [sandbox]"),
                    }
                }
                Some(path) => format!("read = [{path:?}], or write, under [sandbox]"),
                None if self.allowed_tcp_ports.is_some() => {
                    "network = true, or the file's folder in read or write, under [sandbox]".into()
                }
                None => "the file's folder in read or write under [sandbox]".into(),
            }
        } else if last_line_with(&OUT_OF_MEMORY_PHRASES).is_some() {
            format!("memory_limit_mib = {} at the top", self.memory_limit_mib.saturating_mul(2))
        } else {
            last_line_with(&OUT_OF_PROCESSES_PHRASES)?;
            format!("max_processes = {} under [sandbox]", self.max_processes.saturating_mul(2))
        };
        Some(format!(
            "If its sandbox refused that, the owner can allow it with {manifest_line} in the plugin.toml of {}, and then `caesar reload`.",
            self.plugin_id
        ))
    }
}

/// Allowing such a folder would undo most of the sandbox.
fn holds_home_or_caesar(folder: &Path) -> bool {
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.into());
    std::env::home_dir().into_iter().chain(std::env::current_dir()).any(|path| path.starts_with(&folder))
}

fn first_path(line: &str) -> Option<&Path> {
    let quoted = line.split(['\'', '"', '`']).skip(1).step_by(2);
    let words = line.split_whitespace().map(|word| word.trim_end_matches([':', ',', '.', ')']));
    quoted.chain(words).find(|text| text.starts_with('/')).map(Path::new)
}
