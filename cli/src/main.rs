//! The `ratewell` command.

fn main() -> std::process::ExitCode {
    ratewell_cli::run(std::env::args_os()).into()
}
