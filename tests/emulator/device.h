// What NVRTC gives a kernel, for the host's compiler. It includes no header, to compile quickly.

#define __CUDA_ARCH__ 750
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#define memcpy __builtin_memcpy
#define __builtin_assume(condition) ((condition) ? void() : __builtin_trap())

struct Dim { unsigned x, y, z; };
struct Thread { Dim thread, block, threads, blocks; void (*barrier)(bool is_for_block); };
extern "C" { Thread emulated; }
#define threadIdx emulated.thread
#define blockIdx emulated.block
#define blockDim emulated.threads
#define gridDim emulated.blocks

inline void __syncthreads() { emulated.barrier(true); }

// The word that each member of a whole warp gives. Two sets alternate, since a member may give its next
// word before the others have read this one.
inline const unsigned* exchange(unsigned word) {
  static unsigned words[2][32], turns[32];
  unsigned* set = words[turns[threadIdx.x % 32]++ % 2];
  set[threadIdx.x % 32] = word;
  emulated.barrier(false);
  return set;
}
inline unsigned __shfl_sync(unsigned, unsigned word, int member) { return exchange(word)[member & 31]; }
inline unsigned __ballot_sync(unsigned, bool vote) {
  const unsigned* votes = exchange(vote);
  unsigned bits = 0;
  for (int member = 0; member < 32; member++) bits |= votes[member] << member;
  return bits;
}

inline long long clock64() { static long long cycles; return cycles += 1 << 20; }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
template <class T> T min(T a, T b) { return b < a ? b : a; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }
template <class T> T atomicAdd(T* to, T by) { return (*to += by) - by; }
template <class T> T atomicCAS(T* to, T expected, T with) { T old = *to; *to = old == expected ? with : old; return old; }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
template <class T> T atomicMax(T* to, T by) { T old = *to; *to = by > old ? by : old; return old; }

#define UNARY(name) \
  inline float name(float a) { return __builtin_##name##f(a); } \
  inline double name(double a) { return __builtin_##name(a); }
#define BINARY(name) \
  inline float name(float a, float b) { return __builtin_##name##f(a, b); } \
  inline double name(double a, double b) { return __builtin_##name(a, b); }
UNARY(fabs) UNARY(rint) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(sqrt) UNARY(erf) UNARY(erfc)
UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(log2) UNARY(log10)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
BINARY(pow) BINARY(fmod) BINARY(copysign) BINARY(atan2) BINARY(hypot) BINARY(nextafter) BINARY(fmin) BINARY(fmax)

// The operands of an inline PTX statement. `nvrtc.cpp` turns the two conversions into these calls.
inline void convert(unsigned short& to, float from) { _Float16 half = from; memcpy(&to, &half, 2); }
inline void convert(float& to, unsigned short from) { _Float16 half; memcpy(&half, &from, 2); to = half; }

template <int... I> struct Indices {};
template <class... A, int... I> void call(void (*kernel)(A...), void** args, Indices<I...>) { kernel(*(A*)args[I]...); }
template <int N, int... I> auto indices() {
  if constexpr (N == 0) return Indices<I...>{};
  else return indices<N - 1, N - 1, I...>();
}
template <class... A> void call(void (*kernel)(A...), void** args) { call(kernel, args, indices<sizeof...(A)>()); }
template <class... A> const int* sizes(void (*)(A...)) {
  static const int all[] = {int(sizeof(A))..., 0};
  return all;
}
