//! The values that options had before a change. They are secrets, and only reconcile may read them.

use std::collections::BTreeMap;

use super::{
    bucket::{Bucket, Fetched},
    error::{Cause, Error, Result},
};
use crate::model::{App, Digest, EARLIER, EnvName, Layer, OptionKey, Value};

type Stored = BTreeMap<OptionKey, Option<String>>;

fn key(app: &App, env: &EnvName, file: &Digest) -> String {
    format!("{EARLIER}{app}/{env}/{}.json", file.as_ref())
}

pub async fn save(
    bucket: &Bucket,
    app: &App,
    env: &EnvName,
    file: &Digest,
    values: &Layer,
) -> Result<()> {
    let stored =
        values.iter().map(|(key, it)| (key.clone(), it.as_ref().map(|it| it.expose().into())));
    let body = serde_json::json!(Stored::from_iter(stored)).to_string().into_bytes();
    let request = bucket.s3.put_object().bucket(&*bucket.name).key(key(app, env, file));
    request.body(body.into()).send().await.map(drop).map_err(Error::of("s3:PutObject"))
}

/// Each option's value, from the file that is named for it.
pub async fn load(
    bucket: &Bucket,
    app: &App,
    env: &EnvName,
    files: &BTreeMap<OptionKey, Digest>,
) -> Result<Layer> {
    let (mut read, mut values) = (BTreeMap::<_, Stored>::new(), Layer::new());
    for (option, file) in files {
        let key = key(app, env, file);
        if !read.contains_key(file)
            && let Fetched::Found(found) = bucket.file(&bucket.name, &key, None).await?
        {
            read.extend(serde_json::from_slice(&found.bytes).map(|stored| (file, stored)));
        }
        let gone =
            || Error::new("s3:GetObject", Cause::Refused(404), format!("{key} is gone or damaged"));
        let value = read.get(file).and_then(|stored| stored.get(option)).ok_or_else(gone)?;
        values.insert(option.clone(), value.clone().map(Value::new));
    }
    Ok(values)
}
