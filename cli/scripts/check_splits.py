#!/usr/bin/env python3
"""Splits seeded random models, and compares every output in the real TFLite Micro runtime.

Each split model must pass `tensorheap check`, run in the arena that the report gives, and give the
original's bytes. A control then moves the rows of its cuts by one, which must change them.

Needs: pip install tflite-micro numpy flatbuffers
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from random_models import Generator, Op, pack
from tflite_micro.python.tflite_micro import runtime
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

ROOMY = 8 << 20
# The seeds take these in turn.
OPTIONS = [
    "--kernels=reference --split-budget=60",
    "--split-budget=200",
    "--kernels=reference",
    "--kernels=reference --split-budget=60 --overlap --unguarded",
    "--kernels=reference --split-budget=200 --capacity",
]


def outputs(model: bytes, arena_size: int) -> list[bytes]:
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=arena_size)
    detail, random = interpreter.get_input_details(0), np.random.default_rng(0)
    dtype, results = np.dtype(detail["dtype"]), []
    for _ in range(2):
        values = random.uniform(-1, 1, detail["shape"]) * (1 if dtype.kind == "f" else np.iinfo(dtype).max // 2)
        interpreter.set_input(values.astype(dtype), 0)
        interpreter.invoke()
        results += [interpreter.get_output(index).tobytes() for index in range(2)]
    return results


def with_a_cut_off_by_one(split: bytes) -> bytes | None:
    """The model without its plan, in which the last GATHER that can takes its rows one higher."""
    model = schema.ModelT.InitFromPackedBuf(split, 0)
    model.metadata, main = [], model.subgraphs[0]
    for operator in reversed(main.operators):
        if model.operatorCodes[operator.opcodeIndex].builtinCode == Op.GATHER:
            buffer = model.buffers[main.tensors[operator.inputs[1]].buffer]
            rows = np.frombuffer(bytes(buffer.data), "<i4")
            if rows[0] > 0:
                buffer.data = (rows - 1).view(np.uint8)
                return pack(model)
    return None


def check(seed: int, tensorheap: str, directory: Path, counts: Counter[str]) -> None:
    original, split = directory / f"{seed}.tflite", directory / f"{seed}.split.tflite"
    tables = [split.with_suffix(".csv"), split.with_suffix(".json")]
    original.write_bytes(Generator(seed).build())

    def run(*arguments: object, codes: tuple[int, ...] = (0,)) -> str:
        command = [tensorheap, *map(str, arguments), "--json", "--word-size=64"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode in codes, result.stdout + result.stderr
        return result.stdout

    options = OPTIONS[seed % len(OPTIONS)].split()
    if options[-1] == "--capacity":
        options.append(str(json.loads(run("plan", original, options[0]))["runtime"]["original"] * 3 // 4))
    written = [f"--output={path}" for path in (split, *tables)]
    report = json.loads(run("plan", original, "--split", *options, *written, codes=(0, 1, 3)))["runtime"]
    for path in (split, *tables):
        run("check", path)
    assert report["tensor_arena_size"] <= report["original"], "the arena has grown"
    expected = outputs(original.read_bytes(), ROOMY)
    assert len(set(expected[1])) > 8, "the feature map is too uniform to show an error"
    assert outputs(split.read_bytes(), report["by_kernels"]["reference"]) == expected, "the outputs differ"
    counts.update(split=report["split"] is not None, folded=report["folded_pads"] > 0,
                  overlapped=report["overlaps"] is not None)
    if control := with_a_cut_off_by_one(split.read_bytes()):
        assert outputs(control, ROOMY) != expected, "a cut that is off by one gives the same outputs"
        counts.update(controls=1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tensorheap", default="tensorheap", help="the command to check")
    parser.add_argument("--models", type=int, default=40, help="how many to generate")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, metavar="DIRECTORY", help="where to leave the models")
    arguments = parser.parse_args()
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as directory:
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.models):
            try:
                check(seed, arguments.tensorheap, arguments.keep or Path(directory), counts)
            except (AssertionError, RuntimeError) as error:
                print(f"FAILED  seed {seed}: {error}", flush=True)
                counts.update(failed=1)
    print(f"{arguments.models} models:", ", ".join(f"{count} {name}" for name, count in counts.items()))
    # A run that splits little proves little.
    return int(counts["failed"] > 0 or 2 * counts["controls"] < arguments.models)


if __name__ == "__main__":
    sys.exit(main())
