//! Replaces secrets in text, in JSON and in a stream of output.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

const MARK: &str = "[secret]";
const RESERVED_IN_URLS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// A shorter line of a secret, such as the `}` of a JSON key file, gives nothing away.
const MIN_LINE_BYTES: usize = 8;
/// A shorter number equals a secret only by chance.
const MIN_NUMBER_DIGITS: usize = 4;

/// Every spelling of the secrets that one attempt has been given.
#[derive(Clone, Default)]
pub struct Mask {
    spellings: Vec<Vec<u8>>,
}

impl Mask {
    /// Programs print what they were given as it is, in JSON, in a URL or in a shell's trace.
    pub fn add(&mut self, secret: &str) {
        let secret = secret.trim();
        let json = Value::from(secret).to_string();
        let json = &json[1..json.len() - 1];
        let url = utf8_percent_encode(secret, RESERVED_IN_URLS).to_string();
        let query = url.replace("%20", "+");
        let whole = [
            secret.into(),
            json.into(),
            json.replace('/', "\\/"),
            secret.replace('\'', r"'\''"),
            url.replace("%2F", "/"),
            query.replace("%2A", "*").replace('~', "%7E"),
            query,
            url,
        ];
        let lines = secret.lines().map(str::trim).filter(|line| line.len() >= MIN_LINE_BYTES);
        let spellings = whole.into_iter().chain(lines.map(Into::into)).filter(|it| !it.is_empty());
        self.spellings.extend(spellings.map(String::into_bytes));
        self.spellings.sort();
        self.spellings.dedup();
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
                let digits = number.to_string().into_bytes();
                let is_secret =
                    digits.len() >= MIN_NUMBER_DIGITS && self.spellings.contains(&digits);
                if is_secret { MARK.into() } else { json.clone() }
            }
            Value::Null | Value::Bool(_) => json.clone(),
        }
    }

    /// The spellings that begin with `byte`.
    fn starting_with(&self, byte: u8) -> &[Vec<u8>] {
        let from = self.spellings.partition_point(|it| it[0] < byte);
        &self.spellings[from..self.spellings.partition_point(|it| it[0] <= byte)]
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
        if mask.spellings.is_empty() {
            return bytes.into();
        }
        self.held.extend(bytes);
        let mut shown = Vec::with_capacity(self.held.len());
        let mut rest = &self.held[..];
        while let [first, after @ ..] = rest {
            let spellings = || mask.starting_with(*first).iter();
            if !is_last && spellings().any(|it| it.len() > rest.len() && it.starts_with(rest)) {
                break;
            }
            let length = spellings().filter(|it| rest.starts_with(it)).map(Vec::len).max();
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
            "it%27s+%22a%2Fb%22",
        ] {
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
