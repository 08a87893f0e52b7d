//! Decides when one job runs. It is given the time, in seconds since 1970, and starts nothing.
//!
//! - `stored`: what is kept from one launcher to the next.

pub(crate) mod stored;
#[cfg(test)]
mod tests;

use casemate_wire::admin::{Outcome, Run};
use serde::{Deserialize, Serialize};

/// The first of a schedule's times that is later than the given one.
pub(crate) type Times<'a> = &'a dyn Fn(u64) -> Option<u64>;

/// Its fields are the format of [`stored`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Timetable {
    next: Option<u64>,
    /// What the clock said when one of its times last came.
    reached: Option<u64>,
    phase: Phase,
    last: Option<Run>,
    /// What the clock said when `next` was worked out.
    #[serde(skip)]
    planned: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Phase {
    #[default]
    Idle,
    /// A run is owed, however many times have asked for it.
    Due,
    Running {
        since: u64,
    },
}

/// What became of a time that has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    Taken,
    /// It fell during a run.
    Skipped,
    /// An earlier run is still owed, and stands for this one too.
    Merged,
    Paused,
}

/// Why a run is owed when the site starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Debt {
    Missed,
    CutShort,
}

impl Timetable {
    pub(crate) fn next(&self) -> Option<u64> {
        self.next
    }

    pub(crate) fn phase(&self) -> Phase {
        self.phase
    }

    pub(crate) fn last(&self) -> Option<&Run> {
        self.last.as_ref()
    }

    /// Takes over from an earlier launcher, whose schedule may have been another.
    pub(crate) fn recover(&mut self, now: u64, times: Times<'_>) -> Option<Debt> {
        if let Phase::Running { since } = self.phase {
            self.end(Run {
                started: since,
                milliseconds: None,
                outcome: Outcome::Interrupted,
                why: Some("the launcher died".to_owned()),
            });
        }
        let last = self.last.as_ref().map(|run| run.outcome);
        let was_cut_short = self.phase == Phase::Due && last == Some(Outcome::Interrupted);
        // A job that has no times now is not run for one that it had.
        if times(now).is_some() {
            self.advance(now, times, false);
        }
        self.plan(now, times);
        match self.phase {
            Phase::Due if was_cut_short => Some(Debt::CutShort),
            Phase::Due => Some(Debt::Missed),
            _ => None,
        }
    }

    /// Looks ahead from `now`: for a new job, a new schedule, or a clock that was set back.
    pub(crate) fn plan(&mut self, now: u64, times: Times<'_>) {
        (self.planned, self.next) = (now, times(now));
        // The latest time to have come does not come twice. Earlier ones do, or a clock that had
        // been a year fast would silence the job for a year.
        if let Some((next, reached)) = self.next.zip(self.reached)
            && next <= reached
            && times(next).is_none_or(|following| following > reached)
        {
            self.next = times(next);
        }
    }

    /// Follows the clock. All the times that it has passed since the last call count as one.
    pub(crate) fn advance(&mut self, now: u64, times: Times<'_>, is_paused: bool) -> Option<Turn> {
        if now < self.planned {
            self.plan(now, times);
        }
        self.next.filter(|&next| next <= now)?;
        (self.reached, self.planned, self.next) = (Some(now), now, times(now));
        Some(match self.phase {
            _ if is_paused => Turn::Paused,
            Phase::Running { .. } => Turn::Skipped,
            Phase::Due => Turn::Merged,
            Phase::Idle => {
                self.phase = Phase::Due;
                Turn::Taken
            }
        })
    }

    /// Asks for a run now. False if one is owed or in progress already.
    pub(crate) fn trigger(&mut self) -> bool {
        let is_idle = self.phase == Phase::Idle;
        if is_idle {
            self.phase = Phase::Due;
        }
        is_idle
    }

    /// Forgets a run that has not begun.
    pub(crate) fn cancel(&mut self) {
        if self.phase == Phase::Due {
            self.phase = Phase::Idle;
        }
    }

    pub(crate) fn begin(&mut self, now: u64) {
        debug_assert_eq!(self.phase, Phase::Due);
        self.phase = Phase::Running { since: now };
    }

    /// Only a run that the end of the site cut short is owed again.
    pub(crate) fn end(&mut self, run: Run) {
        self.phase = match run.outcome {
            Outcome::Interrupted => Phase::Due,
            Outcome::Succeeded | Outcome::Failed | Outcome::TimedOut | Outcome::Stopped => {
                Phase::Idle
            }
        };
        self.last = Some(run);
    }
}
