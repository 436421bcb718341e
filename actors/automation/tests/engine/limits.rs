//! A run that goes past a limit ends with an error that names it.

use caesar_types::event::{RunEnding, SuppressionReason};

use crate::simulation::{Simulation, note, on_go, parse};

#[test]
fn a_runaway_run_is_stopped() {
    let double = "{repeat: {count: 30, sequence: {variables: {list: ['{{ list }}', '{{ list }}']}}}}";
    for (step, cause) in [
        (
            note("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}"),
            "too much work",
        ),
        (note("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}"), "template failed"),
        (note("{{ 'x' * 300000 }}"), "256 KiB"),
        (note("{{ 'x' * 10 ** 12 }}"), "template"),
        (note("{{ [1] * 10 ** 9 }}"), "template"),
        (note("{{ 9 ** (9 ** 9) }}"), "template"),
        (note("{{ '%999999999d' % 1 }}"), "template"),
        ("{repeat: {while: '{{ true }}', sequence: []}}".into(), "10000 repeats"),
        (format!("{{variables: {{list: [1]}}}}, {double}"), "1 MiB"),
        ("{variables: {a: &big \"{{ 'x' * 250000 }}\", b: *big, c: *big, d: *big, e: *big}}".into(), "1 MiB"),
    ] {
        let mut home = Simulation::new(&on_go(&format!("actions: [{step}]")), &[]);
        home.set("sensor.go", "1");
        home.pass(60);
        let errors: Vec<_> = home
            .finished
            .iter()
            .map(|run| (run.ending, run.report.error.as_deref().unwrap_or_default()))
            .collect();
        assert!(
            matches!(errors[..], [(RunEnding::Failed, error)] if error.contains(cause)),
            "{step}: {errors:?}"
        );
    }
}

#[test]
fn firings_beyond_the_limit_of_waiting_runs_are_counted() {
    let mut home = Simulation::new(&on_go("mode: parallel, max: 99999, actions: {delay: 60}"), &[]);
    (0..20_002).for_each(|number| home.set("sensor.go", &number.to_string()));
    assert_eq!((home.engine.run_count("it"), home.dropped), (20_000, vec![SuppressionReason::QueueFull; 2]));
}

#[test]
fn a_value_that_holds_itself_or_doubles_itself_can_be_used_without_a_hang() {
    let holds_itself = "{% set ns = namespace() %}{% set ns.a = ns %}";
    let doubled =
        "{% set ns = namespace(a=[1]) %}{% for n in range(60) %}{% set ns.a = [ns.a, ns.a] %}{% endfor %}";
    let nested =
        "{% set ns = namespace(a=[1]) %}{% for n in range(40000) %}{% set ns.a = [ns.a] %}{% endfor %}";
    for value in [holds_itself, doubled, nested] {
        for usage in [
            "",
            "is search('x')",
            "| slugify",
            "| float",
            "| string",
            "~ ''",
            "| join",
            "== ns.a | list",
            "| sort",
            "| upper",
            "| expand",
        ] {
            let step = note(&format!("{value}{{{{ ns.a {usage} }}}}"));
            let mut home = Simulation::new(&on_go(&format!("actions: {step}")), &[]);
            home.set("sensor.go", "1");
            assert_eq!(home.finished.len(), 1, "{step}");
        }
    }
}

#[test]
fn an_automation_that_aliases_make_huge_is_rejected_alone() {
    let (text, aliases) = ("x".repeat(1 << 20), ["*text"; 5000].join(", "));
    let files = parse(&format!(
        "[{}, {{triggers: [], actions: []}}]",
        on_go(&format!("actions: [], variables: {{a: &text {text}, b: [{aliases}]}}"))
    ));
    let errors: Vec<_> = files.errors().collect();
    assert!(
        matches!(errors[..], [error] if error.cause.contains("too big")) && files.definitions().count() == 1
    );
}
