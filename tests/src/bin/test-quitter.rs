//! A service that fails before it is ready.

fn main() -> Result<(), &'static str> {
    Err("giving up")
}
