//! The layout that all pages share.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::FromRef;
use axum::http::Uri;
use axum::response::{Html, IntoResponse, Response};
use caesar_config::Settings;
use caesar_gate::Gate;
use caesar_reloader::{FileKind, RejectedFile, Reloader};
use maud::{DOCTYPE, Markup, html};

use super::assets;
use super::components::{as_sentence, time};
use super::session::LoginSession;
use crate::http::state::AppState;

/// Each page's path under `/dashboard/`, and its label.
const NAV_LINKS: &[(&str, &str)] = &[
    ("", "Overview"),
    ("chat", "Chat"),
    ("approvals", "Approvals"),
    ("activity", "Activity"),
    ("automations", "Automations"),
    ("triggers", "Triggers"),
    ("devices", "Devices"),
    ("goals", "Goals"),
    ("memory", "Memory"),
    ("channels", "Channels"),
    ("workers", "Workers"),
    ("agents", "Agents"),
    ("tokens", "Tokens"),
    ("audit", "Audit log"),
    ("settings", "Settings"),
];
const DEFAULT_REFRESH_INTERVAL: Duration = Duration::from_secs(2);
const MAX_PROBLEMS_SHOWN: usize = 3;

#[derive(Clone)]
pub(super) struct Page {
    title: String,
    /// Never refreshed.
    static_content: Markup,
    refreshed_content: Markup,
    refresh_interval: Duration,
    /// Where a refresh is fetched from, if not from the page's own address.
    refresh_url: Option<String>,
}

impl Page {
    /// A page whose content the browser fetches again every few seconds.
    pub(super) fn auto_refreshing(title: impl Into<String>, refreshed_content: Markup) -> Self {
        Self {
            title: title.into(),
            static_content: html! {},
            refreshed_content,
            refresh_interval: DEFAULT_REFRESH_INTERVAL,
            refresh_url: None,
        }
    }

    /// Only the banners and the count of approvals are refreshed.
    pub(super) fn static_content(title: impl Into<String>, static_content: Markup) -> Self {
        Self { static_content, ..Self::auto_refreshing(title, html! {}).refreshed_from("status".into()) }
    }

    pub(super) fn error_page(why: &str) -> Self {
        Self::static_content("That cannot be shown", html! { p #problem .card { (as_sentence(why)) } })
    }

    pub(super) fn refreshed_every(self, refresh_interval: Duration) -> Self {
        Self { refresh_interval, ..self }
    }

    pub(super) fn refreshed_from(self, url: String) -> Self {
        Self { refresh_url: Some(url), ..self }
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        Extension(self).into_response()
    }
}

/// What is drawn around every page.
#[derive(Clone)]
pub(super) struct Layout {
    pub(super) settings: Arc<Settings>,
    gate: Gate,
    reloader: Reloader,
}

impl FromRef<AppState> for Layout {
    fn from_ref(AppState { handles }: &AppState) -> Self {
        Self {
            settings: handles.settings.clone(),
            gate: handles.gate.clone(),
            reloader: handles.reloader.clone(),
        }
    }
}

impl Layout {
    pub(super) async fn render(&self, session: &LoginSession, uri: &Uri, page: Page) -> Html<String> {
        let pending_approvals = self.gate.approvals().await.map_or(0, |approvals| approvals.len());
        let current_path = match uri.path().trim_start_matches("/dashboard/") {
            "automation" | "dry-run" | "backtest" => "automations",
            path => path,
        };
        let body = html! {
            body {
                header {
                    a.skip href="#main" { "Skip to the page" }
                    a.brand href="./" { img src=(assets::url("icon.svg")) alt="" width="28" height="28"; "CAESAR" }
                    div #waiting data-refreshed {
                        @if pending_approvals > 0 { a.count href="approvals" { (pending_approvals) " to approve" } }
                    }
                    button.menu popovertarget="menu" { "Menu" }
                    nav #menu popover aria-label="Pages" {
                        @for &(path, name) in NAV_LINKS {
                            a href={ "./" (path) } aria-current=[(path == current_path).then_some("page")] { (name) }
                        }
                        @if !session.is_through_ingress() {
                            form method="post" action="logout" { button.quiet { "Log out" } }
                        }
                    }
                }
                main #main {
                    div #stale role="alert" {}
                    h1 { (page.title) }
                    div #banners data-refreshed {
                        @for file in self.reloader.rejected_files() { (rejected_file_banner(&file)) }
                    }
                    (page.static_content)
                    div #live data-refreshed data-source=[page.refresh_url] data-every-ms=(page.refresh_interval.as_millis())
                        data-csrf-token=(session.csrf_token.expose()) data-version=(uuid::Uuid::new_v4().simple()) {
                        (page.refreshed_content)
                    }
                    div #notices role="status" {}
                }
            }
        };
        document(&page.title, body)
    }
}

fn rejected_file_banner(RejectedFile { kind, problems, accepted_at }: &RejectedFile) -> Markup {
    html! {
        div.banner.bad {
            @for problem in problems.iter().take(MAX_PROBLEMS_SHOWN) { p { (problem) } }
            @if problems.len() > MAX_PROBLEMS_SHOWN {
                p { (problems.len() - MAX_PROBLEMS_SHOWN) " more are shown by " code { "caesar check" } "." }
            }
            p { strong {
                @match (kind, accepted_at) {
                    (FileKind::Policy | FileKind::Agents, Some(at)) => { "The version that was loaded at " (time((*at).into())) " stays in force." }
                    (_, Some(at)) => { "For what is rejected, the last valid version stays in force. All was valid at " (time((*at).into())) "." }
                    (_, None) => "What is rejected is not in force, unless it has been valid since CAESAR started.",
                }
            } }
        }
    }
}

pub(super) fn document(title: &str, body: Markup) -> Html<String> {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · CAESAR" }
                link rel="icon" href=(assets::url("icon.svg"));
                link rel="stylesheet" href=(assets::url("style.css"));
                script defer src=(assets::url("idiomorph.min.js")) {}
                script defer src=(assets::url("app.js")) {}
            }
            (body)
        }
    };
    Html(document.into_string())
}
