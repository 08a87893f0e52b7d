//! Turns `tracing` events, with their spans and fields, into log records.

use std::io;

use casemate_wire::log::Level;
use tracing::Metadata;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Registry, reload};

use crate::log;

const LEVELS: [(Level, tracing::Level); 5] = [
    (Level::Error, tracing::Level::ERROR),
    (Level::Warn, tracing::Level::WARN),
    (Level::Info, tracing::Level::INFO),
    (Level::Debug, tracing::Level::DEBUG),
    (Level::Trace, tracing::Level::TRACE),
];

/// Changes the least severe level that is logged.
pub(crate) struct Threshold(reload::Handle<LevelFilter, Registry>);

impl Threshold {
    pub(crate) fn set(&self, level: Level) {
        // It fails only if the program has a subscriber of its own.
        let _ = self.0.reload(filter(level));
    }
}

fn filter(level: Level) -> LevelFilter {
    LEVELS[level as usize].1.into()
}

pub(crate) fn subscribe(level: Level) -> Threshold {
    let (filter, handle) = reload::Layer::new(filter(level));
    let format = tracing_subscriber::fmt::layer()
        .with_writer(Records(Level::Info))
        // Any crate in the program can turn colours on, by a feature. The logger would escape them.
        .with_ansi(false)
        // The logger adds the time, the level and the name.
        .without_time()
        .with_level(false)
        .with_target(false);
    // A program that has set a subscriber of its own keeps it. What that prints is logged too.
    let _ = Registry::default().with(filter).with(format).try_init();
    Threshold(handle)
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
