"""Find the GGUF file for a model, downloading and converting it the first time."""

import fcntl
import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from roundtable.core.errors import ConfigError
from roundtable.core.files import sync

Say = Callable[[str], None]

_LIBRARIES = ("gguf", "huggingface_hub", "numpy", "xllamacpp")
_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?::(?P<choice>.+))?", re.ASCII)
_SHARD = re.compile(r"-(?P<number>\d{5})-of-(?P<count>\d{5})\.gguf$")
_NOT_A_MODEL = re.compile(r"mmproj|imatrix\.gguf$", re.IGNORECASE)
# The usual compromise between size and quality comes first, then ever larger files.
_PREFERRED_QUANTS = ("Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q6_K", "Q8_0", "F16", "BF16", "F32")
_DESCRIPTION_FILES = (
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "model.safetensors.index.json",
)


def gguf_for(model: str, say: Say) -> Path:
    """Resolve an absolute path, `owner/name` or `owner/name:FILE-or-quant` to a GGUF file.

    `say` gets one line before each download or conversion. Every failure is a `ConfigError`.
    """
    if missing := [library for library in _LIBRARIES if find_spec(library) is None]:
        raise ConfigError(
            f"Local models need the `local` extra (missing: {', '.join(missing)}). "
            'In a clone of Roundtable, run `pipx install --force ".[local]"` or `pip install ".[local]"`.'
        )
    try:
        if name := _HUB_NAME.fullmatch(model):
            return _from_hub(name["repository"], name["choice"], say)
        return _from_disk(model, say)
    except OSError as error:
        raise ConfigError(f"Cannot read the model {model}: {error}. Check its path and mode.") from error


def _from_disk(model: str, say: Say) -> Path:
    path = Path(model)
    if not (path.is_absolute() and path.exists()):
        raise ConfigError(
            f"The model {model!r} does not exist. Give a GGUF file, a model folder or a Hugging Face name "
            "such as HuggingFaceTB/SmolLM2-360M-Instruct."
        )
    if not path.is_dir():
        return _checked_gguf(path)

    files = sorted(file for file in path.iterdir() if file.is_file())
    if ggufs := _gguf_models([file.name for file in files]):
        return _checked_gguf(path / _choose(ggufs, None, model, "Give the path of one"))
    sources = [file for file in files if file.name in _DESCRIPTION_FILES or file.suffix == ".safetensors"]
    if not any(file.suffix == ".safetensors" for file in sources):
        raise ConfigError(f"{model} holds no GGUF or safetensors file. Give a folder that does.")
    return _cached(model, _fingerprint(sources), lambda scratch: [_convert(model, path, scratch, say)])


def _checked_gguf(file: Path) -> Path:
    if file.is_file():
        with file.open("rb") as stream:
            if stream.read(4) == b"GGUF":
                return file
    raise ConfigError(
        f"{file} is not a GGUF file. Give a complete GGUF file, or the folder of a safetensors model."
    )


def _fingerprint(files: list[Path]) -> str:
    # ctime catches a replacement that kept the size and mtime, as `cp -p` can.
    stats = {file.name: file.stat() for file in files}
    return _digest(repr([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats.items()]))


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


# Choosing among GGUF files


def _gguf_models(files: list[str]) -> list[str]:
    """Return the files that llama.cpp can load. A split model is represented by its first shard."""
    ggufs = [file for file in files if file.lower().endswith(".gguf") and not _NOT_A_MODEL.search(file)]
    return [file for file in ggufs if file == _shards(file)[0]]


def _shards(file: str) -> list[str]:
    if not (shard := _SHARD.search(file)):
        return [file]
    stem, count = file[: shard.start()], int(shard["count"])
    return [f"{stem}-{number:05}-of-{count:05}.gguf" for number in range(1, count + 1)] or [file]


def _choose(files: list[str], choice: str | None, place: str, how_to_choose: str) -> str:
    """Return the one file that `choice` names or, with no choice, the one with the preferred quantization."""

    def named(wanted: str) -> list[str]:
        # Whole words only: F16 is not BF16, and Q4_K is not Q4_K_M.
        word = re.compile(rf"(?<![a-z0-9]){re.escape(wanted)}(?!\w)", re.IGNORECASE)
        return [wanted] if wanted in files else [file for file in files if word.search(file)]

    matches = named(choice) if choice else next(filter(None, map(named, _PREFERRED_QUANTS)), files)
    if len(matches) == 1:
        return matches[0]
    problem = "several GGUF files that fit" if matches else f"no GGUF file that matches {choice!r}"
    raise ConfigError(f"{place} has {problem}. {how_to_choose} of: {', '.join(matches or files)}.")


# The hub


