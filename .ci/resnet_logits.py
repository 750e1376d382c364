"""Hold the ResNet-18 example's logits against PyTorch's, on a synthetic image.

    resnet_logits.py input INPUT.npy       writes the image, as a prepared batch of one
    resnet_logits.py check LOGITS.npy      compares with resnet_logits.npy

PyTorch 2.13 computed resnet_logits.npy on a CPU, from timm/resnet18.a1_in1k:

    bench/examples.py logits --weights FOLDER INPUT.npy .ci/resnet_logits.npy
"""

import pathlib
import sys

import numpy as np


def main() -> None:
    action, path = sys.argv[1:]
    if action == "input":
        # Rings and a chequer, in integers so that they are the same everywhere.
        channel, row, column = np.indices((3, 224, 224))
        rings = ((row - 90) ** 2 + (column - 130) ** 2) // (20 + 9 * channel)
        np.save(path, ((rings + (row ^ column)) % 256 / 64 - 2).astype(np.float32)[None])
        return
    found, expected = np.load(path), np.load(pathlib.Path(__file__).with_suffix(".npy"))
    error = np.abs(found - expected).max()
    print(f"ResNet-18's logits are within {error:.1e} of PyTorch's")
    sys.exit(0 if found.shape == expected.shape and error <= 1e-3 else 1)


if __name__ == "__main__":
    main()
