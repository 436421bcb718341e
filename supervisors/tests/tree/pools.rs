use caesar_supervisors::*;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::scripted::*;

async fn pool_of(capacity: u32) -> (Pool, Supervisor, Tree) {
    let pool = Pool::new("pool", capacity);
    let root = Supervisor::new("root").with(pool.clone());
    let tree = Stage::default().open(&root).await;
    (pool, root, tree)
}

#[tokio::test(start_paused = true)]
async fn a_panic_is_counted_and_touches_no_neighbour() {
    let (pool, root, _tree) = pool_of(2).await;
    let (calm, wild) = tokio::join!(pool.run(sleep(SECOND)), pool.run::<()>(async { panic!("oops") }));
    assert_eq!((calm, wild), (Ok(()), Err(CallError::Unknown { actor: "pool".into() })));
    let seen = look(&root, "pool");
    assert_eq!((seen.failures[&CrashCause::Panic], seen.restarts, seen.mailbox_depth), (1, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn work_over_the_cap_is_refused() {
    let (pool, _, _tree) = pool_of(1).await;
    let (_, second) = tokio::join!(pool.run(sleep(SECOND)), pool.run(sleep(SECOND)));
    assert_eq!(second, Err(CallError::NotSent { actor: "pool".into(), why: NotSentReason::Full }));
    assert_eq!(pool.run(async { 7 }).await, Ok(7));
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_leaves_ends_its_work_unless_it_must_run_to_the_end() {
    let (pool, _, _tree) = pool_of(2).await;
    let slow = |done: oneshot::Sender<()>| async move {
        sleep(2 * SECOND).await;
        done.send(())
    };
    let ((first, cancelled), (second, finished)) = (oneshot::channel(), oneshot::channel());
    timeout(SECOND, pool.run(slow(first))).await.unwrap_err();
    timeout(SECOND, pool.run_detached(slow(second))).await.unwrap_err();
    assert!(cancelled.await.is_err() && finished.await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_stop_waits_for_running_work_and_takes_no_more() {
    let (pool, _, tree) = pool_of(2).await;
    let stop = async {
        settle().await;
        tree.shut_down(10 * SECOND).await;
    };
    let late = async {
        sleep(SECOND / 4).await;
        pool.run(async {}).await
    };
    let (running, (), late) = tokio::join!(pool.run(sleep(SECOND / 2)), stop, late);
    assert_eq!((running, late.unwrap_err().to_string().as_str()), (Ok(()), "pool is stopped"));
}

#[tokio::test(start_paused = true)]
async fn a_caller_keeps_no_room_for_its_work() {
    let (pool, _, _tree) = pool_of(1).await;
    let large = [7_u8; 8192];
    let work = || async move { large.into_iter().max() };
    let (killable, whole) = (pool.run(work()), pool.run_detached(work()));
    assert!(size_of_val(&killable) + size_of_val(&whole) < large.len());
    assert_eq!((killable.await, whole.await), (Ok(Some(7)), Ok(Some(7))));
}
