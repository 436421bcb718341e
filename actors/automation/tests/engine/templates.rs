//! Templates give what they give in Home Assistant.

use caesar_automation::DelegatedExpression;
use caesar_types::EntityState;

use crate::simulation::{Simulation, note, on_go};
use crate::template_table;

fn render(template: &str) -> Simulation {
    let mut home = Simulation::new(&on_go(&format!("actions: {}", note(template))), &[]);
    serde_json::from_str::<Vec<EntityState>>(template_table::STATES)
        .unwrap()
        .into_iter()
        .for_each(|state| home.put(state));
    home.set("sensor.go", "1");
    home
}

#[test]
fn each_template_of_the_table_is_rendered_here_with_home_assistants_result() {
    let mut differences = Vec::new();
    for (template, expected) in template_table::cases() {
        let home = render(&template);
        let error = home.finished.first().and_then(|run| run.report.error.as_deref());
        if !home.questions.is_empty() {
            differences.push(format!("{template} was left to Home Assistant"));
        } else if home.values().get(0) != expected.as_ref() {
            differences.push(format!("{template} gave {} ({error:?}), not {expected:?}", home.values()));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn what_is_not_built_here_is_left_to_home_assistant() {
    for template in [
        "{{ 'a' | md5 }}",
        "{{ ['a'] | map('md5') | list }}",
        "{{ distance('zone.home') }}",
        "{{ 'a'.center(5) }}",
        "{{ 255, 0, 0 }}",
        "{% for n in 1, 2 %}{{ +n }}{% else: %}{% endfor %}",
        "{{ states('sensor.t_temperature', rounded=true) }}",
        &format!("{{{{ 1{} }}}}", " | abs".repeat(9000)),
        &format!("{{{{ {} 1 }}}}", "not ".repeat(9000)),
        &format!("{{% if a %}}{}{{% endif %}}", "{% elif a %}".repeat(4000)),
        "{{ state_attr('camera.porch', 'entity_picture') }}",
        "{% from 'tools.jinja' import tidy %}{{ tidy(1) }}",
        "{% set all = [] %}{% do all.append(1) %}",
    ] {
        let asked: Vec<_> =
            render(template).questions.into_iter().map(|question| question.expression).collect();
        assert_eq!(asked, [DelegatedExpression::Template(format!("={template}").into())]);
    }
}

#[test]
fn a_state_that_looks_like_a_template_stays_text() {
    let mut home = Simulation::new(
        &on_go(&format!(
            "variables: {{text: '{{{{ trigger.to_state.state }}}}'}}, actions: {}",
            note("say {{ text }}")
        )),
        &[],
    );
    home.set("sensor.go", "{{ 1 + 1 }}");
    assert_eq!(home.values()[0], "say {{ 1 + 1 }}");
}

#[test]
fn the_longest_chains_that_are_rendered_here_fit_the_stack() {
    let elifs = format!("{{% if a %}}{}{{% else %}}1{{% endif %}}", "{% elif a %}".repeat(190));
    for template in
        [format!("{{{{ {} 1 }}}}", "- ".repeat(390)), format!("{{{{ 1{} }}}}", " | abs".repeat(190)), elifs]
    {
        assert_eq!(render(&template).values()[0], 1);
    }
}
