//! Whether each plugin is confined, and what would let one out.

use std::path::Path;

use caesar_config::Settings;
use caesar_config::manifest::MANIFEST_FILE_NAME;
use caesar_legion::plugin::{discover, sandbox};

use crate::cli::findings::Findings;

const SUBJECT: &str = "sandbox";

pub(super) fn check(settings: &Settings, findings: &mut Findings) {
    let mut is_any_confined = false;
    for discovered in discover(&settings.legion.plugins) {
        let (Ok(plugin), None) = (&discovered.plugin_or_rejection, discovered.manifest_or_fallback().url)
        else {
            continue;
        };
        let (name, manifest) = (&discovered.folder_name, discovered.path.join(MANIFEST_FILE_NAME));
        let daemon_port = None;
        let Some(confinement) = plugin.confinement(daemon_port) else {
            findings.warn(
                SUBJECT,
                format!(
                    "{name} is not confined, so it can read .env; add [sandbox] to {}",
                    manifest.display()
                ),
            );
            continue;
        };
        is_any_confined = true;
        let secrets = [Path::new(".env"), &settings.database.path]
            .into_iter()
            .filter_map(|path| path.canonicalize().ok());
        if let Some(secret) = secrets.into_iter().find(|path| confinement.can_read(path)) {
            findings.warn(
                SUBJECT,
                format!(
                    "{name} can read {}; narrow its [sandbox], or move CAESAR's folder",
                    secret.display()
                ),
            );
        } else if confinement.can_write(&manifest) {
            findings.warn(
                SUBJECT,
                format!("{name} can rewrite its own {MANIFEST_FILE_NAME}; take its folder out of `write`"),
            );
        } else {
            findings.ok(SUBJECT, format!("{name} is confined"));
        }
    }
    if !is_any_confined {
        return;
    }
    for unenforced_restriction in sandbox::unenforceable_restrictions() {
        findings.warn(SUBJECT, format!("on this machine it cannot stop {unenforced_restriction}"));
    }
    if settings.server.token.is_none() {
        findings.warn(
            SUBJECT,
            "with no CAESAR_SERVER__TOKEN, a confined plugin can still use the API as the owner; set one",
        );
    }
}
