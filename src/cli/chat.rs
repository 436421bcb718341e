//! `chat`.

use std::io::{IsTerminal, stdin, stdout};

use anyhow::anyhow;
use caesar_config::Settings;
use clap::Args;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::client::Client;
use super::{Format, output};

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
    #[command(flatten)]
    format: Format,
}

impl Chat {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let client = Client::new(&Settings::load()?);
        let session =
            self.session.clone().unwrap_or_else(|| format!("cli-{}", uuid::Uuid::new_v4().simple()));
        if !self.text.is_empty() {
            return self.turn(&client, &session, &self.text.join(" ")).await;
        }
        let is_person = stdin().is_terminal();
        let mut lines = BufReader::new(tokio::io::stdin()).lines();
        loop {
            if is_person {
                eprint!("> ");
            }
            let Some(line) = lines.next_line().await? else { return Ok(()) };
            if !line.trim().is_empty() {
                match self.turn(&client, &session, &line).await {
                    Err(error) if is_person => eprintln!("caesar: {error:#}"),
                    outcome => outcome?,
                }
            }
        }
    }

    async fn turn(&self, client: &Client, session: &str, text: &str) -> anyhow::Result<()> {
        let messages = json!([{"role": "user", "content": text}]);
        let mut body =
            json!({"messages": messages, "model": self.model, "agent": self.agent, "session_id": session});
        if self.format.json {
            output::json(&client.post("/v1/chat", &body).await?);
            return Ok(());
        }
        body["stream"] = true.into();
        let (mut ending, mut is_mid_line) = (Err(anyhow!("the answer broke off")), false);
        let show = |event: &str, data: Value| {
            let text = |key: &str| data[key].as_str().unwrap_or_default();
            if event != "text" && std::mem::take(&mut is_mid_line) {
                say!("");
            }
            match event {
                "text" => output::piece(if std::mem::replace(&mut is_mid_line, true) {
                    text("text")
                } else {
                    text("text").trim_start()
                }),
                "tool_call" if stdout().is_terminal() => say!("  › {}", caesar_net::excerpt(text("summary"))),
                "done" => ending = Ok(()),
                "error" => ending = Err(anyhow!("{}", text("detail"))),
                _ => {}
            }
        };
        client.follow("/v1/chat", &body, show).await?;
        ending
    }
}
