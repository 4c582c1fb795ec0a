// Normalisation, together with the sum and the product that follow it in a block.
//
// These layers wait on memory, so each kernel reads its tensors as few times as it can. Inner
// loops run over many pixels at once, which fills the vector units at any number of channels.

#include "norm_gradient.h"

namespace {

// A value for each channel, repeated for as many pixels as make a long inner loop.
struct Tile : Floats {
  int64_t channels;
  explicit Tile(const Shape& s)
      : Floats(s.channels * std::min(s.pixels(), 1 + 255 / s.channels)), channels(s.channels) {}
  template <class F>
  const float* fill(F of_channel) {
    float* values = data();
    for (int64_t c = 0; c < channels; c++) values[c] = of_channel(c);
    for (size_t at = channels; at < size(); at += channels)
      std::copy_n(values, channels, values + at);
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
template <class F>
void walk(const Shape& s, int64_t n, const Tile& tile, F visit) {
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
  const Floats means(totals.begin() + first, totals.end());
  for (int64_t n = 0; n < s.samples; n++)
    std::copy(means.begin(), means.end(), values + n * s.channels + first);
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
    for (int64_t n = s.samples - 1; n >= 0; n--) {  // the last samples are still in the cache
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

// The mean and the inverse deviation, as samples × channels. The first `by_instance` channels have
// each sample's own. The rest have the batch's in training, and otherwise the running ones.
template <class T>
void statistics(const Shape s, int64_t by_instance, bool is_training, double momentum,
                double epsilon, const T* x, float* running_mean, float* running_variance,
                float* mean, float* spread) {
  const int64_t C = s.channels;
  if (is_training || by_instance) moments(s, by_instance, x, mean, spread);
  const double count = s.samples * s.pixels();
  for (int64_t c = by_instance; c < C; c++) {
    float &level = running_mean[c - by_instance], &variance = running_variance[c - by_instance];
    if (is_training) {
      level += momentum * (mean[c] - level);
      variance += momentum * (spread[c] * count / (count - 1) - variance);
    } else {
      for (int64_t n = 0; n < s.samples; n++) mean[n * C + c] = level, spread[n * C + c] = variance;
    }
  }
  for (int64_t i = 0; i < s.samples * C; i++) spread[i] = 1 / std::sqrt(spread[i] + float(epsilon));
}

// Calls `run` with a constant that says whether the tensor is there, so that no loop has to ask.
template <class F>
void given(const void* tensor, F run) {
  tensor ? run(std::true_type{}) : run(std::false_type{});
}

// With y as the normalised x: sum = y + other, and product = y × other. Without `other`, sum = y.
// Either result may be left out.
template <class T>
void normalise(const Shape s, const T* x, const T* other, const float* mean,
               const float* inverse_std, const float* weight, const float* bias, T* sum,
               T* product) {
#pragma omp parallel num_threads(s.threads)
  {
    Tile means(s), scales(s), biases(s);
    const float* shift = biases.fill([&](int64_t c) { return bias[c]; });
#pragma omp for
    for (int64_t n = 0; n < s.samples; n++) {
      const int64_t at = n * s.channels;
      const float* centre = means.fill([&](int64_t c) { return mean[at + c]; });
      const float* scale = scales.fill([&](int64_t c) { return inverse_std[at + c] * weight[c]; });
      auto y = [=](int64_t i, int64_t t) { return (x[i] - centre[t]) * scale[t] + shift[t]; };
      if (!other)
        walk(s, n, means, [=](int64_t i, int64_t t) { sum[i] = y(i, t); });
      else if (sum)
        walk(s, n, means, [=](int64_t i, int64_t t) { sum[i] = y(i, t) + other[i]; });
      if (product)
        walk(s, n, means, [=](int64_t i, int64_t t) { product[i] = y(i, t) * other[i]; });
    }
  }
}

// The first half of the backward pass: the `factors` of a NormGradient, and the weights' gradients.
// With a product it also writes `dy` and `dother`. Without one, both would equal `dsum`.
template <class T>
void normalise_backward(const Shape s, int64_t by_instance, const T* x, const T* other,
                        const T* dsum, const T* dproduct, const float* mean,
                        const float* inverse_std, const float* weight, const float* bias, T* dy,
                        T* dother, float* factors, float* dweight, float* dbias) {
  const int64_t C = s.channels, count = s.samples * C;
  float *scale = std::copy_n(mean, count, factors), *flat = scale + count, *tilt = flat + count;
#pragma omp parallel num_threads(s.threads)
  {
    Tile means(s), biases(s), scales(s), sums(s), products(s);
    float *sum = sums.data(), *product = products.data();
    const float* shift = biases.fill([&](int64_t c) { return bias[c]; });
#pragma omp for
    for (int64_t n = 0; n < s.samples; n++) {
      for (int64_t c = 0; c < C; c++) scale[n * C + c] = inverse_std[n * C + c] * weight[c];
      const float* centre = means.fill([&](int64_t c) { return mean[n * C + c]; });
      if (dproduct)
        given(dsum, [&](auto has_sum) {
          const float* gain = scales.fill([&](int64_t c) { return scale[n * C + c]; });
          walk(s, n, means, [=](int64_t i, int64_t t) {
            const float direct = has_sum ? float(dsum[i]) : 0.f, through = dproduct[i];
            const float offset = x[i] - centre[t], whole = direct + through * other[i];
            dother[i] = direct + through * (offset * gain[t] + shift[t]);
            dy[i] = whole, sum[t] += whole, product[t] += whole * offset;
          });
        });
      else
        walk(s, n, means, [=](int64_t i, int64_t t) {
          sum[t] += dsum[i], product[t] += dsum[i] * (x[i] - centre[t]);
        });
      sums.sum_into(flat + n * C), products.sum_into(tilt + n * C);
      for (int64_t i = n * C; i < (n + 1) * C; i++) tilt[i] *= inverse_std[i];
    }
  }
  std::fill_n(dweight, C, 0.f), std::fill_n(dbias, C, 0.f);
  for (int64_t n = 0; n < s.samples; n++)
    for (int64_t c = 0; c < C; c++) dweight[c] += tilt[n * C + c], dbias[c] += flat[n * C + c];
  average_over_batch(s, by_instance, flat), average_over_batch(s, by_instance, tilt);
  const float share = 1.f / s.pixels();
  for (int64_t i = 0; i < count; i++) flat[i] *= share, tilt[i] *= share * inverse_std[i];
}

// The second half, where no convolution does it on its way.
template <class T>
void finish_backward(const Shape s, const T* dy, const T* x, const float* factors, T* dx) {
  const int64_t C = s.channels;
#pragma omp parallel for num_threads(s.threads)
  for (int64_t n = s.samples - 1; n >= 0; n--) {  // the last samples are still in the cache
    const int64_t at = n * s.size();
    const NormGradient norm(factors, s.samples * C, n * C);
    norm.apply(dy + at, x + at, s.pixels(), C, dx + at, C);
  }
}

}  // namespace

extern "C" {
void run_statistics(Shape* s, int64_t by_instance, int64_t is_training, double momentum,
                    double epsilon, void* x, float* running_mean, float* running_variance,
                    float* mean, float* inverse_std) {
  DISPATCH(statistics, by_instance, is_training, momentum, epsilon, Any{x}, running_mean,
           running_variance, mean, inverse_std);
}
void run_normalise(Shape* s, void* x, void* other, float* mean, float* inverse_std, float* weight,
                   float* bias, void* sum, void* product) {
  DISPATCH(normalise, Any{x}, Any{other}, mean, inverse_std, weight, bias, Any{sum}, Any{product});
}
void run_normalise_backward(Shape* s, int64_t by_instance, void* x, void* other, void* dsum,
                            void* dproduct, float* mean, float* inverse_std, float* weight,
                            float* bias, void* dy, void* dother, float* factors, float* dweight,
                            float* dbias) {
  DISPATCH(normalise_backward, by_instance, Any{x}, Any{other}, Any{dsum}, Any{dproduct}, mean,
           inverse_std, weight, bias, Any{dy}, Any{dother}, factors, dweight, dbias);
}
void run_finish_backward(Shape* s, void* dy, void* x, float* factors, void* dx) {
  DISPATCH(finish_backward, Any{dy}, Any{x}, factors, Any{dx});
}
}
