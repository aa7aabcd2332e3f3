//! Which of a config's routes a path matches.

pub(crate) mod path;
pub(crate) mod route;
