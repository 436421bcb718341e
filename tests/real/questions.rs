//! What households ask, each answered in one or two calls under the starter policy.

use chrono::{Datelike, Months, NaiveTime, TimeDelta, Utc};
use reqwest::Method;
use serde_json::{Value, json};

use crate::house::{self, BED, STARTER_POLICY};
use crate::support::{Daemon, Step, request, until};

async fn starter() -> Daemon {
    house::linked(house::daemon(STARTER_POLICY).await).await
}

fn column<'a>(list: &'a Value, key: &str) -> Vec<&'a Value> {
    list.as_array()
        .unwrap_or_else(|| panic!("no list with {key}: {list}"))
        .iter()
        .map(|item| &item[key])
        .collect()
}

#[tokio::test]
async fn which_batteries_are_low() {
    let low = starter().await.call("get_states", json!({"device_class": "battery", "below": 20})).await;
    assert!(
        column(&low["states"], "entity_id").contains(&&json!("sensor.outside_temperature_battery")),
        "{low}"
    );
    assert!(
        column(&low["states"], "state")
            .iter()
            .all(|state| state.as_str().unwrap().parse::<u8>().unwrap() < 20)
    );
}

#[tokio::test]
async fn how_much_power_did_we_use_last_month() {
    let (daemon, meter) = (starter().await, "sensor.total_energy_kwh");
    let this_month = Utc::now().date_naive().with_day(1).unwrap().and_time(NaiveTime::MIN).and_utc();
    let (last_month, hour) = (this_month - Months::new(1), TimeDelta::hours(1));
    let sums =
        [(last_month - hour, 100), (last_month + hour, 110), (this_month - hour, 350), (this_month, 351)];
    let metadata = json!({
        "statistic_id": meter, "source": "recorder", "name": null, "unit_of_measurement": "kWh",
        "has_sum": true, "mean_type": 0, "unit_class": "energy",
    });
    let stats = sums.map(|(start, sum)| json!({"start": start, "sum": sum}));
    house::command(json!({"type": "recorder/import_statistics", "metadata": metadata, "stats": stats})).await;

    let meters = daemon.call("get_states", json!({"device_class": "energy"})).await;
    assert!(column(&meters["states"], "entity_id").contains(&&json!(meter)), "{meters}");
    for period in ["", "month"] {
        let input = json!({"entity_id": meter, "from": last_month.date_naive(), "to": this_month.date_naive(), "period": period});
        let used = until("the recorder has them", async || {
            let used = daemon.call("get_statistics", input.clone()).await["entities"][0].take();
            used.get("change").is_some().then_some(used)
        })
        .await;
        assert_eq!((&used["change"], &used["unit"]), (&json!(250.0), &json!("kWh")), "{used}");
    }
}

#[tokio::test]
async fn will_it_rain_tomorrow() {
    let forecast = starter().await.call("get_forecast", json!({})).await;
    let tomorrow = (Utc::now() + TimeDelta::days(1)).date_naive().to_string();
    let days = forecast["forecast"].as_array().unwrap_or_else(|| panic!("{forecast}"));
    let day = days.iter().find(|day| day["datetime"].as_str().unwrap().starts_with(&tomorrow)).unwrap();
    assert!(
        day["precipitation_probability"].is_number() && forecast["precipitation_unit"].is_string(),
        "{forecast}"
    );
}

#[tokio::test]
async fn what_is_on_the_calendar() {
    let yesterday = (Utc::now() - TimeDelta::days(1)).date_naive();
    let events = starter().await.call("get_events", json!({"from": yesterday})).await;
    assert_eq!(column(&events["events"], "summary"), ["Current Event", "Future Event"], "{events}");
}

#[tokio::test]
async fn who_is_at_the_door() {
    let daemon = starter().await;
    let shown = daemon.call("get_image", json!({"entity_id": "camera.demo_camera"})).await;
    let request = daemon.model.requests().pop().unwrap();
    let url = request["messages"].as_array().unwrap().last().unwrap()["content"][0]["image_url"]["url"]
        .as_str()
        .unwrap();
    let jpeg = data_encoding::BASE64
        .decode(url.strip_prefix("data:image/jpeg;base64,").unwrap().as_bytes())
        .unwrap();
    let hash = data_encoding::HEXLOWER.encode(ring::digest::digest(&ring::digest::SHA256, &jpeg).as_ref());
    assert_eq!((&shown["bytes"], &shown["sha256"]), (&json!(jpeg.len()), &json!(hash)));
    assert_eq!(daemon.await_rows("tool.called", 1).await[0]["result"], shown);
    assert_eq!(daemon.sql("SELECT count(*) FROM audit_log WHERE instr(payload, '/9j/')").await, 0);
}

