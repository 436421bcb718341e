use std::process::Command;

use serde_json::json;

use crate::provided;
use crate::server::Server;
use crate::support::{Daemon, free_port};

/// With what a user's shell has: the home folder, where uv and cargo keep their things.
async fn daemon(tools: &str) -> Daemon {
    let mut daemon = Daemon::new().await.policy(&format!("allowed_tools: [{tools}]"));
    daemon.env.insert("HOME".into(), std::env::var("HOME").unwrap());
    daemon
}

#[tokio::test]
async fn a_published_mcp_server_works_after_one_add() {
    let daemon = daemon("convert_time").await.start().await;
    let (code, said) =
        daemon.cli(&["plugin", "add", "time", "--", &provided("PYTHON"), "-m", "mcp_server_time"]).await;
    assert!(code == 0 && said.contains("  - convert_time"), "{said}");
    daemon.cli(&["reload"]).await;
    let answer = daemon
        .call(
            "convert_time",
            json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}),
        )
        .await;
    assert!(answer["target"]["datetime"].as_str().unwrap().ends_with("21:00:00+09:00"), "{answer}");
}

#[tokio::test]
async fn a_server_over_http_is_a_plugin_and_is_found_again_after_it_restarts() {
    let port = free_port();
    let script = format!(
        "from mcp.server.fastmcp import FastMCP, Context\nserver = FastMCP('s', port={port})\n\
         @server.tool()\ndef whoami(context: Context) -> int:\n    return len(context.request_context.request.headers['authorization'])\n\
         server.run('streamable-http')"
    );
    let start =
        async || Server::listening(port, Command::new(provided("PYTHON")).args(["-c", &script])).await;
    let (daemon, server) = (daemon("whoami").await.set("PLUGINS__WEB__TOKEN", "0123456789"), start().await);
    let (code, said) = daemon
        .cli(&["plugin", "add", "web", "--bearer", "--url", &format!("http://127.0.0.1:{port}/mcp")])
        .await;
    assert_eq!(code, 0, "{said}");
    let daemon = daemon.start().await;
    assert_eq!(daemon.call("whoami", json!({})).await["result"], "Bearer 0123456789".len());
    drop(server);
    let _server = start().await;
    crate::support::until("it answers again", async || {
        daemon.call("whoami", json!({})).await["result"].as_u64()
    })
    .await;
}

#[tokio::test]
async fn the_scaffolds_load_as_they_are_and_pass_their_own_tests() {
    let daemon = daemon("python, rust")
        .await
        .set("PLUGINS__RUST__GREETING", "Ave")
        .set("PLUGINS__START_TIMEOUT_SECONDS", 120);
    for (lang, test) in [("python", "python3 -m unittest"), ("rust", "cargo test --release --quiet")] {
        assert_eq!(daemon.cli(&["plugin", "new", lang, "--lang", lang]).await.0, 0);
        assert!(
            Command::new("sh")
                .args(["-c", test])
                .current_dir(daemon.path("plugins").join(lang))
                .output()
                .unwrap()
                .status
                .success()
        );
    }
    let daemon = daemon.start().await;
    for (lang, greeting) in [("python", "Hello, wörld!"), ("rust", "Ave, wörld!")] {
        assert_eq!(daemon.call(lang, json!({"name": "wörld"})).await, json!({"text": greeting}));
    }
}

