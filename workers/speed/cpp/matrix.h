// Products of small matrices, which are in the cache already and so need little packing.

#pragma once

#include <array>

#include "vectors.h"

constexpr int64_t BLOCK = 64;                    // pixels in one product
constexpr int64_t WIDEST = LANES == 16 ? 4 : 2;  // vectors in a tile, as the registers allow
constexpr int64_t PANEL = WIDEST * LANES;

// Two stretches of memory that are wanted next. A product leaves the bus idle, so it fetches them.
class Coming {
  uintptr_t next, end, second, second_end;

 public:
  template <class T>
  Coming(const T* one, int64_t count, const T* other, int64_t other_count)
      : next(uintptr_t(one)),
        end(next + count * sizeof(T)),
        second(uintptr_t(other)),
        second_end(second + other_count * sizeof(T)) {}
  // The start of that many cache lines, or `idle` once all are fetched.
  const char* take(int64_t lines, const void* idle) {
    if (next >= end) next = second, end = second_end, second = second_end;
    if (next >= end) return static_cast<const char*>(idle);
    return reinterpret_cast<const char*>(std::exchange(next, next + 64 * lines));
  }
};

template <bool PAIRED>
constexpr int64_t STRIDE = LANES == 16 ? 32 << PAIRED : 8;  // bytes a step

struct Left {
  const float* values;
  int64_t row_step, depth_step;
};

struct Right {
  const float* values;
  int64_t depth_step, panel_step;
};

// ROWS × VECTORS sums stay in registers for the whole depth.
template <bool PAIRED, int ROWS, int VECTORS>
[[gnu::always_inline]] inline void multiply_tile(Left a, Right b, int64_t depth, float* c,
                                                 int64_t columns, const float* start,
                                                 int64_t start_step, const char* coming) {
  Vector sums[ROWS][VECTORS];
#pragma GCC unroll 32
  for (int t = 0; t < ROWS * VECTORS; t++) {
    const int i = t / VECTORS, v = t % VECTORS;
    sums[i][v] = vector_at(start + i * start_step + v * LANES);
  }
  for (int64_t k = 0; k < depth; k++, a.values += a.depth_step, b.values += b.depth_step) {
    __builtin_prefetch(coming + STRIDE<PAIRED> * k, 0, 2);
#pragma GCC unroll 32
    for (int t = 0; t < ROWS * VECTORS; t++) {
      const int i = t / VECTORS, v = t % VECTORS;
      const Vector right = vector_at(b.values + v * LANES);
      sums[i][v] = plus_product<PAIRED>(sums[i][v], a.values[i * a.row_step], right);
    }
  }
#pragma GCC unroll 32
  for (int t = 0; t < ROWS * VECTORS; t++) {
    const int i = t / VECTORS, v = t % VECTORS;
    vector_at(c + i * columns + v * LANES) = sums[i][v];
  }
}

template <bool PAIRED, int VECTORS>
[[gnu::noinline]] void multiply_panel(Left a, Right b, int64_t rows, int64_t depth, int64_t columns,
                                      float* c, const float* bias, Coming& coming) {
  auto tile = [&](auto height) __attribute__((always_inline)) {
    const char* next = coming.take(depth * STRIDE<PAIRED> / 64, b.values);
    multiply_tile<PAIRED, height, VECTORS>(a, b, depth, c, columns, bias ? bias : c,
                                           bias ? 0 : columns, next);
    rows -= height, a.values += height * a.row_step, c += height * columns;
  };
  constexpr int TALL = VECTORS == WIDEST ? 6 : 8;
  // Two rows alone would leave the units waiting, so eight never go as six and two.
  while (rows >= TALL && (rows != 8 || TALL == 8)) tile(std::integral_constant<int, TALL>{});
  while (rows >= 4) tile(std::integral_constant<int, 4>{});
  while (rows >= 1) tile(std::integral_constant<int, 1>{});
}

