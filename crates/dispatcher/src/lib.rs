//! The dispatcher
