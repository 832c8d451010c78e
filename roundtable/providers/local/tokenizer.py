"""Converts a Hugging Face model's tokenizer and chat template to GGUF metadata."""

from pathlib import Path

import gguf

from roundtable.providers.local.model_files import Json, Unconvertible, read_json

_LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_GPT2_WORDS = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
# llama.cpp has its word splitters built in. These are its names for them, with the steps each stands for.
_PRE_TOKENIZERS: dict[str, list[Json]] = {
    "gpt-2": [_GPT2_WORDS],
    "smollm": [{"type": "Digits", "individual_digits": True}, _GPT2_WORDS],
    "llama-bpe": [
        {"type": "Split", "pattern": {"Regex": _LLAMA3_WORDS}, "behavior": "Isolated", "invert": False},
        _GPT2_WORDS | {"use_regex": False},
    ],
}


def describe_tokenizer(folder: Path, config: Json, writer: gguf.GGUFWriter) -> None:
    """Write the tokenizer in `folder` to `writer`, or raise `Unconvertible` if it is of an unknown kind."""
    tokenizer = read_json(folder / "tokenizer.json")
    settings = read_json(folder / "tokenizer_config.json")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_pre_tokenizer_name(tokenizer))
    tokens, types = _vocabulary(tokenizer, config["vocab_size"])
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])

    def special_token(role: str) -> int | None:
        token = settings.get(f"{role}_token")
        text = token["content"] if isinstance(token, dict) else token
        token_id = tokens.index(text) if text in tokens else config.get(f"{role}_token_id")
        return token_id[0] if isinstance(token_id, list) else token_id

    if (eos := special_token("eos")) is None:
        raise Unconvertible("it names no end-of-sequence token")
    writer.add_eos_token_id(eos)
    if (bos := special_token("bos")) is not None:
        writer.add_bos_token_id(bos)
    # As in transformers, a chat starts with this token only if the template writes it.
    writer.add_add_bos_token(False)
    writer.add_chat_template(_chat_template(folder, settings))


def _pre_tokenizer_name(tokenizer: Json) -> str:
    model = tokenizer["model"]
    if model.get("type") == "BPE" and not model.get("byte_fallback") and not tokenizer.get("normalizer"):
        splitter = tokenizer.get("pre_tokenizer") or {}
        steps = splitter.get("pretokenizers", [splitter])
        for name, expected in _PRE_TOKENIZERS.items():
            if len(steps) == len(expected) and all(
                wanted.items() <= step.items() for wanted, step in zip(expected, steps, strict=True)
            ):
                return name
    raise Unconvertible("its tokenizer is not the byte-level BPE of GPT-2, SmolLM or Llama 3")


def _vocabulary(tokenizer: Json, size: int) -> tuple[list[str], list[gguf.TokenType]]:
    entries = {index: (text, gguf.TokenType.NORMAL) for text, index in tokenizer["model"]["vocab"].items()}
    for token in tokenizer.get("added_tokens", []):
        kind = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        entries[token["id"]] = (token["content"], kind)
    if max(entries) >= size:
        raise Unconvertible(f"its tokenizer has {max(entries) + 1} tokens, but its embeddings only {size}")
    # Embeddings are often padded to a round number of rows.
    padded = [entries.get(index, (f"[PAD{index}]", gguf.TokenType.UNUSED)) for index in range(size)]
    return [text for text, _ in padded], [kind for _, kind in padded]


def _chat_template(folder: Path, settings: Json) -> str:
    file = folder / "chat_template.jinja"
    template = file.read_text(encoding="utf-8") if file.is_file() else settings.get("chat_template")
    if isinstance(template, list):
        template = {named["name"]: named["template"] for named in template}.get("default")
    if not template:
        raise Unconvertible("it has no chat template, so it is probably not an instruction-tuned model")
    return str(template)
