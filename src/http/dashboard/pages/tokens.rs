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
    let first = today - TimeDelta::days(DAYS as i64 - 1);
    let used = store.reader().token_use(first).await?;
    let days: Vec<_> = first
        .iter_days()
        .take(DAYS)
        .map(|day| (day, sum(used.iter().filter(|one| one.day == day))))
        .collect();
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    used.iter().for_each(|one| kinds.entry((&one.task, &one.model)).or_default().push(one));
    let last = |days: i64| {
        let (input, output) = sum(used.iter().filter(|one| today - one.day < TimeDelta::days(days)));
        count(input + output)
    };
    let budget = settings.llm.daily_token_budget;
    let live = html! {
        div.tiles {
            (tile("Today", &last(1), "days are in UTC"))
            (tile("7 days", &last(7), ""))
            (tile("30 days", &last(30), ""))
            (tile("Daily budget", &budget.map_or("None".into(), count), ""))
        }
        @if used.is_empty() {
            section.card {
                (empty("No tokens used", html! {
                    a href="/dashboard/chat" { "Ask the model something" } ". Plain commands need none."
                }))
            }
        } @else {
            section.card {
                h2 { "By day" span { span.badge.accent { "in" } " " span.badge.warn { "out" } } } (chart(&days))
            }
            section.card {
                table {
                    tr { th { "Task" } th { "Model" } th.number { "In" } th.number { "Out" } }
                    @for ((task, model), uses) in kinds {
                        @let (input, output) = sum(uses.into_iter());
                        tr {
                            td { (task) } td.mono { (model) } td.number { (count(input)) } td.number { (count(output)) }
                        }
                    }
                }
            }
        }
    };
    Ok(Page::new("Tokens", html! {}).live(10, live))
}

fn sum<'a>(uses: impl Iterator<Item = &'a TokenUse>) -> (u64, u64) {
    uses.fold((0, 0), |(input, output), one| (input + one.input, output + one.output))
}

fn chart(days: &[(NaiveDate, (u64, u64))]) -> Markup {
    let most = days.iter().map(|(_, (input, output))| input + output).fold(1, u64::max);
    let height = |tokens: u64| 100.0 * tokens as f64 / most as f64;
    html! {
        p.dim { (count(most)) }
        svg.chart viewBox={ "0 0 " (10 * days.len()) " 100" } preserveAspectRatio="none"
            role="img" aria-label="Tokens by day" {
            @for (slot, &(day, (input, output))) in days.iter().enumerate() {
                g {
                    title { (day.format("%-d %b")) ": " (count(input)) " in, " (count(output)) " out" }
                    rect x=(10 * slot + 1) width="8" y=(100.0 - height(input)) height=(height(input)) {}
                    rect.hot x=(10 * slot + 1) width="8" y=(100.0 - height(input + output)) height=(height(output)) {}
                }
            }
        }
        p.axis.dim {
            @for (day, _) in [0, DAYS / 2, DAYS - 1].map(|slot| days[slot]) { span { (day.format("%-d %b")) } }
        }
    }
}
