//! Sentences whose meaning depends on the turns before them.

use caesar_reflex::{Exchange, PlannedCallResult};
use serde_json::json;

use crate::house::{House, describe};

/// What the last sentence comes to, after the reflex has answered the others.
fn after(sentences: &[&str]) -> String {
    let (house, mut earlier) = (House::sample(), Vec::new());
    let (last, before) = sentences.split_last().unwrap();
    for user_text in before {
        let reply =
            house.plan_after(&earlier, user_text).map_or("A model's reply.".into(), |plan| plan.reply(&[]));
        earlier.insert(0, Exchange { user_text: (*user_text).into(), reply });
    }
    describe(house.plan_after(&earlier, last))
}

#[test]
fn it_is_what_was_just_named_and_an_answer_settles_a_question() {
    let both_locks = "lock.unlock lock.front,lock.back";
    for (sentences, meaning) in [
        (&["turn on the porch light", "turn it off"][..], "light.turn_off light.porch"),
        (&["is the garage open?", "close it", "open it again"], "cover.open_cover cover.garage"),
        (&["turn on the porch light", "tell me a joke", "turn it off"], "nothing"),
        (&["turn on the porch light", "unlock it"], "nothing"),
        (&["which lights are on?", "set them to 20%"], "nothing"),
        (&["turn on the ceiling light", "the one in the bedroom"], "light.turn_on light.bed_ceiling"),
        (&["turn on the lamp", "bedside", "turn it off"], "light.turn_off light.bed_lamp"),
        (&["turn on the lamp", "the first one"], "light.turn_on light.lounge_lamp"),
        (&["turn on the lamp", "both"], "light.turn_on light.lounge_lamp,light.bed_lamp"),
        (&["turn on the lamp", "not the bedside one"], "nothing"),
        (&["turn on the lamp", "the lamp"], "nothing"),
        (&["turn on the lamp", "neither"], "say Okay."),
        (&["turn on the lamp", "close the garage"], "cover.close_cover cover.garage"),
        (&["unlock all the doors", "yes please"], both_locks),
        (&["unlock all the doors", "yes?"], "nothing"),
        (&["unlock all the doors", "no"], "say Okay."),
        (&["unlock all the doors", "no", "yes"], "nothing"),
        (
            &["unlock the door", "both"],
            "say That would open Front Door and Back Door Deadbolt. Are you sure?",
        ),
        (&["unlock the door", "both", "yes"], both_locks),
    ] {
        assert_eq!(after(sentences), meaning, "{sentences:?}");
    }
}

#[test]
fn an_answer_to_a_models_question_is_left_to_the_model() {
    let earlier =
        [Exchange { user_text: "unlock all the doors".into(), reply: "Shall I leave them locked?".into() }];
    for answer in ["yes", "turn off the porch light"] {
        assert_eq!(describe(House::sample().plan_after(&earlier, answer)), "nothing");
    }
}

#[test]
fn of_several_timers_it_asks_which() {
    let house = House::sample();
    let timer = |name: Option<&str>| json!({"name": name, "length_seconds": 600, "seconds_left": 65, "is_paused": false, "is_reminder": false});
    let both = [PlannedCallResult::OtherTool(
        json!({"timers": [timer(Some("pasta")), timer(None)], "is_ambiguous": true}),
    )];
    let reply = house.plan("cancel the timer").unwrap().reply(&both);
    assert_eq!(reply, "Which one: the pasta timer or the timer for 10 minutes?");

    let earlier = [Exchange { user_text: "cancel the timer".into(), reply }];
    assert_eq!(describe(house.plan_after(&earlier, "the pasta one")), "cancel_timer name=\"pasta\"");
    assert_eq!(
        describe(house.plan_after(&earlier, "the ten minute timer")),
        "cancel_timer length_seconds=600"
    );
}

#[test]
fn a_search_is_followed_by_playing_what_it_found() {
    let plan = House::sample().plan("play Blue Train on the TV").unwrap();
    let found = |result| {
        let report =
            json!({"confirmed": true, "entities": [], "response": {"media_player.tv": {"result": result}}});
        [PlannedCallResult::Service(serde_json::from_value(report).unwrap())]
    };
    let album = found(json!([{"media_content_id": "7", "media_content_type": "album", "can_play": true}]));
    assert_eq!(
        plan.call_to_play_search_result(&album).unwrap().input["data"],
        json!({"media_content_id": "7", "media_content_type": "album"})
    );
    assert_eq!(plan.call_to_play_search_result(&found(json!([]))), None);
    assert_eq!(plan.reply(&found(json!([]))), "Living Room TV found nothing for Blue Train.");
}

#[test]
fn what_a_model_says_before_a_call_is_not_its_reply() {
    use caesar_types::{Message, Role, ToolUse};
    let call = ToolUse { id: "1".into(), name: "call_service".into(), input: json!({}) };
    let messages = [
        Message::new(Role::User, "light the desk"),
        Message { tool_uses: vec![call], ..Message::new(Role::Assistant, "Let me see.") },
        Message::results(Vec::new()),
        Message::new(Role::Assistant, "Done."),
    ];
    let exchange = &Exchange::from_messages(messages.iter())[0];
    assert_eq!((&*exchange.user_text, &*exchange.reply), ("light the desk", "Done."));
}
