//! No row or item is left out without a way to it, and figures agree.

use serde_json::json;

use super::daemon;
use crate::browser::{Browser, ENTER};
use crate::support::Step;

#[tokio::test]
async fn after_a_burst_every_row_is_shown_or_behind_the_link_below() {
    let daemon = daemon().await.start().await;
    let browser = Browser::logged_in(&daemon, "audit?type=memory").await;
    assert_eq!(
        browser.evaluate("location.search").await,
        "?type=memory",
        "a deep link opens after the login"
    );
    browser.sees("#link", "live").await;
    for number in 0..560 {
        daemon.post("/v1/facts", json!({"key": "burst", "value": format!("<{number}>")})).await;
    }
    browser.sees("#rows", "<559>").await;
    let shown =
        "[...document.querySelectorAll('#rows .one-line')].map(row => Number(row.textContent.match(/\\d+/)))";
    let newer = browser.evaluate(shown).await;
    browser.keys("#older", ENTER).await;
    browser.sees("#rows", "<0>").await;
    let all = [newer, browser.evaluate(shown).await].map(|rows| rows.as_array().unwrap().clone()).concat();
    assert_eq!(all, (0..560).rev().collect::<Vec<_>>());
}

#[tokio::test]
async fn a_search_goes_on_by_itself_to_the_start_of_a_long_log() {
    let daemon = daemon().await.start().await;
    daemon.chat("a needle").await;
    let hay = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200000)
        INSERT INTO audit_log (ts, event_type, payload) SELECT datetime('now'), 'hay', '{}' FROM n";
    daemon.sql(hay).await;
    let browser = Browser::logged_in(&daemon, "audit?word=needle").await;
    browser.sees("#rows", "a needle").await;
    browser.until("document.querySelector('#older[hidden]')").await;
}

#[tokio::test]
async fn a_list_of_more_than_30_has_a_way_to_the_rest() {
    let daemon = daemon().await.start().await;
    for number in 10..42 {
        daemon.post("/v1/facts", json!({"key": format!("fact {number}"), "value": "x"})).await;
        daemon.post("/v1/chat", json!({"messages": [{"role": "user", "content": format!("chat {number}")}], "session_id": number.to_string()})).await;
        daemon
            .post(
                "/v1/goals",
                json!({"goal": format!("goal {number}"), "plugin": "gridworld", "max_attempts": 1}),
            )
            .await;
    }
    let browser = Browser::logged_in(&daemon, "").await;
    for (page, list, last) in [
        ("memory", "#facts", "fact 41"),
        ("memory", "#conversations", "chat 10"),
        ("goals", "#live", "goal 10"),
    ] {
        browser.visit(&daemon, page).await;
        browser.keys(&format!("{list} [rel=next]"), ENTER).await;
        browser.sees(list, "Page 2").await;
        browser.sees(list, last).await;
    }
}

#[tokio::test]
async fn a_goals_decision_has_its_tokens_and_the_tokens_page_has_the_budgets_day() {
    // One of these two zones is always on another day than UTC.
    let (zone, hours) =
        if chrono::Timelike::hour(&chrono::Utc::now()) < 11 { ("WEST12", -12) } else { ("EAST-14", 14) };
    let mut daemon = daemon().await.set("LLM__DAILY_TOKEN_BUDGET", 100_000);
    daemon.env.insert("TZ".into(), zone.into());
    let daemon = daemon.start().await;
    daemon
        .post(
            "/v1/goals",
            json!({"goal": daemon.model.cue([Step::say("No.")]), "plugin": "gridworld", "max_attempts": 2}),
        )
        .await;
    let (goal, attempts) =
        (daemon.await_rows("goal.ended", 1).await.remove(0), daemon.rows("goal.attempted").await);
    let tokens: u64 = attempts.iter().map(|attempt| attempt["input_tokens"].as_u64().unwrap()).sum();
    assert!(tokens > 0, "{goal}");

    let browser =
        Browser::logged_in(&daemon, &format!("decision?id={}", goal["decision_id"].as_str().unwrap())).await;
    browser.sees(".tiles", &format!("Tokens in{tokens}")).await;
    browser.visit(&daemon, "tokens").await;
    let day = (chrono::Utc::now() + chrono::TimeDelta::hours(hours)).format("%-d %b").to_string();
    browser.sees(".tiles", &format!("{day}, as the budget counts it")).await;
    browser.sees("td", &day).await;
}