def _from_hub(repository: str, choice: str | None, say: Say) -> Path:
    def fetch(scratch: Path) -> list[Path]:
        from huggingface_hub import list_repo_files

        with _explaining_hub_errors(repository):
            files = list_repo_files(repository)
        if ggufs := _gguf_models(files):
            chosen = _choose(ggufs, choice, repository, f"Write {repository}:FILE with one")
            say(f"Downloading {chosen} from {repository}")
            return [_checked_gguf(file) for file in _download(repository, _shards(chosen), scratch)]
        if choice:
            raise ConfigError(f"{repository} has no GGUF files to choose from. Drop ':{choice}'.")
        if not any(file.endswith(".safetensors") for file in files):
            raise ConfigError(f"{repository} has no GGUF or safetensors file. Name a repository that does.")
        say(f"Downloading {repository}")
        _download_safetensors(repository, files, scratch)
        return [_convert(repository, scratch, scratch, say)]

    # A hub model is fetched once and never checked again, so later runs need no network.
    return _cached(f"{repository}:{choice}" if choice else repository, "hub", fetch)


def _download_safetensors(repository: str, files: list[str], folder: Path) -> None:
    from roundtable.providers.local.convert import check_convertible, weight_files

    _download(repository, [file for file in _DESCRIPTION_FILES if file in files], folder)
    with _explaining_refusal(repository):
        check_convertible(folder)
        weights = weight_files(folder)
    _download(repository, [file for file in weights if file in files], folder)


def _download(repository: str, files: list[str], folder: Path) -> list[Path]:
    from huggingface_hub import hf_hub_download

    with _explaining_hub_errors(repository):
        return [Path(hf_hub_download(repository, file, local_dir=folder)) for file in files]


@contextmanager
def _explaining_hub_errors(repository: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the client lets through the errors of whichever transport it uses
        if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
            raise  # a disk error, which `_cached` reports
        if getattr(getattr(error, "response", None), "status_code", None) in (401, 403, 404):
            raise ConfigError(
                f"huggingface.co has no model {repository} that you may download. Check the name; for a "
                "gated or private model, get access on its page and run `hf auth login`."
            ) from error
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ConfigError(
            f"Cannot download {repository} from huggingface.co ({reason}). Check the name and the network, "
            "or give the path of a local copy."
        ) from error


# Conversion


def _convert(model: str, folder: Path, scratch: Path, say: Say) -> Path:
    from roundtable.providers.local.convert import convert

    say(f"Converting {model} to GGUF")
    target = scratch / "model-Q8_0.gguf"
    with _explaining_refusal(model):
        convert(folder, target)
    return target


@contextmanager
def _explaining_refusal(model: str) -> Iterator[None]:
    from roundtable.providers.local.model_files import Unconvertible

    try:
        yield
    except Unconvertible as error:
        raise ConfigError(
            f"Cannot convert {model}: {error}. Use a GGUF build of the model, often published as NAME-GGUF."
        ) from error


# The cache


def _cached(model: str, version: str, build: Callable[[Path], list[Path]]) -> Path:
    """Return the first of the files that `build` makes in a scratch folder, building once for each version.

    A new version replaces the old one at the same path, so the path stays valid for a run that is under way.
    """
    readable_name = re.sub(r"[^\w.-]", "-", Path(model).name, flags=re.ASCII)[:80]
    entry = _cache_folder() / f"{readable_name}-{_digest(model)}"
    if ready := _lookup(entry, version):
        return ready
    try:
        with _locked(entry):
            return _lookup(entry, version) or _store(entry, version, build)
    except OSError as error:
        raise ConfigError(
            f"Cannot store {model} in {entry.parent}: {error}. If the disk is full or read-only, free some "
            "space or point XDG_CACHE_HOME elsewhere."
        ) from error


def _cache_folder() -> Path:
    configured = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (configured if configured.is_absolute() else Path.home() / ".cache") / "roundtable" / "models"


@contextmanager
def _locked(entry: Path) -> Iterator[None]:
    entry.mkdir(parents=True, exist_ok=True)
    with (entry / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _lookup(entry: Path, version: str) -> Path | None:
    """Return the cached model's file if its manifest has this version and every file is complete."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        manifest = json.loads((entry / "manifest.json").read_bytes())
        sizes = {entry / name: size for name, size in manifest["files"]}
        if manifest["version"] == version and all(file.stat().st_size == sizes[file] for file in sizes):
            return next(iter(sizes), None)
    return None


def _store(entry: Path, version: str, build: Callable[[Path], list[Path]]) -> Path:
    scratch = entry / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)  # left by a process that was killed
    scratch.mkdir()
    try:
        files = build(scratch)
        sizes = [(file.name, file.stat().st_size) for file in files]
        manifest = scratch / "manifest.json"
        manifest.write_text(json.dumps({"version": version, "files": sizes}))
        for file in (*files, manifest):  # the manifest last, since it marks the entry as complete
            sync(file)
            file.replace(entry / file.name)
        return entry / files[0].name
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
