// 3×3 depthwise filters on one sample of float32, whose channels fill whole vectors.

#pragma once

#include "vectors.h"

class Depthwise {
  const int64_t height, width, channels, line;
  Buffer outside;  // a line of zeros

  // visit(above, middle, below, c, y) for each line that a stride keeps, and each vector of
  // channels.
  template <class P, class F>
  void each_line(P x, int64_t stride, F visit) {
    for (int64_t y = 0; y < height; y += stride) {
      const P middle = x + y * line, above = y ? middle - line : outside.data();
      const P below = y + 1 < height ? middle + line : outside.data();
      for (int64_t c = 0; c < channels; c += LANES) visit(above + c, middle + c, below + c, c, y);
    }
  }

  // visit(tap, address) for the window around pixel x, but for columns that lie outside.
  template <class P, class F>
  void window(P above, P middle, P below, int64_t x, F visit) const {
    auto column = [&](int t) {
      const int64_t at = (x + t - 1) * channels;
      visit(t, above + at), visit(t + 3, middle + at), visit(t + 6, below + at);
    };
    if (x > 0) column(0);
    column(1);
    if (x + 1 < width) column(2);
  }

  int64_t kept(int64_t stride) const { return (width + stride - 1) / stride; }

 public:
  explicit Depthwise(const Shape& s)
      : height(s.height),
        width(s.width),
        channels(padded(s.channels)),
        line(width * channels),
        outside(line) {}

  // `taps` has the nine vectors of some channels together. `step` is from one result pixel to the
  // next.
  void filter(const float* x, const float* taps, int64_t stride, float* result, int64_t step) {
    const int64_t count = kept(stride), next = channels;
    each_line(x, stride, [&](auto above, auto middle, auto below, int64_t c, int64_t y) {
      const float* w = taps + 9 * c;
      float* to = result + y / stride * count * step + c;
      if (stride > 1) {
        for (int64_t i = 0; i < count; i++, to += step) {
          Vector sum{};
          window(above, middle, below, i * stride,
                 [&](int t, auto at) { sum += vector_at(w + t * LANES) * vector_at(at); });
          vector_at(to) = sum;
        }
        return;
      }
      // Each column is read once, and adds to the three results that it reaches.
      Vector k[9];
      for (int t = 0; t < 9; t++) k[t] = vector_at(w + t * LANES);
      auto with = [&](Vector sum, int t, Vector a, Vector b, Vector d) {
        return sum + k[t] * a + k[t + 3] * b + k[t + 6] * d;
      };
      Vector a = vector_at(above), b = vector_at(middle), d = vector_at(below);
      Vector current = with(Vector{}, 1, a, b, d), coming = with(Vector{}, 0, a, b, d);
      for (int64_t at = next; at < count * next; at += next, to += step) {
        a = vector_at(above + at), b = vector_at(middle + at), d = vector_at(below + at);
        vector_at(to) = with(current, 2, a, b, d);
        current = with(coming, 1, a, b, d), coming = with(Vector{}, 0, a, b, d);
      }
      vector_at(to) = current;
    });
  }

  void add_taps_gradient(const float* x, const float* dresult, int64_t stride, float* dtaps) {
    const int64_t count = kept(stride), step = channels;
    each_line(x, stride, [&](auto above, auto middle, auto below, int64_t c, int64_t y) {
      const float* from = dresult + y / stride * count * step + c;
      Vector sums[9];
      for (int t = 0; t < 9; t++) sums[t] = vector_at(dtaps + 9 * c + t * LANES);
      if (stride > 1) {
        for (int64_t i = 0; i < count; i++, from += step)
          window(above, middle, below, i * stride,
                 [&](int t, auto at) { sums[t] += vector_at(from) * vector_at(at); });
      } else {
        Vector before{}, here = vector_at(from);
        for (int64_t i = 0; i < count; i++) {
          const Vector after = i + 1 < count ? vector_at(from + (i + 1) * step) : Vector{};
          auto add = [&](int t, Vector value) {
            sums[t] += after * value, sums[t + 1] += here * value, sums[t + 2] += before * value;
          };
          add(0, vector_at(above + i * step)), add(3, vector_at(middle + i * step)),
              add(6, vector_at(below + i * step));
          before = here, here = after;
        }
      }
      for (int t = 0; t < 9; t++) vector_at(dtaps + 9 * c + t * LANES) = sums[t];
    });
  }

  // The gradient of x under a stride. Without one, it is `filter` with the taps mirrored.
  void spread(const float* dresult, const float* taps, int64_t stride, float* dx) {
    const int64_t count = kept(stride), step = channels;
    std::fill_n(dx, height * line, 0.f);
    each_line(dx, stride, [&](auto above, auto middle, auto below, int64_t c, int64_t y) {
      const float* from = dresult + y / stride * count * step + c;
      for (int64_t i = 0; i < count; i++, from += step) {
        const Vector value = vector_at(from);
        window(above, middle, below, i * stride, [&](int t, auto at) {
          vector_at(at) += vector_at(taps + 9 * c + t * LANES) * value;
        });
      }
    });
    outside.clear();
  }
};
