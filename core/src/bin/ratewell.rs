//! The `ratewell` command.

fn main() -> std::process::ExitCode {
    ratewell::cli::run(std::env::args_os()).into()
}
