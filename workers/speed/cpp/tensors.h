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

struct [[gnu::may_alias]] Bf16 {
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

// A tensor of whichever type its Shape says.
struct Any {
  void* address;
  template <class T>
  operator T*() const {
    return static_cast<T*>(address);
  }
};

#define DISPATCH(kernel, ...) \
  s->is_bf16 ? kernel<Bf16>(*s, __VA_ARGS__) : kernel<float>(*s, __VA_ARGS__)
