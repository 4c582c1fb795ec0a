// Separable convolutions: 3×3 depthwise filters, a 1×1 matrix, or the filters and then the matrix.
//
// A few samples at a time go through both, so the map between them never leaves the cache. There,
// values are float32, and each pixel is padded to whole vectors.

#include "depthwise.h"
#include "matrix.h"
#include "norm_gradient.h"

namespace {

constexpr int64_t PARTS = 16;  // of a batch, each with its own sums of the weights' gradients

// A tensor's pixels as padded float32: the tensor itself if it is that already, or else a copy.
template <class T>
class Rows {
  const int64_t channels;
  const bool is_direct;
  Buffer buffer;

 public:
  Rows(int64_t most, int64_t channels)
      : channels(channels),
        is_direct(std::is_same_v<T, float> && channels % LANES == 0),
        buffer(is_direct ? 0 : most * padded(channels)) {}
  const float* read(const T* from, int64_t count) {
    if (is_direct) return reinterpret_cast<const float*>(from);
    copy_pixels(from, channels, buffer.data(), padded(channels), count, channels);
    return buffer.data();
  }
  template <class F>
  void write(T* to, int64_t count, F fill) {
    fill(is_direct ? reinterpret_cast<float*>(to) : buffer.data());
    if (!is_direct) copy_pixels(buffer.data(), padded(channels), to, channels, count, channels);
  }
};

struct Layout {
  const Shape s;
  const int64_t outputs, stride;
  const int64_t width = (s.width + stride - 1) / stride;
  const int64_t pixels = (s.height + stride - 1) / stride * width;  // of the result
  const int64_t together = (BLOCK + pixels - 1) / pixels;           // samples
  const int64_t in = padded(s.channels), out = padded(outputs);
  // From pixel to pixel in a buffer. A power of two would crowd a column into a few cache sets.
  const int64_t in_step = in % 64 ? in : in + 16, out_step = out % 64 ? out : out + 16;
};

// Where tap t of channel c lies among the taps.
int64_t tap_at(int64_t c, int t) { return (c / LANES * 9 + t) * LANES + c % LANES; }

Buffer taps_of(const Layout& l, const float* filters, bool mirrored) {
  Buffer taps(9 * l.in);
  for (int64_t c = 0; filters && c < l.s.channels; c++)
    for (int t = 0; t < 9; t++) taps.data()[tap_at(c, t)] = filters[c * 9 + (mirrored ? 8 - t : t)];
  return taps;
}

// Makes the map that the matrix takes.
template <class T>
class Middle {
  const Layout& l;
  const float* taps;
  Depthwise depthwise;
  Rows<T> rows;
  Buffer buffer;

 public:
  Middle(const Layout& l, const float* taps)
      : l(l),
        taps(taps),
        depthwise(l.s),
        rows(l.s.pixels(), l.s.channels),
        buffer(l.together * l.pixels * l.in_step) {}

