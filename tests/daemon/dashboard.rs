use reqwest::Method;
use serde_json::json;

use crate::support::{
    DASHBOARD_TOKEN, Daemon, House, PAGES, Step, Visitor, form, read_until, request, until,
};

async fn daemon() -> Daemon {
    Daemon::new().await.set("DASHBOARD__TOKEN", DASHBOARD_TOKEN).policy("allowed_tools: [calculator]")
}

#[tokio::test]
async fn every_route_but_the_login_needs_a_session_and_every_change_its_proof() {
    let daemon = daemon().await.start().await;
    let (visitor, other) = (daemon.log_in().await, daemon.log_in().await);
    let guarded =
        include_str!("../../src/http/dashboard/mod.rs").split("middleware::require_session").next().unwrap();
    let routes = guarded.rsplit("Router::new()").next().unwrap().split("\"/dashboard/").skip(1);
    let pages: Vec<_> = routes.map(|route| route.split('"').next().unwrap()).collect();
    assert!(pages.len() > 20);
    let forged = Visitor { cookie: visitor.cookie.replacen(".1", ".9", 1), ..visitor.clone() };
    for page in pages {
        for stranger in [&Visitor::default(), &forged] {
            assert_eq!(daemon.visit(stranger, page).await.status, 303, "{page}");
            assert_eq!(daemon.submit(stranger, page, &[]).await.status, 401, "{page}");
        }
        for csrf in [String::new(), other.csrf.clone()] {
            assert_eq!(
                daemon.submit(&Visitor { csrf, ..visitor.clone() }, page, &[]).await.status,
                403,
                "{page}"
            );
        }
        let from_elsewhere =
            daemon.browse(&visitor, Method::POST, page).header("origin", "http://127.0.0.1:1");
        assert_eq!(request(from_elsewhere).await.status, 403, "{page}");
    }
}

#[tokio::test]
async fn a_session_outlives_a_restart_but_not_its_time_a_logout_or_the_token() {
    let daemon = daemon().await.start().await;
    let (staying, leaving) = (daemon.log_in().await, daemon.log_in().await);
    assert_eq!(daemon.submit(&leaving, "logout", &[]).await.status, 200);
    let daemon = daemon.set("DASHBOARD__COOKIE_MAX_AGE_SECONDS", 3).crash_and_start().await;
    assert_eq!(
        [daemon.visit(&staying, "").await.status, daemon.visit(&leaving, "").await.status],
        [200, 303]
    );
    let brief = daemon.log_in().await;
    until("it expires", async || (daemon.visit(&brief, "").await.status == 303).then_some(())).await;
    let daemon = daemon.set("DASHBOARD__TOKEN", "another").crash_and_start().await;
    assert_eq!(daemon.visit(&staying, "").await.status, 303);
}

#[tokio::test]
async fn guessing_is_throttled() {
    let daemon = daemon().await.start().await;
    let mut statuses = Vec::new();
    for token in ["a", "b", "c", "d", "e", DASHBOARD_TOKEN] {
        statuses.push(
            request(form(daemon.http(Method::POST, "/dashboard/login"), &[("token", token)])).await.status,
        );
    }
    assert_eq!(statuses, [401, 401, 401, 401, 401, 429]);
}

#[tokio::test]
async fn markup_from_anyone_stays_text_on_every_page() {
    const MARKUP: &str = "\"'></textarea><img src=x>";
    let house = House::start().await;
    house.put(&format!("sensor.{MARKUP}"), MARKUP);
    let daemon =
        daemon().await.at(&house).policy("allowed_tools: [{tool: calculator, require_confirm: true}]");
    daemon.write("plugins/<img src=x>/plugin.toml", "");
    let daemon = daemon.agents(&json!({"agents": {"a": {"description": MARKUP}}}).to_string());
    let automation = json!({"id": "a", "alias": MARKUP, "triggers": [], "actions": {"action": "caesar.notify", "data": {"message": MARKUP}}});
    let daemon = daemon
        .automations(&automation.to_string())
        .triggers(&[&json!({"id": MARKUP}).to_string()])
        .start()
        .await;
    let (visitor, _) = (daemon.log_in().await, daemon.actor("home.link", "running").await);
    let cue = daemon.model.cue([Step::call("calculator", json!({"expression": MARKUP})), Step::say(MARKUP)]);
    let messages = json!([{"role": "user", "content": format!("{cue} {MARKUP}")}]);
    let answer =
        daemon.post("/v1/chat", json!({"messages": messages, "session_id": MARKUP, "model": MARKUP})).await;
    daemon.submit(&visitor, "facts", &[("key", MARKUP), ("value", MARKUP)]).await;
    daemon.submit(&visitor, "settings", &[("prompt", MARKUP)]).await;
    daemon.post("/v1/goals", json!({"goal": MARKUP, "plugin": "gridworld"})).await;
    daemon.await_rows("plugin.load.rejected", 1).await;

    let decision = format!("decision?id={}", answer.json["decision_id"].as_str().unwrap());
    let asked = [
        "automation?id=a".into(),
        "dry-run?id=a".into(),
        "backtest?id=a".into(),
        format!("activity?word={MARKUP}"),
        format!("chat?session={MARKUP}"),
        format!("audit?type={MARKUP}&decision={MARKUP}"),
        decision,
    ];
    for page in PAGES.into_iter().chain(asked.iter().map(String::as_str)) {
        let text = daemon.visit(&visitor, page).await.text;
        assert!(!text.contains("<img src=x"), "{page}");
        assert!(text.contains("&lt;img src=x") || page == "chat", "{page}: {text}");
    }
}

