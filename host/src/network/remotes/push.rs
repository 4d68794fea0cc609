//! Checking the list of ref updates with which a push starts (gitprotocol-pack(5)). The remote itself
//! makes sure that each ref still has the old value that the list gives.

use super::ancestry::Ancestry;
use crate::denial::{Denial, Reason};
use crate::grants::NamedRemote;
use crate::network::origin::Origin;
use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncRead, AsyncReadExt};

const LENGTH_DIGITS: usize = 4;
const MOST_BYTES: usize = 16 << 20;

#[derive(Debug, PartialEq)]
struct Update {
    old: String,
    new: String,
    name: String,
}

impl Update {
    fn parse(line: &[u8]) -> Option<Self> {
        // The first has the client's capabilities after a NUL.
        let line = String::from_utf8_lossy(line.split(|byte| *byte == 0).next()?);
        let mut words = line.trim_end_matches('\n').splitn(3, ' ');
        let (old, new, name) = (words.next()?, words.next()?, words.next()?);
        let is_id = |id: &str| [40, 64].contains(&id.len()) && hex::decode(id).is_ok();
        if !is_id(old) || !is_id(new) || old.len() != new.len() {
            return None;
        }
        Some(Self {
            old: old.to_ascii_lowercase(),
            new: new.to_ascii_lowercase(),
            name: name.to_owned(),
        })
    }

    /// What it would destroy.
    async fn harm(&self, ancestry: &mut Ancestry<'_>) -> Result<Option<String>> {
        let is_none = |id: &str| id.bytes().all(|digit| digit == b'0');
        let name = format!("{:.200}", self.name);
        Ok(if is_none(&self.new) {
            Some(format!("would delete {name}"))
        } else if is_none(&self.old) || self.old == self.new {
            None
        } else if name.starts_with("refs/tags/") {
            Some(format!("would move {name}"))
        } else if ancestry.leads_to(&self.new, &self.old).await? {
            None
        } else {
            Some(format!("would lose commits of {name}"))
        })
    }
}

/// Reads the list, and returns its bytes if it destroys nothing.
pub async fn read_checked(
    origin: &Origin,
    named: &NamedRemote,
    from_git: &mut (impl AsyncRead + Unpin),
) -> Result<Vec<u8>> {
    let refuse = |harm| {
        let remote = named.remote.to_string();
        let remedy = origin.command.access().grants.allow("force_remotes", &remote);
        Denial::new(Reason::ForcedPush { remote, harm }, remedy)
    };
    let (mut bytes, mut ancestry) = (Vec::new(), Ancestry::of(origin));
    loop {
        let mut digits = [0; LENGTH_DIGITS];
        // git hangs up without a word if it has nothing to push after all.
        if from_git.read_exact(&mut digits).await.is_err() {
            return Ok(Vec::new());
        }
        bytes.extend(digits);
        let length = hex::decode(digits).ok().and_then(|length| length.try_into().ok());
        let length = usize::from(u16::from_be_bytes(length.context("the push is malformed")?));
        if length == 0 {
            return Ok(bytes);
        }
        ensure!(
            length > LENGTH_DIGITS && bytes.len() < MOST_BYTES,
            "the push is malformed or too long"
        );
        let mut line = vec![0; length - LENGTH_DIGITS];
        from_git.read_exact(&mut line).await?;
        if !line.starts_with(b"shallow ") {
            let harm = match Update::parse(&line) {
                Some(update) => update.harm(&mut ancestry).await?,
                None => Some("is signed, or in another form that cannot be checked".to_owned()),
            };
            if let Some(harm) = harm {
                return Err(refuse(harm).into());
            }
        }
        bytes.extend(line);
    }
}
