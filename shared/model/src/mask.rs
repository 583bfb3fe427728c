//! Replaces secrets in text, in JSON and in a stream of output.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

pub(crate) const MARK: &str = "[secret]";
/// A shorter line of a secret, such as the `}` of a JSON key file, gives nothing away.
const MIN_LINE_BYTES: usize = 8;
/// A shorter number equals a secret only by chance.
const MIN_NUMBER_DIGITS: usize = 4;

/// The secrets that one attempt has been given.
#[derive(Clone, Default)]
pub struct Mask {
    secrets: Vec<Secret>,
    /// The places of the secrets that can begin with each byte.
    by_first_byte: BTreeMap<u8, BTreeSet<usize>>,
}

/// The ways to write each of its characters. Programs differ in which characters they escape, so
/// any mix of these counts.
#[derive(Clone)]
struct Secret(Vec<Vec<Vec<u8>>>);

/// `c` as it is, and as JSON, a URL, HTML, SQL, a shell or Python's `repr` would write it.
fn spellings(c: char) -> Vec<Vec<u8>> {
    let mut all = vec![c.to_string()];
    if !c.is_ascii_alphanumeric() {
        let each_byte =
            |spell: fn(u8) -> String| c.to_string().bytes().map(spell).collect::<String>();
        let each_unit = |spell: fn(&u16) -> String| {
            c.encode_utf16(&mut [0; 2]).iter().map(spell).collect::<String>()
        };
        let mut escapes = vec![
            format!("\\{c}"),
            c.escape_default().to_string(),
            each_byte(|byte| format!("\\{byte:03o}")),
            each_byte(|byte| format!("\\x{byte:02x}")),
            each_unit(|unit| format!("\\u{unit:04x}")),
            each_unit(|unit| format!("\\u{unit:04X}")),
        ];
        // What was escaped is often logged in JSON, and so escaped again.
        let twice =
            Vec::from_iter(escapes.iter().map(|it| it.replace('\\', r"\\").replace('"', "\\\"")));
        escapes.extend(twice);
        all.extend(escapes);
        all.extend([
            each_byte(|byte| format!("%{byte:02X}")),
            each_byte(|byte| format!("%{byte:02x}")),
        ]);
        let own: &[&str] = match c {
            '\'' => &[r"'\''", r#"'"'"'"#, "''", "&#39;", "&#x27;", "&apos;"],
            '"' => &["\"\"", "&quot;", "&#34;"],
            ' ' => &["+"],
            '&' => &["&amp;"],
            '<' => &["&lt;"],
            '>' => &["&gt;"],
            _ => &[],
        };
        all.extend(own.iter().map(|it| it.to_string()));
    }
    all.sort();
    all.dedup();
    all.into_iter().map(String::into_bytes).collect()
}

impl Secret {
    /// Its longest spelling at the start of `bytes`, and whether further bytes could give another.
    fn at_start_of(&self, bytes: &[u8]) -> (Option<usize>, bool) {
        let (mut ends, mut may_go_on) = (vec![0], false);
        for spellings in &self.0 {
            let mut next = Vec::new();
            for (end, spelling) in
                ends.iter().flat_map(|end| spellings.iter().map(move |it| (end, it)))
            {
                let rest = &bytes[*end..];
                next.extend(rest.starts_with(spelling).then_some(end + spelling.len()));
                may_go_on |= rest.len() < spelling.len() && spelling.starts_with(rest);
            }
            next.sort_unstable();
            next.dedup();
            ends = next;
            if ends.is_empty() {
                break;
            }
        }
        (ends.pop(), may_go_on)
    }
}

impl Mask {
    pub fn add(&mut self, secret: &str) {
        let secret = secret.trim();
        let lines =
            secret.lines().map(str::trim).filter(|it| it.len() >= MIN_LINE_BYTES && *it != secret);
        for text in lines.chain([secret]).filter(|text| !text.is_empty()) {
            let place = self.secrets.len();
            let secret = Secret(text.chars().map(spellings).collect());
            for spelling in &secret.0[0] {
                self.by_first_byte.entry(spelling[0]).or_default().insert(place);
            }
            self.secrets.push(secret);
        }
    }

    pub fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&MaskedStream::default().pass(self, text.as_bytes(), true)).into()
    }

    pub fn json(&self, json: &Value) -> Value {
        match json {
            Value::String(text) => self.text(text).into(),
            Value::Array(items) => items.iter().map(|item| self.json(item)).collect(),
            Value::Object(map) => {
                map.iter().map(|(key, it)| (self.text(key), self.json(it))).collect()
            }
            Value::Number(number) => {
                let digits = number.to_string();
                let is_secret = digits.len() >= MIN_NUMBER_DIGITS && self.text(&digits) == MARK;
                if is_secret { MARK.into() } else { json.clone() }
            }
            Value::Null | Value::Bool(_) => json.clone(),
        }
    }

    /// As [`Secret::at_start_of`], over all the secrets.
    fn at_start_of(&self, bytes: &[u8]) -> (Option<usize>, bool) {
        let places = bytes.first().and_then(|first| self.by_first_byte.get(first));
        let each =
            places.into_iter().flatten().map(|place| self.secrets[*place].at_start_of(bytes));
        each.fold((None, false), |all, one| (all.0.max(one.0), all.1 || one.1))
    }
}

