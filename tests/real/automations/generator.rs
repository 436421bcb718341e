//! Seeded random automations, written as cases for both engines. None depends on how fast it is run.

use serde_json::{Value, json};

pub(super) struct Generator {
    random: fastrand::Rng,
    /// How many steps that say something there are so far.
    said: u32,
}

impl Generator {
    pub(super) fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), said: 0 }
    }

    pub(super) fn case(&mut self) -> String {
        let script: Vec<_> = (0..6)
            .map(|_| {
                format!("{}={}", self.pick(&["a", "a", "b"]), self.pick(&["0", "1", "2", "3", "unavailable"]))
            })
            .collect();
        let conditions: Vec<_> = (0..self.random.u8(0..2)).map(|_| self.condition(1)).collect();
        format!(
            "- description: {}\n  variables: {{n: 1}}\n  triggers: {}\n  conditions: {}\n  actions: {}\n",
            script.join("; "),
            self.trigger(),
            json!(conditions),
            self.steps(2)
        )
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.random.usize(..choices.len())]
    }

    fn state(&mut self) -> &'static str {
        self.pick(&["0", "1", "2", "3"])
    }

    fn trigger(&mut self) -> Value {
        let (entities, states) = (["sensor.CASE_a", "sensor.CASE_b"], [self.state(), self.state()]);
        let (filter, bound) =
            (self.pick(&["to", "from", "not_to", "not_from"]), self.pick(&["above", "below"]));
        let is_sum_odd =
            "{{ ['sensor.CASE_a', 'sensor.CASE_b'] | map('states') | map('int', 0) | sum is odd }}";
        match self.random.u8(0..5) {
            0 => json!({"trigger": "state", "entity_id": entities}),
            1 | 2 => json!({"trigger": "state", "entity_id": entities, filter: states}),
            3 => json!({"trigger": "numeric_state", "entity_id": entities, bound: 1.5}),
            _ => json!({"trigger": "template", "value_template": is_sum_odd}),
        }
    }

    fn condition(&mut self, depth: u8) -> Value {
        let (entity, bound) =
            (self.pick(&["sensor.CASE_a", "sensor.CASE_b"]), self.pick(&["above", "below"]));
        let states = [(); 3].map(|()| self.state());
        let template = |test| json!({"condition": "template", "value_template": format!("{{{{ {test} }}}}")});
        match self.random.u8(0..if depth == 0 { 4 } else { 6 }) {
            0 => json!({"condition": "state", "entity_id": entity, "state": states}),
            1 => json!({"condition": "numeric_state", "entity_id": entity, bound: self.random.u8(1..3)}),
            2 => template(format!("n {} 2", self.pick(&["<", ">=", "!="]))),
            // It fails for an entity that is unavailable.
            3 => template(format!("states('{entity}') | int < 3")),
            _ => json!({self.pick(&["and", "or", "not"]): ([(); 2].map(|()| self.condition(depth - 1)))}),
        }
    }

    fn steps(&mut self, depth: u8) -> Value {
        let mut steps: Vec<_> = (0..self.random.u8(1..4)).map(|_| self.step(depth)).collect();
        steps.insert(self.random.usize(..=steps.len()), self.say());
        steps.into()
    }

    fn say(&mut self) -> Value {
        self.said += 1;
        let value =
            "{{ [n, m | default, trigger.to_state.state, repeat.index if repeat is defined else 0] }}";
        json!({"event": "CASE_said", "event_data": {"step": self.said, "value": value}})
    }

    fn step(&mut self, depth: u8) -> Value {
        let inner = depth.saturating_sub(1);
        let mut step = match self.random.u8(0..if depth == 0 { 5 } else { 13 }) {
            0 | 1 => json!({"variables": {self.pick(&["n", "m"]): "{{ n + 1 }}"}}),
            2 => self.condition(1),
            3 if self.random.u8(0..4) == 0 => json!({"stop": "enough", "error": self.random.bool()}),
            3 | 4 => self.say(),
            5 | 6 => json!({"if": [self.condition(1)], "then": self.steps(inner), "else": self.steps(inner)}),
            7 | 8 => {
                let options = [(); 2]
                    .map(|()| json!({"conditions": [self.condition(0)], "sequence": self.steps(inner)}));
                json!({"choose": options, "default": self.steps(inner)})
            }
            9 => json!({"sequence": self.steps(inner)}),
            10 => json!({"repeat": {"count": self.random.u8(0..3), "sequence": self.steps(0)}}),
            11 => json!({"repeat": {"for_each": ["x", "y"], "sequence": self.steps(0)}}),
            _ => {
                let kind = self.pick(&["while", "until"]);
                json!({"repeat": {kind: ["{{ repeat.index is odd }}"], "sequence": self.steps(0)}})
            }
        };
        if self.random.u8(0..12) == 0 {
            step["enabled"] = false.into();
        }
        step
    }
}
