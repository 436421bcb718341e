//! Headless Chromium, through WebDriver.

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::server::Server;
use crate::support::{free_port, request, until};

pub(crate) const ENTER: &str = "\u{e007}";

pub(crate) struct Browser {
    session: String,
    driver: Server,
    _profile: TempDir,
}

impl Browser {
    pub(crate) async fn open() -> Self {
        let (port, profile) = (free_port(), TempDir::new().unwrap());
        let driver = Server::listening(
            port,
            Command::new("chromedriver").arg(format!("--port={port}")).process_group(0),
        )
        .await;
        let flags = format!(
            "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
             --disable-component-update --disable-sync --disable-dev-shm-usage --user-data-dir={}",
            profile.path().display()
        );
        // Chromium will not start as root with its sandbox.
        let args: Vec<_> =
            flags.split(' ').chain(rustix::process::geteuid().is_root().then_some("--no-sandbox")).collect();
        let wanted =
            json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "WARNING"}});
        let mut browser =
            Self { session: format!("http://127.0.0.1:{port}/session"), driver, _profile: profile };
        let session = browser.send("", json!({"capabilities": {"alwaysMatch": wanted}})).await.unwrap();
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    async fn send(&self, path: &str, body: Value) -> Result<Value, String> {
        let mut reply = request(crate::client().post(format!("{}{path}", self.session)).json(&body)).await;
        if reply.status == 200 { Ok(reply.json["value"].take()) } else { Err(reply.text) }
    }

    async fn devtools(&self, cmd: &str, params: Value) -> Value {
        self.send("/goog/cdp/execute", json!({"cmd": cmd, "params": params})).await.unwrap()
    }

    pub(crate) async fn go(&self, url: &str) {
        self.send("/url", json!({"url": url})).await.unwrap();
    }

    /// Types into an element. `ENTER` presses a button, as a keyboard would.
    pub(crate) async fn keys(&self, selector: &str, text: &str) {
        until(&format!("{selector} takes keys"), async || {
            let found =
                self.send("/element", json!({"using": "css selector", "value": selector})).await.ok()?;
            let id = found.as_object()?.values().next()?.as_str()?;
            self.send(&format!("/element/{id}/value"), json!({"text": text})).await.ok()
        })
        .await;
    }

    pub(crate) async fn evaluate(&self, expression: &str) -> Value {
        self.send("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
            .await
            .unwrap_or_default()
    }

    pub(crate) async fn sees(&self, selector: &str, text: &str) {
        let expression =
            format!("document.querySelector({})?.textContent.includes({})", json!(selector), json!(text));
        until(&format!("{selector} shows {text}"), async || {
            (self.evaluate(&expression).await == true).then_some(())
        })
        .await;
    }

    pub(crate) async fn emulate(&self, (width, height): (u32, u32), scheme: &str) {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", metrics).await;
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        )
        .await;
    }

    /// Scrolls to an element, and gives its middle.
    pub(crate) async fn middle_of(&self, selector: &str) -> Value {
        let expression = format!(
            "(element => {{ element.scrollIntoView({{block: 'center'}}); const box = element.getBoundingClientRect();
                return {{x: box.x + box.width / 2, y: box.y + box.height / 2}} }})(document.querySelector({}))",
            json!(selector)
        );
        until(&format!("{selector} is there"), async || {
            Some(self.evaluate(&expression).await).filter(Value::is_object)
        })
        .await
    }

    /// `count` is 2 for the second click of a double click.
    pub(crate) async fn click_at(&self, point: &Value, count: u8) {
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": point["x"], "y": point["y"], "button": "left", "clickCount": count});
            self.devtools("Input.dispatchMouseEvent", event).await;
        }
    }

    /// The rules of axe-core that the page breaks, each with the first element that does.
    pub(crate) async fn accessibility_faults(&self) -> Value {
        let axe = std::fs::read_to_string(crate::provided("AXE")).unwrap();
        let run = "return axe.run().then(found => found.violations.map(rule => `${rule.id}: ${rule.nodes[0].html} ${rule.nodes[0].failureSummary}`))";
        self.send("/execute/sync", json!({"script": format!("{axe};{run}"), "args": []})).await.unwrap()
    }

    pub(crate) async fn screenshot(&self) -> Vec<u8> {
        let shot = self.devtools("Page.captureScreenshot", json!({})).await;
        data_encoding::BASE64.decode(shot["data"].as_str().unwrap().as_bytes()).unwrap()
    }

    /// Warnings and errors since this was last asked. A breach of the content security policy is one.
    pub(crate) async fn console(&self) -> Value {
        self.send("/se/log", json!({"type": "browser"})).await.unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.driver.0), Signal::KILL);
    }
}
