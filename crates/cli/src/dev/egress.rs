//! `egress` on a host that gives no namespaces, as Ubuntu does without root. `run` refuses that.

use casemate_config::Config;
use casemate_launcher::{Plan, Reach};
use casemate_wire::control::Role;

use crate::Result;
use crate::plan::CAUTION;

const LOST: &str =
    "with no network or mount namespace, it can reach any host on the ports in its `egress`";

/// Where they must, has the services connect for themselves, and says so.
pub(super) fn do_without_namespaces(config: &Config, plan: &mut Plan) -> Result<()> {
    let is_daemon = |role| role == Role::Egress;
    if !plan.members.iter().any(|own| is_daemon(own.member.role))
        || casemate_launcher::can_confine_egress(&plan.waived)?
    {
        return Ok(());
    }
    if let Some((destination, address)) = config.egress.connect_to.first_key_value() {
        let cause = format!(
            "`connect_to` needs network and mount namespaces, without which a service would reach the real {destination}"
        );
        let help = format!(
            "run as root with neither waived; or list \"localhost:{}\" in `egress`, and have the service use that",
            address.value.port()
        );
        return Err(address.location.error(cause, help).into());
    }
    plan.members.retain(|own| !is_daemon(own.member.role));
    let mut warnings = Vec::from_iter(plan.warning.take());
    for own in &mut plan.members {
        if let Some(Reach::Named(outbound)) = &mut own.launch.grants.network {
            outbound.is_direct = true;
            own.uses.retain(|used, _| !is_daemon(used.role));
            own.reach.push(format!("{CAUTION}{LOST}"));
            warnings.push(format!("`egress` does not confine {}: {LOST}", own.member));
        }
    }
    plan.warning = Some(warnings.join("\n"));
    Ok(())
}
