"""Compares the example with PyTorch: logits, greedy text and tokens a second.

usage: python3 compare.py [--gpu] BINARY [MODEL]

It needs torch and transformers. It fails if, with the same weights, a logit differs by over 1e-3
or the text differs.
"""

import copy
import re
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np
import torch
from transformers import AutoTokenizer, GPT2LMHeadModel

PROMPT = "The history of computing began"
TOKENS = 64
ROUNDS = 3

flags = [word for word in sys.argv[1:2] if word == "--gpu"]
arguments, device = sys.argv[1 + len(flags) :], "cuda" if flags else "cpu"
if len(arguments) not in (1, 2):
    sys.exit(__doc__)
binary, name, *_ = *arguments, "distilbert/distilgpt2"
torch.set_grad_enabled(False)
tokenizer = AutoTokenizer.from_pretrained(name)
model = GPT2LMHeadModel.from_pretrained(name, dtype=torch.float32).eval().to(device)
rounded, halved = copy.deepcopy(model), copy.deepcopy(model).bfloat16()
for key, weight in rounded.named_parameters():
    if weight.dim() == 2 and "wpe" not in key:  # the matrices that --bf16 rounds
        weight.copy_(weight.bfloat16())
prompt = tokenizer(PROMPT, return_tensors="pt").input_ids.to(device)


def ours(*options):
    """The text, and tokens a second."""
    command = [binary, "--model", name, "--tokens", str(TOKENS), *flags, *options, PROMPT]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout.removesuffix("\n"), float(re.search(r"([\d.]+) a second", done.stderr)[1])


@torch.inference_mode()
def theirs(model):
    """The same, by a bare loop with a key-value cache, which does less work than `generate`."""
    ids, cache, chosen = prompt, None, []
    start = time.perf_counter()
    while len(chosen) < TOKENS and model.config.eos_token_id not in chosen[-1:]:
        logits, cache = model(ids, cache, use_cache=True, logits_to_keep=1).to_tuple()
        ids = logits.argmax(-1)
        chosen.append(ids.item())
    rate = len(chosen) / (time.perf_counter() - start)
    return PROMPT + tokenizer.decode(chosen, skip_special_tokens=True), rate


def check(kind, model, *options):
    """Compares each step with PyTorch's f32 logits for the same tokens, computed with no cache."""
    with tempfile.TemporaryDirectory() as folder:
        text, _ = ours("--logits", f"{folder}/logits.npy", *options)
        logits = torch.from_numpy(np.load(f"{folder}/logits.npy")).to(device)
    expected_text, _ = theirs(model)
    chosen = logits.argmax(-1)
    ids = torch.cat([prompt[0], chosen[:-1]])
    expected = model(ids[None], logits_to_keep=len(chosen)).logits[0]
    error = (logits - expected).abs().max().item()
    agreed = (expected.argmax(-1) == chosen).sum().item()
    same = "the same" if text == expected_text else "another"
    drift = (logits.softmax(-1) - expected.softmax(-1)).abs().max().item()
    print(f"{kind}: logits within {error:.1e}, probabilities within {drift:.1e}")
    print(f"  {agreed} of {len(chosen)} choices agree, {same} text")
    return error <= 1e-3 and text == expected_text


passed = check("f32", model)
passed &= check("bf16, against the same rounded weights", rounded, "--bf16")
check("bf16, against the unrounded weights", model, "--bf16")

print(f"Tokens a second (PyTorch {torch.__version__}, {torch.get_num_threads()} threads)", flush=True)
runs = {
    "PyTorch f32": lambda: theirs(model),
    "PyTorch bf16": lambda: theirs(halved),
    "f32": ours,
    "bf16": lambda: ours("--bf16"),
}
rounds = [[run()[1] for run in runs.values()] for _ in range(ROUNDS)]
baseline = statistics.median(rates[0] for rates in rounds)
for label, rates in zip(runs, zip(*rounds)):
    rate = statistics.median(rates)
    print(f"  {label:13}{rate:7.1f} ({min(rates):.1f} to {max(rates):.1f}), {rate / baseline:.2f} times")
sys.exit(0 if passed else "the results differ from PyTorch's")
