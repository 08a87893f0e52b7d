//! Has the kernel drop some of a listener's clients, and sort the rest into queues.
//!
//! Each queue is a socket of one `SO_REUSEPORT` group, so each has its own limit on connections
//! that are half open or waiting. The kernel numbers them as they join. To close one would reset
//! its connections and renumber another, so a queue that is no longer needed is kept, and is sent
//! nothing more.

#[cfg(test)]
mod tests;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

use crate::{listener, system};

/// What the kernel is to do with a listener's new connections. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Screen {
    /// Gives 0 for a packet that is to be dropped. If it is empty, none is.
    pub filter: Vec<Instruction>,
    /// Gives the number of a connection's queue. If it is empty, that is 0.
    pub steering: Vec<Instruction>,
    /// The highest number that `steering` gives.
    pub last_queue: usize,
    /// For the operator, when this takes effect.
    pub warnings: Vec<String>,
}

/// Of classic BPF. The kernel checks each program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub code: u32,
    /// How many instructions a comparison skips.
    pub if_true: u8,
    pub if_false: u8,
    pub value: u32,
}

const FIRST_QUEUE: [Instruction; 1] = [Instruction {
    code: libc::BPF_RET,
    if_true: 0,
    if_false: 0,
    value: 0,
}];

pub(crate) struct Queues {
    /// By number. The first was bound without `SO_REUSEPORT`, so a port that another site has is
    /// still refused.
    sockets: Vec<Arc<OwnedFd>>,
    /// Absent at first: a socket from systemd may have the filter of an earlier launcher.
    screen: Option<Screen>,
}

impl Queues {
    pub(crate) fn new(first: Arc<OwnedFd>) -> Self {
        Self {
            sockets: vec![first],
            screen: None,
        }
    }

    pub(crate) fn sockets(&self) -> &[Arc<OwnedFd>] {
        &self.sockets
    }

    /// Gives warnings. A failure is only that, since the dispatcher applies rules and classes to
    /// every connection that it accepts.
    pub(crate) fn follow(&mut self, screen: &Screen) -> Vec<String> {
        if self.screen.as_ref() == Some(screen) {
            return Vec::new();
        }
        self.screen = Some(screen.clone());
        let mut warnings = screen.warnings.clone();
        if let Err(error) = self.steer(screen) {
            let _ = self.attach_steering(&FIRST_QUEUE);
            warnings.push(format!(
                "its classes share one accept queue, as the kernel refused more: {error}\n\
                 help: a socket from systemd must be of the site's own user and network, with no \
                 `BindToDevice`; and `net.core.optmem_max` must be 20480 or more"
            ));
        }
        if let Err(error) = self.filter(&screen.filter) {
            warnings.push(format!(
                "denied addresses are refused only once accepted, as the kernel refused the \
                 filter: {error}\nhelp: raise `net.core.optmem_max`"
            ));
        }
        warnings
    }

    /// The first socket may be systemd's, in which connections then wait for the next launcher.
    pub(crate) fn close_all_but_first(&mut self) {
        let _ = self.attach_steering(&FIRST_QUEUE);
        self.sockets.truncate(1);
    }

    fn steer(&mut self, screen: &Screen) -> io::Result<()> {
        let program = match &screen.steering[..] {
            [] => &FIRST_QUEUE,
            program => program,
        };
        while self.sockets.len() <= screen.last_queue {
            let socket = join(&self.sockets[0])?;
            // This fails if the two are not one group. Only a socket that is in it is kept.
            system::steer_connections(self.sockets[0].as_fd(), &for_kernel(program))?;
            self.sockets.push(Arc::new(socket));
        }
        self.attach_steering(program)
    }

    fn attach_steering(&self, program: &[Instruction]) -> io::Result<()> {
        match &self.sockets[..] {
            [first, _, ..] => system::steer_connections(first.as_fd(), &for_kernel(program)),
            _ => Ok(()),
        }
    }

    fn filter(&self, program: &[Instruction]) -> io::Result<()> {
        // First, so that no failure leaves an old filter, and that the two need not fit together.
        for socket in &self.sockets {
            system::stop_filtering(socket.as_fd())?;
        }
        let program = for_kernel(program);
        for socket in self.sockets.iter().filter(|_| !program.is_empty()) {
            system::filter_packets(socket.as_fd(), &program)?;
        }
        Ok(())
    }
}

/// Another socket of `first`'s group.
fn join(first: &OwnedFd) -> io::Result<OwnedFd> {
    let address = net::getsockname(first)?;
    let family = address.address_family();
    let socket = net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    if family == AddressFamily::INET6 {
        sockopt::set_ipv6_v6only(&socket, sockopt::ipv6_v6only(first)?)?;
    }
    // systemd binds addresses that the host does not have yet.
    sockopt::set_ip_freebind(&socket, true)?;
    // Or its closed connections would keep the next launcher from the port.
    sockopt::set_socket_reuseaddr(&socket, true)?;
    sockopt::set_socket_reuseport(first, true)?;
    sockopt::set_socket_reuseport(&socket, true)?;
    net::bind(&socket, &address)?;
    listener::listen(socket.as_fd())?;
    Ok(socket)
}

fn for_kernel(program: &[Instruction]) -> Vec<libc::sock_filter> {
    let convert = |step: &Instruction| libc::sock_filter {
        code: step.code as u16,
        jt: step.if_true,
        jf: step.if_false,
        k: step.value,
    };
    program.iter().map(convert).collect()
}
