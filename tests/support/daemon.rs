use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::time::Duration;

use caesar_config::settings::Database;
use caesar_store::{Query, Reader};
use reqwest::{Method, RequestBuilder};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit};
use serde_json::{Value, json};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Row, SqliteConnection};
use tempfile::TempDir;

use super::{House, Model, Step, free_port, until};

pub(crate) const HOOK_TOKEN: &str = "hook-0123456789-0123456789-0123456789";

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) text: String,
    pub(crate) json: Value,
}

pub(crate) async fn request(request: RequestBuilder) -> Reply {
    let response = request.timeout(Duration::from_secs(180)).send().await.unwrap();
    let (status, text) = (response.status().as_u16(), response.text().await.unwrap());
    Reply { status, json: serde_json::from_str(&text).unwrap_or_default(), text }
}

/// One install in a folder of its own, with a scripted model.
pub(crate) struct Daemon {
    pub(crate) model: Model,
    pub(crate) url: String,
    pub(crate) env: BTreeMap<String, String>,
    /// And any arguments that come first. `CAESAR_BIN` names another build to test.
    pub(crate) program: Vec<PathBuf>,
    folder: TempDir,
    http: reqwest::Client,
    process: Option<Child>,
}

impl Daemon {
    pub(crate) async fn new() -> Self {
        let (port, model, folder) = (free_port(), Model::start().await, TempDir::new().unwrap());
        let http = caesar_net::build(
            caesar_net::builder(caesar_net::CertificateCheck::Verify).no_proxy().pool_max_idle_per_host(0),
        );
        let (model_url, url) = (model.url.clone(), format!("http://127.0.0.1:{port}"));
        let program =
            vec![std::env::var_os("CAESAR_BIN").map_or(env!("CARGO_BIN_EXE_caesar").into(), PathBuf::from)];
        Self { model, url, env: BTreeMap::new(), program, folder, http, process: None }
            .set("SERVER__PORT", port)
            .set("LLM__PROVIDER", "openai")
            .set("LLM__MODEL", "scripted")
            .set("LLM__OPENAI__BASE_URL", model_url)
            .set("SUPERVISION__DRILLS", true)
    }

    pub(crate) fn set(mut self, name: &str, value: impl ToString) -> Self {
        self.env.insert(format!("CAESAR_{name}"), value.to_string());
        self
    }

    pub(crate) fn policy(self, rules: &str) -> Self {
        self.write("policy.yaml", rules);
        self.set("POLICY__RULES_PATH", "policy.yaml")
    }

    pub(crate) fn triggers(self, entries: &[&str]) -> Self {
        self.write("triggers.yaml", &format!("triggers:\n- {}\n", entries.join("\n- ")));
        self.set("PROACTIVE__TRIGGERS_PATH", "triggers.yaml")
    }

    pub(crate) fn automations(self, file: &str) -> Self {
        self.write("automations.yaml", file);
        self.set("PROACTIVE__AUTOMATIONS_PATH", "automations.yaml")
    }

    pub(crate) fn agents(self, file: &str) -> Self {
        self.write("agents.yaml", file);
        self.set("AGENTS__PATH", "agents.yaml")
    }

    /// Gives each name the token `token-of-NAME`, the owner too.
    pub(crate) fn callers(self, roles: &[(&str, &str)]) -> Self {
        roles.iter().fold(self.set("SERVER__TOKEN", "token-of-owner"), |daemon, (name, role)| {
            let group = format!("SERVER__CALLERS__{}", name.to_uppercase());
            daemon
                .set(&format!("{group}__TOKEN"), format!("token-of-{name}"))
                .set(&format!("{group}__ROLE"), role)
        })
    }

    /// Has every request carry the owner's token, unless it sets another.
    pub(crate) fn acting_as_owner(self) -> Self {
        let token = [(reqwest::header::AUTHORIZATION, "Bearer token-of-owner".parse().unwrap())]
            .into_iter()
            .collect();
        let builder =
            caesar_net::builder(caesar_net::CertificateCheck::Verify).no_proxy().pool_max_idle_per_host(0);
        let mut daemon = self;
        daemon.http = caesar_net::build(builder.default_headers(token));
        daemon
    }

