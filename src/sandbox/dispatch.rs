//! The path of every request: decode, record, disturb, execute, observe.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::Value;

use super::wire::{self, Broken, Request, Response, header};
use super::{
    ApiError, Call, Fault, Outcome, Service, Shared, bus, cbor, driver, eb, formation, iam, lambda,
    lock, s3, secrets, stack, sts,
};

pub async fn dispatch(
    shared: &Arc<Shared>,
    caller: Option<&str>,
    mut request: Request,
) -> Result<Response, Broken> {
    let Some(mut call) = decode(shared, caller, &mut request) else {
        let body = "Sign the request, with any keys, for a service that the sandbox models.";
        return Ok(wire::respond(400, "text/plain", body.into(), Outcome::NotExecuted));
    };
    lambda::stop_if_killed().await;
    let hooks = lock(&shared.hooks).clone();
    call.number = shared.next_call.fetch_add(1, Ordering::Relaxed);
    call.fault = hooks.fault.and_then(|hook| hook(&call));
    lock(&shared.calls).push(call.clone());

    let leg = shared.with(|world| {
        let jitter = world.durations.jitter.mul_f64(world.rng.f64());
        (world.durations.latency + jitter) / 2
    });
    let (before, after) = match call.fault {
        Some(Fault::DelayBefore(delay)) => (leg + delay, leg),
        Some(Fault::DelayAfter(delay)) => (leg, leg + delay),
        Some(Fault::CrashBefore) => return lambda::crash().await,
        _ => (leg, leg),
    };
    travel(before).await;
    if let Some(gate) = hooks.gate.and_then(|hook| hook(&call)) {
        gate.await;
    }
    for trap in hooks.pauses {
        if trap.caught.borrow().is_none() && !trap.caught.is_closed() && (trap.matches)(&call) {
            trap.caught.send_replace(Some(call.clone()));
            if let Some(number) = lambda::current() {
                lock(&shared.lambda).running.entry(number).or_default().push(trap.caught.clone());
                shared.changed.notify_waiters();
            }
            trap.caught.closed().await;
        }
    }
    lambda::stop_if_killed().await;

    call.time = shared.now();
    let is_head = request.method() == http::Method::HEAD;
    let mut response = match call.fault.and_then(|fault| ApiError::injected(fault, &call)) {
        Some(error) => wire::encode(&call, Err(error)),
        None => execute(shared, &call, request).await,
    };
    call.outcome = response.extensions_mut().remove().unwrap_or(Outcome::Ok);
    if let Some(record) = lock(&shared.calls).iter_mut().rfind(|c| c.number == call.number) {
        (record.time, record.outcome) = (call.time, call.outcome.clone());
        record.reply_size = response.body().len();
    }
    if let Some(observer) = hooks.observer {
        observer(&call);
    }

    match call.fault {
        Some(Fault::CrashAfter) => return lambda::crash().await,
        Some(Fault::LostReply) => return Err(Broken),
        Some(Fault::ServerErrorAfter) => {
            let error = ApiError::injected(Fault::ServerError, &call).ok_or(Broken)?;
            response = wire::encode(&call, Err(error));
        }
        _ => {}
    }
    travel(after).await;
    if is_head || response.status() == http::StatusCode::NOT_MODIFIED {
        response.body_mut().clear();
    }
    let name = if call.service == Service::S3 { "x-amz-request-id" } else { "x-amzn-requestid" };
    if let Ok(id) = call.request_id.parse() {
        response.headers_mut().insert(name, id);
    }
    Ok(response)
}

fn decode(shared: &Shared, caller: Option<&str>, request: &mut Request) -> Option<Call> {
    // Credential=KEY/DATE/REGION/SERVICE/aws4_request
    let (_, scope) = header(request, "authorization")?.split_once("Credential=")?;
    let mut scope = scope.split('/');
    let key = scope.next()?;
    let caller = key.strip_prefix(sts::SESSION_KEY).or(caller).unwrap_or(key).to_owned();
    let region = scope.nth(1)?.to_owned();
    let service = Service::named(scope.next()?)?;
    let (operation, params) = if service == Service::S3 {
        s3::decode(request)?
    } else if service == Service::CloudWatch {
        let path = "/service/GraniteServiceVersion20100801/operation/";
        let operation = request.uri().path().strip_prefix(path)?;
        (operation.to_owned(), cbor::decode(request.body()).filter(Value::is_object)?)
    } else if let Some(target) = header(request, "x-amz-target") {
        let params: Value = serde_json::from_slice(request.body()).ok()?;
        (target.rsplit('.').next()?.to_owned(), Some(params).filter(Value::is_object)?)
    } else {
        let mut params = wire::decode_form(request.body());
        let fields = params.as_object_mut()?;
        fields.remove("Version");
        (fields.remove("Action")?.as_str()?.to_owned(), params)
    };
    let call = shared.with(|world| world.call(&caller, service, &operation, params));
    Some(Call { region, invocation: lambda::current(), ..call })
}

async fn execute(shared: &Arc<Shared>, call: &Call, request: Request) -> Response {
    let reply = match (call.service, call.operation.as_str()) {
        (Service::S3, _) => return s3::execute(shared, call, request).await,
        (Service::DynamoDb, operation) if !operation.ends_with("ContinuousBackups") => {
            let page_size = shared.with(|world| world.switches.page_size);
            return shared.tables.execute(call, page_size);
        }
        (Service::Beanstalk, _) => {
            let agent = header(&request, "user-agent").unwrap_or_default();
            shared.with(|world| eb::admit(world).and_then(|()| eb::execute(world, call, agent)))
        }
        (Service::EventBridge, "PutEvents") => {
            shared.with(|world| bus::put_events(world, &call.params))
        }
        (Service::CloudWatch, "DescribeAlarms") => {
            shared.with(|world| world.alarms.describe(call, &world.switches))
        }
        (Service::CloudWatch, "SetAlarmState") => {
            shared.with(|world| world.alarms.set_state(call, world.now))
        }
        (Service::CloudFormation, _) => {
            let reply = shared.with(|world| formation::answer(world, &shared.tables, call));
            // A new stack has new schedules.
            if !call.is_read() {
                shared.changed.notify_waiters();
            }
            reply
        }
        (Service::Iam, _) => shared.with(|world| iam::answer(world, call)),
        (Service::SecretsManager, "PutSecretValue") => {
            shared.with(|world| secrets::put_value(world, call))
        }
        (Service::Sts, _) => shared.with(|world| sts::answer(world, call)),
        _ => {
            driver::route(shared);
            shared.with(|world| stack::reads::answer(world, call))
        }
    };
    wire::encode(call, reply)
}

async fn travel(time: Duration) {
    // Even a zero sleep waits for the timer's next millisecond.
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
}
