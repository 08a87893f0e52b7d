//! The logger
