//! The search form of the activity and of the audit log.

use caesar_gate::HouseTimeZone;
use caesar_store::{Query, Reader, SearchPage};
use caesar_types::{AuditId, to_json};
use maud::{Markup, html};
use serde::Deserialize;

use super::components::{empty_state, page_url};
use super::display_names::{DisplayNames, SearchWords};
use crate::http::error::ApiError;

/// A name that fits more things than this is too vague to search for.
const MAX_IDS_FOR_A_NAME: usize = 20;
const MAX_TEXT_BYTES: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct AuditFilter {
    #[serde(rename = "type")]
    pub(super) event_type: String,
    #[serde(rename = "decision")]
    pub(super) decision_id: String,
    device: String,
    word: String,
    caller: String,
    /// A day in the house's time zone.
    date: String,
    /// Only rows older than this one, for the next page.
    pub(super) before: Option<AuditId>,
    /// The row after which the stream of new rows begins.
    pub(super) after: Option<AuditId>,
}

impl AuditFilter {
    /// Whether it asks for the newest rows, with no search, so that new ones can be added as they come.
    pub(super) fn follows_new_rows(&self) -> bool {
        self.before.is_none()
            && [&self.device, &self.word, &self.caller, &self.date].iter().all(|text| text.trim().is_empty())
    }

    /// By type and decision only.
    pub(super) fn query(&self, limit: u32) -> Query {
        let event_types = non_empty(&self.event_type).into_iter().map(Into::into).collect();
        let decision_id = non_empty(&self.decision_id).map(Into::into);
        Query { before: self.before, event_types, decision_id, limit, ..Query::default() }
    }

    /// Runs `query`, narrowed by the device, word, caller and date.
    pub(super) async fn search(
        &self,
        reader: &Reader,
        names: &DisplayNames,
        mut query: Query,
    ) -> Result<SearchPage, ApiError> {
        if [&self.device, &self.word, &self.caller].iter().any(|text| text.len() > MAX_TEXT_BYTES) {
            return Err(ApiError::invalid("that is too long to search for"));
        }
        for text in [&self.device, &self.word].into_iter().filter_map(|text| non_empty(text)) {
            let json_escaped = to_json(text).to_string().trim_matches('"').to_owned();
            query.payload_contains.push(
                [json_escaped]
                    .into_iter()
                    .chain(ids_with_matching_name(names, text, text == self.device.trim()).await?)
                    .collect(),
            );
        }
        query
            .payload_contains
            .extend(non_empty(&self.caller).map(|caller| vec![format!("\"caller\":{}", to_json(caller))]));
        if let Some(date) = non_empty(&self.date) {
            let house_tz =
                names.call_describer.home.as_ref().map_or(HouseTimeZone::default(), |home| home.house_tz());
            let (start, end) = (house_tz.parse(date)?, house_tz.parse(&format!("{date}T23:59:59.999999"))?);
            query.lowest_id = Some(reader.first_id_since(start).await?);
            query.before =
                Some(reader.first_id_since(end).await?.min(query.before.unwrap_or(AuditId(i64::MAX))));
        }
        Ok(reader.search(&query).await?)
    }

    pub(super) fn url(&self, page: &str, cursor_name: &str, id: AuditId) -> String {
        let Self { event_type, decision_id: decision, device, word, caller, date, .. } = self;
        let fields = [
            ("type", event_type),
            ("decision", decision),
            ("device", device),
            ("word", word),
            ("caller", caller),
            ("date", date),
        ];
        let id = id.0.to_string();
        page_url(
            page,
            &[&fields.map(|(name, value)| (name, value.as_str()))[..], &[(cursor_name, id.as_str())]]
                .concat(),
        )
    }

    pub(super) fn form(&self, page: &str, more_fields: Markup) -> Markup {
        html! {
            form.filters action=(page) role="search" {
                label { "Device" input name="device" value=(self.device) placeholder="Name or id"; }
                label { "Word" input name="word" value=(self.word); }
                label { "Caller" input name="caller" value=(self.caller) placeholder="owner" autocapitalize="none"; }
                label { "Date" input name="date" type="date" value=(self.date); }
                (more_fields)
                button { "Search" }
            }
        }
    }

    /// The rows, and the link to older ones. The page's script follows that while `data-searching` is set.
    pub(super) fn results(
        &self,
        page: &str,
        found: &SearchPage,
        limit: u32,
        stream_url: Option<String>,
        rows: Markup,
    ) -> Markup {
        let is_search_unfinished = found.next_before.is_some() && found.rows.len() < limit as usize;
        html! {
            div #rows data-stream=[stream_url] {
                @if found.rows.is_empty() && !is_search_unfinished { (empty_state("Nothing yet", html! { "Widen the search, or wait for something to happen." })) }
                (rows)
            }
            a #older .button hidden[found.next_before.is_none()] data-searching[is_search_unfinished]
                href=(self.url(page, "before", found.next_before.unwrap_or_default())) {
                @if is_search_unfinished { "Searching further back…" } @else { "Older rows" }
            }
        }
    }
}

fn non_empty(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| !text.is_empty())
}

/// The ids of the entities, and of the automations unless `entities_only`, whose names have these words. Rows hold only ids.
async fn ids_with_matching_name(
    names: &DisplayNames,
    text: &str,
    entities_only: bool,
) -> Result<Vec<String>, ApiError> {
    let (words, mut ids) = (SearchWords::new(text), Vec::new());
    if let Some(home) = names.call_describer.home.as_ref().filter(|home| home.is_connected()) {
        let states = home.states().await?.into_iter().filter(|state| words.all_found_in(&[state.name()]));
        ids.extend(states.map(|state| state.entity_id.to_string()));
    }
    if !entities_only {
        let automations = names.call_describer.automations.list().await?.into_iter();
        ids.extend(
            automations
                .filter(|automation| words.all_found_in(&[automation.alias.as_deref().unwrap_or_default()]))
                .map(|automation| automation.id.to_string()),
        );
    }
    // An id that has the text in it is found by the text.
    ids.retain(|id| !id.contains(&text.to_lowercase()));
    if ids.len() > MAX_IDS_FOR_A_NAME {
        return Err(ApiError::invalid(format!(
            "{} names have “{text}” in them; give more of the name",
            ids.len()
        )));
    }
    Ok(ids)
}
