//! The crate's behaviour, through its public interface. One binary, as linking dominates the build.

mod cases;
mod clients;
mod concurrency;
mod config;
mod counters;
mod gate;
mod hold;
mod inspect;
mod limiter;
mod lua;
mod memory;
mod passage;
mod period;
mod prefetch;
mod redis;
mod routes;
mod schedule;
mod support;
mod tower;
mod upstream;