#[tokio::test]
async fn the_mqtt_example_publishes_to_mosquitto() {
    let port = free_port();
    let _broker = Server::listening(port, Command::new("mosquitto").args(["-p", &port.to_string()])).await;
    let daemon = daemon("mqtt_publish").await.set("PLUGINS__MQTT_PUBLISH__BROKER_HOST", "127.0.0.1");
    let daemon = daemon.set("PLUGINS__MQTT_PUBLISH__BROKER_PORT", port);
    daemon
        .cli(&[
            "plugin",
            "install",
            "--path",
            concat!(env!("CARGO_MANIFEST_DIR"), "/examples/plugins/mqtt_publish"),
        ])
        .await;
    // Its libraries are already installed, so uv has nothing to fetch.
    let manifest = daemon.read("plugins/mqtt_publish/plugin.toml");
    daemon.write(
        "plugins/mqtt_publish/plugin.toml",
        &manifest.replace(r#""uv", "run", "--quiet", "--script""#, &format!("{:?}", provided("PYTHON"))),
    );
    let daemon = daemon.start().await;

    let publish = async |topic| {
        daemon.call("mqtt_publish", json!({"topic": topic, "payload": "on ✓", "retain": true})).await
    };
    assert_eq!(publish("caesar/lamp").await, json!({"published": "caesar/lamp"}));
    assert!(publish("zigbee/lock").await.as_str().unwrap().contains("must start with caesar/"));
    let heard = Command::new("mosquitto_sub")
        .args(["-h", "127.0.0.1", "-p", &port.to_string(), "-t", "#", "-v", "-C", "1", "-W", "10"])
        .output();
    assert_eq!(String::from_utf8(heard.unwrap().stdout).unwrap(), "caesar/lamp on ✓\n");
}

#[tokio::test]
async fn an_install_from_git_records_its_commit() {
    let daemon = daemon("ping").await.plugin("ping", "", "");
    std::fs::rename(daemon.path("plugins/ping"), daemon.path("source")).unwrap();
    let git = |words: &str| {
        let output =
            Command::new("git").args(words.split(' ')).current_dir(daemon.path("source")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    for words in ["init", "add .", "-c user.name=test -c user.email=test@example.org commit -m first"] {
        git(words);
    }
    assert_eq!(daemon.cli(&["plugin", "install", "--git", "source"]).await.0, 0);
    let info: serde_json::Value = daemon.cli(&["plugin", "info", "ping", "--json"]).await.1.parse().unwrap();
    assert_eq!(info["origin"]["commit"], git("rev-parse HEAD").trim());
    assert!(daemon.start().await.call("ping", json!({})).await["pid"].is_u64());
}

#[tokio::test]
async fn servers_that_npx_and_uvx_start_work_in_the_sandbox() {
    let mut daemon = daemon("convert_time, read_text_file").await;
    daemon.env.extend(
        std::env::vars()
            .filter(|(name, _)| ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"].contains(&name.as_str())),
    );
    daemon.write(".env", "# hush");
    daemon.write("notes/list.txt", "milk");
    let folder = daemon.path("").display().to_string();
    for command in [
        "time -- uvx mcp-server-time".to_owned(),
        format!("files -- npx --yes @modelcontextprotocol/server-filesystem {folder}"),
    ] {
        let (code, said) =
            daemon.cli(&["plugin", "add"].into_iter().chain(command.split(' ')).collect::<Vec<_>>()).await;
        assert_eq!(code, 0, "{said}");
    }
    // The server would serve the whole folder. The sandbox narrows that to the notes.
    let manifest = daemon.read("plugins/files/plugin.toml");
    let (head, sandbox) = manifest.split_once("[sandbox]").unwrap();
    daemon.write(
        "plugins/files/plugin.toml",
        &format!("{head}[sandbox]{}", sandbox.replace(folder.trim_end_matches('/'), "../../notes")),
    );
    let daemon = daemon.set("PLUGINS__START_TIMEOUT_SECONDS", 60).start().await;
    for worker in ["legion.time", "legion.files"] {
        daemon.actor(worker, "running").await;
    }
    let time = json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"});
    assert!(daemon.call("convert_time", time).await.to_string().contains("21:00"));
    let read = async |file: &str| {
        daemon.call("read_text_file", json!({"path": daemon.path(file)})).await.to_string()
    };
    assert!(read("notes/list.txt").await.contains("milk"));
    assert!(read(".env").await.contains("read = ["), "{}", read(".env").await);
}
