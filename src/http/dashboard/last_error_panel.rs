//! An actor's last error, and what its state means.

use caesar_supervisors::{ActorSnapshot, State};
use chrono::Utc;
use maud::{Markup, html};

use super::components::{countdown, time};

pub(super) fn last_error_panel(actor: &ActorSnapshot) -> Markup {
    let Some((error, age)) = actor.last_error.as_ref().zip(actor.last_error_age) else { return html! {} };
    // A plugin's last lines of output are joined into one, for the log.
    let lines = html! { pre { (error.replacen("; it said: ", ". It said:\n", 1).replace(" | ", "\n")) } };
    html! {
        @if actor.state == State::Running {
            details.last-error.dim { summary { "An old error, at " (time(Utc::now() - age)) ". It is running now." } (lines) }
        } @else {
            div.last-error.warn {
                @if let Some(left) = actor.quarantine_left {
                    p { "It crashed too often, so it is left stopped. It is tried again " (countdown(Utc::now() + left)) ", or when you restart it." }
                } @else if actor.state == State::Parked {
                    p { "Trying again would not help, so it is left stopped. Mend the cause, then restart it." }
                }
                (lines)
            }
        }
    }
}