    pub(crate) fn at(self, house: &House) -> Self {
        self.set("HA__URL", &house.url).set("HA__TOKEN", "any")
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn command(&self, line: &[&str]) -> Command {
        let mut command = Command::new(&self.program[0]);
        command
            .args(&self.program[1..])
            .args(line)
            .current_dir(&self.folder)
            .env_clear()
            .envs(&self.env)
            .stdin(Stdio::null());
        command.env("PATH", std::env::var_os("PATH").unwrap());
        command
    }

    /// The exit code, and all that it printed.
    pub(crate) async fn cli(&self, line: &[&str]) -> (i32, String) {
        let mut command = self.command(line);
        let Output { status, stdout, stderr } =
            tokio::task::spawn_blocking(move || command.output()).await.unwrap().unwrap();
        (status.code().unwrap(), String::from_utf8([stdout, stderr].concat()).unwrap())
    }

    pub(crate) async fn start(self) -> Self {
        self.start_as(&["praetor", "serve"]).await
    }

    pub(crate) fn host_workers(mut self) -> Self {
        self.spawn(&["legion", "run-worker"]);
        self
    }

    fn spawn(&mut self, line: &[&str]) {
        let log = |name| File::options().create(true).append(true).open(self.path(name)).unwrap();
        self.process = Some(self.command(line).stdout(log("out")).stderr(log("log")).spawn().unwrap());
    }

    pub(crate) async fn start_as(mut self, line: &[&str]) -> Self {
        self.launch(line).await;
        self
    }

    pub(crate) async fn launch(&mut self, line: &[&str]) {
        self.spawn(line);
        until("the daemon answers", async || {
            assert!(self.exit_status().is_none(), "it exited:\n{}", self.read("log"));
            self.http(Method::GET, "/healthz").send().await.ok()
        })
        .await;
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), signal).unwrap();
    }

    /// No file of the daemon's can be written meanwhile.
    pub(crate) async fn with_full_disk<T>(&self, meanwhile: impl Future<Output = T>) -> T {
        self.actor("store.writer", "running").await;
        let (pid, usual) = (Pid::from_raw(self.pid() as i32), getrlimit(Resource::Fsize));
        prlimit(pid, Resource::Fsize, Rlimit { current: Some(0), ..usual }).unwrap();
        let output = meanwhile.await;
        prlimit(pid, Resource::Fsize, usual).unwrap();
        output
    }

    /// Waits for a notification that holds `text`.
    pub(crate) async fn await_notification(&self, text: &str) -> String {
        until(&format!("a notification says {text}"), async || {
            self.model.notifications().into_iter().find(|message| message.contains(text))
        })
        .await
    }

    pub(crate) async fn exited(&mut self) -> ExitStatus {
        until("the daemon exits", async || self.exit_status()).await
    }

    pub(crate) async fn stop(mut self, signal: Signal) -> Self {
        self.signal(signal);
        self.exited().await;
        self
    }

    pub(crate) async fn crash_and_start(self) -> Self {
        self.stop(Signal::KILL).await.start().await
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        self.process.as_mut()?.try_wait().unwrap()
    }

    pub(crate) fn http(&self, method: Method, path: &str) -> RequestBuilder {
        self.http_to(method, &format!("{}{path}", self.url))
    }

    pub(crate) fn http_to(&self, method: Method, url: &str) -> RequestBuilder {
        self.http.request(method, url)
    }

    pub(crate) fn by(&self, caller: &str, method: Method, path: &str) -> RequestBuilder {
        self.http(method, path).bearer_auth(format!("token-of-{caller}"))
    }

    pub(crate) async fn get(&self, path: &str) -> Reply {
        request(self.http(Method::GET, path)).await
    }

    pub(crate) async fn post(&self, path: &str, body: Value) -> Reply {
        request(self.http(Method::POST, path).json(&body)).await
    }

    pub(crate) async fn hook(&self, trigger_id: &str, body: Value) -> Reply {
        request(
            self.http(Method::POST, &format!("/v1/hook/{trigger_id}")).bearer_auth(HOOK_TOKEN).json(&body),
        )
        .await
    }

    pub(crate) async fn chat(&self, text: &str) -> Reply {
        self.post("/v1/chat", json!({"messages": [{"role": "user", "content": text}]})).await
    }

    /// Has the model call one tool, and gives the result that it was shown: JSON, or else a string.
    pub(crate) async fn call(&self, tool: &str, input: Value) -> Value {
        let reply = self.chat(&self.model.cue([Step::call(tool, input), Step::Echo])).await;
        let shown = reply.json["message"]["content"].as_str().unwrap_or_else(|| panic!("{reply:?}"));
        serde_json::from_str(shown).unwrap_or_else(|_| shown.into())
    }

    /// The payloads of one event type, or of a family.
    pub(crate) async fn rows(&self, event_type: &str) -> Vec<Value> {
        let database = Database {
            path: self.path("var/caesar.sqlite3"),
            logs_statements: false,
            audit_max_string_chars: 0,
        };
        let query = Query { event_types: vec![event_type.into()], limit: u32::MAX, ..Query::default() };
        Reader::open(&database).unwrap().rows(&query).await.unwrap().iter().map(|row| row.json()).collect()
    }

    pub(crate) async fn database(&self) -> SqliteConnection {
        SqliteConnectOptions::new().filename(self.path("var/caesar.sqlite3")).connect().await.unwrap()
    }

    /// Runs SQL behind the daemon's back, and gives the number that it selects, if any.
    pub(crate) async fn sql(&self, sql: &str) -> i64 {
        let rows =
            sqlx::raw_sql(sqlx::AssertSqlSafe(sql)).fetch_all(&mut self.database().await).await.unwrap();
        rows.first().map_or(0, |row| row.get(0))
    }

    /// Waits for at least `count` rows.
    pub(crate) async fn await_rows(&self, event_type: &str, count: usize) -> Vec<Value> {
        let what = format!("there are {count} of {event_type}");
        until(&what, async || Some(self.rows(event_type).await).filter(|rows| rows.len() >= count)).await
    }

    /// Waits for a state, and gives the actor as the API shows it.
    pub(crate) async fn actor(&self, name: &str, state: &str) -> Value {
        until(&format!("{name} is {state}"), async || {
            let actors = self.get("/v1/actors").await.json;
            actors.as_array()?.iter().find(|actor| actor["name"] == name && actor["state"] == state).cloned()
        })
        .await
    }

    /// A series such as `caesar_actor_up{actor="http"}`.
    pub(crate) async fn metric(&self, series: &str) -> Option<f64> {
        self.get("/metrics")
            .await
            .text
            .lines()
            .find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
    }

    /// Kills an actor, and waits until that has been counted.
    pub(crate) async fn kill(&self, actor: &str) {
        let series = format!("caesar_actor_restarts_total{{actor=\"{actor}\"}}");
        let before = self.metric(&series).await.unwrap();
        assert_eq!(self.post(&format!("/v1/actors/{actor}/kill"), json!({})).await.status, 202);
        until("the restart is counted", async || {
            self.metric(&series).await.filter(|&now| now == before + 1.0)
        })
        .await;
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
            if std::thread::panicking() {
                eprintln!("--- the daemon's log\n{}", self.read("log"));
            }
        }
    }
}
