// The commands' futures nest deeper than the compiler follows by default.
#![recursion_limit = "256"]

mod apply;
mod cli;
mod declaration;
mod http;
mod kinds;
mod model;
mod plan;
mod providers;
mod redact;
mod report;
mod run;
mod sandbox;
mod state;

/// A plan makes millions of small allocations, on which the system's allocator spends a third of its time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// An unoptimised build keeps deep futures on the stack, and a main thread's may be as small as 1 MiB.
const STACK: usize = 64 << 20;

fn main() -> std::io::Result<()> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK).build()?;
    // Returning would wait for a prompt that an interrupt has left unanswered.
    let run = move || std::process::exit(runtime.block_on(cli::main()).code());
    let finished = std::thread::Builder::new().stack_size(STACK).spawn(run)?.join();
    finished.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
