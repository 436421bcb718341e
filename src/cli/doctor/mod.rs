//! `doctor`: runs `check`, and then connects to every configured service.

mod house;
mod model;
mod sandbox;

use std::fmt::Display;

use caesar_config::Settings;
use caesar_config::manifest::DeclaredHook;
use caesar_config::settings::ModelTask;
use caesar_legion::bus::RemoteWorkerInfo;
use caesar_legion::plugin::{discover, list_tools};
use caesar_llm::{Gateway, ProbedModel};
use caesar_store::Reader;
use caesar_supervisors::State;
use futures_util::future::{OptionFuture, join_all};

use super::client::Client;
use super::findings::Findings;
use super::{check, status};
use crate::http::actors::ActorStatus;

pub(super) async fn run() -> Findings {
    let (mut findings, settings) = check::check_settings_and_files();
    let Some(settings) = settings else { return findings };
    let path = settings.database.path.display();
    match Reader::open(&settings.database) {
        Ok(reader) => findings.add_result("database", reader.check().await.map(|()| &path)),
        Err(_) => findings.ok("database", format!("{path} will be created at the first start")),
    }
    probe_services(&settings, &mut findings).await;
    model::check_tool_turn(&settings.llm, &mut findings).await;
    let inventory = OptionFuture::from(settings.home.as_ref().map(caesar_home::fetch_inventory))
        .await
        .and_then(Result::ok);
    if let Some(inventory) = &inventory {
        house::check_entities_and_services_exist(&settings, inventory, &mut findings);
        house::report_hidden_entities(&settings, inventory, &mut findings);
        house::check_mobile_app_services(&settings, inventory, &mut findings);
        house::check_adopted_originals_are_off(&settings, inventory, &mut findings).await;
    }
    check::check_time_zones(&settings, inventory.and_then(|house| house.time_zone), &mut findings);
    if let Some(outcome) = caesar_memory::probe_embedder(&settings).await {
        findings.add_result("embedder", outcome);
    }
    if let Some(tracing) = &settings.tracing {
        findings.add_result("traces", crate::otlp::probe(tracing).await);
    }
    probe_url_plugins(&settings, &mut findings).await;
    sandbox::check(&settings, &mut findings);
    if let Err(error) = check_daemon(&settings, &mut findings).await {
        findings.warn("daemon", error);
    }
    findings
}

/// Probes the plugins that have a URL. Those with a process are skipped, since a second copy might disturb
/// the daemon's. All are skipped if a plugin's process supplies their headers.
async fn probe_url_plugins(settings: &Settings, findings: &mut Findings) {
    let plugins = &settings.legion.plugins;
    let discovered_plugins = discover(plugins);
    if !plugins.enabled {
        return;
    }
    let has_header_hook = discovered_plugins
        .iter()
        .any(|discovered| discovered.manifest_or_fallback().provides.hooks.contains(&DeclaredHook::McpAuth));
    for discovered in
        discovered_plugins.iter().filter(|discovered| discovered.manifest_or_fallback().url.is_some())
    {
        let Ok(plugin) = &discovered.plugin_or_rejection else { continue };
        let with_plugin_name = |outcome: &dyn Display| format!("{}: {outcome}", discovered.folder_name);
        if has_header_hook {
            findings.warn(
                "plugins",
                with_plugin_name(&"not tried, since a plugin makes its headers; see `caesar status`"),
            );
            continue;
        }
        let listed = list_tools(plugin, plugins.start_timeout).await;
        findings.add_result(
            "plugins",
            listed.map(|_| with_plugin_name(&"it answers")).map_err(|error| with_plugin_name(&error)),
        );
    }
}

async fn check_daemon(settings: &Settings, findings: &mut Findings) -> anyhow::Result<()> {
    let client = Client::new(settings);
    let (actors, health) = (client.get::<Vec<ActorStatus>>("/v1/actors").await?, client.health().await?);
    if health.is_ok() {
        findings.ok("daemon", "running");
    } else {
        findings.warn("daemon", format!("running, but degraded: {}", health.causes.join("; ")));
    }
    for RemoteWorkerInfo { worker_id, tools, refused_tools: refused, .. } in
        client.remote_workers(settings).await
    {
        findings.ok("remote workers", format!("{worker_id}: {}", tools.join(", ")));
        if !refused.is_empty() {
            findings.warn("remote workers", format!("{worker_id} may not provide {}", refused.join(", ")));
        }
    }
    for actor in actors.iter().filter(|actor| actor.state != State::Running) {
        let line = format!("{} is {}: {}", actor.name, actor.state, status::last_error(actor));
        if actor.state == State::Quarantined {
            findings.fail("daemon", line)
        } else {
            findings.warn("daemon", line)
        }
    }
    Ok(())
}

/// Probes the services that answer quickly and at no cost. `up` calls this too.
pub(super) async fn probe_services(settings: &Settings, findings: &mut Findings) {
    let gateway = Gateway::new(settings.llm.clone());
    let mut model_choices = Vec::new();
    for model_choice in
        ModelTask::ALL.map(|task| settings.llm.model_choice(task)).into_iter().chain(&settings.llm.fallback)
    {
        if !model_choices.contains(&model_choice) {
            model_choices.push(model_choice);
        }
    }
    let (models, home) = tokio::join!(
        join_all(model_choices.iter().map(|model_choice| gateway.probe(model_choice))),
        OptionFuture::from(settings.home.as_ref().map(caesar_home::probe)),
    );
    for (model_choice, model) in model_choices.iter().zip(models) {
        match model {
            Ok(ProbedModel { name: model, is_unlisted: true }) => findings
                .warn("model", format!("{} does not list {model}; check its name", model_choice.provider)),
            model => findings.add_result(
                "model",
                model.map(|model| format!("{} on {}", model.name, model_choice.provider)),
            ),
        }
    }
    for (subject, outcome) in
        caesar_legion::probe(settings).await.into_iter().chain(caesar_channels::probe(settings).await)
    {
        findings.add_result(subject, outcome);
    }
    if let Some(bus) = &settings.legion.bus {
        findings.add_result(
            "nats",
            caesar_legion::bus::probe(bus).await.map(|version| format!("version {version}")),
        );
    }
    match home {
        Some(version) => {
            findings.add_result("home assistant", version.map(|version| format!("version {version}")))
        }
        None => {
            findings.warn("home assistant", "not set up; set CAESAR_HA__URL and CAESAR_HA__TOKEN in .env")
        }
    }
}
