//! The faults. Each is inflicted, held for a while, mended, and seen to heal.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use reqwest::Method;
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit};
use serde_json::json;
use tokio::time::sleep;

use super::stage::{CLOCK_FILE, Stage};
use crate::house;
use crate::support::{HOOK_TOKEN, Step, until};

pub(super) const CLOCK_JUMP_SECONDS: i64 = 20;
const FLOOD_REQUESTS: usize = 60;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    KillDaemon,
    KillActor,
    KillPlugin,
    RestartHomeAssistant,
    RestartNats,
    LockDatabase,
    FillDisk,
    ModelHangs,
    ModelLies,
    FreezeActor,
    ClockJumpsAhead,
    ClockJumpsBack,
    DeleteDatabase,
    BlockStderr,
    ReloadInFlood,
    DeadChannel,
}

impl Fault {
    pub(super) const ALL: [Self; 16] = [
        Self::KillDaemon,
        Self::KillActor,
        Self::KillPlugin,
        Self::RestartHomeAssistant,
        Self::RestartNats,
        Self::LockDatabase,
        Self::FillDisk,
        Self::ModelHangs,
        Self::ModelLies,
        Self::FreezeActor,
        Self::ClockJumpsAhead,
        Self::ClockJumpsBack,
        Self::DeleteDatabase,
        Self::BlockStderr,
        Self::ReloadInFlood,
        Self::DeadChannel,
    ];

    /// Whether the daemon's process is replaced, which a soak must avoid.
    pub(super) fn ends_the_process(self) -> bool {
        matches!(self, Self::KillDaemon | Self::DeleteDatabase)
    }

    /// Any but `kill -9`. The slow ones are rarer.
    pub(super) fn pick(random: &mut fastrand::Rng) -> Self {
        match random.u16(..400) {
            0 => Self::RestartHomeAssistant,
            1..=3 => Self::FreezeActor,
            4..=7 => Self::ClockJumpsAhead,
            8..=11 => Self::ClockJumpsBack,
            12..=17 => Self::DeleteDatabase,
            18..=27 => Self::BlockStderr,
            28..=37 => Self::ReloadInFlood,
            38..=47 => Self::DeadChannel,
            48..=59 => Self::RestartNats,
            60..=79 => Self::LockDatabase,
            80..=99 => Self::FillDisk,
            100..=111 => Self::ModelHangs,
            112..=127 => Self::ModelLies,
            128..=175 => Self::KillPlugin,
            _ => Self::KillActor,
        }
    }
}

pub(super) struct Saboteur {
    pub(super) stage: Stage,
    random: fastrand::Rng,
    inflicted: BTreeMap<Fault, u32>,
    /// By actor, in this process's life.
    crashes: BTreeMap<String, u64>,
}

impl Saboteur {
    pub(super) fn new(stage: Stage, random: fastrand::Rng) -> Self {
        Self { stage, random, inflicted: BTreeMap::new(), crashes: BTreeMap::new() }
    }

    pub(super) async fn finish(self) -> Stage {
        println!("{} faults: {:?}", self.inflicted.values().sum::<u32>(), self.inflicted);
        self.stage
    }

