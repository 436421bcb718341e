//! A daemon with every kind of far side: Home Assistant, a plugin, and a worker across NATS that notifies.

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use super::stderr_pipe::StderrPipe;
use crate::house;
use crate::server::Server;
use crate::support::{BOT_TOKEN, Daemon, HOOK_TOKEN, KID_ID, Telegram, free_port, until};

pub(super) const SENSOR: &str = "sensor.campaign";
/// It sets off an automation that is passed between Home Assistant and CAESAR.
pub(super) const ADOPTED_SENSOR: &str = "sensor.campaign_adopted";
pub(super) const OWNER_TOKEN: &str = "token-of-owner";
/// How long each run of the automation `waits` waits.
pub(super) const WAIT_SECONDS: i64 = 2;
/// It holds the offset of the daemon's clock.
pub(super) const CLOCK_FILE: &str = "clock";
const MAX_TIME_TO_HEAL: std::time::Duration = std::time::Duration::from_secs(55);
const POLICY: &str = "{allowed_tools: [notify, ping, calculator],
    allowed_services: [shopping_list.add_item, {service: todo.add_item, require_confirm: true}]}";

pub(super) struct Stage {
    pub(super) daemon: Daemon,
    pub(super) nats: Option<Server>,
    nats_port: u16,
    pub(super) telegram: Telegram,
    pub(super) stderr: StderrPipe,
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
                .set("SUPERVISION__HEARTBEAT_TIMEOUT_SECONDS", 6)
                .set("LOG__LEVEL", "ERROR")
        };
        let notify = |message: &str| json!([{"tool": "notify", "input": {"message": message}}]);
        let triggers = [
            json!({"id": "fixed", "bearer_token": HOOK_TOKEN, "actions": notify("{{ event.mark }}")}),
            json!({"id": "thought", "bearer_token": HOOK_TOKEN, "prompt": "See the event."}),
            json!({"id": "flooded", "bearer_token": HOOK_TOKEN, "actions": [{"tool": "calculator", "input": {"expression": "1"}}]}),
            json!({"id": "told", "bearer_token": HOOK_TOKEN, "prompt": "See the event.", "deliver": ["kid"]}),
            json!({"id": "sensed", "entity_id": SENSOR, "actions": notify("{{ event.to }}")}),
            json!({"id": "tick", "cron": "* * * * * *", "actions": notify("mark-{{ event.scheduled_for }}")}),
        ];
        let waits = json!({
            "id": "waits", "mode": "parallel", "max": 1000, "caesar": {"bearer_token": HOOK_TOKEN},
            "triggers": {"trigger": "webhook", "webhook_id": "waits"},
            "actions": [{"delay": WAIT_SECONDS}, {"action": "shopping_list.add_item", "data": {"name": "{{ trigger.json.mark }}"}}],
        });
        let telegram = Telegram::start().await;
        let daemon = house::daemon(POLICY)
            .await
            .automations(&waits.to_string())
            .callers(&[("kid", "child")])
            .acting_as_owner()
            .set("LEGION__INPROCESS_WORKERS", "calculator")
            .set("CHANNELS__TELEGRAM__BASE_URL", &telegram.url)
            .set("CHANNELS__TELEGRAM__TOKEN", BOT_TOKEN)
            .set("CHANNELS__TELEGRAM__USERS__KID", KID_ID);
        let daemon = on_bus(daemon)
            .set("LLM__TIMEOUT_SECONDS", 1)
            .set("BUS__REQUEST_TIMEOUT", 1)
            .plugin("ping", "", "");
        let mut daemon =
            daemon.triggers(&triggers.map(|trigger| trigger.to_string()).each_ref().map(String::as_str));
        set_house_automations(json!([{
            "id": "adopted", "alias": "Adopted", "mode": "parallel", "max": 1000,
            "triggers": {"trigger": "state", "entity_id": ADOPTED_SENSOR, "not_to": ["unknown", "unavailable"]},
            "actions": {"action": "shopping_list.add_item", "data": {"name": "{{ trigger.to_state.state }}"}},
        }]))
        .await;
        house::switch("automation.turn_on", "automation.adopted").await;
        let disk =
            std::env::var_os("CAMPAIGN_DISK").map(|path| tempfile::tempdir_in(PathBuf::from(path)).unwrap());
        disk.iter().for_each(|disk| std::os::unix::fs::symlink(disk, daemon.path("var")).unwrap());

        assert_eq!(daemon.cli(&["automations", "import", "--all"]).await.0, 0);
        use_fake_clock(&mut daemon);
        let stderr = StderrPipe::attach(&mut daemon);
        let worker_machine = on_bus(Daemon::new().await)
            .set("LEGION__INPROCESS_WORKERS", "notify")
            .set("TOOLS__NOTIFY__TOPIC", "t");
        let _worker_machine = worker_machine.set("TOOLS__NOTIFY__BASE_URL", &daemon.model.url).host_workers();
        let mut stage = Self {
            daemon: daemon.start().await,
            nats: None,
            nats_port,
            telegram,
            stderr,
            list_entry,
            disk,
            _worker_machine,
        };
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
        // A message that was in flight at a crash is reported as undelivered until the next one arrives.
        let is_well = |cause: &serde_json::Value| cause.to_string().contains("a message was not delivered");
        let began = std::time::Instant::now();
        until("all is well", async || {
            let health: serde_json::Value = health().await?.parse().ok()?;
            health["status"].as_str()?;
            assert!(began.elapsed() < MAX_TIME_TO_HEAL, "it has not healed: {health}");
            health["causes"].as_array().is_none_or(|causes| causes.iter().all(is_well)).then_some(())
        })
        .await;
    }
}

pub(super) async fn set_house_automations(automations: serde_json::Value) {
    std::fs::write(format!("{}/automations.yaml", crate::provided("HA_FOLDER")), automations.to_string())
        .unwrap();
    house::call("automation.reload", json!({})).await;
}

/// libfaketime shifts the daemon's wall clock by what `CLOCK_FILE` says, and leaves the monotonic one alone.
fn use_fake_clock(daemon: &mut Daemon) {
    let library =
        Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]).output().unwrap().stdout;
    daemon.write(CLOCK_FILE, "+0");
    let variables = [
        ("LD_PRELOAD", String::from_utf8(library).unwrap().trim().to_owned()),
        ("FAKETIME_TIMESTAMP_FILE", daemon.path(CLOCK_FILE).display().to_string()),
        ("FAKETIME_CACHE_DURATION", "1".into()),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
        ("FAKETIME_FORCE_MONOTONIC_FIX", "0".into()),
        ("FAKETIME_DISABLE_SHM", "1".into()),
        ("NO_FAKE_STAT", "1".into()),
    ];
    daemon.env.extend(variables.map(|(name, value)| (name.to_owned(), value)));
}
