"""Answers prompts with a Llama, a Mistral or a Qwen2. This script only downloads and tokenizes.

Other options go to the C++ program: --engine cpu|cuda, --weights f32|bf16|q8|q4, --threads, --new-tokens,
--temperature, --top-k, --top-p, --seed, --plan and --no-replay.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import transformers
from huggingface_hub import snapshot_download

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def folder_of(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model)
    patterns = ["*.json", "*.jinja", "merges.txt", "tokenizer.model", "model*.safetensors"]
    try:
        return Path(snapshot_download(model, allow_patterns=patterns))
    except (OSError, ValueError) as error:
        raise SystemExit(f"llama: {model} is no folder, and cannot be downloaded: {error}") from None


def stop_tokens(folder: Path) -> list[int]:
    has_own = (folder / "generation_config.json").exists()
    kind = transformers.GenerationConfig if has_own else transformers.AutoConfig
    ends = kind.from_pretrained(folder).eos_token_id
    return [ends] if isinstance(ends, int) else list(ends or [])


def encode(tokenizer: Any, prompt: str, is_raw: bool) -> list[int]:
    if is_raw or tokenizer.chat_template is None:
        return list(tokenizer.encode(prompt))
    messages = [{"role": "user", "content": prompt}]
    return list(tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"])


def answer(command: list[str], tokenizer: Any, prompts: list[list[int]], stops: list[int]) -> int:
    """Prints the first answer as it comes, and then the others. Gives the program's status."""
    answers: list[list[int]] = [[] for _ in prompts]
    streamer = transformers.TextStreamer(tokenizer, skip_special_tokens=True)
    with tempfile.TemporaryFile("w+") as lines, tempfile.TemporaryFile("w+") as notes:
        lines.writelines(" ".join(map(str, prompt)) + "\n" for prompt in prompts)
        lines.seek(0)
        command = [*command, *(f"--stop={token}" for token in stops)]
        with subprocess.Popen(command, stdin=lines, stdout=subprocess.PIPE, stderr=notes) as program:
            for line in program.stdout or ():
                number, token = map(int, line.split())
                answers[number].append(token)
                if number == 0:
                    streamer.put(np.array([token]))
        if answers[0]:
            streamer.end()
        for tokens in filter(None, answers[1:]):
            print("---", tokenizer.decode(tokens, skip_special_tokens=True), sep="\n", flush=True)
        notes.seek(0)
        sys.stderr.write(notes.read())
    return program.returncode


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev llama", description=__doc__, allow_abbrev=False)
    parser.add_argument("--program", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a folder, or a name on Hugging Face")
    parser.add_argument("--prompt", "-p", action="append", help="give several to decode them at once")
    parser.add_argument("--raw", action="store_true", help="continue the text, with no chat template")
    given, others = parser.parse_known_args()

    folder = folder_of(given.model)
    try:
        tokenizer, stops = transformers.AutoTokenizer.from_pretrained(folder), stop_tokens(folder)
        texts = given.prompt or ["Why is the sky blue?"]
        prompts = [encode(tokenizer, text, given.raw) for text in texts]
    except Exception as error:  # tokenizers raises this very class
        raise SystemExit(f"llama: cannot read the configuration or tokenizer in {folder}: {error}") from None
    return answer([given.program, "generate", str(folder), *others], tokenizer, prompts, stops)


if __name__ == "__main__":
    sys.exit(main())
