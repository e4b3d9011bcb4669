//! `WAIT`. The copy in object storage counts as the one replica.

use std::time::Duration;

use super::Session;
use crate::commands::{Outcome, integer, refuse};
use crate::limits::WAIT_TIME;
use crate::resp::{Args, Replies};

impl Session {
    pub(super) async fn wait(&mut self, args: Args<'_>, out: &mut Replies) -> Outcome {
        let (replicas, timeout_ms) = (integer(&args[1])?, integer(&args[2])?);
        let timeout = match u64::try_from(timeout_ms) {
            Ok(0) => WAIT_TIME,
            Ok(timeout_ms) => Duration::from_millis(timeout_ms).min(WAIT_TIME),
            Err(_) => return refuse("ERR timeout is negative"),
        };
        let shipping = self.server.config.shipping.as_ref().filter(|_| replicas > 0);
        let is_shipped = match shipping.zip(self.tenant_name.clone()) {
            Some((shipping, tenant)) => {
                tokio::time::timeout(timeout, shipping.0(tenant)).await.ok().transpose()?.is_some()
            }
            None => false,
        };
        out.integer(i32::from(is_shipped));
        Ok(())
    }
}
