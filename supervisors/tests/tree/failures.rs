use caesar_supervisors::*;
use tokio::time::sleep;

use crate::scripted::*;

#[tokio::test(start_paused = true)]
async fn every_kind_of_crash_is_restarted_and_counted_under_its_cause() {
    for (act, cause) in
        [(Act::Panic, CrashCause::Panic), (Act::Fail, CrashCause::Error), (Act::Hang, CrashCause::Deadline)]
    {
        let (_, root, a, _tree) = solo(&[act]).await;
        assert_eq!(ask(&a, Act::Succeed).await, Ok(()), "{act:?} at start");
        assert!(matches!(ask(&a, act).await, Err(CallError::Unknown { .. })), "{act:?} in the handler");
        assert_eq!(ask(&a, Act::Succeed).await, Ok(()));
        assert_eq!((look(&root, "a").restarts, look(&root, "a").failures[&cause]), (2, 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_that_panics_takes_its_actor_down() {
    let (_, root, a, _tree) = solo(&[]).await;
    assert!(ask_job(&a, Act::Panic).await.is_err());
    settle().await;
    let seen = look(&root, "a");
    assert_eq!((seen.state, seen.restarts), (State::Running, 1));
    assert_eq!(seen.last_error.as_deref(), Some("scripted panic"));
}

#[tokio::test(start_paused = true)]
async fn a_kill_is_a_crash_and_the_dead_state_goes_before_the_next_start() {
    let (stage, root, _, _tree) = solo(&[]).await;
    root.kill("a").unwrap();
    settle().await;
    assert_eq!(stage.lines("a "), ["a starts", "a is dropped", "a starts"]);
    assert_eq!(look(&root, "a").failures[&CrashCause::Killed], 1);
    assert_eq!(stage.count(|kind| matches!(kind, EventKind::Restarted(_))), 1);
}

#[tokio::test(start_paused = true)]
async fn restarts_are_at_once_then_backed_off_then_quarantined_then_tried_again() {
    let (stage, root, a, _tree) = solo(&[Act::Fail; 6]).await;
    sleep(10 * SECOND).await;
    let gaps: Vec<_> = stage.gaps_between_starts().iter().map(|gap| gap.as_millis()).collect();
    let allowed = [0..=0, 75..=101, 150..=201, 300..=401, 600..=801];
    assert!(gaps.len() == 5 && gaps.iter().zip(allowed).all(|(gap, range)| range.contains(gap)), "{gaps:?}");
    assert_eq!((look(&root, "a").state, look(&root, "a").restarts), (State::Quarantined, 5));
    assert_eq!(ask(&a, Act::Succeed).await.unwrap_err().to_string(), "a is quarantined: scripted error");

    sleep(600 * SECOND).await;
    assert_eq!(a.state(), State::Running);
}

#[tokio::test(start_paused = true)]
async fn crashes_further_apart_than_the_window_never_add_up() {
    let (_, root, a, _tree) = solo(&[]).await;
    for _ in 0..20 {
        ask(&a, Act::Fail).await.unwrap_err();
        sleep(20 * SECOND).await;
    }
    assert_eq!((a.state(), look(&root, "a").restarts), (State::Running, 20));
}

#[tokio::test(start_paused = true)]
async fn starts_that_always_time_out_end_in_quarantine() {
    let (_, _, a, _tree) = solo(&[Act::Hang; 6]).await;
    sleep(200 * SECOND).await;
    assert_eq!(a.state(), State::Quarantined);
}

#[tokio::test(start_paused = true)]
async fn the_operator_lifts_a_quarantine() {
    let (_, root, a, _tree) = solo(&[Act::Fail; 6]).await;
    sleep(10 * SECOND).await;
    root.restart("a").unwrap();
    settle().await;
    assert_eq!(a.state(), State::Running);
    assert_eq!(root.restart("b"), Err(NoSuchActor("b".into())));
}

#[tokio::test(start_paused = true)]
async fn a_missing_dependency_is_retried_for_ever_and_is_no_crash() {
    let (stage, root, a, _tree) = solo(&[Act::LoseDependency; 100]).await;
    sleep(1000 * SECOND).await;
    assert_eq!(ask(&a, Act::Succeed).await.unwrap_err().to_string(), "a is waiting: the broker is down");
    sleep(3000 * SECOND).await;
    assert_eq!((a.state(), look(&root, "a").restarts), (State::Running, 0));
    assert!(stage.gaps_between_starts().iter().all(|gap| *gap <= 31 * SECOND));
    assert_eq!(stage.count(|kind| matches!(kind, EventKind::Waiting(_))), 1);

    ask(&a, Act::LoseDependency).await.unwrap_err();
    sleep(SECOND).await;
    assert_eq!(a.state(), State::Running, "a steady run starts the backoff afresh");
}

#[tokio::test(start_paused = true)]
async fn bad_settings_park_it_until_a_reload() {
    let (stage, root, a, _tree) = solo(&[Act::RejectSettings]).await;
    sleep(100_000 * SECOND).await;
    assert_eq!((a.state(), stage.lines("starts").len()), (State::Parked, 1));
    root.restart_parked();
    settle().await;
    assert_eq!(a.state(), State::Running);
}
