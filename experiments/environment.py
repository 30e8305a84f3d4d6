"""The versions and hardware that a result was measured with."""

import hashlib
import json
import os
import platform
import re
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import jax
import joblib
import psutil

from experiments.errors import StudyError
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


def machine(environment: Record) -> str:
    """The part of an environment that two times must share if one is divided by the other."""
    threads = environment.get("blas_threads")
    return (
        f"{environment['processor']}, {environment['cores']} cores, {environment['memory_gb']} GB, "
        f"{environment['system']}, JAX on {environment['jax_backend'].upper()}"
        f"{f', OMP_NUM_THREADS={threads}' if threads else ''}"
    )


def require_one(what: str, values: Iterable[str], figure: str) -> str:
    """The one commit or machine (`what`) that the records behind `figure` share."""
    first, *others = sorted(set(values))
    if others:
        raise StudyError(
            f"{figure} would mix results of more than one {what}: {'; '.join([first, *others])}. "
            "Measure them again together, with --fresh."
        )
    return first


def _versions() -> dict[str, str]:
    versions = {}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def _commit() -> str:
    """The last commit that changed jelm itself. After an edit, a hash of the source is added."""
    try:
        commit = _git("log", "-1", "--format=%h", "--", "jelm")
        if not _git("status", "--porcelain", "--", "jelm"):
            return commit
    except (OSError, subprocess.CalledProcessError):
        commit = "unknown"
    source = b"".join(file.read_bytes() for file in sorted((ROOT / "jelm").rglob("*.py")))
    return f"{commit}+{hashlib.sha256(source).hexdigest()[:4]}"


def _git(*arguments: str) -> str:
    command = ["git", *arguments]
    return subprocess.check_output(command, cwd=ROOT, text=True, stderr=subprocess.DEVNULL).strip()


def _processor() -> str:
    with suppress(OSError):
        if match := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return match[1]
    return platform.processor() or "unknown processor"
