// Kernels that are not generated. Each takes one struct, which params.rs mirrors field for field. Its
// first field is the number of threads that have work.

// Defines `thread`, and ends the threads that have no work.
#define THREAD(params) \
  const i64 thread = i64(blockIdx.x) * BLOCK + threadIdx.x; \
  if (thread >= params.threads) return

template <class T> INLINE T combine(T a, T b, bool is_product) { return is_product ? a * b : a + b; }
INLINE i64 combine(i64 a, i64 b, bool is_product) { return i64(combine(u64(a), u64(b), is_product)); }

template <class T> struct Scan {
  i64 threads;
  T* out;
  const T* input;    // Matrices of `len` rows and `inner` columns. Each column is a lane.
  const T* carries;  // The running totals of the chunks, or null.
  i64 len, inner, chunk_len;
  bool is_product, totals_only;
};

// Each thread takes one chunk of one lane: for its total, or for its running values after the carry.
template <class T> __global__ void scan(const Scan<T> p) {
  THREAD(p);
  const i64 chunks = (p.len + p.chunk_len - 1) / p.chunk_len;
  const i64 chunk = thread / p.inner % chunks;
  const i64 lane_start = thread / p.inner / chunks * p.len * p.inner + thread % p.inner;
  const i64 first = chunk * p.chunk_len;
  const i64 end = first + p.chunk_len < p.len ? first + p.chunk_len : p.len;
  const bool has_carry = p.carries && chunk > 0;
  T total = has_carry ? p.carries[thread - p.inner] : p.input[lane_start + first * p.inner];
  for (i64 row = first; row < end; row++) {
    const i64 index = lane_start + row * p.inner;
    if (has_carry || row > first) total = combine(total, p.input[index], p.is_product);
    if (!p.totals_only) p.out[index] = total;
  }
  if (p.totals_only) p.out[thread] = total;
}

template <class T> struct Search {
  i64 threads;
  i64* out;
  const T* input;  // Matrices of `len` rows and `inner` columns. Each column is a lane.
  i64 len, inner, part_len;
  bool seeks_greatest;
};

// The position of the first NaN, or else of the first extreme, in one part of one lane.
template <class T> __global__ void best_position(const Search<T> p) {
  THREAD(p);
  const i64 parts = (p.len + p.part_len - 1) / p.part_len;
  const i64 first = thread / p.inner % parts * p.part_len;
  const T* lane = p.input + thread / p.inner / parts * p.len * p.inner + thread % p.inner;
  i64 position = first;
  T best = lane[first * p.inner];
  for (i64 row = first + 1; row < first + p.part_len && row < p.len; row++) {
    const T x = lane[row * p.inner];
    if (best == best && (x != x || (p.seeks_greatest ? x > best : x < best))) {
      best = x;
      position = row;
    }
  }
  p.out[thread] = position;
}

// An offset that is to be skipped, and an empty slot of the hash table.
constexpr i64 BAD_OFFSET = i64(1ull << 63);

// Each block of an array has a run of elements at each of the offsets. Strides are in bytes.
struct Transfer {
  i64 threads;
  char* first_block;
  const i64* offsets;
  char* dense;
  i64 offset_count, block_stride, run_len, run_stride, dense_stride;
  i64 pieces;  // How many of the kernel's T make an element.
  bool is_scatter;
};

// Moves one element between its run and its place in dense memory.
template <class T> __global__ void transfer(const Transfer p) {
  THREAD(p);
  const i64 run = thread / p.run_len;
  const i64 offset = p.offsets[run % p.offset_count];
  if (offset == BAD_OFFSET) return;
  char* block = p.first_block + run / p.offset_count * p.block_stride;
  T* in_run = (T*)(block + offset + thread % p.run_len * p.run_stride);
  T* in_dense = (T*)(p.dense + thread * p.dense_stride);
  T* target = p.is_scatter ? in_run : in_dense;
  const T* source = p.is_scatter ? in_dense : in_run;
  for (i64 piece = 0; piece < p.pieces; piece++) target[piece] = source[piece];
}

struct Slot { i64 offset, last_thread; };

struct Repeats {
  i64 threads;
  i64* offsets;
  Slot* table;
  i64 slots;  // A power of two.
  bool marks;
};

// A first launch finds the last thread with each offset, in a hash table. A second marks the others.
__global__ void keep_last(const Repeats p) {
  THREAD(p);
  const i64 offset = p.offsets[thread];
  for (u64 probe = u64(offset) * 0x9e3779b97f4a7c15ull >> 20;; probe++) {
    Slot& slot = p.table[probe & (p.slots - 1)];
    const i64 found = p.marks ? slot.offset : i64(atomicCAS((u64*)&slot.offset, u64(BAD_OFFSET), u64(offset)));
    if (found != offset && found != BAD_OFFSET) continue;
    if (!p.marks) {
      atomicMax(&slot.last_thread, thread);
    } else if (slot.last_thread != thread) {
      p.offsets[thread] = BAD_OFFSET;
    }
    return;
  }
}

