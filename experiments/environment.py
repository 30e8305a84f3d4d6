"""The versions and hardware that a result was measured with."""

import hashlib
import json
import platform
import re
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import jax
import psutil

from experiments.store import ROOT, Record

PACKAGES = ("jelm", "jax", "optax", "numpy", "scipy", "scikit-learn", "catboost", "hpelm")


def describe() -> Record:
    facts = {
        "commit": _commit(),
        "python": platform.python_version(),
        "packages": _versions(),
        "system": f"{platform.system()} {platform.machine()}",
        "processor": _processor(),
        "cores": psutil.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
        "jax_backend": jax.default_backend(),
    }
    return {"id": hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:8], **facts}


def _versions() -> dict[str, str]:
    versions = {}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def _commit() -> str:
    command = ["git", "rev-parse", "--short", "HEAD"]
    try:
        return subprocess.check_output(
            command, cwd=ROOT, text=True, stderr=subprocess.DEVNULL
        ).strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def _processor() -> str:
    with suppress(OSError):
        if match := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return match[1]
    return platform.processor() or "unknown processor"
