//! The calls that wait for a person.

use caesar_gate::Gate;
use caesar_store::Store;
use caesar_types::event::AnsweredVia;
use caesar_types::{EventType, Outcome};

use super::prelude::*;

pub(in crate::http::dashboard) async fn page(
    State(gate): State<Gate>,
    State(store): State<Store>,
) -> Result<Page, ApiError> {
    let pending = gate.approvals().await?;
    let event_types = [EventType::ApprovalApproved, EventType::ApprovalDenied, EventType::ApprovalExpired];
    let query = caesar_store::Query::of_types(&event_types, 10);
    let settled = store.reader().rows(&query).await?;
    let live = html! {
        @if pending.is_empty() {
            section.card {
                (empty_state("Nothing is waiting", html! {
                    "Give a rule " code { "require_confirm: true" } " in "
                    code { "policy.yaml" } ", and its calls wait here for you."
                }))
            }
        }
        @for approval in &pending {
            section.card.approval {
                p.mono.big { (approval.summary()) }
                @if let Some(preview) = &approval.preview { pre { (preview.text()) } }
                p { (approval.reason) "." }
                p.dim {
                    "Asked by " (approval.requester()) " · expires " (time(approval.expires_at))
                    " · " a href=(decision_url(&approval.decision_id.to_string())) { "How it came about" }
                }
                div.buttons {
                    (action_button("approvals/approve", &approval.id, "Approve", "primary"))
                    (action_button("approvals/deny", &approval.id, "Deny", ""))
                }
            }
        }
        @if !settled.is_empty() {
            section.card { h2 { "Settled lately" } @for row in settled.iter().rev() { (log_row(row)) } }
        }
    };
    Ok(Page::new("Approvals", html! {}).with_live_content(2, live))
}

pub(in crate::http::dashboard) async fn approve(
    State(gate): State<Gate>,
    Form(IdParam { id }): Form<IdParam>,
) -> Result<ActionNotice, ApiError> {
    let outcome = match gate.approve(&id, AnsweredVia::Dashboard).await?.result.outcome() {
        Outcome::Done => "done",
        Outcome::Sent => "sent",
        _ => "sent, but the house has not confirmed it",
    };
    Ok(ActionNotice(format!("Approved and {outcome}.")))
}

pub(in crate::http::dashboard) async fn deny(
    State(gate): State<Gate>,
    Form(IdParam { id }): Form<IdParam>,
) -> Result<ActionNotice, ApiError> {
    gate.deny(&id, AnsweredVia::Dashboard).await?;
    Ok(ActionNotice("Denied.".into()))
}
