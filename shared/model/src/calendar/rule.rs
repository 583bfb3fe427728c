//! Parses a schedule's rule, and finds its period boundaries (cuts) in wall-clock time.

use std::fmt;

use super::{
    cron::Cron,
    zone::{DAY, WallTime},
};
use crate::{Millis, ValueError, name};

const HOUR: Millis = Millis::hours(1);
const WEEK: Millis = Millis::days(7);
/// A twelfth of the Gregorian year.
const MEAN_MONTH: Millis = Millis::seconds(2_629_746);
const MAX_RULE_BYTES: usize = 512;
const QUARTERLY: [&str; 5] = ["0", "0", "1", "1,4,7,10", "*"];
const YEARLY: [&str; 5] = ["0", "0", "1", "1", "*"];
const FORMS: &str = "use hourly, daily, weekly, monthly, `every 15m` or a five-field cron rule";

#[derive(PartialEq)]
pub(super) enum Rule {
    /// The step divides a day.
    Every(Millis),
    Daily,
    Weekly,
    Monthly,
    Cron(Box<Cron>),
}

impl Rule {
    pub fn parse(text: &str) -> Result<Self, ValueError> {
        if text.len() > MAX_RULE_BYTES {
            let message = format!("a schedule is at most {MAX_RULE_BYTES} bytes long");
            return Err(ValueError::new(message, FORMS));
        }
        let lower = text.trim().to_ascii_lowercase();
        let words: Vec<_> = lower.strip_prefix('@').unwrap_or(&lower).split_whitespace().collect();
        let cron = |fields| Cron::parse(fields).map(|cron| Self::Cron(Box::new(cron)));
        match words[..] {
            ["hourly"] | ["every", "hour"] => Ok(Self::Every(HOUR)),
            ["daily" | "midnight"] | ["every", "day"] => Ok(Self::Daily),
            ["weekly"] | ["every", "week"] => Ok(Self::Weekly),
            ["monthly"] | ["every", "month"] => Ok(Self::Monthly),
            ["quarterly"] => cron(QUARTERLY),
            ["yearly" | "annually"] => cron(YEARLY),
            ["every", "minute"] => Ok(Self::Every(Millis::minutes(1))),
            ["every", ..] => {
                Self::every(text.trim().trim_start_matches(|c: char| !c.is_whitespace()).parse()?)
            }
            [minute, hour, day, month, weekday] => cron([minute, hour, day, month, weekday]),
            _ => Err(unknown(text, &words)),
        }
    }

    fn every(step: Millis) -> Result<Self, ValueError> {
        if step < Millis::seconds(1) {
            let message = format!("`every {step}` is too short");
            Err(ValueError::new(message, "the shortest period is `1s`"))
        } else if step.0 % 1000 != 0 {
            let message = format!("`every {step}` is not a whole number of seconds");
            Err(ValueError::new(message, "use a step such as `2s`"))
        } else if DAY.0 % step.0 != 0 {
            let hint = "use a step such as `15m` or `6h`, `weekly`, or a cron rule";
            Err(ValueError::new(format!("`every {step}` does not divide a day"), hint))
        } else {
            Ok(Self::Every(step))
        }
    }

    /// The last cut at or before `wall`, and the first after it.
    pub fn around(&self, wall: WallTime) -> (WallTime, WallTime) {
        let lasting = |start: WallTime, length| (start, start + length);
        match self {
            Self::Every(step) => lasting(wall.floor(*step), *step),
            Self::Daily => lasting(wall.floor(DAY), DAY),
            // Day zero was a Thursday, three days into its week.
            Self::Weekly => lasting((wall + DAY * 3).floor(WEEK) + Millis::days(-3), WEEK),
            Self::Monthly => {
                let date = wall.date();
                lasting(date.first_of_month().into(), DAY * date.days_in_month().into())
            }
            Self::Cron(cron) => cron.around(wall),
        }
    }

    /// The distance between cuts, for rules that cut every day alike from midnight.
    pub fn step(&self) -> Option<Millis> {
        match self {
            Self::Every(step) => Some(*step),
            Self::Daily => Some(DAY),
            _ => None,
        }
    }

    /// Whether a repeated hour is cut both times.
    pub fn follows_real_time(&self) -> bool {
        match self {
            Self::Every(step) => *step <= HOUR,
            Self::Cron(cron) => cron.wildcard_hour,
            _ => false,
        }
    }

    /// Whether it states times to run, rather than spans of data. Quarters and years are spans.
    pub fn states_run_times(&self) -> bool {
        let Self::Cron(cron) = self else { return false };
        ![QUARTERLY, YEARLY].into_iter().any(|fields| cron.text.split(' ').eq(fields))
    }

    pub fn names_by_date(&self) -> bool {
        matches!(self, Self::Daily | Self::Weekly | Self::Monthly)
    }

    pub fn mean_period(&self) -> Millis {
        match self {
            Self::Every(step) => *step,
            Self::Daily => DAY,
            Self::Weekly => WEEK,
            Self::Monthly => MEAN_MONTH,
            Self::Cron(cron) => cron.mean_period(),
        }
    }
}

fn unknown(text: &str, words: &[&str]) -> ValueError {
    let hint = if let Some(name) = name::suggest(text, ["hourly", "daily", "weekly", "monthly"]) {
        format!("did you mean `{name}`?")
    } else if let Ok(step) = text.parse::<Millis>() {
        format!("did you mean `every {step}`?")
    } else if words.len() > 1 && text.contains(['*', '?']) {
        let found = words.len();
        format!("a cron rule has five fields (minute, hour, day, month, weekday), not {found}")
    } else {
        FORMS.into()
    };
    ValueError::about(text, "is not a schedule", hint)
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Every(HOUR) => f.write_str("hourly"),
            Self::Every(step) => write!(f, "every {step}"),
            Self::Daily => f.write_str("daily"),
            Self::Weekly => f.write_str("weekly"),
            Self::Monthly => f.write_str("monthly"),
            Self::Cron(cron) => f.write_str(&cron.text),
        }
    }
}
