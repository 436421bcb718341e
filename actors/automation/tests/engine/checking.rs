//! What is accepted, what is rejected, and what the rejection says.

use std::path::Path;

use caesar_automation::AutomationFiles;

use crate::simulation::parse;

fn read(name: &str) -> AutomationFiles {
    AutomationFiles::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/automations").join(name))
}

#[test]
fn automations_in_every_style_are_accepted() {
    let files = read("valid");
    let errors: Vec<_> = files.errors().map(ToString::to_string).collect();
    assert!(
        errors.is_empty() && files.entries.len() >= 100,
        "{} read: {}",
        files.entries.len(),
        errors.join("\n")
    );
}

/// Each one's alias is a piece of the error that it must get.
#[test]
fn each_mistake_is_rejected_with_its_line_and_its_cause() {
    let mut wrong = Vec::new();
    for entry in [read("invalid.yaml"), read("stricter.yaml")].iter().flat_map(|files| &files.entries) {
        match (&entry.definition, entry.alias.as_deref().unwrap()) {
            (Err(error), piece)
                if error.cause.split_once(": ").unwrap().1.contains(piece) && error.line.is_some() => {}
            (result, piece) => {
                wrong.push(format!("{piece}: {:?}", result.as_ref().err().map(ToString::to_string)))
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_mistake_is_rejected_alone_with_its_path_and_the_nearest_key() {
    let files = parse(
        "- {id: good, triggers: [], actions: []}
- id: bad
  triggers: []
  actions:
    - choose:
        - conditions: []
          sequence:
            - action: light.turn_on
              taget: {entity_id: light.hall}
",
    );
    let errors: Vec<_> = files.errors().map(ToString::to_string).collect();
    assert_eq!(
        (files.definitions().count(), errors),
        (
            1,
            vec![
                "automations.yaml, line 9: automation bad: \
        actions[0].choose[0].sequence[0]: unknown key taget; did you mean target?"
                    .into()
            ]
        )
    );
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = "- id: a\n  triggers: []\n  actions:\n    - action: notify.notify\n      data:\n        \
        message: >\n          one\n          two\n";
    let hash =
        |text: &str| parse(text).definitions().map(|definition| definition.hash.clone()).collect::<Vec<_>>();
    for saved in
        [format!("\u{feff}{clean}"), clean.replace('\n', "\r\n"), format!("---\n# note\n{clean}...\n")]
    {
        assert_eq!((hash(&saved).len(), hash(&saved)), (1, hash(clean)), "{saved:?}");
    }
}

#[test]
fn a_file_that_is_cut_or_garbled_never_panics() {
    let text = include_str!("../automations/valid/flow.yaml");
    let mut random = fastrand::Rng::with_seed(1);
    let mut rejections = 0;
    for _ in 0..150 {
        let mut lines: Vec<_> = text.lines().collect();
        let (from, to) = (random.usize(..lines.len()), random.usize(..lines.len()));
        lines[to] = lines[from];
        lines.truncate(random.usize(to + 1..=lines.len()));
        rejections += parse(&lines.join("\n")).errors().count();
    }
    assert!(rejections > 50, "{rejections}");
}

#[test]
fn a_notification_to_a_phones_device_is_among_the_planned_calls() {
    struct OnePhone;
    impl caesar_automation::Registries for OnePhone {
        fn original_device_name(&self, _: &str) -> Option<&str> {
            Some("Pixel 9")
        }
    }
    let files = parse(
        "- {id: a, triggers: [], actions: {device_id: d, domain: mobile_app, type: notify, message: Hi}}",
    );
    let calls = files.definitions().next().unwrap().planned_calls_with_devices(&OnePhone);
    assert_eq!(calls[0].input["service"], "mobile_app_pixel_9");
}
