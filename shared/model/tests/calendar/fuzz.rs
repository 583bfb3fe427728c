//! Seeded mutations of good input: nothing panics, and whatever is accepted reads back the same.

use fastrand::Rng;
use tidegate_model::{
    Millis,
    event::{self, Event},
    time::parse_time_of_day,
};

use super::*;

const PIECES: &str = "0|1|9|60|99999999999999999999|-|+|.|,|:|/|*|?|#|@|L|W|T|Z|P|m| |\"|\\|{|}|[|]|\
                      null|é|😀|\0|\u{a0}|\\ud800";

/// Runs `accepts` on mutations of `seeds`, and checks that they reach both outcomes.
fn fuzz(seeds: &[&str], rounds: usize, accepts: impl Fn(&[u8]) -> bool) {
    let pieces: Vec<_> = PIECES.split('|').collect();
    let mut rng = Rng::with_seed(6);
    let mut accepted = 0;
    for _ in 0..rounds {
        let mut bytes = seeds[rng.usize(..seeds.len())].as_bytes().to_vec();
        for _ in 0..rng.u8(1..4) {
            let from = rng.usize(..=bytes.len());
            let to = bytes.len().min(from + rng.usize(..3));
            let insert = match rng.u8(..8) {
                0 => vec![rng.u8(..)],
                1 => Vec::new(),
                2 => bytes[rng.usize(..=from)..from].to_vec(),
                _ => pieces[rng.usize(..pieces.len())].into(),
            };
            bytes.splice(from..to, insert);
        }
        accepted += usize::from(accepts(&bytes));
    }
    assert!((rounds / 200..rounds).contains(&accepted), "{accepted} of {rounds} accepted");
}

#[test]
fn durations() {
    fuzz(&["1h30m", "90 minutes", "1.5s", "P1DT2H", "06:00:00", "6pm"], 20_000, |bytes| {
        let text = String::from_utf8_lossy(bytes);
        assert!(parse_time_of_day(&text).unwrap_or_default() < Millis::days(1));
        let length = text.parse::<Millis>();
        length.map(|length| assert_eq!(length.to_string().parse(), Ok(length))).is_ok()
    });
}

#[test]
fn periods() {
    let calendars = ["hourly", "daily", "monthly"].map(|rule| calendar(rule, NY));
    let seeds = ["2026-11-01T01:00-04:00", "20260601", "2026-06", "2026-06-01 04:00:00.0Z"];
    fuzz(&seeds, 5_000, |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let accepts = |calendar: &&Calendar| {
            assert!(calendar.parse_span(&text, now()).ok().is_none_or(|(from, to)| from <= to));
            let read = calendar.parse_period(&text, now());
            read.map(|read| assert_eq!(period(calendar, &calendar.name(read)), read)).is_ok()
        };
        calendars.iter().filter(accepts).count() > 0
    });
}

#[test]
fn schedules() {
    let seeds =
        ["every 15m", "@daily", "*/5 1-3 * * *", "0 6 * 1,7 MON#1", "0 0 15W * ?", "0 0 L * *"];
    fuzz(&seeds, 10_000, |bytes| {
        let Ok(schedule) = Schedule::parse(&String::from_utf8_lossy(bytes), NY) else {
            return false;
        };
        assert_eq!(
            serde_json::from_value(serde_json::json!(schedule)).ok(),
            Some(schedule.clone())
        );
        let calendar = Calendar::new(schedule);
        let current = calendar.first_ending_after(now());
        assert!((current.start..current.end).contains(&now()), "{calendar:?}");
        assert_eq!(calendar.previous(calendar.next(current)), current, "{calendar:?}");
        true
    });
}

#[test]
fn events() {
    let members = r#","revision":2,"started_at":"2026-06-01 00:00Z","output":{"rows":[1]}"#;
    let seeds = events::envelopes(&events::success(members));
    fuzz(&Vec::from_iter(seeds.iter().map(String::as_str)), 10_000, |bytes| {
        let Ok(events) = event::parse(bytes) else { return false };
        for event in events {
            if let Event::Report(report) = &event {
                assert_eq!(event::parse(&serde_json::to_vec(report).unwrap()), Ok(vec![event]));
            }
        }
        true
    });
}
