use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// So many accelerators of a model: `2xA100`, `8xV3`, `v6e-16`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chips {
    /// GPUs on each machine, or a TPU's size as its vendor counts it.
    pub count: u32,
    /// In upper case. `None` takes any.
    pub model: Option<String>,
}

impl Chips {
    /// Reads `2xA100`, `A100:2`, `A100` or `2`.
    pub fn gpus(text: &str) -> Result<Self> {
        text.parse().map_err(|()| {
            Error::bad_input(format!("`{text}` is not a GPU spec")).hint("write a count and a model, as in 2xA100")
        })
    }

    /// Reads `8xV3` or `v6e-16`.
    pub fn tpus(text: &str) -> Result<Self> {
        let chips = match text.rsplit_once('-') {
            Some((model, count)) => Self::checked(count, Some(model)),
            None => text.parse().and_then(|chips: Self| chips.model.is_some().then_some(chips).ok_or(())),
        };
        chips
            .map_err(|()| Error::bad_input(format!("`{text}` is not a TPU spec")).hint("write it as in 8xV3 or v6e-16"))
    }

    fn checked(count: &str, model: Option<&str>) -> Result<Self, ()> {
        let count = count.trim().parse().ok().filter(|&count| count > 0).ok_or(())?;
        let model = model.map(|model| model.trim().to_ascii_uppercase());
        let well_formed = |model: &String| {
            model.starts_with(|c: char| c.is_ascii_alphanumeric())
                && model.chars().all(|c| c.is_ascii_alphanumeric() || " -_".contains(c))
        };
        model.iter().all(well_formed).then_some(Self { count, model }).ok_or(())
    }
}

impl FromStr for Chips {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let is_number = |part: &str| part.trim().chars().all(|c| c.is_ascii_digit());
        if is_number(text) {
            Self::checked(text, None)
        } else if let Some((count, model)) = text.split_once(['x', 'X', '×']).filter(|(count, _)| is_number(count)) {
            Self::checked(count, Some(model))
        } else if let Some((model, count)) = text.split_once(':') {
            Self::checked(count, Some(model))
        } else {
            Self::checked("1", Some(text))
        }
    }
}

impl fmt::Display for Chips {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.model {
            Some(model) => write!(f, "{}x{model}", self.count),
            None => write!(f, "{}", self.count),
        }
    }
}

/// The machines that a user asks for. What is left open, the provider chooses.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hardware {
    pub gpus: Option<Chips>,
    pub tpus: Option<Chips>,
    /// No GPU, even where the provider's default has one.
    pub no_gpu: bool,
    pub machine_type: Option<String>,
    pub spot: bool,
    pub nodes: Option<u32>,
    pub disk_gb: Option<u64>,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn reads_the_usual_spellings() {
        for text in ["2xA100", "2Xa100", " 2 x A100", "a100:2"] {
            assert_eq!(Chips::gpus(text).unwrap().to_string(), "2xA100");
        }
        assert_eq!(Chips::gpus("RTX4090").unwrap().to_string(), "1xRTX4090");
        assert_eq!(Chips::gpus("A100-80GB").unwrap().to_string(), "1xA100-80GB");
        assert_eq!(Chips::tpus("v6e-16").unwrap().to_string(), "16xV6E");
        assert_eq!(Chips::tpus("tpu7x-8").unwrap().to_string(), "8xTPU7X");
        for text in ["", "0xA100", "2x", "xA100", "-1", "A100:", "99999999999xT4", "1x$(id)"] {
            assert!(Chips::gpus(text).is_err(), "{text}");
        }
        assert!(Chips::tpus("8").is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn what_is_read_prints_as_the_same_spec(text in "[0-9xX:aé -]{0,8}") {
            if let Ok(chips) = Chips::gpus(&text) {
                prop_assert_eq!(Chips::gpus(&chips.to_string()).unwrap(), chips);
            }
        }
    }
}
