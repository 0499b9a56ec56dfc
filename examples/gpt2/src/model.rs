//! GPT-2 with a key-value cache, for any device `D`.
//!
//! The matrices have the type `W`, because reading them is nearly all the work. Everything else is
//! `f32`.

use serde_json::Value;
use tensor_core::io::Safetensors;
use tensor_core::prelude::*;
use tensor_core::{ComputesIn, Result, nn, s};

/// What the weights' shapes do not tell.
#[derive(Clone, Copy)]
pub struct Config {
    layers: usize,
    heads: usize,
    epsilon: f64,
    pub end_of_text: i64,
}

impl Config {
    /// Reads a `config.json`, unless it describes another kind of model.
    pub fn from_json(json: &Value) -> Option<Self> {
        let count = |key: &str| json[key].as_u64().filter(|&n| n > 0).map(|n| n as usize);
        let config = Self {
            layers: count("n_layer")?,
            heads: count("n_head")?,
            epsilon: json["layer_norm_epsilon"].as_f64()?,
            end_of_text: json["eos_token_id"].as_i64()?,
        };
        let is_plain = json["model_type"] == "gpt2"
            && json["activation_function"] == "gelu_new"
            && json["scale_attn_weights"] != false
            && json["scale_attn_by_inverse_layer_idx"] != true
            && json["tie_word_embeddings"] != false;
        is_plain.then_some(config)
    }
}

struct Loader<'a, D> {
    file: &'a Safetensors,
    config: Config,
    device: &'a D,
}

impl<D: Device> Loader<'_, D> {
    fn get<T: Float>(&self, name: &str) -> Result<Tensor<T, D>> {
        // Some checkpoints have this prefix and some do not.
        let long = format!("transformer.{name}");
        let name = if self.file.contains(&long) { &long } else { name };
        self.file.get_cast::<T>(name)?.into_device(self.device)
    }

    fn linear<W: ComputesIn<f32>>(&self, name: &str) -> Result<Linear<W, D>> {
        let weight = self.get(&format!("{name}.weight"))?;
        Ok(Linear { weight, bias: self.get(&format!("{name}.bias"))? })
    }

    fn norm(&self, name: &str) -> Result<Norm<D>> {
        let Linear { weight, bias } = self.linear(name)?;
        Ok(Norm { scale: weight, shift: bias, epsilon: self.config.epsilon })
    }

    fn block<W: ComputesIn<f32>>(&self, layer: usize, context: usize, width: usize) -> Result<Block<W, D>> {
        let cache_shape = [2, self.config.heads, context, width / self.config.heads];
        Ok(Block {
            attention_norm: self.norm(&format!("h.{layer}.ln_1"))?,
            query_key_value: self.linear(&format!("h.{layer}.attn.c_attn"))?,
            merge: self.linear(&format!("h.{layer}.attn.c_proj"))?,
            mlp_norm: self.norm(&format!("h.{layer}.ln_2"))?,
            widen: self.linear(&format!("h.{layer}.mlp.c_fc"))?,
            narrow: self.linear(&format!("h.{layer}.mlp.c_proj"))?,
            cache: Tensor::zeros_on(cache_shape, self.device)?,
        })
    }
}

struct Linear<W: ComputesIn<f32>, D: Device> {
    weight: Tensor<W, D>,
    bias: Tensor<f32, D>,
}

impl<W: ComputesIn<f32>, D: Device> Linear<W, D> {
    fn forward(&self, x: &Tensor<f32, D>) -> Result<Tensor<f32, D>> {
        let mut y = x.matmul_mixed(&self.weight)?;
        try_tensor!(y += self.bias)?;
        Ok(y)
    }
}

struct Norm<D: Device> {
    scale: Tensor<f32, D>,
    shift: Tensor<f32, D>,
    epsilon: f64,
}

impl<D: Device> Norm<D> {
    fn forward(&self, x: impl AsView<f32, D>) -> Result<Tensor<f32, D>> {
        nn::layer_norm(x, &self.scale, &self.shift, self.epsilon)
    }
}

