"""Pairs each tensor of an adapter with the weight that it changes."""

from __future__ import annotations

import filecmp
import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..._errors import ConvertError
from ..._native import _TensorInfo
from .. import names
from ..architectures import CONV1D, LINEAR
from ..config import Config, parts_of
from ..edits import Edit
from .settings import Settings
from .updates import AdapterFile, BiasUpdate, LowRankUpdate, Magnitudes, Replacement

_PEFT_PREFIX = "base_model.model."
_FACTOR = re.compile(
    r"(?P<module>.+)\.lora_(?P<role>[AB]\.weight|B\.bias|embedding_[AB]|magnitude_vector)(\.weight)?"
)
# PEFT's own modules, around one that it adapts or trains whole.
_PEFT_WRAPPER = re.compile(r"\.(base_layer|modules_to_save)(?=\.)")
# Modules that only hold others, which transformers adds, drops and reorders as it loads weights.
_CONTAINERS = {"model", "language_model", "vision_model", "transformer", "roberta"}
_PREDICTS_TOKENS = re.compile("CausalLM|LMHeadModel|ConditionalGeneration|MaskedLM")
_HEAD = "lm_head.weight"
_COMPARED_ELEMENTS = 1 << 21


@dataclass
class Merge:
    # The edits of each tensor that the adapter changes, by its name in the model.
    edits: dict[str, list[Edit]] = field(default_factory=lambda: defaultdict(list))
    notes: list[str] = field(default_factory=list)


def plan_merge(
    adapter: Path, source: Path, tensors: Mapping[str, _TensorInfo], config: Config | None
) -> Merge:
    """The edits that give what PEFT's `merge_and_unload` does, or a refusal."""
    settings = Settings(adapter)
    file = AdapterFile(adapter)
    model = _Model(tensors, config or {})
    factors: dict[str, dict[str, str]] = defaultdict(dict)
    replacements = {}
    for name in file.tensors:
        path = name.removeprefix(_PEFT_PREFIX)
        if factor := _FACTOR.fullmatch(path):
            factors[factor["module"]][factor["role"]] = name
        else:
            replacements[_PEFT_WRAPPER.sub("", path)] = name

    merge = Merge()
    _add_replacements(merge, file, model, replacements)
    for module, roles in factors.items():
        _add_update(merge, file, model, settings, module, roles)
    if not merge.edits:
        raise ConvertError(f"the adapter {adapter} has no tensors")
    merge.notes.append(f"Merged the adapter into {len(merge.edits)} tensors.")
    if differing := _differing_tokenizer_files(adapter, source):
        merge.notes.append(
            f"Kept the model's tokenizer, though the adapter has its own {differing}."
        )
    return merge


class _Model:
    """Finds a checkpoint's tensors by the names that they have in transformers."""

    def __init__(self, tensors: Mapping[str, _TensorInfo], config: Config) -> None:
        self._tensors = tensors
        self._config = config
        self.model_type = str(config.get("model_type"))
        self._by_bare_name = defaultdict(list)
        for name in tensors:
            self._by_bare_name[self.bare_name(name)].append(name)

    def bare_name(self, name: str) -> str:
        skipped = {*_CONTAINERS, self.model_type}
        return ".".join(part for part in name.split(".") if part not in skipped)

    def find(self, path: str, adapter_tensor: str) -> _TensorInfo:
        found = [path] if path in self._tensors else self._by_bare_name[self.bare_name(path)]
        if len(found) != 1:
            raise ConvertError(f"the adapter's {adapter_tensor} matches no weight of the model")
        return self._tensors[found[0]]

    def is_tied(self, path: str, shape: list[int]) -> bool:
        """Whether a weight of this shape is both the model's embedding and its head."""
        parts = parts_of(self._config)
        has_row_for_each_token = shape[0] in [part.get("vocab_size") for part in parts]
        is_named_so = re.search(r"(lm_head|embed\w*|wte|shared)\.weight$", path)
        if not (has_row_for_each_token and is_named_so):
            return False
        if any(part.get("tie_word_embeddings") for part in parts) and self.has_head():
            return True
        predicts_tokens = _PREDICTS_TOKENS.search(str(self._config.get("architectures")))
        return bool(predicts_tokens) and not self.has_head()

    def has_head(self) -> bool:
        return bool(self._by_bare_name[_HEAD])


def _tied_error(name: str) -> ConvertError:
    return ConvertError(
        f"the adapter's {name} would change the embedding or the head alone, and the model ties "
        "them; merge it with PEFT"
    )


