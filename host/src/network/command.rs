//! One command's use of the network: whose it is, what it may reach now, and what it was refused.

use super::listeners::{self, Owner};
use super::{Access, Services};
use crate::denial::Denial;
use crate::grants::Grants;
use parking_lot::Mutex;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use tokio::sync::{OnceCell, Semaphore};
use tokio_util::sync::CancellationToken;

const MOST_DENIALS: usize = 4;
/// Each holds two of the server's descriptors, and its buffers.
pub(super) const MOST_RELAYED: usize = 512;

/// A family's grants as the config has them now. They bind the next connection of a running command.
#[derive(Clone)]
pub struct LatestGrants(Arc<Mutex<Arc<Grants>>>);

impl LatestGrants {
    pub fn new(grants: Arc<Grants>) -> Self {
        Self(Arc::new(Mutex::new(grants)))
    }

    pub fn set(&self, grants: Arc<Grants>) {
        *self.0.lock() = grants;
    }

    fn get(&self) -> Arc<Grants> {
        self.0.lock().clone()
    }
}

/// What all the commands of one plan share.
pub struct Surroundings {
    pub latest: LatestGrants,
    pub services: Arc<Services>,
    /// They trust this run's certificate authority. Otherwise none of their TLS can be ended here.
    pub trust_authority: bool,
    /// The server's state folder, which no tool can write.
    pub state: PathBuf,
}

pub struct CommandNetwork {
    pub(super) surroundings: Arc<Surroundings>,
    caller: String,
    /// Each with the grants that refused it.
    denials: Mutex<Vec<(Weak<Grants>, Denial)>>,
    pub(super) relayed: Arc<Semaphore>,
    /// Where its DNS queries are answered, once it has sent one.
    pub(super) name_server: OnceCell<SocketAddr>,
    pub(super) ended: CancellationToken,
}

/// While this is held, the servers under a helper are its command's.
pub struct Running {
    helper: u32,
    ended: CancellationToken,
}

impl Drop for Running {
    fn drop(&mut self) {
        listeners::unregister(self.helper);
        self.ended.cancel();
    }
}

impl CommandNetwork {
    pub fn start(
        surroundings: Arc<Surroundings>,
        caller: &str,
        helper: u32,
    ) -> (Arc<Self>, Running) {
        let family = surroundings.latest.get().grantee.family.clone();
        listeners::register(helper, Owner { caller: caller.to_owned(), family });
        let ended = CancellationToken::new();
        let network = Self {
            surroundings,
            caller: caller.to_owned(),
            denials: Mutex::default(),
            relayed: Arc::new(Semaphore::new(MOST_RELAYED)),
            name_server: OnceCell::new(),
            ended: ended.clone(),
        };
        (Arc::new(network), Running { helper, ended })
    }

    pub(super) fn access(&self) -> Access {
        let Surroundings { latest, services, .. } = &*self.surroundings;
        Access::of_command(latest.get(), services.clone(), &self.caller)
    }

    pub(super) fn note(&self, denial: Denial) {
        let (grants, mut denials) = (self.surroundings.latest.get(), self.denials.lock());
        denials.retain(|(refused_by, _)| refused_by.as_ptr() == Arc::as_ptr(&grants));
        if denials.len() < MOST_DENIALS && denials.iter().all(|(_, other)| *other != denial) {
            denials.push((Arc::downgrade(&grants), denial));
        }
    }

    /// The first few under the grants that hold now, since the user may have allowed the earlier ones.
    pub fn denials(&self) -> Vec<Denial> {
        let (grants, denials) = (self.surroundings.latest.get(), self.denials.lock());
        let current = denials.iter().filter(|(by, _)| by.as_ptr() == Arc::as_ptr(&grants));
        current.map(|(_, denial)| denial.clone()).collect()
    }

    pub fn forget_denials(&self) {
        self.denials.lock().clear();
    }
}
