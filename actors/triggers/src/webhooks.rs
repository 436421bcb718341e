//! `triggers.webhooks`: checks who is calling, and turns the request into a run.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use caesar_automation::Definition;
use caesar_config::triggers::{AutomationStart, Job, Trigger, TriggerSource, WebhookAuth};
use caesar_store::runs::{Enqueue, EnqueueOutcome, Run};
use caesar_store::{NewAuditRow, StoreError};
use caesar_supervisors::{Actor, Context, Fault, Reply};
use caesar_types::event::{WebhookReceived, WebhookSender};
use caesar_types::{Event, RunId};
use chrono::Utc;
use data_encoding::{BASE64, HEXLOWER_PERMISSIVE};
use ring::digest::{SHA256, digest};
use ring::hmac;
use serde_json::{Value, json};

use crate::Automations;
use crate::flood_counter::{FloodCounter, FloodEvent};
use crate::queue::RunQueue;
use crate::triggers::TriggerFileReceiver;

pub const MAX_WEBHOOK_BYTES: usize = 65_536;
/// How long after a webhook is accepted its run may still begin.
const MAX_START_DELAY: Duration = Duration::from_secs(86_400);

/// One HTTP request to a webhook trigger.
pub struct WebhookRequest {
    /// The id in its URL: that of an entry of `triggers.yaml`, or an automation's `webhook_id`.
    pub trigger_id: String,
    pub source_ip: IpAddr,
    pub authorization: Option<String>,
    /// An HMAC-SHA256 of the body in hex, with or without `sha256=` before it.
    pub signature: Option<String>,
    pub idempotency_key: Option<Vec<u8>>,
    /// What follows the `?` in its URL.
    pub query: String,
    pub is_form: bool,
    pub body: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
pub enum FireError {
    #[error("there is no such trigger")]
    NoSuchTrigger,
    #[error("send this trigger's own token, or its signature")]
    Unauthorized,
    #[error("this trigger is cooling down for another {} s", .0.as_secs() + 1)]
    InCooldown(Duration),
    #[error("too many runs are waiting; try again later")]
    QueueFull,
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub(crate) fn run_id_or_error(enqueue_outcome: EnqueueOutcome) -> Result<RunId, FireError> {
    match enqueue_outcome {
        EnqueueOutcome::Accepted(id) | EnqueueOutcome::Duplicate(id) => Ok(id),
        EnqueueOutcome::InCooldown { remaining } => Err(FireError::InCooldown(remaining)),
        EnqueueOutcome::Full => Err(FireError::QueueFull),
    }
}

/// What a webhook starts.
pub(crate) enum WebhookTarget {
    Trigger(Arc<Trigger>),
    Automation(Arc<Definition>),
}

/// Asks which trigger or automation a request may fire.
pub(crate) struct Authenticate {
    pub(crate) webhook_request: Arc<WebhookRequest>,
    pub(crate) reply: Reply<Result<WebhookTarget, FireError>>,
}

#[derive(Clone)]
pub(crate) struct Webhooks {
    pub(crate) automations: Automations,
    pub(crate) flood_counter: FloodCounter,
    pub(crate) trigger_file: TriggerFileReceiver,
}

impl Actor for Webhooks {
    type Args = Self;
    type Message = Authenticate;

    async fn start(webhooks: Self, _: &mut Context<Self>) -> Result<Self, Fault> {
        Ok(webhooks)
    }

    async fn handle(&mut self, request: Authenticate, _: &mut Context<Self>) -> Result<(), Fault> {
        let _ = request.reply.send(self.authenticate(&request.webhook_request));
        Ok(())
    }
}

impl Webhooks {
    fn authenticate(&self, webhook_request: &WebhookRequest) -> Result<WebhookTarget, FireError> {
        let Some((target, auth)) = self.find_enabled(&webhook_request.trigger_id) else {
            self.flood_counter.count(FloodEvent::UnknownTrigger(webhook_request.sender()));
            return Err(FireError::NoSuchTrigger);
        };
        if !webhook_request.is_authorized(&auth) {
            self.flood_counter.count(FloodEvent::Unauthorized(webhook_request.sender()));
            return Err(FireError::Unauthorized);
        }
        Ok(target)
    }

