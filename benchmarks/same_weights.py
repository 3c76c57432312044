"""Check that a change leaves training as it was, bit for bit.

Run it with --save before the change and with --against after it, on one machine. Each shipped
config takes a few seeded steps on its synthetic sample. With --data, the recommended configs also
start from their published weights on real sets, which brings in freezing, folding and probes.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from lightning_plants.configs import shipped

Settings = dict[str, dict[str, Any]]

_SHORT = {"max_epochs": 2, "limit_train_batches": 3, "limit_val_batches": 2, "logger": False}
_REAL: dict[str, tuple[str, Settings]] = {
    "detect": ("pear640", {}),
    "classify": ("flower_photos", {"data": {"image_size": 64}}),
    "segment": ("maize_kernels", {"data": {"image_size": 128}}),
    "semantic": ("maize_kernels", {"data": {"image_size": 128}}),
}
_FROM_PYTHON = "import json, sys, lightning_plants as lp; lp.fit(**json.loads(sys.argv[1]))"


def weights_digest(config: str, settings: Settings, from_python: bool) -> str:
    """Train in a fresh process, and hash the saved model and the last step's weights."""
    with tempfile.TemporaryDirectory() as scratch:
        run, settings = Path(scratch, "run"), settings | {"trainer": _SHORT}
        command = ["-m", "lightning_plants", "fit", "-c", config, f"--out={run}"]
        for section, values in settings.items():
            command += [f"--{section}.{name}={value}" for name, value in values.items()]
        if from_python:
            arguments = {"config": config, "out": str(run), **settings}
            command = ["-c", _FROM_PYTHON, json.dumps(arguments)]
        env = os.environ | {"OMP_NUM_THREADS": "1"}
        subprocess.run([sys.executable, *command], env=env, check=True, stdout=subprocess.DEVNULL)
        tensors = load_file(run / "model.safetensors")
        tensors |= torch.load(run / "checkpoints/last.ckpt")["state_dict"]
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].contiguous().numpy().tobytes())
    return digest.hexdigest()[:16]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", type=Path, metavar="FILE", help="write the digests")
    parser.add_argument("--against", type=Path, metavar="FILE", help="compare with these digests")
    parser.add_argument("--data", type=Path, metavar="DIR", help="the folder of the real sets")
    parser.add_argument("--python", action="store_true", help="call lp.fit, not the command")
    args = parser.parse_args()
    jobs: dict[str, tuple[str, Settings]] = {
        config: (config, {"data": {"sample_scenes": 64}}) for config in shipped()
    }
    for config, (folder, settings) in _REAL.items() if args.data else ():
        data = {"root": str(args.data / folder), **settings.get("data", {})}
        jobs[f"{config} on {folder}"] = config, {"data": data}
    expected = json.loads(args.against.read_text()) if args.against else {}
    digests = {}
    for title, job in jobs.items():
        digests[title] = digest = weights_digest(*job, args.python)
        verdict = (
            "" if title not in expected else "same" if expected[title] == digest else "DIFFERS"
        )
        print(f"{title:28}{digest}  {verdict}", flush=True)
    if args.save:
        args.save.write_text(json.dumps(digests, indent=1))
    return int(any(digests.get(title, digest) != digest for title, digest in expected.items()))


if __name__ == "__main__":
    sys.exit(main())
