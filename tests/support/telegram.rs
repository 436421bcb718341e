//! Telegram's Bot API. It refuses what the Bot API's documentation says that Telegram refuses.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Daemon, serve, until};

pub(crate) const BOT_TOKEN: &str = "123456:SECRET-of_the-bot";
/// The users who have started the bot.
pub(crate) const OWNER_ID: i64 = 42;
pub(crate) const KID_ID: i64 = 43;

/// What happens to the next message that the bot sends.
#[derive(Clone, Copy)]
pub(crate) enum SendFault {
    Status(u16),
    RetryAfter(u64),
    /// It arrives, and the bot gets no answer.
    Hang,
}

#[derive(Clone)]
pub(crate) struct Telegram {
    pub(crate) url: String,
    inner: Arc<Mutex<Inner>>,
    /// The id of the latest update.
    latest: watch::Sender<i64>,
}

#[derive(Default)]
struct Inner {
    updates: Vec<Value>,
    /// The parameters of each message from the bot, with its `message_id`.
    sent: Vec<Value>,
    /// What the bot has answered to each press.
    feedback: Vec<String>,
    faults: VecDeque<SendFault>,
    is_down: bool,
    /// It gives acknowledged updates again, as if the acknowledgement had been lost.
    repeats_updates: bool,
}

impl Daemon {
    pub(crate) fn telegram(self, telegram: &Telegram) -> Self {
        self.set("CHANNELS__TELEGRAM__BASE_URL", &telegram.url)
            .set("CHANNELS__TELEGRAM__TOKEN", BOT_TOKEN)
            .set("CHANNELS__TELEGRAM__USERS__OWNER", OWNER_ID)
    }
}

impl Telegram {
    pub(crate) async fn start() -> Self {
        let telegram = Self { url: String::new(), inner: Arc::default(), latest: watch::Sender::new(0) };
        let photo = include_bytes!("../../docs/dashboard.png").as_slice();
        let routes = Router::new()
            .route("/{bot}/{method}", post(answer))
            .route(&format!("/file/bot{BOT_TOKEN}/photos/large.png"), get(async move || photo));
        Self { url: serve(routes.with_state(telegram.clone())).await, ..telegram }
    }

    pub(crate) fn write(&self, user: i64, text: &str) {
        self.write_with(user, json!({"text": text}));
    }

    /// `fields` replace those of a private message that is written now.
    pub(crate) fn write_with(&self, user: i64, fields: Value) {
        let mut message = json!({
            "message_id": 1, "date": chrono::Utc::now().timestamp(),
            "from": {"id": user, "is_bot": false, "first_name": "A"}, "chat": {"id": user, "type": "private"},
        });
        message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.add_update(json!({"message": message}));
    }

    /// Presses one of the buttons of a message from the bot, and gives the bot's feedback.
    pub(crate) async fn press(&self, user: i64, message: &Value, label: &str) -> String {
        let buttons = message["reply_markup"]["inline_keyboard"][0].as_array().unwrap();
        let button = buttons.iter().find(|button| button["text"] == label).unwrap();
        let before = self.inner.lock().feedback.len();
        self.add_update(json!({"callback_query": {
            "id": "7", "from": {"id": user}, "data": button["callback_data"],
            "message": {"message_id": message["message_id"]},
        }}));
        until("the press is answered", async || self.inner.lock().feedback.get(before).cloned()).await
    }

    fn add_update(&self, mut update: Value) {
        let mut inner = self.inner.lock();
        self.latest.send_modify(|id| *id += 1);
        update["update_id"] = (*self.latest.borrow()).into();
        inner.updates.push(update);
    }

    pub(crate) fn sent(&self) -> Vec<Value> {
        self.inner.lock().sent.clone()
    }

    pub(crate) fn texts(&self, user: i64) -> Vec<String> {
        let to_user = self.sent().into_iter().filter(|message| message["chat_id"] == user);
        to_user.map(|message| message["text"].as_str().unwrap().to_owned()).collect()
    }

    /// Waits for a message to this user that holds `text`.
    pub(crate) async fn await_message(&self, user: i64, text: &str) -> Value {
        let is_wanted =
            |message: &Value| message["chat_id"] == user && message["text"].as_str().unwrap().contains(text);
        until(&format!("Telegram is sent {text}"), async || self.sent().into_iter().find(is_wanted)).await
    }

    pub(crate) fn fail_next(&self, fault: SendFault) {
        self.inner.lock().faults.push_back(fault);
    }

    pub(crate) fn set_down(&self, is_down: bool) {
        self.inner.lock().is_down = is_down;
    }

    pub(crate) fn repeat_updates(&self) {
        self.inner.lock().repeats_updates = true;
    }

