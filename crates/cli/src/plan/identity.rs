//! The keys of identity tokens.

use casemate_config::Name;
use casemate_wire::control::SecretBytes;
use casemate_wire::identity::IdentitySettings;

use super::secrets::Secrets;
use crate::Result;
use crate::site::Site;

pub(super) struct Keys {
    /// For any member.
    pub public: Option<IdentitySettings>,
    private: Option<(Name, SecretBytes)>,
}

impl Keys {
    pub(super) fn read(site: &Site, secrets: &mut Secrets<'_>) -> Result<Self> {
        let (mut public, mut private) = (site.identity.clone(), None);
        let issuer = site
            .config
            .identity
            .as_ref()
            .and_then(|own| own.issuer.as_ref());
        if let (Some(settings), Some(issuer)) = (&mut public, issuer) {
            let key = secrets.signing_key(&issuer.key)?;
            settings.public_keys.push(key.public_key());
            settings.public_keys.sort_unstable();
            settings.public_keys.dedup();
            private = Some((issuer.service.clone(), SecretBytes(key.to_bytes().to_vec())));
        }
        Ok(Self { public, private })
    }

    /// Only the issuer has one.
    pub(super) fn private_of(&self, service: &Name) -> Option<SecretBytes> {
        let (issuer, key) = self.private.as_ref()?;
        (issuer == service).then(|| key.clone())
    }
}
