"""DLPack capsules made and read by hand."""

import ctypes as c

Deleter = c.CFUNCTYPE(None, c.c_void_p)


class Versioned(c.Structure):
    _fields_ = (
        ("major", c.c_uint32),
        ("minor", c.c_uint32),
        ("context", c.c_void_p),
        ("deleter", Deleter),
        ("flags", c.c_uint64),
        ("data", c.c_void_p),
        ("device_type", c.c_int32),
        ("device_id", c.c_int32),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


NAME = b"dltensor_versioned"
_new = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(("PyCapsule_New", c.pythonapi))
_pointer = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))
name_of = c.PYFUNCTYPE(c.c_char_p, c.py_object)(("PyCapsule_GetName", c.pythonapi))


def read(capsule):
    return Versioned.from_address(_pointer(capsule, NAME))


def ints(*numbers):
    return (c.c_int64 * len(numbers))(*numbers)


class Producer:
    """Six int32 as a (2, 3) tensor, with any fields changed. It counts its deleter's calls."""

    def __init__(self, **changes):
        self.deletions = 0
        self.memory = (c.c_int32 * 7)(*range(7))
        fields = {
            "major": 1,
            "deleter": Deleter(self.delete),
            "data": c.addressof(self.memory),
            "device_type": 1,
        }
        fields |= {"ndim": 2, "bits": 32, "lanes": 1, "shape": ints(2, 3), "strides": ints(3, 1)}
        self.managed = Versioned(**fields | changes)
        self.capsule = _new(c.addressof(self.managed), NAME, None)

    def delete(self, _):
        self.deletions += 1

    def __dlpack__(self, **_):
        return self.capsule
