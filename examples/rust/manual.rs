//! Runs the manual's Rust snippets as doctests.
#![cfg_attr(doctest, doc = include_str!("../../README.md"))]
#![cfg_attr(doctest, doc = include_str!("../../docs/reference/limiter.md"))]
#![cfg_attr(doctest, doc = include_str!("../../docs/reference/frameworks.md"))]
#![cfg_attr(doctest, doc = include_str!("../../docs/reference/axum.md"))]
