"""The Llama example against transformers: on a pretrained model, and on tiny random ones."""

import json
import os
import shutil
import subprocess
import sys

import fuseprim as fp
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file

from tools.build import BUILD
from tools.dependencies import ROOT

PROGRAM = BUILD / "bin/llama"
PRETRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"
VOCABULARY = 97
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 48,
    "intermediate_size": 80,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "eos_token_id": None,
}
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


@pytest.fixture(params=["cpu", "cuda"])
def engine(request):
    if fp.Engine.count(request.param) == 0:
        pytest.skip("no such engine")
    return f"--engine={request.param}"


def launch(folder, text, *options):
    command = [PROGRAM, "generate", folder, *options]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False)


def generate(folder, prompts, *options):
    result = launch(folder, "".join(" ".join(map(str, prompt)) + "\n" for prompt in prompts), *options)
    assert result.returncode == 0, result.stderr
    answers = [[] for _ in prompts]
    for line in result.stdout.splitlines():
        number, token = map(int, line.split())
        answers[number].append(token)
    return answers


def greedy(model, prompt, count):
    tokens = torch.tensor([prompt])
    options = {"attention_mask": torch.ones_like(tokens), "do_sample": False, "max_new_tokens": count}
    return model.generate(tokens, **options)[0, len(prompt) :].tolist()


@torch.no_grad()
def logits_along(model, prompt, answer):
    return model(torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 : -1]


@torch.no_grad()
def tiny(kind="llama", **changes):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES | changes)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for name, parameter in model.named_parameters():
        parameter.normal_(1 if "norm" in name else 0, 0.3)
    return model


def prompts_of(*lengths):
    generator = torch.Generator().manual_seed(1)
    return [torch.randint(VOCABULARY, (length,), generator=generator).tolist() for length in lengths]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    model = tiny()
    model.save_pretrained(folder)
    return folder, model


@pytest.fixture(scope="module")
def pretrained():
    folder = snapshot_download(PRETRAINED, allow_patterns=["*.json", "model.safetensors"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    questions = ["Why is the sky blue?", "What is the capital of France? Answer in one word."]
    chats = [[{"role": "user", "content": question}] for question in questions]
    prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True)["input_ids"]
    return folder, transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32), prompts


def test_greedy_tokens_in_f32_are_those_of_transformers(pretrained, engine):
    folder, model, prompts = pretrained
    answers = generate(folder, prompts, engine, "--weights=f32", "--new-tokens=40", "--stop=2")
    assert answers == [greedy(model, prompt, 40) for prompt in prompts]
    assert len(answers[0]) == 40 > len(answers[1])


@pytest.mark.parametrize(("weights", "loss"), [("bf16", 0.02), ("q8", 0.02), ("q4", 0.5)])
def test_narrow_weights_choose_tokens_that_are_nearly_the_likeliest(pretrained, engine, weights, loss):
    """The loss is in nats a token. One drawn at random would lose about 15."""
    folder, model, prompts = pretrained
    [answer] = generate(folder, prompts[:1], engine, f"--weights={weights}", "--new-tokens=40")
    logits = logits_along(model, prompts[0], answer)
    assert (logits.amax(1) - logits[range(40), answer]).mean() < loss


def test_the_script_answers_in_text():
    script = [sys.executable, ROOT / "examples/llama/chat.py", "--program", PROGRAM, "--new-tokens", "12"]
    questions = ["-p", "What is the capital of France?", "-p", "What is the capital of Italy?"]
    first, second = subprocess.check_output([*script, *questions], text=True).split("\n---\n")
    assert "Paris" in first and "Rome" in second


