//! The log: a page of it, and new rows as they are written.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use caesar_store::Store;
use caesar_types::AuditId;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use tokio::time::{sleep, timeout};

use super::prelude::*;
use crate::http::dashboard::session::Session;
use crate::http::dashboard::state::Dashboard;
use crate::http::server::Closing;

const ROWS_AT_ONCE: u32 = 100;
/// However fast rows come, a reader costs at most one small query in this time.
const MIN_QUERY_INTERVAL: Duration = Duration::from_millis(100);
const HEARTBEAT: Duration = Duration::from_secs(15);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(in crate::http::dashboard) struct Filter {
    #[serde(rename = "type")]
    event_type: String,
    decision: String,
    before: Option<AuditId>,
    after: Option<AuditId>,
}

impl Filter {
    fn query(&self, limit: u32) -> caesar_store::Query {
        let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        let (event_types, decision_id) =
            (given(&self.event_type).into_iter().collect(), given(&self.decision).map(Into::into));
        caesar_store::Query { after: self.after, before: self.before, event_types, decision_id, limit }
    }

    fn link(&self, page: &str, edge: &str, id: AuditId) -> String {
        link(page, &[("type", &self.event_type), ("decision", &self.decision), (edge, &id.0.to_string())])
    }
}

pub(in crate::http::dashboard) async fn page(
    State(store): State<Store>,
    Extension(dashboard): Extension<Dashboard>,
    Query(filter): Query<Filter>,
) -> Result<Page, ApiError> {
    let (reader, limit) = (store.reader(), dashboard.sessions.settings.history_limit);
    let newest = reader.last_id().await?;
    let before = filter.before.or(Some(AuditId(newest.0 + 1)));
    let rows = reader.rows(&caesar_store::Query { before, ..filter.query(limit) }).await?;
    let types = reader.event_types().await?;
    let families = types.iter().filter_map(|name| name.split('.').next());
    let mut choices: BTreeSet<_> =
        families.chain(types.iter().map(String::as_str)).chain([&*filter.event_type]).collect();
    choices.remove("");
    let body = html! {
        form.filters action="/dashboard/audit" {
            select name="type" aria-label="Event type" {
                option value="" { "Every type" }
                @for choice in choices { option selected[choice == filter.event_type] { (choice) } }
            }
            input name="decision" value=(filter.decision) placeholder="Decision id" aria-label="Decision id";
            button { "Filter" }
        }
        section.card {
            h2 { "Newest first" @if filter.before.is_none() { span #link .badge.plain { "connecting" } } }
            div #rows data-stream=[filter.before.is_none().then(|| filter.link("audit/stream", "after", newest))] {
                @if rows.is_empty() {
                    (empty("No rows yet", html! { "Widen the filter, or wait: new rows appear here by themselves." }))
                }
                @for row in rows.iter().rev() { (log_row(row)) }
            }
            @if let Some(oldest) = rows.first().filter(|_| rows.len() == limit as usize) {
                p { a href=(filter.link("audit", "before", oldest.id)) { "Older rows" } }
            }
        }
    };
    Ok(Page::new("Audit log", body))
}

/// The feed only wakes a reader, which then reads by its own cursor. So a slow one misses nothing,
/// and nothing is queued for it.
pub(in crate::http::dashboard) async fn stream(
    State(store): State<Store>,
    Extension(dashboard): Extension<Dashboard>,
    (Extension(session), Extension(Closing(closing))): (Extension<Session>, Extension<Closing>),
    Query(filter): Query<Filter>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ApiError> {
    let too_many = |_| ApiError::new(StatusCode::TOO_MANY_REQUESTS, "too many pages are following the log");
    let permit = dashboard.log_readers.clone().try_acquire_owned().map_err(too_many)?;
    let resumed = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok()).map(AuditId);
    let after = resumed.or(filter.after).unwrap_or(store.reader().last_id().await?);
    let query = caesar_store::Query { after: Some(after), ..filter.query(ROWS_AT_ONCE) };
    let batches = stream::unfold(
        (store.feed(), store, dashboard, session, query, permit),
        async |(mut feed, store, dashboard, session, mut query, permit)| {
            sleep(MIN_QUERY_INTERVAL).await;
            dashboard.sessions.is_live(&session).await.ok().filter(|&is_live| is_live)?;
            feed = feed.resubscribe();
            let rows = store.reader().rows(&query).await.ok()?;
            query.after = rows.last().map(|row| row.id).or(query.after);
            let event = |row: &caesar_store::Row| {
                Event::default().id(row.id.0.to_string()).data(log_row(row).into_string())
            };
            let mut events: Vec<_> = rows.iter().map(event).collect();
            if events.is_empty() {
                let wanted = async { while feed.recv().await.is_ok_and(|row| !query.admits(&row)) {} };
                events.extend(timeout(HEARTBEAT, wanted).await.err().map(|_| Event::default().comment("")));
            }
            Some((stream::iter(events), (feed, store, dashboard, session, query, permit)))
        },
    );
    let events = stream::iter([Event::default().retry(Duration::from_secs(1))]).chain(batches.flatten());
    let events = events.map(Ok::<_, Infallible>).take_until(closing.cancelled_owned());
    Ok(([("x-accel-buffering", "no")], Sse::new(events)))
}
