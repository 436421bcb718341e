//! The frame round every page.

use axum::Extension;
use axum::http::Uri;
use axum::response::{Html, IntoResponse, Response};
use caesar_gate::Gate;
use maud::{DOCTYPE, Markup, html};
use serde_json::json;

use super::assets;
use super::session::{CSRF_HEADER, Session};

const SECTIONS: &[(&str, &str)] = &[
    ("", "Overview"),
    ("/chat", "Chat"),
    ("/approvals", "Approvals"),
    ("/audit", "Audit log"),
    ("/triggers", "Triggers"),
    ("/goals", "Goals"),
    ("/devices", "Devices"),
    ("/workers", "Workers"),
    ("/agents", "Agents"),
    ("/memory", "Memory"),
    ("/tokens", "Tokens"),
    ("/settings", "Settings"),
];
/// Each switch turns off something that the content security policy forbids, or a copy of a page in storage.
const HTMX: &str = r#"{"includeIndicatorStyles":false,"allowEval":false,"allowScriptTags":false,
    "historyEnabled":false,"attributesToSettle":[],"defaultSwapStyle":"none"}"#;

#[derive(Clone)]
pub(super) struct Page {
    title: &'static str,
    /// Stays as it is, so that nothing typed into it is lost.
    fixed: Markup,
    /// Fetched again after each action, and on the timer if there is one.
    live: Option<(Markup, Option<u32>)>,
}

impl Page {
    pub(super) fn new(title: &'static str, fixed: Markup) -> Self {
        Self { title, fixed, live: None }
    }

    pub(super) fn live(self, every_seconds: impl Into<Option<u32>>, live: Markup) -> Self {
        Self { live: Some((live, every_seconds.into())), ..self }
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        Extension(self).into_response()
    }
}

/// The answer to an action that worked: a line to show, and the cue to refresh the page.
pub(super) struct Notice(pub(super) String);

impl IntoResponse for Notice {
    fn into_response(self) -> Response {
        ([("hx-trigger", "changed")], axum::Json(json!({"detail": self.0}))).into_response()
    }
}

pub(super) async fn frame(
    gate: &Gate,
    is_demo: bool,
    session: &Session,
    uri: &Uri,
    page: Page,
) -> Html<String> {
    let waiting = gate.approvals().await.map_or(0, |approvals| approvals.len());
    let here = uri.path().trim_start_matches("/dashboard").trim_end_matches('/');
    let body = html! {
        body hx-headers=(json!({CSRF_HEADER: session.csrf.expose()})) {
            a.skip href="#main" { "Skip to the page" }
            header {
                a.brand href="/dashboard" { img src=(assets::url("icon.svg")) alt="" width="28" height="28"; "CAESAR" }
                nav aria-label="Pages" {
                    @for &(path, name) in SECTIONS {
                        a href={ "/dashboard" (path) } aria-current=[(path == here).then_some("page")] {
                            (name)
                            @if path == "/approvals" { span #waiting .count { @if waiting > 0 { (waiting) } } }
                        }
                    }
                }
                button.quiet hx-post="/dashboard/logout" { "Log out" }
            }
            main #main {
                @if is_demo {
                    p.banner.accent { "A demo: this house is simulated, and nothing is kept." }
                }
                h1 { (page.title) }
                (page.fixed)
                @if let Some((live, every)) = page.live {
                    @let timer = every.map(|seconds| format!(", every {seconds}s")).unwrap_or_default();
                    div hx-get=(uri.path_and_query().map_or("", |path| path.as_str()))
                        hx-trigger={ "changed from:body" (timer) } hx-swap="innerHTML" hx-select="#live"
                        hx-select-oob="#waiting" hx-disinherit="*" hx-sync="this:queue last" data-live {
                        div #live { (live) }
                    }
                }
            }
            div #notice role="status" {}
        }
    };
    document(page.title, body)
}

pub(super) fn document(title: &str, body: Markup) -> Html<String> {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="htmx-config" content=(HTMX);
                title { (title) " · CAESAR" }
                link rel="icon" href=(assets::url("icon.svg"));
                link rel="stylesheet" href=(assets::url("style.css"));
                script defer src=(assets::url("htmx.min.js")) {}
                script defer src=(assets::url("app.js")) {}
            }
            (body)
        }
    };
    Html(document.into_string())
}
