#!/usr/bin/env python3
"""Embed sentences with all-MiniLM-L6-v2, packed together with no padding between them.

    examples/embed.py sentences.txt --query "how is steel made?" --output embeddings.npy

It needs the packages wootz, tokenizers and huggingface_hub, and runs on the best device present.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import wootz
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer
from wootz import Array, nn

# Every batch has this many tokens and sentences, so that the encoder is compiled once.
TOKENS, SENTENCES = 2048, 256
# The model was trained on no more than this many tokens of a sentence.
LONGEST = 256


class Encoder:
    """BERT, with the mean of each sentence's states as its embedding."""

    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_bytes())
        self.weights = wootz.io.load_all(folder / "model.safetensors")

    def linear(self, name: str, x: Array) -> Array:
        return nn.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def norm(self, name: str, x: Array) -> Array:
        weight, bias = (self.weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return nn.layer_norm(x, weight, bias, self.config["layer_norm_eps"])

    def layer(self, name: str, x: Array, bounds: Array) -> Array:
        by_head = (len(x), self.config["num_attention_heads"], -1)
        parts = (self.linear(f"{name}.attention.self.{part}", x) for part in ("query", "key", "value"))
        mixed = wootz.attention(*(wootz.moveaxis(wootz.reshape(y, by_head), 0, 1) for y in parts), bounds=bounds)
        mixed = wootz.reshape(wootz.moveaxis(mixed, 0, 1), x.shape)
        x = self.norm(f"{name}.attention.output", x + self.linear(f"{name}.attention.output.dense", mixed))
        wide = nn.gelu(self.linear(f"{name}.intermediate.dense", x))
        return self.norm(f"{name}.output", x + self.linear(f"{name}.output.dense", wide))

    def __call__(self, tokens: Array, ids: Array) -> Array:
        """`ids` numbers each token's sentence from 1, with 0 for padding. The embeddings have length 1."""
        bounds = wootz.sequence_bounds(ids)
        positions = wootz.maximum(wootz.arange(len(ids)) - bounds[0], 0)
        words, places, kinds = (
            self.weights[f"embeddings.{x}_embeddings.weight"] for x in ("word", "position", "token_type")
        )
        x = self.norm("embeddings", words[tokens] + places[positions] + kinds[0])
        for number in range(self.config["num_hidden_layers"]):
            x = self.layer(f"encoder.layer.{number}", x, bounds)
        sums = wootz.zeros((SENTENCES + 1, x.shape[1]))
        wootz.put_along_axis(sums, ids[:, None], x, axis=0, add=True)
        return sums[1:] * wootz.rsqrt(wootz.sum(sums[1:] * sums[1:], axis=1, keepdims=True))


def batches(sentences: list[list[int]]) -> Iterator[tuple[list[int], list[int]]]:
    """Tokens and their ids, for as many sentences at a time as fit."""
    tokens: list[int] = []
    ids: list[int] = []
    for sentence in sentences:
        if ids and (len(tokens) + len(sentence) > TOKENS or ids[-1] == SENTENCES):
            yield tokens, ids
            tokens, ids = [], []
        tokens += sentence
        ids += [ids[-1] + 1 if ids else 1] * len(sentence)
    yield tokens, ids


def embed(folder: Path, sentences: list[str]) -> Array:
    tokenizer, encode = Tokenizer.from_file(str(folder / "tokenizer.json")), wootz.compile(Encoder(folder))
    tokenizer.no_padding()
    tokenizer.enable_truncation(LONGEST)
    encodings = tokenizer.encode_batch(sentences)
    if cut := sum(bool(encoding.overflowing) for encoding in encodings):
        print(f"Only the first {LONGEST} tokens of a sentence count, and {cut} have more", file=sys.stderr)
    parts = []
    for tokens, ids in batches([encoding.ids for encoding in encodings]):
        padded = (wootz.asarray(row + [0] * (TOKENS - len(row)), dtype="int32") for row in (tokens, ids))
        parts.append(encode(*padded)[: ids[-1]])
    return wootz.concat(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sentences", type=Path, help="a text file in UTF-8, with a sentence on each line")
    parser.add_argument("--query", help="print the five sentences that are nearest to this one")
    parser.add_argument("--output", type=Path, help="a .npy file for the embeddings, with a row for each line")
    parser.add_argument(
        "--model", default="sentence-transformers/all-MiniLM-L6-v2", help="a name on the hub, or a folder"
    )
    arguments = parser.parse_args()
    try:
        text = arguments.sentences.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        sys.exit(f"cannot read {arguments.sentences} as UTF-8: {error}")
    if not text.strip() or not (arguments.query or arguments.output):
        parser.error("there is nothing to do: it takes some sentences, and --query or --output")

    sentences, folder = text.removesuffix("\n").split("\n"), Path(arguments.model)
    if not folder.is_dir():
        files = ["config.json", "tokenizer.json", "model.safetensors"]
        folder = Path(snapshot_download(arguments.model, allow_patterns=files))
    embeddings = embed(folder, [*sentences, arguments.query or ""])
    if arguments.output:
        wootz.io.save(arguments.output, embeddings[:-1])
    if arguments.query:
        cosines, lines = wootz.top_k(embeddings[:-1] @ embeddings[-1], min(5, len(sentences)))
        for cosine, line in zip(cosines, lines, strict=True):
            print(f"{float(cosine):.3f}  {sentences[int(line)]!r}")


if __name__ == "__main__":
    main()
