//! A BERT encoder with mean pooling, which is what all-MiniLM-L6-v2 and its relatives are.

use std::path::Path;

use ndarray::{Array2, Axis, s};
use safetensors::SafeTensors;
use serde::Deserialize;
use tokenizers::{Tokenizer, TruncationParams};

use super::layers::{Error, LayerNorm, Linear, Weights, gelu, softmax};

/// The input length that the model was trained with. It overrides the 128 in `tokenizer.json`.
const MAX_TOKENS: usize = 256;

#[derive(Deserialize)]
struct Config {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    max_position_embeddings: usize,
    type_vocab_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    layer_norm_eps: f32,
}

pub(super) struct Bert {
    tokenizer: Tokenizer,
    word_embeddings: Array2<f32>,
    /// Each position's embedding, with that of the first segment already added.
    position_embeddings: Array2<f32>,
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
        let hidden_size = config.hidden_size;
        if config.type_vocab_size == 0
            || hidden_size.checked_rem(config.num_attention_heads) != Some(0)
            || hidden_size == 0
        {
            return Err("config.json does not describe a BERT model".into());
        }
        let file = std::fs::read(folder.join("model.safetensors"))?;
        let weights = Weights(SafeTensors::deserialize(&file)?);
        let table = |name: &str, rows: usize| {
            weights.get(&format!("embeddings.{name}_embeddings.weight"), (rows, hidden_size))
        };
        let layers = (0..config.num_hidden_layers).map(|index| Layer::load(&config, &weights, index));
        Ok(Self {
            tokenizer,
            word_embeddings: table("word", config.vocab_size)?,
            position_embeddings: table("position", config.max_position_embeddings)?
                + table("token_type", config.type_vocab_size)?.row(0),
            norm: LayerNorm::load(&weights, "embeddings.LayerNorm", hidden_size, config.layer_norm_eps)?,
            layers: layers.collect::<Result<_, _>>()?,
        })
    }

    /// One text at a time has no padding, and so needs no mask.
    pub(super) fn embed(&self, text: &str) -> Result<Vec<f32>, Error> {
        let add_special_tokens = true;
        let encoding = self.tokenizer.encode(text, add_special_tokens)?;
        let tokens: Vec<_> = encoding.get_ids().iter().map(|&id| id as usize).collect();
        if tokens.len() > self.position_embeddings.nrows()
            || tokens.iter().any(|&id| id >= self.word_embeddings.nrows())
        {
            return Err("tokenizer.json does not belong to this model".into());
        }
        let input = self.word_embeddings.select(Axis(0), &tokens)
            + self.position_embeddings.slice(s![..tokens.len(), ..]);
        let encoded =
            self.layers.iter().fold(self.norm.forward(input), |hidden, layer| layer.forward(&hidden));
        let mean = encoded.mean_axis(Axis(0)).ok_or("the text has no tokens")?;
        Ok((&mean / mean.dot(&mean).sqrt()).to_vec())
    }
}

struct Layer {
    head_size: usize,
    query: Linear,
    key: Linear,
    value: Linear,
    attention_output: Linear,
    attention_norm: LayerNorm,
    intermediate: Linear,
    output: Linear,
    output_norm: LayerNorm,
}

impl Layer {
    fn load(config: &Config, weights: &Weights<'_>, index: usize) -> Result<Self, Error> {
        let (hidden_size, intermediate_size) = (config.hidden_size, config.intermediate_size);
        let linear = |name, inputs, outputs| {
            Linear::load(weights, &format!("encoder.layer.{index}.{name}"), inputs, outputs)
        };
        let norm = |name| {
            LayerNorm::load(
                weights,
                &format!("encoder.layer.{index}.{name}"),
                hidden_size,
                config.layer_norm_eps,
            )
        };
        Ok(Self {
            head_size: hidden_size / config.num_attention_heads,
            query: linear("attention.self.query", hidden_size, hidden_size)?,
            key: linear("attention.self.key", hidden_size, hidden_size)?,
            value: linear("attention.self.value", hidden_size, hidden_size)?,
            attention_output: linear("attention.output.dense", hidden_size, hidden_size)?,
            attention_norm: norm("attention.output.LayerNorm")?,
            intermediate: linear("intermediate.dense", hidden_size, intermediate_size)?,
            output: linear("output.dense", intermediate_size, hidden_size)?,
            output_norm: norm("output.LayerNorm")?,
        })
    }

    fn forward(&self, hidden: &Array2<f32>) -> Array2<f32> {
        let (query, key, value) =
            (self.query.forward(hidden), self.key.forward(hidden), self.value.forward(hidden));
        let mut attended = Array2::zeros(hidden.raw_dim());
        for start in (0..hidden.ncols()).step_by(self.head_size) {
            let head = s![.., start..start + self.head_size];
            let scores = query.slice(head).dot(&key.slice(head).t()) / (self.head_size as f32).sqrt();
            attended.slice_mut(head).assign(&softmax(scores).dot(&value.slice(head)));
        }
        let hidden = self.attention_norm.forward(self.attention_output.forward(&attended) + hidden);
        self.output_norm.forward(self.output.forward(&gelu(self.intermediate.forward(&hidden))) + &hidden)
    }
}
