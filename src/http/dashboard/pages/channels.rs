//! The channels, and the messages that wait to be sent.

use caesar_channels::{ChannelStatus, Channels, WaitingMessage};

use super::prelude::*;

pub(in crate::http::dashboard) async fn page(
    State(channels): State<Channels>,
    page_query: PageQuery,
) -> Result<Page, ApiError> {
    let pager = page_query.pager_for("page");
    let (waiting_messages, page_links) =
        pager.paginate_fetched(channels.waiting_messages(pager.offset(), pager.fetch_limit()).await?);
    let content = html! {
        section.card {
            @if channels.is_empty() {
                (empty_state("No channel is set up", html! {
                    "Replies, reminders and approvals need one. Set " code { "CAESAR_TOOLS__NOTIFY__TOPIC" } " for ntfy, or "
                    code { "CAESAR_CHANNELS__TELEGRAM__TOKEN" } "."
                }))
            }
            @for status in channels.status() { (channel_row(&status)) }
        }
        section #outbox .card {
            h2 { "Waiting to be sent" a href="audit?type=message" { "Sent and failed" } }
            @if waiting_messages.is_empty() { p.dim { "Nothing." } }
            @for WaitingMessage { recipient, channels, content } in &waiting_messages {
                a.entry href=(decision_url(&content.attribution.decision_id.to_string())) {
                    span.dot.warn {}
                    span.grow {
                        "To " (recipient) @if let Some(channel) = channels.first() { " by " (channel.name()) }
                        ": " (caesar_net::excerpt(&content.full_text()))
                    }
                    (time(content.written_at))
                }
            }
            (page_links)
        }
    };
    Ok(Page::auto_refreshing("Channels", content))
}

fn channel_row(ChannelStatus { kind, people, send_outage: outage, can_receive }: &ChannelStatus) -> Markup {
    html! {
        div.item {
            div.grow {
                p { strong { (kind.name()) } span.dim { " reaches " (people.join(", ")) } }
                @if let Some(cause) = outage { p.bad { (as_sentence(cause)) } }
            }
            @match (outage, can_receive) {
                (Some(_), _) => (badge(StatusColour::Bad, "cannot send")),
                (None, false) => (badge(StatusColour::Warn, "cannot receive")),
                (None, true) => (badge(StatusColour::Plain, "no fault seen")),
            }
        }
    }
}
