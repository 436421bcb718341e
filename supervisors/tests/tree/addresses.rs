use caesar_supervisors::*;
use tokio::time::{Instant, sleep, timeout};

use crate::scripted::*;

fn unanswered(act: Act) -> Cue {
    Cue::InHandler(act, tokio::sync::oneshot::channel().0)
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_for_a_slow_start() {
    let (_, _, a, _tree) = solo(&[Act::Take(5 * SECOND)]).await;
    assert_eq!(a.state(), State::Starting);
    assert_eq!(ask(&a, Act::Succeed).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn messages_behind_a_crash_go_to_the_next_incarnation() {
    let (_, _, a, _tree) = solo(&[]).await;
    let (first, second) = tokio::join!(ask(&a, Act::Panic), ask(&a, Act::Succeed));
    assert_eq!((first, second), (Err(CallError::Unknown { actor: "a".into() }), Ok(())));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_not_taken_in_time_never_runs() {
    let (stage, _, a, _tree) = solo(&[Act::Take(5 * SECOND)]).await;
    let late = a.call(|reply| Cue::InHandler(Act::Succeed, reply), SECOND).await;
    assert_eq!(late, Err(CallError::NotSent { actor: "a".into(), why: NotSentReason::TimedOut }));
    timeout(SECOND, ask(&a, Act::Succeed)).await.unwrap_err();
    sleep(10 * SECOND).await;
    assert!(stage.lines("handles").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_taken_and_is_late_has_an_unknown_fate() {
    let (_, _, a, _tree) = solo(&[]).await;
    let late = a.call(|reply| Cue::InHandler(Act::Take(2 * SECOND), reply), SECOND).await;
    assert_eq!(late, Err(CallError::Unknown { actor: "a".into() }));
}

#[tokio::test(start_paused = true)]
async fn the_mailbox_is_bounded() {
    let (_, root, a, _tree) = solo(&[Act::Take(5 * SECOND)]).await;
    for _ in 0..4 {
        a.try_send(unanswered(Act::Succeed)).unwrap();
    }
    let full = Err(CallError::NotSent { actor: "a".into(), why: NotSentReason::Full });
    assert_eq!(a.try_send(unanswered(Act::Succeed)), full);
    assert_eq!(a.send(unanswered(Act::Succeed), SECOND).await, full);
    assert_eq!(look(&root, "a").mailbox_depth, 4);
    assert_eq!(a.send(unanswered(Act::Succeed), 10 * SECOND).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn a_waiting_caller_hears_of_a_quarantine_at_once() {
    let (_, _, a, _tree) = solo(&[Act::Fail; 6]).await;
    let began = Instant::now();
    assert!(matches!(ask(&a, Act::Succeed).await, Err(CallError::NotSent { .. })));
    assert!(began.elapsed() < 2 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn jobs_run_side_by_side_up_to_the_limit() {
    let (_, _, a, _tree) = solo(&[]).await;
    let began = Instant::now();
    let job = || ask_job(&a, Act::Take(10 * SECOND));
    tokio::try_join!(job(), job(), job(), job()).unwrap();
    assert_eq!(began.elapsed().as_secs(), 20);
}
