//! Classifies a photograph with ResNet-18.
//!
//!     cargo run --release --example resnet -- [PHOTO.jpg] [--weights FOLDER] [--logits OUT.npy] [--time BATCH]
//!
//! FOLDER holds `model.safetensors`. Without one, `curl` fetches timm/resnet18.a1_in1k (47 MB) from Hugging Face,
//! once. The input may also be a `.npy` batch that is already normalised. `--time` measures batches of that size.

mod network;
mod photo;

use std::error::Error;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Instant;

use wootz::{Array, io, op};

use self::network::ResNet;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const CAT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/resnet/cat.jpg");
const CLASSES: &str = include_str!("classes.txt");
const USAGE: &str = "usage: resnet [PHOTO.jpg] [--weights FOLDER] [--logits OUT.npy] [--time BATCH]";

fn main() -> ExitCode {
    classify()
        .inspect_err(|error| eprintln!("resnet: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn classify() -> Result<()> {
    let (mut input, mut folder, mut logits_file, mut batches) = (PathBuf::from(CAT), None, None, Vec::new());
    let mut arguments = std::env::args();
    arguments.next();
    while let Some(argument) = arguments.next() {
        match &argument[..] {
            "--weights" => folder = Some(PathBuf::from(arguments.next().ok_or(USAGE)?)),
            "--logits" => logits_file = Some(arguments.next().ok_or(USAGE)?),
            "--time" => batches.push(arguments.next().and_then(|text| text.parse().ok()).ok_or(USAGE)?),
            flag if flag.starts_with('-') => return Err(USAGE.into()),
            path => input = path.into(),
        }
    }

    let device = wootz::default_device()?;
    let is_prepared = input.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"));
    let images = if is_prepared { io::load(&device, &input)? } else { photo::load(&device, &input)? };
    let weights = folder.map_or_else(download, |folder| Ok(folder.join("model.safetensors")))?;
    let network = ResNet::new(&io::load_all(&device, weights)?)?;
    let forward = wootz::compile(|images: &Array| network.forward(images));

    let logits = forward.call(&images)?;
    let (probabilities, classes) = op::top_k(&logits.slice(0, ..1)?.softmax(1)?, 5).run_with_indices()?;
    println!("{}, on {device} ({})", input.display(), device.name());
    for (class, probability) in classes.to_vec::<i64>()?.into_iter().zip(probabilities.to_vec::<f32>()?) {
        println!("{:5.1}%  {}", 100.0 * probability, CLASSES.lines().nth(class as usize).unwrap_or("?"));
    }
    if let Some(path) = logits_file {
        io::save(path, &logits)?;
    }
    batches.into_iter().try_for_each(|batch| time(|images| forward.call(images), &images, batch))
}

/// Prints the median time of five runs of a forward pass, each of about 0.1 s.
fn time(forward: impl Fn(&Array) -> wootz::Result<Array>, image: &Array, batch: usize) -> Result<()> {
    let images = image.broadcast(&[&[batch], &image.shape()[1..]].concat())?.copy()?;
    let run = |calls: u32| -> Result<_> {
        let start = Instant::now();
        (0..calls).try_for_each(|_| forward(&images).map(drop))?;
        images.device().synchronize()?;
        Ok(start.elapsed() / calls)
    };
    run(3)?;
    let calls = (0.1 / run(1)?.as_secs_f64()).ceil() as u32;
    let mut times = (0..5).map(|_| run(calls)).collect::<Result<Vec<_>>>()?;
    times.sort();
    println!("A batch of {batch} took {:.3?}", times[2]);
    Ok(())
}

/// Keeps the weights beside the executable, so that `cargo clean` removes them.
fn download() -> Result<PathBuf> {
    let path = std::env::current_exe()?.with_file_name("resnet18.a1_in1k.safetensors");
    if !path.exists() {
        let hub = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
        let url = format!("{hub}/timm/resnet18.a1_in1k/resolve/main/model.safetensors");
        let partial = path.with_extension("partial");
        eprintln!("Fetching {url}");
        let curl = Command::new("curl")
            .args(["--fail", "--location", "--progress-bar", &url, "--output"])
            .arg(&partial)
            .status();
        if !curl.is_ok_and(|status| status.success()) {
            return Err(
                format!("curl could not fetch {url}; put that file in a folder and pass --weights").into()
            );
        }
        std::fs::rename(partial, &path)?;
    }
    Ok(path)
}
