//! Every parser that is our own. The first byte picks one.
#![no_main]
#![allow(dead_code, reason = "it borrows whole modules that are private to their crates")]

#[path = "../config/src/dotenv.rs"]
mod dotenv;
#[path = "../actors/legion/src/builtin/calculator/expression.rs"]
mod expression;
#[path = "../actors/legion/src/builtin/calculator/functions.rs"]
mod functions;

use std::sync::{Arc, LazyLock};

use caesar_automation::{AutomationFiles, DryRun, House, LinkState};
use caesar_config::Crontab;
use caesar_config::goal::Expectation;
use caesar_reflex::{Entity, EntityIndex, Language};

static HOUSE: LazyLock<Arc<EntityIndex>> = LazyLock::new(|| {
    let things = ["light.lamp", "lock.door", "climate.heater", "todo.shopping_list"].map(|id| Entity {
        entity_id: id.into(),
        name: id.split('.').skip(1).collect(),
        area_names: vec!["Kitchen".into()],
        ..Entity::default()
    });
    Arc::new(EntityIndex::new(Arc::new(Language::parse(Language::ENGLISH).unwrap()), things.into()))
});

/// Parses an automation, describes it, and runs its templates and steps.
fn dry_run(yaml: &str) {
    for definition in AutomationFiles::parse_standalone(yaml).definitions() {
        definition.describe(&|_| None);
        let now = chrono::DateTime::from_timestamp(1_774_746_000, 0).unwrap();
        DryRun::new(definition, House::new(LinkState::Connected), Arc::default(), now).finish();
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((which, bytes)) = input.split_first() else { return };
    let text = String::from_utf8_lossy(bytes);
    match which % 11 {
        0 => drop(dotenv::parse(&text)),
        1 => {
            let now = chrono::DateTime::from_timestamp(1_774_746_000, 0).unwrap();
            let next =
                text.parse::<Crontab>().ok().and_then(|cron| cron.next_after(now, chrono_tz::Europe::Paris));
            assert!(next.is_none_or(|next| next > now));
        }
        2 => assert!(expression::evaluate(&text).map_or(true, f64::is_finite)),
        3 => drop(HOUSE.understand(&text, &Default::default()).map(|plan| plan.reply(&[]))),
        4 => drop(text.parse::<Expectation>()),
        9 => dry_run(&text),
        10 => dry_run(&format!("{{id: a, triggers: [], actions: {{variables: {{x: {:?}}}}}}}", text)),
        n => drop(caesar_llm::read_stream(caesar_llm::WIRE_FORMATS[usize::from(n - 5)], bytes.chunks(64))),
    }
});
