//! Which of a site's processes hold a secret. Only root can look.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use memchr::memmem;

use super::Accounts;
use crate::harness::Process;

impl Accounts {
    /// The members that have any of these forms of it in memory, in alphabetical order.
    pub(crate) fn holders(&self, forms: &[&[u8]]) -> Vec<String> {
        let mut members = self.members();
        members.retain(|_, process| holds(process, forms));
        members.into_keys().collect()
    }
}

/// All that it has been sent, with its arguments and environment, is in what it can write.
pub(crate) fn holds(process: &Process, forms: &[&[u8]]) -> bool {
    let memory = File::open(process.path("mem")).unwrap();
    let maps = fs::read_to_string(process.path("maps")).unwrap();
    maps.lines().any(|line| {
        let Some((range, _)) = line.split_once(" rw") else {
            return false;
        };
        let (start, end) = range.split_once('-').unwrap();
        let [start, end] = [start, end].map(|text| u64::from_str_radix(text, 16).unwrap());
        let mut bytes = vec![0; (end - start) as usize];
        // It may have been unmapped since.
        let _ = memory.read_exact_at(&mut bytes, start);
        (forms.iter()).any(|form| memmem::find(&bytes, form).is_some())
    })
}