    async fn updates(&self, asked: &Value) -> Value {
        let offset = asked["offset"].as_i64().unwrap_or_default();
        let is_new = |update: &Value| update["update_id"].as_i64().unwrap() >= offset;
        if !self.inner.lock().repeats_updates {
            self.inner.lock().updates.retain(is_new);
        }
        let (mut latest, wait) = (self.latest.subscribe(), asked["timeout"].as_u64().unwrap_or_default());
        if !self.inner.lock().updates.iter().any(is_new) {
            let _ = tokio::time::timeout(Duration::from_secs(wait), latest.changed()).await;
        }
        self.inner.lock().updates.iter().filter(|update| is_new(update)).take(100).cloned().collect()
    }

    async fn send(&self, mut message: Value) -> Result<Value, Refusal> {
        let units = message["text"].as_str().unwrap_or_default().trim().encode_utf16().count();
        let allowed_units = if message["photo"].is_null() { 1..=4096 } else { 0..=1024 };
        let mut buttons = message["reply_markup"]["inline_keyboard"][0].as_array().into_iter().flatten();
        if !allowed_units.contains(&units) {
            return Err(refusal(400, "Bad Request: the text is empty or too long"));
        }
        if buttons.any(|button| !(1..=64).contains(&button["callback_data"].as_str().unwrap().len())) {
            return Err(refusal(400, "Bad Request: BUTTON_DATA_INVALID"));
        }
        assert!(message["parse_mode"].is_null(), "text must stay text");
        let fault = self.inner.lock().faults.pop_front();
        match fault {
            Some(SendFault::Status(status)) => return Err(refusal(status, "A fault")),
            Some(SendFault::RetryAfter(seconds)) => {
                let (status, mut body) = refusal(429, "Too Many Requests");
                body["parameters"] = json!({"retry_after": seconds});
                return Err((status, body));
            }
            Some(SendFault::Hang) | None => {}
        }
        {
            let sent = &mut self.inner.lock().sent;
            message["message_id"] = (100 + sent.len()).into();
            sent.push(message.clone());
        }
        if fault.is_some() {
            std::future::pending::<()>().await;
        }
        Ok(message)
    }
}

type Refusal = (StatusCode, Json<Value>);

fn refusal(status: u16, description: &str) -> Refusal {
    let body = json!({"ok": false, "error_code": status, "description": description});
    (StatusCode::from_u16(status).unwrap(), Json(body))
}

async fn answer(
    State(telegram): State<Telegram>,
    Path((bot, method)): Path<(String, String)>,
    body: Bytes,
) -> Result<Json<Value>, Refusal> {
    if telegram.inner.lock().is_down {
        // A proxy's error page may quote the path.
        return Err(refusal(502, &format!("Bad Gateway for /{bot}/{method}")));
    }
    if bot != format!("bot{BOT_TOKEN}") {
        return Err(refusal(401, "Unauthorized"));
    }
    let asked = if method == "sendPhoto" { read_form(&body) } else { serde_json::from_slice(&body).unwrap() };
    if asked["chat_id"].as_i64().is_some_and(|id| ![OWNER_ID, KID_ID].contains(&id)) {
        return Err(refusal(400, "Bad Request: chat not found"));
    }
    let result = match method.as_str() {
        "getMe" => json!({"id": 123_456, "is_bot": true, "first_name": "House", "username": "house_bot"}),
        "getWebhookInfo" => json!({"url": ""}),
        "getChat" => json!({"id": asked["chat_id"], "type": "private"}),
        "getUpdates" => telegram.updates(&asked).await,
        "getFile" => json!({"file_path": format!("photos/{}.png", asked["file_id"].as_str().unwrap())}),
        "sendMessage" | "sendPhoto" => telegram.send(asked).await?,
        "answerCallbackQuery" => {
            telegram.inner.lock().feedback.push(asked["text"].as_str().unwrap().to_owned());
            json!(true)
        }
        "editMessageReplyMarkup" => json!(true),
        _ => return Err(refusal(404, "Not Found")),
    };
    Ok(Json(json!({"ok": true, "result": result})))
}

/// The fields of `sendPhoto`. The caption becomes `text`, and the photo becomes whether it is a JPEG or a PNG.
fn read_form(body: &[u8]) -> Value {
    let form = String::from_utf8_lossy(body);
    let boundary = form.lines().next().unwrap();
    let read_field = |part: &str| {
        let (headers, value) = part.strip_suffix("\r\n")?.split_once("\r\n\r\n")?;
        Some(match headers.split('"').nth(1)? {
            "caption" => ("text".to_owned(), json!(value)),
            "photo" => {
                ("photo".to_owned(), json!(["JFIF", "Exif", "PNG"].iter().any(|mark| value.contains(mark))))
            }
            name => (name.to_owned(), value.parse().unwrap()),
        })
    };
    Value::Object(form.split(boundary).filter_map(read_field).collect())
}
