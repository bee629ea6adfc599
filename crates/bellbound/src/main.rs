//! The `bellbound` command.

fn main() -> std::process::ExitCode {
    bellbound::cli::main()
}
