//! The values of releases' settings. They are secrets, and only reconcile may read them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    bucket::Bucket,
    error::{Cause, Error, Result},
};
use crate::model::{
    App, Digest, LayerMark, OptionKey, ReleaseValues, TemplateRef, Value, values_key,
};

#[derive(Serialize, Deserialize)]
struct Stored {
    options: BTreeMap<OptionKey, StoredOption>,
    templates: BTreeMap<String, LayerMark>,
}

#[derive(Serialize, Deserialize)]
struct StoredOption {
    value: String,
    template: Option<String>,
}

pub async fn save(bucket: &Bucket, app: &App, values: &ReleaseValues) -> Result<()> {
    let options = values.options.iter().map(|(key, (value, template))| {
        let template = template.as_ref().map(ToString::to_string);
        (key.clone(), StoredOption { value: value.expose().into(), template })
    });
    let stored = Stored { options: options.collect(), templates: values.layers.clone() };
    let body = serde_json::json!(stored).to_string().into_bytes();
    let request = bucket.s3.put_object().bucket(&*bucket.name).key(values_key(app, &values.id));
    request.body(body.into()).send().await.map(drop).map_err(Error::of("s3:PutObject"))
}

pub async fn load(bucket: &Bucket, app: &App, id: &Digest) -> Result<ReleaseValues> {
    const CALL: &str = "s3:GetObject";
    let key = values_key(app, id);
    // It may be larger than any one template, so it is read without the limit on files.
    let request = bucket.s3.get_object().bucket(&*bucket.name).key(&key);
    let body = Box::pin(request.send()).await.map_err(Error::of(CALL))?.body.collect().await;
    let body = body.map_err(|cut| Error::new(CALL, Cause::Unknown, cut.to_string()))?;
    let Stored { options, templates } = serde_json::from_slice(&body.to_vec())
        .map_err(|_| Error::new(CALL, Cause::Refused(404), format!("{key} is damaged")))?;
    let options = options.into_iter().map(|(key, StoredOption { value, template })| {
        (key, (Value::new(value), template.as_deref().map(TemplateRef::known)))
    });
    Ok(ReleaseValues { id: id.clone(), options: options.collect(), layers: templates })
}
