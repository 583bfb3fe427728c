//! Periods, durations, events and alerts, through the public interface.

mod alerts;
mod bindings;
mod cut_overs;
mod durations;
mod events;
mod fuzz;
mod names;
mod properties;
mod schedules;

use tidegate_model::{Calendar, Instant, Period, Schedule};

const NY: &str = "America/New_York";
const BERLIN: &str = "Europe/Berlin";

fn at(text: &str) -> Instant {
    text.parse().unwrap()
}

fn schedule(rule: &str, zone: &str) -> Schedule {
    Schedule::parse(rule, zone).unwrap()
}

fn calendar(rule: &str, zone: &str) -> Calendar {
    Calendar::new(schedule(rule, zone))
}

fn weekdays(rule: &str, zone: &str) -> Schedule {
    let days: Vec<_> = jiff::civil::Weekday::Monday.cycle_forward().take(5).collect();
    schedule(rule, zone).only_on(&days).unwrap()
}

fn now() -> Instant {
    at("2026-06-15T12:00Z")
}

fn period(calendar: &Calendar, name: &str) -> Period {
    calendar.parse_period(name, now()).unwrap()
}

fn names(calendar: &Calendar, periods: impl IntoIterator<Item = Period>) -> Vec<String> {
    periods.into_iter().map(|period| calendar.name(period)).collect()
}

/// The names of the periods that start within a typed day or month.
fn starting_in(calendar: &Calendar, span: &str) -> Vec<String> {
    let (from, to) = calendar.parse_span(span, now()).unwrap();
    names(calendar, calendar.overlapping(from, to).filter(|period| period.start >= from))
}

#[track_caller]
fn assert_says(error: impl ToString, wanted: &str) {
    let text = error.to_string();
    assert!(text.contains(wanted), "{text:?} does not say {wanted:?}");
}