@pytest.mark.parametrize(
    ("kind", "changes", "dtype"),
    [
        ("llama", {"rope_parameters": LLAMA3, "tie_word_embeddings": True}, torch.bfloat16),
        ("llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 20}, torch.float16),
        ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 3.0}}, torch.float32),
        ("mistral", {"sliding_window": 20}, torch.float32),
        ("qwen2", {}, torch.float32),
    ],
)
def test_each_architecture_from_shards(tmp_path, engine, kind, changes, dtype):
    tiny(kind, **changes).to(dtype).save_pretrained(tmp_path, max_shard_size="30KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)
    prompts = prompts_of(1, 16, 513, 37)
    answers = generate(tmp_path, prompts, engine, "--weights=f32", "--new-tokens=20")
    assert answers == [greedy(model, prompt, 20) for prompt in prompts]


def test_samples_follow_the_chances(saved, engine):
    folder, model = saved
    [prompt], count = prompts_of(3), 2000
    options = [engine, "--weights=f32", "--new-tokens=2", "--temperature=2", "--top-k=10", "--top-p=0.8"]
    answers = generate(folder, [prompt] * count, *options)
    assert answers == generate(folder, [prompt] * count, *options)
    assert answers != generate(folder, [prompt] * count, *options, "--seed=1")

    scores = logits_along(model, prompt, [0]) / 2
    for warper in (transformers.TopKLogitsWarper(10), transformers.TopPLogitsWarper(0.8)):
        scores = warper(None, scores)
    expected = count * scores.softmax(1)[0]
    drawn = torch.tensor(answers)[:, 0].bincount(minlength=VOCABULARY)
    assert 2 < expected.count_nonzero() < 10
    assert ((drawn - expected).abs() <= 4 * expected.sqrt()).all()


def configured(**changes):
    def change(folder):
        file = folder / "config.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | changes))

    return change


def rewritten(name, edit):
    return lambda folder: (folder / name).write_bytes(edit((folder / name).read_bytes()))


def with_norm(edit):
    def change(folder):
        tensors = load_file(folder / "model.safetensors")
        tensors["model.norm.weight"] = edit(tensors["model.norm.weight"])
        save_file(tensors, folder / "other")
        os.replace(folder / "other", folder / "model.safetensors")

    return change


def with_lost_shard(folder):
    (folder / "model.safetensors").rename(folder / "first.safetensors")
    index = {"weight_map": {"a": "first.safetensors", "b": "second.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


DAMAGES = {
    "config.json: cannot open": lambda folder: (folder / "config.json").unlink(),
    "parse error at line": rewritten("config.json", lambda text: text[:-9]),
    "model_type is gpt2": configured(model_type="gpt2"),
    "hidden_size is missing": configured(hidden_size=None),
    'hidden_size is "48"': configured(hidden_size="48"),
    "num_attention_heads is 0": configured(num_attention_heads=0),
    "does not divide": configured(num_key_value_heads=4),
    "rope_type is yarn": configured(rope_scaling={"type": "yarn", "factor": 2}),
    "is quantized": configured(quantization_config={"quant_method": "gptq"}),
    "has no tensor model.layers.2.": configured(num_hidden_layers=3),
    "has model.layers.1.": configured(num_hidden_layers=1),
    "shape [80,48], but config.json implies [81,48]": configured(intermediate_size=81),
    "pass the model's context of 100": configured(max_position_embeddings=100),
    "has no model.safetensors": lambda folder: (folder / "model.safetensors").unlink(),
    "second.safetensors: cannot open": with_lost_shard,
    "Git LFS": rewritten("model.safetensors", lambda _: b"version 1\noid sha256:0\n"),
    "no whole safetensors header": rewritten("model.safetensors", lambda _: b""),
    "cut short": rewritten("model.safetensors", lambda data: data[:-1]),
    "leave a gap": rewritten("model.safetensors", lambda data: data + b"\n"),
    "wrong number of bytes": rewritten("model.safetensors", lambda data: data.replace(b"F32", b"F16")),
    "model.norm.weight has the type I8": with_norm(lambda norm: norm.to(torch.int8)),
    "model.norm.weight holds a NaN": with_norm(lambda norm: norm / 0),
}


@pytest.mark.parametrize("message", DAMAGES)
def test_a_damaged_or_unsupported_checkpoint_is_refused(saved, tmp_path, message):
    folder = shutil.copytree(saved[0], tmp_path / "model")
    DAMAGES[message](folder)
    result = launch(folder, "1 2 3\n")
    assert (result.returncode, result.stdout) == (1, "") and message in result.stderr


@pytest.mark.parametrize("text", ["", "1\n\n", "97", "-1", "1 two", "1.5"])
def test_a_bad_prompt_is_refused(saved, text):
    result = launch(saved[0], text)
    assert (result.returncode, result.stdout) == (1, "") and "prompt" in result.stderr


def test_the_benchmark_needs_only_a_configuration(saved, engine):
    command = [PROGRAM, "benchmark", saved[0] / "config.json", engine, "--weights=q4", "--sequences=3"]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert [line.partition(":")[0] for line in lines] == ["engine", "prompt", "decode", "floor"]
