//! Token use over the last 30 days. A day is the budget's day: that of this machine's time zone.

use std::collections::BTreeMap;
use std::sync::Arc;

use caesar_config::Settings;
use caesar_store::{DailyTokenUsage, Store};
use chrono::{Local, NaiveDate, TimeDelta};

use super::prelude::*;

const DAYS_SHOWN: usize = 30;
/// The stylesheet has this many colours for models. Any further model shares the last.
const MODEL_COLOUR_COUNT: usize = 6;

pub(in crate::http::dashboard) async fn page(
    State(store): State<Store>,
    State(settings): State<Arc<Settings>>,
    page_query: PageQuery,
) -> Result<Page, ApiError> {
    let today = Local::now().date_naive();
    let first_day = today - TimeDelta::days(DAYS_SHOWN as i64 - 1);
    let mut records = store.reader().token_use(first_day).await?;
    records.sort_by_key(|record| std::cmp::Reverse(record.day));
    let format_total_for_last_days = |days| {
        format_thousands(total(records.iter().filter(|record| today - record.day < TimeDelta::days(days))))
    };
    let (rows, page_links) = page_query.pager_for("page").paginate(&records);
    let content = html! {
        div.tiles {
            (stat_tile("Today", &format_total_for_last_days(1), &today.format("%-d %b, as the budget counts it").to_string()))
            (stat_tile("7 days", &format_total_for_last_days(7), ""))
            (stat_tile("30 days", &format_total_for_last_days(30), ""))
            (stat_tile("Daily budget", &settings.llm.daily_token_budget.map_or("None".into(), format_thousands), ""))
        }
        @if records.is_empty() {
            section.card {
                (empty_state("No tokens used", html! { a href="chat" { "Ask the model something" } ". Plain commands need none." }))
            }
        } @else {
            section.card { h2 { "By day and model" } (chart(&records, first_day)) }
            section.card {
                table {
                    tr { th { "Day" } th { "Model and task" } th.number { "In" } th.number { "Out" } }
                    @for record in rows {
                        tr {
                            td { (record.day.format("%-d %b")) } td { span.mono { (record.model) } " " span.dim { (record.task) } }
                            td.number { (format_thousands(record.input_tokens)) } td.number { (format_thousands(record.output_tokens)) }
                        }
                    }
                }
                (page_links)
            }
        }
    };
    Ok(Page::auto_refreshing("Tokens", content))
}

fn total<'a>(records: impl Iterator<Item = &'a DailyTokenUsage>) -> u64 {
    records.map(|record| record.input_tokens + record.output_tokens).sum()
}

/// A bar for each day, with a part for each model.
fn chart(records: &[DailyTokenUsage], first_day: NaiveDate) -> Markup {
    let days: Vec<_> = first_day.iter_days().take(DAYS_SHOWN).collect();
    let mut by_model = BTreeMap::<_, [u64; DAYS_SHOWN]>::new();
    for record in records {
        if let Some(day_index) = days.iter().position(|day| *day == record.day) {
            by_model.entry(&record.model).or_default()[day_index] +=
                record.input_tokens + record.output_tokens;
        }
    }
    let tokens_of_first_models = |day_index: usize, model_count: usize| {
        by_model.values().take(model_count).map(|tokens| tokens[day_index]).sum::<u64>()
    };
    let max_tokens =
        (0..DAYS_SHOWN).map(|day_index| tokens_of_first_models(day_index, by_model.len())).fold(1, u64::max);
    let height = |tokens: u64| 100.0 * tokens as f64 / max_tokens as f64;
    let colour = |model_index: usize| format!("series-{}", model_index.min(MODEL_COLOUR_COUNT - 1));
    html! {
        p.legend { @for (model_index, model) in by_model.keys().enumerate() { span { span.dot.(colour(model_index)) {} (model) } } }
        p.dim { (format_thousands(max_tokens)) }
        svg.chart viewBox={ "0 0 " (10 * DAYS_SHOWN) " 100" } preserveAspectRatio="none" role="img" aria-label="Tokens by day and model" {
            @for (model_index, (model, by_day)) in by_model.iter().enumerate() {
                @for (day_index, &tokens) in by_day.iter().enumerate().filter(|(_, tokens)| **tokens > 0) {
                    rect.(colour(model_index)) x=(10 * day_index + 1) width="8" y=(100.0 - height(tokens_of_first_models(day_index, model_index + 1))) height=(height(tokens)) {
                        title { (days[day_index].format("%-d %b")) ", " (model) ": " (format_thousands(tokens)) }
                    }
                }
            }
        }
        p.axis.dim { @for day_index in [0, DAYS_SHOWN / 2, DAYS_SHOWN - 1] { span { (days[day_index].format("%-d %b")) } } }
    }
}
