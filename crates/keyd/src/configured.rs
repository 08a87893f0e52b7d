//! The certificates that the config names as files, which the operator must keep good.

use std::time::SystemTime;

use crate::credential::Credential;
use crate::{Settings, Source};

/// `casemate reload` shows a failed member's last 40 lines.
const MAX_SHOWN: usize = 12;

pub(crate) struct Configured {
    pub credential: Credential,
    location: String,
}

impl Configured {
    /// All of them, or the mistakes in them.
    pub(crate) fn read(settings: &Settings) -> Result<Vec<Self>, Vec<String>> {
        let (mut all, mut mistakes) = (Vec::new(), Vec::new());
        for source in settings.listeners.iter().flat_map(|keys| &keys.sources) {
            let Source::Files {
                chain,
                key,
                location,
            } = source
            else {
                continue;
            };
            match Credential::read(chain, &key.0) {
                Ok(credential) => all.push(Self {
                    credential,
                    location: location.clone(),
                }),
                Err(mistake) => mistakes.push(mistake.at(location)),
            }
        }
        if mistakes.len() > MAX_SHOWN {
            let more = mistakes.drain(MAX_SHOWN..).count();
            mistakes.push(format!("and {more} more"));
        }
        if mistakes.is_empty() {
            Ok(all)
        } else {
            Err(mistakes)
        }
    }

    pub(crate) fn warnings(&self, now: SystemTime) -> Vec<String> {
        let dates = self.credential.lifetime.warning(now);
        let all = dates.iter().chain(&self.credential.doubts);
        all.map(|it| it.at(&self.location)).collect()
    }
}
