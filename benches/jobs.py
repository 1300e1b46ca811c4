"""Whole jobs, each against the way that it is usually done."""

from __future__ import annotations

from collections.abc import Callable

import ndrs
import numpy as np
import torch
from transformers import AutoModel

from examples.encoder import MODEL, Encoder

from .contenders import Result
from .race import once, race


def encoder() -> Result:
    """all-MiniLM-L6-v2 on 32 sentences of 64 tokens."""
    ids = np.random.default_rng(0).integers(1000, 20000, (32, 64))
    own, theirs = Encoder(), AutoModel.from_pretrained(MODEL).eval()

    def mine() -> ndrs.Tensor:
        return own.embed(ndrs.asarray(ids), ndrs.ones(ids.shape, bool))

    @torch.inference_mode()
    def eager() -> torch.Tensor:
        states = theirs(torch.from_numpy(ids), torch.ones(ids.shape)).last_hidden_state
        return torch.nn.functional.normalize(states.mean(1))

    first_call = once(mine)
    np.testing.assert_allclose(mine().numpy(), eager().numpy(), atol=1e-4)
    return Result("encoder", 1, race({"ndrs": mine, "torch": eager}), first_call)


JOBS: dict[str, Callable[[], Result]] = {"encoder": encoder}