    /// The webhook with this id, if it is switched on.
    fn find_enabled(&self, id: &str) -> Option<(WebhookTarget, WebhookAuth)> {
        let file = self.trigger_file.borrow().clone().unwrap_or_default();
        let (target, auth, id) = match file.get(id).map(|trigger| (trigger, &trigger.source)) {
            Some((trigger, TriggerSource::Webhook(auth))) if trigger.enabled => {
                (WebhookTarget::Trigger(trigger.clone()), auth.clone(), trigger.id.clone())
            }
            _ => {
                let definition = self.automations.loaded.borrow().by_webhook.get(id)?.clone();
                (
                    WebhookTarget::Automation(definition.clone()),
                    definition.options.webhook_auth.clone()?,
                    definition.id.clone(),
                )
            }
        };
        if self.automations.is_unable_to_fire(&id) { None } else { Some((target, auth)) }
    }
}

pub(crate) async fn enqueue_webhook_run(
    queue: &RunQueue,
    target: &WebhookTarget,
    webhook_request: &WebhookRequest,
) -> Result<RunId, FireError> {
    let (id, cooldown) = match target {
        WebhookTarget::Trigger(trigger) => (&trigger.id, trigger.cooldown),
        WebhookTarget::Automation(definition) => (&definition.id, Duration::ZERO),
    };
    // A repeated idempotency key succeeds even in a cooldown, and only the store can recognise one.
    if webhook_request.idempotency_key.is_none()
        && let Some(refusal) = queue.refuse_from_cache(id)
    {
        return run_id_or_error(refusal);
    }
    let (job, event) = match target {
        WebhookTarget::Trigger(trigger) => (trigger.job.clone(), webhook_request.event()),
        WebhookTarget::Automation(_) => {
            (Job::of_automation(AutomationStart::Webhook), webhook_request.trigger_variable())
        }
    };
    let run = Run::new(id, Utc::now(), job, event);
    let received = WebhookReceived {
        sender: webhook_request.sender(),
        attribution: Some(run.attribution()),
        body_bytes: webhook_request.body.len(),
    };
    let run = Enqueue {
        // The store queues one run per deduplication key, so a repeated idempotency key adds none.
        deduplication_key: webhook_request
            .idempotency_key
            .as_ref()
            .map(|key| HEXLOWER_PERMISSIVE.encode(digest(&SHA256, key).as_ref())),
        audit_row: Some(NewAuditRow::new(Event::WebhookReceived(received))),
        cooldown,
        ..Enqueue::new(run, MAX_START_DELAY)
    };
    run_id_or_error(queue.enqueue(run, None).await?)
}

impl WebhookRequest {
    fn sender(&self) -> WebhookSender {
        WebhookSender { trigger_id: format!("{:.64}", self.trigger_id).into(), source_ip: self.source_ip }
    }

    /// Checks the token or the signature, in constant time.
    fn is_authorized(&self, auth: &WebhookAuth) -> bool {
        match auth {
            WebhookAuth::Bearer(token) => {
                self.presented_token().is_some_and(|offered| token.matches(&offered))
            }
            WebhookAuth::Hmac(secret) => self.signature.as_deref().is_some_and(|signature| {
                let signature_bytes =
                    HEXLOWER_PERMISSIVE.decode(signature.trim().trim_start_matches("sha256=").as_bytes());
                let key = hmac::Key::new(hmac::HMAC_SHA256, secret.expose().as_bytes());
                signature_bytes
                    .is_ok_and(|signature_bytes| hmac::verify(&key, &self.body, &signature_bytes).is_ok())
            }),
        }
    }

