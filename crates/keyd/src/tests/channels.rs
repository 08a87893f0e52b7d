//! keyd's ends of its channels, with the test at the others.

use std::os::unix::net::UnixStream;
use std::rc::Rc;

use casemate_wire::acme::{Answer, Question};
use casemate_wire::control::{Instance, Member, Peer, Role};
use casemate_wire::keys::FromKeyd;
use casemate_wire::{Reader, Writer};
use tokio::task::{spawn_local, yield_now};

use super::issuing::challenge;
use super::*;
use crate::shared::Shared;
use crate::{acmed, dispatcher};

fn run(sources: &[Source], test: impl AsyncFnOnce(Rc<Shared>)) {
    let home = TempDir::new().unwrap();
    let shared = Rc::new(Shared::new(open(&home, sources, 0)));
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().build_local(Default::default());
    let bounded = async { tokio::time::timeout(Duration::from_secs(45), test(shared)).await };
    runtime.unwrap().block_on(bounded).unwrap();
}

fn link(shared: &Rc<Shared>, listener: &str, number: u32) -> (Writer<Sign>, Reader<FromKeyd>) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    let peer = Peer {
        member: Member::new(Role::Dispatcher, listener),
        instance: Instance(number.into()),
    };
    spawn_local(dispatcher::serve(shared.clone(), peer, theirs.into()));
    casemate_wire::open(ours.into())
}

async fn certificates(reader: &mut Reader<FromKeyd>) -> Vec<Certificate> {
    match reader.receive().await.unwrap() {
        FromKeyd::Certificates(certificates) => certificates,
        other => panic!("{other:?}"),
    }
}

/// Whether it is still waiting when every task has had many turns.
async fn waits(future: impl Future) -> bool {
    tokio::select! {
        biased;
        _ = future => false,
        () = async { for _ in 0..100 { yield_now().await } } => true,
    }
}

#[test]
fn acmed_goes_on_only_when_the_dispatchers_have_read_the_challenges() {
    run(&[acme(&["a.test"]), files("b.test")], async |shared| {
        let (ours, theirs) = UnixStream::pair().unwrap();
        spawn_local(acmed::serve(shared.clone(), Instance(9), theirs.into()));
        let (mut writer, mut answers) = casemate_wire::open::<Question, Answer>(ours.into());
        let id = shared.keyring().wanted().remove(0).id;
        let question = Question::PutUp(id, vec![challenge("a.test")]);
        writer.push(&question, None).unwrap();
        writer.flush().await.unwrap();

        let _unconcerned = link(&shared, "1", 1);
        assert!(waits(answers.receive()).await);
        let [mut first, mut second] = [2, 3].map(|number| link(&shared, "0", number));
        assert!(certificates(&mut first.1).await[0].is_challenge);
        assert!(waits(answers.receive()).await);
        certificates(&mut second.1).await;
        assert_eq!(answers.receive().await.unwrap(), Answer::Done);

        drop((writer, answers));
        assert_eq!(certificates(&mut first.1).await, []);
    });
}

#[test]
fn keyd_rests_between_the_questions_of_a_flood() {
    run(&[acme(&["a.test"])], async |shared| {
        let (ours, theirs) = UnixStream::pair().unwrap();
        spawn_local(acmed::serve(shared, Instance(9), theirs.into()));
        let (mut writer, mut answers) = casemate_wire::open::<Question, Answer>(ours.into());
        let began = std::time::Instant::now();
        (0..5).for_each(|_| writer.push(&Question::Wanted, None).unwrap());
        writer.flush().await.unwrap();
        for rests in 0..5 {
            answers.receive().await.unwrap();
            assert!(began.elapsed() >= acmed::REST * rests);
        }
    });
}

#[test]
fn a_dispatcher_that_does_not_read_holds_up_only_itself() {
    run(&[files("a.test")], async |shared| {
        let [mut deaf, mut other] = [1, 2].map(|number| link(&shared, "0", number));
        let request = handshake(&certificates(&mut deaf.1).await[0]);
        let unknown = Sign {
            scheme: 0,
            ..handshake(&certificates(&mut other.1).await[0])
        };
        let mut rounds = 0;
        while !waits(deaf.0.flush()).await {
            (0..1000).for_each(|_| deaf.0.push(&unknown, None).unwrap());
            rounds += 1;
            assert!(rounds < 500, "keyd takes requests without end");
        }
        other.0.push(&request, None).unwrap();
        other.0.flush().await.unwrap();
        let answer = other.1.receive().await.unwrap();
        assert!(matches!(answer, FromKeyd::Signature(1, Some(_))));

        drop(deaf);
        assert!(waits(shared.deserted()).await);
        drop(other);
        shared.deserted().await;
    });
}
