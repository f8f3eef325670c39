//! Turns a model's bytes into text that is safe to send: whole characters, and no part of a stop string.

/// Holds back an unfinished character, and any text that could still become a stop string.
pub struct StopFilter<'a> {
    stops: Vec<&'a str>,
    held: Vec<u8>,
    matched: Option<&'a str>,
}

impl<'a> StopFilter<'a> {
    pub fn new(stops: impl IntoIterator<Item = &'a str>) -> Self {
        Self { stops: stops.into_iter().filter(|stop| !stop.is_empty()).collect(), held: Vec::new(), matched: None }
    }

    /// The stop string that ended the text, if one has.
    pub fn matched(&self) -> Option<&'a str> {
        self.matched
    }

    /// Takes more bytes and returns the text that can now be sent.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        for &byte in bytes {
            if self.matched.is_some() {
                break;
            }
            self.held.push(byte);
            let ending = self.stops.iter().filter(|stop| self.held.ends_with(stop.as_bytes()));
            self.matched = ending.max_by_key(|stop| stop.len()).copied();
            self.held.truncate(self.held.len() - self.matched.map_or(0, str::len));
        }
        let could_stop =
            |start: &usize| self.stops.iter().any(|stop| stop.as_bytes().starts_with(&self.held[*start..]));
        let safe = match self.matched {
            Some(_) => self.held.len(),
            None => (0..self.held.len()).find(could_stop).unwrap_or(self.held.len()).min(self.whole_characters()),
        };
        self.release(safe)
    }

    /// Returns what was held back, less a character that the output never finished.
    pub fn finish(&mut self) -> String {
        self.release(self.whole_characters())
    }

    fn whole_characters(&self) -> usize {
        let tail = self.held.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let unfinished = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        self.held.len() - if unfinished { tail.len() } else { 0 }
    }

    fn release(&mut self, length: usize) -> String {
        String::from_utf8_lossy(self.held.drain(..length).as_slice()).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_split_gives_the_text_before_the_stop(text in "[ab, 🦔鬱]{0,24}", stop in "[ab, 🦔]{1,3}", size in 1..6usize) {
            let mut filter = StopFilter::new([stop.as_str()]);
            let mut sent: String = text.as_bytes().chunks(size).map(|piece| filter.push(piece)).collect();
            sent += &filter.finish();
            prop_assert_eq!(Some(sent.as_str()), text.split(stop.as_str()).next());
            prop_assert_eq!(filter.matched().is_some(), text.contains(&stop));
        }
    }

    #[test]
    fn text_flows_as_soon_as_it_cannot_be_a_stop() {
        let mut filter = StopFilter::new(["4, 5"]);
        assert_eq!(filter.push(b"3, 4"), "3, ");
        assert_eq!(filter.push(b", 6"), "4, 6");
    }
}
