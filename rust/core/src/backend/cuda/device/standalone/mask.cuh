// Picking the elements under a mask. A warp takes a part of the mask in steps, at each of which every
// thread takes one flag. A thread's flags are kept as the bits of one word.

constexpr int STEPS = 32;

INLINE i64 part_number() { return u64(thread_number()) / WARP; }
INLINE i64 first_position() { return part_number() * (STEPS * WARP) + threadIdx.x % WARP; }

struct Flags {
  u32* words;
  i64* counts;
  const u8* flags;
  i64 len, parts;
};

// Packs the flags into words, and counts those that are set in each part.
__global__ void pack_flags(const Flags p) {
  if (part_number() >= p.parts) return;
  const u8* flags = p.flags + first_position();
  const int remaining = min(p.len - first_position(), i64(STEPS * WARP));
  u32 word = 0;
  UNROLL for (int step = 0; step < STEPS; step++) {
    const u8 flag = step * WARP < remaining ? flags[step * WARP] : 0;
    word |= u32(flag != 0) << step;
  }
  p.words[thread_number()] = word;
  const int count = sum_over_warp(__popc(word));
  if (threadIdx.x % WARP == 0) p.counts[part_number()] = count;
}

template <class T> struct Compaction {
  T* out;
  const T* values;  // Null if the positions themselves are picked.
  const u32* words;
  const i64* ends;  // The running sum of the counts.
  i64 parts;
};

// Writes the value or the position of each flag that is set, in order.
template <class T, bool PICKS_POSITIONS> __global__ void compact(const Compaction<T> p) {
  constexpr int LOADS = 8;  // Those that a thread has in flight.
  if (part_number() >= p.parts) return;
  const u32 earlier_members = (1u << threadIdx.x % WARP) - 1;
  T* next = p.out + (part_number() > 0 ? p.ends[part_number() - 1] : 0);
  u32 word = p.words[thread_number()];
  for (int step = 0; step < STEPS; step += LOADS, word >>= LOADS) {
    T picked[LOADS];
    UNROLL for (int j = 0; j < LOADS; j++) {
      const i64 position = first_position() + (step + j) * WARP;
      if constexpr (PICKS_POSITIONS) picked[j] = position;
      else if (word >> j & 1) picked[j] = p.values[position];
    }
    UNROLL for (int j = 0; j < LOADS; j++) {
      const u32 pickers = __ballot_sync(WHOLE_WARP, word >> j & 1);
      if (word >> j & 1) next[__popc(pickers & earlier_members)] = picked[j];
      next += __popc(pickers);
    }
  }
}
