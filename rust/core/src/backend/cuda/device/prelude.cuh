// Types, conversions and op helpers for every kernel. It includes no header, so that only NVRTC is
// needed. Each function gives the bits of its counterpart in the kernels crate.

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
constexpr int BLOCK = 256;

template <class To, class From> INLINE To bit_cast(From from) {
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

template <class T> INLINE T constant(const u64* words) {
  if constexpr (sizeof(T) <= 8) {
    return bit_cast<T>(words[0]);
  } else {
    struct { u64 low, high; } both = {words[0], words[1]};
    return bit_cast<T>(both);
  }
}

template <class T, bool ALIGNED> INLINE T read(const char* from) {
  if constexpr (ALIGNED) {
    return *(const T*)from;
  } else {
    struct { char bytes[sizeof(T)]; } parts;
    UNROLL for (int i = 0; i < int(sizeof(T)); i++) parts.bytes[i] = from[i];
    return bit_cast<T>(parts);
  }
}

template <bool ALIGNED, class T> INLINE void write(char* to, T value) {
  if constexpr (ALIGNED) {
    *(T*)to = value;
  } else {
    struct Parts { char bytes[sizeof(T)]; };
    const Parts parts = bit_cast<Parts>(value);
    UNROLL for (int i = 0; i < int(sizeof(T)); i++) to[i] = parts.bytes[i];
  }
}

// Neighbouring elements, which move in vectors of up to 16 bytes.
template <class T, int V> struct alignas(sizeof(T) * V < 16 ? sizeof(T) * V : 16) Pack { T lane[V]; };

INLINE f32 infinity() { return bit_cast<f32>(0x7f800000u); }
template <class T> INLINE constexpr bool is_signed() { return T(-1) < T(1); }
template <class T> INLINE constexpr T highest() { return T(~0ull >> (64 - 8 * sizeof(T) + is_signed<T>())); }
INLINE bool sign_bit(f32 x) { return bit_cast<i32>(x) < 0; }
INLINE bool sign_bit(f64 x) { return bit_cast<i64>(x) < 0; }
template <class T> INLINE bool is_finite(T x) { return fabs(x) < T(infinity()); }

// The code of |x| in a format with M mantissa bits and no largest exponent.
template <int M, int BIAS> INLINE u32 narrow_code(f32 x) {
  const u32 bits = bit_cast<u32>(x) & 0x7fffffffu;
  const u32 magic = u32(127 + 24 - BIAS - M) << 23;
  if (bits < u32(128 - BIAS) << 23) return bit_cast<u32>(fabs(x) + bit_cast<f32>(magic)) - magic;
  return (bits + (1u << (22 - M)) - 1 + (bits >> (23 - M) & 1) - (u32(127 - BIAS) << 23)) >> (23 - M);
}

INLINE u8 with_sign(u32 code, u32 limit, f32 x) { return (code < limit ? code : limit) | (sign_bit(x) << 7); }

INLINE u16 to_float16(f32 x) {
  u16 half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
  return half;
}

INLINE f32 from_float16(u16 half) {
  f32 x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(half));
  return x;
}

INLINE u16 to_bfloat16(f32 x) {
  const u32 bits = bit_cast<u32>(x);
  return (x != x ? bits | 0x400000u : bits + 0x7fffu + (bits >> 16 & 1)) >> 16;
}

INLINE f32 from_bfloat16(u16 bits) { return bit_cast<f32>(u32(bits) << 16); }
INLINE u8 to_float8_e5m2(f32 x) { return with_sign(narrow_code<2, 15>(x), x != x ? 0x7e : 0x7c, x); }
INLINE f32 from_float8_e5m2(u8 bits) { return from_float16(u16(bits << 8)); }
INLINE u8 to_e4m3(f32 x, bool saturate) { return with_sign(narrow_code<3, 7>(x), saturate && x == x ? 0x7e : 0x7f, x); }

