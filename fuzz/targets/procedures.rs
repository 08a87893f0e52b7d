//! A file of procedures is accepted, or refused with a fix.
#![no_main]

#[allow(dead_code)]
#[path = "../../crates/backend/src/wildcard.rs"]
mod wildcard;

use casemate_fuzz::{as_file, check_message};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file = as_file("all.sql", input);
    if let Err(error) = casemate_procedures::read_for_any_engine(file.parent().unwrap()) {
        check_message(&error);
    }
    let sql = String::from_utf8_lossy(input);
    for found in wildcard::wildcards(&sql) {
        assert!(sql[found.offset..].starts_with('*'));
    }
});