struct Block<W: ComputesIn<f32>, D: Device> {
    attention_norm: Norm<D>,
    query_key_value: Linear<W, D>,
    merge: Linear<W, D>,
    mlp_norm: Norm<D>,
    widen: Linear<W, D>,
    narrow: Linear<W, D>,
    /// The keys and the values: `[2, heads, context, depth]`.
    cache: Tensor<f32, D>,
}

impl<W: ComputesIn<f32>, D: Device> Block<W, D> {
    fn forward(&mut self, x: &mut Tensor<f32, D>, visible: &Tensor<bool, D>) -> Result<()> {
        let attended = self.attend(&self.attention_norm.forward(x.view())?, visible)?;
        *x += &self.merge.forward(&attended)?;
        let hidden = self.widen.forward(&self.mlp_norm.forward(x.view())?)?;
        *x += &self.narrow.forward(&hidden.gelu_tanh().try_eval()?)?;
        Ok(())
    }

    /// `visible[[i, j]]` says whether the new token `i` may look at the position `j`.
    fn attend(&mut self, x: &Tensor<f32, D>, visible: &Tensor<bool, D>) -> Result<Tensor<f32, D>> {
        let [new, end] = visible.dims()?;
        let [_, heads, _, depth] = self.cache.dims()?;

        let projected = self.query_key_value.forward(x)?;
        let projected = projected.reshape([new, 3, heads, depth])?.permute([1, 2, 0, 3]);
        self.cache.slice_mut(s![.., .., end - new..end, ..]).assign(projected.slice_axis(0, 1..));
        let queries = projected.slice_axis(0, 0);
        let [keys, values] = [0, 1].map(|part| self.cache.slice(s![part, .., ..end, ..]));

        let (mut scores, scale) = (queries.matmul(keys.t())?, (depth as f32).sqrt().recip());
        tensor!(scores = if visible { scores * scale } else { f32::NEG_INFINITY });
        let mut attended = x.zeros_like();
        let mut by_head = attended.reshape_mut([new, heads, depth])?.into_swap_axes_mut(0, 1);
        by_head.gemm(1.0, nn::softmax(&scores, -1)?, values, 0.0)?;
        Ok(attended)
    }
}

pub struct Gpt2<W: ComputesIn<f32>, D: Device> {
    /// Each token's embedding, which also turns the last state into logits.
    tokens: Tensor<W, D>,
    positions: Tensor<f32, D>,
    blocks: Vec<Block<W, D>>,
    norm: Norm<D>,
    /// How many positions of the caches are filled.
    seen: usize,
}

impl<W: ComputesIn<f32>, D: Device> Gpt2<W, D> {
    pub fn load(file: &Safetensors, config: Config, device: &D) -> Result<Self> {
        let loader = Loader { file, config, device };
        let positions = loader.get::<f32>("wpe.weight")?;
        let [context, width] = positions.dims()?;
        let blocks = (0..config.layers).map(|layer| loader.block(layer, context, width));
        Ok(Self {
            tokens: loader.get("wte.weight")?,
            positions,
            blocks: blocks.collect::<Result<_>>()?,
            norm: loader.norm("ln_f")?,
            seen: 0,
        })
    }

    /// The most tokens that the model can take in all.
    pub fn context(&self) -> usize {
        self.positions.shape()[0]
    }

    /// Appends `ids` to the text so far, and gives the logits of the token after them.
    pub fn forward(&mut self, ids: &[i64]) -> Result<Tensor<f32, D>> {
        let device = self.tokens.device();
        let (start, end) = (self.seen, self.seen + ids.len());
        let positions = self.positions.try_slice_axis(0, start..end)?;
        let tokens = self.tokens.index_select(0, View::from(ids).to_device(device)?)?;
        let mut x = tensor!(tokens as f32 + positions).try_eval()?;

        let order = Tensor::<i32, D>::iota_on(end, device)?;
        let visible = tensor!(order <= order.slice(s![start..]).unsqueeze(1)).try_eval()?;
        for block in &mut self.blocks {
            block.forward(&mut x, &visible)?;
        }
        self.seen = end;

        self.tokens.matmul_mixed(self.norm.forward(x.try_slice_axis(0, -1)?)?)
    }
}
