// Norms whose statistics belong to a pixel, with the product before and the sum or product after.
//
// A layer norm measures and applies in one pass. A position norm takes two, and between them its
// caller pools the pixels' figures over the batch.

#include "vectors.h"

namespace {

// visit(c, at) for each vector of channels and then each one left over, where `at` loads either.
template <class F>
[[gnu::always_inline]] inline void each_channel(int64_t channels, F visit) {
  int64_t c = 0;
  for (; c + LANES <= channels; c += LANES) visit(c, [](auto from) { return vector_at(from); });
  for (; c < channels; c++) visit(c, [](auto from) { return float(*from); });
}

template <class T>
void store(T* address, float value) {
  *address = value;
}
using ::store;

struct Sum {
  Vector lanes{};
  float rest = 0;
  void operator+=(Vector values) { lanes += values; }
  void operator+=(float value) { rest += value; }
  float total() const {
    typedef float Quarter __attribute__((vector_size(16)));
    Quarter quarters[LANES / 4];
    std::memcpy(quarters, &lanes, sizeof lanes);
    for (int i = 1; i < LANES / 4; i++) quarters[0] += quarters[i];
    return (quarters[0][0] + quarters[0][2]) + (quarters[0][1] + quarters[0][3]) + rest;
  }
};

struct Work {
  int64_t of_halves;  // x has twice the channels, and the product of its halves is normalised
  int64_t multiplies;  // by `other`, in place of adding it
  int64_t measures, applies;
};

// Each loop does the same to a run of pixels, so that one's sums need not wait for another's.
constexpr int64_t RUN = 16;

template <class T>
void read_run(const Work w, const T* x, int64_t pixels, int64_t C, float* values) {
  if (!w.of_halves) return copy_pixels(x, C, values, C, pixels, C);
  for (int64_t p = 0; p < pixels; p++, x += 2 * C, values += C)
    each_channel(C, [=](int64_t c, auto at) { store(values + c, at(x + c) * at(x + C + c)); });
}

// Measuring writes `mean` and `variance`, and applying reads them. `position` may be left out.
template <class T>
void pixel_norm(const Shape s, const Work w, double epsilon, const T* x, const T* other,
                const float* weight, const float* bias, const float* position, float* mean,
                float* variance, T* y) {
  const int64_t C = s.channels;
#pragma omp parallel num_threads(s.threads)
  {
    Buffer buffer(RUN * C);
    const float* values = buffer.data();
#pragma omp for
    for (int64_t n = 0; n < s.samples; n++)
      for (int64_t start = 0; start < s.pixels(); start += RUN) {
        const int64_t first = n * s.pixels() + start, count = std::min(RUN, s.pixels() - start);
        read_run(w, x + (first * C << w.of_halves), count, C, buffer.data());
        for (int64_t p = 0; w.measures && p < count; p++) {
          Sum sum;
          each_channel(C, [&](int64_t c, auto at) { sum += at(values + p * C + c); });
          mean[first + p] = sum.total() / C;
        }
        for (int64_t p = 0; w.measures && p < count; p++) {
          Sum squares;
          each_channel(C, [&, centre = mean[first + p]](int64_t c, auto at) {
            const auto offset = at(values + p * C + c) - centre;
            squares += offset * offset;
          });
          variance[first + p] = squares.total() / C;
        }
        for (int64_t p = 0; w.applies && p < count; p++) {
          const int64_t here = (first + p) * C;
          const float centre = mean[first + p], gain = position ? position[start + p] : 1;
          const float scale = gain / std::sqrt(variance[first + p] + float(epsilon));
          each_channel(C, [=](int64_t c, auto at) {
            auto z = (at(values + p * C + c) - centre) * scale * at(weight + c) + at(bias + c);
            if (other) z = w.multiplies ? z * at(other + here + c) : z + at(other + here + c);
            store(y + here + c, z);
          });
        }
      }
  }
}

// With g as the gradient of the normalised values z, measuring writes each pixel's means of g to
// `flat` and of g × z to `tilt`, each sample's share of the weights' gradients, and `dother`.
// Applying reads `flat` and `tilt`, and writes `dx`. Only a factor is given as `other`.
template <class T>
void pixel_norm_backward(const Shape s, const Work w, double epsilon, const T* x, const T* other,
                         const float* weight, const float* bias, const float* position,
                         const float* mean, const float* variance, const T* dy, float* flat,
                         float* tilt, float* dweight, float* dbias, T* dother, T* dx) {
  const int64_t C = s.channels;
#pragma omp parallel num_threads(s.threads)
  {
    Buffer buffer(RUN * C);
    const float* values = buffer.data();
#pragma omp for
    for (int64_t n = 0; n < s.samples; n++)
      for (int64_t start = 0; start < s.pixels(); start += RUN) {
        const int64_t first = n * s.pixels() + start, count = std::min(RUN, s.pixels() - start);
        read_run(w, x + (first * C << w.of_halves), count, C, buffer.data());
        // visit(c, at, z, the gradient of the norm's result) for the channels of pixel p.
        auto each_of = [&](int64_t p, auto visit) __attribute__((always_inline)) {
          const int64_t here = (first + p) * C;
          const float centre = mean[first + p];
          const float scale = 1 / std::sqrt(variance[first + p] + float(epsilon));
          each_channel(C, [=](int64_t c, auto at) {
            const auto given = other ? at(dy + here + c) * at(other + here + c) : at(dy + here + c);
            visit(c, at, (at(values + p * C + c) - centre) * scale, given, scale);
          });
        };
        for (int64_t p = 0; w.measures && p < count; p++) {
          const float gain = position ? position[start + p] : 1;
          const int64_t here = (first + p) * C;
          float *dweights = dweight + n * C, *dbiases = dbias + n * C;
          Sum plain, weighted;
          each_of(p, [&](int64_t c, auto at, auto z, auto given, float) {
            plain += given * at(weight + c), weighted += given * at(weight + c) * z;
            store(dweights + c, at(dweights + c) + given * z * gain);
            store(dbiases + c, at(dbiases + c) + given);
            if (other)
              store(dother + here + c,
                    at(dy + here + c) * (z * gain * at(weight + c) + at(bias + c)));
          });
          flat[first + p] = plain.total() / C, tilt[first + p] = weighted.total() / C;
        }
        for (int64_t p = 0; w.applies && p < count; p++) {
          const float gain = position ? position[start + p] : 1;
          const float level = flat[first + p], slope = tilt[first + p];
          const int64_t here = (first + p) * C << w.of_halves;
          each_of(p, [=](int64_t c, auto at, auto z, auto given, float scale) {
            const auto gradient = (given * at(weight + c) - level - z * slope) * (scale * gain);
            if (!w.of_halves) return store(dx + here + c, gradient);
            store(dx + here + c, gradient * at(x + here + C + c));
            store(dx + here + C + c, gradient * at(x + here + c));
          });
        }
      }
  }
}

}  // namespace

extern "C" {
void run_pixel_norm(Shape* s, int64_t of_halves, int64_t multiplies, int64_t measures,
                    int64_t applies, double epsilon, void* x, void* other, float* weight,
                    float* bias, float* position, float* mean, float* variance, void* y) {
  DISPATCH(pixel_norm, (Work{of_halves, multiplies, measures, applies}), epsilon, Any{x},
           Any{other}, weight, bias, position, mean, variance, Any{y});
}
void run_pixel_norm_backward(Shape* s, int64_t of_halves, int64_t multiplies, int64_t measures,
                             int64_t applies, double epsilon, void* x, void* other, float* weight,
                             float* bias, float* position, float* mean, float* variance, void* dy,
                             float* flat, float* tilt, float* dweight, float* dbias, void* dother,
                             void* dx) {
  DISPATCH(pixel_norm_backward, (Work{of_halves, multiplies, measures, applies}), epsilon, Any{x},
           Any{other}, weight, bias, position, mean, variance, Any{dy}, flat, tilt, dweight, dbias,
           Any{dother}, Any{dx});
}
}
