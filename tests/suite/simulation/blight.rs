//! A second application whose fault never ends, and which must hold nothing else up.

use std::time::Duration;

use beanpole::sandbox::{Call, Fault, Sandbox, TABLE};
use fastrand::Rng;
use serde_json::json;

/// It is in the calls of that application, and in no other.
pub const NEIGHBOUR: &str = "blighted";

#[derive(Clone, Copy)]
pub struct Blight(Option<Fault>);

impl Blight {
    /// In one history of six: a damaged item, or calls for its files that are denied or hang.
    pub async fn begin(sandbox: &Sandbox, rng: &mut Rng) -> Option<Self> {
        let hang = Fault::DelayBefore(Duration::from_secs(100));
        let fault = *[None, Some(Fault::Denied), Some(hang)].get(rng.usize(..18))?;
        sandbox.put_object(&format!("{NEIGHBOUR}/beanpole.yml"), "{}");
        if fault.is_none() {
            let item = json!({ "pk": "APP#", "sk": NEIGHBOUR, "rev": 1, "data": "rubbish" });
            let put = aws_sdk_dynamodb::Client::new(&sandbox.config("stage")).put_item();
            let item = serde_dynamo::to_item(item).unwrap();
            put.table_name(TABLE).set_item(Some(item)).send().await.unwrap();
        }
        Some(Self(fault))
    }

    pub fn fault(self, call: &Call) -> Option<Fault> {
        self.0.filter(|_| call.param("Key").is_some_and(|key| key.starts_with(NEIGHBOUR)))
    }
}
