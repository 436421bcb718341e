//! `doctor`: `check`, and then every configured service in earnest.

use caesar_config::Settings;
use caesar_config::settings::Task;
use caesar_llm::Gateway;
use caesar_store::Reader;
use futures_util::future::{OptionFuture, join_all};

use super::check;
use super::client::Client;
use super::findings::Findings;

pub(super) async fn run() -> Findings {
    let (mut findings, settings) = check::run();
    let Some(settings) = settings else { return findings };
    let path = settings.database.path.display();
    match Reader::open(&settings.database) {
        Ok(reader) => findings.tried("database", reader.check().await.map(|()| &path)),
        Err(_) => findings.ok("database", format!("{path} will be created at the first start")),
    }
    services(&settings, &mut findings).await;
    match Client::new(&settings).get("/healthz").await {
        Ok(health) if health["status"] == "ok" => findings.ok("daemon", "running"),
        Ok(_) => findings.warn("daemon", "running, but degraded; see `caesar status`"),
        Err(error) => findings.warn("daemon", error),
    }
    findings
}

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
        findings.tried("model", model.map(|model| format!("{model} on {}", route.provider)));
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
