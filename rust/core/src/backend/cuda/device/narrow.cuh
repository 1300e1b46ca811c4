// The narrow floats as types, which convert to and from float32.

template <class Bits, f32 (*WIDEN)(Bits), Bits (*NARROW)(f32)> struct Narrow {
  Bits bits;
  Narrow() = default;
  template <class From> INLINE Narrow(From x) : bits(NARROW(to_odd(f64(x)))) {}
  INLINE Narrow(f32 x) : bits(NARROW(x)) {}
  INLINE operator f32() const { return WIDEN(bits); }
  template <class By> INLINE Narrow& operator+=(By by) { return *this = f32(*this) + by; }
  template <class By> INLINE Narrow& operator-=(By by) { return *this = f32(*this) - by; }
  template <class By> INLINE Narrow& operator*=(By by) { return *this = f32(*this) * by; }
  template <class By> INLINE Narrow& operator/=(By by) { return *this = f32(*this) / by; }
};

typedef Narrow<u16, from_float16, to_float16> float16;
typedef Narrow<u16, from_bfloat16, to_bfloat16> bfloat16;
typedef Narrow<u8, from_float8_e4m3fn, to_float8_e4m3fn> float8_e4m3fn;
typedef Narrow<u8, from_float8_e5m2, to_float8_e5m2> float8_e5m2;
