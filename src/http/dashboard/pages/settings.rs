//! The system prompt, and the main settings.

use std::sync::Arc;

use caesar_brain::SYSTEM_PROMPT_SETTING_KEY;
use caesar_config::Settings;
use caesar_config::settings::ModelTask;
use caesar_reloader::Reloader;
use caesar_store::{SetSetting, Store};
use serde::Deserialize;

use super::prelude::*;

pub(in crate::http::dashboard) async fn page(
    State(store): State<Store>,
    State(settings): State<Arc<Settings>>,
) -> Result<Page, ApiError> {
    let prompt_override = store.reader().setting(SYSTEM_PROMPT_SETTING_KEY).await?;
    let content = html! {
        section #prompt .card {
            h2 { "System prompt" (badge(StatusColour::Plain, if prompt_override.is_some() { "overridden" } else { "from the settings" })) }
            p.dim { "It follows CAESAR's safety rules, and cannot change them. An agent's own prompt replaces it." }
            (ActionButton::new("settings", "Save", SYSTEM_PROMPT_SETTING_KEY, "the prompt").primary().with_inputs(html! {
                textarea name="prompt" rows="7" aria-label="System prompt" {
                    (prompt_override.as_ref().unwrap_or(&settings.llm.system_prompt))
                }
            }))
            @if prompt_override.is_some() {
                div.buttons { (ActionButton::new("settings/clear", "Clear the override", SYSTEM_PROMPT_SETTING_KEY, "of the prompt")) }
            }
        }
        section #in-force .card {
            h2 { "In force" }
            table {
                @for (name, value) in settings_table(&settings) { tr { th { (name) } td.mono { (value) } } }
            }
            p.dim { "These are set in " code { ".env" } ", and read at the start." }
            (ActionButton::new("reload", "Reload the files", "files", "now"))
        }
    };
    Ok(Page::auto_refreshing("Settings", content))
}

fn settings_table(settings: &Settings) -> Vec<(&'static str, String)> {
    let or_none = |value: Option<String>| value.unwrap_or_else(|| "none".into());
    let path =
        |path: &Option<std::path::PathBuf>| or_none(path.as_ref().map(|path| path.display().to_string()));
    let model = |task| {
        let model_choice = settings.llm.model_choice(task);
        format!("{} on {}", model_choice.model.as_deref().unwrap_or("the default"), model_choice.provider)
    };
    vec![
        ("Version", crate::VERSION.into()),
        ("Listening on", settings.server.address.to_string()),
        ("Home Assistant", or_none(settings.home.as_ref().map(|home| home.url.to_string()))),
        ("Model for chat", model(ModelTask::Chat)),
        ("Model for triggers", model(ModelTask::Unattended)),
        ("Policy", path(&settings.policy_path)),
        ("Automations", path(&settings.automations_path)),
        ("Imported and asked-for automations", settings.managed_automations_folder().display().to_string()),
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
) -> Result<ActionFeedback, ApiError> {
    let value = match prompt.trim() {
        "" => None,
        prompt => Some(prompt.replace("\r\n", "\n")),
    };
    let notice = if value.is_some() { "Saved. The next turn uses it." } else { "Cleared." };
    store.write(SetSetting { key: SYSTEM_PROMPT_SETTING_KEY, value }).await?;
    Ok(ActionFeedback::good(notice))
}

pub(in crate::http::dashboard) async fn clear_prompt(
    store: State<Store>,
) -> Result<ActionFeedback, ApiError> {
    set_prompt(store, Form(PromptForm { prompt: String::new() })).await
}

pub(in crate::http::dashboard) async fn reload(
    State(reloader): State<Reloader>,
) -> Result<ActionFeedback, ApiError> {
    let report = reloader.reload().await?;
    if report.has_problems() {
        Err(ApiError::invalid(report.problems().collect::<Vec<_>>().join("\n")))
    } else if report.notes.is_empty() {
        Ok(ActionFeedback::good("Every file is in force."))
    } else {
        Ok(ActionFeedback::warning(report.notes.join("\n")))
    }
}
