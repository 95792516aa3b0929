#!/usr/bin/env python3
"""Checks rewritten models in the real TFLite Micro runtime.

Each model is planned with `tensorheap plan MODEL --output ...`. The result must give the same
outputs as the original on random inputs, in an arena that is no larger. The exit code is 1 if a
model fails, or if none could be compared.

Needs: pip install tflite-micro numpy
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path


def run_here(model, runs, arena_size):
    """Prints a digest of each run's outputs. The runtime prints its allocations itself."""
    import hashlib

    import numpy as np
    from tflite_micro.python.tflite_micro import runtime

    def all_details(get):
        details = []
        try:
            while True:
                details.append(get(len(details)))
        except IndexError:
            return details

    interpreter = runtime.Interpreter.from_file(model, arena_size=arena_size)
    inputs = all_details(interpreter.get_input_details)
    outputs = all_details(interpreter.get_output_details)
    random = np.random.default_rng(0)
    digests = []
    for _ in range(runs):
        for index, detail in enumerate(inputs):
            shape, dtype = detail["shape"], np.dtype(detail["dtype"])
            if dtype.kind == "f":
                value = random.standard_normal(shape)
            elif dtype.kind == "b":
                value = random.integers(0, 2, shape)
            else:
                value = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
            interpreter.set_input(np.asarray(value, dtype), index)
        interpreter.invoke()
        data = b"".join(interpreter.get_output(index).tobytes() for index in range(len(outputs)))
        digests.append(hashlib.sha256(data).hexdigest())
    interpreter.print_allocations()
    print("digests", json.dumps(digests))


def run_apart(model, arguments):
    """(head, total, digests), or None if the model does not run. A bad one can crash the runtime."""
    command = [sys.executable, __file__, "--run-here", f"--runs={arguments.runs}",
               f"--arena-size={arguments.arena_size}", str(model)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        return None
    text = result.stdout + result.stderr
    head, total = (int(re.search(rf"Arena allocation {part} (\d+)", text)[1]) for part in ("head", "total"))
    return head, total, json.loads(re.search(r"digests (.*)", text)[1])


def compare(model, arguments, directory):
    """(True, False or None for skipped; the reason)."""
    before = run_apart(model, arguments)
    if before is None:
        return None, "the original does not run in this runtime"
    rewritten = Path(directory, "rewritten.tflite")
    command = [arguments.tensorheap, "plan", str(model), "--output", str(rewritten)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        return (None if result.returncode == 2 else False), result.stderr.strip()
    after = run_apart(rewritten, arguments)
    if after is None:
        return False, "the rewritten model does not run"
    same = before[2] == after[2]
    text = (f"head {before[0]} -> {after[0]}, total {before[1]} -> {after[1]}, "
            f"outputs {'identical' if same else 'DIFFER'} ({len(set(before[2]))} distinct)")
    return same and after[0] <= before[0] and after[1] <= before[1], text


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    parser.add_argument("--tensorheap", default="tensorheap", help="the command to check")
    parser.add_argument("--runs", type=int, default=20, help="random inputs for each model")
    parser.add_argument("--arena-size", type=int, default=64 << 20, help="bytes to give the runtime")
    parser.add_argument("--run-here", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.run_here:
        return run_here(str(arguments.models[0]), arguments.runs, arguments.arena_size)

    import tflite_micro  # noqa: F401  Without the runtime, fail here and not once for each model.

    verdicts = []
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as directory:
            verdict, text = compare(model, arguments, directory)
        verdicts.append(verdict)
        label = {True: "ok", False: "FAILED", None: "skipped"}[verdict]
        print(f"{label:8}{model.name}: {text}", flush=True)
    return int(False in verdicts or True not in verdicts)


if __name__ == "__main__":
    sys.exit(main())
