// Multiplying a few inputs by quantised weights, which are decoded in registers.

enum class Code { I8, I4, E4M3, E5M2 };

// A thread takes this many neighbouring weights of a row at a time. They share a scale.
constexpr int GROUP = 8;
// A warp takes this many rows, so each input that it loads is used that many times.
constexpr int ROWS = 4;

struct Packed {
  f32* out;
  const f32* inputs;
  const u8* codes;
  const f32* scales;
  i64 input_count, rows, cols;
  i64 row_bytes, scales_per_row;
  Divisor block_rows, block_cols;  // The shape of the blocks that share a scale.
  Divisor input_sets;              // The warps that share some rows.
};

// V neighbours. Unless they are known to be WHOLE and aligned, those from `count` on are zeros.
template <bool WHOLE, int V, class T> INLINE Pack<T, V> load_neighbours(const T* from, int count) {
  if (WHOLE) return read<Pack<T, V>, true>((const char*)from);
  Pack<T, V> pack;
  UNROLL for (int i = 0; i < V; i++) pack.lane[i] = i < count ? from[i] : 0;
  return pack;
}

// The level that a byte holds. For int4, `half` chooses its low or its high four bits.
template <Code CODE> INLINE f32 decode(u8 byte, int half) {
  if (CODE == Code::I8) return f32(i8(byte));
  if (CODE == Code::I4) return f32(int(byte >> 4 * half & 15) - 8);
  return CODE == Code::E4M3 ? from_float8_e4m3fn(byte) : from_float8_e5m2(byte);
}

// Each warp multiplies its rows by a set of INPUTS inputs. Past the last row or input, it repeats that.
template <Code CODE, int INPUTS, bool WHOLE> __global__ void packed_linear(const Packed p) {
  constexpr int PER_BYTE = CODE == Code::I4 ? 2 : 1;
  const int member = threadIdx.x % WARP;
  const Division warp = p.input_sets.divide(u64(thread_number()) / WARP);
  const i64 first_row = warp.quotient * ROWS;
  const i64 first_input = warp.remainder * INPUTS;
  if (first_row >= p.rows) return;

  f32 sums[ROWS][INPUTS] = {};
  for (i64 col = GROUP * member; col < p.cols; col += GROUP * WARP) {
    const int count = WHOLE ? GROUP : min(p.cols - col, i64(GROUP));
    const i64 block_col = p.block_cols.divide(col).quotient;
    f32 weights[ROWS][GROUP];
    UNROLL for (int r = 0; r < ROWS; r++) {
      const i64 row = min(first_row + r, p.rows - 1);
      const u8* codes = p.codes + row * p.row_bytes + u64(col) / PER_BYTE;
      const auto bytes = load_neighbours<WHOLE, GROUP / PER_BYTE>(codes, (count + PER_BYTE - 1) / PER_BYTE);
      const f32 scale = p.scales[p.block_rows.divide(row).quotient * p.scales_per_row + block_col];
      UNROLL for (int i = 0; i < GROUP; i++) {
        weights[r][i] = i < count ? decode<CODE>(bytes.lane[i / PER_BYTE], i % PER_BYTE) * scale : 0;
      }
    }
    UNROLL for (int n = 0; n < INPUTS; n++) {
      const f32* input = p.inputs + min(first_input + n, p.input_count - 1) * p.cols;
      const auto values = load_neighbours<WHOLE, GROUP>(input + col, count);
      UNROLL for (int r = 0; r < ROWS; r++) {
        UNROLL for (int i = 0; i < GROUP; i++) sums[r][n] = fma(weights[r][i], values.lane[i], sums[r][n]);
      }
    }
  }
  UNROLL for (int n = 0; n < INPUTS; n++) {
    UNROLL for (int r = 0; r < ROWS; r++) {
      const f32 sum = sum_over_warp(sums[r][n]);
      const bool exists = first_input + n < p.input_count && first_row + r < p.rows;
      if (member == 0 && exists) p.out[(first_input + n) * p.rows + first_row + r] = sum;
    }
  }
}
