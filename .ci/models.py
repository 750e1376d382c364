"""Hold the GPT-2 and MiniLM examples against Hugging Face's Transformers.

    models.py examples/target/release/gpt2 [--gpt2 FOLDER] [--minilm FOLDER]

It needs wootz, torch and transformers, and runs on the device that WOOTZ_DEVICE names, or else the best one.
"""

import argparse
import itertools
import pathlib
import re
import subprocess
import sys
import tempfile

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer, GPT2LMHeadModel

ROOT = pathlib.Path(__file__).parent.parent
PARSER = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
PARSER.add_argument("command", help="the built GPT-2 example")
PARSER.add_argument("--gpt2", default="openai-community/gpt2", help="a name on the hub, or a folder")
PARSER.add_argument("--minilm", default="sentence-transformers/all-MiniLM-L6-v2", help="the same")
OPTIONS = PARSER.parse_args()
GPT2, MINILM = OPTIONS.gpt2, OPTIONS.minilm
PROMPT, TOKENS = "The first thing to know about steel is", 20
TEXT, STEPS, BATCH, RATE = ROOT / "LICENSE-APACHE", 50, 128, 1e-4
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def gpt2(*arguments: object) -> str:
    command = [OPTIONS.command, *map(str, arguments), "--model", GPT2]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def expect(holds: bool, what: str) -> None:
    print("ok:    " if holds else "FAILED:", what, flush=True)
    if not holds:
        sys.exit(1)


def generation(model: GPT2LMHeadModel, tokenizer: AutoTokenizer, work: pathlib.Path) -> None:
    text = gpt2("generate", PROMPT, "--tokens", TOKENS, "--logits", work / "logits.npy")
    tokens = tokenizer.encode(PROMPT)
    with torch.no_grad():
        for _ in range(TOKENS):
            logits = model(torch.tensor([tokens], device=DEVICE)).logits[0, -1]
            tokens.append(int(logits.argmax()))
    expect(text == tokenizer.decode(tokens) + "\n", f"the greedy text is {text!r}")
    error = np.abs(np.load(work / "logits.npy") - logits.cpu().numpy()).max()
    expect(error <= 1e-3, f"the last logits are within {error:.1e}")


def pytorch_losses(model: GPT2LMHeadModel, tokenizer: AutoTokenizer) -> list[float]:
    """The example's training, with each document of a batch run alone.

    It is in float64, from which PyTorch's own float32 drifts by over 2% on a CPU.
    """
    model.double()
    documents = [tokenizer.encode(text) for text in re.split(r"\n\s*\n", TEXT.read_text().strip("\n"))]
    corpus = [
        (number, token, label)
        for number, tokens in enumerate(documents)
        for token, label in zip(tokens, [*tokens[1:], tokenizer.eos_token_id], strict=True)
    ]
    groups = [
        {"params": [p for p in model.parameters() if (p.dim() > 1) == decays], "weight_decay": 0.01 * decays}
        for decays in (True, False)
    ]
    optimiser, losses = torch.optim.AdamW(groups, fused=True), []
    for step, start in zip(range(1, STEPS + 1), itertools.cycle(range(0, len(corpus), BATCH)), strict=False):
        batch, loss = corpus[start : start + BATCH], torch.zeros((), device=DEVICE, dtype=model.dtype)
        for _, document in itertools.groupby(batch, key=lambda position: position[0]):
            _, tokens, labels = torch.tensor(list(document), device=DEVICE).T
            loss += torch.nn.functional.cross_entropy(model(tokens[None]).logits[0], labels, reduction="sum") / len(
                batch
            )
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for group in optimiser.param_groups:
            group["lr"] = RATE * min(1, step / 10)
        optimiser.step()
        losses.append(loss.item())
    return losses


def training(model: GPT2LMHeadModel, tokenizer: AutoTokenizer, work: pathlib.Path) -> None:
    def train(folder: str, steps: int) -> list[float]:
        log = gpt2("train", TEXT, "--output", work / folder, "--steps", steps, "--batch", BATCH, "--rate", RATE)
        return [float(loss) for loss in re.findall(r"loss (\S+)", log)]

    losses = train("whole", 4)
    expect(train("parts", 2) + train("parts", 4) == losses, "a resumed run has the same losses")
    weights = [(work / folder / "model.safetensors").read_bytes() for folder in ("whole", "parts")]
    expect(weights[0] == weights[1], "and the same bits in its checkpoint")
    losses += train("whole", STEPS)
    error = np.abs(np.divide(losses, pytorch_losses(model, tokenizer)) - 1).max()
    expect(error <= 0.01, f"the loss goes from {losses[0]} to {losses[-1]}, within {error:.2%} of PyTorch's")


def embedding(work: pathlib.Path) -> None:
    options = ["--output", str(work / "lines.npy"), "--model", MINILM]
    subprocess.run([sys.executable, ROOT / "examples/embed.py", TEXT, *options], check=True)
    inputs = AutoTokenizer.from_pretrained(MINILM)(TEXT.read_text().splitlines(), padding=True, return_tensors="pt")
    with torch.no_grad():
        states = AutoModel.from_pretrained(MINILM)(**inputs).last_hidden_state
    expected = torch.nn.functional.normalize((states * inputs.attention_mask[..., None]).sum(1))
    error = np.abs(np.load(work / "lines.npy") - expected.numpy()).max()
    expect(error <= 1e-4, f"the embeddings of {len(expected)} lines are within {error:.1e}")


if __name__ == "__main__":
    reference = GPT2LMHeadModel.from_pretrained(GPT2).to(DEVICE).eval()
    with tempfile.TemporaryDirectory() as folder:
        embedding(pathlib.Path(folder))
        for check in (generation, training):
            check(reference, AutoTokenizer.from_pretrained(GPT2), pathlib.Path(folder))
