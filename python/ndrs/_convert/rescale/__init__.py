"""Evens out the columns of a model's matrices, so that they lose less to quantisation.

The values of a block share a scale, so a column of small weights is rounded coarsely for its size.
Such columns tend to be the ones that meet large activations. Each column is therefore multiplied by
a factor, and whatever produces its input, a norm or another matrix, is divided by the same factor.
The model's function stays the same. This is the idea of SINQ (Müller et al., 2025).
"""

from .plan import RESCALED_FORMATS, plan_rescaling

__all__ = ["RESCALED_FORMATS", "plan_rescaling"]
