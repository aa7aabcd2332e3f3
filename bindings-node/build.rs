//! Sets the linker up for a Node addon, and has napi write the addon's types for `scripts/types.mjs`.

fn main() {
    napi_build::setup();
    let out_dir = std::env::var("OUT_DIR").expect("cargo sets OUT_DIR");
    println!("cargo::rustc-env=NAPI_TYPE_DEF_TMP_FOLDER={out_dir}");
}
