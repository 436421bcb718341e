//! The system prompt, and the main settings.

use std::sync::Arc;

use axum::http::StatusCode;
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
        form.card hx-post="/dashboard/settings" {
            h2 {
                label for="prompt" { "System prompt" }
                (badge(if prompt_override.is_some() { "overridden" } else { "from the settings" }))
            }
            p.dim {
                "It follows CAESAR's safety rules, and cannot change them. An agent's own prompt replaces it."
            }
            textarea #prompt name="prompt" rows="7" {
                (prompt_override.as_ref().unwrap_or(&settings.llm.system_prompt))
            }
            div.buttons {
                button.primary { "Save" }
                @if prompt_override.is_some() {
                    button type="button" hx-post="/dashboard/settings/clear" { "Clear the override" }
                }
            }
        }
        section.card {
            h2 { "In force" button.quiet hx-post="/dashboard/reload" { "Reload the files" } }
            table {
                @for (name, value) in settings_table(&settings) { tr { th { (name) } td.mono { (value) } } }
            }
            p.dim { "These are set in " code { ".env" } ", and read at the start." }
        }
    };
    Ok(Page::new("Settings", html! {}).with_live_content(None, live))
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
    Ok(ActionNotice(notice.into()))
}

pub(in crate::http::dashboard) async fn clear_prompt(store: State<Store>) -> Result<ActionNotice, ApiError> {
    set_prompt(store, Form(PromptForm { prompt: String::new() })).await
}

pub(in crate::http::dashboard) async fn reload(
    State(reloader): State<Reloader>,
) -> Result<ActionNotice, ApiError> {
    match reloader.reload().await?.problems().collect::<Vec<_>>().join("\n") {
        problems if problems.is_empty() => Ok(ActionNotice("Every file is in force.".into())),
        problems => Err(ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, problems)),
    }
}
