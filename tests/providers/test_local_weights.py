"""Finding, converting and caching weights, on a tiny made-up model and a made-up hub."""

import errno
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from roundtable.core.errors import ConfigError
from roundtable.providers.local.weights import gguf_for

gguf = pytest.importorskip("gguf")
huggingface_hub = pytest.importorskip("huggingface_hub")
np = pytest.importorskip("numpy")
pytest.importorskip("xllamacpp")

TOKENS = [*gguf.vocab.bytes_to_unicode().values(), "hi"]
END = len(TOKENS)
TEMPLATE = "{% for message in messages %}{{ message.content }}<|end|>{% endfor %}"
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "vocab_size": 264,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "tie_word_embeddings": True,
}
TOKENIZER = {
    "added_tokens": [{"id": END, "content": "<|end|>", "special": True}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True},
    "model": {"type": "BPE", "vocab": {text: i for i, text in enumerate(TOKENS)}, "merges": [["h", "i"]]},
}
SHAPES = {
    "model.embed_tokens.weight": (264, 32),
    "model.norm.weight": (32,),
    "model.layers.0.input_layernorm.weight": (32,),
    "model.layers.0.self_attn.q_proj.weight": (32, 32),
    "model.layers.0.self_attn.k_proj.weight": (16, 32),
    "model.layers.0.self_attn.v_proj.weight": (16, 32),
    "model.layers.0.self_attn.o_proj.weight": (32, 32),
    "model.layers.0.post_attention_layernorm.weight": (32,),
    "model.layers.0.mlp.gate_proj.weight": (48, 32),
    "model.layers.0.mlp.up_proj.weight": (48, 32),
    "model.layers.0.mlp.down_proj.weight": (32, 48),
}


def random_weights(seed=0, shapes=SHAPES):
    random = np.random.default_rng(seed)
    return {name: random.uniform(-1, 1, shape).astype(np.float32) for name, shape in shapes.items()}


def write_safetensors(file, weights, dtype):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, values in weights.items():
        if dtype == "BF16":
            raw = values.view("<u2")[..., 1::2].tobytes()
        else:
            raw = values.astype({"F16": "<f2", "F32": "<f4", "I8": "i1"}[dtype]).tobytes()
        offsets = [len(data), len(data) + len(raw)]
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": offsets}
        data += raw
    encoded = json.dumps(header).encode()
    file.write_bytes(len(encoded).to_bytes(8, "little") + encoded + data)


def write_model(folder, *, weights=None, dtype="F32", config=(), tokenizer=(), template=TEMPLATE):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(CONFIG | dict(config)))
    (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER | dict(tokenizer)))
    settings = {"eos_token": "<|end|>", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    write_safetensors(folder / "model.safetensors", weights or random_weights(), dtype)
    return folder


def resolve(model):
    return gguf_for(str(model), lambda line: None)


def tensors_of(file):
    return {t.name: gguf.dequantize(t.data, t.tensor_type) for t in gguf.GGUFReader(file).tensors}


def run_python(tmp_path, *arguments, stdin=""):
    environment = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    command = [sys.executable, "-P", *arguments]
    return subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True, timeout=120)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "roundtable" / "models"


@pytest.fixture
def folder(tmp_path):
    return write_model(tmp_path / "tiny")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves the files in `hub.folder` under any name, or raises `hub.error`."""
    hub = SimpleNamespace(folder=tmp_path / "hub", downloads=[], error=None)
    hub.folder.mkdir()

    def list_files(repository):
        if hub.error:
            raise hub.error
        return sorted(file.name for file in hub.folder.iterdir())

    def download(repository, file, local_dir):
        hub.downloads.append(file)
        return shutil.copy(hub.folder / file, local_dir)

    monkeypatch.setattr(huggingface_hub, "list_repo_files", list_files)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return hub


# Paths


def test_a_gguf_file_is_used_in_place_as_is_its_folder(tmp_path):
    for name in ("model.gguf", "mmproj-F16.gguf"):
        (tmp_path / name).write_bytes(b"GGUF")
    assert resolve(tmp_path / "model.gguf") == resolve(tmp_path) == tmp_path / "model.gguf"


def test_another_kind_of_file_is_refused(folder):
    with pytest.raises(ConfigError, match="not a GGUF file"):
        resolve(folder / "model.safetensors")


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="no GGUF or safetensors"):
        resolve(tmp_path)


@pytest.mark.parametrize("model", ["", "smol", "a/b/c", "../up", "owner/name:", "/no/such.gguf", "/nul\0"])
def test_what_is_neither_a_path_nor_a_hub_name_is_refused(model):
    with pytest.raises(ConfigError, match="does not exist"):
        resolve(model)


def test_without_the_extra_the_module_imports_and_says_how_to_install(tmp_path):
    script = """
