//! One file for each page, with the actions that it offers.

pub(super) mod activity;
pub(super) mod agents;
pub(super) mod approvals;
pub(super) mod audit;
pub(super) mod automations;
pub(super) mod channels;
pub(super) mod chat;
pub(super) mod decision;
pub(super) mod devices;
pub(super) mod goals;
pub(super) mod memory;
pub(super) mod overview;
pub(super) mod settings;
pub(super) mod tokens;
pub(super) mod triggers;
pub(super) mod workers;

/// What nearly every page needs.
mod prelude {
    pub(super) use axum::extract::{Query, State};
    pub(super) use axum::{Extension, Form};
    pub(super) use maud::{Markup, html};

    pub(super) use crate::http::dashboard::components::*;
    pub(super) use crate::http::dashboard::display_names::{DisplayNames, SearchWords};
    pub(super) use crate::http::dashboard::form_submission::{
        ActionButton, ActionFeedback, IdParam, element_id,
    };
    pub(super) use crate::http::dashboard::layout::Page;
    pub(super) use crate::http::dashboard::paging::PageQuery;
    pub(super) use crate::http::dashboard::status_colour::{StatusColour, badge};
    pub(super) use crate::http::error::ApiError;
}
