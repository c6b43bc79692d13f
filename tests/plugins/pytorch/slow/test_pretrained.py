"""Pretrained models from Hugging Face, loaded by name."""

import fuseprim_torch
import timm
import torch
import transformers
from comparison import assert_same, check_training, compiled, heavy_operators_left, left, library_calls, taken
from torch.nn import functional as F

SENTENCES = ["A kernel that fuses its epilogue reads its result only once.", "Short ones get padded."]


@torch.no_grad()
def check(model, inputs, result_of, counts):
    before = library_calls()
    assert_same(result_of(compiled(model)(**inputs)), result_of(model(**inputs)), 1e-4)
    assert library_calls() - before == 1
    assert not left()
    functions = [call.partition(":")[0] for call in taken()]
    assert {name: functions.count(name) for name in counts} == counts


def tokens(name, device):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return dict(tokenizer(SENTENCES, padding=True, return_tensors="pt").to(device))


def test_resnet(device):
    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).to(device).eval()
    images = torch.randn(4, 3, 96, 96, device=device)
    check(model, {"x": images}, lambda y: y, {"conv": 20, "matmul": 1, "pool": 1})

    labels = torch.arange(4, device=device)
    check_training(model.train(), lambda run, x: F.cross_entropy(run(x), labels), [images] * 3, 1e-3, 1e-3)
    assert not heavy_operators_left()


def test_sentence_encoder(device):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.AutoModel.from_pretrained(name).to(device)
    counts = {"matmul": 37, "layer_norm": 13, "attention": 6}
    check(model, tokens(name, device), lambda y: (y.last_hidden_state, y.pooler_output), counts)
    assert taken().count("matmul: addmm gelu") == 6


def test_language_model(device):
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, use_cache=False).to(device)
    inputs = tokens(name, device)
    check(model, inputs, lambda y: y.logits, {"matmul": 25, "layer_norm": 13, "attention": 6})
    assert taken().count("matmul: addmm gelu") == 6

    # In evaluation mode, so that no dropout makes the runs differ.
    def loss(run, batch):
        logits = run(**batch).logits
        return F.cross_entropy(logits[0, :-1], batch["input_ids"][0, 1:])

    check_training(model, loss, [inputs] * 3, 1e-3, 1e-3)
    assert not heavy_operators_left()


def test_generation_with_a_static_cache(device):
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, n_layer=2).to(device)
    prompt = transformers.AutoTokenizer.from_pretrained(name)(SENTENCES[0], return_tensors="pt").to(device)
    config = transformers.CompileConfig(backend="fuseprim", fullgraph=True)
    config._compile_all_devices = True
    options = {"max_new_tokens": 12, "do_sample": False, "cache_implementation": "static"}
    expected = model.generate(**prompt, **options, disable_compile=True)
    assert torch.equal(model.generate(**prompt, **options, compile_config=config), expected)
    assert len(fuseprim_torch.reports()) == 1 and not left()