  // Given the map's gradient, it also adds up that of the filters, while it has each sample.
  const float* of(const T* x, int64_t samples, const float* dmiddle = nullptr,
                  float* dtaps = nullptr) {
    const int64_t C = l.s.channels;
    for (int64_t n = 0; n < samples; n++, x += l.s.size()) {
      float* result = buffer.data() + n * l.pixels * l.in_step;
      if (taps) {
        const float* sample = rows.read(x, l.s.pixels());
        depthwise.filter(sample, taps, l.stride, result, l.in_step);
        if (dmiddle)
          depthwise.add_taps_gradient(sample, dmiddle + n * l.pixels * l.in, l.stride, dtaps);
      } else {
        for (int64_t y = 0; y < l.s.height; y += l.stride, result += l.width * l.in_step)
          copy_pixels(x + y * l.s.width * C, l.stride * C, result, l.in_step, l.width, C);
      }
    }
    return buffer.data();
  }
};

template <class T>
void convolve(const Shape s, int64_t outputs, int64_t stride, const T* x, const float* filters,
              const float* matrix, const float* bias, T* y) {
  const Layout l{s, outputs, stride};
  const int64_t C = s.channels, result_size = l.pixels * outputs;
  Buffer taps = taps_of(l, filters, false), start(l.out);
  auto weight_at = [&](int64_t c, int64_t o) { return matrix[o * C + c]; };
  Weights<IS_PAIRED<T>> weights(matrix ? C : 0, outputs, weight_at);
  if (bias) std::copy_n(bias, outputs, start.data());
#pragma omp parallel num_threads(s.threads)
  {
    Middle<T> middle(l, filters ? taps.data() : nullptr);
    Rows<T> results(l.together * l.pixels, outputs);
    Products<IS_PAIRED<T>> products(l.in);
#pragma omp for
    for (int64_t n = 0; n < s.samples; n += l.together) {
      const int64_t samples = std::min(l.together, s.samples - n), rows = samples * l.pixels;
      const float* map = middle.of(x + n * s.size(), samples);
      Coming coming(y + (n + samples) * result_size, rows * outputs, x + (n + samples) * s.size(),
                    samples * s.size());
      results.write(y + n * result_size, rows, [&](float* result) {
        if (matrix)
          products.apply({map, C, l.in_step}, rows, weights, start.data(), result, coming);
        for (int64_t i = 0; !matrix && i < rows; i++)
          for (int64_t c = 0; c < l.in; c += LANES)
            vector_at(result + i * l.in + c) =
                vector_at(map + i * l.in_step + c) + vector_at(start.data() + c);
      });
    }
  }
}

// If a norm follows, `dy` is the gradient of its result, and `y` and `factors` are what it left.
template <class T>
void convolve_backward(const Shape s, int64_t outputs, int64_t stride, const T* x,
                       const float* filters, const float* matrix, const T* dy, const T* y,
                       const float* factors, T* dx, float* dfilters, float* dmatrix, float* dbias) {
  const Layout l{s, outputs, stride};
  const int64_t C = s.channels, mixed = matrix ? outputs : 0, most_rows = l.together * l.pixels;
  Buffer taps = taps_of(l, filters, false), mirrored = taps_of(l, filters, true);
  Buffer zeros(l.in);
  Weights<IS_PAIRED<T>> weights(mixed, C, [&](int64_t o, int64_t c) { return matrix[o * C + c]; });
  // The gradients of the taps, of the matrix and of the bias, one after another.
  const int64_t matrix_at = 9 * l.in, bias_at = matrix_at + mixed * l.in, all = bias_at + l.out;
  const int64_t part = ((s.samples - 1) / (PARTS * l.together) + 1) * l.together;
  Floats totals(all);
#pragma omp parallel num_threads(s.threads)
  {
    Middle<T> middle(l, filters ? taps.data() : nullptr);
    Depthwise depthwise(s);
    Rows<T> results(std::max(most_rows, s.pixels()), C);
    Buffer after(most_rows * l.out_step), between(most_rows * l.in), own(all);
    Products<IS_PAIRED<T>> products(std::max(l.in_step, l.out_step));
    float *sums = own.data(), *dresult = after.data();
    const Map gradient{dresult, outputs, l.out_step};

    auto step = [&](int64_t n, int64_t samples) {
      const int64_t rows = samples * l.pixels;
      const int64_t first = n * l.pixels * outputs, count = rows * outputs;
      if (!y) copy_pixels(dy + first, outputs, dresult, l.out_step, rows, outputs);
      for (int64_t m = 0; y && m < samples; m++) {
        const NormGradient norm(factors, s.samples * outputs, (n + m) * outputs);
        const int64_t at = first + m * l.pixels * outputs;
        norm.apply(dy + at, y + at, l.pixels, outputs, dresult + m * l.pixels * l.out_step,
                   l.out_step);
      }
      Coming inputs(x + n * s.size(), samples * s.size(), dx + n * s.size(), samples * s.size());
      Coming gradients(dy + first + count, count, (y ? y : dy) + first + count, y ? count : 0);

      auto through_matrix = [&](float* dmiddle) {
        if (matrix)
          products.apply(gradient, rows, weights, zeros.data(), dmiddle, inputs);
        else
          copy_pixels(dresult, l.out_step, dmiddle, l.in, rows, C);
      };
      const bool is_matrix_alone = !filters && stride == 1;
      if (is_matrix_alone)
        results.write(dx + n * s.size(), rows, through_matrix);
      else
        through_matrix(between.data());

      const float* map = middle.of(x + n * s.size(), samples, between.data(), sums);
      if (matrix)
        products.add_outer(gradient, {map, C, l.in_step}, rows, sums + matrix_at, gradients);
      for (int64_t i = 0; dbias && i < rows; i++)
        for (int64_t o = 0; o < l.out; o += LANES)
          vector_at(sums + bias_at + o) += vector_at(dresult + i * l.out_step + o);

      for (int64_t m = 0; m < samples && !is_matrix_alone; m++) {
        const float* dmiddle = between.data() + m * l.pixels * l.in;
        results.write(dx + (n + m) * s.size(), s.pixels(), [&](float* result) {
          if (stride == 1) return depthwise.filter(dmiddle, mirrored.data(), 1, result, l.in);
          if (filters) return depthwise.spread(dmiddle, taps.data(), stride, result);
          std::fill_n(result, s.pixels() * l.in, 0.f);
          for (int64_t y = 0; y < s.height; y += stride, dmiddle += l.width * l.in)
            copy_pixels(dmiddle, l.in, result + y * s.width * l.in, stride * l.in, l.width, l.in);
        });
      }
    };

#pragma omp for ordered schedule(static, 1)
    for (int64_t first = 0; first < s.samples; first += part) {
      own.clear();
      for (int64_t n = first; n < std::min(first + part, s.samples); n += l.together)
        step(n, std::min(l.together, s.samples - n));
#pragma omp ordered
      for (int64_t i = 0; i < all; i++) totals[i] += sums[i];
    }
  }
  for (int64_t c = 0; filters && c < C; c++)
    for (int t = 0; t < 9; t++) dfilters[c * 9 + t] = totals[tap_at(c, t)];
  if (matrix) copy_pixels(&totals[matrix_at], l.in, dmatrix, C, outputs, C);
  if (dbias) std::copy_n(&totals[bias_at], outputs, dbias);
}

}  // namespace

extern "C" {
void run_convolve(Shape* s, int64_t outputs, int64_t stride, void* x, float* filters, float* matrix,
                  float* bias, void* y) {
  DISPATCH(convolve, outputs, stride, Any{x}, filters, matrix, bias, Any{y});
}
void run_convolve_backward(Shape* s, int64_t outputs, int64_t stride, void* x, float* filters,
                           float* matrix, void* dy, void* y, float* factors, void* dx,
                           float* dfilters, float* dmatrix, float* dbias) {
  DISPATCH(convolve_backward, outputs, stride, Any{x}, filters, matrix, Any{dy}, Any{y}, factors,
           Any{dx}, dfilters, dmatrix, dbias);
}
}
