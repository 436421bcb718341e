//! A plugin with a `[sandbox]`. These need a kernel with Landlock, from Linux 6.12 on.

use serde_json::json;

use crate::support::{Daemon, PROGRAM};

async fn confined(sandbox: &str) -> Daemon {
    let daemon = Daemon::new().await.policy("allowed_tools: [ping]").plugin("ping", "", sandbox);
    for (file, text) in [
        (".env", "# hush"),
        ("plugins/ping/notes", "own notes"),
        ("readable/list", "milk"),
        ("written/keep", ""),
    ] {
        daemon.write(file, text);
    }
    daemon
}

async fn attempt(daemon: &Daemon, what: &str) -> String {
    daemon.call("ping", json!({"try": what})).await.to_string()
}

#[tokio::test]
async fn it_reaches_only_what_its_manifest_names_and_each_denial_says_what_would_allow_it() {
    let daemon = confined("[sandbox]\nread = ['../../readable']\nwrite = ['../../written']\nnetwork = false")
        .await
        .start()
        .await;
    let (folder, port) =
        (daemon.path("").display().to_string(), |url: &str| url.rsplit(':').next().unwrap().to_owned());
    for (what, expected) in [
        ("read notes".to_owned(), "own notes".to_owned()),
        (format!("read {folder}readable/list"), "milk".into()),
        (format!("write {folder}written/new"), "written".into()),
        ("write $DATA/new".into(), "written".into()),
        ("write $DATA/tmp/new".into(), "written".into()),
        (format!("connect {}", port(&daemon.url)), "connected".into()),
        (format!("read {folder}.env"), format!(r#"read = [\"{folder}.env\"]"#)),
        (format!("read {folder}var/caesar.sqlite3"), "Permission denied".into()),
        (format!("read /proc/{}/environ", daemon.pid()), "Permission denied".into()),
        (format!("read /proc/{}/cwd/.env", daemon.pid()), "Permission denied".into()),
        (format!("write {folder}readable/new"), format!(r#"write = [\"{folder}readable\"]"#)),
        (format!("write {folder}new"), format!(r#"write = [\"{folder}new\"], which must exist"#)),
        ("write plugin.toml".into(), "Permission denied".into()),
        (format!("connect {}", port(&daemon.model.url)), "network = true".into()),
        (format!("signal {}", daemon.pid()), "false".into()),
    ] {
        let answer = attempt(&daemon, &what).await;
        assert!(answer.contains(&expected), "{what}: {answer}");
    }
    assert!(daemon.cli(&["doctor"]).await.1.contains("ping is confined"));
}

#[tokio::test]
async fn its_processes_and_its_memory_are_limited() {
    let mut daemon = confined("memory_limit_mib = 200\n[sandbox]\nmax_processes = 20").await;
    // The kernel does not count root's processes.
    if rustix::process::getuid().is_root() {
        let (caesar, plugin) = (daemon.path("caesar"), daemon.path("plugins/ping/program"));
        std::fs::copy(&daemon.program[0], &caesar).and_then(|_| std::fs::copy(&*PROGRAM, &plugin)).unwrap();
        daemon.write(
            "plugins/ping/plugin.toml",
            &daemon.read("plugins/ping/plugin.toml").replace(PROGRAM.to_str().unwrap(), "./program"),
        );
        std::os::unix::fs::chown(daemon.path(""), Some(65534), None).unwrap();
        daemon.program = vec!["setpriv".into(), "--reuid=65534".into(), caesar];
    }
    let daemon = daemon.start().await;
    assert!(attempt(&daemon, "spawn 5").await.contains("spawned"));
    let answer = attempt(&daemon, "spawn 2000").await;
    assert!(answer.contains("max_processes = 40") || answer.contains("memory_limit_mib"), "{answer}");
    daemon.call("ping", json!({"do": "leak"})).await;
    let error = daemon.await_rows("actor.restarted", 1).await[0]["error"].to_string();
    assert!(error.contains("memory_limit_mib = 400"), "{error}");
}

#[tokio::test]
async fn with_no_section_it_runs_as_before_and_doctor_names_each_way_out() {
    let daemon = confined("").await.plugin("wide", "", "[sandbox]\nread = ['../..']").plugin(
        "writer",
        "",
        "[sandbox]\nwrite = ['.']",
    );
    let daemon = daemon.start().await;
    assert!(attempt(&daemon, "read ../../.env").await.contains("hush"));
    let findings = daemon.cli(&["doctor"]).await.1;
    for finding in
        ["ping is not confined", "wide can read", "writer can rewrite", "with no CAESAR_SERVER__TOKEN"]
    {
        assert!(findings.contains(finding), "{finding}: {findings}");
    }
}
