//! The files that `caesar init` writes.

pub const POLICY: &str = include_str!("../templates/policy.yaml");

pub fn dotenv(server_token: &str) -> String {
    include_str!("../templates/env").replace("{{server_token}}", server_token)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use crate::{Policy, Settings};

    #[test]
    fn the_settings_load_cleanly_with_every_example_switched_on() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, super::dotenv("token").replace("# CAESAR_", "CAESAR_")).unwrap();
        assert_eq!(Settings::from_sources(file.path(), []).unwrap().warnings, [""; 0]);
    }

    #[test]
    fn the_policy_loads_with_every_example_switched_on() {
        let parse = |text: &str| Policy::parse(Path::new("policy.yaml"), text).unwrap();
        let (plain, full) = (parse(super::POLICY), parse(&super::POLICY.replace("  # ", "  ")));
        assert!(plain.warnings().is_empty() && full.services.len() > plain.services.len());
    }
}
