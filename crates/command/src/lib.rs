//! Runs an existing HTTP server as a service.
