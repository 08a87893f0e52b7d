//! The monitor: serves the admin socket
