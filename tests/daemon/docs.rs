//! Holds the manual to the code.

use std::path::Path;

use caesar_config::triggers::TriggerFile;
use caesar_config::{Policy, Settings};

use crate::support::Daemon;

fn examples<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let blocks: Vec<_> =
        page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)).collect();
    assert!(!blocks.is_empty());
    blocks
}

#[test]
fn every_setting_is_in_the_reference() {
    let page = include_str!("../../docs/settings.md").replace("<CALLER>", "OWNER");
    let names = Settings::from_variables([]).unwrap().known_names;
    let plain = names.iter().filter(|name| !name.ends_with("_FILE") && !name.contains("TASK_ROUTING"));
    let missing: Vec<_> =
        plain.filter(|name| !page.contains(&format!("`{}`", &name["CAESAR_".len()..]))).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn the_reference_has_only_real_settings_and_their_real_defaults() {
    // These make the subsystems exist whose other settings have defaults.
    let base = [
        ("CAESAR_HA__URL", "http://ha"),
        ("CAESAR_DASHBOARD__TOKEN", "a-token-that-is-long-enough"),
        ("CAESAR_BUS__ENABLED", "true"),
        ("CAESAR_TOOLS__NOTIFY__TOPIC", "house"),
        ("CAESAR_TOOLS__WEB_SEARCH__SEARXNG_URL", "http://search"),
        ("CAESAR_TOOLS__CALENDAR__CALDAV_URL", "http://calendar"),
    ];
    let (unset, mut compared) = (Settings::from_variables(base).unwrap(), 0);
    for row in include_str!("../../docs/settings.md").lines().filter(|line| line.starts_with("| `")) {
        let cells: Vec<_> = row.split('|').collect();
        let names = cells[1].split('`').skip(1).step_by(2).filter(|name| !name.contains(['<', '…']));
        let mut defaults = cells[2].trim().split(", ");
        for name in names.map(|name| format!("CAESAR_{name}")) {
            assert!(unset.known_names.contains(&name), "{name}");
            let is_plain = |default: &&str| default.parse::<f64>().is_ok() || default.parse::<bool>().is_ok();
            let is_free = base.iter().all(|(taken, _)| *taken != name);
            if let Some(default) = defaults.next().filter(is_plain).filter(|_| is_free) {
                let set = Settings::from_variables(base.into_iter().chain([(&*name, default)])).unwrap();
                assert!(format!("{set:?}") == format!("{unset:?}"), "{name} is not {default}");
                compared += 1;
            }
        }
    }
    assert!(compared > 40, "{compared}");
}

#[tokio::test]
async fn the_manifest_examples_load() {
    let daemon = Daemon::new().await;
    let pages = [include_str!("../../docs/plugins.md"), include_str!("../../docs/agents.md")];
    daemon.write("plugins/mqtt_publish/plugin.toml", &pages.map(|page| examples(page, "toml")[0]).concat());
    let (code, said) = daemon.cli(&["check"]).await;
    assert!(code == 0 && said.contains("mqtt_publish"), "{said}");
}

#[test]
fn the_policy_examples_load() {
    for example in examples(include_str!("../../docs/policy.md"), "yaml") {
        Policy::parse(Path::new("policy.md"), example).unwrap();
    }
}

#[test]
fn the_automation_examples_load() {
    let pages = [include_str!("../../README.md"), include_str!("../../docs/automations.md")];
    for example in pages.into_iter().flat_map(|page| examples(page, "yaml")) {
        let files = caesar_automation::AutomationFiles::parse(Path::new("automations.md"), example);
        assert_eq!((files.definitions().count(), files.errors().next()), (1, None));
    }
}

#[test]
fn the_tutorials_automation_loads_with_its_added_step() {
    let example = examples(include_str!("../../docs/tutorial.md"), "yaml").concat();
    let files = caesar_automation::AutomationFiles::parse(Path::new("tutorial.md"), &example);
    assert_eq!((files.definitions().count(), files.errors().next()), (1, None));
}

#[test]
fn the_trigger_examples_load() {
    let pages = [include_str!("../../docs/triggers.md"), include_str!("../../docs/goals.md")];
    for example in pages.into_iter().flat_map(|page| examples(page, "yaml")) {
        assert_eq!(TriggerFile::parse(Path::new("triggers.md"), example).unwrap().rejected, []);
    }
}

#[tokio::test]
async fn the_agents_example_loads() {
    let daemon = Daemon::new().await.agents(examples(include_str!("../../docs/agents.md"), "yaml")[0]);
    daemon.write("prompts/butler.md", "{{room}}");
    assert_eq!(daemon.cli(&["check"]).await.0, 0);
}

#[tokio::test]
async fn the_api_description_has_the_documented_routes_and_defines_every_schema() {
    let reply = Daemon::new().await.start().await.get("/openapi.json").await;
    assert_eq!(reply.json["info"]["version"], env!("CARGO_PKG_VERSION"));
    let paths = reply.json["paths"].as_object().unwrap();
    let manual: String =
        ["api", "clients"].map(|page| std::fs::read_to_string(format!("docs/{page}.md")).unwrap()).concat();
    let without_parameters = |path: &str| path.split('{').next().unwrap().to_owned();
    let undocumented: Vec<_> =
        paths.keys().filter(|path| !manual.contains(&without_parameters(path))).collect();
    assert!(paths.len() > 30 && undocumented.is_empty(), "{undocumented:?}");
    assert_eq!(paths["/v1/facts/{key}"]["delete"]["parameters"][0]["name"], "key");
    for reference in reply.text.split("#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(reply.json["components"]["schemas"][name].is_object(), "{name}");
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let pages =
        std::fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path()).chain(["README.md".into()]);
    for page in pages.filter(|page| page.extension().is_some_and(|kind| kind == "md")) {
        for link in std::fs::read_to_string(&page)
            .unwrap()
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let slug =
                |heading: &str| heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
            let has_heading =
                || std::fs::read_to_string(&target).unwrap().lines().any(|line| slug(line) == anchor);
            assert!(
                link.starts_with("http") || (target.exists() && (anchor.is_empty() || has_heading())),
                "{page:?}: {link}"
            );
        }
    }
}

#[test]
fn every_file_that_the_architecture_names_exists() {
    let page = std::fs::read_to_string("docs/architecture.md").unwrap();
    let files: Vec<_> = page.split('`').filter(|code| code.ends_with(".rs")).collect();
    let missing: Vec<_> = files.iter().filter(|file| !std::path::Path::new(file).exists()).collect();
    assert!(files.len() > 20 && missing.is_empty(), "{missing:?}");
}