def _add_replacements(
    merge: Merge, file: AdapterFile, model: _Model, replacements: dict[str, str]
) -> None:
    tied = [
        path for path, name in replacements.items() if model.is_tied(path, file.tensors[name].shape)
    ]
    if tied:
        first = replacements[tied[0]]
        if len(tied) == 1 or not all(_are_equal(file, first, replacements[path]) for path in tied):
            raise _tied_error(first)
    for path, name in replacements.items():
        is_tied_head = path in tied and model.bare_name(path) == _HEAD
        if is_tied_head and not model.has_head():
            continue
        weight = model.find(path, name)
        if file.tensors[name].shape != weight.shape:
            raise _shape_error(file, name, weight)
        merge.edits[weight.name].append(Replacement(file, name))


def _are_equal(file: AdapterFile, name: str, other: str) -> bool:
    shape = file.tensors[name].shape
    if shape != file.tensors[other].shape:
        return False
    for start in range(0, math.prod(shape), _COMPARED_ELEMENTS):
        stop = min(start + _COMPARED_ELEMENTS, math.prod(shape))
        if (file.read_elements(name, start, stop) != file.read_elements(other, start, stop)).any():
            return False
    return True


def _add_update(
    merge: Merge,
    file: AdapterFile,
    model: _Model,
    settings: Settings,
    module: str,
    roles: dict[str, str],
) -> None:
    """Adds the edits of one module, given the name of the adapter's tensor in each role."""
    settings.check_targeted(module)
    is_embedding = "embedding_A" in roles
    needed = ["embedding_A", "embedding_B"] if is_embedding else ["A.weight", "B.weight"]
    if settings.uses_dora:
        needed.append("magnitude_vector")
    if roles.keys() - {"B.bias"} != set(needed):
        wanted = ", ".join(f"lora_{role}" for role in needed)
        raise ConvertError(f"the adapter's tensors for {module} are not {wanted}")

    a = file.tensors[roles[needed[0]]]
    b = file.tensors[roles[needed[1]]]
    rank = settings.rank(module)
    if a.shape[0] != rank or math.prod(b.shape[1:]) != rank or rank == 0:
        raise ConvertError(f"{settings.path} gives {module} the rank {rank}, which {a.name} lacks")
    plain_shape = [b.shape[0], *a.shape[1:]]
    if model.is_tied(f"{module}.weight", plain_shape[::-1] if is_embedding else plain_shape):
        raise _tied_error(a.name)

    weight = model.find(f"{module}.weight", a.name)
    is_transposed = is_embedding or _is_transposed(weight, plain_shape, model, settings)
    if weight.shape != (plain_shape[::-1] if is_transposed else plain_shape):
        raise _shape_error(file, a.name, weight)
    scale = settings.scale(module)
    merge.edits[weight.name].append(LowRankUpdate(file, a.name, b.name, scale, is_transposed))

    if magnitudes := roles.get("magnitude_vector"):
        if is_transposed:
            raise ConvertError(
                f"ndrs cannot merge use_dora into {module}, which is stored transposed"
            )
        if math.prod(file.tensors[magnitudes].shape) != weight.shape[0]:
            raise _shape_error(file, magnitudes, weight)
        merge.edits[weight.name].append(Magnitudes(file, magnitudes))
    if bias_update := roles.get("B.bias"):
        bias = model.find(f"{module}.bias", bias_update)
        if file.tensors[bias_update].shape != bias.shape:
            raise _shape_error(file, bias_update, bias)
        merge.edits[bias.name].append(BiasUpdate(file, bias_update, scale))


def _is_transposed(
    weight: _TensorInfo, plain_shape: list[int], model: _Model, settings: Settings
) -> bool:
    """Whether a weight is stored as (inputs, outputs). PEFT goes by the layer's class."""
    if len(plain_shape) != 2:
        return False
    if plain_shape[0] != plain_shape[1]:
        return weight.shape != plain_shape
    if model.model_type in CONV1D:
        return True
    return settings.says_transposed and model.model_type not in LINEAR


def _shape_error(file: AdapterFile, name: str, weight: _TensorInfo) -> ConvertError:
    return ConvertError(
        f"the adapter's {name}, of shape {tuple(file.tensors[name].shape)}, does not fit "
        f"{weight.name}, of shape {tuple(weight.shape)}; it is for another model, or for one with "
        "added tokens"
    )


def _differing_tokenizer_files(adapter: Path, source: Path) -> str:
    differing = []
    for path in sorted(adapter.iterdir()):
        if not names.is_tokenizer(Path(path.name)):
            continue
        own = source / path.name
        if not own.is_file() or not filecmp.cmp(path, own, shallow=False):
            differing.append(path.name)
    return ", ".join(differing)
