// Kernels that are not generated. Each takes one struct of 8-byte fields, of which the first is the
// number of threads that have work.

#define THREAD(params) \
  const i64 thread = i64(blockIdx.x) * BLOCK + threadIdx.x; \
  if (thread >= params.threads) return

template <class T> INLINE T combine(T a, T b, bool product) { return product ? a * b : a + b; }
INLINE i64 combine(i64 a, i64 b, bool product) { return i64(combine(u64(a), u64(b), product)); }

template <class T> struct Scan { i64 threads; T* out; const T *input, *carries; i64 len, inner, chunk, product, totals_only; };

// Each thread takes one chunk of one lane: for its total, or for its running values after the carry.
template <class T> __global__ void scan(const Scan<T> p) {
  THREAD(p);
  const i64 chunks = (p.len + p.chunk - 1) / p.chunk, chunk = thread / p.inner % chunks;
  const i64 lane = thread / p.inner / chunks * p.len * p.inner + thread % p.inner;
  const i64 first = chunk * p.chunk, end = first + p.chunk < p.len ? first + p.chunk : p.len;
  const bool carried = p.carries && chunk > 0;
  T total = carried ? p.carries[thread - p.inner] : p.input[lane + first * p.inner];
  for (i64 at = first; at < end; at++) {
    if (carried || at > first) total = combine(total, p.input[lane + at * p.inner], p.product != 0);
    if (!p.totals_only) p.out[lane + at * p.inner] = total;
  }
  if (p.totals_only) p.out[thread] = total;
}

template <class T> struct Search { i64 threads; i64* out; const T* input; i64 len, inner, part, greatest; };

// The position of the first NaN, or else of the first extreme, in one part of one lane.
template <class T> __global__ void best_position(const Search<T> p) {
  THREAD(p);
  const i64 parts = (p.len + p.part - 1) / p.part, first = thread / p.inner % parts * p.part;
  const T* lane = p.input + thread / p.inner / parts * p.len * p.inner + thread % p.inner;
  i64 position = first;
  T best = lane[first * p.inner];
  for (i64 at = first + 1; at < first + p.part && at < p.len; at++) {
    const T x = lane[at * p.inner];
    if (best == best && (x != x || (p.greatest ? x > best : x < best))) best = x, position = at;
  }
  p.out[thread] = position;
}

constexpr i64 BAD = i64(1ull << 63);

struct Transfer { i64 threads; char* base; const i64* offsets; char* dense; i64 count, run, block_stride, stride, step, pieces, scatter; };

// Moves one element, in pieces of type T, between a checked offset and its place in a dense tensor.
template <class T> __global__ void transfer(const Transfer p) {
  THREAD(p);
  const i64 item = thread / p.run, offset = p.offsets[item % p.count];
  if (offset == BAD) return;
  T* picked = (T*)(p.base + item / p.count * p.block_stride + offset + thread % p.run * p.stride);
  T* packed = (T*)(p.dense + thread * p.step);
  for (i64 piece = 0; piece < p.pieces; piece++) (p.scatter ? picked : packed)[piece] = (p.scatter ? packed : picked)[piece];
}

struct Repeats { i64 threads; i64* offsets; struct { i64 offset, last; }* table; i64 slots, phase; };

// Phase 0 finds the last thread with each offset, in a hash table. Phase 1 marks the others.
__global__ void keep_last(const Repeats p) {
  THREAD(p);
  const i64 offset = p.offsets[thread];
  for (u64 probe = u64(offset) * 0x9e3779b97f4a7c15ull >> 20;; probe++) {
    auto& slot = p.table[probe & (p.slots - 1)];
    const i64 found = p.phase ? slot.offset : i64(atomicCAS((u64*)&slot.offset, u64(BAD), u64(offset)));
    if (found == offset || found == BAD) {
      if (!p.phase) atomicMax(&slot.last, thread);
      else if (slot.last != thread) p.offsets[thread] = BAD;
      return;
    }
  }
}