template <class T> struct Product {
  i64 threads;
  T* out;
  const char* left;   // Matrices of `rows` by `depth`.
  const char* right;  // Matrices of `depth` by `cols`.
  i64 rows, cols, depth;
  i64 left_strides[3], right_strides[3];  // Bytes between matrices, rows and columns.
};

template <class T> __global__ void integer_matmul(const Product<T> p) {
  THREAD(p);
  const i64 matrix = thread / p.cols / p.rows;
  const char* row = p.left + matrix * p.left_strides[0] + thread / p.cols % p.rows * p.left_strides[1];
  const char* col = p.right + matrix * p.right_strides[0] + thread % p.cols * p.right_strides[2];
  u64 sum = 0;
  for (i64 i = 0; i < p.depth; i++) {
    sum += u64(read<T, true>(row + i * p.left_strides[2])) * u64(read<T, true>(col + i * p.right_strides[1]));
  }
  p.out[thread] = T(sum);
}

struct Random {
  i64 threads;
  u64* out;
  u64 key, first_block, most;
  bool is_bounded;  // Whether a block gives one integer from 0 to `most`, or its bits as two.
};

// Each thread makes one block of Philox 4x32-10.
__global__ void philox(const Random p) {
  THREAD(p);
  const u64 counter = p.first_block + thread;
  u32 state[4] = {u32(counter), u32(counter >> 32), 0, 0};
  u32 key[2] = {u32(p.key), u32(p.key >> 32)};
  UNROLL for (int round = 0; round < 10; round++) {
    const u64 first = state[0] * 0xd2511f53ull;
    const u64 second = state[2] * 0xcd9e8d57ull;
    state[0] = u32(second >> 32) ^ state[1] ^ key[0];
    state[1] = u32(second);
    state[2] = u32(first >> 32) ^ state[3] ^ key[1];
    state[3] = u32(first);
    key[0] += 0x9e3779b9u;
    key[1] += 0xbb67ae85u;
  }
  const u64 low = state[0] | u64(state[1]) << 32;
  const u64 high = state[2] | u64(state[3]) << 32;
  if (!p.is_bounded) {
    p.out[2 * thread] = low;
    p.out[2 * thread + 1] = high;
    return;
  }
  // The top 64 bits of the 192-bit product of the block and the range. A range of 2^64 wraps to 0.
  const u64 range = p.most + 1;
  const u64 middle = high * range;
  const bool carries = middle + __umul64hi(low, range) < middle;
  p.out[thread] = range ? __umul64hi(high, range) + carries : high;
}

enum Code { CODE_I8 = 0, CODE_I4 = 1, CODE_E4M3 = 2, CODE_E5M2 = 3 };

struct Packed {
  i64 threads;
  f32* out;
  const f32* inputs;
  const u8* codes;
  const f32* scales;
  i64 rows, cols;              // The shape of the weights.
  i64 block_rows, block_cols;  // The shape of the blocks that share a scale.
  i32 code;
};

// The level that a byte holds. For int4, `half` chooses its low or its high four bits.
INLINE f32 decode(u32 byte, i32 code, int half) {
  if (code == CODE_I8) return f32(i8(byte));
  if (code == CODE_I4) return f32(int(byte >> 4 * half & 15) - 8);
  return code == CODE_E4M3 ? from_float8_e4m3fn(u8(byte)) : from_float8_e5m2(u8(byte));
}

// A team of threads takes one result. Each decodes eight weights at a time, which share a scale.
__global__ void packed_linear(const Packed p) {
  constexpr int TEAM = 32;
  __shared__ f32 sums[BLOCK];
  const i64 thread = i64(blockIdx.x) * BLOCK + threadIdx.x;
  const i64 result = thread / TEAM;
  const i64 row = result % p.rows;
  const int member = threadIdx.x % TEAM;
  const int shift = p.code == CODE_I4;  // It turns a count of codes into a count of bytes.
  f32 sum = 0;
  // Threads that have no work must still reach the barrier.
  if (thread < p.threads) {
    const u8* codes = p.codes + row * ((p.cols + shift) >> shift);
    const f32* input = p.inputs + result / p.rows * p.cols;
    const f32* scales = p.scales + row / p.block_rows * ((p.cols + p.block_cols - 1) / p.block_cols);
    for (i64 col = 8 * member; col < p.cols; col += 8 * TEAM) {
      const u8* source = codes + (col >> shift);
      const int count = p.cols - col < 8 ? int(p.cols - col) : 8;
      u64 bytes = 0;
      if (count == 8 && u64(source) % (8 >> shift) == 0) {
        bytes = shift ? *(const u32*)source : *(const u64*)source;
      } else {
        for (int i = 0; i < (count + shift) >> shift; i++) bytes |= u64(source[i]) << 8 * i;
      }
      const f32 scale = scales[col / p.block_cols];
      UNROLL for (int i = 0; i < 8; i++) {
        if (i < count) sum += decode(u8(bytes >> 8 * (i >> shift)), p.code, i & 1) * scale * input[col + i];
      }
    }
  }
  sums[threadIdx.x] = sum;
  __syncthreads();
  if (member == 0 && thread < p.threads) {
    for (int other = 1; other < TEAM; other++) sum += sums[threadIdx.x + other];
    p.out[result] = sum;
  }
}