// c = a b + `bias` in each row or, without one, c += a b. `columns` is a multiple of LANES.
template <bool PAIRED>
void multiply(Left a, Right b, int64_t rows, int64_t depth, int64_t columns, float* c,
              const float* bias, Coming& coming) {
  constexpr std::array BY_VECTORS{multiply_panel<PAIRED, 1>, multiply_panel<PAIRED, 2>,
                                  multiply_panel<PAIRED, WIDEST - 1>,
                                  multiply_panel<PAIRED, WIDEST>};
  for (int64_t j = 0; j < columns; j += PANEL, b.values += b.panel_step) {
    const auto panel = BY_VECTORS[std::min(WIDEST, (columns - j) / LANES) - 1];
    panel(a, b, rows, depth, columns, c + j, bias ? bias + j : nullptr, coming);
  }
}

// Pixels in float32, each padded to whole vectors.
struct Map {
  const float* values;
  int64_t channels, step;
};

// Weights as the right side of a product, with each panel in one piece.
template <bool PAIRED>
struct Weights {
  const int64_t depth, columns;
  Buffer panels;

  template <class F>
  Weights(int64_t inputs, int64_t outputs, F value_at)
      : depth(PAIRED ? (inputs + 1) / 2 : inputs),
        columns(padded(outputs)),
        panels(depth * (columns + PANEL)) {
    for (int64_t k = 0; k < inputs; k++)
      for (int64_t j = 0; j < outputs; j++) {
        float* word = panels.data() + (j / PANEL * depth + (k >> PAIRED)) * PANEL + j % PANEL;
        if (PAIRED)
          reinterpret_cast<Bf16*>(word)[k % 2] = value_at(k, j);
        else
          *word = value_at(k, j);
      }
  }
};

// The two products of a 1×1 convolution, for one thread.
template <bool PAIRED>
class Products {
  Buffer left, right;

 public:
  explicit Products(int64_t most_channels)
      : left(PAIRED * BLOCK * most_channels), right(PAIRED * BLOCK * most_channels) {}

  // result = map × weights + bias
  void apply(Map map, int64_t pixels, Weights<PAIRED>& weights, const float* bias, float* result,
             Coming& coming) {
    const Right b{weights.panels.data(), PANEL, weights.depth * PANEL};
    for (int64_t i = 0; i < pixels; i += BLOCK) {
      const int64_t rows = std::min(BLOCK, pixels - i);
      Left a{map.values + i * map.step, map.step, 1};
      if constexpr (PAIRED) {
        const int64_t all = padded(map.channels);
        copy_pixels(a.values, map.step, reinterpret_cast<Bf16*>(left.data()), all, rows, all);
        a = {left.data(), all / 2, 1};
      }
      multiply<PAIRED>(a, b, rows, weights.depth, weights.columns, result + i * weights.columns,
                       bias, coming);
    }
  }

  // sums += oneᵀ × other
  void add_outer(Map one, Map other, int64_t pixels, float* sums, Coming& coming) {
    for (int64_t i = 0; i < pixels; i += BLOCK) {
      const int64_t count = std::min(BLOCK, pixels - i);
      const Map a = block(one, i, count, left), b = block(other, i, count, right);
      multiply<PAIRED>({a.values, 1, a.step}, {b.values, b.step, PANEL}, a.channels,
                       PAIRED ? (count + 1) / 2 : count, padded(b.channels), sums, nullptr, coming);
    }
  }

 private:
  // Here the depth runs over pixels, so it is they that go in pairs.
  static Map block(Map map, int64_t first, int64_t count, Buffer& buffer) {
    const float* from = map.values + first * map.step;
    if constexpr (PAIRED) {
      float* to = buffer.data();
      for (int64_t i = 0; i < count; i += 2, from += 2 * map.step, to += map.step)
        for (int64_t c = 0; c < map.channels; c += LANES) {
          const Vector second = i + 1 < count ? vector_at(from + map.step + c) : Vector{};
          vector_at(to + c) = paired(vector_at(from + c), second);
        }
      from = buffer.data();
    }
    return {from, map.channels, map.step};
  }
};