#[tokio::test]
async fn why_is_the_light_on() {
    let automation = json!({
        "alias": "Night light",
        "triggers": [{"trigger": "event", "event_type": "dusk"}],
        "actions": [{"action": "light.turn_on", "target": {"entity_id": BED}}],
    });
    let config = |method| house::rest(method, "config/automation/config/night_light");
    assert_eq!(request(config(Method::POST).json(&automation)).await.status, 200);
    until("it is loaded", async || (house::state("automation.night_light").await == "on").then_some(()))
        .await;
    house::switch("light.turn_off", BED).await;
    request(house::rest(Method::POST, "events/dusk")).await;

    let daemon = starter().await;
    let last = until("the logbook has it", async || {
        let last = daemon.call("get_activity", json!({"entity_id": BED})).await["logbook"][0].take();
        last["cause"].as_str()?.contains("Night light").then_some(last)
    })
    .await;
    request(config(Method::DELETE)).await;
    let cause = "Home Assistant's automation \"Night light\", from the account of Owner";
    assert_eq!((&last["state"], &last["cause"]), (&json!("on"), &json!(cause)));
}

#[tokio::test]
async fn what_did_you_do_last_night() {
    let automation = format!(
        "[{{id: lights_out, triggers: [{{trigger: event, event_type: midnight}}], actions: [{{action: light.turn_off, entity_id: {BED}}}]}}]"
    );
    let daemon = house::daemon(STARTER_POLICY).await.automations(&automation).callers(&[("guest", "guest")]);
    let daemon = daemon.start().await;
    let ask = async |caller: &str, text: &str| {
        let body = json!({"messages": [{"role": "user", "content": text}]});
        request(daemon.by(caller, Method::POST, "/v1/chat").json(&body)).await.json["message"]["content"]
            .take()
    };
    ask("owner", "turn on the bed light").await;
    ask("guest", "turn on the kitchen lights").await;
    request(house::rest(Method::POST, "events/midnight")).await;
    daemon.await_rows("trigger.completed", 1).await;

    let cue = daemon.model.cue([Step::call("get_activity", json!({})), Step::Echo]);
    for (caller, reasons) in [
        ("owner", vec!["the automation lights_out ran", "owner said: turn on the bed light"]),
        ("guest", vec!["guest said: turn on the kitchen lights"]),
    ] {
        let activity: Value = ask(caller, &cue).await.as_str().unwrap().parse().unwrap();
        assert_eq!(column(&activity["done_by_you"], "why"), reasons, "{activity}");
    }
}

#[tokio::test]
async fn what_is_hidden_is_said_to_be_and_its_tools_are_not_offered() {
    let daemon =
        house::linked(house::daemon("allowed_tools: [get_states, get_events, get_image]").await).await;
    // The count must not tell a locked door from an open one.
    let [locked, open] =
        ["locked", "open"].map(|state| daemon.call("get_states", json!({"domain": "lock", "state": state})));
    let locks = locked.await;
    assert!(
        locks["count"] == 0 && locks["hidden"].as_u64() > Some(0) && !locks.to_string().contains("lock."),
        "{locks}"
    );
    assert_eq!(open.await, locks);
    for (tool, input) in
        [("get_events", json!({})), ("get_image", json!({"entity_id": "camera.demo_camera"}))]
    {
        assert!(daemon.call(tool, input).await.as_str().unwrap().contains("is hidden from you"));
    }
    let request = &daemon.model.requests()[0];
    assert_eq!(request["tools"].as_array().unwrap().len(), 1);
    assert!(
        request["messages"][0]["content"]
            .as_str()
            .unwrap()
            .contains("hidden from you, such as: battery, lock, weather")
    );
}

#[tokio::test]
async fn values_and_fields_are_on_the_scale_that_they_are_set_on() {
    let limited = "{service: climate.set_temperature, data: {temperature: {min: 15, max: 24}}}";
    let policy = format!(
        "{{allowed_tools: [get_states, get_services], allowed_services: [light.turn_on, {limited}]}}"
    );
    let daemon = house::linked(house::daemon(&policy).await).await;
    daemon.service("light.turn_on", json!({"entity_id": BED}), json!({"brightness_pct": 40})).await;
    let states =
        daemon.call("get_states", json!({"entity_id": ["climate.hvac", BED]})).await["states"].take();
    assert_eq!(
        (&states[0]["attributes"]["temperature_unit"], &states[1]["attributes"]["brightness_pct"]),
        (&json!("°C"), &json!(40))
    );
    let services = daemon.call("get_services", json!({})).await["services"].take();
    assert_eq!(services[0]["fields"], json!({"temperature": "number °C; the policy allows from 15 to 24"}));
    assert_eq!(services[1]["fields"]["brightness_pct"], "0 to 100 %");
}
