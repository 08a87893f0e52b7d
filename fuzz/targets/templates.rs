//! No template overflows the stack, or panics, while pubd looks for what it includes.
#![no_main]

libfuzzer_sys::fuzz_target!(|source: &str| {
    let _ = casemate_templates::outline("page.html", source);
});
