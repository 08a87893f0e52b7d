//! A config is accepted, or refused with a fix. Database URLs, rates and ranges are in it.
#![no_main]

use casemate_fuzz::{as_file, check_message};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Err(error) = casemate_config::load(&as_file("casemate.toml", input), None) {
        check_message(&error);
    }
});
