"""Fourier transforms of many short lanes, of one long lane and of matrices."""

from __future__ import annotations

from collections.abc import Sequence

from .row import BOTH_SIZES, COMPLEX, FLOATS, LARGE_ONLY, SMALL_ONLY, Row

DOUBLE = ("float64",)
ONE_COMPLEX = ("complex64",)


def transform(call: str, dtypes: Sequence[str], sizes: Sequence[str] = BOTH_SIZES) -> Row:
    """A call that every library spells alike. SciPy is given as many threads as the others have."""
    scipy = f"scipy.fft.{call[:-1]}, workers=threads)"
    # PyTorch leaves the conjugation in its `ihfft` for later.
    torch = f"xp.fft.{call}" + ".resolve_conj()" * call.startswith("ihfft")
    return Row(f"xp.fft.{call}", dtypes, torch=torch, sizes=sizes, scipy=scipy)


FFT = [
    # The lengths of `x` have large prime factors.
    transform("fft(x)", COMPLEX),
    transform("rfft(x)", FLOATS),
    transform("fft2(x)", ONE_COMPLEX),
    # Each lane of `frames` has 400 samples.
    transform("rfft(frames)", FLOATS),
    transform("rfft(frames, 512)", FLOATS),
    transform("irfft(frames, 400)", COMPLEX),
    transform("fft(frames)", (*COMPLEX, "float32")),
    transform("hfft(frames, 400)", ONE_COMPLEX),
    transform("ihfft(frames)", DOUBLE),
    transform("fft(sixteens)", COMPLEX),
    transform("rfft(sixteens)", FLOATS),
    # One lane, whose length is a power of two, a product of small primes, or a prime.
    transform("fft(power_of_two)", COMPLEX),
    transform("ifft(power_of_two)", ONE_COMPLEX),
    transform("rfft(power_of_two)", FLOATS),
    transform("irfft(v, len(power_of_two))", COMPLEX),
    transform("fft(composite)", COMPLEX),
    transform("rfft(composite)", FLOATS),
    transform("fft(prime)", COMPLEX),
    transform("rfft(prime)", DOUBLE),
    # The sides of `plane` are a power of two.
    transform("fft(plane, None, 0)", COMPLEX),
    transform("fft2(plane)", (*COMPLEX, "float64")),
    transform("ifft2(plane)", ONE_COMPLEX),
    transform("rfft2(plane)", FLOATS),
    transform("irfft2(plane, plane.shape)", COMPLEX),
    transform("fftn(volume)", COMPLEX),
    transform("ifftn(volume)", ONE_COMPLEX, LARGE_ONLY),
    transform("rfftn(volume)", FLOATS),
    transform("irfftn(volume, volume.shape)", ONE_COMPLEX, LARGE_ONLY),
    Row("xp.fft.fftshift(x)", ONE_COMPLEX),
    Row("xp.fft.ifftshift(x, 1)", sizes=SMALL_ONLY),
    Row("xp.fft.fftfreq(size)", DOUBLE, torch="xp.fft.fftfreq(size, dtype=dtype)"),
    Row("xp.fft.rfftfreq(size)", DOUBLE, "xp.fft.rfftfreq(size, dtype=dtype)", sizes=SMALL_ONLY),
]
