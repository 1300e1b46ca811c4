"""NumPy's other names for ndrs's functions and dtypes. Each is the very same object."""

from . import _native

ndarray = _native.Tensor

absolute = _native.abs
amax = _native.max
amin = _native.min
arccos = _native.acos
arccosh = _native.acosh
arcsin = _native.asin
arcsinh = _native.asinh
arctan = _native.atan
arctan2 = _native.atan2
arctanh = _native.atanh
around = _native.round
asanyarray = _native.asarray
bitwise_not = _native.bitwise_invert
concatenate = _native.concat
conjugate = _native.conj
invert = _native.bitwise_invert
left_shift = _native.bitwise_left_shift
mod = _native.remainder
power = _native.pow
right_shift = _native.bitwise_right_shift
true_divide = _native.divide

bool_ = _native.bool
byte = _native.int8
short = _native.int16
intc = _native.int32
int_ = _native.int64
intp = _native.int64
longlong = _native.int64
ubyte = _native.uint8
ushort = _native.uint16
uintc = _native.uint32
uint = _native.uint64
uintp = _native.uint64
ulonglong = _native.uint64
half = _native.float16
single = _native.float32
double = _native.float64
csingle = _native.complex64
cdouble = _native.complex128
