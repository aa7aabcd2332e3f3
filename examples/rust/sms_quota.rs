//! Five text messages a day for each user, by the calendar in Seoul.
//!
//! `cargo run -p ratewell-examples --example sms_quota`. Set `REDIS_URL` to keep the count between runs.

use std::time::Duration;

use ratewell::{MemoryStore, PeriodLimit, RedisStore, Status, Store};

fn main() -> ratewell::Result<()> {
    let store: Store = match std::env::var("REDIS_URL") {
        Ok(url) => RedisStore::new(&url)?.into(),
        Err(_) => MemoryStore::new().into(),
    };
    let sms = PeriodLimit::new(Duration::from_hours(24), 5, store, "sms_limit:")?.align(Some("Asia/Seoul"))?;

    for _ in 0..6 {
        match sms.take("user1")? {
            Status::Allowed => println!("sent"),
            Status::HitQuota => println!("sent, and that was the last for today"),
            Status::OverQuota | Status::Unknown => println!("not sent"),
        }
    }
    Ok(())
}
