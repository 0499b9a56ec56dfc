//! Continues a text with GPT-2, always taking the likeliest token.

mod hub;
mod model;

use model::{Config, Gpt2};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;
use tensor_core::io::{self, Safetensors};
use tensor_core::{ComputesIn, bf16, prelude::*};
use tokenizers::Tokenizer;

type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const USAGE: &str = "\
usage: gpt2 [OPTIONS] [PROMPT]

  --model NAME   a folder, or a model on the Hugging Face hub [distilbert/distilgpt2]
  --tokens N     the most tokens to generate [64]
  --bf16         keep the matrices in bf16
  --gpu          run on the first NVIDIA GPU; needs --features cuda
  --logits FILE  save the logits of each step as .npy";

struct Options {
    model: String,
    tokens: usize,
    bf16: bool,
    gpu: bool,
    logits: Option<PathBuf>,
    prompt: String,
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("error: {error}")).map_or(1, |()| 0).into()
}

fn run() -> Fallible<()> {
    let mut arguments = pico_args::Arguments::from_env();
    if arguments.contains(["-h", "--help"]) {
        println!("{USAGE}");
        return Ok(());
    }
    let options = Options {
        model: arguments.opt_value_from_str("--model")?.unwrap_or("distilbert/distilgpt2".into()),
        tokens: arguments.opt_value_from_str("--tokens")?.unwrap_or(64),
        bf16: arguments.contains("--bf16"),
        gpu: arguments.contains("--gpu"),
        logits: arguments.opt_value_from_str("--logits")?,
        prompt: arguments.opt_free_from_str()?.unwrap_or("The history of computing began".into()),
    };
    if options.prompt.starts_with("--") {
        return Err(format!("unknown option {}\n{USAGE}", options.prompt).into());
    }
    if let Some(extra) = arguments.finish().first() {
        return Err(format!("unexpected argument {extra:?}\n{USAGE}").into());
    }
    match options.gpu {
        false => run_on(&Cpu, &options),
        #[cfg(feature = "cuda")]
        true => run_on(&tensor_cuda::Cuda::new(0)?, &options),
        #[cfg(not(feature = "cuda"))]
        true => Err("--gpu needs a build with --features cuda".into()),
    }
}

fn run_on<D: Device>(device: &D, options: &Options) -> Fallible<()> {
    let folder = hub::locate(&options.model)?;
    let tokenizer = read(&folder.join("tokenizer.json"), |text| text.parse::<Tokenizer>())?;
    let config = read(&folder.join("config.json"), |text| {
        Ok(Config::from_json(&serde_json::from_str(text)?).ok_or("it is not a plain GPT-2")?)
    })?;
    let weights = Safetensors::open(folder.join("model.safetensors"))?;
    if options.bf16 {
        generate(Gpt2::<bf16, D>::load(&weights, config, device)?, config, &tokenizer, options)
    } else {
        generate(Gpt2::<f32, D>::load(&weights, config, device)?, config, &tokenizer, options)
    }
}

fn read<T>(path: &Path, parse: impl Fn(&str) -> Fallible<T>) -> Fallible<T> {
    let parsed = std::fs::read_to_string(path).map_err(Into::into).and_then(|text| parse(&text));
    parsed.map_err(|cause| format!("{}: {cause}", path.display()).into())
}

fn generate<W: ComputesIn<f32>, D: Device>(
    mut model: Gpt2<W, D>,
    config: Config,
    tokenizer: &Tokenizer,
    options: &Options,
) -> Fallible<()> {
    let prompt = tokenizer.encode(options.prompt.as_str(), false)?;
    let mut ids: Vec<i64> = prompt.get_ids().iter().map(|&id| id.into()).collect();
    if ids.is_empty() {
        ids.push(config.end_of_text);
    }
    let (given, wanted, context) = (ids.len(), options.tokens, model.context());
    if wanted == 0 {
        return Err("--tokens must be at least 1".into());
    }
    if given.saturating_add(wanted) > context {
        return Err(format!("{given} + {wanted} tokens exceed the context of {context}").into());
    }

    let (mut out, mut text) = (std::io::stdout(), tokenizer.decode_stream(true));
    write!(out, "{}", options.prompt)?;
    let (start, mut count, mut history) = (Instant::now(), 0, Vec::new());
    while count < wanted {
        let logits = model.forward(&ids)?;
        let next = logits.try_argmax()?;
        (ids, count) = (vec![next as i64], count + 1);
        history.extend(options.logits.is_some().then_some(logits));
        write!(out, "{}", text.step(next as u32)?.unwrap_or_default())?;
        out.flush()?;
        if ids == [config.end_of_text] {
            break;
        }
    }
    let rate = count as f64 / start.elapsed().as_secs_f64();
    writeln!(out)?;
    eprintln!("{count} tokens, {rate:.1} a second");

    if let Some(path) = &options.logits {
        io::write_npy(path, &Tensor::stack(0, &history)?)?;
    }
    Ok(())
}
