"""Runs the examples `generate` and `train` beside transformers."""

import json
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import machine
import pytest
import torch

transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")
safetensors = pytest.importorskip("safetensors")
hub = pytest.importorskip("huggingface_hub")

EXAMPLES = Path(__file__).parents[3] / "examples"
PROMPT = "Zoë's café, at 12 o'clock:\n\tthe capital of France is"
LLAMA_3 = {
    "rope_type": "llama3",
    "rope_theta": 500000.0,
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
}


def run(program, *arguments, fails=False, **environment):
    if not machine.HAS_GPU:
        environment = {"LD_LIBRARY_PATH": str(machine.BUILD / "harness")} | environment
    options = [] if program == "kiln" else ["--python", sys.executable, *["--eager"] * (not machine.HAS_GPU)]
    done = subprocess.run(
        [machine.BUILD / "bin" / program, *map(str, arguments), *options],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode != 0) == fails, done.stderr
    return done.stderr if fails else done.stdout


def save(model, folder, **options):
    """Saves a model with a tokenizer that has a token for each byte."""
    model.save_pretrained(folder, **options)
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({it: i for i, it in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))
    return model


def seeded(config):
    """Returns a model in which no bias is 0 and no norm's weight is 1."""
    config.eos_token_id = config.bos_token_id = None
    with torch.device(machine.DEVICE):
        model = transformers.AutoModelForCausalLM.from_config(config)
    for it in model.parameters():
        it.data += 0.1 * torch.randn_like(it) if it.dim() == 1 else 0
    return model.eval()


def small_gpt2():
    shape = {"vocab_size": 257, "n_positions": 96, "n_embd": 64, "n_layer": 2, "n_head": 1}
    return seeded(transformers.GPT2Config(initializer_range=0.1, **shape))


def small_llama():
    rope = LLAMA_3 | {"original_max_position_embeddings": 32}
    shape = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64, "rope_parameters": rope}
    shape |= {"vocab_size": 300, "hidden_size": 72, "intermediate_size": 136, "num_hidden_layers": 2}
    return seeded(transformers.LlamaConfig(initializer_range=0.1, **shape))


def full_gpt2():
    return seeded(transformers.GPT2Config())


def full_llama():
    rope = LLAMA_3 | {"original_max_position_embeddings": 8192}
    shape = {"num_attention_heads": 32, "num_key_value_heads": 8, "rope_parameters": rope}
    shape |= {"vocab_size": 128256, "hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16}
    config = transformers.LlamaConfig(tie_word_embeddings=True, max_position_embeddings=131072, **shape)
    return seeded(config).bfloat16()


def generated(folder, tmp_path, *options, prompt=PROMPT, **environment):
    file = tmp_path / "logits.safetensors"
    text = run("generate", folder, prompt, "--save-logits", file, *options, **environment)
    with safetensors.safe_open(file, "pt") as saved:
        return text, json.loads(saved.metadata()["tokens"]), saved.get_tensor("logits")[0]


def assert_same_logits(logits, tokens, folder):
    """They may be half as far again from those of f32 as transformers' own are in bf16."""
    ids = torch.tensor([tokens], device=machine.DEVICE)
    models = (
        transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=it)
        for it in (torch.float32, torch.bfloat16)
    )
    with torch.no_grad():
        exact, rounded = (it.to(machine.DEVICE)(ids).logits[0, -1].cpu() for it in models)
    assert (logits - exact).norm() < 1.5 * (rounded - exact).norm()
    assert logits.log_softmax(0).sub(exact.log_softmax(0)).norm() < 0.1 * (exact - exact.mean()).norm()


def warmed(example, tmp_path):
    """Returns the environment of a machine that has only what the example's manifest warms."""
    manifest = next((EXAMPLES / example).rglob("manifest.json"))
    run("kiln", "warm", manifest, "--cache-dir", tmp_path / "warmed")
    return {"KILN_CACHE_DIR": str(tmp_path / "warmed"), "KILN_NVRTC": "none"}


