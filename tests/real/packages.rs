use std::process::Command;

use serde_json::json;

use crate::house::{self, BED};
use crate::support::{Daemon, Step};

fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
}

#[tokio::test]
async fn the_tarball_and_the_deb_each_switch_a_light() {
    let host = Daemon::new().await;
    run(Command::new("deploy/package").arg(&host.program[0]).env("DIST", host.path("dist")));
    let unpack = "cd dist && sha256sum -c SHA256SUMS-* && dpkg-deb -x *.deb ../deb && tar xf *.tar.gz && mv caesar-*/ ../tar";
    run(Command::new("sh").args(["-c", unpack]).current_dir(host.path("")));
    assert!(host.read("deb/usr/share/bash-completion/completions/caesar").contains("praetor"));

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
