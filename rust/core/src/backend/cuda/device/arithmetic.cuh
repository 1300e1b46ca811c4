// Arithmetic for which CUDA's own is slow or wrong.

// CUDA's hypot takes no true square root, and can round the greatest float64 to infinity. This is the
// formula of the kernels crate: operands whose squares would leave the range are scaled.
template <class T> INLINE T hypotenuse(T a, T b) {
  constexpr T LIMIT = sizeof(T) == 4 ? 0x1p45 : 0x1p450;
  constexpr T STEP = sizeof(T) == 4 ? 0x1p90 : 0x1p700;
  if (fabs(a) == T(infinity()) || fabs(b) == T(infinity())) return infinity();
  const T greater = fmax(fabs(a), fabs(b));
  const T scale = greater > LIMIT ? 1 / STEP : greater < 1 / LIMIT ? STEP : 1;
  const T inverse = greater > LIMIT ? STEP : greater < 1 / LIMIT ? 1 / STEP : 1;
  const T x = a * scale;
  const T y = b * scale;
  return sqrt(fma(x, x, y * y)) * inverse;
}

// Divides numbers by one divisor, with the bits of a division. A product with the rounded reciprocal,
// corrected once by its exact remainder, is the rounded quotient unless something leaves the range.
template <int V> INLINE void divide_all(f32 (&quotients)[V], const f32 (&dividends)[V], f32 divisor) {
  const f32 reciprocal = 1 / divisor;
  f32 greatest = 0;
  // Doubling the bits drops the sign, and subtracting 1 takes a zero, which is safe, out of the running.
  u32 least_key = ~0u;
  UNROLL for (int j = 0; j < V; j++) {
    const f32 estimate = dividends[j] * reciprocal;
    const f32 excess = fma(divisor, estimate, -dividends[j]);
    quotients[j] = fma(-excess, reciprocal, estimate);
    greatest = fmax(greatest, fabs(dividends[j]));
    least_key = min(least_key, 2 * bit_cast<u32>(dividends[j]) - 1);
  }
  // A negative divisor would give a zero the wrong sign.
  const bool is_usual_divisor = divisor > 0x1p-40f && divisor < 0x1p40f;
  if (is_usual_divisor && greatest < 0x1p80f && least_key > 2 * bit_cast<u32>(0x1p-80f)) return;
  UNROLL for (int j = 0; j < V; j++) quotients[j] = dividends[j] / divisor;
}
