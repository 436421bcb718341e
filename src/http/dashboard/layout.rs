//! The layout that all pages share.

use axum::Extension;
use axum::http::Uri;
use axum::response::{Html, IntoResponse, Response};
use caesar_gate::Gate;
use maud::{DOCTYPE, Markup, html};
use serde_json::json;

use super::assets;
use super::session::{CSRF_HEADER, Session};

/// Each page's path under `/dashboard`, and its label.
const NAV_LINKS: &[(&str, &str)] = &[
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
/// Turns off the htmx features that the content security policy forbids, and its caching of pages.
const HTMX_CONFIG: &str = r#"{"includeIndicatorStyles":false,"allowEval":false,"allowScriptTags":false,
    "historyEnabled":false,"attributesToSettle":[],"defaultSwapStyle":"none"}"#;

#[derive(Clone)]
pub(super) struct Page {
    title: &'static str,
    /// Never refreshed, so that nothing typed into it is lost.
    static_content: Markup,
    /// Fetched again after each action, and also every so many seconds if a number is given.
    live_content: Option<(Markup, Option<u32>)>,
}

impl Page {
    pub(super) fn new(title: &'static str, static_content: Markup) -> Self {
        Self { title, static_content, live_content: None }
    }

    pub(super) fn with_live_content(self, every_seconds: impl Into<Option<u32>>, live: Markup) -> Self {
        Self { live_content: Some((live, every_seconds.into())), ..self }
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        Extension(self).into_response()
    }
}

/// The answer to an action that worked: a line to show, and a header that refreshes the page.
pub(super) struct ActionNotice(pub(super) String);

impl IntoResponse for ActionNotice {
    fn into_response(self) -> Response {
        ([("hx-trigger", "changed")], axum::Json(json!({"detail": self.0}))).into_response()
    }
}

pub(super) async fn render_page(
    gate: &Gate,
    is_demo: bool,
    session: &Session,
    uri: &Uri,
    page: Page,
) -> Html<String> {
    let pending_approvals = gate.approvals().await.map_or(0, |approvals| approvals.len());
    let current_path = uri.path().trim_start_matches("/dashboard").trim_end_matches('/');
    let body = html! {
        body hx-headers=(json!({CSRF_HEADER: session.csrf_token.expose()})) {
            a.skip href="#main" { "Skip to the page" }
            header {
                a.brand href="/dashboard" {
                    img src=(assets::url("icon.svg")) alt="" width="28" height="28";
                    "CAESAR"
                }
                nav aria-label="Pages" {
                    @for &(path, name) in NAV_LINKS {
                        @let current = if path == current_path { Some("page") } else { None };
                        a href={ "/dashboard" (path) } aria-current=[current] {
                            (name)
                            @if path == "/approvals" {
                                span #waiting .count { @if pending_approvals > 0 { (pending_approvals) } }
                            }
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
                (page.static_content)
                @if let Some((live, every)) = page.live_content {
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
                meta name="htmx-config" content=(HTMX_CONFIG);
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
