//! An OpenAI-compatible model that follows a script, and an ntfy server on the same port, for faults and for speed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::until;

/// One answer. Which step is due follows from the conversation, so a cue can be used many times.
#[derive(Clone)]
pub(crate) enum Step {
    Say(String),
    Call(Vec<(String, Value)>),
    /// Say the last round's tool results, one a line.
    Echo,
    Fail(u16),
    /// Stream the first text at once, and the second after [`Model::release`].
    Trickle(&'static str, &'static str),
    /// Wait for [`Model::release`] first.
    Held(Box<Step>),
    After(Duration, Box<Step>),
}

impl Step {
    pub(crate) fn say(text: &str) -> Self {
        Self::Say(text.into())
    }

    pub(crate) fn call(tool: &str, input: Value) -> Self {
        Self::Call(vec![(tool.into(), input)])
    }

    pub(crate) fn held(self) -> Self {
        Self::Held(Box::new(self))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Model {
    pub(crate) url: String,
    cues: Arc<Mutex<HashMap<String, Vec<Step>>>>,
    requests: Arc<Mutex<Vec<String>>>,
    notifications: Arc<Mutex<Vec<String>>>,
    /// In place of every script.
    misdeed: Arc<Mutex<Option<Step>>>,
    released: CancellationToken,
    /// Cancelled when the reader of a trickle goes away, or it ends.
    pub(crate) hung_up: CancellationToken,
}

impl Model {
    pub(crate) async fn start() -> Self {
        Self::start_on(0).await
    }

    pub(crate) async fn start_on(port: u16) -> Self {
        let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await.unwrap();
        let model = Self { url: format!("http://{}", listener.local_addr().unwrap()), ..Self::default() };
        let routes = Router::new()
            .route("/chat/completions", post(complete))
            .route("/models", get(async || r#"{"data": [{"id": "scripted"}]}"#))
            .route("/", post(notify));
        tokio::spawn(axum::serve(listener, routes.with_state(model.clone())).into_future());
        model
    }

    /// A word that, in a user's message, makes the model take these steps. The last one repeats.
    pub(crate) fn cue(&self, steps: impl IntoIterator<Item = Step>) -> String {
        let mut cues = self.cues.lock();
        let word = format!("cue{:05}", cues.len());
        cues.insert(word.clone(), steps.into_iter().collect());
        word
    }

    pub(crate) fn recue(&self, word: &str, steps: impl IntoIterator<Item = Step>) {
        self.cues.lock().insert(word.to_owned(), steps.into_iter().collect());
    }

    /// Answers whatever it is asked with this step, for a while.
    pub(crate) async fn misbehave(&self, step: Step, a_while: impl Future<Output = ()>) {
        *self.misdeed.lock() = Some(step);
        a_while.await;
        *self.misdeed.lock() = None;
    }

    pub(crate) fn release(&self) {
        self.released.cancel();
    }

    pub(crate) fn requests(&self) -> Vec<Value> {
        self.requests.lock().iter().map(|request| request.parse().unwrap()).collect()
    }

    pub(crate) fn notifications(&self) -> Vec<String> {
        self.notifications.lock().clone()
    }

    pub(crate) async fn await_requests(&self, count: usize) -> Vec<Value> {
        until("the model is asked", async || Some(self.requests()).filter(|requests| requests.len() >= count))
            .await
    }
}

async fn notify(State(model): State<Model>, Json(notification): Json<Value>) -> Json<Value> {
    model.notifications.lock().push(notification["message"].as_str().unwrap().to_owned());
    Json(json!({"id": "sent"}))
}

fn trickle(model: Model, first: &str, rest: &'static str) -> Response {
    let event = |text: &str, finish_reason: Option<&str>| {
        let chunk = json!({"choices": [{"delta": {"content": text}, "finish_reason": finish_reason}]});
        Ok::<_, std::convert::Infallible>(format!("data: {chunk}\n\n"))
    };
    let line = model.hung_up.drop_guard();
    let later = stream::once(async move {
        let _line = line;
        model.released.cancelled().await;
        event(rest, Some("stop"))
    });
    Body::from_stream(stream::iter([event(first, None)]).chain(later)).into_response()
}

async fn complete(State(model): State<Model>, Json(request): Json<Value>) -> Response {
    model.requests.lock().push(request.to_string());
    let messages = request["messages"].as_array().unwrap();
    // A tool's picture comes in a user message of its own, which is not the person's.
    let is_persons =
        |n: &usize| messages[*n]["role"] == "user" && messages[n.saturating_sub(1)]["role"] != "tool";
    let asked = (0..messages.len()).rfind(is_persons).unwrap();
    let round = messages[asked..].iter().filter(|message| message["role"] == "assistant").count();
    let text = messages[asked]["content"].to_string();
    let script = text.find("cue").and_then(|at| model.cues.lock().get(text.get(at..at + 8)?).cloned());
    let mut step = script.map_or(Step::say("Hello."), |steps| steps[round.min(steps.len() - 1)].clone());
    step = model.misdeed.lock().clone().unwrap_or(step);
    let mut message = loop {
        match step {
            Step::Held(then) => {
                model.released.cancelled().await;
                step = *then;
            }
            Step::After(pause, then) => {
                tokio::time::sleep(pause).await;
                step = *then;
            }
            Step::Fail(status) => return StatusCode::from_u16(status).unwrap().into_response(),
            Step::Trickle(first, rest) => return trickle(model, first, rest),
            Step::Say(text) => break json!({"content": text}),
            Step::Echo => {
                let results = messages.rsplit(|message| message["role"] != "tool").next().unwrap();
                let results: Vec<_> =
                    results.iter().map(|result| result["content"].as_str().unwrap()).collect();
                break json!({"content": results.join("\n")});
            }
            Step::Call(calls) => {
                let call = |(n, (name, input)): (usize, &(String, Value))| {
                    json!({
                        "id": format!("call_{round}_{n}"),
                        "type": "function",
                        "function": {"name": name, "arguments": input.to_string()},
                    })
                };
                break json!({"tool_calls": calls.iter().enumerate().map(call).collect::<Value>()});
            }
        }
    };
    message["role"] = "assistant".into();
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15});
    Json(json!({"choices": [{"message": message}], "usage": usage})).into_response()
}