/// Output that comes in pieces, which may end in the middle of a secret.
#[derive(Default)]
pub struct MaskedStream {
    /// The end of the output so far, for as long as it may be the start of a secret.
    held: Vec<u8>,
    /// How many of those bytes belong to a secret whose mark has been given out.
    covered: usize,
}

impl MaskedStream {
    /// Takes the next piece, and gives all that is now safe to show.
    pub fn pass(&mut self, mask: &Mask, bytes: &[u8], is_last: bool) -> Vec<u8> {
        if mask.secrets.is_empty() {
            return bytes.into();
        }
        self.held.extend(bytes);
        let mut shown = Vec::with_capacity(self.held.len());
        let mut rest = &self.held[..];
        while let [first, after @ ..] = rest {
            let (length, may_go_on) = mask.at_start_of(rest);
            if may_go_on && !is_last {
                break;
            }
            match length {
                _ if self.covered > 0 => {}
                Some(_) => shown.extend(MARK.as_bytes()),
                None => shown.push(*first),
            }
            self.covered = self.covered.max(length.unwrap_or(0)).saturating_sub(1);
            rest = after;
        }
        self.held = rest.into();
        shown
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn mask(secrets: &[&str]) -> Mask {
        let mut mask = Mask::default();
        secrets.iter().for_each(|secret| mask.add(secret));
        mask
    }

    #[test]
    fn a_secret_is_masked_in_each_usual_spelling() {
        let mask = mask(&["it's \"a/b\"\n"]);
        for spelling in [
            "it's \"a/b\"",
            r#"it's \"a/b\""#,
            r#"it's \"a\/b\""#,
            r#"it'\''s "a/b""#,
            "it%27s%20%22a%2Fb%22",
            "it%27s%20%22a/b%22",
            "it%27s+%22a%2fb%22",
            r#"it\'s "a/b""#,
            r#"it's \\\"a/b\\\""#,
            "it&#39;s &quot;a/b&quot;",
        ] {
            assert_eq!(mask.text(&format!("<{spelling}>")), "<[secret]>");
        }
        let mask = self::mask(&["Zü\\$&🔑"]);
        for spelling in
            [r"Z\u00fc\\$\u0026\ud83d\udd11", r"Z\303\274\\$&\360\237\224\221", r"Zü\\\$&🔑"]
        {
            assert_eq!(mask.text(&format!("<{spelling}>")), "<[secret]>");
        }
    }

    #[test]
    fn each_long_line_of_a_secret_is_masked_alone_too() {
        let mask = mask(&["{\n  first-line\n  second-line\n}"]);
        assert_eq!(
            mask.text("1 {\r\n2 first-line\r\n3 second-line"),
            "1 {\r\n2 [secret]\r\n3 [secret]"
        );
    }

    #[test]
    fn json_stays_json() {
        let output = json!({"url": "db://me:hunter2@host", "hunter2": [123456, 1234567, 7, null]});
        let masked =
            json!({"url": "db://me:[secret]@host", "[secret]": ["[secret]", 1234567, 7, null]});
        assert_eq!(mask(&["hunter2", "123456", "7"]).json(&output), masked);
    }

    #[test]
    fn a_stream_gives_the_same_however_it_is_cut_and_holds_only_a_possible_start() {
        let mask = mask(&["abab", "bba", "abx"]);
        assert_eq!(mask.text("x ababba abx ab"), "x [secret] [secret] ab");
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2_000 {
            let text: String = (0..24).map(|_| ['a', 'b', 'x'][random.usize(..3)]).collect();
            let mut stream = MaskedStream::default();
            let pieces = text.as_bytes().chunks(random.usize(1..8));
            let mut shown: Vec<_> = pieces.flat_map(|it| stream.pass(&mask, it, false)).collect();
            shown.extend(stream.pass(&mask, b"\n", false));
            let shown = String::from_utf8(shown).unwrap();
            assert_eq!(shown, mask.text(&text) + "\n");
            assert!(["abab", "bba", "abx"].iter().all(|secret| !shown.contains(secret)), "{shown}");
        }
    }
}
