//! `forward` in a process of its own, with the test as its launcher and its logger.

use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;

use casemate_child::Control;
use casemate_wire::Encoded;
use casemate_wire::control::{Instance, MARKER, Member, Order, Peer, Purpose, Report, Role};
use casemate_wire::log::{Level, Record, Written};

use super::*;

type Launcher = End<Order, Report>;

impl Launcher {
    /// The number is both the peer's instance and the byte of its token.
    async fn link<Out: Message, In: Message>(&mut self, role: Role, number: u8) -> End<Out, In> {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let (member, instance) = (Member::new(role, "shop"), Instance(number.into()));
        let order = Order::Take(Purpose::Link(
            Peer { member, instance },
            Encoded::new(&number),
        ));
        let pushed = self.writer.push(&order, Some(Arc::new(theirs.into())));
        pushed.unwrap();
        self.say([]).await;
        End::new(ours.into())
    }
}

#[test]
fn forward_follows_the_launchers_orders() {
    if std::env::var_os(MARKER).is_some() {
        let code = casemate_child::run(async |mut control: Control<ForwardSettings>, settings| {
            crate::forward(&mut control, settings, |_, byte| {
                terms(byte.decode().unwrap())
            })
            .await
        });
        return assert_eq!(code.unwrap(), ExitCode::SUCCESS);
    }
    let (ours, theirs) = UnixStream::pair().unwrap();
    let mut child = Command::new("sh")
        .args(["-c", "exec \"$0\" forward_follows_the 3<&0 </dev/null"])
        .arg(std::env::current_exe().unwrap())
        .env(MARKER, "1")
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    run(async {
        let (machine, mut launcher) = (Machine::new(), Launcher::new(ours.into()));
        let settings = Order::Settings {
            log_level: Level::Info,
            settings: Encoded::new(&machine.settings),
        };
        launcher.say([settings]).await;
        assert_eq!(launcher.hear().await, Report::Ready);
        let mut logger: End<Written, Record> = launcher.link(Role::Logger, 0).await;
        let mut proxy = machine.start(machine.acceptor());

        let mut refused: Service = launcher.link(Role::Service, 3).await;
        refused.say(binds()).await;
        refused.say([call(1, WRITE, None)]).await;
        assert_eq!(refused.hear().await, reply(1, Err(Failure::Unavailable)));
        let Record::Event { text, .. } = logger.hear().await else {
            panic!("nothing was logged");
        };
        assert!(text.contains("`shop`: it refused the service's token\nhelp: "));
        refused.say([call(1, Handle(9), None)]).await;
        assert_eq!(launcher.hear().await, Report::Faulty(Instance(3)));

        let mut service: Service = launcher.link(Role::Service, 1).await;
        launcher.say([Order::Stop, Order::Ping]).await;
        assert_eq!(launcher.hear().await, Report::Heartbeat);
        service.say(binds()).await;
        service.say([call(1, READ, None)]).await;
        let mut session = proxy.session().await;
        session.answer(1).await;
        assert_eq!(service.hear().await, done(1));
        drop(service);
        launcher.until_closed().await;
        assert!(child.wait().unwrap().success());
    });
}
