//! Looking into Redis from outside the app. The command's own tests cover the blocking forms.

use ratewell::{Inspector, Limiter, LimiterOptions};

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
