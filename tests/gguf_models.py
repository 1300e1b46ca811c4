"""Tiny random language models and their tokenizers, saved as transformers saves them."""

import io
import json

import sentencepiece
import tokenizers
import torch
import transformers
from tokenizers import normalizers, pre_tokenizers, processors
from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX

TEXTS = [
    "Hello, world! It's a test, and we'll see what THEY'VE done in camelCase or HTTPServer.",
    "In 2024 it cost $1,234,567.89, or 3.14159 times 10000000000 at 12:30 on 01/02/03.",
    "Emoji 🙂👍🏽 and a family 👨‍👩‍👧, a flag 🇯🇵 and ✅.",
    "日本語のテキスト、中文文本，한국어 문장。 Привет, мир! مرحبا ٣٤٥ naïve café ½",
    "  two leading spaces,   three inside,\ttabs\t\tand trailing   ",
    "lines\n\n\nwith \r\n breaks \n and path/to/\n/file",
    "def f(x):\n    return {'a': x ** 2}  # comment\n\n\nprint(f(12))",
]
LLAMA3_PATTERN = PRETOKENIZE_REGEX.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
TEKKEN_PATTERN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
PRE_TOKENIZERS = ["llama-bpe", "smaug-bpe", "qwen2", "tekken", "smollm", "gpt-2"]
CHAT_TEMPLATE = "{% for m in messages %}<s>{{ m.role }} — {{ m.content }}</s>\n{% endfor %}"
VOCAB_SIZE = 640

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}
YARN_ROPE = {
    "rope_type": "yarn",
    "rope_theta": 5000.0,
    "factor": 4.0,
    "original_max_position_embeddings": 128,
}
LINEAR_ROPE = {"rope_type": "linear", "rope_theta": 5000.0, "factor": 4.0}


def pre_tokenizer(name):
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False)
    if name == "gpt-2":
        return byte_level
    if name == "smollm":
        return pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), byte_level])
    pattern = {"qwen2": PRETOKENIZE_REGEX, "tekken": TEKKEN_PATTERN}.get(name, LLAMA3_PATTERN)
    split = pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated")
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return pre_tokenizers.Sequence([split, to_bytes])


def save_bpe(folder, name):
    """A byte-level BPE. Its merges cross every kind of boundary, so that a wrong split shows."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=600,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        max_token_length=5,
        show_progress=False,
    )
    tokenizer.train_from_iterator(TEXTS, trainer)
    tokenizer.pre_tokenizer = pre_tokenizer(name)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.add_tokens(["<think>"])
    if name == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
    if name in ("llama-bpe", "tekken"):
        tokenizer.model.ignore_merges = True
        bos = [("<s>", tokenizer.token_to_id("<s>"))]
        template = processors.TemplateProcessing("<s> $A", special_tokens=bos)
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=CHAT_TEMPLATE
    ).save_pretrained(folder)


def save_sentencepiece(folder, **options):
    """Only tokenizer.model and its config. `options` override the settings of Llama 2."""
    settings = {
        "model_type": "bpe",
        "byte_fallback": True,
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "allow_whitespace_only_pieces": True,
    }
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        # The emoji are left to the byte tokens.
        sentence_iterator=iter(TEXTS[:2] + TEXTS[3:]),
        model_writer=model,
        vocab_size=560,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
        **settings | options,
    )
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.model").write_bytes(model.getvalue())
    config = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True, "bos_token": "<s>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config | {"eos_token": "</s>"}))


def add_converted_sentencepiece(folder):
    """Adds the tokenizer.json that transformers makes of tokenizer.model, in Llama 2's form."""
    tokenizer = transformers.LlamaTokenizer.from_pretrained(folder).backend_tokenizer
    tokenizer.pre_tokenizer = None
    steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.save(str(folder / "tokenizer.json"))


def random_model(model_type, **settings):
    """A float32 model whose attention is sharp, and whose norms and biases all matter."""
    sizes = {
        "vocab_size": VOCAB_SIZE,
        "hidden_size": 64,
        "intermediate_size": 96,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 512,
        "rms_norm_eps": 1e-3,
        "bos_token_id": None,
        "eos_token_id": None,
    }
    config = transformers.AutoConfig.for_model(
        model_type, **json.loads(json.dumps(sizes | settings))
    )
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()
    generator = torch.Generator().manual_seed(0)
    for name, weight in model.named_parameters():
        noise = torch.randn(weight.shape, generator=generator)
        if weight.ndim == 2:
            weight.data = noise / weight.shape[1] ** 0.5
        else:
            weight.data = 0.3 * noise + name.endswith("norm.weight")
    return model


def save_model(folder, model_type, tokenizer="llama-bpe", **settings):
    model = random_model(model_type, **settings)
    model.save_pretrained(folder)
    if tokenizer == "sentencepiece":
        save_sentencepiece(folder)
    else:
        save_bpe(folder, tokenizer)
    return model


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


@torch.no_grad()
def logits(model, ids):
    return model(torch.tensor([list(ids)])).logits[0].numpy()


def relative_error(got, want):
    return float((((got - want) ** 2).sum() / (want**2).sum()) ** 0.5)
