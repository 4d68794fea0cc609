//! A command's end of a connection that the server serves itself.

use super::command::{CommandNetwork, MOST_RELAYED};
use crate::denial::{Denial, Reason};
use anyhow::Result;
use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::OwnedSemaphorePermit;

/// What a command wrote just before its end is still delivered.
const AFTER_END: Duration = Duration::from_secs(5);

pub trait Duplex: Any + AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: Any + AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
pub type Stream = Box<dyn Duplex>;

/// Who has made a connection.
#[derive(Clone)]
pub struct Origin {
    pub command: Arc<CommandNetwork>,
    pub directory: Option<PathBuf>,
    _permit: Arc<OwnedSemaphorePermit>,
}

impl Origin {
    /// It counts towards the command's limit of connections until its last clone is dropped.
    pub fn new(command: &Arc<CommandNetwork>, directory: Option<PathBuf>) -> Result<Self, Denial> {
        let permit = command.relayed.clone().try_acquire_owned();
        let permit = permit.map_err(|_| Reason::TooManyConnections(MOST_RELAYED))?;
        Ok(Self { command: command.clone(), directory, _permit: Arc::new(permit) })
    }

    /// Runs work for this connection, until a little after the command's end.
    pub fn spawn(self, work: impl Future<Output = Result<()>> + Send + 'static) {
        tokio::spawn(async move {
            let ended = async {
                self.command.ended.cancelled().await;
                tokio::time::sleep(AFTER_END).await;
            };
            tokio::select! {
                done = work => if let Err(error) = done {
                    tracing::debug!("a command's connection ended: {error:#}");
                },
                () = ended => {}
            }
        });
    }
}
