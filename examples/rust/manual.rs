//! Runs the manual's Rust snippets as doctests.
#![cfg_attr(doctest, doc = include_str!("../../README.md"))]
#![cfg_attr(doctest, doc = include_str!("../../docs/reference/rust.md"))]
