// What a user's elementwise code sees as `_ind`.
struct Indexer {
  i64 count;
  INLINE i64 size() const { return count; }
};
