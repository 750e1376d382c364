//! Generates text with GPT-2, and fine-tunes it.
//!
//!     cargo run --release -- generate "The first thing to know about steel is"
//!     cargo run --release -- train notes.txt --output tuned
//!
//! It runs on the best device present, or the one that `WOOTZ_DEVICE` names. Under `mpirun`, the ranks train together.

mod files;
mod generate;
mod model;
mod text;
mod train;

use std::process::ExitCode;

use clap::Parser;

/// Generate text with GPT-2, and fine-tune it.
#[derive(Parser)]
struct Arguments {
    /// A folder with config.json, tokenizer.json and model.safetensors, or a name on Hugging Face.
    #[arg(long, global = true, default_value = "openai-community/gpt2")]
    model: String,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Continue a text.
    Generate(generate::Options),
    /// Fine-tune on a text file.
    Train(train::Options),
}

fn run(Arguments { model, command }: &Arguments) -> anyhow::Result<()> {
    let (world, files) = (wootz::distributed::world()?, files::Files::open(model)?);
    match command {
        Command::Generate(_) if world.rank() > 0 => Ok(()),
        Command::Generate(options) => generate::generate(world.device(), &files, options),
        Command::Train(options) => train::train(&world, &files, options),
    }
}

fn main() -> ExitCode {
    run(&Arguments::parse())
        .inspect_err(|error| eprintln!("gpt2: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
