//! What the launcher's orders do to a running dispatcher. Each takes effect before it returns.

use std::rc::Rc;

use casemate_wire::control::{Instance, Outlook};

use crate::Settings;
use crate::borrower::Process;
use crate::reception::Reception;
use crate::service::Service;

impl Reception {
    pub(crate) fn apply(self: &Rc<Self>, settings: Settings) {
        // The launcher retires a changed service's processes only after it has sent these. Until then
        // they could be lent a socket, or sent a client's request for a path that is internal to them.
        let replaced = settings.services.iter().filter_map(|new| {
            self.service(&new.name).filter(|old| {
                (old.is_never_lent() && !new.is_never_lent)
                    || !old.internal_routes.borrow().are(&new.internal_routes)
            })
        });
        let replaced: Vec<_> = replaced.collect();
        for old in self.replace_routing(settings).into_iter().chain(replaced) {
            self.retire_all(|process| Rc::ptr_eq(&process.service, &old));
            self.reconsider(&old);
        }
        self.rank_seats_anew();
        let services: Vec<_> = self.routing().services.values().cloned().collect();
        // Every request that has not been sent meets the new routes, rules and filters.
        let waiting: Vec<_> = services.iter().flat_map(|it| it.take_waiting()).collect();
        let processes = self.processes.matching(|_| true);
        let promised = processes.iter().flat_map(|it| it.borrower.take_promised());
        let unsent: Vec<_> = promised.chain(waiting).collect();
        services.iter().for_each(|it| it.announce_routes());
        unsent
            .into_iter()
            .for_each(|client| self.attend_again(client));
    }

    pub(crate) fn set_outlook(self: &Rc<Self>, name: &str, outlook: Outlook) {
        if let Some(service) = self.service(name) {
            service.set_outlook(outlook);
            self.refuse_hopeless(&service);
        }
    }

    pub(crate) fn retire_instance(self: &Rc<Self>, instance: Instance) {
        self.retire_all(|process| process.instance == instance);
    }

    pub(crate) fn retire(self: &Rc<Self>, process: &Process) {
        for client in process.borrower.retire() {
            self.attend_again(client);
        }
        self.refuse_hopeless(&process.service);
    }

    fn retire_all(self: &Rc<Self>, is_wanted: impl Fn(&Process) -> bool) {
        for process in self.processes.matching(is_wanted) {
            self.retire(&process);
        }
    }

    /// Answers the connections that wait for a service, if it has no process and expects none.
    fn refuse_hopeless(self: &Rc<Self>, service: &Service) {
        if service.refusal().is_some() {
            self.reconsider(service);
        }
    }

    /// Decides anew what becomes of the connections that wait for a service.
    fn reconsider(self: &Rc<Self>, service: &Service) {
        for client in service.take_waiting() {
            self.attend_again(client);
        }
    }
}
