//! `caesar up --demo`. Only the house is simulated: it speaks Home Assistant's protocol to the real client.

mod house;
pub(crate) mod worker;

use std::net::SocketAddr;
use std::path::Path;

use caesar_brain::Chat;
use caesar_config::Settings;
use caesar_gate::Caller;
use caesar_types::{Message, Role, Source};
use serde_json::json;
use tempfile::TempDir;

use self::house::SimulatedHouse;
use crate::handles::Handles;

/// The prefixes of the only environment variables that the demo reads, so that it touches no real set-up.
const INHERITED_VARIABLES: [&str; 5] =
    ["CAESAR_SERVER__", "CAESAR_LLM__", "CAESAR_LOG__", "ANTHROPIC_API_KEY", "OPENAI_API_KEY"];
/// The messages that the demo sends at its start, each after its heading.
const SAMPLE_MESSAGES: [(&str, &str); 4] = [
    ("A command", "turn on the kitchen lights"),
    ("A question", "how warm is the bedroom?"),
    ("A denial", "open the garage"),
    ("An approval", "unlock the front door"),
];

/// Dropping it deletes its folder.
pub(crate) struct Demo {
    folder: TempDir,
    house: SimulatedHouse,
    /// The dashboard's login token.
    token: String,
}

impl Demo {
    /// Moves the process into a new folder, and gives the settings that it wrote there.
    pub(crate) fn prepare(
        override_address: impl FnOnce(&mut SocketAddr),
    ) -> anyhow::Result<(Self, Settings)> {
        let (folder, house) = (TempDir::with_prefix("caesar-demo-")?, SimulatedHouse::bind()?);
        let (token, program) =
            (format!("{:.16}", uuid::Uuid::new_v4().simple().to_string()), std::env::current_exe()?);
        std::env::set_current_dir(&folder)?;
        std::fs::create_dir_all("plugins/flaky")?;
        let manifest =
            include_str!("plugin.toml").replace("\"caesar\"", &json!(program.to_string_lossy()).to_string());
        std::fs::write("plugins/flaky/plugin.toml", manifest)?;
        std::fs::write("policy.yaml", include_str!("policy.yaml"))?;
        std::fs::write("automations.yaml", include_str!("automations.yaml"))?;
        std::fs::write("triggers.yaml", include_str!("triggers.yaml"))?;

        let load_settings = || {
            let variables = std::env::vars_os()
                .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
            Settings::from_sources(
                Path::new(".env"),
                variables
                    .filter(|(name, _)| INHERITED_VARIABLES.iter().any(|prefix| name.starts_with(prefix))),
            )
        };
        let mut listen_address = load_settings()?.server.address;
        override_address(&mut listen_address);
        let dotenv = format!(
            "CAESAR_HA__URL=http://{}\nCAESAR_HA__TOKEN=simulated\nCAESAR_DASHBOARD__TOKEN={token}\n\
             CAESAR_SERVER__PORT={}\nCAESAR_POLICY__RULES_PATH=policy.yaml\n\
             CAESAR_PROACTIVE__AUTOMATIONS_PATH=automations.yaml\n\
             CAESAR_PROACTIVE__TRIGGERS_PATH=triggers.yaml\nCAESAR_LOG__LEVEL=ERROR\n",
            house.address()?,
            listen_address.port()
        );
        std::fs::write(".env", dotenv)?;
        Ok((Self { folder, house, token }, Settings { is_demo: true, ..load_settings()? }))
    }

    /// Starts the house, sends the messages in `SAMPLE_MESSAGES`, and gives the transcript and what to try next.
    pub(crate) async fn start_and_send_samples(&self, handles: &Handles) -> String {
        handles.root.add(self.house.child());
        let mut text = "This is a demo in a simulated house. Everything else is the real thing.\n".to_owned();
        for (title, message) in SAMPLE_MESSAGES {
            let reply = send_message(handles, message).await.unwrap_or_else(|error| error.to_string());
            text += &format!("\n{title:>13}  > {message}\n{:13}    {reply}", "");
        }
        let (address, token, folder) =
            (handles.settings.server.local_address(), &self.token, self.folder.path().display());
        text + &format!(
            "\n\nOpen http://{address}/dashboard and log in with {token}\n\n\
             \x20 - Approve the door. An automation then lights the hall for half a minute, and locks up.\n\
             \x20 - Watch legion.flaky in the tree. It crashes every {} seconds, and comes back.\n\
             \x20 - Chat: plain commands need no model. Try \"set the bedside lamp to 30%\".\n\n\
             Commands such as `caesar status` work in {folder}. \
             Ctrl-C ends the demo and removes that folder.",
            worker::TIME_UNTIL_CRASH.as_secs()
        )
    }
}

async fn send_message(Handles { brain, settings, .. }: &Handles, text: &str) -> anyhow::Result<String> {
    let chat_slot = brain.admit(Caller::authenticate_locally(&settings.server)?, Source::Demo)?;
    let chat = Chat {
        messages: vec![Message::new(Role::User, text)],
        session_id: Some("tour".into()),
        ..Chat::default()
    };
    Ok(brain.chat(chat_slot, chat).await?.message.content)
}
