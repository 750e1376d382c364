#!/usr/bin/env python3
"""Checks four ONNX models against ONNX Runtime, and times them beside it on the CPU or beside eager PyTorch on CUDA.

The models are kept in FOLDER. all-MiniLM-L6-v2 is downloaded, and the others are exported from torchvision with seeded
random weights. It needs onnx, onnxruntime, onnxscript, torchvision, transformers and safetensors.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import torchvision
from compare import microseconds
from safetensors.numpy import load_file, save_file
from spellings import Timed

MODELS = ["minilm", "resnet50", "mobilenet_v3_large", "vit_b_16"]
TOKENS = 128
TOLERANCE = 1e-3

Arrays = dict[str, np.ndarray]


def network(name: str) -> torch.nn.Module:
    torch.manual_seed(0)
    if name == "minilm":
        from transformers import BertConfig, BertModel

        config = BertConfig(hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536)
        return BertModel(config, add_pooling_layer=False).eval()
    model = torchvision.models.get_model(name)
    with torch.no_grad():
        # As they start, some weights are all zeros and the statistics let the signal die, which would hide mistakes.
        for weight in model.parameters():
            if weight.min() == weight.max():
                weight += 0.02 * torch.randn_like(weight)
        norms = [layer for layer in model.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
        for layer in norms:
            layer.momentum = 1.0
        if norms:
            model(torch.randn(2, 3, 224, 224))
    return model.eval()


def model_file(folder: Path, name: str, dynamo: bool) -> Path:
    path = folder / f"{name}.onnx"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    if name == "minilm":
        from huggingface_hub import hf_hub_download

        return Path(shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path))
    batch = {"dynamic_shapes": [{0: "batch"}]} if dynamo else {"dynamic_axes": {"x": {0: "batch"}}}
    example = (torch.randn(2, 3, 224, 224),)
    torch.onnx.export(network(name), example, path, input_names=["x"], dynamo=dynamo, verbose=False, **batch)
    return path


def inputs(name: str, batch: int) -> Arrays:
    random = np.random.default_rng(batch)
    if name != "minilm":
        return {"x": random.standard_normal((batch, 3, 224, 224), np.float32)}
    mask = np.arange(TOKENS) < random.integers(TOKENS // 2, TOKENS, (batch, 1))
    ids = random.integers(1000, 30000, (batch, TOKENS))
    return {"input_ids": ids * mask, "attention_mask": mask.astype(np.int64), "token_type_ids": 0 * ids}


def wootz(args: argparse.Namespace, action: str, path: Path, feed: Arrays, *flags: str) -> str:
    with tempfile.NamedTemporaryFile(suffix=".safetensors") as file:
        save_file(feed, file.name)
        given = [f"--input={name}={file.name}:{name}" for name in feed]
        command = [args.wootz, "model", action, str(path), "--device", args.device, *given, *flags]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def error(args: argparse.Namespace, path: Path, feed: Arrays, session: onnxruntime.InferenceSession) -> float:
    """The largest difference from ONNX Runtime, as a share of the largest output."""
    with tempfile.TemporaryDirectory() as scratch:
        wootz(args, "run", path, feed, "-o", f"{scratch}/out.safetensors")
        found = load_file(f"{scratch}/out.safetensors")
    pairs = zip(session.get_outputs(), session.run(None, feed), strict=True)
    return float(np.max([np.abs(found[port.name] - want).max() / np.abs(want).max() for port, want in pairs]))


def peer(device: str, name: str, session: onnxruntime.InferenceSession) -> Callable[[Arrays], float]:
    if device != "cuda":
        return lambda feed: microseconds(Timed(lambda: session.run(None, feed), lambda _: None))
    model = network(name).cuda()

    @torch.inference_mode()
    def timed(feed: Arrays) -> float:
        tensors = {key: torch.tensor(array).cuda() for key, array in feed.items()}
        return microseconds(Timed(lambda: model(**tensors), lambda _: torch.cuda.synchronize()))

    return timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wootz")
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--models", nargs="+", default=MODELS, help="other classifiers of torchvision work too")
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--rounds", type=int, default=3, help="the sides alternate, and each keeps its best")
    parser.add_argument("--torchscript", action="store_true", help="export with PyTorch's older exporter")
    args = parser.parse_args()
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))

    ratios, errors = [], []
    print(f"{'model':20} batch {'error':>8} {'wootz, ms':>10} {'peer, ms':>10} speed-up")
    for name in args.models:
        path = model_file(args.folder, name, not args.torchscript)
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        timed = peer(args.device, name, session) if args.rounds else None
        for batch in args.batch:
            feed = inputs(name, batch)
            errors.append(error(args, path, feed, session))
            line = f"{name:20} {batch:5} {errors[-1]:8.1e}"
            if timed:
                rounds = [
                    (json.loads(wootz(args, "bench", path, feed, "--json"))["microseconds"], timed(feed))
                    for _ in range(args.rounds)
                ]
                ours, theirs = np.min(rounds, axis=0) / 1e3
                ratios.append(theirs / ours)
                line += f" {ours:10.2f} {theirs:10.2f} {ratios[-1]:8.2f}"
            print(line, flush=True)
    if ratios:
        print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")
    sys.exit(not all(each <= TOLERANCE for each in errors))


if __name__ == "__main__":
    main()
