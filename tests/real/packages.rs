use std::process::Command;

use serde_json::json;

use crate::house::{self, BED};
use crate::support::{Daemon, Step};

fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
}

#[tokio::test]
async fn the_tarball_the_deb_and_the_addon_each_switch_a_light() {
    let host = Daemon::new().await;
    run(Command::new("deploy/package").arg(&host.program[0]).env("DIST", host.path("dist")));
    let unpack = "cd dist && sha256sum -c SHA256SUMS-* && dpkg-deb -x *.deb ../deb && tar xf *.tar.gz && mv caesar-*/ ../tar \
        && tar xf *.tgz && mv caesar/ ../addon";
    run(Command::new("sh").args(["-c", unpack]).current_dir(host.path("")));
    assert!(host.read("deb/usr/share/bash-completion/completions/caesar").contains("praetor"));

    run_the_addon(&host).await;
    for (program, state) in [("tar/caesar", "on"), ("deb/usr/bin/caesar", "off")] {
        let mut daemon = house::daemon("allowed_services: [light.*]").await;
        daemon.program = vec![host.path(program)];
        let daemon = daemon.start_as(&["up"]).await;
        daemon.actor("home.link", "running").await;
        let input = json!({"domain": "light", "service": format!("turn_{state}"), "entity_id": BED});
        let cue = daemon.model.cue([Step::call("call_service", input), Step::Echo]);
        let (code, said) = daemon.cli(&["chat", &cue]).await;
        assert!(code == 0 && said.contains(r#""confirmed":true"#), "{said}");
        assert_eq!(house::state(BED).await, state);
    }
}

/// As the Supervisor would, with nginx for its proxy to Home Assistant.
async fn run_the_addon(host: &Daemon) {
    let manifest = host.read("addon/config.yaml");
    assert!(manifest.contains(&format!("\nversion: {}\n", env!("CARGO_PKG_VERSION"))));
    let schema = manifest.split_once("\nschema:\n").unwrap().1;
    for option in schema.lines().map(|line| line.trim().split(':').next().unwrap()) {
        assert!(
            ["addon/start.py", "addon/translations/en.yaml"]
                .iter()
                .all(|file| host.read(file).contains(option)),
            "{option}"
        );
    }

    let (port, mut daemon) = (crate::support::free_port(), Daemon::new().await);
    let core = format!(
        "location /core/ {{ proxy_pass {}/; proxy_http_version 1.1;
            proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade; }}",
        crate::provided("HA_URL")
    );
    let _supervisor = crate::server::nginx(&host.path("nginx"), port, &core).await;
    host.write("options.json", &json!({"model": "", "import_automations": true}).to_string());
    let path = format!("PATH={}:{}", host.path("addon").display(), std::env::var("PATH").unwrap());
    daemon.program = vec![
        "env".into(),
        path.into(),
        "python3".into(),
        host.path("addon/start.py"),
        host.path("options.json"),
    ];
    daemon.env.insert("SUPERVISOR_TOKEN".into(), crate::provided("HA_TOKEN"));
    house::switch("light.turn_off", BED).await;
    let daemon = daemon.set("HA__URL", format!("http://127.0.0.1:{port}/core")).start_as(&[]).await;

    assert_eq!(daemon.chat("turn on the bed light").await.status, 401);
    daemon.await_rows("ha.subscription.opened", 1).await;
    let chat = json!({"messages": [{"role": "user", "content": "turn on the bed light"}]});
    let with_token =
        daemon.http(reqwest::Method::POST, "/v1/chat").bearer_auth(daemon.read("api-token")).json(&chat);
    assert!(crate::support::request(with_token).await.text.contains("Turned on Bed Light."));
}
