"""Times the Llama example beside llama.cpp on the CPU: `./dev llama-cpp [MODEL]`."""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import tempfile
from pathlib import Path

import gguf
import numpy as np
import transformers

from tools.build import BUILD

# The example keeps the tokens' matrices at 8 bits too.
TYPES = {"f32": ("F32", "F32"), "bf16": ("BF16", "BF16"), "q8": ("Q8_0", "Q8_0"), "q4": ("Q4_0", "Q8_0")}


def write_gguf(model: transformers.PreTrainedModel, weights: str, path: Path) -> None:
    """Only for timing: it has no vocabulary, and its heads are not in the order of llama.cpp's rotation."""
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, tensor in model.named_parameters():
        of_layers, of_tokens = TYPES[weights]
        kind = "F32" if tensor.ndim == 1 else of_layers if ".layers." in name else of_tokens
        stored = gguf.GGMLQuantizationType[kind]
        values = gguf.quantize(tensor.detach().float().numpy(), stored)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values, raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def output_of(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def ours(folder: Path, weights: str, threads: int, tokens: int) -> list[float]:
    """Tokens a second: of a prompt, and of as many new ones after it."""
    options = ["--engine=cpu", f"--weights={weights}", f"--threads={threads}", "--rounds=3"]
    lengths = [f"--prompt-length={tokens}", f"--new-tokens={tokens}"]
    text = output_of(BUILD / "bin/llama", "benchmark", folder, *options, *lengths)
    return [float(rate) for rate in re.findall(r"(\S+) tokens a second", text)]


def theirs(program: Path, file: Path, threads: int, tokens: int) -> list[float]:
    """The same, with the better of its two attentions."""
    command = [program, "-m", file, "-t", threads, "-fa", "0,1", "-r", 3, "-o", "json"]
    runs = (("-p", tokens, "-n", 0), ("-p", 0, "-n", tokens, "-d", tokens))
    return [max(max(row["samples_ts"]) for row in json.loads(output_of(*command, *run))) for run in runs]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev llama-cpp", description=__doc__)
    parser.add_argument(
        "--llama-bench", type=Path, required=True, help="another build of llama.cpp's program"
    )
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--weights", nargs="+", choices=TYPES, default=list(TYPES))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=2, help="the two take turns, and the best counts")
    given = parser.parse_args()

    model = transformers.AutoModelForCausalLM.from_pretrained(given.model)
    print("| Weights | Threads | Prompt | llama.cpp | Decode | llama.cpp |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder, file = Path(name), Path(name) / "model.gguf"
        model.save_pretrained(folder)
        for weights in given.weights:
            write_gguf(model, weights, file)
            for threads in given.threads:
                sizes = threads, given.tokens
                rounds = [
                    (ours(folder, weights, *sizes), theirs(given.llama_bench, file, *sizes))
                    for _ in range(given.rounds)
                ]
                cells = [f"{rate:.0f}" for rate in np.max(rounds, axis=0).T.flat]
                print("|", " | ".join([weights, str(threads), *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
