// Gathering and scattering by offsets.

// An offset that is to be skipped, and an empty slot of the hash table.
constexpr i64 BAD_OFFSET = i64(1ull << 63);

// Each block of an array has a run of items at each of the offsets. An item is some pieces, which lie
// together. Strides are in bytes.
struct Transfer {
  char* first_block;
  const i64* offsets;
  char* dense;
  i64 pieces, block_stride, run_stride;
  Divisor pieces_per_item, items_per_run, runs_per_block;
  bool is_scatter;
  bool repeats_one_item;  // Whether the dense memory is one item, to scatter everywhere.
};

// Each thread moves one piece between its run and its place in dense memory.
template <class Piece> __global__ void transfer(const Transfer p) {
  const i64 thread = thread_number();
  if (thread >= p.pieces) return;
  const Division item = p.pieces_per_item.divide(thread);
  const Division run = p.items_per_run.divide(item.quotient);
  const Division block = p.runs_per_block.divide(run.quotient);
  const i64 offset = p.offsets[block.remainder];
  if (offset == BAD_OFFSET) return;
  char* item_start = p.first_block + block.quotient * p.block_stride + offset + run.remainder * p.run_stride;
  Piece* in_run = (Piece*)item_start + item.remainder;
  Piece* in_dense = (Piece*)p.dense + (p.repeats_one_item ? item.remainder : thread);
  *(p.is_scatter ? in_run : in_dense) = *(p.is_scatter ? in_dense : in_run);
}

struct Slot { i64 offset, last_thread; };

struct Repeats {
  i64* offsets;
  Slot* table;
  i64 count;
  i64 slots;  // A power of two.
  bool marks;
};

// A first launch finds the last thread with each offset, in a hash table. A second marks the others.
__global__ void keep_last(const Repeats p) {
  const i64 thread = thread_number();
  if (thread >= p.count) return;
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