import sys
sys.modules.update(dict.fromkeys(["gguf", "huggingface_hub", "numpy", "xllamacpp"]))
from roundtable.providers.local.weights import gguf_for
gguf_for("owner/name", print)
"""
    last_line = run_python(tmp_path, "-c", script).stderr.splitlines()[-1]
    assert "ConfigError" in last_line
    assert 'pip install ".[local]"' in last_line


# Conversion


@pytest.mark.parametrize("dtype", ["BF16", "F16", "F32"])
def test_weights_survive_conversion(folder, dtype):
    weights = random_weights()
    converted = tensors_of(resolve(write_model(folder, dtype=dtype)))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 1)

    assert len(converted) == len(weights)
    for name, values in weights.items():
        if "q_proj" in name or "k_proj" in name:
            values = values[[head + i for head in range(0, len(values), 8) for i in (0, 4, 1, 5, 2, 6, 3, 7)]]
        np.testing.assert_allclose(converted[names.get_name(name, [".weight"])], values, atol=0.01)


def test_the_tokenizer_and_chat_template_survive_conversion(folder):
    (folder / "chat_template.jinja").write_text("newer " + TEMPLATE)
    fields = {name: field.contents() for name, field in gguf.GGUFReader(resolve(folder)).fields.items()}

    assert fields["tokenizer.ggml.tokens"][: END + 2] == [*TOKENS, "<|end|>", f"[PAD{END + 1}]"]
    assert fields["tokenizer.ggml.merges"] == ["h i"]
    assert fields["tokenizer.ggml.eos_token_id"] == END
    assert fields["tokenizer.chat_template"] == "newer " + TEMPLATE


def test_shards_convert_like_one_file(folder):
    whole = resolve(folder).read_bytes()
    (folder / "model.safetensors").unlink()
    weights = random_weights()
    weight_map = {name: f"part-{i % 2}.safetensors" for i, name in enumerate(weights)}
    for file in set(weight_map.values()):
        write_safetensors(folder / file, {n: weights[n] for n in weights if weight_map[n] == file}, "F32")
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))

    assert resolve(folder).read_bytes() == whole


def test_untied_embeddings_keep_their_own_output_layer(folder):
    weights = random_weights(shapes=SHAPES | {"lm_head.weight": (264, 32)})
    converted = resolve(write_model(folder, weights=weights, config={"tie_word_embeddings": False}))
    np.testing.assert_allclose(tensors_of(converted)["output.weight"], weights["lm_head.weight"], atol=0.01)


def test_llama3_rope_scaling_slows_only_the_low_frequencies(folder):
    scaling = {
        "rope_type": "llama3",
        "factor": 8,
        "low_freq_factor": 1,
        "high_freq_factor": 4,
        "original_max_position_embeddings": 1024,
    }
    converted = resolve(write_model(folder, config={"rope_scaling": scaling}))
    np.testing.assert_allclose(tensors_of(converted)["rope_freqs.weight"], [1, 1, 3.2396, 8], rtol=1e-4)


def test_llama_cpp_runs_the_converted_model(folder, tmp_path):
    request = {
        "model_path": str(resolve(folder)),
        "prompt": "hi",
        "schema": {"const": "ok"},
        "temperature": 0,
        "max_tokens": 200,
        "context_tokens": 256,
    }
    worker = run_python(tmp_path, "-m", "roundtable.providers.local.worker", stdin=json.dumps(request))
    assert worker.returncode == 0, worker.stdout + worker.stderr
    *deltas, end = map(json.loads, worker.stdout.splitlines())
    assert json.loads("".join(delta["text"] for delta in deltas)) == "ok"
    assert end["usage"]["input"] == len(["hi", "<|end|>"])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"config": {"model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"]}}, "Qwen2ForCausalLM"),
        ({"config": {"hidden_act": "gelu"}}, "hidden_act"),
        ({"config": {"quantization_config": {"bits": 4}}}, "quantization_config"),
        ({"config": {"rope_scaling": {"type": "yarn"}}}, "yarn"),
        ({"config": {"tie_word_embeddings": False}}, "lack lm_head"),
        ({"config": {"intermediate_size": 64}}, "config.json implies"),
        ({"config": {"num_attention_heads": 0}}, "malformed"),
        ({"config": {"vocab_size": 100}}, "embeddings only 100"),
        ({"tokenizer": {"pre_tokenizer": {"type": "Metaspace"}}}, "byte-level BPE"),
        ({"tokenizer": {"normalizer": {"type": "NFC"}}}, "byte-level BPE"),
        ({"template": None}, "no chat template"),
        ({"dtype": "I8"}, "is I8"),
        ({"weights": random_weights(shapes=SHAPES | {"extra.bias": (32,)})}, "extra.bias"),
        ({"weights": random_weights() | {"model.norm.weight": np.full(32, np.nan)}}, "finite"),
    ],
)
def test_what_would_convert_wrongly_is_refused(folder, cache, change, reason):
    with pytest.raises(ConfigError, match=f"{reason}.*Use a GGUF build"):
        resolve(write_model(folder, **change))
    assert not list(cache.rglob("*.gguf"))


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
@pytest.mark.parametrize("kept", [slice(0), slice(20), slice(-1)])
def test_a_truncated_file_is_named(folder, name, kept):
    (folder / name).write_bytes((folder / name).read_bytes()[kept])
    with pytest.raises(ConfigError, match=name):
        resolve(folder)


# The cache


def test_processes_that_ask_at_once_share_one_conversion(folder, tmp_path):
    script = "import sys, roundtable.providers.local.weights as w; print(w.gguf_for(sys.argv[1], print))"
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: run_python(tmp_path, "-c", script, folder), range(3)))
    lines = sorted(line for run in runs for line in run.stdout.splitlines())
    assert lines == [str(resolve(folder))] * 3 + [f"Converting {folder} to GGUF"]


def test_a_changed_folder_is_converted_again_even_with_the_same_size_and_mtime(folder):
    first = resolve(folder)
    before, stat = first.read_bytes(), (folder / "model.safetensors").stat()
    write_safetensors(folder / "model.safetensors", random_weights(seed=1), "F32")
    os.utime(folder / "model.safetensors", ns=(stat.st_atime_ns, stat.st_mtime_ns))

    assert resolve(folder) == first
    assert first.read_bytes() != before


@pytest.mark.parametrize("name", ["model-Q8_0.gguf", "manifest.json"])
def test_a_damaged_cache_entry_is_rebuilt(folder, name):
    converted = resolve(folder)
    intact = converted.read_bytes()
    converted.with_name(name).write_bytes(b"GGUF")
    assert resolve(folder).read_bytes() == intact


def test_a_full_disk_is_explained_and_leaves_nothing_behind(folder, cache, monkeypatch):
    def fail(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(gguf.GGUFWriter, "write_tensor_data", fail)
    with pytest.raises(ConfigError, match=r"No space left.*XDG_CACHE_HOME"):
        resolve(folder)
    assert [path.name for path in cache.glob("*/*")] == ["lock"]


# The hub


def test_a_hub_model_is_fetched_once_and_then_needs_no_network(hub):
    write_model(hub.folder)
    for spare in ("pytorch_model.bin", "consolidated.safetensors"):
        (hub.folder / spare).touch()
    said = []
    converted = gguf_for("owner/name", said.append)
    hub.error = ConnectionError("offline")

    assert gguf_for("owner/name", said.append) == converted
    assert said == ["Downloading owner/name", "Converting owner/name to GGUF"]
    assert hub.downloads == ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]


def test_an_unsupported_hub_model_is_refused_before_its_weights_are_downloaded(hub):
    write_model(hub.folder, config={"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"]})
    with pytest.raises(ConfigError, match="GPT2LMHeadModel"):
        resolve("owner/name")
    assert "model.safetensors" not in hub.downloads


SPLIT = ["m-Q8_0-00001-of-00002.gguf", "m-Q8_0-00002-of-00002.gguf"]


@pytest.fixture
def gguf_hub(hub):
    for name in ("m-BF16.gguf", "m-F16.gguf", "mmproj-F16.gguf", "m-q4_k_m.gguf", *SPLIT):
        (hub.folder / name).write_bytes(b"GGUF")
    return hub


@pytest.mark.parametrize(
    ("suffix", "files"),
    [("", ["m-q4_k_m.gguf"]), (":f16", ["m-F16.gguf"]), (":m-BF16.gguf", ["m-BF16.gguf"]), (":Q8_0", SPLIT)],
)
def test_only_the_chosen_gguf_is_downloaded(gguf_hub, suffix, files):
    chosen = resolve(f"owner/name{suffix}")
    assert chosen.name == files[0]
    assert gguf_hub.downloads == sorted(file.name for file in chosen.parent.glob("*.gguf")) == files


@pytest.mark.parametrize(("choice", "problem"), [("Q4_K", "no GGUF file"), ("m", "several")])
def test_an_unclear_choice_lists_the_files(gguf_hub, choice, problem):
    with pytest.raises(ConfigError, match=f"{problem}.*m-F16.gguf, m-Q8_0"):
        resolve(f"owner/name:{choice}")


def test_no_network_is_explained(hub):
    hub.error = ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused")
    with pytest.raises(ConfigError, match=r"Connection refused.*network"):
        resolve("owner/name")


def test_an_unknown_name_is_explained(hub):
    hub.error = OSError("Repository Not Found")
    hub.error.response = SimpleNamespace(status_code=404)
    with pytest.raises(ConfigError, match=r"no model owner/name.*Check the name"):
        resolve("owner/name")
