//! The database proxy