INLINE u8 to_float8_e4m3fn(f32 x) {
#if __CUDA_ARCH__ >= 890
  u16 pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));
  return u8(pair);
#else
  return to_e4m3(x, true);
#endif
}

// Placed in a float16, the code has the value wanted over 256, subnormals included.
INLINE f32 from_float8_e4m3fn(u8 bits) {
  const u32 code = bits & 0x7f;
  return from_float16(u16((code == 0x7f ? 0x7e00 : code << 7) | (bits & 0x80) << 8)) * 256.0f;
}

INLINE f32 to_odd(f64 x) {
  const f32 nearest = f32(x);
  return bit_cast<f32>((bit_cast<u32>(nearest) - (fabs(f64(nearest)) > fabs(x))) | (f64(nearest) != x));
}

INLINE f32 to_odd(u64 x) { return to_odd(f64(x >> 53 ? (x | ((x & 0x7ff) + 0x7ff)) & ~0x7ffull : x)); }
INLINE f32 to_odd(i64 x) { return x < 0 ? -to_odd(0 - u64(x)) : to_odd(u64(x)); }
INLINE f32 to_odd(i32 x) { return to_odd(f64(x)); }
INLINE f32 to_odd(u32 x) { return to_odd(f64(x)); }

template <class R, class T> INLINE R saturate(T x) {
  constexpr R HIGH = highest<R>();
  constexpr R LOW = R(~HIGH);
  return x >= T(HIGH / 2 + 1) * 2 ? HIGH : x <= T(LOW) ? LOW : x == x ? R(x) : R(0);
}

// The least of two floats, where NaN wins and -0 is below 0.
template <class T> INLINE T lesser(T a, T b) { return a < b || a != a || (a == b && sign_bit(a)) ? a : b; }

template <class T> INLINE T remainder_int(T a, T b) {
  if (b == 0 || (is_signed<T>() && b == T(-1))) return 0;
  const T rest = a % b;
  return rest != 0 && (rest > 0) != (b > 0) ? rest + b : rest;
}

template <class T, class U> INLINE T floor_divide_int(T a, T b) {
  if (b == 0 || (is_signed<T>() && b == T(-1))) return T(U(a) * U(b));
  const T rest = a % b;
  return a / b - (rest != 0 && (rest > 0) != (b > 0));
}

template <class T, class U> INLINE T pow_int(T a, T b) {
  U product = 1;
  U base = U(a);
  for (U exponent = U(b); exponent != 0; exponent >>= 1, base *= base) product *= exponent & 1 ? base : 1;
  return T(product);
}

template <class T> INLINE T remainder_float(T a, T b) {
  const T rest = fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : copysign(rest, b);
}

template <class T> INLINE T floor_divide(T a, T b) {
  if (b == 0 || !is_finite(a) || !is_finite(b)) return a / b;
  const T rest = fmod(a, b);
  const T nearly = (a - rest) / b - T(rest != 0 && (rest < 0) != (b < 0));
  return nearly == 0 ? copysign(nearly, a / b) : floor(nearly) + T(nearly - floor(nearly) > T(0.5));
}

// Only folds, scans and users' kernels compute on these. Elementwise ops work on the parts.
template <class T> struct alignas(2 * sizeof(T)) Complex {
  T re, im;
  Complex() = default;
  INLINE Complex(T re, T im = 0) : re(re), im(im) {}
  template <class From> INLINE explicit Complex(Complex<From> z) : re(z.re), im(z.im) {}
  INLINE Complex operator+(Complex b) const { return {re + b.re, im + b.im}; }
  INLINE Complex operator-(Complex b) const { return {re - b.re, im - b.im}; }
  INLINE bool operator==(Complex b) const { return re == b.re && im == b.im; }
  INLINE Complex operator*(Complex b) const {
    return *this == T(1) ? b : b == T(1) ? *this : Complex(re * b.re - im * b.im, re * b.im + im * b.re);
  }
};
typedef Complex<f32> c64;
typedef Complex<f64> c128;
