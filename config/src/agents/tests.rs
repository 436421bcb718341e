use super::*;

fn load(file: &str, prompt: &str) -> Result<Agents, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("agents.yaml"), file).unwrap();
    std::fs::write(folder.path().join("p.md"), prompt).unwrap();
    Agents::load(&folder.path().join("agents.yaml")).map_err(|error| error.to_string())
}

#[test]
fn agents_keep_their_order_and_a_blank_limit_allows_nothing() {
    let agents =
        load("\u{feff}agents:\r\n  zeta:\r\n    tools:\r\n    description:\r\n  alpha: {services: light.*}\r\n  bare:\r\n", "")
            .unwrap()
            .agents;
    let read: Vec<_> =
        agents.iter().map(|agent| (&*agent.name, agent.tools.as_ref().map(Vec::len))).collect();
    assert_eq!(read, [("zeta", Some(0)), ("alpha", None), ("bare", None)]);
}

#[test]
fn each_mistake_is_named_with_its_place() {
    let with = |resolver: &str| {
        format!("resolvers: {{room: {resolver}}}\nagents:\n  a: {{prompts: {{system: p.md}}}}")
    };
    for (file, prompt, complaint) in [
        (
            with("{}"),
            "\n{{rooom}}",
            "p.md, line 2: {{rooom}} is not declared under `resolvers:`; did you mean room?",
        ),
        (with("{scope: agent}"), "{{room}}", "has the scope `agent`"),
        (with("{attribute: x}"), "", "an attribute needs an entity"),
        ("agents:\n  a: {protectd: true}".into(), "", "line 2: unknown field `protectd`"),
        ("agents:\n  a: {}\n  b: {roles: [adult]}".into(), "", "line 3: agent b: roles need"),
        ("agents:\n  a: {protected: true}\n  a: {}".into(), "", "line 3"),
        ("agents:".into(), "", "it has no agent"),
        ("agents: {a: {prompts: {system: gone.md}}}".into(), "", "gone.md: there is no such file"),
    ] {
        let error = load(&file, prompt).unwrap_err();
        assert!(error.contains(complaint), "{error}");
    }
}
