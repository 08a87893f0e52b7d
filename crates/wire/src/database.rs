//! Between a service and a database proxy.
