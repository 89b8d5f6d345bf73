//! CBOR bodies, read and written as JSON values.

use std::convert::Infallible;

use minicbor::data::{IanaTag, Type};
use minicbor::{Decode, Decoder, Encoder, decode::Error as Unreadable, encode::Error};
use serde_json::Value;

/// Reads a request's parameters, which are strings, integers and lists of those.
pub fn decode(body: &[u8]) -> Option<Value> {
    let mut decoder = Decoder::new(body);
    let fields = decoder.map_iter::<String, Parameter>().ok()?;
    fields.map(|field| field.ok().map(|(name, Parameter(value))| (name, value))).collect()
}

struct Parameter(Value);

impl<C> Decode<'_, C> for Parameter {
    fn decode(decoder: &mut Decoder<'_>, _: &mut C) -> Result<Self, Unreadable> {
        Ok(Self(match decoder.datatype()? {
            Type::String => decoder.str()?.into(),
            Type::Array | Type::ArrayIndef => decoder.decode::<Vec<String>>()?.into(),
            _ => decoder.i64()?.into(),
        }))
    }
}

/// Writes a reply. Nulls are left out, and every number is a time in seconds since the epoch.
pub fn encode(value: &Value) -> Vec<u8> {
    let mut encoder = Encoder::new(Vec::new());
    write(&mut encoder, value).expect("a vector takes any bytes");
    encoder.into_writer()
}

fn write(out: &mut Encoder<Vec<u8>>, value: &Value) -> Result<(), Error<Infallible>> {
    match value {
        Value::Null => out.null(),
        Value::Bool(flag) => out.bool(*flag),
        Value::Number(time) => out.tag(IanaTag::Timestamp)?.f64(time.as_f64().unwrap_or_default()),
        Value::String(text) => out.str(text),
        Value::Array(list) => {
            out.begin_array()?;
            list.iter().try_for_each(|item| write(out, item))?;
            out.end()
        }
        Value::Object(fields) => {
            out.begin_map()?;
            for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
                write(out.str(name)?, value)?;
            }
            out.end()
        }
    }
    .map(drop)
}
