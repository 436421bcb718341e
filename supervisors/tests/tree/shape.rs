use caesar_supervisors::*;
use tokio::time::{Instant, sleep};

use crate::scripted::*;

fn nested(stage: &Stage) -> (Supervisor, Supervisor) {
    let child = |name| stage.actor(name, &[]).1;
    let inner = Supervisor::new("inner").with(child("b")).with(child("c"));
    (Supervisor::new("root").with(child("a")).with(inner.clone()).with(child("d")), inner)
}

#[tokio::test(start_paused = true)]
async fn the_snapshot_lists_parents_first() {
    let stage = Stage::default();
    let (root, _) = nested(&stage);
    let _tree = stage.open(&root).await;
    let line =
        |actor: ActorSnapshot| format!("{}<{} {}", actor.name, actor.parent.unwrap_or_default(), actor.state);
    let seen: Vec<_> = root.snapshot().into_iter().map(line).collect();
    let expected = ["root<", "a<root", "inner<root", "b<inner", "c<inner", "d<root"];
    assert_eq!(seen, expected.map(|edge| format!("{edge} running")));
}

#[tokio::test(start_paused = true)]
async fn children_stop_from_last_to_first() {
    let stage = Stage::default();
    let (root, _) = nested(&stage);
    stage.open(&root).await.shut_down(10 * SECOND).await;
    assert_eq!(stage.lines("stops"), ["d stops", "c stops", "b stops", "a stops"]);
    assert!(root.snapshot().iter().all(|actor| actor.state == State::Stopped && actor.restarts == 0));
}

#[tokio::test(start_paused = true)]
async fn a_stop_finishes_the_mailbox_and_the_jobs() {
    let (_, _, a, tree) = solo(&[]).await;
    let job = || ask_job(&a, Act::Take(SECOND / 4));
    let stop = async {
        settle().await;
        tree.shut_down(10 * SECOND).await;
        Ok(())
    };
    tokio::try_join!(job(), job(), job(), stop).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_child_that_will_not_stop_is_killed_and_the_rest_stop_in_order() {
    let stage = Stage::default();
    let (stuck, stuck_child) = stage.actor("stuck", &[]);
    let root = Supervisor::new("root").with(stage.actor("a", &[]).1).with(stuck_child);
    let tree = stage.open(&root.with(stage.actor("slow", &[Act::Hang]).1)).await;
    let began = Instant::now();
    let stop = async {
        settle().await;
        tree.shut_down(10 * SECOND).await;
    };
    assert!(tokio::join!(ask(&stuck, Act::Hang), stop).0.is_err());
    assert_eq!((stage.lines("stops"), began.elapsed().as_secs()), (vec!["a stops".to_owned()], 1));
}

#[tokio::test(start_paused = true)]
async fn a_killed_supervisor_comes_back_with_its_children_and_disturbs_no_other() {
    let stage = Stage::default();
    let (root, inner) = nested(&stage);
    let _tree = stage.open(&root).await;
    inner.add(stage.actor("late", &[]).1);
    settle().await;
    root.kill("inner").unwrap();
    sleep(SECOND).await;
    assert!(root.snapshot().iter().all(|actor| actor.state == State::Running));
    assert_eq!(stage.lines("late "), ["late starts", "late is dropped", "late starts"]);
    assert_eq!((stage.lines("a starts").len(), look(&root, "inner").restarts), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_removed_child_stops_and_stays_away() {
    let (stage, root, a, _tree) = solo(&[]).await;
    root.add(stage.actor("crasher", &[Act::Fail; 3]).1);
    settle().await;
    root.remove("crasher").await.unwrap();
    root.remove("a").await.unwrap();
    sleep(100 * SECOND).await;
    assert_eq!(stage.lines("a "), ["a starts", "a stops", "a is dropped"]);
    assert_eq!((stage.lines("crasher starts").len(), root.snapshot().len()), (2, 1));
    assert_eq!(ask(&a, Act::Succeed).await.unwrap_err().to_string(), "a is stopped");
}

#[tokio::test(start_paused = true)]
async fn quarantine_of_a_critical_child_ends_the_tree() {
    let stage = Stage::default();
    let root = Supervisor::new("root").with(stage.actor("a", &[Act::Fail; 6]).1.critical());
    let tree = stage.open(&root.with(stage.actor("b", &[]).1)).await;
    assert_eq!(tree.wait_for_failure().await, "a keeps crashing: scripted error");
    assert_eq!(stage.lines("stops"), ["b stops"]);
}
