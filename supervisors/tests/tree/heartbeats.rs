use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use caesar_supervisors::*;
use tokio::time::sleep;

use crate::scripted::*;

async fn idle((): (), heartbeat: Heartbeat) -> Result<(), Fault> {
    heartbeat.ready();
    heartbeat.wait(std::future::pending()).await
}

async fn hang((): (), heartbeat: Heartbeat) -> Result<(), Fault> {
    heartbeat.ready();
    std::future::pending().await
}

#[tokio::test(start_paused = true)]
async fn a_hung_task_is_restarted_and_one_that_waits_is_left_alone() {
    let root =
        Supervisor::new("root").with(Child::task("hung", (), hang)).with(Child::task("idle", (), idle));
    let _tree = Stage::default().open(&root).await;
    sleep(89 * SECOND).await;
    assert_eq!(look(&root, "hung").restarts, 0);
    sleep(30 * SECOND).await;
    let hung = look(&root, "hung");
    assert_eq!((hung.state, hung.restarts, hung.failures[&CrashCause::Hung]), (State::Running, 1, 1));
    sleep(10_000 * SECOND).await;
    assert_eq!((look(&root, "idle").state, look(&root, "idle").restarts), (State::Running, 0));
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_child_that_is_frozen_is_restarted_and_counted() {
    let stage = Stage::default();
    let root = Supervisor::new("root")
        .with(stage.actor("actor", &[]).1)
        .with(Child::task("task", (), idle))
        .with(Pool::new("pool", 1))
        .with(Supervisor::new("supervisor").with(Child::task("below", (), idle)));
    let _tree = stage.open(&root).await;
    let names = ["actor", "task", "pool", "supervisor", "below"];
    for name in names {
        root.freeze(name).unwrap();
        sleep(200 * SECOND).await;
    }
    for child in names.map(|name| look(&root, name)) {
        assert_eq!(
            (child.state, child.restarts, child.failures[&CrashCause::Hung]),
            (State::Running, 1, 1),
            "{}",
            child.name
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_handler_within_its_deadline_is_no_hang() {
    let stage = Stage::default();
    let (address, child) = stage.actor("a", &[Act::Take(20 * SECOND)]);
    let policy = RestartPolicy { heartbeat_timeout: SECOND, ..RestartPolicy::default() };
    let root = Supervisor::new("root").with(child.restart_policy(policy));
    let _tree = stage.open(&root).await;
    assert_eq!(ask(&address, Act::Take(25 * SECOND)).await, Ok(()));
    assert_eq!(look(&root, "a").restarts, 0);
}

#[tokio::test(start_paused = true)]
async fn a_task_stays_waiting_until_its_dependency_is_back() {
    async fn use_broker(failures_left: Arc<AtomicU32>, heartbeat: Heartbeat) -> Result<(), Fault> {
        heartbeat.ready_unless_retrying();
        heartbeat.wait(sleep(SECOND)).await;
        if failures_left.fetch_sub(1, Relaxed) > 0 {
            return Err(Fault::waiting("the broker is down"));
        }
        idle((), heartbeat).await
    }
    let stage = Stage::default();
    let root = Supervisor::new("root").with(Child::task("a", Arc::new(AtomicU32::new(20)), use_broker));
    let _tree = stage.open(&root).await;
    sleep(1000 * SECOND).await;
    assert_eq!(stage.count(|kind| *kind == EventKind::Running), 2, "at the start, and once it is back");
    assert_eq!((look(&root, "a").state, look(&root, "a").restarts), (State::Running, 0));
}

#[tokio::test(start_paused = true)]
async fn a_child_has_its_own_policy_or_else_its_supervisors() {
    let stage = Stage::default();
    let crashing = |name| stage.actor(name, &[Act::Fail; 2]).1;
    let strict = RestartPolicy { max_restarts: 0, ..RestartPolicy::default() };
    let subtree = Child::from(Supervisor::new("subtree").with(crashing("inherits"))).restart_policy(strict);
    let root = Supervisor::new("root")
        .with(crashing("usual"))
        .with(crashing("own").restart_policy(strict))
        .with(subtree);
    let _tree = stage.open(&root).await;
    sleep(10 * SECOND).await;
    let states = ["usual", "own", "inherits"].map(|name| look(&root, name).state);
    assert_eq!(states, [State::Running, State::Quarantined, State::Quarantined]);
}

#[tokio::test(start_paused = true)]
async fn a_task_with_a_stop_deadline_finishes_its_work_and_one_that_just_ends_has_crashed() {
    async fn flush_at_stop(flushes: Arc<AtomicU32>, heartbeat: Heartbeat) -> Result<(), Fault> {
        heartbeat.ready();
        heartbeat.wait(heartbeat.stop_requested()).await;
        sleep(SECOND).await;
        flushes.fetch_add(1, Relaxed);
        Ok(())
    }
    let flushes = Arc::new(AtomicU32::new(0));
    let root = Supervisor::new("root")
        .with(Child::task("flushes", flushes.clone(), flush_at_stop).stop_deadline(2 * SECOND))
        .with(Child::task("ends", (), async |(), _| Ok(())));
    let tree = Stage::default().open(&root).await;
    assert_eq!(look(&root, "ends").last_error.as_deref(), Some("it ended without being asked to"));
    tree.shut_down(10 * SECOND).await;
    assert_eq!(flushes.load(Relaxed), 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_stop_that_cannot_be_confirmed_is_reported() {
    let (blocking, is_blocking) = std::sync::mpsc::channel();
    let release = Arc::new(std::sync::Barrier::new(2));
    let blocker = Child::task("blocker", (blocking, release.clone()), async |(blocking, release), _| {
        blocking.send(()).unwrap();
        tokio::task::block_in_place(|| release.wait());
        Ok(())
    });
    let (stage, root) = (Stage::default(), Supervisor::new("root").with(blocker));
    let _tree = stage.open(&root).await;
    is_blocking.recv().unwrap();
    root.remove("blocker").await.unwrap();
    release.wait();
    assert_eq!(stage.count(|kind| *kind == EventKind::StopUnconfirmed), 1);
}
