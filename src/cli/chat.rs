//! `caesar chat`: sends turns to the running daemon, and prints its answers.

use std::io::{IsTerminal, stdin, stdout};

use anyhow::anyhow;
use caesar_brain::Answer;
use caesar_config::Settings;
use caesar_types::{Message, Role};
use clap::Args;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::client::Client;
use super::{OutputFormat, output};
use crate::http::chat::{ChatEvent, ChatRequest};

#[derive(Args)]
pub(super) struct Chat {
    /// What to say. With none, each line of standard input is a turn of one conversation
    text: Vec<String>,
    /// Continue the conversation of this name, or begin it [default: a new one]
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    /// The agent to ask [default: the router's choice]
    #[arg(long)]
    agent: Option<String>,
    /// Another model: NAME, or PROVIDER:NAME
    #[arg(long)]
    model: Option<String>,
    /// The area that you are in, for a command that names no room
    #[arg(long)]
    area: Option<String>,
    /// The language that you speak, such as de
    #[arg(long, value_name = "CODE")]
    language: Option<String>,
    #[command(flatten)]
    format: OutputFormat,
}

impl Chat {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let client = Client::new(&Settings::load()?);
        let session =
            self.session.clone().unwrap_or_else(|| format!("cli-{}", uuid::Uuid::new_v4().simple()));
        if !self.text.is_empty() {
            return self.send_turn(&client, &session, &self.text.join(" ")).await;
        }
        let is_interactive = stdin().is_terminal();
        let mut lines = BufReader::new(tokio::io::stdin()).lines();
        loop {
            if is_interactive {
                eprint!("> ");
            }
            let Some(line) = lines.next_line().await? else { return Ok(()) };
            if !line.trim().is_empty() {
                match self.send_turn(&client, &session, &line).await {
                    Err(error) if is_interactive => eprintln!("caesar: {error:#}"),
                    outcome => outcome?,
                }
            }
        }
    }

    async fn send_turn(&self, client: &Client, session: &str, text: &str) -> anyhow::Result<()> {
        let chat = caesar_brain::Chat {
            messages: vec![Message::new(Role::User, text)],
            model: self.model.clone(),
            session_id: Some(session.into()),
            agent: self.agent.clone(),
            area: self.area.clone(),
            language: self.language.clone(),
            ..Default::default()
        };
        let request = ChatRequest { chat, stream: Some(!self.format.json) };
        if self.format.json {
            output::json(&client.post::<Answer>("/v1/chat", &request).await?);
            return Ok(());
        }
        let (mut result, mut is_mid_line) = (Err(anyhow!("the answer broke off")), false);
        let print_event = |event| {
            let is_text = matches!(event, ChatEvent::Text { .. });
            let was_mid_line = std::mem::replace(&mut is_mid_line, is_text);
            if was_mid_line && !is_text {
                print_line!("");
            }
            match event {
                ChatEvent::Text { text } => {
                    output::print(if was_mid_line { &text } else { text.trim_start() })
                }
                ChatEvent::ToolCall { summary, .. } if stdout().is_terminal() => {
                    print_line!("  › {}", caesar_net::excerpt(&summary))
                }
                ChatEvent::ToolCall { .. } | ChatEvent::ToolResult { .. } => {}
                ChatEvent::Done(_) => result = Ok(()),
                ChatEvent::Error { detail, .. } => result = Err(anyhow!(detail)),
            }
        };
        client.post_for_events("/v1/chat", &request, print_event).await?;
        result
    }
}
