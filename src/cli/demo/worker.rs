//! The demo's plugin: a real process that answers the MCP handshake, and later crashes on purpose.

use std::time::Duration;

use anyhow::bail;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};
use tokio::time::timeout;

/// Long enough that the repeated crashes do not get the plugin quarantined.
pub(super) const TIME_UNTIL_CRASH: Duration = Duration::from_secs(15);

pub(crate) async fn run() -> anyhow::Result<()> {
    let serve = async {
        let mut lines = BufReader::new(stdin()).lines();
        while let Some(line) = lines.next_line().await? {
            let request: Value = serde_json::from_str(&line)?;
            let server = json!({"name": "flaky", "version": crate::VERSION});
            let result = match request["method"].as_str() {
                Some("initialize") => {
                    json!({"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": server})
                }
                Some("ping") => json!({}),
                _ => continue,
            };
            println!("{}", json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
        }
        Ok(())
    };
    timeout(TIME_UNTIL_CRASH, serve).await.unwrap_or_else(|_| bail!("crashing on purpose, for the demo"))
}
