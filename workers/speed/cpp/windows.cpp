// Depthwise filters that are wider than 3×3, or dilated, with stride 1, and MONet's shift.

#include "vectors.h"

namespace {

constexpr int64_t TILE = 4;  // pixels of a line, whose sums stay in registers

// One vector of channels of one sample, with zeros left and right. So small, it stays in the cache.
class Plane {
  const Shape s;
  const int64_t reach, line;
  Buffer buffer;

 public:
  Plane(const Shape& s, int64_t reach)
      : s(s), reach(reach), line(s.width + 2 * reach + TILE), buffer(s.height * line * LANES) {}
  float* at(int64_t y, int64_t x) { return buffer.data() + (y * line + reach + x) * LANES; }
  template <class T>
  void read(const T* from, int64_t lanes) {
    for (int64_t y = 0; y < s.height; y++)
      copy_pixels(from + y * s.width * s.channels, s.channels, at(y, 0), LANES, s.width, lanes);
  }
  template <class T>
  void write(T* to, int64_t lanes) {
    for (int64_t y = 0; y < s.height; y++)
      copy_pixels(at(y, 0), LANES, to + y * s.width * s.channels, s.channels, s.width, lanes);
  }
};

template <int SIDE>
struct Window {
  static constexpr int TAPS = SIDE * SIDE;
  const Shape s;
  const int64_t dilation, reach = SIDE / 2 * dilation;

  // For each vector of channels, its taps together.
  Buffer taps_of(const float* filters, bool mirrored) const {
    Buffer taps(TAPS * padded(s.channels));
    for (int64_t c = 0; c < s.channels; c++)
      for (int t = 0; t < TAPS; t++)
        taps.data()[place(c, t)] = filters[c * TAPS + (mirrored ? TAPS - 1 - t : t)];
    return taps;
  }
  static int64_t place(int64_t c, int t) { return (c / LANES * TAPS + t) * LANES + c % LANES; }

  void filter(Plane& from, const float* taps, Plane& to) const {
    for (int64_t y = 0; y < s.height; y++)
      for (int64_t x = 0; x < s.width; x += TILE) {
        Vector sums[TILE]{};
        for (int row = 0; row < SIDE; row++) {
          const int64_t source = y + row * dilation - reach;
          if (source < 0 || source >= s.height) continue;
          const float* values = from.at(source, x - reach);
          for (int t = 0; t < SIDE; t++, values += dilation * LANES) {
            const Vector tap = vector_at(taps + (row * SIDE + t) * LANES);
            for (int i = 0; i < TILE; i++) sums[i] += tap * vector_at(values + i * LANES);
          }
        }
        for (int i = 0; i < TILE; i++) vector_at(to.at(y, x + i)) = sums[i];
      }
  }

  void add_taps_gradient(Plane& from, Plane& dresult, float* dtaps) const {
    for (int row = 0; row < SIDE; row++) {
      const int64_t down = row * dilation - reach;
      Vector sums[SIDE]{};
      for (int64_t y = std::max<int64_t>(-down, 0); y < std::min(s.height, s.height - down); y++) {
        const float *values = from.at(y + down, -reach), *gradients = dresult.at(y, 0);
        for (int64_t x = 0; x < s.width; x++)
          for (int t = 0; t < SIDE; t++)
            sums[t] += vector_at(gradients + x * LANES) *
                       vector_at(values + (x + t * dilation) * LANES);
      }
      for (int t = 0; t < SIDE; t++) vector_at(dtaps + (row * SIDE + t) * LANES) += sums[t];
    }
  }

  // With `x`, `given` is the gradient of its filtered form, and `result` becomes its own.
  template <class T>
  void run(const T* given, const float* filters, T* result, const T* x, float* dfilters) const {
    constexpr int64_t PART = 8;  // samples, with their own sums of the taps' gradients
    const int64_t all = x ? TAPS * padded(s.channels) : 0;
    Buffer taps = taps_of(filters, x), parts((s.samples + PART - 1) / PART * all);
#pragma omp parallel num_threads(s.threads)
    {
      Plane from(s, reach), to(s, 0), inputs(s, reach);
#pragma omp for schedule(static, PART)
      for (int64_t n = 0; n < s.samples; n++)
        for (int64_t c = 0; c < s.channels; c += LANES) {
          const int64_t at = n * s.size() + c, lanes = std::min(LANES, s.channels - c);
          from.read(given + at, lanes);
          filter(from, taps.data() + c * TAPS, to);
          to.write(result + at, lanes);
          if (!x) continue;
          inputs.read(x + at, lanes);
          add_taps_gradient(inputs, from, parts.data() + n / PART * all + c * TAPS);
        }
    }
    for (int64_t c = 0; x && c < s.channels; c++)
      for (int t = 0; t < TAPS; t++) {
        float& total = dfilters[c * TAPS + t] = 0;
        for (int64_t n = 0; n < s.samples; n += PART)
          total += parts.data()[n / PART * all + place(c, t)];
      }
  }
};

template <class T>
void window(const Shape s, int64_t side, int64_t dilation, const T* given, const float* filters,
            T* result, const T* x, float* dfilters) {
  if (side == 3) Window<3>{s, dilation}.run(given, filters, result, x, dfilters);
  if (side == 5) Window<5>{s, dilation}.run(given, filters, result, x, dfilters);
}

// Four groups of channels move down, up, right and left. Backward, it is that map's transpose.
template <class T>
void shift(const Shape s, bool is_backward, const T* from, T* to) {
#pragma omp parallel for num_threads(s.threads)
  for (int64_t line = 0; line < s.samples * s.height; line++)
    for (int group = 0; group < 4; group++)
      for (int64_t x = 0; x < s.width; x++) {
        const bool is_vertical = group < 2;
        const int64_t length = is_vertical ? s.height : s.width;
        const int64_t along = is_vertical ? line % s.height : x;
        const int64_t travelled = group % 2 ? length - 1 - along : along;
        const int64_t step = (group % 2 ? -1 : 1) * (is_vertical ? s.width : 1) * s.channels;
        const int64_t at = (line * s.width + x) * s.channels;
        const int64_t first = at + s.channels * group / 4, end = at + s.channels * (group + 1) / 4;
        if (!is_backward) {
          for (int64_t i = first; i < end; i++) to[i] = from[travelled ? i - step : i];
        } else if (travelled > 0 && travelled < length - 1) {
          for (int64_t i = first; i < end; i++) to[i] = from[i + step];
        } else {
          for (int64_t i = first; i < end; i++)
            to[i] = (travelled ? 0.f : float(from[i])) +
                    (travelled == length - 1 ? 0.f : float(from[i + step]));
        }
      }
}

}  // namespace

extern "C" {
void run_window(Shape* s, int64_t side, int64_t dilation, void* given, float* filters, void* result,
                void* x, float* dfilters) {
  DISPATCH(window, side, dilation, Any{given}, filters, Any{result}, Any{x}, dfilters);
}
void run_shift(Shape* s, int64_t is_backward, void* from, void* to) {
  DISPATCH(shift, is_backward, Any{from}, Any{to});
}
}
