//! Telegram's Bot API. No request sets `parse_mode`, so text is never read as markup.

mod receive;
mod split;

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use async_trait::async_trait;
use caesar_config::settings;
use caesar_legion::HttpService;
use parking_lot::Mutex;
use reqwest::multipart::{Form, Part};
use reqwest::{RequestBuilder, StatusCode};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use self::split::{Parts, split};
use super::{Channel, Outgoing, SendError, SentPart, send_request};
use crate::Channels;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct Telegram {
    settings: settings::Telegram,
    /// The strangers and groups that have been logged.
    logged_unknown_senders: Mutex<HashSet<i64>>,
}

#[derive(Deserialize)]
struct ApiResponse<T> {
    result: T,
}

impl Telegram {
    pub(super) fn new(settings: settings::Telegram) -> Self {
        Self { settings, logged_unknown_senders: Mutex::default() }
    }

    /// The bot, then whether it can write to each person.
    pub(super) async fn probe(&self) -> Vec<Result<String, String>> {
        #[derive(Deserialize)]
        struct Bot {
            username: String,
        }
        let bot = match self.call::<Bot>("getMe", json!({})).await {
            Ok(Bot { username }) => format!("@{username}"),
            Err(error) => return vec![Err(error.to_string())],
        };
        let mut findings = vec![Ok(format!("the bot is {bot}"))];
        let webhook = self.call::<Value>("getWebhookInfo", json!({})).await.unwrap_or_default();
        if webhook["url"].as_str().is_some_and(|url| !url.is_empty()) {
            findings.push(Err(format!(
                "{bot} has a webhook, so another program gets its messages; make CAESAR a bot of its own"
            )));
        }
        if self.settings.users.is_empty() {
            findings.push(Ok(format!(
                "nobody may use it yet; write to {bot}, and the log shows the setting to add"
            )));
        }
        for (person, id) in &self.settings.users {
            findings.push(match self.call::<IgnoredAny>("getChat", json!({"chat_id": id})).await {
                Ok(_) => Ok(format!("it can write to {person}")),
                Err(_) => Err(format!(
                    "it cannot write to {person}; check the id {id}, and have them open {bot} and press Start"
                )),
            });
        }
        findings
    }

    fn http_service(&self, timeout: Duration) -> HttpService<'_> {
        let hint = |status| match status {
            Some(StatusCode::UNAUTHORIZED | StatusCode::NOT_FOUND) => {
                "check CAESAR_CHANNELS__TELEGRAM__TOKEN"
            }
            Some(StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN) => {
                "check the person's id, and that they have started the bot"
            }
            Some(StatusCode::CONFLICT) => "another program uses this bot, so make CAESAR one of its own",
            Some(_) => "it is busy or down",
            None => "check the network",
        };
        HttpService {
            name: "Telegram",
            url: &self.settings.base_url,
            timeout,
            secrets: vec![&self.settings.token],
            hint,
        }
    }

    fn post(&self, method: &str) -> RequestBuilder {
        caesar_net::client()
            .post(self.settings.base_url.join(&format!("bot{}/{method}", self.settings.token.expose())))
    }

    async fn call<T: DeserializeOwned>(&self, method: &str, parameters: Value) -> Result<T, SendError> {
        self.send_and_parse(self.post(method).json(&parameters), REQUEST_TIMEOUT).await
    }

    async fn send_and_parse<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
        timeout: Duration,
    ) -> Result<T, SendError> {
        let body =
            send_request(&self.http_service(timeout), request).await.map_err(with_retry_after_from_body)?;
        let answer = serde_json::from_slice::<ApiResponse<T>>(&body);
        // The parser's error may quote the answer, and a proxy's answer may quote the URL with its token.
        answer
            .map(|answer| answer.result)
            .map_err(|_| SendError::Unknown("Telegram's answer cannot be read".into()))
    }
}

/// Telegram's 429 has `"retry_after":SECONDS` in its body, which the cause quotes.
fn with_retry_after_from_body(error: SendError) -> SendError {
    let SendError::NotSent { cause, retry_after: None } = error else { return error };
    let seconds = cause
        .split_once("\"retry_after\":")
        .and_then(|(_, rest)| rest.trim_start().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
    SendError::NotSent { cause, retry_after: seconds.map(Duration::from_secs) }
}

#[async_trait]
impl Channel for Telegram {
    async fn send(&self, outgoing: &Outgoing<'_>, part_index: usize) -> Result<SentPart, SendError> {
        #[derive(Deserialize)]
        struct Sent {
            message_id: i64,
        }
        let chat_id = outgoing.address_in(&self.settings.users)?;
        let text = outgoing.content.full_text();
        let Parts { texts, is_truncated } = split(&text, outgoing.picture.is_some());
        let (text, is_last) =
            (texts.get(part_index).copied().unwrap_or_default(), part_index + 1 >= texts.len());

        let mut parameters = json!({"chat_id": chat_id});
        if outgoing.content.priority.is_some_and(|priority| priority <= 2) {
            parameters["disable_notification"] = true.into();
        }
        let buttons: Vec<_> =
            outgoing.buttons().map(|(label, data)| json!({"text": label, "callback_data": data})).collect();
        if is_last && !buttons.is_empty() {
            parameters["reply_markup"] = json!({"inline_keyboard": [buttons]});
        }
        let request = match outgoing.picture {
            Some(picture) if part_index == 0 => {
                let mut form = Form::new().text("caption", text.to_owned());
                for (name, value) in parameters.as_object().into_iter().flatten() {
                    form = form.text(name.clone(), value.to_string());
                }
                self.post("sendPhoto")
                    .multipart(form.part("photo", Part::bytes(picture.to_vec()).file_name("picture.jpg")))
            }
            _ => {
                // For a preview Telegram would fetch the link, which a model may have been tricked into writing.
                (parameters["text"], parameters["link_preview_options"]) =
                    (text.into(), json!({"is_disabled": true}));
                self.post("sendMessage").json(&parameters)
            }
        };
        let Sent { message_id } = self.send_and_parse(request, REQUEST_TIMEOUT).await?;
        Ok(SentPart { id: message_id.to_string(), is_last, is_truncated })
    }

    async fn ping(&self) -> Result<(), SendError> {
        self.call::<IgnoredAny>("getMe", json!({})).await.map(drop)
    }

    async fn receive(&self, channels: &Channels) -> Infallible {
        self.poll_for_ever(channels).await
    }

    async fn download(&self, photo_id: &str) -> Result<Vec<u8>, SendError> {
        #[derive(Deserialize)]
        struct File {
            file_path: String,
        }
        let File { file_path } = self.call("getFile", json!({"file_id": photo_id})).await?;
        let url =
            self.settings.base_url.join(&format!("file/bot{}/{file_path}", self.settings.token.expose()));
        send_request(&self.http_service(2 * REQUEST_TIMEOUT), caesar_net::client().get(url)).await
    }
}
