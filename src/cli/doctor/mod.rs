//! `doctor`: `check`, and then every configured service in earnest.

mod house;

use std::fmt::Display;

use caesar_config::Settings;
use caesar_config::manifest::Hook;
use caesar_config::settings::Task;
use caesar_legion::bus::RemoteWorkerInfo;
use caesar_legion::plugin::{discover, list_tools};
use caesar_llm::Gateway;
use caesar_store::Reader;
use caesar_supervisors::State;
use futures_util::future::{OptionFuture, join_all};

use super::client::Client;
use super::findings::Findings;
use super::{check, status};
use crate::http::actors::ActorStatus;

pub(super) async fn run() -> Findings {
    let (mut findings, settings) = check::settings_and_files();
    let Some(settings) = settings else { return findings };
    let path = settings.database.path.display();
    match Reader::open(&settings.database) {
        Ok(reader) => findings.tried("database", reader.check().await.map(|()| &path)),
        Err(_) => findings.ok("database", format!("{path} will be created at the first start")),
    }
    services(&settings, &mut findings).await;
    let inventory =
        OptionFuture::from(settings.home.as_ref().map(caesar_home::inventory)).await.and_then(Result::ok);
    if let Some(inventory) = &inventory {
        house::compare(&settings, inventory, &mut findings);
    }
    check::time_zones(&settings, inventory.and_then(|house| house.time_zone), &mut findings);
    if let Some(outcome) = caesar_memory::probe_embedder(&settings).await {
        findings.tried("embedder", outcome);
    }
    if let Some(tracing) = &settings.tracing {
        findings.tried("traces", crate::traces::probe(tracing).await);
    }
    plugins_by_url(&settings, &mut findings).await;
    if let Err(error) = daemon(&settings, &mut findings).await {
        findings.warn("daemon", error);
    }
    findings
}

/// Those with a process are left alone, since a second copy might disturb the daemon's.
/// So are all, if a plugin's process supplies their headers.
async fn plugins_by_url(settings: &Settings, findings: &mut Findings) {
    let plugins = &settings.legion.plugins;
    let all = discover(plugins);
    if !plugins.enabled || all.iter().any(|found| found.declared().provides.hooks.contains(&Hook::McpAuth)) {
        return;
    }
    for found in all.iter().filter(|found| found.declared().url.is_some()) {
        let Ok(plugin) = &found.verdict else { continue };
        let named = |outcome: &dyn Display| format!("{}: {outcome}", found.entry_point);
        let listed = list_tools(plugin, plugins.start_timeout).await;
        findings.tried("plugins", listed.map(|_| named(&"it answers")).map_err(|error| named(&error)));
    }
}

async fn daemon(settings: &Settings, findings: &mut Findings) -> anyhow::Result<()> {
    let client = Client::new(settings);
    let (actors, health) = (client.get::<Vec<ActorStatus>>("/v1/actors").await?, client.health().await?);
    if health.is_ok() {
        findings.ok("daemon", "running");
    } else {
        findings.warn("daemon", format!("running, but degraded: {}", health.causes.join("; ")));
    }
    for RemoteWorkerInfo { worker_id, tools, refused, .. } in client.remote_workers(settings).await {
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

/// Those that can be tried quickly and at no cost, which `up` does too.
pub(super) async fn services(settings: &Settings, findings: &mut Findings) {
    let gateway = Gateway::new(settings.llm.clone());
    let mut routes = Vec::new();
    for route in Task::ALL.map(|task| settings.llm.route(task)).into_iter().chain(&settings.llm.fallback) {
        if !routes.contains(&route) {
            routes.push(route);
        }
    }
    let (models, home) = tokio::join!(
        join_all(routes.iter().map(|route| gateway.probe(route))),
        OptionFuture::from(settings.home.as_ref().map(caesar_home::probe)),
    );
    for (route, model) in routes.iter().zip(models) {
        match model {
            Ok((model, true)) => {
                findings.warn("model", format!("{} does not list {model}; check its name", route.provider))
            }
            model => {
                findings.tried("model", model.map(|(model, _)| format!("{model} on {}", route.provider)))
            }
        }
    }
    for (subject, outcome) in caesar_legion::probe(settings).await {
        findings.tried(subject, outcome);
    }
    if let Some(bus) = &settings.legion.bus {
        findings
            .tried("nats", caesar_legion::bus::probe(bus).await.map(|version| format!("version {version}")));
    }
    match home {
        Some(version) => {
            findings.tried("home assistant", version.map(|version| format!("version {version}")))
        }
        None => {
            findings.warn("home assistant", "not set up; set CAESAR_HA__URL and CAESAR_HA__TOKEN in .env")
        }
    }
}
