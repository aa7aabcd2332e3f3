//! A connection that carries many calls at once. It lives on the I/O thread.

use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, FromRedisValue, RedisConnectionInfo, Value};
use tokio::io::{AsyncRead, AsyncWrite};

use super::io_thread::Task;
use super::patience::within;
use crate::store::redis::fault::Fault;

/// As many calls as this can be handed over without waiting, and so go out in the order in which they were made.
pub const MOST_CALLS: usize = 4096;

pub struct Multiplexed {
    pub channel: Channel,
    driver: Task,
}

/// The way to send on a connection. It does not keep that open.
#[derive(Clone)]
pub struct Channel(MultiplexedConnection);

impl Multiplexed {
    /// Says nothing yet: logging in is the connector's, which can tell a full server from a wrong password.
    pub(super) async fn over(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Result<Self, Fault> {
        let config = AsyncConnectionConfig::new().set_response_timeout(None).set_pipeline_buffer_size(MOST_CALLS);
        let anonymous = RedisConnectionInfo::default().set_skip_set_lib_name();
        let (channel, driver) = MultiplexedConnection::new_with_config(&anonymous, stream, config).await?;
        Ok(Self { channel: Channel(channel), driver: Task(tokio::spawn(driver)) })
    }

    pub fn is_closed(&self) -> bool {
        self.driver.0.is_finished()
    }
}

impl Channel {
    /// Waits for the reply however long it takes. `is_asking` introduces a call to the new owner of a moving slot.
    pub async fn send(mut self, command: Cmd, is_asking: bool) -> Result<Value, Fault> {
        let value = if is_asking {
            let mut pipeline = redis::pipe();
            pipeline.cmd("ASKING").add_command(command);
            self.0.send_packed_commands(&pipeline, 0, 2).await?.pop().unwrap_or(Value::Nil)
        } else {
            self.0.send_packed_command(&command).await?
        };
        Ok(value.extract_error()?)
    }

    pub async fn ask<T: FromRedisValue>(&self, command: Cmd, patience: Duration) -> Result<T, Fault> {
        let value = within(patience, self.clone().send(command, false)).await?;
        redis::from_redis_value(value).map_err(|_| Fault::Declined("its answer is not one that Redis gives".to_owned()))
    }

    /// Sends `commands` in one round trip. Each has a result of its own.
    pub async fn ask_each(&self, commands: Vec<Cmd>, patience: Duration) -> Result<Vec<Result<Value, Fault>>, Fault> {
        let (mut channel, mut pipeline) = (self.0.clone(), redis::pipe());
        for command in commands {
            pipeline.add_command(command);
        }
        let sending = async { Ok(channel.send_packed_commands(&pipeline, 0, pipeline.len()).await?) };
        Ok(within(patience, sending).await?.into_iter().map(|value| Ok(value.extract_error()?)).collect())
    }
}