template <class T> struct Product { i64 threads; T* out; const char *a, *b; i64 m, n, k, a_strides[3], b_strides[3]; };

template <class T> __global__ void integer_matmul(const Product<T> p) {
  THREAD(p);
  const i64 batch = thread / p.n / p.m;
  const char* a = p.a + batch * p.a_strides[0] + thread / p.n % p.m * p.a_strides[1];
  const char* b = p.b + batch * p.b_strides[0] + thread % p.n * p.b_strides[2];
  u64 sum = 0;
  for (i64 at = 0; at < p.k; at++) sum += u64(read<T, true>(a + at * p.a_strides[2])) * u64(read<T, true>(b + at * p.b_strides[1]));
  p.out[thread] = T(sum);
}

struct Random { i64 threads; u64* out; u64 key, first, bounded, most; };

__global__ void philox(const Random p) {
  THREAD(p);
  const u64 counter = p.first + thread;
  u32 x[4] = {u32(counter), u32(counter >> 32), 0, 0}, key[2] = {u32(p.key), u32(p.key >> 32)};
  UNROLL for (int round = 0; round < 10; round++) {
    const u64 a = x[0] * 0xd2511f53ull, b = x[2] * 0xcd9e8d57ull;
    x[0] = u32(b >> 32) ^ x[1] ^ key[0], x[1] = u32(b), x[2] = u32(a >> 32) ^ x[3] ^ key[1], x[3] = u32(a);
    key[0] += 0x9e3779b9u, key[1] += 0xbb67ae85u;
  }
  const u64 low = x[0] | u64(x[1]) << 32, high = x[2] | u64(x[3]) << 32, range = p.most + 1;
  if (!p.bounded) {
    p.out[2 * thread] = low, p.out[2 * thread + 1] = high;
  } else {
    const u64 middle = high * range;
    p.out[thread] = range ? __umul64hi(high, range) + (middle + __umul64hi(low, range) < middle) : high;
  }
}

struct Packed { i64 threads; f32* out; const f32* x; const u8* codes; const f32* scales; i64 height, width, n, k, code; };

INLINE f32 decode(u32 byte, i64 code, int half) {
  return code == 0 ? f32(i8(byte)) : code == 1 ? f32(int(byte >> 4 * half & 15) - 8)
       : code == 2 ? from_float8_e4m3fn(u8(byte)) : from_float8_e5m2(u8(byte));
}

// A team of 32 threads takes one result. Each decodes eight weights at a time, which share a scale.
__global__ void packed_linear(const Packed p) {
  __shared__ f32 sums[BLOCK];
  const i64 thread = i64(blockIdx.x) * BLOCK + threadIdx.x, result = thread / 32, row = result % p.n;
  const int member = threadIdx.x % 32, shift = p.code == 1;
  f32 sum = 0;
  if (thread < p.threads) {
    const u8* codes = p.codes + row * ((p.k + shift) >> shift);
    const f32* x = p.x + result / p.n * p.k;
    const f32* scales = p.scales + row / p.height * ((p.k + p.width - 1) / p.width);
    for (i64 col = 8 * member; col < p.k; col += 8 * 32) {
      const u8* from = codes + (col >> shift);
      const int count = p.k - col < 8 ? int(p.k - col) : 8;
      u64 bytes = 0;
      if (count == 8 && u64(from) % (8 >> shift) == 0) bytes = shift ? *(const u32*)from : *(const u64*)from;
      else for (int i = 0; i < (count + shift) >> shift; i++) bytes |= u64(from[i]) << 8 * i;
      const f32 scale = scales[col / p.width];
      UNROLL for (int i = 0; i < 8; i++) {
        if (i < count) sum += decode(u8(bytes >> 8 * (i >> shift)), p.code, i & 1) * scale * x[col + i];
      }
    }
  }
  sums[threadIdx.x] = sum;
  __syncthreads();
  if (member == 0 && thread < p.threads) {
    for (int other = 1; other < 32; other++) sum += sums[threadIdx.x + other];
    p.out[result] = sum;
  }
}
