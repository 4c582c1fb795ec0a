// What the kernels share. Every tensor is channels last, in float32 or bfloat16.
//
// No sum depends on how samples fall to threads, so results are repeatable.

#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>
#include <vector>

struct Shape {
  int64_t samples, height, width, channels, is_bf16, threads;
  int64_t pixels() const { return height * width; }
  int64_t size() const { return pixels() * channels; }  // of one sample
};

using Floats = std::vector<float>;

struct Bf16 {
  uint16_t bits;
  Bf16(float value) {  // to the nearest, and a NaN stays one
    uint32_t wide;
    std::memcpy(&wide, &value, 4);
    bits = (value != value ? 0x7fc00000 : wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  operator float() const {
    uint32_t wide = uint32_t(bits) << 16;
    float value;
    std::memcpy(&value, &wide, 4);
    return value;
  }
};

// What turns the gradient of a norm's result into that of its input. Each is samples × channels.
struct NormGradient {
  const float *centre, *scale, *flat, *tilt;
  NormGradient(const float* stacked, int64_t count, int64_t first)
      : centre(stacked + first), scale(centre + count), flat(scale + count), tilt(flat + count) {}
  float of(float dy, float x, int64_t c) const { return scale[c] * (dy - flat[c] - tilt[c] * (x - centre[c])); }
};

// For one sample. `step` is from one pixel of dx to the next.
template <class T, class To>
void through_norm(const NormGradient norm, const T* dy, const T* x, int64_t pixels, int64_t channels,
                  To* dx, int64_t step) {
  for (int64_t p = 0; p < pixels; p++, dy += channels, x += channels, dx += step)
#pragma omp simd
    for (int64_t c = 0; c < channels; c++) dx[c] = norm.of(dy[c], x[c], c);
}

// A tensor of whichever type its Shape says.
struct Any {
  void* address;
  template <class T> operator T*() const { return static_cast<T*>(address); }
};

#define DISPATCH(kernel, ...) \
  s->is_bf16 ? kernel<Bf16>(*s, __VA_ARGS__) : kernel<float>(*s, __VA_ARGS__)
