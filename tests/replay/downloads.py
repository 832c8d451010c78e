"""Downloads published releases with the machine's own pip, npm and apt, and unpacks them."""

import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

DEBIAN_SUITES = ("bullseye", "bookworm", "trixie")
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def release(language, name, version, cache):
    """Return the folder that holds a release's source. It is downloaded only if `cache` lacks it."""
    folder = cache / f"{name.replace('/', '-')}-{version}"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            shutil.move(_SOURCES[language](name, version, Path(scratch)), folder)
    return folder


def _run(*words, cwd):
    done = subprocess.run(words, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def _unpacked(scratch):
    [file] = scratch.iterdir()
    with tarfile.open(file) as archive:
        archive.extractall(scratch / "unpacked", filter="data")
    [top] = (scratch / "unpacked").iterdir()
    return top


def _from_pypi(name, version, scratch):
    pip = (sys.executable, "-m", "pip")
    _run(*pip, "download", "--no-deps", "--no-binary", name, f"{name}=={version}", cwd=scratch)
    return _unpacked(scratch)


def _from_npm(name, version, scratch):
    _run("npm", "pack", f"{name}@{version}", cwd=scratch)
    return _unpacked(scratch)


def _apt(folder):
    """Return an apt-get that knows several Debian releases, and keeps its lists apart from the machine's."""
    places = {
        "Etc::SourceList": "sources.list",
        "Etc::SourceParts": "parts",
        "State::Lists": "lists",
        "Cache::pkgcache": "pkgcache.bin",
    }
    apt = ["apt-get", *(f"-oDir::{key}={folder / name}" for key, name in places.items())]
    if not (folder / "pkgcache.bin").exists():
        for name in ("parts", "lists/partial"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        mirror = _run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian", cwd=folder)
        lines = (f"deb [signed-by={KEYRING}] {mirror.split()[0]} {suite} main\n" for suite in DEBIAN_SUITES)
        (folder / "sources.list").write_text("".join(lines))
        _run(*apt, "update", cwd=folder)
    return apt


def _from_debian(package, version, scratch):
    _run(*_apt(scratch.parent / "apt"), "download", f"{package}={version}", cwd=scratch)
    _run("dpkg-deb", "--extract", *scratch.glob("*.deb"), scratch, cwd=scratch)
    return scratch / "usr/share"


def _go_module(name, version, scratch):
    package = f"golang-github-{name.replace('/', '-')}-dev"
    return _from_debian(package, version, scratch) / "gocode/src/github.com" / name


def _crate(name, version, scratch):
    [crate] = (_from_debian(f"librust-{name}-dev", version, scratch) / "cargo/registry").iterdir()
    return crate


_SOURCES = {"python": _from_pypi, "javascript": _from_npm, "go": _go_module, "rust": _crate}
