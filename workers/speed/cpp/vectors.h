// The CPU's vectors, and its bfloat16 instructions where it has them.

#pragma once

#include "tensors.h"

#if defined(__AVX__)
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
constexpr int64_t LANES = 16;
#elif defined(__AVX__)
constexpr int64_t LANES = 8;
#else
constexpr int64_t LANES = 4;
#endif

typedef float Vector __attribute__((vector_size(4 * LANES)));
// A type of its own, since GCC keeps no array of these in registers.
typedef float Stored __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

inline Stored& vector_at(float* address) { return *reinterpret_cast<Stored*>(address); }
inline Vector vector_at(const float* address) { return *reinterpret_cast<const Stored*>(address); }
inline void store(float* address, Vector values) { vector_at(address) = values; }
inline int64_t padded(int64_t count) { return (count + LANES - 1) / LANES * LANES; }

inline Vector vector_at(const Bf16* address) {
#if defined(__AVX512F__)
  const __m256i bits = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(address));
  return Vector(_mm512_slli_epi32(_mm512_cvtepu16_epi32(bits), 16));
#else
  Vector values;
  for (int i = 0; i < LANES; i++) values[i] = address[i];
  return values;
#endif
}

inline void store(Bf16* address, Vector values) {
#if defined(__AVX512BF16__)
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(address), __m256i(_mm512_cvtneps_pbh(values)));
#else
  for (int i = 0; i < LANES; i++) address[i] = values[i];
#endif
}

// A paired word has two bfloat16 in the place of one float32, and multiplies both at once.
template <class T>
constexpr bool IS_PAIRED = false;
Vector paired(Vector first, Vector second);

template <bool PAIRED>
Vector plus_product(Vector sum, float a, Vector b) {
  return sum + a * b;
}

#if defined(__AVX512BF16__)
template <>
constexpr inline bool IS_PAIRED<Bf16> = true;

inline Vector paired(Vector first, Vector second) {
  const __m512i in_turn =
      _mm512_set_epi16(31, 15, 30, 14, 29, 13, 28, 12, 27, 11, 26, 10, 25, 9, 24, 8,  //
                       23, 7, 22, 6, 21, 5, 20, 4, 19, 3, 18, 2, 17, 1, 16, 0);
  return Vector(_mm512_permutexvar_epi16(in_turn, __m512i(_mm512_cvtne2ps_pbh(second, first))));
}

template <>
inline Vector plus_product<true>(Vector sum, float a, Vector b) {
  return _mm512_dpbf16_ps(sum, __m512bh(_mm512_set1_ps(a)), __m512bh(b));
}
#endif

// Zeros that start on a cache line.
class Buffer {
  Floats values;

 public:
  explicit Buffer(int64_t count) : values(count + 16) {}
  float* data() { return values.data() + (-reinterpret_cast<uintptr_t>(values.data()) & 63) / 4; }
  void clear() { std::fill(values.begin(), values.end(), 0.f); }
};

template <class From, class To>
void copy_pixels(const From* from, int64_t from_step, To* to, int64_t to_step, int64_t pixels,
                 int64_t channels) {
  if (from_step == channels && to_step == channels) channels *= pixels, pixels = 1;
  for (int64_t p = 0; p < pixels; p++, from += from_step, to += to_step) {
    int64_t c = 0;
    for (; c + LANES <= channels; c += LANES) store(to + c, vector_at(from + c));
    for (; c < channels; c++) to[c] = float(from[c]);
  }
}
