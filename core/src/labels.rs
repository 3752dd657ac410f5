use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// What is written on every resource, so that it can be found with the ledger lost.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Labels {
    pub owner: String,
    pub job: Option<String>,
    pub attempt: Option<u32>,
    /// It is meant to outlive jobs.
    pub kept: bool,
    /// After this it can be no live job's. In whole seconds.
    pub expires: Option<Timestamp>,
}

impl Labels {
    pub const OWNER_KEY: &str = "farfit-owner";

    /// As keys and values of lowercase letters, digits and hyphens, which every cloud takes.
    pub fn to_pairs(&self) -> BTreeMap<String, String> {
        let pairs = [
            (Self::OWNER_KEY, Some(self.owner.clone())),
            ("farfit-job", self.job.clone()),
            ("farfit-attempt", self.attempt.map(|attempt| attempt.to_string())),
            ("farfit-kept", self.kept.then(|| "true".into())),
            ("farfit-expires", self.expires.map(|at| at.as_second().to_string())),
        ];
        pairs.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect()
    }

    /// `None` for a resource that farfit did not make.
    pub fn from_pairs(pairs: &BTreeMap<String, String>) -> Option<Self> {
        Some(Self {
            owner: pairs.get(Self::OWNER_KEY)?.clone(),
            job: pairs.get("farfit-job").cloned(),
            attempt: pairs.get("farfit-attempt").and_then(|text| text.parse().ok()),
            kept: pairs.contains_key("farfit-kept"),
            expires: pairs.get("farfit-expires").and_then(|text| Timestamp::from_second(text.parse().ok()?).ok()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_carry_every_label_and_foreign_resources_have_none() {
        let expires = Timestamp::from_second(1_800_000_000).ok();
        let labels = Labels { owner: "a-1".into(), job: Some("j".into()), attempt: Some(2), kept: true, expires };
        assert_eq!(Labels::from_pairs(&labels.to_pairs()), Some(labels));
        assert_eq!(Labels::from_pairs(&[("team".into(), "x".into())].into()), None);
    }
}
