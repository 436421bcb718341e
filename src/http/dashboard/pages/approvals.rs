//! The calls that wait for a person.

use caesar_gate::{Approval, Gate};
use caesar_notices::{approved_call_result, describe_approved_outcome};
use caesar_store::{AuditRow, Reader, Store, StoreError};
use caesar_types::event::AnsweredVia;
use caesar_types::{Event, EventType, Outcome};

use super::prelude::*;

const SETTLED_TYPES: [EventType; 3] =
    [EventType::ApprovalApproved, EventType::ApprovalDenied, EventType::ApprovalExpired];

pub(in crate::http::dashboard) async fn page(
    State(gate): State<Gate>,
    State(store): State<Store>,
    State(names): State<DisplayNames>,
    page_query: PageQuery,
) -> Result<Page, ApiError> {
    let (pending, page_links) = page_query.pager_for("page").paginate(gate.approvals().await?);
    let mut settled = Vec::new();
    for row in store.reader().rows(&caesar_store::Query::of_types(&SETTLED_TYPES, 10)).await?.iter().rev() {
        settled.push(settled_entry(store.reader(), &names, row).await?);
    }
    let content = html! {
        @if pending.is_empty() {
            section.card {
                (empty_state("Nothing is waiting", html! {
                    "Give a rule " code { "require_confirm: true" } " in " code { "policy.yaml" } ", and its calls wait here for you."
                }))
            }
        }
        @for approval in &pending { (approval_card(&names, approval)) }
        (page_links)
        @if !settled.is_empty() {
            section #settled .card {
                h2 { "Settled lately" a href="audit?type=approval" { "All of them" } }
                @for entry in settled { (entry) }
            }
        }
    };
    Ok(Page::auto_refreshing("Approvals", content))
}

fn approval_card(names: &DisplayNames, approval: &Approval) -> Markup {
    let title = match &approval.preview {
        Some(preview) => preview.title.clone(),
        None => names.call_describer.describe_call(&approval.tool, &approval.input),
    };
    html! {
        section.card.approval id=(element_id(&approval.id)) {
            h2 { (title) }
            @match &approval.preview {
                Some(preview) => pre { (preview.text()) },
                None => p.call { (approval.summary()) },
            }
            p { "Asked by " (names.call_describer.requester(approval)) ". " (as_sentence(&approval.reason)) }
            p.dim {
                "Expires " (countdown(approval.expires_at))
                " · " a href=(decision_url(&approval.decision_id.to_string())) { "How it came about" }
            }
            div.buttons {
                (ActionButton::new("approvals/approve", "Approve", &approval.id, &title).primary())
                (ActionButton::new("approvals/deny", "Deny", &approval.id, &title))
            }
        }
    }
}

/// An approved call takes its colour from its result, and not from the approval.
async fn settled_entry(reader: &Reader, names: &DisplayNames, row: &AuditRow) -> Result<Markup, StoreError> {
    let event = row.event();
    let (settled, colour, outcome) = match &event {
        Event::ApprovalApproved(settled) => match approved_call_result(reader, row.id, settled).await? {
            Some(result) => (settled, StatusColour::from(&result), describe_approved_outcome(Some(&result))),
            None => (settled, StatusColour::Warn, "Approved, with no result yet".into()),
        },
        Event::ApprovalDenied(settled) => (settled, StatusColour::Plain, "Denied".into()),
        Event::ApprovalExpired(settled) => (settled, StatusColour::Warn, "Not answered in time".into()),
        _ => return Ok(html! {}),
    };
    Ok(html! {
        a.entry id={ "row-" (row.id.0) } href=(event_decision_url(&event)) {
            span.dot.(colour) {}
            span.grow { (names.replace_entity_ids(&outcome)) ": " (names.call_describer.describe_call(&settled.tool, &settled.input)) }
            (time_from_database_text(&row.ts))
        }
    })
}

pub(in crate::http::dashboard) async fn approve(
    State(gate): State<Gate>,
    Form(IdParam { id }): Form<IdParam>,
) -> Result<ActionFeedback, ApiError> {
    Ok(match gate.approve(&id, AnsweredVia::Dashboard).await?.output.outcome() {
        Outcome::Done => ActionFeedback::good("Approved and done."),
        Outcome::Sent => ActionFeedback { colour: StatusColour::Plain, detail: "Approved and sent.".into() },
        _ => ActionFeedback::warning("Approved and sent, but the house has not confirmed it."),
    })
}

pub(in crate::http::dashboard) async fn deny(
    State(gate): State<Gate>,
    Form(IdParam { id }): Form<IdParam>,
) -> Result<ActionFeedback, ApiError> {
    gate.deny(&id, AnsweredVia::Dashboard).await?;
    Ok(ActionFeedback::good("Denied."))
}
