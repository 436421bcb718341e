//! The forms that change something, and the answer to one.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use axum::response::{IntoResponse, Response};
use maud::{Markup, Render, html};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::status_colour::StatusColour;

const MAX_REMEMBERED_SUBMISSIONS: usize = 256;

/// A POST form that carries its target's id. With no inputs it is one button.
pub(super) struct ActionButton<'a> {
    route: &'a str,
    label: &'a str,
    /// What it acts on, as a person would call it.
    target_name: &'a str,
    hidden_fields: Vec<(&'a str, &'a str)>,
    class: &'a str,
}

/// The form that an [`ActionButton`] posts, or a page's query.
#[derive(Deserialize)]
pub(super) struct IdParam {
    pub(super) id: String,
}

impl<'a> ActionButton<'a> {
    pub(super) fn new(route: &'a str, label: &'a str, id: &'a str, target_name: &'a str) -> Self {
        Self { route, label, target_name, hidden_fields: vec![("id", id)], class: "" }
    }

    pub(super) fn hidden_field(mut self, name: &'a str, value: &'a str) -> Self {
        self.hidden_fields.push((name, value));
        self
    }

    pub(super) fn primary(self) -> Self {
        Self { class: "primary", ..self }
    }

    pub(super) fn quiet(self) -> Self {
        Self { class: "quiet", ..self }
    }

    /// The form, with inputs before its button. Its stable id stops a refresh from reusing it for another action.
    pub(super) fn with_inputs(&self, inputs: Markup) -> Markup {
        html! {
            form.action id=(element_id((self.route, &self.hidden_fields))) method="post" action=(self.route) {
                @for (name, value) in &self.hidden_fields { input type="hidden" name=(name) value=(value); }
                (inputs)
                button class=(self.class) aria-label={ (self.label) " " (self.target_name) } { (self.label) }
            }
        }
    }
}

impl Render for ActionButton<'_> {
    fn render(&self) -> Markup {
        self.with_inputs(html! {})
    }
}

/// An HTML id that is the same for the same key at each refresh.
pub(super) fn element_id(key: impl Hash) -> String {
    format!("e{:x}", hash_u64(key))
}

pub(super) fn hash_u64(key: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(key)
}

/// What came of an action, for the page to show.
#[derive(Serialize)]
pub(super) struct ActionFeedback {
    #[serde(rename = "tone")]
    pub(super) colour: StatusColour,
    pub(super) detail: String,
}

impl ActionFeedback {
    pub(super) fn good(detail: impl Into<String>) -> Self {
        Self { colour: StatusColour::Good, detail: detail.into() }
    }

    pub(super) fn warning(detail: impl Into<String>) -> Self {
        Self { colour: StatusColour::Warn, detail: detail.into() }
    }
}

impl IntoResponse for ActionFeedback {
    fn into_response(self) -> Response {
        axum::Json(self).into_response()
    }
}

/// Digests of the latest forms, so that one which is sent twice is carried out once.
#[derive(Default)]
pub(super) struct DuplicateFormGuard(Mutex<VecDeque<u64>>);

impl DuplicateFormGuard {
    /// Gives false if the form was there already.
    pub(super) fn insert(&self, submission: impl Hash) -> bool {
        let (digest, mut recent) = (hash_u64(submission), self.0.lock());
        if recent.contains(&digest) {
            return false;
        }
        recent.push_front(digest);
        recent.truncate(MAX_REMEMBERED_SUBMISSIONS);
        true
    }
}
