//! The `sandbox-exec` binary.

fn main() -> std::process::ExitCode {
    agentd_sandbox::main()
}
