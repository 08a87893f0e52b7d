//! Who is sent a request next: each of the listener's filters, and then its service.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use casemate_route::{HeadError, HeadScanner};

use crate::borrower::Place;
use crate::client::Origin;
use crate::decision::Decision;
use crate::reception::Reception;
use crate::refusal::Refusal;
use crate::service::Service;

type Admission = Pin<Box<dyn Future<Output = Option<Result<Place, Refusal>>>>>;

pub(super) enum Turn {
    Filter(Place),
    Service(Place),
    /// The service takes loans.
    Lend(Rc<Service>),
}

pub(super) struct Chain {
    pub origin: Origin,
    pub service: Rc<Service>,
    /// The request has waited since it was routed, and the routes may have changed.
    is_stale: bool,
    /// The one that is being asked.
    filter: Option<Rc<Service>>,
    /// Not a place in the list, which a reload can change so that a filter would be missed.
    passed: Vec<Rc<Service>>,
    admission: Option<Admission>,
}

impl Chain {
    pub(super) fn new(Decision { service, origin }: Decision) -> Self {
        Self {
            origin,
            service,
            is_stale: false,
            filter: None,
            passed: Vec::new(),
            admission: None,
        }
    }

    /// The filter whose turn it was has passed the request.
    pub(super) fn pass(&mut self) {
        self.passed.extend(self.filter.take());
    }

    pub(super) fn poll_turn(
        &mut self,
        cx: &mut Context<'_>,
        reception: &Reception,
        head: &[u8],
        may_lend: bool,
    ) -> Poll<Result<Turn, Refusal>> {
        loop {
            if let Some(admission) = &mut self.admission {
                let admitted = ready!(admission.as_mut().poll(cx));
                self.admission = None;
                let place = admitted.transpose()?;
                if let Some(place) = place.filter(|place| !place.borrower.is_retired()) {
                    return Poll::Ready(Ok(match self.filter {
                        Some(_) => Turn::Filter(place),
                        None => Turn::Service(place),
                    }));
                }
            }
            self.filter = self.next_filter(reception)?;
            if std::mem::replace(&mut self.is_stale, true) && self.filter.is_none() {
                let head = HeadScanner::default().scan(head)?;
                self.service = reception.route(&head.ok_or(HeadError::Syntax)?)?;
            }
            if self.filter.is_none() && may_lend && !self.service.is_relayed() {
                return Poll::Ready(Ok(Turn::Lend(self.service.clone())));
            }
            let next = self.filter.as_ref().unwrap_or(&self.service).clone();
            let origin = self.origin;
            self.admission = Some(Box::pin(async move { next.admit(origin).await }));
        }
    }

    fn next_filter(&self, reception: &Reception) -> Result<Option<Rc<Service>>, Refusal> {
        let routing = reception.routing();
        for name in &routing.settings.filters {
            let filter = routing.services.get(name).ok_or(Refusal::Broken)?;
            if !self.passed.iter().any(|passed| Rc::ptr_eq(passed, filter)) {
                return filter.refusal().map_or(Ok(Some(filter.clone())), Err);
            }
        }
        Ok(None)
    }
}
