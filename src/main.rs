//! The `sandbox` program.

fn main() -> std::process::ExitCode {
    sandbox::init();
    sandbox::command_line()
}
