//! The fault campaign: random faults under mixed load, judged by what the far side received.
//! `docs/testing.md` has its variables.

mod faults;
mod load;
mod stage;
mod stderr_pipe;
mod verdict;

use std::time::{Duration, Instant};

use self::faults::{Fault, Saboteur};
use self::load::Load;
use self::stage::Stage;

fn number(name: &str, default: u64) -> u64 {
    std::env::var(format!("CAMPAIGN_{name}")).map_or(default, |text| text.parse().unwrap())
}

/// Each kind comes at least once, and a fifth of them are `kill -9`.
fn plan(count: usize, random: &mut fastrand::Rng) -> Vec<Fault> {
    let mut plan = [&Fault::ALL[..], &vec![Fault::KillDaemon; count / 5]].concat();
    plan.resize_with(count.max(plan.len()), || Fault::pick(random));
    random.shuffle(&mut plan);
    plan
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_fault_loses_accepted_work_or_repeats_an_action() {
    let mut random = fastrand::Rng::with_seed(number("SEED", 1));
    let (plan, stage) = (plan(number("FAULTS", 40) as usize, &mut random), Stage::set().await);
    let (load, mut saboteur) = (Load::start(&stage, random.fork()), Saboteur::new(stage, random.fork()));
    for fault in plan {
        saboteur.inflict(fault).await;
    }
    verdict::judge(&saboteur.finish().await, load.stop().await).await;
}

/// The same faults but for `kill -9`, so that one process has to live with them all.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_soak_ends_with_the_resources_that_it_began_with() {
    let mut random = fastrand::Rng::with_seed(number("SEED", 1));
    let (length, stage) = (Duration::from_secs(number("SOAK_SECONDS", 20)), Stage::set().await);
    let warm_up = Load::start(&stage, random.fork());
    tokio::time::sleep((length / 30).max(Duration::from_secs(5))).await;
    let promises = warm_up.stop().await;
    let before = verdict::Resources::at_rest(&stage).await;

    let (began, load, mut saboteur) =
        (Instant::now(), Load::start(&stage, random.fork()), Saboteur::new(stage, random.fork()));
    let mut heap_kib = Vec::new();
    for tenth in 1..=10 {
        while began.elapsed() < length * tenth / 10 {
            let fault =
                std::iter::repeat_with(|| Fault::pick(&mut random)).find(|fault| !fault.ends_the_process());
            saboteur.inflict(fault.unwrap()).await;
        }
        heap_kib.push(verdict::Resources::now(&saboteur.stage).heap_kib);
    }
    println!("the heap after each tenth of the soak, in KiB: {heap_kib:?}");
    let promises = promises.merged(load.stop().await);
    let stage = saboteur.finish().await;
    before.await_return(&stage).await;
    verdict::judge(&stage, promises).await;
}
