//! What becomes of a request whose head is whole.

use std::rc::Rc;

use casemate_route::Head;

use crate::balancer;
use crate::client::Origin;
use crate::reception::Reception;
use crate::refusal::Refusal;
use crate::service::Service;

pub(crate) struct Decision {
    pub service: Rc<Service>,
    /// Of this request.
    pub origin: Origin,
}

impl Reception {
    /// Applies the rules, and routes. It counts toward rate limits, so call it once for a request.
    pub(crate) fn judge(&self, head: &Head<'_>, connection: Origin) -> Result<Decision, Refusal> {
        let origin = balancer::origin_of(&self.routing().settings, head, connection)?;
        let service = self.route(head)?;
        Ok(Decision { service, origin })
    }

    /// Only routes, for a request that has passed the rules.
    pub(crate) fn route(&self, head: &Head<'_>) -> Result<Rc<Service>, Refusal> {
        let routing = self.routing();
        let service = routing.table.find(head.method, head.host, head.path)?;
        service.refusal().map_or_else(|| Ok(service.clone()), Err)
    }
}
