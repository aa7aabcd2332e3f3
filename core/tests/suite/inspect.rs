//! Looking into Redis from outside the app. The command's own tests cover the blocking forms.

use ratewell::{Inspector, Limiter, LimiterOptions, Policy};

use crate::support::{Redis, secs};

#[tokio::test]
async fn each_operation_has_an_async_form() -> ratewell::Result<()> {
    let redis = Redis::start();
    let store = redis.host(None);
    let options = LimiterOptions { store: Some(store.clone().into()), ..LimiterOptions::default() };
    let limiter = Limiter::with_options("3/hour", options)?;
    assert!(limiter.take("ada", 2)?.allowed() && limiter.take("bob", 1)?.allowed());

    let inspector = Inspector::of_redis(&store);
    assert_eq!(inspector.counters_async().await?[0].keys, 2);
    assert_eq!(inspector.top_async(5).await?[0].key(), "ada");
    assert_eq!(inspector.usage_async("ada", None).await?[0].remaining(), Some(1));
    inspector.reset_async("ada", None).await?;
    inspector.block_async("bob", secs(60), Some("3/hour")).await?;
    assert_eq!([limiter.peek("ada")?.remaining(), limiter.peek("bob")?.remaining()], [3, 0]);
    assert_eq!(inspector.rename_async("3/hour", "sms").await?[0].to, "sms:fixed-window:1h");
    assert_eq!(limiter.peek("bob")?.remaining(), 3);
    Ok(())
}

#[test]
fn a_lockout_for_failures_ends_when_the_app_says_it_does() -> ratewell::Result<()> {
    let redis = Redis::start();
    let store = redis.host(None);
    let unnamed = Policy::fixed_window(2, secs(600))?.count_failures([])?.block_for(secs(900))?;
    for (key, policy) in [("ada", unnamed.clone()), ("bob", unnamed.named("login")?)] {
        let limiter = Limiter::new(policy)?.with_store(store.clone());
        let allowed = (0..3).map(|_| Ok(limiter.take(key, 1)?.allowed())).collect::<ratewell::Result<Vec<_>>>()?;
        assert_eq!(allowed, [true, true, false]);
        let rows = Inspector::of_redis(&store).usage(key, None)?;
        let longest = rows.iter().map(|row| row.reset_after()).max();
        assert!(longest > Some(secs(840)) && longest <= Some(secs(900)), "{rows:?}");
    }
    Ok(())
}
