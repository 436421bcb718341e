//! A calendar server that wants Digest authentication, which Radicale does not offer.

use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::IntoResponse;
use serde_json::json;

use crate::support::{Daemon, serve};

const CHALLENGE: &str = r#"Digest realm="home", qop="auth", algorithm=SHA-256, nonce="n0nce""#;
const ANSWER: &str = "<multistatus><response><href>/</href><resourcetype><calendar/></resourcetype>\
    <displayname>Family</displayname><calendar-data>BEGIN:VCALENDAR\nBEGIN:VEVENT\nSUMMARY:Bins\n\
    DTSTART;VALUE=DATE:20300410\nEND:VEVENT\nEND:VCALENDAR</calendar-data></response></multistatus>";

/// Checks the header as RFC 7616 says, for the user `me` with the password `right`.
fn is_authorised(method: &Method, uri: &Uri, header: &str) -> Option<bool> {
    let field = |name: &str| {
        let mut fields =
            header.strip_prefix("Digest ")?.split(',').filter_map(|field| field.trim().split_once('='));
        Some(fields.find(|(key, _)| *key == name)?.1.trim_matches('"'))
    };
    let hash = |text: String| {
        data_encoding::HEXLOWER.encode(ring::digest::digest(&ring::digest::SHA256, text.as_bytes()).as_ref())
    };
    let (user, request) = (hash("me:home:right".into()), hash(format!("{method}:{uri}")));
    Some(
        field("response")?
            == hash(format!("{user}:n0nce:{}:{}:auth:{request}", field("nc")?, field("cnonce")?)),
    )
}

#[tokio::test]
async fn a_digest_challenge_is_answered() {
    let answer = async |method: Method, uri: Uri, headers: HeaderMap| match is_authorised(
        &method,
        &uri,
        headers["authorization"].to_str().unwrap(),
    ) {
        Some(true) => (StatusCode::MULTI_STATUS, ANSWER).into_response(),
        _ => (StatusCode::UNAUTHORIZED, [("www-authenticate", CHALLENGE)]).into_response(),
    };
    let url = serve(axum::Router::new().fallback(answer)).await;
    for (password, expected) in [("right", "Bins"), ("wrong", "__PASSWORD")] {
        let daemon = Daemon::new()
            .await
            .policy("allowed_tools: [calendar_read]")
            .set("TOOLS__CALENDAR__CALDAV_URL", &url);
        let daemon = daemon
            .set("TOOLS__CALENDAR__USERNAME", "me")
            .set("TOOLS__CALENDAR__PASSWORD", password)
            .start()
            .await;
        let found =
            daemon.call("calendar_read", json!({"from": "2030-04-10", "to": "2030-04-10"})).await.to_string();
        assert!(found.contains(expected), "{found}");
    }
}