    pub(super) async fn inflict(&mut self, fault: Fault) {
        sleep(Duration::from_millis(self.random.u64(..300))).await;
        let (daemon, a_while) =
            (&mut self.stage.daemon, sleep(Duration::from_millis(self.random.u64(100..1500))));
        match fault {
            Fault::KillDaemon => {
                daemon.signal(Signal::KILL);
                daemon.exited().await;
                daemon.launch(&["praetor", "serve"]).await;
                self.crashes.clear();
            }
            Fault::DeleteDatabase => self.delete_database().await,
            Fault::ClockJumpsAhead | Fault::ClockJumpsBack => {
                let jump =
                    if fault == Fault::ClockJumpsAhead { CLOCK_JUMP_SECONDS } else { -CLOCK_JUMP_SECONDS };
                for offset in [jump, 0] {
                    caesar_config::write_atomically(
                        &daemon.path(CLOCK_FILE),
                        format!("{offset:+}").as_bytes(),
                    )
                    .unwrap();
                    until("the daemon's clock has jumped", async || {
                        let response = daemon.http(Method::GET, "/healthz").send().await.ok()?;
                        let its_time =
                            chrono::DateTime::parse_from_rfc2822(response.headers()["date"].to_str().ok()?)
                                .ok()?;
                        // The HTTP server keeps the date of its replies until the clock has passed it.
                        ((its_time.to_utc() - chrono::Utc::now()).num_seconds() >= offset - 2).then_some(())
                    })
                    .await;
                    sleep(Duration::from_millis(1200)).await;
                }
            }
            Fault::BlockStderr => {
                let answers = async {
                    // A failed reload is logged as an error.
                    let policy = daemon.read("policy.yaml");
                    daemon.write("policy.yaml", "[");
                    assert_eq!(daemon.post("/v1/reload", json!({})).await.status, 200);
                    a_while.await;
                    daemon.write("policy.yaml", &policy);
                    assert_eq!(daemon.post("/v1/reload", json!({})).await.status, 200);
                };
                self.stage.stderr.block(answers).await;
            }
            Fault::ReloadInFlood => {
                let hook = |_| {
                    daemon
                        .http(Method::POST, "/v1/hook/flooded")
                        .bearer_auth(HOOK_TOKEN)
                        .json(&json!({}))
                        .send()
                };
                let reloads = async {
                    for _ in 0..3 {
                        daemon.write("automations.yaml", &daemon.read("automations.yaml"));
                        assert_eq!(daemon.post("/v1/reload", json!({})).await.status, 200);
                    }
                };
                let (answers, ()) =
                    tokio::join!(futures_util::future::join_all((0..FLOOD_REQUESTS).map(hook)), reloads);
                assert!(
                    answers.iter().flatten().all(|answer| matches!(answer.status().as_u16(), 202 | 429)),
                    "{answers:?}"
                );
            }
            Fault::DeadChannel => {
                self.stage.telegram.set_down(true);
                a_while.await;
                self.stage.telegram.set_down(false);
            }
            Fault::KillActor | Fault::FreezeActor => {
                let tree = daemon.get("/v1/actors").await.json;
                // A write may wait longer than this daemon's short heartbeat timeout, though not than the
                // usual one. So a frozen writer would have its callers restarted too.
                let names = tree.as_array().unwrap()[1..].iter().map(|actor| actor["name"].as_str().unwrap());
                let names: Vec<_> =
                    names.filter(|name| fault == Fault::KillActor || *name != "store.writer").collect();
                let name = self.random.choice(names).unwrap();
                // `http` dies before it can answer.
                let drill = if fault == Fault::KillActor { "kill" } else { "freeze" };
                let _ = daemon.http(Method::POST, &format!("/v1/actors/{name}/{drill}")).send().await;
                *self.crashes.entry(name.to_owned()).or_default() += 1;
            }
            Fault::KillPlugin => {
                let pid = until("the plugin says who it is", async || {
                    daemon.call("ping", json!({})).await["pid"].as_i64()
                })
                .await;
                kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL).unwrap();
                *self.crashes.entry("legion.ping".into()).or_default() += 1;
            }
            Fault::RestartHomeAssistant => house::restart(daemon).await,
            Fault::RestartNats => {
                self.stage.nats = None;
                daemon.actor("legion.bus", "waiting").await;
                a_while.await;
                self.stage.start_nats().await;
            }
            Fault::LockDatabase => {
                let mut other = daemon.database().await;
                sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut other).await.unwrap();
                a_while.await;
                sqlx::Connection::close(other).await.unwrap();
            }
            Fault::FillDisk => self.fill_disk(a_while).await,
            Fault::ModelHangs => {
                daemon
                    .model
                    .misbehave(Step::After(Duration::from_secs(3), Step::Fail(500).into()), a_while)
                    .await
            }
            Fault::ModelLies => {
                let unlock = json!({"domain": "lock", "service": "unlock", "entity_id": "all"});
                let lies = [
                    Step::say("Done."),
                    Step::call("call_service", unlock),
                    Step::call("notify", json!("{")),
                ];
                daemon.model.misbehave(self.random.choice(lies).unwrap(), a_while).await;
            }
        }
        *self.inflicted.entry(fault).or_default() += 1;
        self.until_each_crash_is_counted(fault).await;
        self.stage.until_well().await;
    }

    /// Then does what the daemon's error tells the owner to do.
    async fn delete_database(&mut self) {
        let daemon = &mut self.stage.daemon;
        std::fs::remove_file(daemon.path("var/caesar.sqlite3")).unwrap();
        let rescued = until("it has saved a copy", async || {
            let health = daemon.get("/healthz").await.text;
            Some(health.split_once("--from ")?.1.split('`').next()?.to_owned())
        })
        .await;
        daemon.signal(Signal::TERM);
        daemon.exited().await;
        assert_eq!(daemon.cli(&["db", "restore", "--force", "--from", &rescued]).await.0, 0);
        std::fs::remove_file(daemon.path(&rescued)).unwrap();
        daemon.launch(&["praetor", "serve"]).await;
        self.crashes.clear();
    }

    /// With no disk of its own to fill, the daemon is forbidden to write to any file.
    async fn fill_disk(&self, a_while: impl Future<Output = ()>) {
        if let Some(disk) = &self.stage.disk {
            // The write-ahead log would otherwise have room of its own for a long time.
            self.stage.daemon.sql("PRAGMA wal_checkpoint(TRUNCATE)").await;
            let mut ballast = tempfile::tempfile_in(disk).unwrap();
            while ballast.write_all(&[0; 1 << 16]).is_ok() {}
            return a_while.await;
        }
        let (pid, usual) = (Pid::from_raw(self.stage.daemon.pid() as i32), getrlimit(Resource::Fsize));
        prlimit(pid, Resource::Fsize, Rlimit { current: Some(0), ..usual }).unwrap();
        a_while.await;
        prlimit(pid, Resource::Fsize, usual).unwrap();
    }

    async fn until_each_crash_is_counted(&self, fault: Fault) {
        until("each crash is counted", async || {
            let metrics =
                self.stage.daemon.http(Method::GET, "/metrics").send().await.ok()?.text().await.ok()?;
            let series = metrics.lines().filter_map(|line| {
                line.strip_prefix("caesar_actor_restarts_total{actor=\"")?.split_once("\"} ")
            });
            let counted: BTreeMap<_, u64> = series
                .filter(|(_, count)| *count != "0")
                .map(|(name, count)| (name.to_owned(), count.parse().unwrap()))
                .collect();
            let is_owed =
                |(name, count): (&String, &u64)| self.crashes.get(name).is_some_and(|owed| count <= owed);
            assert!(
                counted.iter().all(is_owed),
                "after {fault:?}, {counted:?} is more than {:?}",
                self.crashes
            );
            (counted == self.crashes).then_some(())
        })
        .await;
    }
}
