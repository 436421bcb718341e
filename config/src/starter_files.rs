//! The files that `caesar init`, `caesar plugin new` and `caesar generate` write.

pub const POLICY: &str = include_str!("../templates/policy.yaml");

pub const AUTOMATIONS: &str = include_str!("../templates/automations.yaml");

pub fn dotenv(server_token: &str, dashboard_token: &str) -> String {
    include_str!("../templates/env")
        .replace("{{server_token}}", server_token)
        .replace("{{dashboard_token}}", dashboard_token)
}

pub fn triggers(webhook_token: &str) -> String {
    include_str!("../templates/triggers.yaml").replace("<hook token>", webhook_token)
}

const PLUGIN_MANIFEST: &str = include_str!("../templates/plugin/plugin.toml");

/// File names and their contents.
pub fn python_plugin(name: &str) -> Vec<(&'static str, String)> {
    let files = [
        ("plugin.toml", PLUGIN_MANIFEST),
        ("worker.py", include_str!("../templates/plugin/python/worker.py")),
        ("test_worker.py", include_str!("../templates/plugin/python/test_worker.py")),
    ];
    with_plugin_name(&files, name)
}

pub fn environment_plugin(name: &str) -> Vec<(&'static str, String)> {
    let files = [
        ("plugin.toml", include_str!("../templates/plugin/environment/plugin.toml")),
        ("worker.py", include_str!("../templates/plugin/environment/worker.py")),
        ("test_worker.py", include_str!("../templates/plugin/environment/test_worker.py")),
    ];
    with_plugin_name(&files, name)
}

pub fn rust_plugin(name: &str) -> Vec<(&'static str, String)> {
    let manifest = PLUGIN_MANIFEST.replace(r#""python3", "worker.py""#, r#""target/release/worker""#);
    let files = [
        ("plugin.toml", manifest.as_str()),
        ("Cargo.toml", include_str!("../templates/plugin/rust/Cargo.toml.in")),
        ("main.rs", include_str!("../templates/plugin/rust/main.rs")),
    ];
    with_plugin_name(&files, name)
}

/// The files that `caesar generate` starts from.
pub const GENERATE_TEMPLATES: [(&str, &str); 5] = [
    ("worker.py", include_str!("../templates/generated/worker.py")),
    ("shared.py", include_str!("../templates/generated/shared.py")),
    ("access.py", include_str!("../templates/generated/access.py")),
    ("hooks.py", include_str!("../templates/generated/hooks.py")),
    ("tools.py", include_str!("../templates/generated/tools.py")),
];

fn with_plugin_name(files: &[(&'static str, &str)], name: &str) -> Vec<(&'static str, String)> {
    files.iter().map(|&(file, content)| (file, content.replace("my_plugin", name))).collect()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use crate::triggers::TriggerFile;
    use crate::{Policy, Settings};

    #[test]
    fn the_settings_load_cleanly_with_every_example_switched_on() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, super::dotenv("token", "another").replace("# CAESAR_", "CAESAR_")).unwrap();
        assert_eq!(Settings::from_sources(file.path(), []).unwrap().warnings, [""; 0]);
    }

    #[test]
    fn the_triggers_are_one_of_each_kind_and_all_off() {
        let file = TriggerFile::parse(Path::new(""), &super::triggers(&"x".repeat(32))).unwrap();
        let kinds: Vec<_> =
            file.triggers.iter().map(|trigger| (trigger.source.kind(), trigger.enabled)).collect();
        assert_eq!(kinds, [("schedule", false), ("ha_event", false), ("webhook", false)]);
    }

    #[test]
    fn the_policy_loads_with_every_example_switched_on() {
        let parse = |text: &str| Policy::parse(Path::new("policy.yaml"), text).unwrap();
        let (plain, full) = (parse(super::POLICY), parse(&super::POLICY.replace("  # ", "  ")));
        assert!(plain.warnings().is_empty() && full.services.len() > plain.services.len());
    }
}
