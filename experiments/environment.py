"""The versions and hardware that a result was measured with."""

import hashlib
import json
import os
import platform
import re
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import jax
import joblib
import psutil

from experiments.store import ROOT, Record

PACKAGES = (
    *("jax", "optax", "numpy", "scipy", "scikit-learn"),
    *("catboost", "lightgbm", "hpelm", "interpret-core"),
)


def describe() -> Record:
    facts = {
        "commit": _commit(),
        "python": platform.python_version(),
        "packages": _versions(),
        "system": f"{platform.system()} {platform.machine()}",
        "processor": _processor(),
        "cores": joblib.cpu_count(),
        "blas_threads": os.environ.get("OMP_NUM_THREADS"),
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
    """The last commit that changed jelm itself, with a plus if it has been edited since."""
    try:
        commit = _git("log", "-1", "--format=%h", "--", "jelm")
        return commit + ("+" if _git("status", "--porcelain", "--", "jelm") else "")
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def _git(*arguments: str) -> str:
    command = ["git", *arguments]
    return subprocess.check_output(command, cwd=ROOT, text=True, stderr=subprocess.DEVNULL).strip()


def _processor() -> str:
    with suppress(OSError):
        if match := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return match[1]
    return platform.processor() or "unknown processor"
