//! The system prompt, and the main settings.

use std::sync::Arc;

use caesar_brain::PROMPT_OVERRIDE;
use caesar_config::Settings;
use caesar_config::settings::Task;
use caesar_reloader::Reloader;
use caesar_store::{SetSetting, Store};
use serde::Deserialize;

use super::prelude::*;

pub(in crate::http::dashboard) async fn page(
    State(store): State<Store>,
    State(settings): State<Arc<Settings>>,
) -> Result<Page, ApiError> {
    let prompt_override = store.reader().setting(PROMPT_OVERRIDE).await?;
    let live = html! {
        section #prompt .card {
            h2 { "System prompt" (badge(Tone::Plain, if prompt_override.is_some() { "overridden" } else { "from the settings" })) }
            p.dim { "It follows CAESAR's safety rules, and cannot change them. An agent's own prompt replaces it." }
            (Action::new("settings", "Save", PROMPT_OVERRIDE, "the prompt").primary().with_inputs(html! {
                textarea name="prompt" rows="7" aria-label="System prompt" {
                    (prompt_override.as_ref().unwrap_or(&settings.llm.system_prompt))
                }
            }))
            @if prompt_override.is_some() {
                div.buttons { (Action::new("settings/clear", "Clear the override", PROMPT_OVERRIDE, "of the prompt")) }
            }
        }
        section #in-force .card {
            h2 { "In force" }
            table {
                @for (name, value) in settings_table(&settings) { tr { th { (name) } td.mono { (value) } } }
            }
            p.dim { "These are set in " code { ".env" } ", and read at the start." }
            (Action::new("reload", "Reload the files", "files", "now"))
        }
    };
    Ok(Page::live("Settings", live))
}

fn settings_table(settings: &Settings) -> Vec<(&'static str, String)> {
    let or_none = |value: Option<String>| value.unwrap_or_else(|| "none".into());
    let path =
        |path: &Option<std::path::PathBuf>| or_none(path.as_ref().map(|path| path.display().to_string()));
    let model = |task| {
        let route = settings.llm.route(task);
        format!("{} on {}", route.model.as_deref().unwrap_or("the default"), route.provider)
    };
    vec![
        ("Version", crate::VERSION.into()),
        ("Listening on", settings.server.address.to_string()),
        ("Home Assistant", or_none(settings.home.as_ref().map(|home| home.url.to_string()))),
        ("Model for chat", model(Task::Chat)),
        ("Model for triggers", model(Task::Proactive)),
        ("Policy", path(&settings.policy_path)),
        ("Automations", path(&settings.automations_path)),
        ("Imported and asked-for automations", settings.own_automations_folder().display().to_string()),
        ("Triggers", path(&settings.triggers_path)),
        ("Database", settings.database.path.display().to_string()),
        (
            "The log is kept",
            settings.memory.retention_days.map_or("for ever".into(), |days| format!("{days} days")),
        ),
    ]
}

#[derive(Deserialize)]
pub(in crate::http::dashboard) struct PromptForm {
    prompt: String,
}

pub(in crate::http::dashboard) async fn set_prompt(
    State(store): State<Store>,
    Form(PromptForm { prompt }): Form<PromptForm>,
) -> Result<ActionNotice, ApiError> {
    let value = match prompt.trim() {
        "" => None,
        prompt => Some(prompt.replace("\r\n", "\n")),
    };
    let notice = if value.is_some() { "Saved. The next turn uses it." } else { "Cleared." };
    store.write(SetSetting { key: PROMPT_OVERRIDE, value }).await?;
    Ok(ActionNotice::good(notice))
}

pub(in crate::http::dashboard) async fn clear_prompt(store: State<Store>) -> Result<ActionNotice, ApiError> {
    set_prompt(store, Form(PromptForm { prompt: String::new() })).await
}

pub(in crate::http::dashboard) async fn reload(
    State(reloader): State<Reloader>,
) -> Result<ActionNotice, ApiError> {
    let report = reloader.reload().await?;
    if report.has_problems() {
        Err(ApiError::invalid(report.problems().collect::<Vec<_>>().join("\n")))
    } else if report.notes.is_empty() {
        Ok(ActionNotice::good("Every file is in force."))
    } else {
        Ok(ActionNotice::warning(report.notes.join("\n")))
    }
}
