//! A daemon with every kind of far side: Home Assistant, a plugin, and a worker across NATS that notifies.

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::house;
use crate::server::Server;
use crate::support::{Daemon, HOOK_TOKEN, free_port, until};

pub(super) const SENSOR: &str = "sensor.campaign";

pub(super) struct Stage {
    pub(super) daemon: Daemon,
    pub(super) nats: Option<Server>,
    nats_port: u16,
    /// Home Assistant's shopping list, which keeps each item that it is sent.
    pub(super) list_entry: String,
    /// A small file system that holds the database, and may be filled.
    pub(super) disk: Option<tempfile::TempDir>,
    _worker_machine: Daemon,
}

impl Stage {
    pub(super) async fn set() -> Self {
        let (nats_port, list_entry) =
            (free_port(), house::set_up("flow", json!("shopping_list"), json!({})).await);
        let on_bus = |daemon: Daemon| {
            let daemon =
                daemon.set("BUS__ENABLED", true).set("BUS__URL", format!("nats://127.0.0.1:{nats_port}"));
            daemon
                .set("SUPERVISION__BACKOFF_MAX_SECONDS", 0.2)
                .set("SUPERVISION__MAX_RESTARTS", 1000)
                .set("LOG__LEVEL", "ERROR")
        };
        let notify = |message: &str| json!([{"tool": "notify", "input": {"message": message}}]);
        let triggers = [
            json!({"id": "fixed", "bearer_token": HOOK_TOKEN, "actions": notify("{{ event.mark }}")}),
            json!({"id": "thought", "bearer_token": HOOK_TOKEN, "prompt": "See the event."}),
            json!({"id": "sensed", "entity_id": SENSOR, "actions": notify("{{ event.to }}")}),
            json!({"id": "tick", "cron": "* * * * * *", "actions": notify("mark-{{ event.scheduled_for }}")}),
        ];
        let daemon = house::daemon(
            "{allowed_tools: [notify, ping, calculator], allowed_services: [shopping_list.add_item]}",
        )
        .await;
        let daemon = on_bus(daemon)
            .set("LLM__TIMEOUT_SECONDS", 1)
            .set("BUS__REQUEST_TIMEOUT", 1)
            .plugin("ping", "", "");
        let daemon =
            daemon.triggers(&triggers.map(|trigger| trigger.to_string()).each_ref().map(String::as_str));
        let disk =
            std::env::var_os("CAMPAIGN_DISK").map(|path| tempfile::tempdir_in(PathBuf::from(path)).unwrap());
        disk.iter().for_each(|disk| std::os::unix::fs::symlink(disk, daemon.path("var")).unwrap());

        let worker_machine = on_bus(Daemon::new().await)
            .set("LEGION__INPROCESS_WORKERS", "notify")
            .set("TOOLS__NOTIFY__TOPIC", "t");
        let _worker_machine = worker_machine.set("TOOLS__NOTIFY__BASE_URL", &daemon.model.url).host_workers();
        let mut stage =
            Self { daemon: daemon.start().await, nats: None, nats_port, list_entry, disk, _worker_machine };
        stage.start_nats().await;
        stage.until_well().await;
        stage
    }

    pub(super) async fn start_nats(&mut self) {
        let mut command = Command::new("nats-server");
        command.args(["-a", "127.0.0.1", "-p", &self.nats_port.to_string()]);
        self.nats = Some(Server::listening(self.nats_port, &mut command).await);
    }

    /// Every actor runs, and the last write went through.
    pub(super) async fn until_well(&self) {
        let health =
            async || self.daemon.http(reqwest::Method::GET, "/healthz").send().await.ok()?.text().await.ok();
        until("all is well", async || health().await.filter(|text| text.contains("\"ok\""))).await;
    }
}
