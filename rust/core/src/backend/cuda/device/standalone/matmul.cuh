// Products of integer matrices. `Sum` is unsigned and at least as wide as `T`, so it wraps as `T` does.

template <class T> struct Product {
  T* out;
  const char* left;   // Matrices of `rows` by `depth`.
  const char* right;  // Matrices of `depth` by `cols`.
  i64 matrices, rows, cols, depth;
  i64 left_strides[3], right_strides[3];  // Bytes between matrices, rows and columns.
};

// Each thread takes one result. This is for results too thin to fill a tile.
template <class T, class Sum> __global__ void thin_matmul(const Product<T> p) {
  const i64 thread = thread_number();
  const i64 matrix = thread / p.cols / p.rows;
  if (matrix >= p.matrices) return;
  const char* row = p.left + matrix * p.left_strides[0] + thread / p.cols % p.rows * p.left_strides[1];
  const char* col = p.right + matrix * p.right_strides[0] + thread % p.cols * p.right_strides[2];
  Sum sum = 0;
  for (i64 i = 0; i < p.depth; i++) {
    sum += Sum(read<T, true>(row + i * p.left_strides[2])) * Sum(read<T, true>(col + i * p.right_strides[1]));
  }
  p.out[thread] = T(sum);
}

constexpr int TILE_SIDE = 64;
constexpr int TILE_DEPTH = 16;

// An axis of an operand, from the corner of a tile on.
struct Edge { i64 remaining, stride; };

// Some of the depth of a tile's rows or columns, in shared memory. The odd pitch avoids bank conflicts.
template <class Sum> using Panel = Sum[TILE_DEPTH][TILE_SIDE + 1];

// Fills a panel, with zeros past the operand's edges. Neighbouring threads read along its denser axis.
template <class T, class Sum> INLINE void fill_panel(Panel<Sum>& panel, const char* corner, Edge side, Edge depth) {
  const bool is_dense_in_depth = depth.stride < side.stride;
  UNROLL for (int first = 0; first < TILE_SIDE * TILE_DEPTH; first += BLOCK) {
    const int slot = first + threadIdx.x;
    const int deep = is_dense_in_depth ? slot % TILE_DEPTH : slot / TILE_SIDE;
    const int along = is_dense_in_depth ? slot / TILE_DEPTH : slot % TILE_SIDE;
    const bool is_inside = deep < depth.remaining && along < side.remaining;
    panel[deep][along] = is_inside ? Sum(read<T, true>(corner + deep * depth.stride + along * side.stride)) : 0;
  }
}

// Each block takes a square tile of results, and each thread 4 by 4 of those.
template <class T, class Sum> __global__ void tiled_matmul(const Product<T> p) {
  constexpr int THREADS_PER_SIDE = 16;
  constexpr int EACH = TILE_SIDE / THREADS_PER_SIDE;
  __shared__ Panel<Sum> left_panel, right_panel;
  const u32 down = (p.rows + TILE_SIDE - 1) / TILE_SIDE;
  const u32 across = (p.cols + TILE_SIDE - 1) / TILE_SIDE;
  const i64 matrix = blockIdx.x / across / down;
  const i64 top = i64(blockIdx.x / across % down) * TILE_SIDE;
  const i64 first_col = i64(blockIdx.x % across) * TILE_SIDE;
  const char* left = p.left + matrix * p.left_strides[0] + top * p.left_strides[1];
  const char* right = p.right + matrix * p.right_strides[0] + first_col * p.right_strides[2];
  const Edge rows = {p.rows - top, p.left_strides[1]};
  const Edge cols = {p.cols - first_col, p.right_strides[2]};
  const int y = threadIdx.x / THREADS_PER_SIDE;
  const int x = threadIdx.x % THREADS_PER_SIDE;

  Sum sums[EACH][EACH] = {};
  for (i64 done = 0; done < p.depth; done += TILE_DEPTH) {
    fill_panel<T, Sum>(left_panel, left + done * p.left_strides[2], rows, {p.depth - done, p.left_strides[2]});
    fill_panel<T, Sum>(right_panel, right + done * p.right_strides[1], cols, {p.depth - done, p.right_strides[1]});
    __syncthreads();
    _Pragma("unroll 4") for (int deep = 0; deep < TILE_DEPTH; deep++) {
      UNROLL for (int i = 0; i < EACH; i++) {
        UNROLL for (int j = 0; j < EACH; j++) {
          sums[i][j] += left_panel[deep][y + i * THREADS_PER_SIDE] * right_panel[deep][x + j * THREADS_PER_SIDE];
        }
      }
    }
    __syncthreads();
  }
  UNROLL for (int i = 0; i < EACH; i++) {
    UNROLL for (int j = 0; j < EACH; j++) {
      const i64 row = top + y + i * THREADS_PER_SIDE;
      const i64 col = first_col + x + j * THREADS_PER_SIDE;
      if (row < p.rows && col < p.cols) p.out[(matrix * p.rows + row) * p.cols + col] = T(sums[i][j]);
    }
  }
}
