//! The macros of the casemate crate
