// The float32 functions that CUDA's math library lacks, or has with too large an error. They use no
// float64, which most GPUs are slow at. Each gives the bits of its namesake in `math/` of the kernels
// crate, which explains the formula, and a test compares the two.

// A number that is held as an unevaluated sum.
struct Pair { f32 high, low; };

INLINE Pair exact_product(f32 a, f32 b) { return {a * b, fma(a, b, -(a * b))}; }
INLINE Pair exact_sum(f32 a, f32 smaller) { return {a + smaller, (a - (a + smaller)) + smaller}; }
INLINE constexpr Pair pair_of(f64 x) { return {f32(x), f32(x - f32(x))}; }

// These two keep a NaN in `x`.
INLINE f32 at_least(f32 x, f32 limit) { return limit > x ? limit : x; }
INLINE f32 at_most(f32 x, f32 limit) { return limit < x ? limit : x; }

// The coefficients start from the lowest power.
INLINE f32 polynomial(f32, f32 constant) { return constant; }
template <class... Higher> INLINE f32 polynomial(f32 x, f32 constant, Higher... higher) {
  return fma(polynomial(x, higher...), x, constant);
}

INLINE f32 from_exponent_field(u32 field) { return bit_cast<f32>(field << 23); }

constexpr f32 LN_2_HIGH = 355.0f / 512;
constexpr f32 LN_2_LOW = -2.1219444005469057e-4;
constexpr f32 EXP_MIN = -115;
constexpr f32 EXP_MAX = 89.5;
// A tiny exponential is formed 64 binades higher, and this brings it back down.
constexpr f32 UNRAISE = 0x1p-64f;

// An argument from EXP_MIN to EXP_MAX, as n ln 2 + r.
struct Reduced {
  u32 biased_n;  // Its low bits are n plus twice the exponent bias.
  Pair r;
  f32 rounded_r;

  // Reduces x + rest, for a tiny rest.
  INLINE Reduced(f32 x, f32 rest) {
    const f32 n = split_off_n(x);
    r.low = fma(n, -LN_2_LOW, rest);
    rounded_r = r.high + r.low;
  }

  INLINE explicit Reduced(f32 x) {
    const f32 n = split_off_n(x);
    r.low = n * -LN_2_LOW;
    rounded_r = fma(n, -LN_2_LOW, r.high);
  }

  INLINE f32 split_off_n(f32 x) {
    constexpr f32 SHIFT = 0x1.8p23f + 254;
    const f32 shifted = fma(x, 1.4426950408889634f, SHIFT);
    biased_n = bit_cast<u32>(shifted);
    r.high = fma(shifted - SHIFT, -LN_2_HIGH, x);
    return shifted - SHIFT;
  }

  // e^r - 1.
  INLINE f32 expm1() const {
    const f32 q = polynomial(rounded_r, 0.49999994f, 0.16666521f, 0.04166838f, 0.00836871f, 0.0013814835f);
    return fma(rounded_r * rounded_r, q, rounded_r);
  }

  // e^r less 1 and the high part of r.
  INLINE f32 beyond_linear() const {
    const f32 q = polynomial(rounded_r, 0.5f, 0.16666666f, 0.04166649f, 0.008333527f, 0.0013932582f, 1.9770695e-4f);
    return fma(rounded_r * rounded_r, q, r.low);
  }

  // 2^n and e^x over UNRAISE, for an x that is not positive.
  INLINE f32 raised_power_of_two() const { return from_exponent_field(biased_n - (127 - 64)); }
  INLINE f32 raised_exp() const { return fma(raised_power_of_two(), expm1(), raised_power_of_two()); }

  // `value` times 2^n.
  INLINE f32 scale(f32 value) const {
    return value * from_exponent_field(biased_n / 2) * from_exponent_field(biased_n - biased_n / 2);
  }
};

INLINE f32 sigmoid(f32 x) {
  const f32 e = Reduced(at_least(-fabs(x), EXP_MIN)).raised_exp() * UNRAISE;
  return (x < 0 ? e : 1) / (e + 1);
}

// x times sigmoid(u), for u of the sign of x, given -|u|. The result is 0 below `least`.
INLINE f32 gated(f32 x, Reduced exponent, f32 least) {
  const f32 raised = exponent.raised_exp();
  const f32 quotient = at_least(x, least) / fma(raised, UNRAISE, 1.0f);
  return x < 0 ? quotient * raised * UNRAISE : quotient;
}

INLINE f32 silu(f32 x) { return gated(x, Reduced(at_least(-fabs(x), EXP_MIN)), EXP_MIN); }

