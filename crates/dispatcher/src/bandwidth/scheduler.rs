//! Decides when each response's bytes may be sent. It has no clock and no I/O.
//!
//! Bytes pass the limits that cover them one after another, as they would pass links in a row: the
//! rules', the class's, and last the listener's. So a response that waits at one limit keeps nobody
//! waiting at another, and limits that overlap in any way need no tree.

use std::collections::HashMap;
use std::time::Duration;

use casemate_wire::class::DEFAULT;

use super::bucket::Bucket;
use super::gate::{FlowId, Gate, Line};
use super::limits::{Bandwidth, ClassBandwidth, Subject};

/// Each response has a `T`, by which its owner is told what may be sent.
pub(super) struct Scheduler<T> {
    limits: Bandwidth,
    /// Those of rules are first.
    gates: Vec<Gate>,
    flows: HashMap<FlowId, Flow<T>>,
    last_flow: FlowId,
}

struct Flow<T> {
    owner: T,
    class: usize,
    /// In the order of the gates. Only a reload can leave it empty.
    path: Vec<Stop>,
}

struct Stop {
    gate: usize,
    /// While there are any, the flow is in the gate's line.
    bytes: usize,
}

impl<T> Flow<T> {
    /// Adds bytes to those that wait at a stop. Past the last stop, they are cleared.
    fn bring(
        &mut self,
        id: FlowId,
        (stop, bytes): (usize, usize),
        gates: &mut [Gate],
        clear: &mut impl FnMut(&T, usize),
    ) {
        match self.path.get_mut(stop) {
            _ if bytes == 0 => {}
            None => clear(&self.owner, bytes),
            Some(stop) => {
                if stop.bytes == 0 {
                    gates[stop.gate].join(self.class, id);
                }
                stop.bytes += bytes;
            }
        }
    }
}

impl<T> Default for Scheduler<T> {
    fn default() -> Self {
        Self {
            limits: Bandwidth::default(),
            gates: Vec::new(),
            flows: HashMap::new(),
            last_flow: 0,
        }
    }
}

impl<T> Scheduler<T> {
    pub(super) fn has_limits(&self) -> bool {
        !self.gates.is_empty()
    }

    pub(super) fn limits_class(&self, class: u8) -> bool {
        let class = self.limits.classes.get(self.clamp(class));
        class.is_some_and(|class| class.limit.is_some())
    }

    /// The routes of each rule, by the number that [`Scheduler::open`] asks about.
    pub(super) fn rules(&self) -> impl Iterator<Item = &[String]> {
        self.gates.iter().filter_map(|gate| match &gate.subject {
            Subject::Routes(routes) => Some(&routes[..]),
            Subject::Class(_) | Subject::Listener => None,
        })
    }

    /// `None` if no limit covers the response.
    pub(super) fn open(
        &mut self,
        class: u8,
        is_under_rule: impl Fn(usize) -> bool,
        owner: impl FnOnce() -> T,
    ) -> Option<FlowId> {
        let class = self.clamp(class);
        let path = self.path(class, is_under_rule);
        if path.is_empty() {
            return None;
        }
        let owner = owner();
        self.last_flow += 1;
        (self.flows).insert(self.last_flow, Flow { owner, class, path });
        Some(self.last_flow)
    }

    /// The response has so many more bytes to send. Call [`Scheduler::run`] next.
    pub(super) fn offer(&mut self, id: FlowId, bytes: usize, mut clear: impl FnMut(&T, usize)) {
        if let Some(flow) = self.flows.get_mut(&id) {
            flow.bring(id, (0, bytes), &mut self.gates, &mut clear);
        }
    }

    pub(super) fn close(&mut self, id: FlowId) {
        let Some(flow) = self.flows.remove(&id) else {
            return;
        };
        for stop in flow.path.iter().filter(|stop| stop.bytes > 0) {
            self.gates[stop.gate].note_departure(flow.class, |id| self.flows.contains_key(&id));
        }
    }

