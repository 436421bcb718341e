//! Every automation, with its state and its next and last run.

use caesar_store::Store;
use caesar_triggers::{Automations, Triggers};

use super::components::{automation_url, description_lines, runs_card, state_badges, title};
use crate::http::dashboard::pages::prelude::*;

const MAX_DESCRIPTION_LINES: usize = 3;

pub(in crate::http::dashboard) async fn page(
    State(automations): State<Automations>,
    State(triggers): State<Triggers>,
    State(store): State<Store>,
    State(names): State<DisplayNames>,
    Query(SearchQuery { q }): Query<SearchQuery>,
    page_query: PageQuery,
) -> Result<Page, ApiError> {
    let (words, trigger_file) = (SearchWords::new(&q), triggers.in_force());
    let (mut listed, mut runs) = (automations.list().await?, automations.runs(None).await?);
    listed.retain(|automation| {
        trigger_file.get(&automation.id).is_none() && words.all_found_in(&[title(automation), &automation.id])
    });
    runs.retain(|run| !run.automation.is_one_time());
    let ((listed, page_links), last_final_rows) =
        (page_query.pager_for("page").paginate(listed), store.reader().last_final_rows().await?);
    let content = html! {
        (search_form("automations", &q, "Name or id"))
        (runs_card(&names, runs, &page_query))
        section #list .card {
            @if listed.is_empty() {
                (empty_state("No automations", html! {
                    "Ask for one in the " a href="chat" { "chat" } ", write one in " code { "automations.yaml" }
                    ", or run " code { "caesar automations import --all" } "."
                }))
            }
            @for automation in &listed {
                @let lines = description_lines(&names, &automation.id);
                div.item id=(element_id(&automation.id)) {
                    div.grow {
                        p { a.title href=(automation_url(&automation.id)) { (title(automation)) } " " (state_badges(automation)) }
                        @if let Some(error) = &automation.error { p.bad { (as_sentence(error)) } }
                        p.dim {
                            @for line in lines.iter().take(MAX_DESCRIPTION_LINES) { (caesar_net::excerpt(line.text.trim_end_matches(':'))) ". " }
                            @if lines.len() > MAX_DESCRIPTION_LINES { "…" }
                        }
                    }
                    (next_and_last_run(automation.next_fire_at, last_final_rows.get(&*automation.id)))
                }
            }
            (page_links)
        }
    };
    Ok(Page::auto_refreshing("Automations", content))
}
