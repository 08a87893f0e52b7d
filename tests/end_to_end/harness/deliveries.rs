//! Runs a test once with each way for requests to reach services.

use libtest_mimic::Trial;

use super::needs::trial_unless;
use super::{Need, Site};

/// What a test that is listed as `on EachDelivery` is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Delivery {
    Handoff,
    Relay,
}

impl Delivery {
    /// As in the config.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Handoff => "handoff",
            Self::Relay => "relay",
        }
    }

    /// [`Site::start`], with this delivery on every listener, after a reload too.
    #[track_caller]
    pub(crate) fn start(self, config: &str) -> Site {
        let mut site = self.site(config);
        site.run(&mut site.command());
        site
    }

    /// [`Site::new`], likewise.
    pub(crate) fn site(self, config: &str) -> Site {
        Site::with(Some(self), config)
    }

    /// They are named like `module::test::relay`.
    pub(crate) fn trials(path: &str, needs: &[Need], test: fn(Self)) -> Vec<Trial> {
        let trial = |delivery: Self| {
            let path = format!("{path}::{}", delivery.name());
            trial_unless(Need::first_unmet(needs), &path, move || test(delivery))
        };
        [Self::Handoff, Self::Relay].map(trial).into()
    }
}
