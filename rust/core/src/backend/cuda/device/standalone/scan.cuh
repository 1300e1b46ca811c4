// Running sums and products.

template <class In, class Total, class Out> struct Scan {
  Out* out;
  const In* input;
  const Total* carries;  // The running totals of the parts, or null.
  Lanes lanes;
  bool totals_only;
};

// Adding -0 changes no number, and adding +0 would change -0.
template <class T> INLINE T empty_sum() { return T(-0.0); }
template <> INLINE c128 empty_sum() { return c128(-0.0, -0.0); }

// Each team takes one part of a lane: for its total, or for its running values after the carry.
// Every partial result is of a run of neighbours, so terms that alternate in size do not overflow.
template <class In, class Total, class Out, bool IS_PRODUCT, int TEAM>
__global__ void scan(const Scan<In, Total, Out> p) {
  constexpr int LOADS = 4;  // Those that a thread has in flight.
  const auto combine = [](Total a, Total b) { return IS_PRODUCT ? a * b : a + b; };
  const Total identity = IS_PRODUCT ? Total(1) : empty_sum<Total>();
  const Part<TEAM> part(p.lanes);
  if (part.team >= p.lanes.teams) return;
  const i64 start = part.lane_start(p.lanes, p.lanes.len);
  const i64 columns = p.lanes.columns.value;

  Total carry = p.carries && part.first_row > 0 ? p.carries[part.team - columns] : identity;
  for (i64 top = part.first_row; top < part.end_row; top += LOADS * TEAM) {
    const i64 first = start + (top + part.member) * columns;
    const int remaining = min(part.end_row - top - part.member, i64(LOADS * TEAM));
    In terms[LOADS];
    UNROLL for (int j = 0; j < LOADS; j++) {
      if (j * TEAM < remaining) terms[j] = p.input[first + j * TEAM * columns];
    }
    UNROLL for (int j = 0; j < LOADS; j++) {
      Total running = j * TEAM < remaining ? Total(terms[j]) : identity;
      UNROLL for (int distance = 1; distance < TEAM; distance *= 2) {
        const Total earlier = shuffle(running, part.member + TEAM - distance);
        if (part.member >= distance) running = combine(earlier, running);
      }
      running = combine(carry, running);
      carry = TEAM == 1 ? running : shuffle(running, TEAM - 1);
      if (!p.totals_only && j * TEAM < remaining) p.out[first + j * TEAM * columns] = Out(running);
    }
  }
  if (p.totals_only && part.member == 0) p.out[part.team] = Out(carry);
}
