"""The benchmark of every public function leaves none out."""

import ndrs
from ndrs._forwarded import FORWARDED

from benches.api.table import FAMILIES, NOT_HERE


def public_callables():
    modules = [ndrs, ndrs.fft, ndrs.linalg, ndrs.nn, ndrs.random, ndrs.image]
    classes = [ndrs.Tensor, ndrs.QuantizedTensor, ndrs.Pipeline, ndrs.random.Generator]
    return {
        name
        for owner in modules + classes
        for name in dir(owner)
        if not name.startswith("_") and callable(getattr(owner, name))
    }


def test_each_public_name_has_a_row_or_a_reason():
    timed = {name for rows in FAMILIES.values() for row in rows for name in row.public_names()}
    excused = {name for names in NOT_HERE.values() for name in names.split()}
    # An alias is the very object that is timed, and any dtype is called as float32 is.
    timed_objects = {id(value) for name, value in vars(ndrs).items() if name in timed | excused}
    for name, value in vars(ndrs).items():
        if id(value) in timed_objects or isinstance(value, ndrs.dtype):
            timed.add(name)
    assert sorted(public_callables() - timed - excused - set(FORWARDED)) == []
    assert sorted(excused - public_callables()) == []
