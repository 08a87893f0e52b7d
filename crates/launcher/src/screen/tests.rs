use std::io::{ErrorKind, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

use super::*;
use crate::listener::Listener;

const PATIENCE: Duration = Duration::from_secs(30);

fn giving(value: u32) -> Vec<Instruction> {
    vec![Instruction {
        value,
        ..FIRST_QUEUE[0]
    }]
}

fn to_queue(number: usize) -> Screen {
    Screen {
        steering: giving(number as u32),
        last_queue: number,
        ..Screen::default()
    }
}

fn dropping(screen: Screen) -> Screen {
    Screen {
        filter: giving(0),
        ..screen
    }
}

fn bound() -> Listener {
    Listener::bind(SocketAddr::from(([127, 0, 0, 1], 0))).unwrap()
}

#[track_caller]
fn follow(listener: &Listener, screen: &Screen) {
    assert_eq!(listener.queues().follow(screen), [""; 0]);
}

fn connect(listener: &Listener) -> TcpStream {
    let mut client = TcpStream::connect_timeout(&listener.address, PATIENCE).unwrap();
    client.write_all(b"GET").unwrap();
    client
}

#[track_caller]
fn accept(listener: &Listener, queue: usize) -> OwnedFd {
    let socket = listener.queues().sockets()[queue].clone();
    let patience = PATIENCE.try_into().unwrap();
    poll(&mut [PollFd::new(&socket, PollFlags::IN)], Some(&patience)).unwrap();
    net::accept(&socket).expect("the connection is in that queue")
}

fn drops(listener: &Listener) -> bool {
    let tried = TcpStream::connect_timeout(&listener.address, Duration::from_millis(100));
    tried.is_err_and(|error| error.kind() == ErrorKind::TimedOut)
}

#[test]
fn with_no_screen_there_is_one_plain_socket() {
    let listener = bound();
    follow(&listener, &Screen::default());
    let queues = listener.queues();
    assert_eq!(queues.sockets().len(), 1);
    assert_eq!(sockopt::socket_reuseport(&queues.sockets()[0]), Ok(false));
}

#[test]
fn queues_keep_their_numbers_and_their_connections_through_changes() {
    let listener = bound();
    let numbers = [0, 2, 1, 3, 0, 2];
    let clients = numbers.map(|number| {
        match number {
            0 => follow(&listener, &Screen::default()),
            _ => follow(&listener, &to_queue(number)),
        }
        connect(&listener)
    });
    for (number, client) in numbers.into_iter().zip(clients) {
        let accepted = TcpStream::from(accept(&listener, number));
        assert_eq!(accepted.peer_addr().unwrap(), client.local_addr().unwrap());
        assert_eq!(sockopt::socket_keepalive(&accepted), Ok(true));
    }
}

#[test]
fn a_second_site_is_refused_the_port_until_the_first_has_gone() {
    let listener = bound();
    follow(&listener, &to_queue(1));
    let refusal = Listener::bind(listener.address).err().unwrap();
    assert!(refusal.cause.contains("in use"), "{refusal}");

    // Its connections may outlast it.
    let (_client, accepted) = (connect(&listener), accept(&listener, 1));
    assert_eq!(sockopt::socket_reuseaddr(&accepted), Ok(true));
}

#[test]
fn a_passed_socket_is_left_whole_and_its_old_filter_is_removed() {
    let systemds = TcpListener::bind("127.0.0.1:0").unwrap();
    let passed = || Listener::bound(systemds.try_clone().unwrap()).unwrap();
    let first = passed();
    follow(&first, &dropping(to_queue(2)));
    assert!(drops(&first));
    first.queues().close_all_but_first();

    let second = passed();
    follow(&second, &Screen::default());
    let _client = connect(&second);
    accept(&second, 0);
}

#[test]
fn what_the_kernel_refuses_is_reported_and_leaves_nothing_of_the_old_screen() {
    let listener = bound();
    follow(&listener, &dropping(to_queue(1)));
    let endless = vec![Instruction {
        code: libc::BPF_LD,
        ..FIRST_QUEUE[0]
    }];
    let screen = Screen {
        filter: endless.clone(),
        steering: endless,
        ..to_queue(1)
    };
    assert_eq!(listener.queues().follow(&screen).len(), 2);
    let _client = connect(&listener);
    accept(&listener, 0);
    follow(&listener, &screen);
}

/// As a service could try, were the system-call filter waived.
#[test]
fn the_holder_of_a_connection_cannot_change_the_listeners_programs() {
    let listener = bound();
    let passing = Screen {
        filter: giving(u32::MAX),
        ..to_queue(1)
    };
    follow(&listener, &passing);
    let (_client, lent) = (connect(&listener), accept(&listener, 1));
    let zero = for_kernel(&giving(0));
    assert!(system::steer_connections(lent.as_fd(), &zero).is_err());
    system::filter_packets(lent.as_fd(), &zero).unwrap();
    let _next = connect(&listener);
    accept(&listener, 1);
}
