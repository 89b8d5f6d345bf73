//! Releases' settings in the bucket. Their values are secrets, which only reconcile may read. Their
//! outlines are for viewers too.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    bucket::Bucket,
    error::{Cause, Error, Result},
};
use crate::model::{
    App, Digest, LayerMark, OptionKey, Outline, ReleaseValues, TemplateRef, Value, outline_key,
    values_key,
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

/// Saves the values, and their outline beside them.
pub async fn save(
    bucket: &Bucket,
    app: &App,
    values: &ReleaseValues,
    outline: &Outline,
) -> Result<()> {
    let options = values.options.iter().map(|(key, (value, template))| {
        let template = template.as_ref().map(ToString::to_string);
        (key.clone(), StoredOption { value: value.expose().into(), template })
    });
    let stored = Stored { options: options.collect(), templates: values.layers.clone() };
    write(bucket, &values_key(app, &values.id), &stored).await?;
    write(bucket, &outline_key(app, &values.id), outline).await
}

pub async fn load(bucket: &Bucket, app: &App, id: &Digest) -> Result<ReleaseValues> {
    let Stored { options, templates } = read(bucket, &values_key(app, id)).await?;
    let options = options.into_iter().map(|(key, StoredOption { value, template })| {
        (key, (Value::new(value), template.as_deref().map(TemplateRef::known)))
    });
    Ok(ReleaseValues { id: id.clone(), options: options.collect(), layers: templates })
}

/// The outline of the settings with this id, unless it is missing or damaged.
pub async fn load_outline(bucket: &Bucket, app: &App, id: &Digest) -> Result<Option<Outline>> {
    match read(bucket, &outline_key(app, id)).await {
        Err(Error { cause: Cause::Refused(404), .. }) => Ok(None),
        outline => outline.map(Some),
    }
}

async fn write(bucket: &Bucket, key: &str, content: &impl Serialize) -> Result<()> {
    let body = serde_json::json!(content).to_string().into_bytes();
    let request = bucket.s3.put_object().bucket(&*bucket.name).key(key);
    Box::pin(request.body(body.into()).send()).await.map(drop).map_err(Error::of("s3:PutObject"))
}

async fn read<T: DeserializeOwned>(bucket: &Bucket, key: &str) -> Result<T> {
    const CALL: &str = "s3:GetObject";
    // The file may be larger than any one template, so it is read without the limit on files.
    let request = bucket.s3.get_object().bucket(&*bucket.name).key(key);
    let body = Box::pin(request.send()).await.map_err(Error::of(CALL))?.body.collect().await;
    let body = body.map_err(|cut| Error::new(CALL, Cause::Unknown, cut.to_string()))?;
    serde_json::from_slice(&body.to_vec())
        .map_err(|_| Error::new(CALL, Cause::Refused(404), format!("{key} is damaged")))
}
