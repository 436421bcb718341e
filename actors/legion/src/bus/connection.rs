//! A NATS connection that reports its loss to its owner instead of reconnecting.
//!
//! The client would reconnect by itself and then send what it had buffered, so a task could arrive
//! long after its caller was told that it had failed. Instead the owner starts afresh.

use std::sync::Arc;
use std::time::Duration;

use async_nats::{Client, ConnectErrorKind, ConnectOptions, Event};
use caesar_config::settings::Bus;
use caesar_supervisors::Fault;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::protocol::REPLY_PREFIX;

/// Connects and disconnects. Returns the server's version.
pub async fn probe(settings: &Bus) -> Result<String, Fault> {
    Ok(connect(settings).await?.0.server_info().version)
}

/// The client, and a task for its owner that fails when the connection does.
pub(super) async fn connect(
    settings: &Bus,
) -> Result<(Client, impl Future<Output = Result<(), Fault>> + use<>), Fault> {
    let lost = Arc::new(Notify::new());
    let on_event = {
        let lost = lost.clone();
        move |event| {
            match event {
                Event::Disconnected | Event::Closed => lost.notify_one(),
                Event::Connected => {}
                event => tracing::warn!(%event, "NATS reported a problem"),
            }
            async {}
        }
    };
    let mut options = ConnectOptions::new()
        .name(settings.connection_name.as_deref().unwrap_or("caesar"))
        .connection_timeout(settings.connect_timeout)
        .request_timeout(Some(settings.request_timeout))
        .ping_interval(Duration::from_secs(10))
        .custom_inbox_prefix(REPLY_PREFIX)
        .subscription_capacity(1024)
        .max_reconnects(1)
        .event_callback(on_event);
    let url = Url::parse(settings.url.expose()).ok();
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    options = match (&settings.nkey_seed, url.as_ref().map(|url| (url.username(), url.password()))) {
        (Some(seed), _) => options.nkey(seed.expose().to_owned()),
        (None, Some((user, Some(password)))) => options.user_and_password(decoded(user), decoded(password)),
        (None, Some((token, None))) if !token.is_empty() => options.token(decoded(token)),
        _ => options,
    };
    let unreachable_fault = |why: String| {
        Fault::waiting(format!("cannot reach NATS: {why}; check that it is running, and CAESAR_BUS__URL"))
    };
    let connected = timeout(2 * settings.connect_timeout, options.connect(settings.url.expose())).await;
    let client = connected.map_err(|_| unreachable_fault("it timed out".into()))?.map_err(
        |error| match error.kind() {
            ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => Fault::parked(
                "NATS refused the credentials; check CAESAR_BUS__AUTH__NKEY_SEED_PATH and the server's users",
            ),
            ConnectErrorKind::ServerParse => {
                Fault::parked("CAESAR_BUS__URL must be of the form nats://host:4222")
            }
            _ => unreachable_fault(settings.url.scrub(&error.to_string())),
        },
    )?;
    Ok((client, async move {
        lost.notified().await;
        Err(Fault::waiting("lost the connection to NATS"))
    }))
}
