//! The Query, JSON and RPC v2 CBOR protocols, and errors in each service's spelling.

use std::fmt::Write;

use bytes::Bytes;
use http::StatusCode;
use serde_json::{Value, json};

use super::{Call, Fault, Outcome, Service, cbor};

pub type Request = http::Request<Bytes>;
pub type Response = http::Response<Bytes>;
pub type Reply<T = Value> = Result<T, ApiError>;

#[derive(Debug, thiserror::Error)]
#[error("the sandbox broke the connection")]
pub struct Broken;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{code}: {message}")]
pub struct ApiError {
    pub status: u16,
    pub code: &'static str,
    pub message: String,
}

impl ApiError {
    pub(super) fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { status: 400, code, message: message.into() }
    }

    pub(super) fn not_modelled(operation: &str) -> Self {
        Self::new("InvalidAction", format!("The sandbox does not model {operation}."))
    }

    /// Returns the error with which a fault answers a call, if it has one.
    pub(super) fn injected(fault: Fault, call: &Call) -> Option<Self> {
        use Service::{Beanstalk, CloudFormation, CloudWatch, DynamoDb, Iam, S3, Sts};
        // CloudWatch has kept the codes of the Query protocol, which it used to speak.
        let query = matches!(call.service, Beanstalk | CloudFormation | CloudWatch | Iam | Sts);
        let (status, code) = match (fault, call.service) {
            (Fault::Throttle, S3) => (503, "SlowDown"),
            (Fault::Throttle, _) if query => (400, "Throttling"),
            (Fault::Throttle, _) => (400, "ThrottlingException"),
            (Fault::ServerError, S3) => (500, "InternalError"),
            (Fault::ServerError, DynamoDb) => (500, "InternalServerError"),
            (Fault::ServerError, _) => (500, "InternalFailure"),
            (Fault::Denied, service) if query || service == S3 => (403, "AccessDenied"),
            (Fault::Denied, _) => (400, "AccessDeniedException"),
            (Fault::Error(status, code, _), _) => (status, code),
            _ => return None,
        };
        let message = match fault {
            Fault::Error(.., message) => message.into(),
            Fault::Throttle => "Rate exceeded".into(),
            Fault::Denied => format!(
                "User: arn:aws:iam::{}:user/{} is not authorized to perform: {}:{}",
                call.account,
                call.caller,
                call.service.name(),
                call.operation
            ),
            _ => "We encountered an internal error. Please try again.".into(),
        };
        Some(Self { status, code, message })
    }
}

/// Reads a form as a tree: `A.member.1.B=x` becomes `{"A": [{"B": "x"}]}`.
pub fn decode_form(body: &[u8]) -> Value {
    let mut root = json!({});
    for (path, value) in form_urlencoded::parse(body) {
        let mut slot = &mut root;
        for step in path.split('.').filter(|step| *step != "member").take(8) {
            slot = match step.parse::<usize>() {
                Ok(position @ 1..=10_000) => {
                    let mut list = slot.as_array_mut().map(std::mem::take).unwrap_or_default();
                    list.resize(list.len().max(position), Value::Null);
                    *slot = Value::Array(list);
                    &mut slot[position - 1]
                }
                _ => {
                    if !slot.is_object() {
                        *slot = json!({});
                    }
                    &mut slot[step]
                }
            };
        }
        *slot = json!(value);
    }
    if root.is_object() { root } else { json!({}) }
}

/// Returns the answer to a call, with its outcome among the extensions.
pub fn encode(call: &Call, reply: Reply) -> Response {
    let namespace = match call.service {
        Service::Beanstalk => Some("http://elasticbeanstalk.amazonaws.com/docs/2010-12-01/"),
        Service::CloudFormation => Some("http://cloudformation.amazonaws.com/doc/2010-05-15/"),
        Service::Iam => Some("https://iam.amazonaws.com/doc/2010-05-08/"),
        Service::Sts => Some("https://sts.amazonaws.com/doc/2011-06-15/"),
        Service::CloudWatch => return encode_cbor(reply),
        _ => None,
    };
    let (operation, id) = (&call.operation, &call.request_id);
    match (reply, namespace) {
        (Ok(result), Some(namespace)) => {
            let mut body = format!("<{operation}Response xmlns=\"{namespace}\">");
            element(&mut body, &format!("{operation}Result"), &result);
            element(&mut body, "ResponseMetadata", &json!({ "RequestId": id }));
            let _ = write!(body, "</{operation}Response>");
            respond(200, XML, body, Outcome::Ok)
        }
        (Ok(result), None) => respond(200, JSON, result.to_string(), Outcome::Ok),
        (Err(ApiError { status, code, message }), _) => {
            let mut body = String::new();
            let mut format = XML;
            if namespace.is_some() {
                let error = json!({ "Type": side(status), "Code": code, "Message": message });
                element(&mut body, "ErrorResponse", &json!({ "Error": error, "RequestId": id }));
            } else if call.service == Service::S3 {
                element(&mut body, "Error", &json!({ "Code": code, "Message": message }));
            } else {
                (format, body) = (JSON, json!({ "__type": code, "message": message }).to_string());
            }
            respond(status, format, body, Outcome::Error(code.into()))
        }
    }
}

fn encode_cbor(reply: Reply) -> Response {
    let (status, body, outcome) = match &reply {
        Ok(result) => (200, cbor::encode(result), Outcome::Ok),
        Err(ApiError { status, code, message }) => {
            let error = json!({ "__type": code, "message": message });
            (*status, cbor::encode(&error), Outcome::Error((*code).into()))
        }
    };
    let mut response = respond(status, "application/cbor", String::new(), outcome);
    let headers = response.headers_mut();
    headers.insert("smithy-protocol", http::HeaderValue::from_static("rpc-v2-cbor"));
    if let Err(ApiError { code, .. }) = reply
        && let Ok(code) = format!("{code};{}", side(status)).parse()
    {
        headers.insert("x-amzn-query-error", code);
    }
    response.map(|_| body.into())
}

/// Says who is at fault, in the Query protocol's words.
fn side(status: u16) -> &'static str {
    if status < 500 { "Sender" } else { "Receiver" }
}

const XML: &str = "text/xml";
pub const JSON: &str = "application/x-amz-json-1.0";

pub fn respond(status: u16, format: &'static str, body: String, outcome: Outcome) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST);
    response.headers_mut().insert("content-type", http::HeaderValue::from_static(format));
    response.extensions_mut().insert(outcome);
    response
}

pub fn header<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    request.headers().get(name)?.to_str().ok()
}

fn element(out: &mut String, name: &str, value: &Value) {
    if value.is_null() {
        return;
    }
    out.extend(["<", name, ">"]);
    match value {
        Value::Object(map) => map.iter().for_each(|(name, value)| element(out, name, value)),
        Value::Array(list) => list.iter().for_each(|value| element(out, "member", value)),
        Value::String(text) => text.chars().for_each(|c| match c {
            '&' => out.push_str("&amp;"),
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            '\r' => out.push_str("&#13;"),
            _ => out.push(c),
        }),
        other => out.push_str(&other.to_string()),
    }
    out.extend(["</", name, ">"]);
}
