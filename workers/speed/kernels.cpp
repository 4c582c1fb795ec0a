// Normalisation and 3×3 pooling for channels-last tensors on a CPU.
//
// These layers wait on memory, so each kernel reads its tensors as few times as it can. Inner
// loops run over many pixels at once, which fills the vector units at any number of channels.
// No sum depends on how samples fall to threads, so results are repeatable.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

struct Shape {
  int64_t samples, height, width, channels, is_bf16, threads;
  int64_t pixels() const { return height * width; }
  int64_t size() const { return pixels() * channels; }  // of one sample
};

namespace {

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

// A value for each channel, repeated for as many pixels as make a long inner loop.
struct Tile : Floats {
  int64_t channels;
  explicit Tile(const Shape& s)
      : Floats(s.channels * std::min(s.pixels(), 1 + 255 / s.channels)), channels(s.channels) {}
  template <class F> const float* fill(F of_channel) {
    float* values = data();
    for (int64_t c = 0; c < channels; c++) values[c] = of_channel(c);
    for (size_t at = channels; at < size(); at += channels) std::copy_n(values, channels, values + at);
    return values;
  }
  void sum_into(float* totals) {  // and start again from zero
    std::fill_n(totals, channels, 0.f);
    for (size_t at = 0; at < size(); at += channels)
      for (int64_t c = 0; c < channels; c++) totals[c] += data()[at + c];
    std::fill(begin(), end(), 0.f);
  }
};

// Calls visit(i, t) for each element i of sample n, where t is its place in a tile.
template <class F> void walk(const Shape& s, int64_t n, const Tile& tile, F visit) {
  const int64_t step = tile.size(), end = (n + 1) * s.size();
  for (int64_t start = n * s.size(); start < end; start += step) {
    const int64_t count = std::min(step, end - start);
#pragma omp simd
    for (int64_t t = 0; t < count; t++) visit(start + t, t);
  }
}

// Channels from `first` on get, in every sample, their mean over the batch.
void average_over_batch(const Shape& s, int64_t first, float* values) {
  std::vector<double> totals(s.channels);
  for (int64_t n = 0; n < s.samples; n++)
    for (int64_t c = first; c < s.channels; c++) totals[c] += values[n * s.channels + c];
  for (double& each : totals) each /= s.samples;
  for (int64_t n = 0; n < s.samples; n++)
    for (int64_t c = first; c < s.channels; c++) values[n * s.channels + c] = totals[c];
}

template <class T>
void moments(const Shape s, int64_t by_instance, const T* x, float* mean, float* variance) {
  const int64_t C = s.channels;
  const float share = 1.f / s.pixels();
#pragma omp parallel num_threads(s.threads)
  {
    Tile pivots(s), sums(s), squares(s);
    float *sum = sums.data(), *square = squares.data();
#pragma omp for
    for (int64_t n = 0; n < s.samples; n++) {
      // Sums about one of the values, since a large mean would cancel the variance's digits.
      const float* pivot = pivots.fill([&](int64_t c) { return float(x[n * s.size() + c]); });
      walk(s, n, sums, [=](int64_t i, int64_t t) {
        const float offset = x[i] - pivot[t];
        sum[t] += offset, square[t] += offset * offset;
      });
      float *m = mean + n * C, *v = variance + n * C;
      sums.sum_into(m), squares.sum_into(v);
      for (int64_t c = 0; c < C; c++) {
        const float offset = m[c] * share;
        v[c] = std::abs(v[c] * share - offset * offset), m[c] = offset + pivot[c];
      }
    }
  }
  // A batch's variance is the mean of those within its samples, plus that between them.
  const Floats own(mean, mean + s.samples * C);
  average_over_batch(s, by_instance, mean);
  for (size_t i = 0; i < own.size(); i++) variance[i] += (own[i] - mean[i]) * (own[i] - mean[i]);
  average_over_batch(s, by_instance, variance);
}

template <class T>
void normalise(const Shape s, const T* x, const float* mean, const float* inverse_std,
               const float* weight, const float* bias, T* y) {
#pragma omp parallel num_threads(s.threads)
  {
    Tile means(s), scales(s), biases(s);
    const float* shift = biases.fill([&](int64_t c) { return bias[c]; });
#pragma omp for
    for (int64_t n = 0; n < s.samples; n++) {
      const int64_t at = n * s.channels;
      const float* centre = means.fill([&](int64_t c) { return mean[at + c]; });
      const float* scale = scales.fill([&](int64_t c) { return inverse_std[at + c] * weight[c]; });
      walk(s, n, means, [=](int64_t i, int64_t t) { y[i] = (x[i] - centre[t]) * scale[t] + shift[t]; });
    }
  }
}

template <class T>
void normalise_backward(const Shape s, int64_t by_instance, const T* x, const T* dy,
                        const float* mean, const float* inverse_std, const float* weight, T* dx,
                        float* dweight, float* dbias) {
  const int64_t C = s.channels;
  const float share = 1.f / s.pixels();
  Floats level(s.samples * C), slope(s.samples * C);  // sums of dy, and of dy × normalised x
#pragma omp parallel num_threads(s.threads)
  {
    Tile means(s), first(s), second(s), third(s);
    float *sum = first.data(), *product = second.data();
#pragma omp for
    for (int64_t n = 0; n < s.samples; n++) {
      const float* centre = means.fill([&](int64_t c) { return mean[n * C + c]; });
      walk(s, n, means, [=](int64_t i, int64_t t) {
        sum[t] += dy[i], product[t] += dy[i] * (x[i] - centre[t]);
      });
      first.sum_into(&level[n * C]), second.sum_into(&slope[n * C]);
      for (int64_t i = n * C; i < (n + 1) * C; i++) slope[i] *= inverse_std[i];
    }
#pragma omp single
    {
      std::fill_n(dweight, C, 0.f), std::fill_n(dbias, C, 0.f);
      for (int64_t n = 0; n < s.samples; n++)
        for (int64_t c = 0; c < C; c++) dweight[c] += slope[n * C + c], dbias[c] += level[n * C + c];
      average_over_batch(s, by_instance, level.data());
      average_over_batch(s, by_instance, slope.data());
    }
#pragma omp for
    for (int64_t n = s.samples - 1; n >= 0; n--) {  // the last samples are still in the cache
      const float* r = inverse_std + n * C;
      const float* centre = means.fill([&](int64_t c) { return mean[n * C + c]; });
      const float* scale = first.fill([&](int64_t c) { return r[c] * weight[c]; });
      const float* flat = second.fill([&](int64_t c) { return level[n * C + c] * share; });
      const float* tilt = third.fill([&](int64_t c) { return slope[n * C + c] * share * r[c]; });
      walk(s, n, means, [=](int64_t i, int64_t t) {
        dx[i] = scale[t] * (dy[i] - flat[t] - tilt[t] * (x[i] - centre[t]));
      });
    }
  }
}

// For each row of each sample: visit(i, j, tap) for every element i of the row and each neighbour
// j that it has in a 3×3 window, and then finish(i, at), where `at` is i's place in the tensor.
template <class Row> void slide(const Shape s, Row make_row) {
  const int64_t C = s.channels, length = s.width * C;
#pragma omp parallel num_threads(s.threads)
  {
    Floats values(length), taps(length);
    const auto row = make_row(values.data(), taps.data());
#pragma omp for
    for (int64_t line = 0; line < s.samples * s.height; line++) {
      const int64_t y = line % s.height, start = line * length;
      std::fill(values.begin(), values.end(), row.initial);
      std::fill(taps.begin(), taps.end(), 4.f);
      for (int tap = 0; tap < 9; tap++) {
        const int64_t down = tap / 3 - 1, right = tap % 3 - 1;
        if (y + down < 0 || y + down >= s.height) continue;
        const int64_t from = start + down * length + right * C, end = length - (right > 0) * C;
#pragma omp simd
        for (int64_t i = (right < 0) * C; i < end; i++) row.visit(i, from + i, tap);
      }
#pragma omp simd
      for (int64_t i = 0; i < length; i++) row.finish(i, start + i);
    }
  }
}

template <class Visit, class Finish> struct Row {
  float initial;
  Visit visit;
  Finish finish;
};
template <class Visit, class Finish> Row(float, Visit, Finish) -> Row<Visit, Finish>;

template <class T> void max_pool(const Shape s, const T* x, T* y, uint8_t* chosen) {
  slide(s, [=](float* best, float* taps) {
    auto visit = [=](int64_t i, int64_t j, int tap) {
      const float value = x[j], so_far = best[i], its_tap = taps[i];
      const bool wins = (value > so_far) | (value != value);  // the first of equals, as in torch
      best[i] = wins ? value : so_far, taps[i] = wins ? float(tap) : its_tap;
    };
    return Row{-INFINITY, visit, [=](int64_t i, int64_t at) { y[at] = best[i], chosen[at] = taps[i]; }};
  });
}

template <class T> void max_pool_backward(const Shape s, const T* dy, const uint8_t* chosen, T* dx) {
  slide(s, [=](float* sum, float*) {
    // Seen from the neighbour, this element lies at the opposite tap.
    auto visit = [=](int64_t i, int64_t j, int tap) {
      const float value = dy[j];
      sum[i] += chosen[j] == 8 - tap ? value : 0.f;
    };
    return Row{0.f, visit, [=](int64_t i, int64_t at) { dx[at] = sum[i]; }};
  });
}

template <class T> void average_pool(const Shape s, const T* x, T* y) {
  slide(s, [=](float* sum, float*) {
    auto visit = [=](int64_t i, int64_t j, int) { sum[i] += x[j]; };
    return Row{0.f, visit, [=](int64_t i, int64_t at) { y[at] = sum[i] * (1.f / 9); }};
  });
}

// A tensor of whichever type its Shape says.
struct Any {
  void* address;
  template <class T> operator T*() const { return static_cast<T*>(address); }
};

}  // namespace

