use std::time::SystemTime;

use ratewell::{ErrorKind, PeriodLimit, Status};

use crate::support::{Redis, clock, memory, secs, unique};

#[test]
fn a_hundred_takes_of_five() {
    let redis = Redis::start();
    for store in redis.all_stores(&clock()) {
        let limit = PeriodLimit::new(secs(60), 5, &store, "sms").unwrap();
        let statuses: Vec<_> = (0..100).map(|_| limit.take("user").unwrap()).collect();
        assert_eq!(statuses, [vec![Status::Allowed; 4], vec![Status::HitQuota], vec![Status::OverQuota; 95]].concat());
        assert_eq!(PeriodLimit::new(secs(60), 1, &store, "one").unwrap().take("user").unwrap(), Status::HitQuota);
    }
}

#[test]
fn peek_counts_nothing_and_reset_starts_over() {
    let redis = Redis::start();
    for store in redis.all_stores(&clock()) {
        let limit = PeriodLimit::new(secs(60), 2, &store, &unique("sms")).unwrap();
        assert_eq!(limit.peek("user").unwrap().remaining(), 2);
        assert_eq!(limit.take("user").unwrap(), Status::Allowed);
        assert_eq!(limit.peek("user").unwrap().remaining(), 1);
        assert_eq!(limit.take("user").unwrap(), Status::HitQuota);
        assert!(!limit.peek("user").unwrap().allowed());
        assert_eq!(limit.reset("user").unwrap().remaining(), 2);
        assert_eq!(limit.take("user").unwrap(), Status::Allowed);
    }
}

#[test]
fn the_period_starts_at_the_first_take_unless_aligned() {
    let clock = clock();
    let plain = PeriodLimit::new(secs(86_400), 1, memory(&clock), "sms").unwrap();
    let aligned = PeriodLimit::new(secs(86_400), 1, memory(&clock), "sms").unwrap().align(Some("Asia/Seoul")).unwrap();
    let both = || [plain.take("user").unwrap(), aligned.take("user").unwrap()];
    assert_eq!(both(), [Status::HitQuota; 2]);
    // The clock starts at 17:00 in Seoul.
    clock.advance(secs(7 * 3600 - 1));
    assert_eq!(both(), [Status::OverQuota; 2]);
    clock.advance(secs(1));
    assert_eq!(both(), [Status::OverQuota, Status::HitQuota]);
    clock.advance(secs(17 * 3600));
    assert_eq!(both(), [Status::HitQuota, Status::OverQuota]);
}

#[test]
fn redis_holds_go_zeros_counter() {
    let redis = Redis::start();
    let limit = PeriodLimit::new(secs(60), 2, redis.store(Some(&clock())), "sms_limit").unwrap();
    (0..4).for_each(|_| assert_ne!(limit.take("user1").unwrap(), Status::Unknown));
    assert_eq!(redis.run::<Vec<String>>(&["KEYS", "*"]), ["sms_limituser1"]);
    assert_eq!(redis.run::<i64>(&["GET", "sms_limituser1"]), 4);
    assert!((50..=60).contains(&redis.run::<i64>(&["TTL", "sms_limituser1"])));

    redis.run::<()>(&["SET", "sms_limitimmortal", "1"]);
    assert_eq!(limit.take("immortal").unwrap(), Status::HitQuota);
    assert!((50..=60).contains(&redis.run::<i64>(&["TTL", "sms_limitimmortal"])));

    redis.run::<()>(&["SET", "sms_limitword", "many"]);
    assert_eq!(limit.take("word").unwrap_err().kind(), ErrorKind::Store);
    assert_eq!(limit.peek("word").unwrap_err().kind(), ErrorKind::Store);
}

#[test]
fn on_redis_an_aligned_day_ends_at_local_midnight() {
    let redis = Redis::start();
    let limit = PeriodLimit::new(secs(86_400), 5, redis.store(None), "sms").unwrap().align(Some("Asia/Seoul")).unwrap();
    assert_eq!(limit.take("user").unwrap(), Status::Allowed);
    let end = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + redis.run::<u64>(&["TTL", "smsuser"]);
    assert!((end + 9 * 3600 + 2) % 86_400 <= 4);
}
