//! The faults. Each is inflicted, held for a while, mended, and seen to heal.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use reqwest::Method;
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit};
use serde_json::json;
use tokio::time::sleep;

use super::stage::Stage;
use crate::house;
use crate::support::{Step, until};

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
}

impl Fault {
    pub(super) const ALL: [Self; 9] = [
        Self::KillDaemon,
        Self::KillActor,
        Self::KillPlugin,
        Self::RestartHomeAssistant,
        Self::RestartNats,
        Self::LockDatabase,
        Self::FillDisk,
        Self::ModelHangs,
        Self::ModelLies,
    ];

    /// Any but `kill -9`. The slow ones are rarer.
    pub(super) fn pick(random: &mut fastrand::Rng) -> Self {
        match random.u8(..100) {
            0 => Self::RestartHomeAssistant,
            1..=6 => Self::RestartNats,
            7..=14 => Self::LockDatabase,
            15..=22 => Self::FillDisk,
            23..=28 => Self::ModelHangs,
            29..=36 => Self::ModelLies,
            37..=48 => Self::KillPlugin,
            _ => Self::KillActor,
        }
    }
}

pub(super) struct Saboteur {
    stage: Stage,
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
            Fault::KillActor => {
                let tree = daemon.get("/v1/actors").await.json;
                let name =
                    self.random.choice(&tree.as_array().unwrap()[1..]).unwrap()["name"].as_str().unwrap();
                // `http` dies before it can answer.
                let _ = daemon.http(Method::POST, &format!("/v1/actors/{name}/kill")).send().await;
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
