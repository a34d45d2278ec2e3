//! The `portproof` command. It parses, calls core and displays.

mod commands;
mod progress;
mod shell;

use std::process::ExitCode;

use clap::Parser;
use portproof_core::{App, Job};
use portproof_model::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::commands::Command;
use crate::shell::{Exit, Shell};

/// A scan builds and drops a syntax tree for each file, and the system's allocator is slow at that.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Time for a cancelled job to end its children and store what they recorded.
const WIND_DOWN: std::time::Duration = std::time::Duration::from_secs(45);

#[derive(Parser)]
#[command(version, about, arg_required_else_help = true)]
struct Arguments {
    /// Print one JSON object on stdout
    #[arg(long, global = true, display_order = 900)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[tokio::main]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let json = arguments.json;
    let exit = run(arguments).await.unwrap_or_else(|problem| shell::show_problem(&problem, json));
    ExitCode::from(exit as u8)
}

async fn run(arguments: Arguments) -> Result<Exit> {
    let app = App::open(None).await?;
    portproof_core::logging::start(&app);
    let cancel = CancellationToken::new();
    cancel_on_signal(&cancel);
    let progress = progress::Progress::default();
    let job = Job::new(app, move |event| progress.show(&event), cancel);
    arguments.command.run(&Shell { job, json: arguments.json }).await
}

/// The first signal cancels the job; a second one leaves at once.
fn cancel_on_signal(cancel: &CancellationToken) {
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let Ok(mut signals) = signal(kind) else { continue };
        let cancel = cancel.clone();
        tokio::spawn(async move {
            signals.recv().await;
            shell::tell("Cancelling. Press Ctrl-C again to leave at once.");
            cancel.cancel();
            let _ = tokio::time::timeout(WIND_DOWN, signals.recv()).await;
            std::process::exit(Exit::Failure as i32);
        });
    }
}
