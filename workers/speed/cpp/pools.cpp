// 3×3 pooling with stride 1. Inner loops run over a whole row of the image.

#include "tensors.h"

namespace {

// One sample as float32 inside a border, so that a window needs no checks.
class Frame {
  const int64_t height, channels, length, line;
  Floats values;

 public:
  Frame(const Shape& s, float border)
      : height(s.height),
        channels(s.channels),
        length(s.width * channels),
        line(length + 2 * channels),
        values((height + 2) * line, border) {}
  template <class T>
  void load(const T* sample) {
    for (int64_t y = 0; y < height; y++)
      std::copy_n(sample + y * length, length, &values[(y + 1) * line + channels]);
  }
  // window(i, tap) is that neighbour of element i of row y.
  auto row(int64_t y) const {
    return [first = &values[y * line], down = line, across = channels](int64_t i, int tap) {
      return first[i + tap / 3 * down + tap % 3 * across];
    };
  }
};

template <class F>
inline void each_tap(F visit) {
  visit(0), visit(1), visit(2), visit(3), visit(4), visit(5), visit(6), visit(7), visit(8);
}

// pool(frames, y, at) for each row, with `at` as its place in the tensor. Each thread has a copy of
// `frames`, which load(frames, at) fills with a sample.
template <class Frames, class Load, class Pool>
void each_row(const Shape s, Frames frames, Load load, Pool pool) {
#pragma omp parallel for num_threads(s.threads) firstprivate(frames)
  for (int64_t n = 0; n < s.samples; n++) {
    load(frames, n * s.size());
    for (int64_t y = 0; y < s.height; y++) pool(frames, y, n * s.size() + y * s.width * s.channels);
  }
}

template <class T>
void max_pool(const Shape s, const T* x, T* result, uint8_t* chosen) {
  auto load = [=](Frame& frame, int64_t at) { frame.load(x + at); };
  each_row(s, Frame(s, -INFINITY), load, [=](const Frame& frame, int64_t y, int64_t at) {
    const auto window = frame.row(y);
    const int64_t length = s.width * s.channels;
    T* __restrict values = result + at;
    uint8_t* __restrict taps = chosen + at;
#pragma GCC ivdep
    for (int64_t i = 0; i < length; i++) {
      float best = -INFINITY, its_tap = 4;
      each_tap([&](int tap) {
        const float value = window(i, tap);
        const bool wins = (value > best) | (value != value);  // the first of equals, as in torch
        best = wins ? value : best, its_tap = wins ? float(tap) : its_tap;
      });
      values[i] = best, taps[i] = int32_t(its_tap);
    }
  });
}

template <class T>
void max_pool_backward(const Shape s, const T* dy, const uint8_t* chosen, T* dx) {
  using Frames = std::pair<Frame, Frame>;
  auto load = [=](Frames& both, int64_t at) {
    both.first.load(dy + at), both.second.load(chosen + at);
  };
  each_row(s, Frames({s, 0}, {s, 0}), load, [=](const Frames& both, int64_t y, int64_t at) {
    const auto gradient = both.first.row(y), choice = both.second.row(y);
    const int64_t length = s.width * s.channels;
    T* __restrict sums = dx + at;
#pragma GCC ivdep
    for (int64_t i = 0; i < length; i++) {
      float sum = 0;
      // Seen from the neighbour, this element lies at the opposite tap.
      each_tap([&](int tap) {
        const float value = gradient(i, tap);
        sum += choice(i, tap) == 8 - tap ? value : 0.f;
      });
      sums[i] = sum;
    }
  });
}

template <class T>
void average_pool(const Shape s, const T* x, T* result) {
  auto load = [=](Frame& frame, int64_t at) { frame.load(x + at); };
  each_row(s, Frame(s, 0), load, [=](const Frame& frame, int64_t y, int64_t at) {
    const auto window = frame.row(y);
    const int64_t length = s.width * s.channels;
    T* __restrict means = result + at;
#pragma GCC ivdep
    for (int64_t i = 0; i < length; i++) {
      float sum = 0;
      each_tap([&](int tap) { sum += window(i, tap); });
      means[i] = sum * (1.f / 9);
    }
  });
}

}  // namespace

extern "C" {
void run_max_pool(Shape* s, void* x, void* y, uint8_t* chosen) {
  DISPATCH(max_pool, Any{x}, Any{y}, chosen);
}
void run_max_pool_backward(Shape* s, void* dy, uint8_t* chosen, void* dx) {
  DISPATCH(max_pool_backward, Any{dy}, chosen, Any{dx});
}
void run_average_pool(Shape* s, void* x, void* y) { DISPATCH(average_pool, Any{x}, Any{y}); }
}