    /// Clears all that may be sent now, and tells when more may be.
    pub(super) fn run(
        &mut self,
        now: Duration,
        mut clear: impl FnMut(&T, usize),
    ) -> Option<Duration> {
        for gate in 0..self.gates.len() {
            while let Some(turn) = self.gates[gate].next(now) {
                let Some(flow) = self.flows.get_mut(&turn.flow) else {
                    continue;
                };
                let stop = flow.path.partition_point(|stop| stop.gate < gate);
                let waiting = std::mem::take(&mut flow.path[stop].bytes);
                let piece = waiting.min(turn.most);
                self.gates[gate].charge(&turn, piece, now);
                for bytes in [(stop, waiting - piece), (stop + 1, piece)] {
                    flow.bring(turn.flow, bytes, &mut self.gates, &mut clear);
                }
            }
        }
        self.gates.iter().filter_map(Gate::due).min()
    }

    /// A limit that stays keeps its balance, so a reload gives no burst. Responses keep their class
    /// by its name, and their rules by their routes. Call [`Scheduler::run`] next.
    pub(super) fn apply(
        &mut self,
        limits: &Bandwidth,
        now: Duration,
        mut clear: impl FnMut(&T, usize),
    ) {
        if *limits == self.limits {
            return;
        }
        let gates = limits.subjects().into_iter();
        let gates = gates.map(|(subject, rate)| self.successor(subject, rate, limits, now));
        let gates: Vec<_> = gates.collect();
        let moves: Vec<_> = (self.gates.iter())
            .map(|old| gates.iter().position(|new| new.subject == old.subject))
            .collect();
        self.gates = gates;
        let old = std::mem::replace(&mut self.limits, limits.clone());

        let mut flows: Vec<_> = self.flows.drain().collect();
        flows.sort_by_key(|&(id, _)| id);
        for (id, mut flow) in flows {
            let class = old.classes.get(flow.class);
            let class = class.and_then(|class| place_of(class, limits));
            flow.class = class.unwrap_or(DEFAULT.into());
            let was_under = |rule| flow.path.iter().any(|stop| moves[stop.gate] == Some(rule));
            let bytes = flow.path.iter().map(|stop| stop.bytes).sum();
            flow.path = self.path(flow.class, was_under);
            flow.bring(id, (0, bytes), &mut self.gates, &mut clear);
            self.flows.insert(id, flow);
        }
    }

    /// A gate for new `limits`, with the balances of the present one for its subject.
    fn successor(&self, subject: Subject, rate: u64, limits: &Bandwidth, now: Duration) -> Gate {
        let before = self.gates.iter().find(|gate| gate.subject == subject);
        let line = |class: &ClassBandwidth| {
            let before = before.zip(place_of(class, &self.limits));
            let before = before.and_then(|(gate, class)| gate.lines[class].reserve);
            let reserved = class.reserved.filter(|_| subject == Subject::Listener);
            let reserve = reserved.map(|rate| Bucket::new(rate, before, now));
            Line::new(class.priority, reserve)
        };
        let mut lines: Vec<_> = limits.classes.iter().map(line).collect();
        if lines.is_empty() {
            lines.push(Line::new(0, None));
        }
        let bucket = Bucket::new(rate, before.map(|gate| gate.bucket), now);
        Gate::new(subject, bucket, lines)
    }

    fn path(&self, class: usize, is_under_rule: impl Fn(usize) -> bool) -> Vec<Stop> {
        let gates = (0..self.gates.len()).filter(|&gate| match &self.gates[gate].subject {
            Subject::Routes(_) => is_under_rule(gate),
            Subject::Class(name) => *name == self.limits.classes[class].name,
            Subject::Listener => true,
        });
        gates.map(|gate| Stop { gate, bytes: 0 }).collect()
    }

    fn clamp(&self, class: u8) -> usize {
        let class = usize::from(class);
        match class < self.limits.classes.len() {
            true => class,
            false => DEFAULT.into(),
        }
    }

    /// How many places in lines are kept.
    #[cfg(test)]
    pub(super) fn places(&self) -> usize {
        self.gates.iter().map(Gate::length).sum()
    }
}

fn place_of(class: &ClassBandwidth, limits: &Bandwidth) -> Option<usize> {
    limits.classes.iter().position(|own| own.name == class.name)
}
