//! GPT-2, with Hugging Face's names and shapes for its weights.

use wootz::{Array, Arrays, DType, Operation, Result, nn};

#[derive(Arrays, Clone)]
pub struct Gpt2 {
    pub wte: nn::Embedding,
    pub wpe: nn::Embedding,
    pub h: Vec<Block>,
    pub ln_f: nn::LayerNorm,
    pub heads: usize,
    /// The type of the products. The residual stream has that of the weights.
    pub dtype: DType,
}

#[derive(Arrays, Clone)]
pub struct Block {
    pub ln_1: nn::LayerNorm,
    #[arrays(rename = "attn.c_attn")]
    pub qkv: nn::Linear,
    #[arrays(rename = "attn.c_proj")]
    pub out: nn::Linear,
    pub ln_2: nn::LayerNorm,
    #[arrays(rename = "mlp.c_fc")]
    pub up: nn::Linear,
    #[arrays(rename = "mlp.c_proj")]
    pub down: nn::Linear,
}

/// From a layer's number, and its queries, keys and values, to its attention. Each is `[heads, tokens, width]`.
pub type Attend<'a> = dyn Fn(usize, [Array; 3]) -> Result<Array> + 'a;

impl Gpt2 {
    pub fn hidden(&self, tokens: &Array, positions: &Array, attend: &Attend<'_>) -> Result<Array> {
        let mut x = (self.wte.forward(tokens)? + self.wpe.forward(positions)?).run()?;
        let by_head = [tokens.len(), 3 * self.heads, x.shape()[1] / self.heads];
        for (layer, Block { ln_1, qkv, out, ln_2, up, down }) in self.h.iter().enumerate() {
            let qkv = self.dense(qkv, &ln_1.forward(&x)?)?.reshape(&by_head)?;
            let mixed = attend(layer, qkv.permute(&[1, 0, 2])?.split(0)?)?.permute(&[1, 0, 2])?;
            x = (&x + self.dense(out, &mixed.reshaped(x.shape())?)?).run()?;
            let wide = self.dense(up, &ln_2.forward(&x)?)?.expr().gelu_tanh().run()?;
            x = (&x + self.dense(down, &wide)?).run()?;
        }
        Ok(x)
    }

    pub fn logits(&self, hidden: &Array) -> Result<Array> {
        self.wte.logits(&self.ln_f.forward(hidden)?.cast(self.dtype)?)
    }

    /// GPT-2 keeps a layer's weight as `[inputs, outputs]`.
    fn dense(&self, layer: &nn::Linear, x: &Array) -> Result<Array> {
        nn::Linear { weight: layer.weight.transpose()?, ..layer.clone() }.forward(&x.cast(self.dtype)?)
    }
}