#[tokio::test]
async fn the_prompt_and_the_facts_can_be_set_and_cleared() {
    let daemon = daemon().await.start().await;
    let visitor = daemon.log_in().await;
    let prompt = async || {
        daemon.chat("hello").await;
        daemon.model.requests().last().unwrap()["messages"][0].to_string()
    };
    daemon.submit(&visitor, "settings", &[("prompt", "Speak Latin.")]).await;
    daemon.submit(&visitor, "facts", &[("key", "dog"), ("value", "Rex")]).await;
    assert!(prompt().await.contains("Speak Latin.") && prompt().await.contains("Rex"));
    daemon.submit(&visitor, "settings/clear", &[]).await;
    daemon.submit(&visitor, "facts/delete", &[("id", "dog")]).await;
    assert!(prompt().await.contains("You are CAESAR") && !prompt().await.contains("Rex"));
    assert_eq!(daemon.rows("settings.updated").await.len(), 2);
    assert!(daemon.visit(&visitor, "tokens").await.text.contains("<strong>60</strong>"));
}

#[tokio::test]
async fn the_live_log_filters_resumes_and_waits_for_nobody() {
    let mut daemon = daemon().await.start().await;
    let visitor = daemon.log_in().await;
    let follow = || daemon.browse(&visitor, Method::GET, "audit/stream?type=chat");
    let (mut first, _never_read) = (follow().send().await.unwrap(), follow().send().await.unwrap());
    let cue =
        daemon.model.cue([Step::call("calculator", json!({"expression": "1"})), Step::say("one\r\nid: 0")]);
    let id = daemon.chat(&cue).await.json["audit_log_id"].to_string();
    let seen = read_until(&mut first, "</details>").await;
    assert!(
        seen.contains(&format!("id: {id}\n")) && !seen.contains("tool.called") && !seen.contains("\nid: 0"),
        "{seen}"
    );
    drop(first);

    for number in 0..150 {
        daemon.chat(&format!("turn {number}. {}", "padding ".repeat(500))).await;
    }
    let mut resumed = follow().header("last-event-id", id).send().await.unwrap();
    assert_eq!(read_until(&mut resumed, "turn 149.").await.matches("<details").count(), 150);
    daemon.signal(rustix::process::Signal::TERM);
    assert!(daemon.exited().await.success());
}

#[tokio::test]
async fn an_action_that_one_page_sends_twice_is_done_once() {
    let daemon = daemon().await.triggers(&[&crate::support::hook(
        "sum",
        "actions: [{tool: calculator, input: {expression: '{{ event.x }}'}}]",
    )]);
    let daemon = daemon.start().await;
    let visitor = daemon.log_in().await;
    let fire = async |version: &str, event: &str| {
        let post = daemon.browse(&visitor, Method::POST, "triggers").header("x-page-version", version);
        request(form(post, &[("id", "sum"), ("event", event)])).await.status
    };
    let sum = r#"{"x": "1+1"}"#;
    assert_eq!(
        [fire("1", sum).await, fire("1", sum).await, fire("1", "[").await, fire("2", sum).await],
        [200, 429, 422, 200]
    );
    assert_eq!(daemon.await_rows("tool.called", 2).await[0]["input"]["expression"], "1+1");
}

#[tokio::test]
async fn the_login_leads_only_to_the_dashboards_own_pages() {
    let daemon = daemon().await.start().await;
    for (next, location) in [
        ("audit%3Ftype%3Dchat", "./audit?type=chat"),
        ("//example.com", "./"),
        ("../v1/facts", "./"),
        ("chat%3F%0A", "./"),
    ] {
        let login = form(
            daemon.http(Method::POST, &format!("/dashboard/login?next={next}")),
            &[("token", DASHBOARD_TOKEN)],
        );
        assert_eq!(login.send().await.unwrap().headers()["location"], location);
    }
}

#[tokio::test]
async fn the_log_is_searched_by_device_word_caller_and_date() {
    let house = House::start().await;
    house.put_raw(
        json!({"entity_id": "light.l1", "state": "on", "attributes": {"friendly_name": "Café Lamp"}}),
    );
    let daemon = daemon()
        .await
        .at(&house)
        .policy("allowed_services: [light.turn_on]")
        .callers(&[("kid", "child")])
        .start()
        .await;
    let (visitor, _) = (daemon.log_in().await, daemon.await_rows("ha.subscription.opened", 1).await);
    for (caller, text) in [("kid", "turn on the café lamp"), ("owner", "I am 100% sure")] {
        request(
            daemon
                .by(caller, Method::POST, "/v1/chat")
                .json(&json!({"messages": [{"role": "user", "content": text}]})),
        )
        .await;
    }
    let today = chrono::Local::now().date_naive();
    for (query, has_lamp, has_chat) in [
        ("device=CAFE".to_owned(), true, false),
        ("word=100%25+sure".into(), false, true),
        ("word=1_0".into(), false, false),
        ("caller=kid".into(), true, false),
        (format!("date={today}"), true, true),
        ("date=2020-01-01".into(), false, false),
    ] {
        let page = daemon.visit(&visitor, &format!("activity?{query}")).await.text;
        assert_eq!(
            (page.contains("Café Lamp was already on, asked by kid"), page.contains("owner said")),
            (has_lamp, has_chat),
            "{query}: {page}"
        );
    }
    assert!(daemon.visit(&visitor, "activity?date=soon").await.text.contains("Write a time as"));
    assert!(daemon.visit(&visitor, "devices?q=cafe").await.text.contains("Café Lamp"));
}
