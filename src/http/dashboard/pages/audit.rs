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

use tokio::time::{sleep, timeout};

use super::prelude::*;
use crate::http::dashboard::audit_filter::AuditFilter;
use crate::http::dashboard::session::LoginSession;
use crate::http::dashboard::state::DashboardState;
use crate::http::server::ServerStopping;

const BATCH_SIZE: u32 = 100;
/// However fast rows come, a reader costs at most one small query in this time.
const MIN_QUERY_INTERVAL: Duration = Duration::from_millis(100);
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);

pub(in crate::http::dashboard) async fn page(
    State(store): State<Store>,
    State(names): State<DisplayNames>,
    Extension(dashboard): Extension<DashboardState>,
    Query(filter): Query<AuditFilter>,
) -> Result<Page, ApiError> {
    let (reader, limit) = (store.reader(), dashboard.sessions.settings.audit_page_size);
    let newest_id = reader.last_id().await?;
    let before = filter.before.or(Some(AuditId(newest_id.0 + 1)));
    let found = filter.search(reader, &names, caesar_store::Query { before, ..filter.query(limit) }).await?;
    let types = reader.event_types().await?;
    let type_prefixes = types.iter().filter_map(|name| name.split('.').next());
    let mut choices: BTreeSet<_> =
        type_prefixes.chain(types.iter().map(String::as_str)).chain([&*filter.event_type]).collect();
    choices.remove("");
    let stream_url =
        if filter.follows_new_rows() { Some(filter.url("audit/stream", "after", newest_id)) } else { None };
    let body = html! {
        (filter.form("audit", html! {
            label {
                "Type"
                select name="type" {
                    option value="" { "Every type" }
                    @for choice in choices { option selected[choice == filter.event_type] { (choice) } }
                }
            }
            label { "Decision" input name="decision" value=(filter.decision_id); }
        }))
        section.card {
            h2 { "Newest first" @if filter.follows_new_rows() { span #link .badge.plain { "connecting" } } }
            (filter.results("audit", &found, limit, stream_url, html! { @for row in &found.rows { (audit_row_details(&names, row)) } }))
        }
    };
    Ok(Page::static_content("Audit log", body))
}

/// Streams new rows as server-sent events. `Store::subscribe_rows` only wakes the stream, which then queries the rows
/// after the last that it sent. So a slow client misses nothing, and nothing is queued for it.
pub(in crate::http::dashboard) async fn stream(
    (State(store), State(names)): (State<Store>, State<DisplayNames>),
    Extension(dashboard): Extension<DashboardState>,
    (Extension(session), Extension(ServerStopping(stopping))): (
        Extension<LoginSession>,
        Extension<ServerStopping>,
    ),
    Query(filter): Query<AuditFilter>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ApiError> {
    let too_many = |_| ApiError::new(StatusCode::TOO_MANY_REQUESTS, "too many pages are following the log");
    let stream_slot = dashboard.audit_stream_slots.clone().try_acquire_owned().map_err(too_many)?;
    let resume_after =
        headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok()).map(AuditId);
    let after = resume_after.or(filter.after).unwrap_or(store.reader().last_id().await?);
    let query = caesar_store::Query { after: Some(after), ..filter.query(BATCH_SIZE) };
    let batches = stream::unfold(
        (store.subscribe_rows(), store, names, dashboard, session, query, stream_slot),
        async |(mut row_subscription, store, names, dashboard, session, mut query, stream_slot)| {
            sleep(MIN_QUERY_INTERVAL).await;
            if !dashboard.sessions.is_valid(&session).await.ok()? {
                return None;
            }
            row_subscription = row_subscription.resubscribe();
            let rows = store.reader().rows(&query).await.ok()?;
            query.after = rows.last().map(|row| row.id).or(query.after);
            let event = |row: &caesar_store::AuditRow| {
                Event::default().id(row.id.0.to_string()).data(audit_row_details(&names, row).into_string())
            };
            let mut events: Vec<_> = rows.iter().map(event).collect();
            if events.is_empty() {
                let next_match =
                    async { while row_subscription.recv().await.is_ok_and(|row| !query.matches(&row)) {} };
                if timeout(KEEP_ALIVE_INTERVAL, next_match).await.is_err() {
                    events.push(Event::default().comment(""));
                }
            }
            Some((
                stream::iter(events),
                (row_subscription, store, names, dashboard, session, query, stream_slot),
            ))
        },
    );
    let events = stream::iter([Event::default().retry(Duration::from_secs(1))]).chain(batches.flatten());
    let events = events.map(Ok::<_, Infallible>).take_until(stopping.cancelled_owned());
    Ok(([("x-accel-buffering", "no")], Sse::new(events)))
}