INLINE f32 gelu_tanh(f32 x) {
  constexpr Pair A = {104580.0f / 65536, 4.96144948071176e-6f};
  constexpr Pair B = pair_of(0.07135481627260025);
  constexpr f32 LEAST = -11;
  const f32 t = at_least(-fabs(x), LEAST);
  const Pair square = exact_product(t, t);
  const f32 sum = fma(square.high, B.high, A.high);
  const f32 sum_lost = fma(square.high, B.high, A.high - sum);
  const f32 sum_low = fma(square.low, B.high, fma(square.high, B.low, A.low)) + sum_lost;
  const Pair exponent = exact_product(t, sum);
  return gated(x, Reduced(exponent.high, fma(t, sum_low, exponent.low)), LEAST);
}

INLINE f32 gelu(f32 x) {
  const f32 t = at_most(fabs(x), 14.6f);
  const f32 v = t / (t + 2);
  const f32 centred = v - 1;
  const f32 even = polynomial(centred * centred, 0.10426512f, 0.2630056f, 0.16758367f, -0.28677177f);
  const f32 odd = polynomial(centred * centred, -0.14820291f, 0.57238096f, -0.30833107f, -0.07572336f);
  const f32 factor = fma(v * v, polynomial(centred, -0.60103893f, 0.2026854f, even, odd), v);
  const Pair half_square = exact_product(t * -0.5f, t);
  const Reduced exponent(half_square.high, half_square.low);
  const f32 raised_tail = fma(factor, exponent.expm1(), factor) * exponent.raised_power_of_two();
  return fma(raised_tail, -UNRAISE, at_least(x, -0.0f));
}

// The logarithm of a positive, finite number, with a dozen bits more than one float holds.
INLINE Pair log_as_pair(f32 x) {
  // x is 2^n (1 + f), with 1 + f between the roots of 1/2 and of 2.
  constexpr u32 ROOT_HALF = 0x3f3504f3;
  const bool is_subnormal = x < 0x1p-126f;
  const u32 raised = bit_cast<u32>(is_subnormal ? x * 0x1p23f : x) + (0x3f800000 - ROOT_HALF);
  const f32 n = f32(i32(raised >> 23) - (is_subnormal ? 150 : 127));
  const f32 f = bit_cast<f32>((raised & 0x7fffff) + ROOT_HALF) - 1;

  const f32 reciprocal = 1 / (f + 2);
  const f32 s = f * reciprocal;
  const f32 s_low = fma(-s, f, fma(s, -2.0f, f)) * reciprocal;

  constexpr Pair TWO_THIRDS = pair_of(2.0 / 3);
  const Pair square = exact_product(s, s);
  const f32 z = square.high;
  const Pair cube = exact_product(z, s);
  const Pair cubic = exact_product(cube.high, TWO_THIRDS.high);
  const f32 cubic_low = fma(fma(square.low, s, cube.low), TWO_THIRDS.high, cubic.low);

  const Pair linear = exact_sum(n * LN_2_HIGH, s + s);
  const Pair large = exact_sum(linear.high, cubic.high);
  const f32 from_s_low = fma(s_low, fma(z, z, z), s_low);
  const f32 lost = fma(from_s_low, 2.0f, cubic_low) + (linear.low + large.low);
  const f32 tail = polynomial(z, TWO_THIRDS.low, 0.40000153f, 0.2854709f, 0.23419644f);
  return exact_sum(large.high, fma(cube.high, tail, fma(n, LN_2_LOW, lost)));
}

INLINE f32 power(f32 x, f32 exponent) {
  const f32 size = fabs(x);
  const Pair log = log_as_pair(size);
  const Pair product = exact_product(size == 0 ? -infinity() : is_finite(size) ? log.high : size, exponent);
  const f32 low = fabs(product.high) < -EXP_MIN ? fma(log.low, exponent, product.low) : 0;
  // 0 times an infinity or a NaN counts as 0 here.
  const f32 high = exponent == 0 || size == 1 ? 0 : product.high;

  const Reduced reduced(at_most(at_least(high, EXP_MIN), EXP_MAX), low);
  const Pair linear = exact_sum(1, reduced.r.high);
  const f32 magnitude = reduced.scale(linear.high + (linear.low + reduced.beyond_linear()));

  const bool is_integer = floor(exponent) == exponent;
  const bool is_odd = is_integer && floor(exponent * 0.5f) != exponent * 0.5f;
  if (x < 0 && is_finite(x) && !is_integer) return bit_cast<f32>(0x7fc00000u);
  return is_odd ? copysign(magnitude, x) : magnitude;
}
