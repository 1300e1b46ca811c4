// The skeletons that run a generated stage. A stage gives its loop, `body` for V neighbouring
// elements at given byte offsets, and for a reduction `identity`, `merge` and `finish`.

// One axis of a loop over M operands.
template <int M> struct Axis {
  i64 extent;
  u32 magic, shift;  // With these, `locate` divides by the extent by multiplying.
  i64 stride[M];
};

// Outer axes tell threads apart, and a thread loops over inner ones. stage.rs builds this word by word.
template <int M, int OUTER, int INNER> struct Loop {
  char* data[M];
  i64 outer_count, inner_count, lanes, parts, span, part_stride;
  Axis<M> outer[OUTER ? OUTER : 1], inner[INNER ? INNER : 1];
  static constexpr int OUTER_RANK = OUTER, INNER_RANK = INNER;
};

// Adds to `at` each operand's offset for a row-major position on RANK axes.
template <int RANK, int M> INLINE void locate(const Axis<M>* axes, Index position, Index (&at)[M]) {
  UNROLL for (int d = RANK - 1; d >= 0; d--) {
    Index rest = 0;
    if (d > 0) {
      if constexpr (sizeof(Index) == 4) {
        rest = (__umulhi(u32(position), axes[d].magic) + u32(position)) >> axes[d].shift;
      } else {
        rest = u64(position) / u64(axes[d].extent);
      }
    }
    const Index index = position - rest * Index(axes[d].extent);
    UNROLL for (int m = 0; m < M; m++) at[m] += index * Index(axes[d].stride[m]);
    position = rest;
  }
}

// Fills in the offsets of the elements that follow the first along the columns.
template <int V, int M> INLINE void along(const Axis<M>& columns, Index (&at)[V][M]) {
  UNROLL for (int j = 1; j < V; j++) {
    UNROLL for (int m = 0; m < M; m++) at[j][m] = at[0][m] + j * Index(columns.stride[m]);
  }
}

enum Mode { Vector, Uniform, Each, Unaligned, Position };

template <Mode MODE, int m, class T, int V, int M>
INLINE void load(T (&x)[V], const char* data, const Index (&at)[V][M]) {
  if constexpr (MODE == Vector && V > 1) {
    const Pack<T, V> pack = read<Pack<T, V>, true>(data + at[0][m]);
    UNROLL for (int j = 0; j < V; j++) x[j] = pack.lane[j];
  } else if constexpr (MODE == Position) {
    UNROLL for (int j = 0; j < V; j++) x[j] = at[j][m];
  } else {
    UNROLL for (int j = 0; j < V; j++) x[j] = read<T, MODE != Unaligned>(data + at[MODE == Uniform ? 0 : j][m]);
  }
}

template <Mode MODE, int m, class T, int V, int M>
INLINE void store(const T (&x)[V], char* data, const Index (&at)[V][M]) {
  if constexpr (MODE == Vector && V > 1) {
    Pack<T, V> pack;
    UNROLL for (int j = 0; j < V; j++) pack.lane[j] = x[j];
    write<true>(data + at[0][m], pack);
  } else {
    UNROLL for (int j = 0; j < V; j++) write<MODE != Unaligned>(data + at[j][m], x[j]);
  }
}

template <int V, class S> INLINE void map_from(const S& s, Index first) {
  constexpr int RANK = decltype(s.loop)::OUTER_RANK;
  Index at[V][S::M] = {};
  typename S::Total unused[V];
  UNROLL for (int j = 0; j < (S::SAME_ROW ? 1 : V); j++) locate<RANK>(s.loop.outer, first + j, at[j]);
  if constexpr (S::SAME_ROW) along(s.loop.outer[RANK - 1], at);
  s.body(at, unused, {}, 0);
}

// Each thread takes WIDTH neighbouring elements.
template <class S> INLINE void run_map(const S& s) {
  const Index first = (Index(blockIdx.x) * BLOCK + Index(threadIdx.x)) * S::WIDTH;
  const Index count = Index(s.loop.outer_count);
  if (first + S::WIDTH <= count) {
    map_from<S::WIDTH>(s, first);
  } else if constexpr (S::WIDTH > 1) {
    _Pragma("unroll 1") for (Index i = first; i < count; i++) map_from<1>(s, i);
  }
}

// Each block takes a square. It reads the transposed inputs down their rows into shared memory, whose
// odd pitch avoids bank conflicts, and then works along the columns.
template <class S> INLINE void run_transposed(const S& s) {
  __shared__ typename S::Shared shared;
  constexpr int SIDE = S::SIDE;
  const Axis<S::M>& rows = s.loop.inner[0];
  const Axis<S::M>& columns = s.loop.inner[1];
  const u32 down = u32((rows.extent + SIDE - 1) / SIDE);
  const u32 across = u32((columns.extent + SIDE - 1) / SIDE);
  const Index top = Index(blockIdx.x / across % down) * SIDE;
  const Index left = Index(blockIdx.x % across) * SIDE;
  Index base[S::M] = {};
  locate<decltype(s.loop)::OUTER_RANK>(s.loop.outer, Index(blockIdx.x / across / down), base);
  UNROLL for (int phase = 0; phase < 2; phase++) {
    _Pragma("unroll 4") for (int slow = threadIdx.x / SIDE; slow < SIDE; slow += BLOCK / SIDE) {
      const int fast = threadIdx.x % SIDE;
      const int row = phase ? slow : fast;
      const int column = phase ? fast : slow;
      if (top + row < Index(rows.extent) && left + column < Index(columns.extent)) {
        Index at[1][S::M];
        typename S::Total unused[1];
        UNROLL for (int m = 0; m < S::M; m++) {
          at[0][m] = base[m] + (top + row) * Index(rows.stride[m]) + (left + column) * Index(columns.stride[m]);
        }
        if (phase == 0) s.fill(shared, column * (SIDE + 1) + row, at[0]);
        else s.body(at, unused, shared, column * (SIDE + 1) + row);
      }
    }
    if (phase == 0) __syncthreads();
  }
}

