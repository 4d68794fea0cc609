//! What clients are told outside their calls.

#![expect(deprecated, reason = "logging is deprecated, but clients of every era use it")]

use crate::auth::Caller;
use crate::call::Notice;
use crate::family::{Change, Changed};
use rmcp::model::*;
use tokio::sync::broadcast::{self, error::RecvError};

/// The next change that this caller may hear of, as a notification.
pub async fn next_change(
    changes: &mut broadcast::Receiver<Change>,
    caller: &Caller,
    is_subscribed: impl Fn(&str) -> bool,
    wants_log: impl Fn(LoggingLevel) -> bool,
) -> ServerNotification {
    loop {
        let what = match changes.recv().await {
            Ok(change) if change.family.as_ref().is_none_or(|family| caller.may_read(family)) => {
                match change.what {
                    Changed::ForCaller(id, what) if id == caller.id => *what,
                    what => what,
                }
            }
            Ok(_) => continue,
            // Of all that was missed, this matters most.
            Err(RecvError::Lagged(_)) => Changed::Tools,
            Err(RecvError::Closed) => std::future::pending().await,
        };
        return match what {
            Changed::Tools => ToolListChangedNotification::default().into(),
            Changed::Prompts => PromptListChangedNotification::default().into(),
            Changed::Resources => ResourceListChangedNotification::default().into(),
            Changed::Resource(uri) if is_subscribed(&uri) => {
                ResourceUpdatedNotification::new(ResourceUpdatedNotificationParam::new(uri)).into()
            }
            Changed::Log(Notice::Log { level, logger, data }) if wants_log(level) => {
                let log = LoggingMessageNotificationParam::new(level, data).with_logger(logger);
                LoggingMessageNotification::new(log).into()
            }
            _ => continue,
        };
    }
}
