// cuBLAS's strided, batched product, as its manual defines it.

#include <complex>
#include <cstring>
#include <functional>

extern "C" int emulated_enqueue(void* stream, std::function<void()> work);

using Number = std::complex<double>;

static Number get(const void* data, int type, long at) {
  switch (type) {
    case 0: return ((const float*)data)[at];
    case 1: return ((const double*)data)[at];
    case 2: return double(((const _Float16*)data)[at]);
    case 4: return ((const std::complex<float>*)data)[at];
    case 5: return ((const Number*)data)[at];
  }
  const unsigned bits = unsigned(((const unsigned short*)data)[at]) << 16;
  float value;
  return memcpy(&value, &bits, 4), value;
}

static void set(void* data, int type, long at, Number value) {
  if (type == 0) ((float*)data)[at] = value.real();
  if (type == 1) ((double*)data)[at] = value.real();
  if (type == 4) ((std::complex<float>*)data)[at] = value;
  if (type == 5) ((Number*)data)[at] = value;
}

extern "C" {
int cublasCreate_v2(void*** handle) { return *handle = new void*, 0; }
int cublasSetStream_v2(void** handle, void* stream) { return *handle = stream, 0; }
int cublasSetMathMode(void**, int) { return 0; }

int cublasGemmStridedBatchedEx(void** handle, int flip_a, int flip_b, int m, int n, int k, const void* alpha, const void* a,
                               int a_type, int lda, long a_step, const void* b, int b_type, int ldb, long b_step,
                               const void* beta, void* c, int c_type, int ldc, long c_step, int count, int compute, int) {
  if (lda < (flip_a ? k : m) || ldb < (flip_b ? n : k) || ldc < m || (compute == 70) != (c_type == 1 || c_type == 5)) return 7;
  if (c_type == 5 && (size_t(alpha) | size_t(beta)) % 16) return 7;
  const Number scale = get(alpha, c_type, 0);
  if (get(beta, c_type, 0) != 0.0) return 15;
  return emulated_enqueue(*handle, [=] {
    for (long batch = 0; batch < count; batch++) for (long i = 0; i < m; i++) for (long j = 0; j < n; j++) {
      Number sum = 0;
      for (long l = 0; l < k; l++) {
        sum += get(a, a_type, batch * a_step + (flip_a ? l + i * lda : i + l * lda)) *
               get(b, b_type, batch * b_step + (flip_b ? j + l * ldb : l + j * ldb));
      }
      set(c, c_type, batch * c_step + i + j * ldc, scale * sum);
    }
  });
}
}