// V neighbouring pixels of C interleaved channels, which are loaded as whole vectors.
template <class T, int V, int C> struct Pixels {
  Pack<T, V> packs[C];

  INLINE void load(const char* from) {
    UNROLL for (int i = 0; i < C; i++) packs[i] = read<Pack<T, V>, true>(from + i * sizeof(packs[i]));
  }

  INLINE void pick(T (&x)[V], int channel) const {
    UNROLL for (int j = 0; j < V; j++) x[j] = packs[(j * C + channel) / V].lane[(j * C + channel) % V];
  }
};

// Each thread takes all channels of WIDTH neighbouring pixels. It keeps those of the interleaved inputs
// in registers, and works on one channel at a time.
template <class S> INLINE void run_channels(const S& s) {
  constexpr int RANK = decltype(s.loop)::OUTER_RANK;
  const Index first = (Index(blockIdx.x) * BLOCK + Index(threadIdx.x)) * S::WIDTH;
  if (first >= Index(s.loop.outer_count)) return;
  Index base[S::M] = {};
  locate<RANK>(s.loop.outer, first, base);
  typename S::Shared pixels;
  s.fill(pixels, 0, base);
  UNROLL for (int channel = 0; channel < S::CHANNELS; channel++) {
    Index at[S::WIDTH][S::M];
    typename S::Total unused[S::WIDTH];
    UNROLL for (int m = 0; m < S::M; m++) at[0][m] = base[m] + channel * Index(s.loop.inner[0].stride[m]);
    along(s.loop.outer[RANK - 1], at);
    s.body(at, unused, pixels, channel);
  }
}

// Room for a total of any dtype from each thread. The stages of a kernel use it in turn.
__shared__ c128 room_for_totals[BLOCK];

// `lanes` threads share the inner axes of one outer position, and merge their totals as a tree.
// Whichever of the two runs along the columns varies fastest among the threads.
template <class S> INLINE void run_reduce(const S& s) {
  typedef typename S::Total Total;
  constexpr int V = S::WIDTH;
  constexpr int M = S::M;
  constexpr int OUTER = decltype(s.loop)::OUTER_RANK;
  constexpr int INNER = decltype(s.loop)::INNER_RANK;
  constexpr int OUTER_WIDTH = S::COLUMNS_INNER ? 1 : V;
  constexpr int INNER_WIDTH = V / OUTER_WIDTH;
  const u32 lanes = u32(s.loop.lanes);
  const u32 slots = BLOCK / lanes;  // The outer positions that a block takes.
  const u32 parts = u32(s.loop.parts);
  const u32 part = blockIdx.x % parts;
  const u32 lane = S::COLUMNS_INNER ? threadIdx.x % lanes : threadIdx.x / slots;
  const u32 slot = S::COLUMNS_INNER ? threadIdx.x / lanes : threadIdx.x % slots;
  const Index position = (Index(blockIdx.x / parts) * Index(slots) + Index(slot)) * OUTER_WIDTH;
  const bool active = position < Index(s.loop.outer_count);
  const Axis<M>& columns = S::COLUMNS_INNER ? s.loop.inner[INNER ? INNER - 1 : 0] : s.loop.outer[OUTER ? OUTER - 1 : 0];

  Total total[V];
  if constexpr (S::FOLDS) {
    UNROLL for (int j = 0; j < V; j++) total[j] = S::identity();
  }
  Index base[M] = {};
  if (active) {
    locate<OUTER>(s.loop.outer, position, base);
    const Index begin = Index(part) * Index(s.loop.span);
    const Index remaining = Index(s.loop.inner_count) / INNER_WIDTH - begin;
    const Index end = begin + (remaining < Index(s.loop.span) ? remaining : Index(s.loop.span));
    _Pragma("unroll 2") for (Index step = begin + Index(lane); step < end; step += Index(lanes)) {
      Index at[V][M];
      UNROLL for (int m = 0; m < M; m++) at[0][m] = base[m];
      locate<INNER>(s.loop.inner, step * INNER_WIDTH, at[0]);
      along(columns, at);
      s.body(at, total, {}, 0);
    }
  }

  if constexpr (S::FOLDS) {
    Total* totals = (Total*)room_for_totals;
    UNROLL for (int j = 1; j < INNER_WIDTH; j++) total[0] = S::merge(total[0], total[j]);
    UNROLL for (int j = 0; j < OUTER_WIDTH; j++) {
      totals[threadIdx.x] = total[j];
      for (u32 half = lanes / 2; half > 0; half /= 2) {
        __syncthreads();
        const u32 partner = threadIdx.x + half * (S::COLUMNS_INNER ? 1 : slots);
        if (lane < half) totals[threadIdx.x] = S::merge(totals[threadIdx.x], totals[partner]);
      }
      if (active && lane == 0) {
        s.finish(totals[threadIdx.x], s.loop.data[M - 1] + base[M - 1] + j * columns.stride[M - 1] + part * s.loop.part_stride);
      }
      if (j + 1 < OUTER_WIDTH) __syncthreads();
    }
  }
}
