use serde_json::json;

use super::*;

/// A model's name, its successes, its episodes, and the tokens of each.
type Record = (&'static str, u32, u32, u64);

fn rankings(records: &[Record]) -> Rankings {
    let episodes = records.iter().flat_map(|&(model, successes, count, tokens)| {
        (0..count).map(move |number| {
            let episode = json!({
                "goal_id": "", "plugin": "home", "attempts": [{}],
                "fitness": {"success": u8::from(number < successes)},
                "outcome": if number < successes { "complete" } else { "fail" },
                "strategy": {"model": model}, "cost": {"tokens": tokens},
            });
            Ok(serde_json::from_value(episode).unwrap())
        })
    });
    Rankings::from_episodes(episodes)
}

#[test]
fn a_challenger_must_be_better_on_enough_episodes() {
    let holder = ("old", 90, 100, 1000);
    for (challenger, wins) in [
        (("new", 4, 4, 10), false),
        (("new", 5, 5, 1000), false),
        (("new", 20, 20, 2000), true),
        (("new", 80, 100, 10), false),
        (("new", 9, 10, 950), false),
        (("new", 9, 10, 500), true),
    ] {
        let mut archive = Archive::default();
        rankings(&[holder]).promote(&mut archive, 5);
        rankings(&[holder, challenger]).promote(&mut archive, 5);
        assert_eq!(archive.best_strategies["home"].model.as_deref() == Some("new"), wins, "{challenger:?}");
    }
}

#[test]
fn nothing_that_always_fails_is_promoted_and_its_fitness_is_flat() {
    let (mut rankings, mut archive) = (rankings(&[("a", 0, 9, 1), ("b", 0, 9, 2)]), Archive::default());
    rankings.promote(&mut archive, 5);
    assert!(archive.best_strategies.is_empty() && rankings.environments[0].is_fitness_constant);
}

#[test]
fn only_what_a_strategy_did_itself_counts_for_it_and_a_timeout_counts_against() {
    let marks = ["plain", "held_already", "had_fallback", "unfinished", "rlm", "delegated", "timed_out"];
    let rankings = Rankings::from_episodes(marks.into_iter().map(|mark| {
        let (outcome, error) = if mark == "timed_out" { ("fail", Some("")) } else { ("complete", None) };
        let attempt = json!({"observation": {"error": error}});
        let episode = json!({
            "goal_id": "",
            "plugin": "a",
            "attempts": [attempt],
            "fitness": {},
            "outcome": outcome,
            mark: true,
        });
        Ok(serde_json::from_value(episode).unwrap())
    }));
    assert_eq!(
        (rankings.ignored_episode_count, rankings.environments[0].strategies[0].success_rate),
        (4, 1.0 / 3.0)
    );
}

#[test]
fn a_score_is_averaged_over_the_episodes_that_have_it() {
    let episodes = [json!({}), json!({"met": 1.0}), json!({}), json!({"met": 0.0})].map(|fitness| {
        let episode =
            json!({"goal_id": "", "plugin": "home", "attempts": [{}], "fitness": fitness, "outcome": "fail"});
        serde_json::from_value::<crate::Episode>(episode).unwrap()
    });
    let mut stats = StrategyStats::new(Default::default());
    episodes.iter().for_each(|episode| stats.add(episode));
    assert_eq!(stats.mean_fitness["met"], 0.5);
}
