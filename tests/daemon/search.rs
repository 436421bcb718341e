//! SearXNG is not packaged, so this follows its documented JSON.

use std::collections::HashMap;

use axum::extract::Query;
use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::support::{Daemon, serve};

async fn searching(rule: &str) -> Daemon {
    let search = async |Query(query): Query<HashMap<String, String>>| {
        let hosts = [
            "wikipedia.org.example",
            "notwikipedia.org",
            "wikipedia.org@other.example",
            "en.wikipedia.org",
            "WIKIPEDIA.org",
        ];
        let results = hosts
            .map(|host| json!({"url": format!("https://{host}/"), "title": query["q"], "content": "Text."}));
        let status = if query["q"] == "forbidden" || query["format"] != "json" {
            StatusCode::FORBIDDEN
        } else {
            StatusCode::OK
        };
        (status, axum::Json(json!({"results": results})))
    };
    let url = serve(axum::Router::new().route("/search", axum::routing::get(search))).await;
    Daemon::new()
        .await
        .set("TOOLS__WEB_SEARCH__SEARXNG_URL", url)
        .policy(&format!("allowed_tools: [{rule}]"))
        .start()
        .await
}

#[tokio::test]
async fn a_query_stays_text_and_a_403_is_explained() {
    let daemon = searching("web_search").await;
    let found = daemon.call("web_search", json!({"query": "a&format=html #é", "limit": 1})).await;
    let first = json!({
        "title": "a&format=html #é",
        "url": "https://wikipedia.org.example/",
        "snippet": "Text.",
        "domain": "wikipedia.org.example",
    });
    assert_eq!(found["results"], json!([first]));
    assert!(
        daemon
            .call("web_search", json!({"query": "forbidden"}))
            .await
            .as_str()
            .unwrap()
            .contains("search.formats")
    );
}

#[tokio::test]
async fn the_allowlist_filters_before_the_limit_and_counts_only_true_subdomains() {
    let daemon = searching("{tool: web_search, input: {domain_allowlist: [Wikipedia.org]}}").await;
    let found = daemon.call("web_search", json!({"query": "q", "limit": 2})).await;
    let domains: Value =
        found["results"].as_array().unwrap().iter().map(|result| result["domain"].clone()).collect();
    assert_eq!(domains, json!(["en.wikipedia.org", "wikipedia.org"]));
}

#[tokio::test]
async fn answers_and_infoboxes_are_passed_on() {
    let found = json!({
        "results": [],
        "answers": ["42", {"answer": "3 km"}],
        "infoboxes": [{"infobox": "Oslo", "content": "A city.", "id": "https://example.org/oslo"}],
    });
    let url = serve(axum::Router::new().fallback(move || async move { axum::Json(found) })).await;
    let daemon = Daemon::new()
        .await
        .set("TOOLS__WEB_SEARCH__SEARXNG_URL", url)
        .policy("allowed_tools: [web_search]")
        .start()
        .await;
    let found = daemon.call("web_search", json!({"query": "q"})).await;
    let texts: Vec<_> = found["answers"].as_array().unwrap().iter().map(|answer| &answer["text"]).collect();
    assert_eq!(texts, ["42", "3 km", "Oslo: A city."]);
}
