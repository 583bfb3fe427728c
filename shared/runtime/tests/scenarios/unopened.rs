//! Inputs that will never open by themselves are named before any run waits for them.

use tidegate_engine::Remedy;
use tidegate_insight::blockers::{BlockerKind, UnopenedInput};
use tidegate_model::Status;
use tidegate_store::memory::at_once;

use crate::world::World;

const CLOSE: &str = "
{pipeline: days, schedule: daily, jobs: {pull: {message: x}}}
---
{pipeline: close, schedule: monthly, jobs: {sum: {message: x, needs: days.pull}, bi: {message: x, needs: sum}}}
";

fn unopened(world: &World) -> Vec<UnopenedInput> {
    at_once(world.reader().unopened_inputs(&world.store)).unwrap()
}

fn texts(world: &World) -> Vec<String> {
    unopened(world).into_iter().map(|input| input.text).collect()
}

#[test]
fn a_first_month_that_began_before_the_apply_is_named_with_both_ways_to_settle_it() {
    let world = World::new("2026-06-15T12:00", CLOSE);
    assert_eq!(
        texts(&world),
        [
            "close 2026-06-01 will wait for days 2026-06-01 to 2026-06-14 (14 periods), which will not \
          open by itself. Type `tidegate backfill start days --from 2026-06-01 --to 2026-06-14`, or \
          give close `since: 2026-07-01`"
        ]
    );
    let why = world.why("close.bi 2026-06");
    let kinds: Vec<_> = why.causes.iter().map(|cause| cause.kind).collect();
    assert_eq!(kinds, [BlockerKind::NotOpened, BlockerKind::NotDue]);
    assert_eq!(why.command.as_ref(), Some(&unopened(&world)[0].command));
    assert!(why.causes[0].text.ends_with("give close `since: 2026-07-01`"));
    assert_eq!(why.causes[0].via[0].to_string(), "close.sum 2026-06-01");
}

#[test]
fn either_way_settles_it() {
    let mut backfilled = World::new("2026-06-15T12:00", CLOSE);
    (1..=14).for_each(|day| backfilled.start(&format!("days 2026-06-{day:02}")));
    assert_eq!(texts(&backfilled), [""; 0]);
    assert_eq!(backfilled.why("close.bi 2026-06").command, None);

    let mut later = World::new("2026-06-15T12:00", CLOSE);
    later.apply(&CLOSE.replace("monthly", "monthly, since: 2026-07-01"));
    assert_eq!(texts(&later), [""; 0]);
}

#[test]
fn a_look_back_into_another_pipeline_names_every_period_that_it_reaches() {
    let yaml = "
{pipeline: a, schedule: daily, jobs: {x: {message: x}}}
---
{pipeline: b, schedule: daily, jobs: {y: {message: x, needs: [a.x@-3, y@-1]}}}
";
    let [input] = &unopened(&World::new("2026-06-15T12:00", yaml))[..] else { panic!() };
    assert_eq!(input.command, "tidegate backfill start a --from 2026-06-12 --to 2026-06-14");
    assert_eq!(input.since.as_deref(), Some("2026-06-18"));
}

#[test]
fn inputs_that_open_in_time_or_are_not_required_are_not_named() {
    let yaml = "
{pipeline: a, schedule: daily, jobs: {x: {message: x, needs: x@-2}}}
---
{pipeline: new, schedule: daily, since: 2026-06-15, jobs: {x: {message: x}}}
---
{pipeline: b, schedule: daily, jobs: {y: {message: x, needs: a.x}}}
---
{pipeline: by_hand, schedule: monthly, manual: true, jobs: {y: {message: x, needs: a.x}}}
---
{pipeline: m, schedule: monthly, jobs: {y: {message: x, needs: [new.x, {job: a.x, optional_until: 1h}]}}}
";
    let world = World::new("2026-06-15T12:00", yaml);
    assert_eq!(texts(&world), [""; 0]);
    for job in ["a.x 2026-06-15", "a.x 2062-06-15", "b.y 2026-06-15", "m.y 2026-06"] {
        let kinds: Vec<_> = world.why(job).causes.iter().map(|cause| cause.kind).collect();
        assert_eq!(kinds, [BlockerKind::NotDue], "{job}");
    }
}

#[test]
fn a_manual_upstream_is_named_although_its_period_is_not_due() {
    let yaml = "
{pipeline: a, schedule: daily, manual: true, jobs: {x: {message: x}}}
---
{pipeline: b, schedule: daily, jobs: {y: {message: x, needs: a.x}}}
";
    let world = World::new("2026-06-15T12:00", yaml);
    let [input] = &unopened(&world)[..] else { panic!() };
    assert!(input.manual && input.since.is_none() && input.text.contains("as a is manual"));
    let later: Vec<_> =
        world.why("b.y 2026-06-15").causes.into_iter().filter_map(|it| it.once_due).collect();
    assert_eq!(later, [Remedy::Start { pipeline: "a".into(), period: "2026-06-15".into() }]);
}

#[test]
fn why_looks_through_periods_that_have_yet_to_open() {
    let year = "---\n{pipeline: year, schedule: yearly, since: 2026-01-01, jobs: {j: {message: x, needs: close.bi}}}";
    let yaml = format!("{}{year}", CLOSE.replace("monthly", "monthly, since: 2026-06-01"));
    let mut world = World::new("2026-06-15T12:00", &yaml);
    world.tick("2026-06-16T00:00");
    world.finish("days.pull 2026-06-15", Status::Failed);
    let causes = world.why("year.j 2026-01-01").causes;
    let found: Vec<_> = causes.iter().map(|cause| (cause.kind, &*cause.pipeline)).collect();
    use BlockerKind::*;
    assert_eq!(found, [(Failed, "days"), (NotOpened, "days"), (NotDue, "year")]);
}
