//! Publishing on the default event bus.

use std::sync::Arc;

use aws_sdk_eventbridge::{Client, types::PutEventsRequestEntry};
use serde::Serialize;

use super::{
    config::AGENT,
    error::{Cause, Error, Result},
};
use crate::model::{Notice, chat_message};

#[derive(Serialize)]
struct Detail<'a> {
    /// The bucket, which tells apart the stacks that share a bus.
    bucket: &'a str,
    attention: bool,
    /// What the chat topic is sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    chat: Option<serde_json::Value>,
    #[serde(flatten)]
    notice: &'a Notice,
}

#[derive(Clone)]
pub struct Bus {
    pub(super) client: Client,
    bucket: Arc<str>,
}

impl Bus {
    pub fn new(config: &aws_config::SdkConfig, bucket: &str) -> Self {
        Self { client: Client::new(config), bucket: bucket.into() }
    }

    pub async fn publish(&self, notices: &[Notice]) -> Result<()> {
        const CALL: &str = "events:PutEvents";
        for batch in notices.chunks(10) {
            let entry = |notice: &Notice| {
                let notice = &notice.for_readers();
                let attention = notice.needs_attention();
                let chat = chat_message(notice, &self.bucket);
                let detail = serde_json::to_string(&Detail {
                    bucket: &self.bucket,
                    attention,
                    chat,
                    notice,
                });
                let entry = PutEventsRequestEntry::builder().source(AGENT);
                entry.detail_type(notice.event.name()).set_detail(detail.ok()).build()
            };
            let request =
                self.client.put_events().set_entries(Some(batch.iter().map(entry).collect()));
            let output = Box::pin(request.send()).await.map_err(Error::of(CALL))?;
            if let Some(code) = output.entries().iter().find_map(|entry| entry.error_code()) {
                return Err(Error::new(CALL, Cause::Unknown, code));
            }
        }
        Ok(())
    }
}
