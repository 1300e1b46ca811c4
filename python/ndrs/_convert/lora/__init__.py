"""Merges a PEFT adapter into a model as its weights stream."""

from .match import Merge, plan_merge

__all__ = ["Merge", "plan_merge"]
