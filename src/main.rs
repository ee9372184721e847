//! The `froth` command.

#[allow(dead_code, unused_variables)]
mod cli;

fn main() -> std::process::ExitCode {
    cli::main()
}
