//! The supervision tree, live, and what has just happened.

use std::collections::HashMap;
use std::sync::Arc;

use caesar_channels::Channels;
use caesar_config::Settings;
use caesar_legion::Legion;
use caesar_reloader::Reloader;
use caesar_store::{Reader, Store, StoreError};
use caesar_supervisors::{ActorSnapshot, State as ActorState, Supervisor};
use caesar_types::{Event, EventType};
use chrono::{Local, Utc};

use super::prelude::*;
use crate::health::Health;
use crate::http::dashboard::activity::{ACTIVITY_TYPES, activity_entries};
use crate::http::dashboard::last_error_panel::last_error_panel;

const SPARKLINE_HOURS: usize = 24;
const MAX_RESTARTS_SHOWN: u32 = 500;
const RECENT_ROWS: u32 = 12;

pub(in crate::http::dashboard) async fn page(
    State(store): State<Store>,
    State(root): State<Supervisor>,
    State(names): State<DisplayNames>,
    State(settings): State<Arc<Settings>>,
    State(reloader): State<Reloader>,
    State(legion): State<Legion>,
    State(channels): State<Channels>,
) -> Result<Page, ApiError> {
    let (reader, tree) = (store.reader(), root.snapshot());
    let restarts = restarts_by_hour(reader).await?;
    let mut recent = reader.rows(&caesar_store::Query::of_types(&ACTIVITY_TYPES, RECENT_ROWS)).await?;
    recent.reverse();
    let recent_entries = activity_entries(reader, &names, &recent).await?;
    let tokens_today = reader.token_use(Local::now().date_naive()).await?;
    let problems =
        Health::check(&root, &store, &legion, &reloader, &names.call_describer.automations, &channels).causes;
    let running = tree.iter().filter(|actor| actor.state == ActorState::Running).count();
    let default_route = &settings.llm.default;
    let actors_note = if running == tree.len() { "none is down" } else { "see the tree" };
    let content = html! {
        @if settings.is_demo { (demo_suggestions()) }
        @if !problems.is_empty() {
            div #problems .banner.warn { @for problem in &problems { p { (problem.replace('`', "")) } } }
        }
        div.tiles {
            (stat_tile("Actors running", &format!("{running} of {}", tree.len()), actors_note))
            (stat_tile("Restarts", &format_thousands(tree.iter().map(|actor| actor.restarts).sum()),
                "since CAESAR started"))
            @match names.call_describer.home.as_ref().map(|home| home.is_connected()) {
                Some(true) => (stat_tile("Home Assistant", "Connected", "states are live")),
                Some(false) => (stat_tile("Home Assistant", "Away", "see home.link")),
                None => (stat_tile("Home Assistant", "Not set up", "set CAESAR_HA__URL")),
            }
            (stat_tile("Tokens today",
                &format_thousands(tokens_today.iter().map(|used| used.input_tokens + used.output_tokens).sum()),
                default_route.model.as_deref().unwrap_or(default_route.provider.name())))
        }
        div.columns {
            section #lately .card {
                h2 { "Lately" a href="activity" { "All activity" } }
                @if recent.is_empty() {
                    (empty_state("Nothing yet", html! { a href="chat" { "Say something" } " and it shows here." }))
                }
                (recent_entries)
            }
            section #tree .card {
                h2 { "Supervision tree" span.dim.aside { "restarts in the last 24 hours" } }
                ul.tree {
                    @for root in tree.iter().filter(|actor| actor.parent.is_none()) { (subtree(root, &tree, &restarts)) }
                }
            }
        }
    };
    Ok(Page::auto_refreshing("Overview", content))
}

fn demo_suggestions() -> Markup {
    html! {
        section #demo .card {
            h2 { "A demo: this house is simulated, and nothing is kept. Try these:" }
            ol {
                li { p { a href="approvals" { "Approve the door" } ". An automation then lights the hall for half a minute, and locks up." } }
                li { p { "Watch it wait, and see the path that it took, under " a href="automations" { "Automations" } "." } }
                li { p { a href="chat" { "Say" } " “set the bedside lamp to 30%”. Plain commands need no model." } }
                li { p { "Watch " code { "legion.flaky" } " in the tree. It keeps crashing, and nothing else notices." } }
            }
        }
    }
}

pub(in crate::http::dashboard) async fn restart(
    State(root): State<Supervisor>,
    Form(IdParam { id }): Form<IdParam>,
) -> Result<ActionFeedback, ApiError> {
    root.restart(&id)?;
    Ok(ActionFeedback::good(format!("Restarting {id}.")))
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

fn subtree(actor: &ActorSnapshot, tree: &[ActorSnapshot], restarts: &RestartsByHour) -> Markup {
    let children: Vec<_> = tree.iter().filter(|child| child.parent.as_ref() == Some(&actor.name)).collect();
    html! {
        li id=(element_id(&actor.name)) {
            div.actor data-actor=(actor.name) {
                span.dot.(StatusColour::from(actor.state)) {}
                span.name { (actor.name) }
                @if actor.restarts > 0 {
                    span.restarts.dim title="Restarts since CAESAR started" { "↻ " (actor.restarts) }
                }
                @if let Some(hourly_restarts) = restarts.get(&*actor.name) { (sparkline(hourly_restarts)) }
                (badge(actor.state, actor.state.to_string()))
                @if actor.parent.is_some() {
                    (ActionButton::new("actors/restart", "Restart", &actor.name, &actor.name).quiet())
                }
            }
            (last_error_panel(actor))
            @if !children.is_empty() { ul { @for child in children { (subtree(child, tree, restarts)) } } }
        }
    }
}

fn sparkline(hourly_restarts: &[u32; SPARKLINE_HOURS]) -> Markup {
    let max_count = hourly_restarts.iter().copied().fold(3, u32::max);
    html! {
        svg.spark viewBox="0 0 72 16" role="img"
            aria-label={ (hourly_restarts.iter().sum::<u32>()) " restarts in 24 hours" } {
            @for (bar_index, &count) in hourly_restarts.iter().rev().enumerate() {
                @let height = 1 + (15 * count).div_ceil(max_count);
                rect.hot[count > 0] x=(3 * bar_index) y=(16 - height) width="2" height=(height) {}
            }
        }
    }
}
