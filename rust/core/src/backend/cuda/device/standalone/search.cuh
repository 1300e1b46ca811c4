// The positions of the greatest and least elements.

template <class T> struct Search {
  i64* out;
  const T* input;
  const i64* candidates;  // The rows of the input to choose among, which ascend in each lane; or null.
  i64 input_len;
  Lanes lanes;  // Those of the candidates if there are any, and otherwise of the input.
};

// A NaN beats every number.
template <bool GREATEST, class T> INLINE bool beats(T x, T other) {
  return other == other && !(GREATEST ? x <= other : x >= other);
}

// Each team finds the row of the first best element in one part of a lane.
template <class T, class Wide, bool GREATEST, bool HAS_CANDIDATES, int TEAM>
__global__ void best_position(const Search<T> p) {
  constexpr int LOADS = 8;  // Those that a thread has in flight.
  const Part<TEAM> part(p.lanes);
  if (part.team >= p.lanes.teams) return;
  const i64 columns = p.lanes.columns.value;
  const T* lane = p.input + part.lane_start(p.lanes, p.input_len);
  const int count = part.end_row - part.first_row;
  const auto row_of = [&](int number) {
    const i64 own_row = part.first_row + number;
    return HAS_CANDIDATES ? p.candidates[part.lane_start(p.lanes, p.lanes.len) + own_row * columns] : own_row;
  };

  // The members past the end of a short part all start from its last element.
  int best_number = min(part.member, count - 1);
  Wide best = lane[row_of(best_number) * columns];
  for (int first = part.member + TEAM; first < count; first += LOADS * TEAM) {
    T later[LOADS];
    UNROLL for (int j = 0; j < LOADS; j++) {
      if (first + j * TEAM < count) later[j] = lane[row_of(first + j * TEAM) * columns];
    }
    UNROLL for (int j = 0; j < LOADS; j++) {
      if (first + j * TEAM < count && beats<GREATEST, Wide>(later[j], best)) {
        best = later[j];
        best_number = first + j * TEAM;
      }
    }
  }
  UNROLL for (int distance = TEAM / 2; distance > 0; distance /= 2) {
    const Wide other = shuffle(best, part.member ^ distance);
    const int other_number = shuffle(best_number, part.member ^ distance);
    if (other_number < best_number ? !beats<GREATEST>(best, other) : beats<GREATEST>(other, best)) {
      best = other;
      best_number = other_number;
    }
  }
  if (part.member == 0) p.out[part.team] = row_of(best_number);
}