@pytest.mark.parametrize("make", [small_gpt2, small_llama])
@pytest.mark.parametrize("tokens", [0, 18])
def test_generate_gives_the_logits_of_transformers_from_shards(make, tokens, tmp_path):
    save(make(), tmp_path, max_shard_size="100KB")
    assert (tmp_path / "model.safetensors.index.json").exists()
    text, ids, logits = generated(tmp_path, tmp_path, "--tokens", tokens)
    assert text.startswith(PROMPT)
    assert len(ids) == len(PROMPT.encode()) + tokens
    assert_same_logits(logits, ids, tmp_path)


@machine.needs_gpu
@pytest.mark.parametrize(("make", "repeats"), [(full_gpt2, 15), (full_llama, 45)])
def test_generate_runs_full_sizes_without_nvrtc(make, repeats, tmp_path):
    save(make(), tmp_path)
    options = ["--tokens", 40, "--temperature", 0.8, "--top-k", 50, "--top-p", 0.9]
    _, ids, logits = generated(
        tmp_path, tmp_path, *options, prompt=PROMPT * repeats, **warmed("generate", tmp_path)
    )
    assert_same_logits(logits, ids, tmp_path)


@pytest.mark.skipif(machine.HAS_GPU, reason="downloads weights, which the CPU harness checks")
@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_generate_runs_published_weights(name, tmp_path):
    try:
        for file in ("config.json", "tokenizer.json", "model.safetensors"):
            folder = Path(hub.hf_hub_download(name, file)).parent
    except (hub.errors.HfHubHTTPError, hub.errors.LocalEntryNotFoundError) as error:
        pytest.skip(f"{name} cannot be had: {error}")
    prompt = "Italy: Rome. Spain: Madrid. France:"
    text, ids, logits = generated(folder, tmp_path, "--tokens", 1, prompt=prompt)
    assert text == f"{prompt} Paris\n"
    assert_same_logits(logits, ids, folder)


def test_generate_draws_by_its_seed_and_ends_at_a_stop_token(tmp_path):
    save(small_gpt2(), tmp_path)
    first, again, other = (
        generated(tmp_path, tmp_path, "--tokens", 6, "--temperature", 2, "--seed", it, prompt="a")[1]
        for it in (1, 1, 2)
    )
    assert first == again != other
    assert len(set(first)) > 3

    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [999, first[1]]}))
    assert (
        generated(tmp_path, tmp_path, "--tokens", 6, "--temperature", 2, "--seed", 1, prompt="a")[0] == "a\n"
    )


def test_generate_refuses_what_it_cannot_run(tmp_path):
    save(small_llama(), tmp_path)
    assert "the prompt has 0 tokens" in run("generate", tmp_path, "", fails=True)
    config = json.loads((tmp_path / "config.json").read_text())
    for change, message in [
        ({"model_type": "mistral"}, '"mistral" as model_type'),
        ({"rope_parameters": {"rope_type": "yarn"}}, '"yarn" as rope_type'),
        ({"hidden_size": 80}, "model.embed_tokens.weight"),
        ({"num_hidden_layers": "2"}, "num_hidden_layers"),
    ]:
        (tmp_path / "config.json").write_text(json.dumps(config | change))
        assert message in run("generate", tmp_path, "a", fails=True)


def losses_in(output):
    return [float(it) for it in re.findall(r"loss ([\d.]+)", output)]


def pytorchs_losses(model, tokens, batch, length, steps, rate):
    """Trains in f32, with the schedule of `train` and two steps of warm-up."""
    groups = [
        {"params": [it for it in model.parameters() if it.dim() == rank], "weight_decay": decay}
        for rank, decay in ((2, 0.1), (1, 0.0))
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95))
    losses = []
    for step in range(steps):
        window = tokens[step * batch * length :][: batch * length + 1].to(machine.DEVICE)
        logits = model(window[:-1].view(batch, length)).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), window[1:])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        share = (step + 1) / 2 if step < 2 else 0.55 + 0.45 * math.cos(math.pi * (step - 2) / (steps - 2))
        for group in optimizer.param_groups:
            group["lr"] = rate * share
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


@pytest.fixture
def text(tmp_path):
    """Is a file of prose and code, and its tokens."""
    file = tmp_path / "text.txt"
    file.write_text("".join(it.read_text() for it in sorted(EXAMPLES.rglob("*.[ch]pp"))))
    return file, lambda: torch.tensor(
        tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")).encode(file.read_text()).ids
    )


