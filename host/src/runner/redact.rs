use aho_corasick::{AhoCorasick, MatchKind};
use farfit_core::{Error, Result};

const MASK: &[u8] = b"***";

/// Masks secrets in a stream. It holds back only what may be the start of one, so the log stays live.
pub struct Redactor {
    secrets: Vec<Vec<u8>>,
    finder: AhoCorasick,
    held: Vec<u8>,
}

impl Redactor {
    pub fn new(secrets: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<Self> {
        // A value that was read from a file often ends with a line break that the script strips.
        let secrets: Vec<_> =
            secrets.into_iter().map(|s| s.as_ref().trim_ascii().to_vec()).filter(|s| !s.is_empty()).collect();
        let finder =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&secrets).map_err(Error::other)?;
        Ok(Self { secrets, finder, held: Vec::new() })
    }

    /// Appends what is safe to `out`. An empty `bytes` ends the stream.
    pub fn feed(&mut self, bytes: &[u8], out: &mut Vec<u8>) {
        if self.secrets.is_empty() {
            return out.extend_from_slice(bytes);
        }
        let mut text = std::mem::take(&mut self.held);
        text.extend_from_slice(bytes);
        let longest = if bytes.is_empty() { 0 } else { self.secrets.iter().map(Vec::len).max().unwrap_or(0) };
        let may_continue =
            |at: &usize| self.secrets.iter().any(|s| s.len() > text.len() - at && s.starts_with(&text[*at..]));
        let unsettled = |from: usize| {
            (from.max(text.len().saturating_sub(longest))..text.len()).find(may_continue).unwrap_or(text.len())
        };

        let (mut done, mut settled) = (0, unsettled(0));
        for found in self.finder.find_iter(&text) {
            if found.start() >= settled {
                break;
            }
            out.extend_from_slice(&text[done..found.start()]);
            out.extend_from_slice(MASK);
            done = found.end();
            if done > settled {
                settled = unsettled(done);
            }
        }
        out.extend_from_slice(&text[done..settled]);
        self.held = text[settled..].to_vec();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn redacted(secrets: &[String], chunks: &[String]) -> String {
        let (mut redactor, mut out) = (Redactor::new(secrets).unwrap(), Vec::new());
        chunks.iter().chain([&String::new()]).for_each(|chunk| redactor.feed(chunk.as_bytes(), &mut out));
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn only_a_possible_start_is_held_back() {
        let (mut redactor, mut out) = (Redactor::new(["hunter2\n"]).unwrap(), Vec::new());
        redactor.feed(b"50%\rhunter2 hun", &mut out);
        assert_eq!(out, b"50%\r*** ");
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, ..crate::seeded() })]

        #[test]
        fn no_secret_survives_however_the_stream_is_cut(
            secrets in prop::collection::vec("[ab]{1,4}", 1..4),
            chunks in prop::collection::vec("[abc]{1,5}", 0..8),
        ) {
            let out = redacted(&secrets, &chunks);
            prop_assert!(secrets.iter().all(|secret| !out.contains(secret)), "{}", out);
            prop_assert_eq!(out, redacted(&secrets, &[chunks.concat()]));
        }
    }
}
