// Products of small matrices, which are in the cache already and so need little packing.

#pragma once

#include "tensors.h"

#if defined(__AVX512F__)
constexpr int64_t LANES = 16;
#elif defined(__AVX__)
constexpr int64_t LANES = 8;
#else
constexpr int64_t LANES = 4;
#endif
constexpr int64_t PANEL = 2 * LANES;  // the columns that one tile covers

typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

inline Vector& vector_at(float* address) { return *reinterpret_cast<Vector*>(address); }
inline Vector vector_at(const float* address) { return *reinterpret_cast<const Vector*>(address); }
inline int64_t padded(int64_t count) { return (count + LANES - 1) / LANES * LANES; }

// Zeros that start on a cache line.
class Buffer {
  Floats values;

 public:
  explicit Buffer(int64_t count) : values(count + 16) {}
  float* data() { return values.data() + (-reinterpret_cast<uintptr_t>(values.data()) & 63) / 4; }
  void clear() { std::fill(values.begin(), values.end(), 0.f); }
};

// Two stretches of memory that are wanted next. A product leaves the bus idle, so it fetches them.
class Coming {
  uintptr_t next, end, second, second_end;

 public:
  template <class T>
  Coming(const T* one, int64_t count, const T* other, int64_t other_count)
      : next(uintptr_t(one)), end(next + count * sizeof(T)), second(uintptr_t(other)),
        second_end(second + other_count * sizeof(T)) {}
  // The start of that many cache lines, or `idle` once all are fetched.
  const char* take(int64_t lines, const void* idle) {
    if (next >= end) next = second, end = second_end, second = second_end;
    if (next >= end) return static_cast<const char*>(idle);
    return reinterpret_cast<const char*>(std::exchange(next, next + 64 * lines));
  }
};

struct Left {
  const float* values;
  int64_t row_step, depth_step;
};

struct Right {
  const float* values;
  int64_t depth_step, panel_step;
};

// Weights as the right side of a product, with each panel in one piece.
template <class F> Right packed(Buffer& buffer, int64_t depth, int64_t columns, F value_at) {
  float* values = buffer.data();
  for (int64_t j = 0; j < columns; j++)
    for (int64_t k = 0; k < depth; k++)
      values[(j / PANEL * depth + k) * PANEL + j % PANEL] = value_at(k, j);
  return {values, PANEL, depth * PANEL};
}

// ROWS × VECTORS sums stay in registers for the whole depth.
template <int ROWS, int VECTORS>
[[gnu::always_inline]] inline void multiply_tile(Left a, Right b, int64_t depth, float* c, int64_t columns, const float* start,
                   int64_t start_step, const char* coming) {
  Vector sums[ROWS][VECTORS];
#pragma GCC unroll 8
  for (int i = 0; i < ROWS; i++)
    for (int v = 0; v < VECTORS; v++) sums[i][v] = vector_at(start + i * start_step + v * LANES);
  auto add = [&]() __attribute__((always_inline)) {
#pragma GCC unroll 8
    for (int i = 0; i < ROWS; i++)
      for (int v = 0; v < VECTORS; v++)
        sums[i][v] += a.values[i * a.row_step] * vector_at(b.values + v * LANES);
    a.values += a.depth_step, b.values += b.depth_step;
  };
  for (int64_t k = 0; k < depth; k++) {
    __builtin_prefetch(coming + 8 * k, 0, 2);
    add();
  }
#pragma GCC unroll 8
  for (int i = 0; i < ROWS; i++)
    for (int v = 0; v < VECTORS; v++) vector_at(c + i * columns + v * LANES) = sums[i][v];
}

// c = a b + `bias` in each row or, without one, c += a b. `columns` is a multiple of LANES.
inline void multiply(Left a, Right b, int64_t rows, int64_t depth, int64_t columns, float* c,
                     const float* bias, Coming& coming) {
  for (int64_t j = 0; j < columns; j += PANEL, b.values += b.panel_step) {
    int64_t i = 0;
    auto tile = [&](auto height) __attribute__((always_inline)) {
      const Left part{a.values + i * a.row_step, a.row_step, a.depth_step};
      float* result = c + i * columns + j;
      const float* start = bias ? bias + j : result;
      const int64_t step = bias ? 0 : columns;
      const char* next = coming.take(depth / 8, b.values);
      if (j + PANEL <= columns) multiply_tile<height, 2>(part, b, depth, result, columns, start, step, next);
      else multiply_tile<height, 1>(part, b, depth, result, columns, start, step, next);
      i += height;
    };
    // Two rows alone would leave the units waiting, so eight go as four and four.
    while (rows - i >= 6 && rows - i != 8) tile(std::integral_constant<int, 6>{});
    while (rows - i >= 4) tile(std::integral_constant<int, 4>{});
    while (rows - i >= 1) tile(std::integral_constant<int, 1>{});
  }
}
