//! The calls that wait for a person.

use super::prelude::*;

const BY: &str = "dashboard";

pub(in crate::http::dashboard) async fn page(State(praetor): Shared) -> Result<Page, ApiError> {
    let pending = praetor.gate.approvals().await?;
    let event_types = ["approval.approved", "approval.denied", "approval.expired"].map(Into::into).into();
    let query = caesar_store::Query { event_types, limit: 10, ..Default::default() };
    let settled = praetor.store.reader().rows(&query).await?;
    let live = html! {
        @if pending.is_empty() {
            section.card {
                (empty("Nothing is waiting", html! {
                    "Give a rule " code { "require_confirm: true" } " in "
                    code { "policy.yaml" } ", and its calls wait here for you."
                }))
            }
        }
        @for approval in &pending {
            section.card.approval {
                p.mono.big { (approval.summary()) }
                p { (approval.reason) "." }
                p.dim {
                    "Asked by " (approval.asker()) " · expires " (time(approval.expires_at))
                    " · " a href=(decision_link(&approval.decision_id)) { "How it came about" }
                }
                div.buttons {
                    (action("approvals/approve", &approval.id, "Approve", "primary"))
                    (action("approvals/deny", &approval.id, "Deny", ""))
                }
            }
        }
        @if !settled.is_empty() {
            section.card { h2 { "Settled lately" } @for row in settled.iter().rev() { (log_row(row)) } }
        }
    };
    Ok(Page::new("Approvals", html! {}).live(2, live))
}

pub(in crate::http::dashboard) async fn approve(
    State(praetor): Shared,
    Form(Subject { id }): Form<Subject>,
) -> Result<Notice, ApiError> {
    let is_unconfirmed = praetor.gate.approve(&id, BY).await?.result["confirmed"] == false;
    let outcome = if is_unconfirmed { "sent, but the house has not confirmed it" } else { "done" };
    Ok(Notice(format!("Approved and {outcome}.")))
}

pub(in crate::http::dashboard) async fn deny(
    State(praetor): Shared,
    Form(Subject { id }): Form<Subject>,
) -> Result<Notice, ApiError> {
    praetor.gate.deny(&id, BY).await?;
    Ok(Notice("Denied.".into()))
}
