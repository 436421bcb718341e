use std::process::Command;

use reqwest::Method;
use serde_json::json;

use crate::provided;
use crate::server::Server;
use crate::support::{Daemon, free_port, request};

const CHOIR: &str = "BEGIN:VEVENT|UID:choir|SUMMARY:Choir|LOCATION:Hall\\, upstairs|DTSTART;TZID=Europe/Paris:20300108T200000|\
    DTEND;TZID=Europe/Paris:20300108T210000|RRULE:FREQ=WEEKLY|EXDATE;TZID=Europe/Paris:20300319T200000|END:VEVENT|\
    BEGIN:VEVENT|UID:choir|SUMMARY:Choir (moved)|RECURRENCE-ID;TZID=Europe/Paris:20300409T200000|\
    DTSTART;TZID=Europe/Paris:20300404T190000|DTEND;TZID=Europe/Paris:20300404T200000|END:VEVENT";
const BINS: &str = "BEGIN:VEVENT|UID:bins|SUMMARY:Bins|DTSTART;VALUE=DATE:20300410|END:VEVENT";

#[tokio::test]
async fn calendars_are_discovered_and_read_from_radicale() {
    let (port, storage) = (free_port(), tempfile::tempdir().unwrap());
    let mut radicale = Command::new(provided("PYTHON"));
    radicale.args([
        "-m",
        "radicale",
        "--config",
        "",
        "--auth-type",
        "none",
        "--rights-type",
        "authenticated",
        "--server-hosts",
    ]);
    let _radicale = Server::listening(
        port,
        radicale.arg(format!("127.0.0.1:{port}")).arg("--storage-filesystem-folder").arg(storage.path()),
    )
    .await;
    let url = format!("http://127.0.0.1:{port}");
    for (calendar, events) in [("family", CHOIR), ("chores", BINS)] {
        let ics =
            format!("BEGIN:VCALENDAR|VERSION:2.0|PRODID:test|{events}|END:VCALENDAR|").replace('|', "\r\n");
        for (method, path, body) in [("MKCALENDAR", "", String::new()), ("PUT", "one.ics", ics)] {
            let send = crate::client().request(
                Method::from_bytes(method.as_bytes()).unwrap(),
                format!("{url}/me/{calendar}/{path}"),
            );
            assert_eq!(request(send.basic_auth("me", Some("any")).body(body)).await.status, 201);
        }
    }

    let all = [
        "Choir 2030-03-26T12:00:00-07:00",
        "Choir 2030-04-02T11:00:00-07:00",
        "Choir (moved) 2030-04-04T10:00:00-07:00",
        "Bins 2030-04-10",
    ];
    for (path, expected) in
        [("", &all[..]), ("/me/", &all[..]), ("/.well-known/caldav", &all[..]), ("/me/chores/", &all[3..])]
    {
        let daemon = Daemon::new()
            .await
            .policy("allowed_tools: [calendar_read]")
            .set("TOOLS__CALENDAR__CALDAV_URL", format!("{url}{path}"));
        let daemon = daemon.set("TOOLS__CALENDAR__USERNAME", "me").set("TOOLS__CALENDAR__PASSWORD", "any");
        let daemon = daemon.set("TOOLS__CALENDAR__TIMEZONE", "America/Los_Angeles").start().await;
        let found = daemon.call("calendar_read", json!({"from": "2030-03-18", "to": "2030-04-10"})).await;
        let events = found["events"].as_array().unwrap_or_else(|| panic!("{path}: {found}"));
        let seen: Vec<_> = events
            .iter()
            .map(|event| format!("{} {}", event["title"], event["start"]).replace('"', ""))
            .collect();
        assert_eq!(seen, expected, "{path}");
    }
}
