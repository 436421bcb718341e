use chrono_tz::Tz;

use super::*;

/// From 20 March to 10 April 2030, as seen in Honolulu. Paris changes its clocks on 31 March.
fn read(components: &str) -> Vec<String> {
    let calendar =
        ics::parse(&format!("BEGIN:VCALENDAR\n{}\nEND:VCALENDAR", components.replace('|', "\r\n"))).unwrap();
    let time_range = "2030-03-20T00:00:00Z".parse().unwrap().."2030-04-10T00:00:00Z".parse().unwrap();
    let found =
        events::occurrences_in(&calendar, &time_range, &CalendarTimeZone::Named(Tz::Pacific__Honolulu), "c");
    let line = |event: events::Event| {
        format!("{} {} {}", event.title, event.start, event.end).replace(":00-10:00", "").replace("2030-", "")
    };
    found
        .into_iter()
        .flat_map(|found| {
            found.map_or_else(|title| vec![format!("? {title}")], |all| all.into_iter().map(line).collect())
        })
        .collect()
}

fn event(lines: &str) -> String {
    format!("BEGIN:VEVENT|UID:1|SUMMARY:e|{lines}|END:VEVENT|")
}

#[test]
fn a_weekly_event_keeps_its_wall_time_in_a_named_or_a_defined_zone() {
    let outlook = "BEGIN:VTIMEZONE|TZID:Romance: Paris|\
        BEGIN:STANDARD|DTSTART:16010101T030000|TZOFFSETFROM:+0200|TZOFFSETTO:+0100|RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=10|END:STANDARD|\
        BEGIN:DAYLIGHT|DTSTART:16010101T020000|TZOFFSETFROM:+0100|TZOFFSETTO:+0200|RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=3|END:DAYLIGHT|\
        END:VTIMEZONE|";
    for zone in
        ["Europe/Paris", "/vendor.example/2005/Europe/Paris", "\"Romance: Paris\"", "Romance Standard Time"]
    {
        let weekly = event(&format!(
            "DTSTART;TZID={zone}:20200107T200000|DURATION:PT1H30M|RRULE:FREQ=WEEKLY;UNTIL=20300402T180000Z"
        ));
        assert_eq!(
            read(&format!("{outlook}{weekly}")),
            ["e 03-26T09:00 03-26T10:30", "e 04-02T08:00 04-02T09:30"],
            "{zone}"
        );
    }
}

#[test]
fn exceptions_move_cancel_and_add_occurrences() {
    let series = event(
        "DTSTART:20300321T200000Z|RRULE:FREQ=DAILY;COUNT=5|EXDATE:20300322T200000Z|EXDATE;VALUE=DATE:20300323|RDATE:20300401T220000Z",
    );
    let moved = event("RECURRENCE-ID;TZID=Europe/Paris:20300324T210000|DTSTART:20300328T200000Z");
    let cancelled = event("RECURRENCE-ID:20300325T200000Z|DTSTART:20300325T200000Z|STATUS:CANCELLED");
    let expected = ["e 03-21T10:00 03-21T10:00", "e 04-01T12:00 04-01T12:00", "e 03-28T10:00 03-28T10:00"];
    assert_eq!(read(&[series, moved, cancelled].concat()), expected);
}

#[test]
fn an_all_day_event_keeps_its_date_and_a_long_one_overlaps() {
    assert_eq!(read(&event("DTSTART;VALUE=DATE:19900401|RRULE:FREQ=YEARLY")), ["e 04-01 04-02"]);
    assert_eq!(read(&event("DTSTART;VALUE=DATE:20300401|RRULE:FREQ=DAILY;UNTIL=20300402T000000Z")).len(), 2);
    assert_eq!(read(&event("DTSTART;VALUE=DATE:20300301|DTEND;VALUE=DATE:20300321")), ["e 03-01 03-21"]);
    assert_eq!(read(&event("DTSTART:20300319T230000Z|DTEND:20300320T000000Z")), [""; 0]);
}

#[test]
fn an_event_that_cannot_be_read_is_named_and_spoils_no_other() {
    let folded = "BEGIN:VEVENT|SUMMARY:Tea\\, c| ake|DTSTART:20300321T120000|END:VEVENT|";
    for bad in
        ["DTSTART:soon", "DTSTART;TZID=Mars:20300321T120000", "DTSTART:20200101T000000Z|RRULE:FREQ=SECONDLY"]
    {
        assert_eq!(read(&format!("{}{folded}", event(bad))), ["? e", "Tea, cake 03-21T12:00 03-21T12:00"]);
    }
}

#[test]
fn a_range_override_moves_or_cancels_every_later_occurrence() {
    let series = event("DTSTART:20300321T200000Z|RRULE:FREQ=DAILY;COUNT=7|EXDATE:20300324T200000Z");
    let moved =
        event("RECURRENCE-ID;RANGE=THISANDFUTURE:20300323T200000Z|DTSTART:20300323T220000Z|DURATION:PT1H");
    let cancelled =
        event("RECURRENCE-ID;RANGE=THISANDFUTURE:20300326T200000Z|DTSTART:20300326T200000Z|STATUS:CANCELLED");
    let expected = [
        "e 03-21T10:00 03-21T10:00",
        "e 03-22T10:00 03-22T10:00",
        "e 03-23T12:00 03-23T13:00",
        "e 03-25T12:00 03-25T13:00",
    ];
    assert_eq!(read(&[series, moved, cancelled].concat()), expected);
}

#[test]
fn a_stray_line_is_skipped_and_deep_nesting_is_refused() {
    assert_eq!(read(&event("the rest of a description: badly folded||DTSTART:20300321T120000")).len(), 1);
    assert!(ics::parse(&"BEGIN:X\n".repeat(100_000)).is_none());
}
