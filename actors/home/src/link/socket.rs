//! Opens the WebSocket and signs in.

use caesar_config::settings::HomeAssistant;
use caesar_net::{CertificateCheck, describe_error};
use caesar_supervisors::Fault;
use futures_util::{SinkExt, StreamExt};
use reqwest::{StatusCode, Upgraded};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use super::protocol::{AuthAnswer, Command};

/// All the states of a large house come as one message.
const MAX_MESSAGE_BYTES: usize = 128 << 20;

pub(super) type Socket = WebSocketStream<Upgraded>;

/// The socket, and Home Assistant's version.
pub(super) async fn open(settings: &HomeAssistant) -> Result<(Socket, String), Fault> {
    let no_token = || Fault::parked("set CAESAR_HA__TOKEN to a long-lived access token from Home Assistant");
    let token = settings.token.as_ref().ok_or_else(no_token)?;
    let sign_in = async {
        let mut socket = upgrade(settings).await?;
        next_auth_answer(&mut socket).await?;
        let auth = caesar_types::to_json(Command::Auth { access_token: token.expose().to_owned() });
        socket.send(Message::text(auth.to_string())).await.map_err(|error| error.to_string())?;
        Ok((next_auth_answer(&mut socket).await?, socket))
    };
    let signed_in =
        timeout(settings.timeout, sign_in).await.unwrap_or_else(|_| Err("it timed out".to_owned()));
    let cannot_reach_fault =
        |cause| Fault::waiting(format!("cannot reach Home Assistant at {}: {cause}", settings.url));
    let (answer, socket) = signed_in.map_err(cannot_reach_fault)?;
    match answer {
        AuthAnswer::AuthOk { ha_version } => Ok((socket, ha_version)),
        AuthAnswer::AuthInvalid => Err(Fault::parked(
            "Home Assistant refused CAESAR_HA__TOKEN; make a new one under Profile > Security",
        )),
        AuthAnswer::Other => Err(cannot_reach_fault(
            "it does not speak Home Assistant's protocol; check CAESAR_HA__URL".to_owned(),
        )),
    }
}

/// Opens the WebSocket through the shared HTTP client, so that TLS is set up in one place.
async fn upgrade(settings: &HomeAssistant) -> Result<Socket, String> {
    let certificates =
        if settings.verify_ssl { CertificateCheck::Verify } else { CertificateCheck::AcceptAny };
    let request = caesar_net::build(caesar_net::builder(certificates))
        .get(settings.url.join("api/websocket"))
        .header("connection", "upgrade")
        .header("upgrade", "websocket")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", generate_key());
    let response = request.send().await.map_err(|error| match describe_error(&error) {
        cause if cause.contains("certificate") => {
            format!("{cause}; trust its issuer, or set CAESAR_HA__VERIFY_SSL=false")
        }
        cause => format!("{cause}; check that it is running, and CAESAR_HA__URL"),
    })?;
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Err(format!(
            "it answered {}; check CAESAR_HA__URL, and that any proxy passes WebSockets",
            response.status()
        ));
    }
    let config = WebSocketConfig::default()
        .read_buffer_size(16 << 10)
        .max_message_size(Some(MAX_MESSAGE_BYTES))
        .max_frame_size(Some(MAX_MESSAGE_BYTES));
    let stream = response.upgrade().await.map_err(|error| describe_error(&error))?;
    Ok(WebSocketStream::from_raw_socket(stream, Role::Client, Some(config)).await)
}

async fn next_auth_answer(socket: &mut Socket) -> Result<AuthAnswer, String> {
    while let Some(message) = socket.next().await {
        if let Message::Text(text) = message.map_err(|error| error.to_string())? {
            return Ok(serde_json::from_str(&text).unwrap_or_default());
        }
    }
    Err("it closed the connection".to_owned())
}
