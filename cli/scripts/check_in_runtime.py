#!/usr/bin/env python3
"""Checks rewritten models in the real TFLite Micro runtime.

Each model is planned with `tensorheap plan MODEL --kernels reference --word-size 64 --output ...`. Then:

- it must give the same outputs as the original on random inputs, in an arena that is no larger;
- the estimate of the bytes in use must be at least the runtime's total, and at most 10% plus 1 KiB more;
- it must load and run in an arena of `tensor_arena_size` bytes.

With --overlap, a control moves each output that overlaps its input to half the distance
that it needs. `tensorheap check` must reject that model, and if there are such controls, at least
one must give other outputs, which shows that the comparison can fail.

The exit code is 1 if a model fails, or if none could be compared.

Needs: pip install tflite-micro numpy
"""

import argparse
import json
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple


class Measured(NamedTuple):
    head: int
    total: int
    digests: list[str]


class Verdict(NamedTuple):
    passed: bool | None  # None if the model was skipped.
    text: str
    control_differs: bool | None = None  # None if no distance could be halved.


def run_here(model, runs, arena_size):
    """Prints a digest of each run's outputs. The runtime prints its allocations itself."""
    import hashlib

    import numpy as np
    from tflite_micro.python.tflite_micro import runtime
    from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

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
    # Of an output that a kernel enlarges, the Python package copies only the stored size.
    main = schema.Model.GetRootAs(Path(model).read_bytes(), 0).Subgraphs(0)
    stored = [main.Tensors(main.Outputs(index)) for index in range(len(outputs))]
    counts = [abs(int(np.prod(tensor.ShapeAsNumpy()))) or 1 for tensor in stored]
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
        data = b"".join(interpreter.get_output(index).ravel()[:count].tobytes()
                        for index, count in enumerate(counts))
        digests.append(hashlib.sha256(data).hexdigest())
    interpreter.print_allocations()
    print("digests", json.dumps(digests))


def run_apart(model: Path, runs: int, arena_size: int) -> Measured | None:
    """None if the model does not run. It has its own process, since a bad one can crash."""
    command = [sys.executable, __file__, "--run-here", f"--runs={runs}",
               f"--arena-size={arena_size}", str(model)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        return None
    text = result.stdout + result.stderr
    head, total = (int(re.findall(rf"Arena allocation {part} (\d+)", text)[0])
                   for part in ("head", "total"))
    return Measured(head, total, json.loads(re.findall(r"digests (.*)", text)[0]))


def with_halved_distances(model: bytes, plan: Path) -> bytes | None:
    """The model with its overlapping outputs too close to their inputs, if it has any."""
    from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

    root = schema.Model.GetRootAs(model, 0)
    entries = (root.Metadata(index) for index in range(root.MetadataLength()))
    entry = next(entry for entry in entries if entry.Name() == b"OfflineMemoryAllocation")
    old = root.Buffers(entry.Buffer()).DataAsNumpy().tobytes()
    header, new = 12, bytearray(old)
    buffers = {buffer["id"]: buffer for buffer in json.loads(plan.read_text())["buffers"]}
    for output in buffers.values():
        for name, distance in output.get("may_overlap", {}).items():
            start = buffers[name]["offset"]
            if distance >= 32 and 0 < start - output["offset"] < output["size"]:
                offset = start - distance // 32 * 16
                struct.pack_into("<i", new, header + 4 * int(output["id"]), offset)
    return model.replace(old, new, 1) if new != old else None


def compare(model: Path, arguments: argparse.Namespace, directory: Path) -> Verdict:
    before = run_apart(model, arguments.runs, arguments.arena_size)
    if before is None:
        return Verdict(None, "the original does not run in this runtime")
    rewritten, plan = directory / "rewritten.tflite", directory / "plan.json"
    command = [arguments.tensorheap, "plan", str(model), "--json", "--word-size=64",
               "--kernels=reference", "--rewrite-subgraphs", f"--output={rewritten}", f"--output={plan}"]
    command += ["--overlap", "--unguarded"] * arguments.overlap + ["--split"] * arguments.split
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        return Verdict(None if result.returncode == 2 else False, result.stderr.strip())
    report = json.loads(result.stdout)
    reserved = report["runtime"]["tensor_arena_size"]
    estimate = reserved - report["runtime"]["loading"]
    after = run_apart(rewritten, arguments.runs, reserved)
    if after is None:
        return Verdict(False, f"the rewritten model does not run in {reserved} bytes")

    same = before.digests == after.digests
    # A model whose split or overlaps are undone may grow back.
    has_grown = after.head > before.head or after.total > before.total
    passed = (same and (not has_grown or report["runtime"]["restored"])
              and after.total <= estimate <= after.total * 1.1 + 1024)
    text = (f"head {before.head} -> {after.head}, total {before.total} -> {after.total}, "
            f"estimate {estimate - after.total:+}, runs in {reserved}, "
            f"outputs {'identical' if same else 'DIFFER'} ({len(set(before.digests))} distinct)")

    control = with_halved_distances(rewritten.read_bytes(), plan)
    if control is None:
        return Verdict(passed, text)
    rewritten.write_bytes(control)
    check = subprocess.run([arguments.tensorheap, "check", str(rewritten)],
                           capture_output=True, check=False)
    broken = run_apart(rewritten, arguments.runs, arguments.arena_size)
    differs = broken is not None and broken.digests != before.digests
    text += (f", control {'differs' if differs else 'is the same'}"
             f" and is {'rejected' if check.returncode == 1 else 'ACCEPTED'}")
    return Verdict(passed and check.returncode == 1, text, differs)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    parser.add_argument("--tensorheap", default="tensorheap", help="the command to check")
    parser.add_argument("--split", action="store_true", help="plan with --split")
    parser.add_argument("--overlap", action="store_true", help="plan with --overlap --unguarded")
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
            verdicts.append(compare(model, arguments, Path(directory)))
        label = {True: "ok", False: "FAILED", None: "skipped"}[verdicts[-1].passed]
        print(f"{label:8}{model.name}: {verdicts[-1].text}", flush=True)
    controls = [verdict.control_differs for verdict in verdicts]
    if False in controls and True not in controls:
        print("FAILED  no control gave other outputs, so these models prove nothing about overlaps")
        return 1
    results = [verdict.passed for verdict in verdicts]
    return int(False in results or True not in results)


if __name__ == "__main__":
    sys.exit(main())
