use super::*;

fn parse(text: &str) -> Result<Policy, FileError> {
    Policy::parse(Path::new("policy.yaml"), text)
}

#[test]
fn a_file_with_no_rules_allows_nothing() {
    for text in
        ["", "# nothing yet\n", "---\n", "version: 1\n", "version: '1'\nallowed_services:\nallowed_tools: []"]
    {
        assert_eq!(parse(text), Ok(Policy::default()), "{text:?}");
    }
}

#[test]
fn short_and_long_forms_agree() {
    let short = "allowed_services:\n- Light.Turn_On\n- {service: a.b, target: {entity_id: a.c}, require_confirm: yes}";
    let long = "allowed_services:\n- service: light.turn_on\n- service: a.b\n  target:\n    entity_id: [a.c]\n  require_confirm: true";
    assert_eq!(parse(short).unwrap(), parse(long).unwrap());
}

#[test]
fn no_slip_of_the_hand_widens_a_rule() {
    for (rest, line, cause) in [
        ("    targets: {entity_id: light.a}", 4, "targets"),
        ("    target:\n      entity: light.a", 5, "entity"),
        ("    target:", 4, "no value"),
        ("    target: {}", 3, "empty"),
        ("    target: {entity_id: []}", 4, "empty"),
        ("    target: {entity_id: }", 4, "a name or a list"),
        ("    target: {entity_id: all}", 4, "domain.name"),
        ("    target: {entity_id: 'light.a, light.b'}", 4, "domain.name"),
        ("    data:", 4, "no value"),
        ("    data: {brightness: {maximum: 5}}", 4, "maximum"),
        ("    data: {brightness: {min: 9, max: 5}}", 4, "above"),
        ("    require_confirm:", 4, "true or false"),
        ("    require_confirm: true\n    require_confirm: false", 5, "duplicate"),
        ("\ttarget: {entity_id: light.a}", 4, "spaces"),
        ("target: {entity_id: light.a}", 4, "target"),
        ("allowed_tools: [{tool: notify, input: {domain_allowlist: [a.org]}}]", 4, "web_search only"),
        ("allowed_tools: [{tool: call_service, require_confirm: true}]", 4, "allowed_services"),
    ] {
        let error = parse(&format!("version: 1\nallowed_services:\n  - service: light.turn_on\n{rest}\n"))
            .unwrap_err();
        assert!(error.line == Some(line) && error.cause.contains(cause), "{rest}: {error}");
    }
}

#[test]
fn deep_nesting_and_other_versions_are_refused() {
    assert!(parse(&format!("allowed_services: [{{service: a.b, data: {{x: {}", "[".repeat(10_000))).is_err());
    assert!(parse("version: 2").unwrap_err().cause.contains("version 2"));
}

#[test]
fn wildcards_match_any_run_of_characters() {
    for (pattern, name, expected) in [
        ("light.hall_*", "light.hall_1", true),
        ("light.hall_*", "light.hallway", false),
        ("light.*_lamp", "light.desk_lamp", true),
        ("light.a*b*c", "light.abc", true),
        ("light.a*b*c", "light.acc", false),
        ("light.ab*ba", "light.aba", false),
        ("light.*", "lock.door", false),
    ] {
        assert_eq!(pattern.parse::<DomainPattern>().unwrap().matches(name), expected, "{pattern} {name}");
    }
}

#[test]
fn rules_that_reach_anything_are_warned_about() {
    let warnings = |rule: &str| parse(&format!("allowed_services: [{rule}]")).unwrap().warnings().len();
    assert_eq!(["scene.apply", "scene.*", "script.bedtime", "conversation.process"].map(warnings), [1; 4]);
    assert_eq!(
        ["light.turn_on", "{service: scene.turn_on, target: {entity_id: scene.a}}"].map(warnings),
        [0; 2]
    );
}