    /// A bearer token, or the password of Basic, which is all that some cameras can send.
    fn presented_token(&self) -> Option<Vec<u8>> {
        let (scheme, credentials) = self.authorization.as_deref()?.split_once(' ')?;
        match scheme.to_ascii_lowercase().as_str() {
            "bearer" => Some(credentials.trim().into()),
            "basic" => Some(
                BASE64
                    .decode(credentials.trim().as_bytes())
                    .ok()?
                    .splitn(2, |&byte| byte == b':')
                    .nth(1)?
                    .into(),
            ),
            _ => None,
        }
    }

    /// The fields of an automation's `trigger` variable, as Home Assistant names them.
    fn trigger_variable(&self) -> Value {
        let form = |text: &[u8]| url::form_urlencoded::parse(text).collect::<Value>();
        let mut fields = json!({"webhook_id": self.trigger_id, "query": form(self.query.as_bytes())});
        // The added brackets use up two levels of the nesting limit, so the variable still parses inside a row.
        let text = String::from_utf8_lossy(&self.body);
        match serde_json::from_str::<[[Value; 1]; 1]>(&format!("[[{}]]", text.trim_start_matches('\u{feff}')))
        {
            Ok([[json]]) => fields["json"] = json,
            Err(_) => fields["data"] = form(if self.is_form { &self.body } else { b"" }),
        }
        fields
    }

    /// A JSON object or a form is the event itself. Anything else is its `body`.
    fn event(&self) -> Value {
        let text = String::from_utf8_lossy(&self.body);
        let text = text.trim_start_matches('\u{feff}').trim();
        // The added brackets use up one level of the nesting limit, so the event still parses inside a row.
        match serde_json::from_str::<[Value; 1]>(&format!("[{text}]")) {
            Ok([object @ Value::Object(_)]) => object,
            _ if text.is_empty() => json!({}),
            Err(_) if self.is_form && text.contains('=') && !text.contains(char::is_whitespace) => {
                url::form_urlencoded::parse(text.as_bytes()).collect()
            }
            Ok([list @ Value::Array(_)]) => json!({"body": list}),
            _ => json!({"body": text}),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn webhook_request(body: &[u8]) -> WebhookRequest {
        let (trigger_id, source_ip) = (String::new(), IpAddr::from([127, 0, 0, 1]));
        WebhookRequest {
            trigger_id,
            source_ip,
            authorization: None,
            signature: None,
            idempotency_key: None,
            is_form: true,
            query: String::new(),
            body: body.into(),
        }
    }

    #[test]
    fn any_body_is_an_event() {
        for (body, event) in [
            (&b""[..], json!({})),
            (b"\xEF\xBB\xBF{\"a\": 1}\r\n", json!({"a": 1})),
            (b"[1]", json!({"body": [1]})),
            (b"room=the+cellar&n=1", json!({"room": "the cellar", "n": "1"})),
            (b"level = 3", json!({"body": "level = 3"})),
            (b"\xFF", json!({"body": "\u{fffd}"})),
        ] {
            assert_eq!(webhook_request(body).event(), event);
        }
        for depth in 120..135 {
            let event =
                webhook_request(format!("{}{}", "[".repeat(depth), "]".repeat(depth)).as_bytes()).event();
            assert!(serde_json::from_str::<Value>(&event.to_string()).is_ok());
        }
    }

    #[test]
    fn a_token_comes_as_bearer_or_basic_and_a_signature_covers_the_body() {
        let with = |header: &str| {
            WebhookRequest { authorization: Some(header.into()), ..webhook_request(b"") }
                .is_authorized(&WebhookAuth::Bearer("a:b".into()))
        };
        assert_eq!(
            ["bearer a:b", "Basic bWU6YTpi", "Bearer a:", "Basic a:b", "a:b"].map(with),
            [true, true, false, false, false]
        );

        // Test case 2 of RFC 4231.
        let signature =
            Some("sha256=5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843".to_owned());
        let signed = |body| {
            WebhookRequest { signature: signature.clone(), ..webhook_request(body) }
                .is_authorized(&WebhookAuth::Hmac("Jefe".into()))
        };
        assert!(signed(b"what do ya want for nothing?") && !signed(b"something else"));
    }
}
