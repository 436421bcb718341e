//! Token use over the last 30 days.

use std::collections::BTreeMap;
use std::sync::Arc;

use caesar_config::Settings;
use caesar_store::{Store, TokenUse};
use chrono::{NaiveDate, TimeDelta, Utc};

use super::prelude::*;

const DAYS: usize = 30;

pub(in crate::http::dashboard) async fn page(
    State(store): State<Store>,
    State(settings): State<Arc<Settings>>,
) -> Result<Page, ApiError> {
    let today = Utc::now().date_naive();
    let first_day = today - TimeDelta::days(DAYS as i64 - 1);
    let records = store.reader().token_use(first_day).await?;
    let days: Vec<_> = first_day
        .iter_days()
        .take(DAYS)
        .map(|day| (day, input_and_output_totals(records.iter().filter(|record| record.day == day))))
        .collect();
    let mut by_task_and_model = BTreeMap::<_, Vec<_>>::new();
    for record in &records {
        by_task_and_model.entry((&record.task, &record.model)).or_default().push(record);
    }
    let total_for_last_days = |days: i64| {
        let (input, output) = input_and_output_totals(
            records.iter().filter(|record| today - record.day < TimeDelta::days(days)),
        );
        with_commas(input + output)
    };
    let budget = settings.llm.daily_token_budget;
    let live = html! {
        div.tiles {
            (stat_tile("Today", &total_for_last_days(1), "days are in UTC"))
            (stat_tile("7 days", &total_for_last_days(7), ""))
            (stat_tile("30 days", &total_for_last_days(30), ""))
            (stat_tile("Daily budget", &budget.map_or("None".into(), with_commas), ""))
        }
        @if records.is_empty() {
            section.card {
                (empty_state("No tokens used", html! {
                    a href="/dashboard/chat" { "Ask the model something" } ". Plain commands need none."
                }))
            }
        } @else {
            section.card {
                h2 { "By day" span { span.badge.accent { "in" } " " span.badge.warn { "out" } } }
                (chart(&days))
            }
            section.card {
                table {
                    tr { th { "Task" } th { "Model" } th.number { "In" } th.number { "Out" } }
                    @for ((task, model), uses) in by_task_and_model {
                        @let (input, output) = input_and_output_totals(uses.into_iter());
                        tr {
                            td { (task) } td.mono { (model) }
                            td.number { (with_commas(input)) } td.number { (with_commas(output)) }
                        }
                    }
                }
            }
        }
    };
    Ok(Page::new("Tokens", html! {}).with_live_content(10, live))
}

fn input_and_output_totals<'a>(uses: impl Iterator<Item = &'a TokenUse>) -> (u64, u64) {
    uses.fold((0, 0), |(input, output), record| (input + record.input, output + record.output))
}

fn chart(days: &[(NaiveDate, (u64, u64))]) -> Markup {
    let max_tokens = days.iter().map(|(_, (input, output))| input + output).fold(1, u64::max);
    let height = |tokens: u64| 100.0 * tokens as f64 / max_tokens as f64;
    html! {
        p.dim { (with_commas(max_tokens)) }
        svg.chart viewBox={ "0 0 " (10 * days.len()) " 100" } preserveAspectRatio="none"
            role="img" aria-label="Tokens by day" {
            @for (slot, &(day, (input, output))) in days.iter().enumerate() {
                g {
                    title {
                        (day.format("%-d %b")) ": " (with_commas(input)) " in, " (with_commas(output)) " out"
                    }
                    rect x=(10 * slot + 1) width="8" y=(100.0 - height(input)) height=(height(input)) {}
                    rect.hot x=(10 * slot + 1) width="8" y=(100.0 - height(input + output))
                        height=(height(output)) {}
                }
            }
        }
        p.axis.dim {
            @for (day, _) in [0, DAYS / 2, DAYS - 1].map(|slot| days[slot]) {
                span { (day.format("%-d %b")) }
            }
        }
    }
}
