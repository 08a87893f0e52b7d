//! Turns `tracing` events, with their spans and fields, into log records.

use std::io;

use casemate_wire::log::Level;
use tracing::Metadata;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::util::SubscriberInitExt;

use crate::log;

const LEVELS: [(Level, tracing::Level); 5] = [
    (Level::Error, tracing::Level::ERROR),
    (Level::Warn, tracing::Level::WARN),
    (Level::Info, tracing::Level::INFO),
    (Level::Debug, tracing::Level::DEBUG),
    (Level::Trace, tracing::Level::TRACE),
];

pub(crate) fn subscribe(level: Level) {
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(LEVELS[level as usize].1)
        .with_writer(Records(Level::Info))
        // The logger adds the time, the level and the name.
        .without_time()
        .with_level(false)
        .with_target(false)
        .finish();
    // A program that has set a subscriber of its own keeps it. What that prints is logged too.
    let _ = subscriber.try_init();
}

/// The formatter writes each event whole, in one call.
struct Records(Level);

impl MakeWriter<'_> for Records {
    type Writer = Self;

    fn make_writer(&self) -> Self {
        Self(self.0)
    }

    fn make_writer_for(&self, metadata: &Metadata<'_>) -> Self {
        let known = LEVELS.iter().find(|(_, level)| level == metadata.level());
        Self(known.map_or(self.0, |(level, _)| *level))
    }
}

impl io::Write for Records {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        log::event(self.0, String::from_utf8_lossy(text).trim_end());
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
