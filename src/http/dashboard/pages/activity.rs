//! What has happened in the house, in plain words.

use caesar_store::Store;

use super::prelude::*;
use crate::http::dashboard::activity::{ACTIVITY_TYPES, activity_entries};
use crate::http::dashboard::audit_filter::AuditFilter;

const PAGE_SIZE: u32 = 40;

pub(in crate::http::dashboard) async fn page(
    State(store): State<Store>,
    State(names): State<DisplayNames>,
    Query(filter): Query<AuditFilter>,
) -> Result<Page, ApiError> {
    let query = caesar_store::Query {
        before: filter.before,
        ..caesar_store::Query::of_types(&ACTIVITY_TYPES, PAGE_SIZE)
    };
    let found = filter.search(store.reader(), &names, query).await?;
    let activity_entries = activity_entries(store.reader(), &names, &found.rows).await?;
    let body = html! {
        (filter.form("activity", html! {}))
        section.card { (filter.results("activity", &found, PAGE_SIZE, None, activity_entries)) }
    };
    Ok(if filter.follows_new_rows() {
        Page::auto_refreshing("Activity", body)
    } else {
        Page::static_content("Activity", body)
    })
}
