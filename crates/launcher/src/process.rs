//! A running child, and the launcher's end of its control channel.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Instant;

use casemate_wire::control::{Instance, Order, Peer, Purpose, Report, Role};
use casemate_wire::log::Level;
use casemate_wire::{ChannelError, Inbox, Outbox};
use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, Signal, kill_process};

use crate::Error;
use crate::error::Step;
use crate::jail::Descriptors;
use crate::site::Prepared;

/// How much a child can print before the logger has to read it.
const OUTPUT_BUFFER: usize = 256 * 1024;

/// The most orders that may wait for a child that is not reading them.
const MAX_BACKLOG: usize = 10_000;

pub(crate) struct Process {
    pub peer: Peer,
    pub pid: Pid,
    pub started: Instant,
    pub is_ready: bool,
    is_killed: bool,
    /// The reading end of its output, for each logger in turn. The launcher never reads it.
    pub output: Option<Arc<OwnedFd>>,
    /// Gone once it has closed or failed.
    control: Option<UnixStream>,
    orders: Outbox<Order>,
    backlog: usize,
    reports: Inbox<Report>,
}

impl Process {
    pub(crate) fn start(
        member: &Prepared,
        instance: Instance,
        log_level: Level,
    ) -> Result<Self, Error> {
        let (control, theirs) = UnixStream::pair().step("make a control channel")?;
        let (output, printing) = match member.plan.member.role {
            Role::Logger => (None, terminal().step("share the terminal with the logger")?),
            _ => OutputPipe::new()
                .map(|(pipe, writer)| (Some(pipe), writer))
                .step("make an output pipe")?,
        };
        let descriptors = Descriptors {
            control: theirs.as_fd(),
            output: printing.as_fd(),
        };
        let mut process = Self {
            pid: member.jail.start(&descriptors)?,
            peer: Peer {
                member: member.plan.member.clone(),
                instance,
            },
            started: Instant::now(),
            is_ready: false,
            is_killed: false,
            output: None,
            control: Some(control),
            orders: Outbox::default(),
            backlog: 0,
            reports: Inbox::default(),
        };
        let settings = member.plan.settings.clone();
        process.order(Order::Settings {
            log_level,
            settings,
        });
        if let Some(OutputPipe {
            for_logger,
            for_child,
        }) = output
        {
            process.give(Purpose::OwnOutput, for_child);
            process.output = Some(Arc::new(for_logger));
        }
        Ok(process)
    }

    pub(crate) fn order(&mut self, order: Order) {
        self.push(order, None);
    }

    pub(crate) fn give(&mut self, purpose: Purpose, descriptor: impl Into<Arc<OwnedFd>>) {
        self.push(Order::Take(purpose), Some(descriptor.into()));
    }

    fn push(&mut self, order: Order, descriptor: Option<Arc<OwnedFd>>) {
        if self.control.is_none() {
            return;
        }
        self.backlog += 1;
        if self.backlog > MAX_BACKLOG || self.orders.push(&order, descriptor).is_err() {
            self.kill();
        }
    }

    /// Writes what it can of the orders, and tells what to wait for.
    pub(crate) fn flush(&mut self) -> Option<PollFd<'_>> {
        let control = self.control.as_ref()?;
        let mut interest = PollFlags::IN;
        match self.orders.flush(control.as_fd()) {
            Ok(()) => self.backlog = 0,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => interest |= PollFlags::OUT,
            // The next read finds the channel closed.
            Err(_) => {}
        }
        Some(PollFd::new(control, interest))
    }

    /// Reads once, so that a child that floods its channel takes turns with the rest.
    pub(crate) fn read_reports(&mut self) -> Result<Vec<Report>, ChannelError> {
        let Some(control) = &self.control else {
            return Ok(Vec::new());
        };
        match self.reports.fill(control.as_fd()) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error.into()),
            _ => {}
        }
        let reports = std::iter::from_fn(|| self.reports.pop().transpose());
        reports.map(|report| Ok(report?.0)).collect()
    }

    /// Closes the control channel, and drops the orders that wait for it.
    pub(crate) fn hang_up(&mut self) {
        self.control = None;
        self.orders = Outbox::default();
    }

    /// False if it had been killed already.
    pub(crate) fn kill(&mut self) -> bool {
        // Until it is reaped, the number is this child's, and the call cannot fail.
        let _ = kill_process(self.pid, Signal::KILL);
        self.hang_up();
        !std::mem::replace(&mut self.is_killed, true)
    }
}

/// Two openings of the reading end. Were they one, the child could make the logger's reads block.
struct OutputPipe {
    for_logger: OwnedFd,
    for_child: OwnedFd,
}

impl OutputPipe {
    fn new() -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        // Without root this can be refused, and the usual size will do.
        let _ = rustix::pipe::fcntl_setpipe_size(&reader, OUTPUT_BUFFER);
        let path = format!("/proc/self/fd/{}", reader.as_raw_fd());
        let open = || {
            File::options()
                .read(true)
                .custom_flags(libc::O_NONBLOCK)
                .open(&path)
        };
        let pipe = Self {
            for_logger: open()?.into(),
            for_child: open()?.into(),
        };
        Ok((pipe, writer.into()))
    }
}

/// The launcher's standard error. A terminal is opened anew, so that the logger cannot read keys.
fn terminal() -> io::Result<OwnedFd> {
    if !io::stderr().is_terminal() {
        return io::stderr().as_fd().try_clone_to_owned();
    }
    let open = |path| {
        File::options()
            .write(true)
            .custom_flags(libc::O_NOCTTY)
            .open(path)
    };
    // After `su` the terminal is another user's, and only the second name opens it.
    Ok(open("/proc/self/fd/2")
        .or_else(|_| open("/dev/tty"))?
        .into())
}

#[cfg(test)]
mod tests {
    use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};

    use super::*;

    #[test]
    fn a_child_cannot_make_the_loggers_end_of_its_pipe_block() {
        let (pipe, _writer) = OutputPipe::new().unwrap();
        fcntl_setfl(&pipe.for_child, OFlags::empty()).unwrap();
        assert!(
            fcntl_getfl(&pipe.for_logger)
                .unwrap()
                .contains(OFlags::NONBLOCK)
        );
    }
}
