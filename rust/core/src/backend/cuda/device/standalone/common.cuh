// What the kernels that are not generated share. Each takes one struct, which params.rs mirrors field
// for field.

// The threads that run in lockstep.
constexpr int WARP = 32;
constexpr u32 WHOLE_WARP = ~0u;

INLINE i64 thread_number() { return i64(blockIdx.x) * BLOCK + threadIdx.x; }

// The `value` of a member of this thread's warp, counting round. All members must call it together.
template <class T> INLINE T shuffle(T value, int member) {
  constexpr int WORDS = (sizeof(T) + 3) / 4;
  u32 words[WORDS] = {};
  memcpy(words, &value, sizeof(T));
  UNROLL for (int i = 0; i < WORDS; i++) words[i] = __shfl_sync(WHOLE_WARP, words[i], member);
  memcpy(&value, words, sizeof(T));
  return value;
}

template <class T> INLINE T sum_over_warp(T value) {
  UNROLL for (int distance = WARP / 2; distance > 0; distance /= 2) value += shuffle(value, threadIdx.x ^ distance);
  return value;
}

// A bool in memory, where any byte but 0 is true.
struct Truth {
  u8 byte;
  Truth() = default;
  INLINE explicit Truth(u64 number) : byte(number != 0) {}
  INLINE operator u32() const { return byte != 0; }
};

struct Division { i64 quotient, remainder; };

// Divides numbers that are not negative by multiplying, since a GPU has no instruction to divide.
struct Divisor {
  i64 value;
  u64 magic, shift;

  INLINE Division divide(i64 number) const {
    const i64 quotient = (__umul64hi(number, magic) + number) >> u32(shift);
    return {quotient, number - quotient * value};
  }
};

// Matrices of `len` rows. Each column is a lane, which is cut into parts of `part_len` rows. A part is
// taken by a team, which is a warp or a single thread.
struct Lanes {
  i64 teams, len, part_len;
  Divisor columns, parts;
};

// A team's part of a lane. Teams are numbered by matrix, then by part, and then by column.
template <int TEAM> struct Part {
  i64 team, matrix, column, first_row, end_row;
  int member;

  INLINE explicit Part(const Lanes& lanes) {
    team = u64(thread_number()) / TEAM;
    member = threadIdx.x % TEAM;
    const Division by_column = lanes.columns.divide(team);
    const Division by_part = lanes.parts.divide(by_column.quotient);
    matrix = by_part.quotient;
    column = by_column.remainder;
    first_row = by_part.remainder * lanes.part_len;
    end_row = min(first_row + lanes.part_len, lanes.len);
  }

  // The index of its lane's first element, in matrices of `len` rows.
  INLINE i64 lane_start(const Lanes& lanes, i64 len) const { return matrix * len * lanes.columns.value + column; }
};
