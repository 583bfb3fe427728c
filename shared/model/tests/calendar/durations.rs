use tidegate_model::{
    Millis,
    encoding::{DecodeError, decode},
    time::parse_time_of_day,
};

use super::assert_says;

#[test]
fn usual_spellings_agree() {
    let spellings = "1h30m|1h 30m|90 minutes|1.5h|PT1H30M|pt90m|P0DT1,5H|5400s| 90 Min |1H30M|\
                     1 hour, 30 minutes|1 hr 30 mins|1:30:00|+90m|0 days, 1:30:00|5400000ms";
    for text in spellings.split('|') {
        assert_eq!(text.parse(), Ok(Millis::minutes(90)), "{text}");
    }
    assert_eq!("0s".parse(), Ok(Millis::ZERO));
    assert_eq!("250ms".parse(), Ok(Millis(250)));
    assert_eq!("1.5s".parse(), Ok(Millis(1500)));
    assert_eq!("1.5d".parse(), Ok(Millis::hours(36)));
    assert_eq!("0.5 weeks".parse(), Ok(Millis::hours(84)));
    assert_eq!("1w".parse(), Ok(Millis::days(7)));
    assert_eq!("P1W".parse(), Ok(Millis::days(7)));
}

#[test]
fn what_could_be_misread_is_refused() {
    for (text, says) in [
        ("90", "`90s`, `90m` or `90h`"),
        ("1h30", "no unit"),
        ("-5m", "negative"),
        ("1 month", "vary in length"),
        ("P1M", "vary in length"),
        ("1M", "minutes or months"),
        ("1:30", "hours or minutes"),
        ("1,5h", "not a duration"),
        ("1e3s", "not a duration"),
        ("1m1m", "largest unit first"),
        ("30m1h", "largest unit first"),
        ("1,500s", "not a duration"),
        ("5m ago", "negative"),
        ("36526d", "100 years"),
        ("99999999999999999999999d", "100 years"),
        ("PT", "not a duration"),
        ("", "not a duration"),
    ] {
        assert_says(text.parse::<Millis>().unwrap_err(), says);
    }
}

#[test]
fn what_is_displayed_reads_back() {
    let mut rng = fastrand::Rng::with_seed(5);
    for _ in 0..2000 {
        let length = Millis(rng.i64(0..1 << 41) >> rng.u8(..41));
        assert_eq!(length.to_string().parse(), Ok(length));
    }
}

#[test]
fn rounding_keeps_about_two_units() {
    for (exact, rounded) in
        [("1h30m12.345s", "1h30m"), ("59m59.6s", "1h"), ("1.26s", "1.3s"), ("2d3h40m", "2d4h")]
    {
        let exact: Millis = exact.parse().unwrap();
        assert_eq!(exact.rounded().to_string(), rounded);
        assert_eq!((exact * -1).rounded().to_string(), format!("-{rounded}"));
    }
}

#[test]
fn times_of_day() {
    for (text, minutes) in [("06:00", 360), ("6:30:00", 390), ("12am", 0), ("6:15 PM", 1095)] {
        assert_eq!(parse_time_of_day(text), Ok(Millis::minutes(minutes)));
    }
    for text in ["6", "24:00", "06:60", "6:5", "6h", "13pm", "06:00Z", ""] {
        assert_says(parse_time_of_day(text).unwrap_err(), "not a time of day");
    }
}

#[test]
fn utf_16_is_read_only_with_a_byte_order_mark_and_utf_32_never() {
    let text = "a: é😀\r\n";
    let marked = format!("\u{feff}{text}");
    assert_eq!(decode(text.as_bytes()).unwrap(), text);
    assert_eq!(decode(marked.as_bytes()).unwrap(), text);
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let utf_16 = |text: &str| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
        assert_eq!(decode(&utf_16(&marked)).unwrap(), text);
        assert_says(decode(&utf_16(text)).unwrap_err(), "UTF-16 without a byte-order mark");
    }
    for unit in [u32::to_le_bytes, u32::to_be_bytes] {
        for text in [text, &marked] {
            let utf_32: Vec<_> = text.chars().map(u32::from).flat_map(unit).collect();
            assert_says(decode(&utf_32).unwrap_err(), "UTF-32");
        }
    }
}

#[test]
fn invalid_bytes_are_refused_at_their_line() {
    let invalid = |line, encoding| Err(DecodeError::Invalid { line, encoding });
    assert_eq!(decode(b"a\ncaf\xe9"), invalid(2, "UTF-8"));
    assert_eq!(decode(b"\xff\xfea\0b"), invalid(1, "UTF-16LE"));
    assert_eq!(decode("\u{fffd}".as_bytes()).unwrap(), "\u{fffd}");
}
