//! How AWS behaves in one run, and what goes wrong. Each run has its own mix, so that some are calm
//! enough to get far and others hit one kind of fault again and again.

use std::{sync::Mutex, time::Duration};

use beanpole::sandbox::{
    Delivery, Durations, Fault, Health, Order, RateLimit, Sandbox, Service, Setup, Shown, Switches,
};
use fastrand::Rng;

use super::branches;
use super::{blight::Blight, checker::Shared, coverage::Seen};

pub const QUOTA: usize = 1000;

pub fn setup(seed: u64, rng: &mut Rng) -> Setup {
    let mut seconds = |choices: &[u64]| Duration::from_secs(choices[rng.usize(..choices.len())]);
    let durations = Durations {
        jitter: Duration::from_millis(10),
        launch: seconds(&[20, 70]),
        deploy: seconds(&[8, 20, 70]),
        configure: seconds(&[8, 20, 70]),
        revert: seconds(&[5]),
        terminate: seconds(&[20]),
        ..Durations::default()
    };
    let passing_red = [seconds(&[0, 0, 10]), seconds(&[0, 0, 0, 25, 25, 200])];
    let switches = Switches {
        passing_red: passing_red[0]..passing_red[1],
        stale_ready: seconds(&[0, 3]),
        deleted_version_lingers: seconds(&[0, 20]),
        api_edit_rewrites_file: rng.bool(),
        label_while_updating: if rng.bool() { Shown::Old } else { Shown::New },
        label_with_options_refused: rng.bool(),
        deleting_running_version_refused: rng.u8(..4) == 0,
        failed_deploy_emits_event: rng.bool(),
        trail: rng.bool(),
        swap_shows_updating: rng.bool(),
        restart_shows_updating: seed.is_multiple_of(2),
        version_order: [Order::NewestFirst, Order::OldestFirst, Order::Shuffled][rng.usize(..3)],
        include_deleted_by_default: rng.bool(),
        template_name_returned: rng.bool(),
        inapplicable_options_refused: rng.bool(),
        health_while_updating: [Health::Grey, Health::Green, Health::Red][rng.usize(..3)],
        version_quota: if rng.u8(..10) == 0 { rng.usize(7..9) } else { QUOTA },
        rate_limit: (rng.u8(..6) == 0).then_some(RateLimit::REPORTED),
        page_size: (rng.u8(..4) == 0).then(|| rng.usize(2..5)),
        ..Switches::default()
    };
    let switches = branches::switches(seed, switches);
    Setup { seed, switches, durations, ..Setup::default() }
}

pub fn start(sandbox: &Sandbox, rng: &mut Rng, checker: &Shared, blight: Option<Blight>) {
    let mut kinds = vec![
        Fault::Throttle,
        Fault::ServerError,
        Fault::TransactionConflict,
        Fault::LostReply,
        Fault::ServerErrorAfter,
        Fault::CrashBefore,
        Fault::CrashAfter,
        Fault::DelayBefore(Duration::ZERO),
        Fault::DelayAfter(Duration::ZERO),
    ];
    rng.shuffle(&mut kinds);
    kinds.truncate(rng.usize(2..=kinds.len()));
    kinds.extend((rng.u8(..8) == 0).then_some(Fault::Denied));
    let (rate, dice) = ([0.003, 0.01, 0.02, 0.04][rng.usize(..4)], Mutex::new(rng.fork()));
    let outage = Mutex::new(None);
    sandbox.faults(move |call| {
        let (mut dice, mut outage) = (dice.lock().unwrap(), outage.lock().unwrap());
        let lasting = blight.and_then(|blight| blight.fault(call));
        if call.caller == "operator" || lasting.is_some() {
            return lasting;
        }
        if let Some((operation, until, fault)) = &*outage
            && call.operation == *operation
            && call.time < *until
        {
            return Some(*fault);
        }
        // Writes are few, and are where a fault does harm.
        let weight = match (call.is_read(), call.service) {
            (true, _) => 1.0,
            (false, Service::Beanstalk) => 12.0,
            (false, Service::S3) if call.caller == "reconcile" => 8.0,
            (false, _) => 2.0,
        };
        // The longest delays outlast the client's patience.
        let delay = Duration::from_millis(dice.u64(..24_000));
        match kinds[dice.usize(..kinds.len())] {
            _ if dice.f64() >= rate * weight => None,
            Fault::TransactionConflict if call.is_read() || call.service != Service::DynamoDb => {
                None
            }
            Fault::DelayBefore(_) => Some(Fault::DelayBefore(delay)),
            Fault::DelayAfter(_) => Some(Fault::DelayAfter(delay)),
            crash @ (Fault::CrashBefore | Fault::CrashAfter) => Some(crash),
            fault => {
                // A retry hides a single failure, so some go on for a while.
                if dice.u8(..3) == 0 {
                    *outage = Some((call.operation.clone(), call.time + delay, fault));
                }
                Some(fault)
            }
        }
    });

    let (rate, dice) = ([0.0, 0.1, 0.4][rng.usize(..3)], Mutex::new(rng.fork()));
    let checker = checker.clone();
    sandbox.deliveries(move |_, event| {
        let mut dice = dice.lock().unwrap();
        let delay = Duration::from_millis(dice.u64(..120_000));
        let (fate, seen) = match dice.u8(..3) {
            _ if dice.f64() >= rate => return Delivery::Normal,
            0 => (Delivery::Drop, Seen::EventLost),
            1 => (Delivery::Delay(delay), Seen::EventLate),
            _ => (Delivery::Repeat(delay), Seen::EventRepeated),
        };
        let mut checker = checker.lock();
        checker.upkeep.lost_rotation |=
            fate == Delivery::Drop && event["source"] == "aws.secretsmanager";
        checker.coverage.add(seen);
        fate
    });
}
