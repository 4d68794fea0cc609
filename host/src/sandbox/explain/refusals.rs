//! The denial for something that the gate refused.

use super::Witness;
use crate::denial::{Denial, Reason, Remedy, path_argument};
use crate::grants::Access;
use crate::paths::is_within;
use crate::policy::TMP;
use crate::policy::wire::Refusal;
use std::path::{Path, PathBuf};

impl Witness {
    pub(super) fn denial(&self, refusal: &Refusal) -> Denial {
        let grants = &self.grants;
        match refusal.clone() {
            Refusal::Write(path) => self.refused_write(path),
            Refusal::Hidden(path) => self.hidden(&path).unwrap_or_else(|| self.refused_write(path)),
            Refusal::Planting(path, kind) => grants.planting(&path, kind),
            Refusal::ConfigChange(path, harm) => Reason::ConfigChange(path, harm).into(),
            Refusal::UntrustedCheckout(path) => Reason::UntrustedCheckout(path).into(),
            Refusal::Socket(path) => self.refused_socket(path),
            Refusal::Network if grants.is_shell() => {
                Denial::new(Reason::NoNetwork, grants.allow("network", "true"))
            }
            Refusal::Network if grants.grantee.is_server => {
                Denial::new(Reason::ServerHasNoNetwork, grants.allow("hosts", "*"))
            }
            Refusal::Network => Reason::ProgramsHaveNoNetwork.into(),
            Refusal::Signal => Reason::OtherProcess.into(),
        }
    }

    /// The denial of a path that is masked, or that leads to one.
    pub(super) fn hidden(&self, path: &Path) -> Option<Denial> {
        let mask = self
            .policy
            .masks
            .iter()
            .find(|mask| is_within(mask, path) && self.policy.may_write(path));
        let path = mask.map_or(path, PathBuf::as_path);
        if self.grants.own.hidden.iter().any(|own| is_within(path, &own.path)) {
            return Some(Reason::OwnFile(path.to_owned()).into());
        }
        self.grants.deny.matches(path).then(|| Reason::MatchesDeny(path.to_owned()).into())
    }

    pub(super) fn refused_socket(&self, path: PathBuf) -> Denial {
        let remedy = self.grants.allow("sockets", &path_argument(&path));
        Denial::new(Reason::SocketNotListed(path), remedy)
    }

    fn refused_write(&self, path: PathBuf) -> Denial {
        let grants = &self.grants;
        if let Some(denial) = self.hidden(&path) {
            return denial;
        }
        if grants.folder_of(&path).is_some_and(|folder| folder.writable && folder.path.exists())
            && !self.policy.may_write(&path)
        {
            return Reason::ReadOnlyTool(path).into();
        }
        // Making an entry is a write to the nearest folder that exists, which is all that Landlock can grant.
        let nearest = path.ancestors().find(|above| above.exists()).unwrap_or(&path);
        if [TMP, "/var/tmp"].iter().any(|tmp| nearest == Path::new(tmp)) {
            return Reason::SharedTmp(path).into();
        }
        let is_top = nearest.parent() == Some(Path::new("/"));
        let is_system = is_top && self.policy.may_read(nearest) || nearest == Path::new("/dev");
        let exact = grants.allow_path(&path, Access::Write);
        let around = if is_system && nearest != path {
            None
        } else {
            grants.allow_path(nearest, Access::Write)
        };
        let remedy = match (exact, around) {
            (Some(Remedy::Allow(_)), Some(Remedy::Allow(around))) => Some(Remedy::Allow(around)),
            (Some(Remedy::Allow(exact)), _) => Some(Remedy::CreateThenAllow(exact)),
            (other, _) => other,
        };
        Denial::new(Reason::CommandCannotWrite(path), remedy)
    }
}
