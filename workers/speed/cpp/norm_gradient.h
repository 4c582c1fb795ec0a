// What turns the gradient of a norm's result into that of its input.

#pragma once

#include "vectors.h"

class NormGradient {
  const float *centre, *scale, *flat, *tilt;

 public:
  // The four factors lie `count` apart, and this sample's channels begin at `first`.
  NormGradient(const float* factors, int64_t count, int64_t first)
      : centre(factors + first), scale(centre + count), flat(scale + count), tilt(flat + count) {}

  // `step` is from one pixel of dx to the next.
  template <class T, class To>
  void apply(const T* dy, const T* x, int64_t pixels, int64_t channels, To* dx,
             int64_t step) const {
    const NormGradient own = *this;  // which no store can change
    for (int64_t p = 0; p < pixels; p++, dy += channels, x += channels, dx += step) {
      auto gradient = [&](int64_t c, auto at) {
        const auto offset = at(x + c) - at(own.centre + c);
        return at(own.scale + c) * (at(dy + c) - at(own.flat + c) - at(own.tilt + c) * offset);
      };
      int64_t c = 0;
      for (; c + LANES <= channels; c += LANES)
        store(dx + c, gradient(c, [](auto address) { return vector_at(address); }));
      for (; c < channels; c++) dx[c] = gradient(c, [](auto address) { return float(*address); });
    }
  }
};
