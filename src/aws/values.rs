//! The values of releases' settings. They are secrets, and only reconcile may read them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    bucket::{Bucket, Fetched},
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
    let key = values_key(app, id);
    let stored = match bucket.file(&bucket.name, &key, None).await? {
        Fetched::Found(file) => serde_json::from_slice::<Stored>(&file.bytes).ok(),
        _ => None,
    };
    let gone =
        || Error::new("s3:GetObject", Cause::Refused(404), format!("{key} is gone or damaged"));
    let Stored { options, templates } = stored.ok_or_else(gone)?;
    let options = options.into_iter().map(|(key, StoredOption { value, template })| {
        (key, (Value::new(value), template.as_deref().map(TemplateRef::known)))
    });
    Ok(ReleaseValues { id: id.clone(), options: options.collect(), layers: templates })
}