def training(tmp_path, text, out, batch=2, length=24, steps=8, rate=3e-3):
    options = ["--batch", batch, "--length", length, "--steps", steps, "--learning-rate", rate, "--warmup", 2]
    return ["train", tmp_path, text[0], tmp_path / out, *options]


def test_train_follows_pytorchs_loss_curve_and_saves_a_model_that_transformers_loads(tmp_path, text):
    model = save(small_gpt2(), tmp_path)
    losses = losses_in(run(*training(tmp_path, text, "out")))
    assert losses == pytest.approx(pytorchs_losses(model, text[1](), 2, 24, 8, 3e-3), abs=0.02)
    assert losses[-1] < losses[0] - 1

    trained = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "out").to(machine.DEVICE)
    for ours, theirs in zip(trained.parameters(), model.parameters(), strict=True):
        assert (ours - theirs).abs().median() < 2e-4  # A step moves a weight by about 2e-3.
    _, ids, logits = generated(tmp_path / "out", tmp_path, "--tokens", 1)
    assert_same_logits(logits, ids, tmp_path / "out")


@machine.needs_gpu
def test_train_follows_that_curve_at_full_size_through_nccl_and_without_nvrtc(tmp_path, text):
    model = save(full_gpt2(), tmp_path)
    arguments = training(tmp_path, text, "out", 2, 1024, 30, 1e-4)
    losses = losses_in(run(*arguments, "--gpus", 0, **warmed("train", tmp_path)))
    assert losses == pytest.approx(pytorchs_losses(model, text[1](), 2, 1024, 30, 1e-4), abs=0.02)


def test_train_resumes_with_the_same_bits(tmp_path, text):
    save(small_gpt2(), tmp_path)
    options = ["--repeatable", "--from-scratch"]
    whole = losses_in(run(*training(tmp_path, text, "whole", steps=4), *options))
    first = losses_in(run(*training(tmp_path, text, "parts", steps=4), *options, "--stop-after", 2))
    assert first + losses_in(run(*training(tmp_path, text, "parts", steps=4), *options)) == whole
    assert whole[0] == pytest.approx(math.log(257), abs=0.3)
    saved = [(tmp_path / it / "model.safetensors").read_bytes() for it in ("whole", "parts")]
    assert saved[0] == saved[1]


def test_train_costs_no_checkpoint_and_mixes_no_models(tmp_path, text):
    save(small_gpt2(), tmp_path)
    run(*training(tmp_path, text, "out", steps=1))
    good = (tmp_path / "out" / "model.safetensors").read_bytes()
    assert "not finite" in run(*training(tmp_path, text, "out", steps=2, rate=6e37), fails=True)
    assert (tmp_path / "out" / "model.safetensors").read_bytes() == good

    for name in ("config.json", "model.safetensors.index.json"):
        (tmp_path / f"with {name}").mkdir()
        (tmp_path / f"with {name}" / name).write_text("{}")
        assert f"{name} belongs to another" in run(*training(tmp_path, text, f"with {name}"), fails=True)

    before = (tmp_path / "model.safetensors").read_bytes()
    assert "Choose another output folder" in run(*training(tmp_path, text, "."), fails=True)
    assert (tmp_path / "model.safetensors").read_bytes() == before

    text[0].write_text("café", encoding="latin-1")
    assert "not UTF-8" in run(*training(tmp_path, text, "out"), fails=True)


@pytest.mark.skipif(machine.HAS_GPU and torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_train_on_two_gpus_follows_the_curve_of_twice_the_batch(tmp_path, text):
    model = save(small_gpt2(), tmp_path)
    (tmp_path / "libnccl.so.2").symlink_to(machine.BUILD / "harness" / "libcuda.so.1")
    stand_in = {"STAND_IN_GPUS": "90,90", "LD_LIBRARY_PATH": f"{machine.BUILD / 'harness'}:{tmp_path}"}
    arguments = training(tmp_path, text, "out", batch=1, steps=4)
    losses = losses_in(run(*arguments, "--gpus", "0,1", **({} if machine.HAS_GPU else stand_in)))
    assert losses == pytest.approx(pytorchs_losses(model, text[1](), 2, 24, 4, 3e-3), abs=0.02)
