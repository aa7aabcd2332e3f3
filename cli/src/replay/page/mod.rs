//! A replay as one web page, which holds all that it needs. `uplot/` is the chart library, as its npm package has it.

mod render;

pub(super) use render::render;
