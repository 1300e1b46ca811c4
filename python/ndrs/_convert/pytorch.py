"""What a conversion leaves out of PyTorch's files: second names of tied weights, and objects."""

from __future__ import annotations

import re
from dataclasses import replace

from .._errors import ConvertError
from .._native import _Reader, _TensorInfo
from .config import Config
from .options import Options

# The weights that transformers ties to another as it loads a model, and so does not save.
_TIED_NAME = re.compile(
    r"(.*\.)?(lm_head\.weight|proj_out\.weight|(predictions|lm_head)\.decoder\.(weight|bias))"
)
# In a model with a `shared` embedding, these are tied to it too.
_SHARED = re.compile(r"(model\.)?shared\.weight")
_TIED_TO_SHARED = re.compile(r"(model\.)?(en|de)coder\.embed_tokens\.weight")
# These tie their weights if config.json does not say.
_TIED_BY_DEFAULT = {
    "albert",
    "bart",
    "bert",
    "bloom",
    "gemma",
    "gemma2",
    "gemma3_text",
    "gpt2",
    "gpt_neo",
    "opt",
    "roberta",
    "t5",
    "whisper",
    "xlm-roberta",
}


def leave_out(
    tensors: dict[str, _TensorInfo], reader: _Reader, config: Config | None, options: Options
) -> list[str]:
    """Removes from `tensors` the entries that are not to be written, and returns notes on them."""
    notes = []
    objects = _unread_objects(tensors, options)
    if objects:
        notes.append(f"Left out, since ndrs does not read them: {', '.join(objects)}.")
    tied = _tied_names(reader) if config is not None and _ties_weights(config) else []
    if tied:
        notes.append(f"Left out, since they are tied to other weights: {', '.join(tied)}.")
    for name in objects + tied:
        del tensors[name]
    return notes


def _unread_objects(tensors: dict[str, _TensorInfo], options: Options) -> list[str]:
    """NumPy arrays, and the objects that are excluded. Any other might hold the model's weights."""
    unless_excluded = replace(options, include=())
    names = []
    for name, info in tensors.items():
        if not info.is_pickled:
            continue
        if info.opaque != "numpy.ndarray" and unless_excluded.selects(name):
            raise ConvertError(
                f"{name} is a {info.opaque}, which ndrs cannot convert; `exclude` leaves it out"
            )
        names.append(name)
    return names


def _ties_weights(config: Config) -> bool:
    """Whether transformers is known to tie the weights. If not, a copy under each name is right."""
    if "auto_map" in config:
        # The model's own code decides.
        return False
    by_default = str(config.get("model_type")) in _TIED_BY_DEFAULT
    return config.get("tie_word_embeddings", by_default) is True


def _tied_names(reader: _Reader) -> list[str]:
    """The names that transformers gives again to a tensor which is written under another."""
    ties = reader.find_ties()
    tensors = reader.list() if ties else []
    tied = []
    for positions in ties:
        names = [tensors[position].name for position in positions]
        aliases = list(filter(_TIED_NAME.fullmatch, names))
        if any(map(_SHARED.fullmatch, names)):
            aliases += filter(_TIED_TO_SHARED.fullmatch, names)
        if len(aliases) < len(names):
            tied += aliases
    return tied
