// Random numbers, from the words that the CPU's kernels use. Each thread takes one block of a stream.

// A block of Philox 4x32-10.
struct Block {
  u32 words[4];

  INLINE Block(u64 key, u64 counter) : words{u32(counter), u32(counter >> 32), 0, 0} {
    UNROLL for (u32 round = 0; round < 10; round++) {
      const u64 first = words[0] * 0xd2511f53ull;
      const u64 second = words[2] * 0xcd9e8d57ull;
      words[0] = u32(second >> 32) ^ words[1] ^ (u32(key) + round * 0x9e3779b9u);
      words[1] = u32(second);
      words[2] = u32(first >> 32) ^ words[3] ^ (u32(key >> 32) + round * 0xbb67ae85u);
      words[3] = u32(first);
    }
  }

  INLINE u64 half(int number) const { return words[2 * number] | u64(words[2 * number + 1]) << 32; }

  // The fraction in [0, 1) that the top `bits` of a word make, where words are as wide as F.
  template <class F> INLINE F fraction(int number, int bits) const {
    if constexpr (sizeof(F) == 4) return F(words[number] & ~0u << (32 - bits)) * 0x1p-32f;
    else return F(half(number) & ~0ull << (64 - bits)) * 0x1p-64;
  }
};

// Writes this thread's numbers, apart from any that are past the end.
template <class T, int V> INLINE void write_own(T* out, i64 count, const Pack<T, V>& numbers) {
  const i64 first = thread_number() * V;
  if (first + V <= count) return write<true>((char*)(out + first), numbers);
  UNROLL for (int j = 0; j < V; j++) {
    if (first + j < count) out[first + j] = numbers.lane[j];
  }
}

template <class T> struct Fractions {
  T* out;
  i64 count;
  u64 key, first_block;
  i32 bits;
};

template <class T, class F> __global__ void fractions(const Fractions<T> p) {
  constexpr int V = sizeof(Block) / sizeof(F);
  const Block block(p.key, p.first_block + thread_number());
  Pack<T, V> numbers;
  UNROLL for (int j = 0; j < V; j++) numbers.lane[j] = T(block.fraction<F>(j, p.bits));
  write_own(p.out, p.count, numbers);
}

template <class T> struct Normals {
  T* out;
  i64 count;
  u64 key, first_radius_block, first_angle_block;
  f64 mean, std;
};

// The Box-Muller transform.
template <class T, class F> __global__ void normals(const Normals<T> p) {
  constexpr int V = sizeof(Block) / sizeof(F);
  constexpr int DIGITS = sizeof(F) == 4 ? 24 : 53;
  const Block radii(p.key, p.first_radius_block + thread_number());
  const Block angles(p.key, p.first_angle_block + thread_number());
  Pack<T, V> numbers;
  UNROLL for (int j = 0; j < V; j++) {
    const F radius = sqrt(log(1 - radii.fraction<F>(j, DIGITS)) * -2);
    const F angle = angles.fraction<F>(j, DIGITS) * F(6.283185307179586);
    // This leaves out the cosine's path for huge angles, which takes float64 and a stack.
    __builtin_assume(fabs(angle) < 7);
    numbers.lane[j] = T(radius * cos(angle) * F(p.std) + F(p.mean));
  }
  write_own(p.out, p.count, numbers);
}

template <class T> struct Integers {
  T* out;
  i64 count;
  u64 key, first_block, least, span;
};

// `least` plus the top 64 bits of the 192-bit product of a block and the range. A range of 2^64 wraps to 0.
template <class T> __global__ void integers(const Integers<T> p) {
  if (thread_number() >= p.count) return;
  const Block block(p.key, p.first_block + thread_number());
  const u64 range = p.span + 1;
  const u64 middle = block.half(1) * range;
  const bool carries = middle + __umul64hi(block.half(0), range) < middle;
  p.out[thread_number()] = T(p.least + (range ? __umul64hi(block.half(1), range) + carries : block.half(1)));
}
