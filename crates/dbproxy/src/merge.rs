//! Look-ups that are waiting together run as one statement, and each caller gets its own rows.

use std::collections::VecDeque;
use std::mem;
use std::rc::Rc;

use casemate_procedures::Merge;
use casemate_wire::database::{Cardinality, Failure, Output, Value};

use crate::job::{Argument, Job};

/// The most keys in one statement. Past it, sharing saves little more, and the first caller waits.
const MAX_KEYS: usize = 256;

/// How many waiting calls are looked through for partners, so that a long queue is not quadratic.
const REACH: usize = 4 * MAX_KEYS;

/// Takes the oldest call, and those that differ from it only in their key: not in their user.
pub(crate) fn gather(waiting: &mut VecDeque<Job>) -> Vec<Job> {
    let mut jobs = Vec::from_iter(waiting.pop_front());
    let Some(merge) = jobs.first().and_then(merge_of) else {
        return jobs;
    };
    jobs.reserve(waiting.len().min(MAX_KEYS - 1));
    let mut place = 0;
    while jobs.len() < MAX_KEYS && place < waiting.len().min(REACH) {
        if are_partners(&jobs[0], &waiting[place], merge) {
            jobs.extend(waiting.remove(place));
        } else {
            place += 1;
        }
    }
    jobs
}

fn merge_of(job: &Job) -> Option<Merge> {
    job.entry.procedure.merge.filter(|_| !job.runs_alone)
}

fn are_partners(first: &Job, other: &Job, merge: Merge) -> bool {
    let mut pairs = first.arguments.iter().zip(&other.arguments).enumerate();
    Rc::ptr_eq(&first.entry, &other.entry)
        && merge_of(other).is_some()
        // One token has one `Identity`.
        && first.identity.as_ref().map(Rc::as_ptr) == other.identity.as_ref().map(Rc::as_ptr)
        && pairs.all(|(place, (a, b))| place == merge.parameter || are_same(a, b))
}

fn are_same(a: &Argument, b: &Argument) -> bool {
    let mut pairs = a.values().iter().zip(b.values());
    // Zero and minus zero are equal, and not the same.
    a == b
        && pairs.all(
            |pair| !matches!(pair, (Value::F64(a), Value::F64(b)) if a.to_bits() != b.to_bits()),
        )
}

fn key_of(job: &Job, merge: Merge) -> &Value {
    &job.arguments[merge.parameter].values()[0]
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key<'a> {
    I64(i64),
    Bytes(&'a [u8]),
    /// No call has such a key.
    Other,
}

impl<'a> From<&'a Value> for Key<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::I64(number) => Self::I64(*number),
            Value::Bytes(bytes) => Self::Bytes(bytes),
            Value::Uuid(bytes) => Self::Bytes(bytes),
            _ => Self::Other,
        }
    }
}

/// Calls that [`gather`] put together.
pub(crate) struct Lookups<'a> {
    jobs: &'a [Job],
    merge: Merge,
    /// Each call's key and place, in order of key.
    callers: Vec<(Key<'a>, usize)>,
}

impl<'a> Lookups<'a> {
    pub(crate) fn new(jobs: &'a [Job]) -> Self {
        let merge = merge_of(&jobs[0]).expect("only calls that merge are gathered");
        let keys = jobs.iter().map(|job| key_of(job, merge));
        let mut callers: Vec<_> = keys.map(Key::from).zip(0..).collect();
        callers.sort_unstable();
        Self {
            jobs,
            merge,
            callers,
        }
    }

    /// Each key once.
    pub(crate) fn keys(&self) -> Vec<&'a Value> {
        let runs = self.callers.chunk_by(|a, b| a.0 == b.0);
        runs.map(|run| key_of(&self.jobs[run[0].1], self.merge))
            .collect()
    }

    /// Each call's outcome. Nothing if a row is for no caller, or if the copies for callers with
    /// the same key pass `most_bytes`.
    pub(crate) fn share_out(
        &self,
        mut values: Vec<Value>,
        most_bytes: usize,
    ) -> Option<Vec<Result<Output, Failure>>> {
        let signature = &self.jobs[0].entry.procedure.signature;
        let mut results = vec![(0, Vec::new()); self.jobs.len()];
        let mut bytes = 0;
        for row in values.chunks_mut(signature.columns.len()) {
            let callers = self.callers_of(&row[self.merge.column]);
            bytes += callers.len() * row.iter().map(Value::size).sum::<usize>();
            if callers.is_empty() || bytes > most_bytes {
                return None;
            }
            for (nth, &(_, caller)) in (1..).zip(callers) {
                let value = |&place: &usize| match nth == callers.len() {
                    true => mem::replace(&mut row[place], Value::Null),
                    false => row[place].clone(),
                };
                let (count, rows) = &mut results[caller];
                *count += 1;
                rows.extend(self.jobs[caller].binding.columns.iter().map(value));
            }
        }
        let outcome = |(count, rows)| match (signature.cardinality, count) {
            (Cardinality::One, 0) => Err(Failure::NoRow),
            (Cardinality::One | Cardinality::Opt, 2..) => Err(Failure::ManyRows),
            _ => Ok(Output::Rows(rows)),
        };
        Some(results.into_iter().map(outcome).collect())
    }

    fn callers_of(&self, value: &Value) -> &[(Key<'a>, usize)] {
        let key = Key::from(value);
        let rest = &self.callers[self.callers.partition_point(|caller| caller.0 < key)..];
        &rest[..rest.iter().take_while(|caller| caller.0 == key).count()]
    }
}