#define DISPATCH(kernel, ...) \
  s->is_bf16 ? kernel<Bf16>(*s, __VA_ARGS__) : kernel<float>(*s, __VA_ARGS__)

extern "C" {
void run_moments(Shape* s, int64_t by_instance, void* x, float* mean, float* variance) {
  DISPATCH(moments, by_instance, Any{x}, mean, variance);
}
void run_normalise(Shape* s, void* x, float* mean, float* inverse_std, float* weight, float* bias,
                   void* y) {
  DISPATCH(normalise, Any{x}, mean, inverse_std, weight, bias, Any{y});
}
void run_normalise_backward(Shape* s, int64_t by_instance, void* x, void* dy, float* mean,
                            float* inverse_std, float* weight, void* dx, float* dweight,
                            float* dbias) {
  DISPATCH(normalise_backward, by_instance, Any{x}, Any{dy}, mean, inverse_std, weight, Any{dx},
           dweight, dbias);
}
void run_max_pool(Shape* s, void* x, void* y, uint8_t* chosen) {
  DISPATCH(max_pool, Any{x}, Any{y}, chosen);
}
void run_max_pool_backward(Shape* s, void* dy, uint8_t* chosen, void* dx) {
  DISPATCH(max_pool_backward, Any{dy}, chosen, Any{dx});
}
void run_average_pool(Shape* s, void* x, void* y) { DISPATCH(average_pool, Any{x}, Any{y}); }
}
