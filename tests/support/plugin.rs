//! Installs the plugin that misbehaves.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use super::Daemon;

/// Cargo builds examples for `cargo test`, but not for a bench or for a single test binary.
pub(crate) static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let program = PathBuf::from(env!("CARGO_BIN_EXE_caesar")).with_file_name("examples/faulty-plugin");
    if !program.exists() {
        let mut build = Command::new(env!("CARGO"));
        build
            .args(["build", "--example", "faulty-plugin"])
            .args((!cfg!(debug_assertions)).then_some("--release"));
        // Build scripts watch these, so leaving them set would rebuild half the tree, now and next time.
        for (name, _) in std::env::vars() {
            if ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"].iter().any(|prefix| name.starts_with(prefix)) {
                build.env_remove(name);
            }
        }
        assert!(build.status().unwrap().success());
    }
    program
});

impl Daemon {
    /// The one named `ping` offers that tool. `more` is added to its manifest.
    pub(crate) fn plugin(self, name: &str, mode: &str, more: &str) -> Self {
        let capabilities = if name == "ping" { "['ping']" } else { "[]" };
        let head = format!(
            "worker_id = '{name}'\nversion = '1'\nrequires_caesar = '>=2'\ncapabilities = {capabilities}"
        );
        self.write(
            &format!("plugins/{name}/plugin.toml"),
            &format!("{head}\ncommand = [{:?}, '{mode}']\n{more}", *PROGRAM),
        );
        self
    }
}
