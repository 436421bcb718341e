//! A BERT encoder with mean pooling, which is what all-MiniLM-L6-v2 and its relatives are.

use std::path::Path;

use candle_core::{DType, Device, Module, Tensor};
use candle_nn::{Embedding, LayerNorm, Linear, VarBuilder, embedding, layer_norm, linear};
use serde::Deserialize;
use tokenizers::{Tokenizer, TruncationParams};

/// As the model was trained. Its tokenizer's own file says 128, and pads to that.
const MAX_TOKENS: usize = 256;

type Error = Box<dyn std::error::Error + Send + Sync>;

#[derive(Deserialize)]
struct Config {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    max_position_embeddings: usize,
    type_vocab_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    layer_norm_eps: f64,
}

pub(super) struct Bert {
    tokenizer: Tokenizer,
    words: Embedding,
    /// Each position's embedding, with that of the first segment already added.
    positions: Tensor,
    norm: LayerNorm,
    layers: Vec<Layer>,
}

impl Bert {
    pub(super) fn load(folder: &Path) -> Result<Self, Error> {
        let config: Config = serde_json::from_slice(&std::fs::read(folder.join("config.json"))?)?;
        let mut tokenizer = Tokenizer::from_file(folder.join("tokenizer.json"))?;
        let max_length = MAX_TOKENS.min(config.max_position_embeddings);
        tokenizer
            .with_padding(None)
            .with_truncation(Some(TruncationParams { max_length, ..TruncationParams::default() }))?;
        let weights = VarBuilder::from_buffered_safetensors(
            std::fs::read(folder.join("model.safetensors"))?,
            DType::F32,
            &Device::Cpu,
        )?;

        let (size, tables) = (config.hidden_size, weights.pp("embeddings"));
        let positions = tables.get((config.max_position_embeddings, size), "position_embeddings.weight")?;
        let segment = tables.get((config.type_vocab_size, size), "token_type_embeddings.weight")?.get(0)?;
        let layers = (0..config.num_hidden_layers)
            .map(|index| Layer::load(&config, &weights.pp("encoder.layer").pp(index)));
        Ok(Self {
            tokenizer,
            words: embedding(config.vocab_size, size, tables.pp("word_embeddings"))?,
            positions: positions.broadcast_add(&segment)?,
            norm: layer_norm(size, config.layer_norm_eps, tables.pp("LayerNorm"))?,
            layers: layers.collect::<Result<_, _>>()?,
        })
    }

    /// One text at a time has no padding, and so needs no mask.
    pub(super) fn embed(&self, text: &str) -> Result<Vec<f32>, Error> {
        let tokens = Tensor::new(self.tokenizer.encode(text, true)?.get_ids(), &Device::Cpu)?;
        let placed = (self.words.forward(&tokens)? + self.positions.narrow(0, 0, tokens.dim(0)?)?)?;
        let encoded = self
            .layers
            .iter()
            .try_fold(self.norm.forward(&placed)?, |hidden, layer| layer.forward(&hidden))?;
        let mean = encoded.mean(0)?;
        Ok(mean.broadcast_div(&mean.sqr()?.sum_all()?.sqrt()?)?.to_vec1()?)
    }
}

struct Layer {
    heads: usize,
    query: Linear,
    key: Linear,
    value: Linear,
    merge: Linear,
    attention_norm: LayerNorm,
    widen: Linear,
    narrow: Linear,
    output_norm: LayerNorm,
}

impl Layer {
    fn load(config: &Config, weights: &VarBuilder<'_>) -> candle_core::Result<Self> {
        let (size, wide) = (config.hidden_size, config.intermediate_size);
        let square = |name| linear(size, size, weights.pp(name));
        let norm = |name| layer_norm(size, config.layer_norm_eps, weights.pp(name));
        Ok(Self {
            heads: config.num_attention_heads,
            query: square("attention.self.query")?,
            key: square("attention.self.key")?,
            value: square("attention.self.value")?,
            merge: square("attention.output.dense")?,
            attention_norm: norm("attention.output.LayerNorm")?,
            widen: linear(size, wide, weights.pp("intermediate.dense"))?,
            narrow: linear(wide, size, weights.pp("output.dense"))?,
            output_norm: norm("output.LayerNorm")?,
        })
    }

    fn forward(&self, hidden: &Tensor) -> candle_core::Result<Tensor> {
        let (tokens, size) = hidden.dims2()?;
        let by_head = |projection: &Linear| {
            projection.forward(hidden)?.reshape((tokens, self.heads, ()))?.transpose(0, 1)?.contiguous()
        };
        let affinity =
            (by_head(&self.query)?.matmul(&by_head(&self.key)?.t()?)? / ((size / self.heads) as f64).sqrt())?;
        let attended = candle_nn::ops::softmax_last_dim(&affinity)?.matmul(&by_head(&self.value)?)?;
        let attended = self.merge.forward(&attended.transpose(0, 1)?.reshape((tokens, size))?)?;
        let hidden = self.attention_norm.forward(&(attended + hidden)?)?;
        self.output_norm.forward(&(self.narrow.forward(&self.widen.forward(&hidden)?.gelu_erf()?)? + hidden)?)
    }
}
