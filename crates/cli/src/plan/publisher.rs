//! pubd, and which members have a channel to it.

use casemate_config::{Config, Service};
use casemate_launcher::MemberPlan;
use casemate_pubd::Settings;
use casemate_wire::Encoded;
use casemate_wire::control::{Member, Role};

use super::{daemons, reach, trees};
use crate::Result;
use crate::site::Site;

/// `None` if the site has no pubd.
pub(super) fn plan(site: &Site, only_check: bool) -> Result<Option<MemberPlan>> {
    let Some(settings) = site.publisher_settings()? else {
        return Ok(None);
    };
    let tree = &site.config.templates;
    trees::check(site, tree)?;
    let settings = Encoded::new(&Settings {
        only_check,
        ..settings
    });
    let mut plan = daemons::daemon(
        Role::Publisher,
        "",
        settings,
        reach::publisher(&site.config),
    );
    plan.location = Some(tree.location.to_string());
    plan.launch.may_finish = only_check;
    plan.launch.grants.paths = vec![tree.value.clone()];
    Ok(Some(plan))
}

/// It has no terms: pubd knows a peer by its channel, and has the grants in its settings.
pub(super) fn channel() -> (Member, Encoded) {
    (Member::new(Role::Publisher, ""), Encoded::default())
}

pub(super) fn is_used_by(config: &Config, service: &Service) -> bool {
    !service.templates.is_empty() || gets_error_pages(config, service)
}

pub(super) fn gets_error_pages(config: &Config, service: &Service) -> bool {
    !config.error_pages.is_empty() && service.serves()
}
