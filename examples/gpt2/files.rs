//! A model's three files, in a folder or on Hugging Face.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tokenizers::Tokenizer;
use wootz::{Array, DType, Device, io, nn};

use crate::model::{Block, Gpt2};

pub const WEIGHTS: &str = "model.safetensors";
const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer.json";

#[derive(Deserialize)]
pub struct Config {
    vocab_size: usize,
    pub n_positions: usize,
    n_embd: usize,
    n_inner: Option<usize>,
    n_layer: usize,
    n_head: usize,
    layer_norm_epsilon: f64,
    pub eos_token_id: u32,
    #[serde(flatten)]
    rest: BTreeMap<String, serde_json::Value>,
}

pub struct Files {
    folder: PathBuf,
    pub config: Config,
    pub tokenizer: Tokenizer,
}

impl Files {
    /// `model` is a folder, or else a name on the hub, which is downloaded once.
    pub fn open(model: &str) -> Result<Self> {
        let folder = if Path::new(model).is_dir() { model.into() } else { download(model)? };
        let (config, tokenizer) = (folder.join(CONFIG), folder.join(TOKENIZER));
        let cannot_read = |path: &Path| format!("cannot read {}", path.display());
        Ok(Self {
            config: read_config(&config).with_context(|| cannot_read(&config))?,
            tokenizer: (tokenizers::from_file(&tokenizer).map_err(anyhow::Error::from_boxed))
                .with_context(|| cannot_read(&tokenizer))?,
            folder,
        })
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let encodings = self.tokenizer.encode(text, &Default::default()).wait();
        Ok(encodings.map_err(anyhow::Error::from_boxed)?[0].ids().into())
    }

    /// The model, with weights of the type `stored` and products of the type `dtype`.
    pub fn load(&self, device: &Device, stored: DType, dtype: DType) -> Result<Gpt2> {
        let (config, init) = (&self.config, nn::Init::new(device, 0).dtype(stored));
        let (width, inner) = (config.n_embd, config.n_inner.unwrap_or(4 * config.n_embd));
        let zeros = |shape: &[usize]| Array::zeros(device, stored, shape);
        let norm =
            || init.layer_norm(width).map(|norm| nn::LayerNorm { eps: config.layer_norm_epsilon, ..norm });
        let dense = |inputs, outputs| -> wootz::Result<_> {
            Ok(nn::Linear { weight: zeros(&[inputs, outputs])?, bias: Some(zeros(&[outputs])?) })
        };
        let block = |_| {
            let (qkv, out) = (dense(width, 3 * width)?, dense(width, width)?);
            Ok(Block {
                ln_1: norm()?,
                qkv,
                out,
                ln_2: norm()?,
                up: dense(width, inner)?,
                down: dense(inner, width)?,
            })
        };
        let model = Gpt2 {
            wte: nn::Embedding { weight: zeros(&[config.vocab_size, width])? },
            wpe: nn::Embedding { weight: zeros(&[config.n_positions, width])? },
            h: (0..config.n_layer).map(block).collect::<Result<_>>()?,
            ln_f: norm()?,
            heads: config.n_head,
            dtype,
        };
        // Transformers saves the same tensors with a prefix or without.
        let path = self.folder.join(WEIGHTS);
        let has_prefix = io::load_named(&wootz::cpu(), &path, "transformer.ln_f.bias").is_ok();
        io::load_part_into(
            path,
            &BTreeMap::from([(if has_prefix { "transformer" } else { "" }, model.clone())]),
        )?;
        Ok(model)
    }

    /// Gives `folder` all that a model needs but its weights.
    pub fn copy_to(&self, folder: &Path) -> Result<()> {
        std::fs::create_dir_all(folder)?;
        // The hub's cache is read-only, and a copy would be too.
        [CONFIG, TOKENIZER].into_iter().try_for_each(|name| {
            Ok(std::fs::write(folder.join(name), std::fs::read(self.folder.join(name))?)?)
        })
    }
}

fn read_config(path: &Path) -> Result<Config> {
    let config: Config = serde_json::from_str(&crate::text::read(path)?)?;
    let ours = serde_json::json!({
        "model_type": "gpt2",
        "activation_function": "gelu_new",
        "scale_attn_weights": true,
        "scale_attn_by_inverse_layer_idx": false,
        "tie_word_embeddings": true,
    });
    for (key, value) in &config.rest {
        ensure!(ours.get(key).is_none_or(|ours| ours == value), "`{key}` is {value}, expected {}", ours[key]);
    }
    ensure!(config.n_embd.checked_rem(config.n_head) == Some(0), "`n_head` does not divide `n_embd`");
    Ok(config)
}

fn download(model: &str) -> Result<PathBuf> {
    let (owner, name) = hf_hub::split_id(model);
    let repository = hf_hub::HFClientSync::new()?.model(owner, name);
    let mut path = PathBuf::new();
    for file in [CONFIG, TOKENIZER, WEIGHTS] {
        path = (repository.download_file().filename(file).send()).with_context(|| {
            format!("`{model}` is no folder, and its {file} could not be had from the hub")
        })?;
    }
    path.pop();
    Ok(path)
}
