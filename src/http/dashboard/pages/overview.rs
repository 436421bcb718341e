//! The supervision tree, live, and what has just happened.

use std::collections::HashMap;
use std::sync::Arc;

use caesar_config::Settings;
use caesar_home::Home;
use caesar_legion::Legion;
use caesar_reloader::Reloader;
use caesar_store::{Reader, Store, StoreError};
use caesar_supervisors::{Snapshot, State as ActorState, Supervisor};
use caesar_types::{Event, EventType};
use chrono::Utc;

use super::prelude::*;
use crate::row_summary::row_summary;

const SPARKLINE_HOURS: usize = 24;
const MAX_RESTARTS_SHOWN: u32 = 500;
const RECENT_EVENT_TYPES: [&str; 7] =
    ["chat", "service", "policy.denied", "approval", "trigger.completed", "trigger.error", "goal.ended"];

pub(in crate::http::dashboard) async fn page(
    State(store): State<Store>,
    State(root): State<Supervisor>,
    State(home): State<Option<Home>>,
    State(settings): State<Arc<Settings>>,
    State(reloader): State<Reloader>,
    State(legion): State<Legion>,
) -> Result<Page, ApiError> {
    let (reader, tree) = (store.reader(), root.snapshot());
    let restarts = restarts_by_hour(reader).await?;
    let recent = reader.rows(&latest_rows_query(&RECENT_EVENT_TYPES, 10)).await?;
    let tokens_today = reader.token_use(Utc::now().date_naive()).await?;
    let running = tree.iter().filter(|actor| actor.state == ActorState::Running).count();
    let default_route = &settings.llm.default;
    let health = if running == tree.len() { "none is down" } else { "see the tree" };
    let live = html! {
        @if let Some(error) = store.fault() { p.banner.bad { (error) } }
        @if reloader.report().has_problems() {
            p.banner.warn { "A file was rejected. " code { "caesar check" } " says why." }
        }
        @if !legion.rejected_plugins().is_empty() {
            p.banner.warn { "A plugin was rejected. " a href="/dashboard/workers" { "See why" } "." }
        }
        div.tiles {
            (stat_tile("Actors running", &format!("{running} of {}", tree.len()), health))
            (stat_tile("Restarts", &with_commas(tree.iter().map(|actor| actor.restarts).sum()),
                "since CAESAR started"))
            @match home.as_ref().map(|home| home.is_connected()) {
                Some(true) => (stat_tile("Home Assistant", "Connected", "states are live")),
                Some(false) => (stat_tile("Home Assistant", "Away", "see home.link")),
                None => (stat_tile("Home Assistant", "Not set up", "set CAESAR_HA__URL")),
            }
            (stat_tile("Tokens today",
                &with_commas(tokens_today.iter().map(|used| used.input + used.output).sum()),
                default_route.model.as_deref().unwrap_or(default_route.provider.name())))
        }
        div.columns {
            section.card {
                h2 { "Supervision tree" span.dim.aside { "restarts in the last 24 hours" } }
                ul.tree {
                    @for root in tree.iter().filter(|actor| actor.parent.is_none()) {
                        (subtree(root, &tree, &restarts))
                    }
                }
            }
            section.card {
                h2 { "Lately" a href="/dashboard/audit" { "The whole log" } }
                @if recent.is_empty() {
                    (empty_state("Nothing yet", html! {
                        a href="/dashboard/chat" { "Say something" } " and it shows here."
                    }))
                }
                @for row in recent.iter().rev() {
                    @let event = row.event();
                    a.news href=(decision_url_of(&event)) {
                        (event_badge(row, &event)) (stored_time(&row.ts)) span.gist { (row_summary(&event)) }
                    }
                }
            }
        }
    };
    Ok(Page::new("Overview", html! {}).with_live_content(1, live))
}

pub(in crate::http::dashboard) async fn restart(
    State(root): State<Supervisor>,
    Form(IdParam { id }): Form<IdParam>,
) -> Result<ActionNotice, ApiError> {
    root.restart(&id)?;
    Ok(ActionNotice(format!("Restarting {id}.")))
}

fn latest_rows_query(event_types: &[&str], limit: u32) -> caesar_store::Query {
    let event_types = event_types.iter().map(|&name| name.to_owned()).collect();
    caesar_store::Query { event_types, limit, ..Default::default() }
}

/// Counts by actor, the current hour first.
type RestartsByHour = HashMap<String, [u32; SPARKLINE_HOURS]>;

async fn restarts_by_hour(reader: &Reader) -> Result<RestartsByHour, StoreError> {
    let mut restarts = RestartsByHour::new();
    for row in
        reader.rows(&caesar_store::Query::of_types(&[EventType::ActorRestarted], MAX_RESTARTS_SHOWN)).await?
    {
        let hours_ago = row.time().and_then(|at| usize::try_from((Utc::now() - at).num_hours()).ok());
        if let Event::ActorRestarted(crash) = row.event()
            && let Some(hour @ ..SPARKLINE_HOURS) = hours_ago
        {
            restarts.entry(crash.actor).or_default()[hour] += 1;
        }
    }
    Ok(restarts)
}

fn subtree(actor: &Snapshot, tree: &[Snapshot], restarts: &RestartsByHour) -> Markup {
    let children: Vec<_> = tree.iter().filter(|child| child.parent.as_ref() == Some(&actor.name)).collect();
    let state = actor.state.to_string();
    html! {
        li {
            div.actor data-actor=(actor.name) {
                span.dot.(color_class(&state)) {}
                span.name { (actor.name) }
                @if actor.restarts > 0 {
                    span.restarts.dim title="Restarts since CAESAR started" { "↻ " (actor.restarts) }
                }
                @if let Some(hours) = restarts.get(&*actor.name) { (sparkline(hours)) }
                (badge(&state))
                @if actor.parent.is_some() {
                    (action_button("actors/restart", &actor.name, "Restart", "quiet"))
                }
            }
            @if let Some(error) = &actor.last_error { p.last-error { (caesar_net::excerpt(error)) } }
            @if !children.is_empty() { ul { @for child in children { (subtree(child, tree, restarts)) } } }
        }
    }
}

fn sparkline(hours: &[u32; SPARKLINE_HOURS]) -> Markup {
    let max_count = hours.iter().copied().fold(3, u32::max);
    html! {
        svg.spark viewBox="0 0 72 16" role="img"
            aria-label={ (hours.iter().sum::<u32>()) " restarts in 24 hours" } {
            @for (slot, &count) in hours.iter().rev().enumerate() {
                @let height = 1 + (15 * count).div_ceil(max_count);
                rect.hot[count > 0] x=(3 * slot) y=(16 - height) width="2" height=(height) {}
            }
        }
    }
}
