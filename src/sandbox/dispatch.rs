//! The path of every request: decode, record, disturb, execute, observe.

use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::Value;

use super::wire::{self, ApiError, Request, Response, header};
use super::{Call, Fault, Outcome, Sandbox, Service, lambda, lock, s3};

#[derive(Debug, thiserror::Error)]
#[error("the sandbox broke the connection")]
pub struct Broken;

impl Sandbox {
    pub(super) async fn dispatch(
        &self,
        caller: Option<&str>,
        mut request: Request,
    ) -> Result<Response, Broken> {
        let Some(mut call) = self.decode(caller, &mut request) else {
            let body = "Sign the request, with any keys, for a service that the sandbox models.";
            return Ok(wire::respond(400, "text/plain", body.into(), Outcome::NotExecuted));
        };
        lambda::stop_if_killed().await;
        let hooks = lock(&self.0.hooks).clone();
        call.number = self.0.next_call.fetch_add(1, Ordering::Relaxed);
        call.fault = hooks.fault.and_then(|hook| hook(&call));
        lock(&self.0.calls).push(call.clone());

        let leg = self.with(|world| {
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
                self.held(trap.caught).await;
            }
        }
        lambda::stop_if_killed().await;

        call.time = self.now();
        let is_head = request.method() == http::Method::HEAD;
        let mut response = match call.fault.and_then(|fault| ApiError::injected(fault, &call)) {
            Some(error) => wire::encode(&call, Err(error)),
            None => self.execute(&call, request).await,
        };
        call.outcome = response.extensions_mut().remove().unwrap_or(Outcome::Ok);
        if let Some(record) = lock(&self.0.calls).iter_mut().rfind(|c| c.number == call.number) {
            (record.time, record.outcome) = (call.time, call.outcome.clone());
            record.reply_size = response.body().len();
        }
        if let Some(observer) = hooks.observer {
            observer(self, &call);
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
        let name =
            if call.service == Service::S3 { "x-amz-request-id" } else { "x-amzn-requestid" };
        if let Ok(id) = call.request_id.parse() {
            response.headers_mut().insert(name, id);
        }
        Ok(response)
    }

    fn decode(&self, caller: Option<&str>, request: &mut Request) -> Option<Call> {
        // Credential=KEY/DATE/REGION/SERVICE/aws4_request
        let (_, scope) = header(request, "authorization")?.split_once("Credential=")?;
        let mut scope = scope.split('/');
        let key = scope.next()?;
        let caller = caller.unwrap_or(key).to_owned();
        let name = scope.nth(2)?;
        let service = Service::ALL.into_iter().find(|service| service.name() == name)?;
        let (operation, params) = if service == Service::S3 {
            s3::decode(request)?
        } else if let Some(target) = header(request, "x-amz-target") {
            let params: Value = serde_json::from_slice(request.body()).ok()?;
            (target.rsplit('.').next()?.to_owned(), Some(params).filter(Value::is_object)?)
        } else {
            let mut params = wire::decode_form(request.body());
            let fields = params.as_object_mut()?;
            fields.remove("Version");
            (fields.remove("Action")?.as_str()?.to_owned(), params)
        };
        let (time, request_id) = self.with(|world| (world.now, world.uuid()));
        Some(Call {
            number: 0,
            caller,
            invocation: lambda::current(),
            time,
            service,
            operation,
            params,
            request_id,
            fault: None,
            outcome: Outcome::NotExecuted,
            reply_size: 0,
        })
    }

    async fn execute(&self, call: &Call, request: Request) -> Response {
        let reply = match (call.service, call.operation.as_str()) {
            (Service::S3, _) => return s3::execute(&self.0.s3, call, request).await,
            (Service::DynamoDb, operation) if operation != "DescribeContinuousBackups" => {
                let page_size = self.with(|world| world.switches.page_size);
                return self.0.table.execute(call, page_size);
            }
            (Service::Beanstalk, _) => {
                let agent = header(&request, "user-agent").unwrap_or_default();
                self.with(|world| world.admit().and_then(|()| world.beanstalk(call, agent)))
            }
            (Service::EventBridge, "PutEvents") => {
                self.with(|world| world.put_events(&call.params))
            }
            _ => {
                self.route();
                self.with(|world| world.read_wiring(call))
            }
        };
        wire::encode(call, reply)
    }
}

async fn travel(time: Duration) {
    // Even a zero sleep waits for the timer's next millisecond.
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
}
