//! Sends each peer its share, and closes the channel. Nothing is ever read from one.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use casemate_wire::control::{Member, Role};
use casemate_wire::publish::Publication;
use tokio::sync::Semaphore;

use crate::Tree;

/// How many copies of a member's share can wait for its processes to read them. So a member that
/// does not read holds up only itself, and costs the same however many workers it has.
const COPIES: usize = 4;

pub(crate) struct Deliveries {
    tree: Rc<Tree>,
    turns: BTreeMap<Member, Rc<Semaphore>>,
}

impl Deliveries {
    pub(crate) fn new(tree: Tree) -> Self {
        Self {
            tree: Rc::new(tree),
            turns: BTreeMap::new(),
        }
    }

    pub(crate) fn begin(&mut self, member: Member, end: OwnedFd) {
        let turns = self.turns.entry(member.clone());
        let turns = turns
            .or_insert_with(|| Semaphore::new(COPIES).into())
            .clone();
        let tree = self.tree.clone();
        tokio::task::spawn_local(async move {
            let _turn = turns.acquire().await;
            let service = (member.role == Role::Service).then_some(member.name.as_str());
            let (mut writer, _) = casemate_wire::open::<Publication, Publication>(end);
            (writer.push(&tree.share_of(service), None)).expect("the whole tree fits");
            // A peer that has gone needs nothing, and its successor gets a channel of its own.
            let _ = writer.flush().await;
        });
    }
}

#[cfg(test)]
mod tests {
    use std::io::{ErrorKind, Read};
    use std::os::unix::net::UnixStream;

    use super::*;
    use crate::tests::Scene;

    fn link(deliveries: &mut Deliveries, role: Role, name: &str) -> UnixStream {
        let (ours, theirs) = UnixStream::pair().unwrap();
        deliveries.begin(Member::new(role, name), theirs.into());
        ours.set_nonblocking(true).unwrap();
        ours
    }

    async fn receive(end: UnixStream) -> Publication {
        let (_, mut reader) = casemate_wire::open::<Publication, Publication>(end.into());
        reader.receive().await.unwrap()
    }

    #[test]
    fn peers_that_do_not_read_cost_a_few_copies_and_hold_up_no_other_member() {
        let large = "x".repeat(1 << 20);
        let scene = Scene::of(&[("a.html", &large)]).grant("a.html");
        let mut deliveries = Deliveries::new(scene.read().unwrap());
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().build_local(Default::default());
        runtime.unwrap().block_on(async {
            let stalled: Vec<_> = (0..COPIES)
                .map(|_| link(&mut deliveries, Role::Service, "shop"))
                .collect();
            let mut waiting = link(&mut deliveries, Role::Service, "shop");
            // A listener can have the name of a service, and has none of its grants.
            let other = link(&mut deliveries, Role::Dispatcher, "shop");
            assert_eq!(receive(other).await, Publication::default());
            let nothing = waiting.read(&mut [0]).unwrap_err();
            assert_eq!(nothing.kind(), ErrorKind::WouldBlock);
            drop(stalled);
            assert_eq!(receive(waiting).await.templates["a.html"], large);
        });
    }
}
