//! The cases that every language runs.

use std::collections::HashMap;
use std::ops::Deref;
use std::time::Duration;

use ratewell::{
    Cost, Decision, ErrorKind, Hold, KeyBy, Limiter, ManualClock, Policy, Request, Reservation, Result, TrustedProxies,
    extract_key,
};
use serde_json::{Value, json};

use crate::support::{Redis, START, clock, secs};

fn cases(file: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(format!("{}/../tests/cases/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    serde_json::from_str::<Value>(&text).unwrap()["cases"].as_array().unwrap().clone()
}

fn duration(value: &Value) -> Option<Duration> {
    value.as_f64().map(Duration::from_secs_f64)
}

fn policy(spec: &Value) -> Result<Policy> {
    let (limit, window) = (spec["limit"].as_u64().unwrap(), duration(&spec["window"]).unwrap_or_default());
    let mut policy = match spec["algorithm"].as_str().unwrap() {
        "token-bucket" => Policy::token_bucket(limit, window),
        "leaky-bucket" => Policy::leaky_bucket(limit, window),
        "fixed-window" => Policy::fixed_window(limit, window),
        "sliding-window" => Policy::sliding_window(limit, window),
        "sliding-log" => Policy::sliding_log(limit, window),
        "concurrent" => Policy::concurrent(limit),
        _ => Policy::calendar(limit, spec["window"].as_str().unwrap().parse()?, spec["timezone"].as_str()),
    }?;
    for (field, value) in spec.as_object().unwrap() {
        policy = match field.as_str() {
            "burst" => policy.burst(value.as_u64().unwrap())?,
            "name" if spec["steps"].is_null() => policy.named(value.as_str().unwrap())?,
            "align" => policy.align(value.as_str())?,
            "lease" => policy.lease(duration(value).unwrap())?,
            "block_for" => policy.block_for(duration(value).unwrap())?,
            "max_delay" => policy.max_delay(duration(value).unwrap())?,
            "shadow" => policy.shadow(true),
            _ => policy,
        };
    }
    Ok(policy)
}

fn cost(value: &Value) -> Cost {
    match value {
        Value::Object(named) => {
            Cost::ByPolicy(named.iter().map(|(name, units)| (name.clone(), units.as_u64().unwrap())).collect())
        }
        other => other.as_u64().map_or(Cost::Default, Cost::Each),
    }
}

fn fields(decision: &Decision) -> Value {
    assert!(!decision.degraded());
    json!({
        "allowed": decision.allowed(), "status": decision.status() as u8, "limit": decision.limit(), "remaining": decision.remaining(),
        "retry_after": decision.retry_after().map(|wait| wait.as_secs_f64()), "reset_after": decision.reset_after().as_secs_f64(),
        "delay": decision.delay().as_secs_f64(), "policy": decision.policy(), "shadowed": decision.shadowed(),
    })
}

fn compare(found: &Value, expected: &Value, context: &str) {
    for (field, expected) in
        expected.as_object().unwrap().iter().filter(|(field, _)| !["advance_ms", "cost"].contains(&field.as_str()))
    {
        let is_close = found[field]
            .as_f64()
            .zip(expected.as_f64())
            .is_some_and(|(found, expected)| (found - expected).abs() < 1e-5);
        assert!(is_close || found[field] == *expected, "{context}: {field} is {}, not {expected}", found[field]);
    }
}

#[test]
fn algorithms_on_every_store() {
    let redis = Redis::start();
    for case in cases("algorithms.json") {
        let clock = clock();
        for store in redis.all_stores(&clock) {
            let limiter = Limiter::new(policy(&case).unwrap()).unwrap().with_store(&store);
            for (index, step) in case["steps"].as_array().unwrap().iter().enumerate() {
                clock.advance(Duration::from_millis(step["advance_ms"].as_u64().unwrap()));
                compare(
                    &fields(&limiter.take("key", cost(&step["cost"])).unwrap()),
                    step,
                    &format!("{}, step {index}, {store:?}", case["name"]),
                );
            }
        }
    }
}

/// What the steps of a case have taken, for later ones to settle or release.
#[derive(Default)]
struct Taken {
    reservation: Option<Reservation>,
    holds: HashMap<String, Hold>,
}

fn perform(limiter: &Limiter, step: &Value, Taken { reservation, holds }: &mut Taken) -> Result<Value> {
    let (units, id) = (cost(&step["cost"]), step["id"].as_str().unwrap_or_default());
    Ok(fields(&match step["do"].as_str().unwrap() {
        "take" => limiter.take("key", units)?,
        "peek" => limiter.peek("key")?,
        "refund" => limiter.refund("key", units)?,
        "reset" => limiter.reset("key")?,
        "block" => limiter.block("key", duration(&step["seconds"]).unwrap())?,
        "wait" => limiter.wait("key", units, duration(&step["timeout"]))?,
        "reserve" => Decision::clone(reservation.insert(limiter.reserve("key", units)?)),
        "hold" => {
            let hold = match duration(&step["timeout"]) {
                Some(timeout) => limiter.hold_within("key", units, timeout)?,
                None => limiter.hold("key", units)?,
            };
            Decision::clone(holds.entry(id.to_owned()).insert_entry(hold).get())
        }
        "release" => {
            holds[id].release();
            return Ok(json!({}));
        }
        _ => {
            let reservation = holds.get(id).map(Deref::deref).or(reservation.as_ref()).unwrap();
            return reservation.settle(cost(&step["actual"])).map(|()| json!({}));
        }
    }))
}

#[test]
fn quotas_on_every_store() {
    let redis = Redis::start();
    for case in [cases("quotas.json"), cases("holds.json")].concat() {
        let start = case["start"].as_u64().unwrap_or(START);
        let clock = ManualClock::new(secs(start)).unwrap();
        for store in redis.all_stores(&clock) {
            clock.shift(start as f64 - clock.now().as_secs_f64()).unwrap();
            let policies: Vec<_> =
                case["policies"].as_array().unwrap().iter().map(|spec| policy(spec).unwrap()).collect();
            let limiter = Limiter::new(policies).unwrap().with_store(&store);
            let mut taken = Taken::default();
            for (index, step) in case["steps"].as_array().unwrap().iter().enumerate() {
                let context = format!("{}, step {index}, {store:?}", case["name"]);
                clock.shift(step["advance"].as_f64().unwrap_or(0.0)).unwrap();
                let before = clock.now();
                let result = perform(&limiter, step, &mut taken);
                let expected_error = step["error"]
                    .as_str()
                    .map(|kind| if kind == "config" { ErrorKind::Config } else { ErrorKind::DeadlineExceeded });
                assert_eq!(result.as_ref().err().map(ratewell::Error::kind), expected_error, "{context}");
                let mut found = result.unwrap_or_else(|_| json!({}));
                found["elapsed"] = json!((clock.now() - before).as_secs_f64());
                compare(&found, &step["expect"], &context);
            }
        }
    }
}

#[test]
fn keys() {
    for case in cases("keys.json") {
        let mut request =
            Request::new("GET", "/").query(case["query"].as_str().unwrap_or("")).peer(case["peer"].as_str());
        for header in case["headers"].as_array().unwrap() {
            request = request.header(header[0].as_str().unwrap(), header[1].as_str().unwrap());
        }
        let trusted = match &case["trusted_proxies"] {
            Value::Array(networks) => {
                Some(TrustedProxies::networks(networks.iter().map(|it| it.as_str().unwrap())).unwrap())
            }
            hops => hops.as_u64().map(|hops| TrustedProxies::hops(hops).unwrap()),
        };
        let key_by = KeyBy::parse(case["key_type"].as_str().unwrap(), case["key_header"].as_str()).unwrap();
        assert_eq!(extract_key(&request, &key_by, trusted).unwrap(), case["key"].as_str().unwrap(), "{}", case["name"]);
    }
}
