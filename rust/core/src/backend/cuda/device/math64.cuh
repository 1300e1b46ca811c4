// The float64 functions that CUDA's math library lacks. They are built on those that it has.

INLINE f64 power(f64 x, f64 exponent) { return pow(x, exponent); }

// x times sigmoid(u). Far out, the exponential is taken in halves, so that the product is the first
// thing that may be subnormal.
INLINE f64 gated(f64 x, f64 u) {
  const f64 tail = exp(-fabs(u));
  const f64 quotient = x / (1 + tail);
  if (u < -700) return u < -1500 ? copysign(0.0, x) : quotient * exp(u / 2) * exp(u / 2);
  return u < 0 ? quotient * tail : quotient;
}

INLINE f64 sigmoid(f64 x) { return gated(1, x); }
INLINE f64 silu(f64 x) { return gated(x, x); }

// What the roundings of the exponent lose is carried along, and applied at the end.
INLINE f64 gelu_tanh(f64 x) {
  const f64 A = 1.5957691216057308, B = 0.07135481627260025;
  const f64 t = fabs(x) > 40 ? copysign(40.0, x) : x;
  const f64 square = t * t;
  const f64 term = B * square;
  const f64 sum = A + term;
  const f64 u = t * sum;
  const f64 lost = B * fma(t, t, -square) + fma(B, square, -term) + (fmin(A, term) - (sum - fmax(A, term)));
  const f64 rest = fma(t, sum, -u) + t * (lost - 9.96930880911092e-17 - 6.175149918155315e-19 * square);
  const f64 near = gated(x, u);
  return u < 0 && near != 0 ? fma(near, rest / (1 + exp(u)), near) : near;
}

// Below -37, erfc would be subnormal, and its product with x would lose bits. There gelu is the normal
// density times the series -(1 - 1/x^2 + 3/x^4 - ...), and the exponential is formed e^32 higher.
INLINE f64 gelu_far_tail(f64 x) {
  const f64 LOWERED_DENSITY = 5.052271083536892e-15;  // 1 / (e^32 sqrt(2 pi))
  const f64 square = x * x;
  const f64 w = 1 / square;
  const f64 series = w * (1 - 3 * w * (1 - 5 * w * (1 - 7 * w * (1 - 9 * w * (1 - 11 * w)))));
  const f64 shortfall = series + 0.5 * fma(x, x, -square) * (1 - series);
  return fma(LOWERED_DENSITY, shortfall, -LOWERED_DENSITY) * exp(32 - 0.5 * square);
}

INLINE f64 gelu(f64 x) {
  if (x < -37) return x < -40 ? -0.0 : gelu_far_tail(x);
  const f64 z = x * -0.7071067811865476;
  const f64 lost = fma(x, -0.7071067811865476, -z) + x * 4.833646656726457e-17;
  return 0.5 * x * erfc(z) * (z > 0.5 ? 1 - lost * (z + sqrt(z * z + 1.6)) : 1);
}
