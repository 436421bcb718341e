//! What the gate records, whatever becomes of a call.
#![allow(clippy::unwrap_used)]

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use caesar_config::Policy;
use caesar_config::settings::{Approvals, Database};
use caesar_gate::*;
use caesar_store::{Query, Store};
use caesar_supervisors::{RestartPolicy, Supervisor, Tree};
use caesar_types::{PolicyContext, Source};
use serde_json::{Value, json};
use tokio::sync::Notify;

/// Does as its input says. Its result is the rows that were on disk when it began.
#[derive(Clone)]
struct Probe {
    store: Store,
    began: Arc<Notify>,
    release: Arc<Notify>,
}

#[async_trait]
impl Tool for Probe {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let seen = types(&self.store).await;
        self.began.notify_one();
        match permit.input()["do"].as_str() {
            Some("panic") => panic!("scripted"),
            Some("lose") => return Err(ToolErrorKind::OutcomeUnknown.because("no answer")),
            Some("wait") => self.release.notified().await,
            _ => {}
        }
        Ok(json!(seen))
    }
}

async fn types(store: &Store) -> Vec<String> {
    let query = Query { event_types: vec!["tool".into()], limit: 100, ..Query::default() };
    store.reader().rows(&query).await.unwrap().into_iter().map(|row| row.event_type).collect()
}

struct Rig {
    gate: Gate,
    probe: Probe,
    root: Supervisor,
    _keep: (Tree, tempfile::TempDir),
}

impl Rig {
    async fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let database =
            Database { path: dir.path().join("db"), logs_statements: false, audit_max_string_chars: 0 };
        let (store, _) = Store::open(&database).await.unwrap();
        let rules = "allowed_tools: [act, read, {tool: ask, require_confirm: true}]";
        let approvals = Approvals { lifetime: Duration::from_secs(60), public_url: None };
        let gate = Gate::new(store.clone(), Policy::parse(Path::new(""), rules).unwrap(), None, approvals);
        let root = Supervisor::new("root").with(store.writer()).with(gate.dispatcher());
        let probe = Probe { store, began: Arc::default(), release: Arc::default() };
        for (name, effect) in
            [("act", Effect::Acts), ("read", Effect::Reads), ("ask", Effect::Acts), ("hidden", Effect::Reads)]
        {
            let schema = json!({"properties": {"do": {"type": "string"}}});
            gate.catalogue().register(ToolSpec::new(name, effect, "", schema), probe.clone()).unwrap();
        }
        let tree = Tree::start(&root, RestartPolicy::default(), drop).await.unwrap();
        Self { gate, probe, root, _keep: (tree, dir) }
    }

    async fn call(&self, tool: &str, action: Value) -> Result<CallResult, GateError> {
        self.gate
            .call(&Arc::new(Origin::attended(Caller::SYSTEM, Source::Api)), tool, json!({"do": action}))
            .await
    }

    async fn recorded(&self) -> Vec<String> {
        self.probe.store.flush().await.unwrap();
        types(&self.probe.store).await
    }
}

#[tokio::test]
async fn the_intent_is_on_disk_before_the_action_begins() {
    let rig = Rig::new().await;
    assert_eq!(rig.call("act", "".into()).await.unwrap().output.to_json(), json!(["tool.intent"]));
    assert_eq!(rig.recorded().await, ["tool.intent", "tool.called"]);
}

#[tokio::test]
async fn every_ending_leaves_its_row() {
    for (tool, action, rows) in [
        ("read", json!(""), vec!["tool.called"]),
        ("read", json!("lose"), vec!["tool.called"]),
        ("act", json!(1), vec!["tool.called"]),
        ("act", json!("lose"), vec!["tool.intent", "tool.outcome_unknown", "tool.called"]),
        ("act", json!("panic"), vec!["tool.intent", "tool.outcome_unknown", "tool.called"]),
        ("ask", json!(""), vec![]),
        ("hidden", json!(""), vec!["tool.denied"]),
    ] {
        let rig = Rig::new().await;
        assert_eq!(rig.call(tool, action.clone()).await.is_ok(), tool == "read" && action == "");
        assert_eq!(rig.recorded().await, rows, "{tool} {action}");
    }
}

#[tokio::test]
async fn an_action_outlives_its_caller() {
    let rig = Rig::new().await;
    let mut feed = rig.probe.store.subscribe_rows();
    tokio::select! {
        _ = rig.call("act", "wait".into()) => unreachable!(),
        () = rig.probe.began.notified() => rig.probe.release.notify_one(),
    }
    feed.recv().await.unwrap();
    let result = feed.recv().await.unwrap();
    assert_eq!((result.event_type.as_str(), &result.json()["success"]), ("tool.called", &json!(true)));
}

#[tokio::test]
async fn a_caller_that_leaves_at_any_moment_leaves_one_result_for_each_intent() {
    let rig = Rig::new().await;
    rig.call("act", "".into()).await.unwrap();
    for patience in 0..40 {
        let leave = async {
            for _ in 0..patience * 5 {
                tokio::task::yield_now().await;
            }
        };
        tokio::select! { _ = rig.call("act", "".into()) => {}, () = leave => {} }
    }
    rig.root.remove("gate.dispatch").await.unwrap();
    let rows = rig.recorded().await;
    let count = |event_type: &str| rows.iter().filter(|row| *row == event_type).count();
    assert!(count("tool.intent") > 0 && count("tool.intent") * 2 == rows.len(), "{rows:?}");
}

#[tokio::test]
async fn with_no_writer_there_is_no_action() {
    let rig = Rig::new().await;
    rig.probe.store.ready().await.unwrap();
    rig.root.remove("store.writer").await.unwrap();
    assert!(rig.call("act", "".into()).await.unwrap_err().to_string().starts_with("nothing was done"));
    tokio::time::timeout(Duration::from_millis(50), rig.probe.began.notified()).await.unwrap_err();
}

#[tokio::test]
async fn only_allowed_tools_are_offered() {
    let offered = Rig::new().await.gate.offered_tools(&PolicyContext::UNLIMITED);
    assert_eq!(offered.iter().map(|spec| spec.name.as_str()).collect::<Vec<_>>(), ["act", "ask", "read"]);
}
