// CKKS's arithmetic on public data. A polynomial is a row of n transformed residues for each of the
// first `limbs` primes, and a ciphertext is two polynomials. The last prime serves key switching.
//
// Nothing here checks a length or a residue: ring.py and wire.py do.

#include <algorithm>
#include <vector>

#include "transform.h"

struct Ring {
  int64_t n, count, threads;
  const Word *primes, *tables;
  Prime prime(int64_t j) const { return Prime(primes[j]); }
  Transform transform(int64_t j) const { return {n, primes[j], tables + 4 * n * j}; }
};

namespace {

constexpr int64_t LINE = 16;  // words in a cache line

// Memory that a thread keeps from call to call, since fresh pages cost more than the arithmetic.
template <int USE>
Word* scratch(int64_t words) {
  static thread_local std::vector<Word> kept;
  if (int64_t(kept.size()) < words + LINE) kept.resize(words + LINE);
  return kept.data() + (-reinterpret_cast<uintptr_t>(kept.data()) & 63) / 4;
}

// out = (factor × x − remainder) / divisor + addend, in limb j. `addend` may be left out.
void divide(const Ring r, int64_t j, const Word* x, uint64_t factor, const Word* remainder,
            Word divisor, const Word* addend, Word* out) {
  const Prime p = r.prime(j);
  Word* transformed = scratch<0>(r.n);
  r.transform(j).forward_from(remainder, divisor, transformed);
  const Word inverse = p.reciprocal(divisor);
  const Factor first = p.factor(p.product(factor, inverse)), second = p.factor(p.value - inverse);
  for (int64_t i = 0; i < r.n; i += LANES) {
    const Words y = p.reduced(p.times(load(x + i), first) + p.times(load(transformed + i), second));
    store(out + i, addend ? p.sum(y, load(addend + i)) : y);
  }
}

// sums += Σ digit × key / 2³², for both halves of the key.
template <int DIGITS>
void add_key_products(const Prime p, int64_t n, const Word* const* digits, const Word* key,
                      Word* sums) {
  for (int64_t i = 0; i < n; i += LANES) {
    Total first, second;
#pragma GCC unroll 4
    for (int d = 0; d < DIGITS; d++) {
      const Word* pair = key + 2 * n * d + i / LINE * 2 * LINE + i % LINE;
      __builtin_prefetch(pair + 16 * LINE), __builtin_prefetch(pair + 17 * LINE);
      const Words digit = load(digits[d] + i);
      first.add(digit, load(pair)), second.add(digit, load(pair + LINE));
    }
    store(sums + i, p.sum(load(sums + i), p.divided(first)));
    store(sums + n + i, p.sum(load(sums + n + i), p.divided(second)));
  }
}

}  // namespace

extern "C" {

// out = a + b, over `rows` rows whose primes repeat after `limbs`.
void add(const Ring* ring, int64_t limbs, int64_t rows, const Word* a, const Word* b, Word* out) {
  const Ring r = *ring;
#pragma omp parallel for num_threads(r.threads)
  for (int64_t row = 0; row < rows; row++) {
    const Prime p = r.prime(row % limbs);
    for (int64_t i = row * r.n; i < (row + 1) * r.n; i += LANES)
      store(out + i, p.sum(load(a + i), load(b + i)));
  }
}

// out = x × polynomial + addend, for both halves of x. `addend` may be left out.
void multiply(const Ring* ring, int64_t limbs, const Word* x, const Word* polynomial,
              const Word* addend, Word* out) {
  const Ring r = *ring;
#pragma omp parallel for num_threads(r.threads)
  for (int64_t row = 0; row < 2 * limbs; row++) {
    const Prime p = r.prime(row % limbs);
    const Factor radix = p.factor(RADIX);
    const Word* other = polynomial + row % limbs * r.n;
    for (int64_t i = 0, at = row * r.n; i < r.n; i += LANES, at += LANES) {
      Total total;
      total.add(load(x + at), load(other + i));
      const Words y = folded(p.times(p.divided(total), radix), p.q);
      store(out + at, addend ? p.sum(y, load(addend + at)) : y);
    }
  }
}

void permute(const Ring* ring, int64_t rows, const Word* order, const Word* x, Word* out) {
  const Ring r = *ring;
#pragma omp parallel for num_threads(r.threads)
  for (int64_t row = 0; row < rows; row++)
    for (int64_t i = 0; i < r.n; i++) out[row * r.n + i] = x[row * r.n + order[i]];
}

// Divides a ciphertext by its last prime, to the nearest.
void rescale(const Ring* ring, int64_t limbs, const Word* x, Word* out) {
  const Ring r = *ring;
  const int64_t n = r.n, last = limbs - 1;
  Word* remainders = scratch<1>(2 * n);
#pragma omp parallel num_threads(r.threads)
  {
#pragma omp for
    for (int64_t half = 0; half < 2; half++) {
      std::copy_n(x + (half * limbs + last) * n, n, remainders + half * n);
      r.transform(last).back(remainders + half * n);
    }
#pragma omp for nowait
    for (int64_t row = 0; row < 2 * last; row++) {
      const int64_t half = row / last, j = row % last;
      divide(r, j, x + (half * limbs + j) * n, 1, remainders + half * n, r.primes[last], nullptr,
             out + row * n);
    }
  }
}

// For each key, out gets (first, second) + the key switch of `polynomial`. `second` may be left
// out. A key has its `key_limbs` limbs and then the last prime's. In each is a row for each of as
// many digits, in which the two halves take turns by lines.
void switch_key(const Ring* ring, int64_t limbs, const Word* polynomial, int64_t key_count,
                const int64_t* key_limbs, const Word* const* keys, const Word* first,
                const Word* second, Word* out) {
  const Ring r = *ring;
  const int64_t n = r.n, special = r.count - 1;
  Word* coefficients = scratch<1>((limbs + (2 * limbs + 2) * key_count) * n);
  auto sums = [=](int64_t limb, int64_t k) {
    return coefficients + (limbs + 2 * (limb * key_count + k)) * n;
  };
#pragma omp parallel num_threads(r.threads)
  {
#pragma omp for
    for (int64_t d = 0; d < limbs; d++) {
      std::copy_n(polynomial + d * n, n, coefficients + d * n);
      r.transform(d).back(coefficients + d * n);
    }
    // The last prime's limb has the most work, so it goes first.
#pragma omp for schedule(dynamic)
    for (int64_t limb = limbs; limb >= 0; limb--) {
      constexpr int64_t TOGETHER = 4;
      constexpr decltype(&add_key_products<1>) ADD[] = {add_key_products<1>, add_key_products<2>,
                                                        add_key_products<3>, add_key_products<4>};
      const int64_t j = limb == limbs ? special : limb;
      const Transform transform = r.transform(j);
      Word* transformed = scratch<0>(TOGETHER * (n + 5 * LINE));
      std::fill_n(sums(limb, 0), 2 * key_count * n, 0);
      for (int64_t start = 0; start < limbs; start += TOGETHER) {
        const int64_t count = std::min(TOGETHER, limbs - start);
        const Word* digits[TOGETHER];
        for (int64_t i = 0, d = start; i < count; i++, d++) {
          Word* place = transformed + i * (n + 5 * LINE);  // askew, to share no cache set
          if (d != j) transform.forward_from(coefficients + d * n, r.primes[d], place);
          digits[i] = d == j ? polynomial + d * n : place;
        }
        for (int64_t k = 0; k < key_count; k++) {
          const Word* key = keys[k] + (std::min(j, key_limbs[k]) * key_limbs[k] + start) * 2 * n;
          ADD[count - 1](r.prime(j), n, digits, key, sums(limb, k));
        }
      }
      for (int64_t row = 0; j == special && row < 2 * key_count; row++)
        transform.back(sums(limb, 0) + row * n, RADIX);
    }
#pragma omp for nowait
    for (int64_t row = 0; row < 2 * key_count * limbs; row++) {
      const int64_t j = row / 2 / key_count, k = row / 2 % key_count, half = row % 2;
      const Word* addend = half ? second : first;
      divide(r, j, sums(j, k) + half * n, RADIX, sums(limbs, k) + half * n, r.primes[special],
             addend ? addend + j * n : nullptr, out + ((2 * k + half) * limbs + j) * n);
    }
  }
}

// Transforms `count` rows of coefficients, each under 2⁶² in size, times 2³² if `is_weight`. They
// become plaintexts `first` and on, of the `all` in `out`, which take turns by lines.
void encode(const Ring* ring, int64_t limbs, int64_t count, const int64_t* coefficients,
            int64_t is_weight, int64_t first, int64_t all, Word* out) {
  const Ring r = *ring;
  const int64_t n = r.n;
  constexpr int64_t OFFSET = int64_t(1) << 62;
#pragma omp parallel for num_threads(r.threads)
  for (int64_t row = 0; row < count; row++) {
    Word *lower = scratch<0>(3 * n), *upper = lower + n, *residues = upper + n;
    for (int64_t i = 0; i < n; i++) {
      const uint64_t positive = coefficients[row * n + i] + OFFSET;
      lower[i] = positive, upper[i] = positive >> 32;
    }
    for (int64_t j = 0; j < limbs; j++) {
      const Prime p = r.prime(j);
      const uint64_t unit = is_weight ? RADIX : 1;
      const Factor low = p.factor(unit), high = p.factor(p.product(unit, RADIX));
      const Words back = spread(p.value - p.product(unit, OFFSET));
      for (int64_t i = 0; i < n; i += LANES) {
        const Words x = p.times(load(lower + i), low) + p.times(load(upper + i), high);
        store(residues + i, folded(x, p.twice) + back);
      }
      r.transform(j).forward(residues);
      for (int64_t i = 0; i < n; i += LINE)
        std::copy_n(residues + i, LINE, out + (j * n + i) * all + (first + row) * LINE);
    }
  }
}

// sums[g] += Σ weights[k] × inputs[which[k]], for k from starts[g] up to starts[g + 1].
// The weights are far larger than any cache, so they are read once, from end to end.
void add_weighted(const Ring* ring, int64_t limbs, const Word* weights, int64_t input_count,
                  const Word* const* inputs, const int64_t* which, int64_t groups,
                  const int64_t* starts, Word* const* sums) {
  const Ring r = *ring;
  const int64_t n = r.n, all = starts[groups];
  constexpr int64_t TILE = 256, VECTORS = LINE / LANES;
#pragma omp parallel for num_threads(r.threads)
  for (int64_t tile = 0; tile < limbs * n; tile += TILE) {
    const Prime p = r.prime(tile / n);
    // Rows lie a power of two apart and would crowd a few cache sets, so a tile's are copied.
    const int64_t step = (2 * input_count + 1) * LINE;
    Word *near = scratch<0>(TILE / LINE * step + 2 * groups * TILE);
    Word* results = near + TILE / LINE * step;
    for (int64_t row = 0; row < 2 * input_count; row++)
      for (int64_t i = 0; i < TILE; i += LINE)
        std::memcpy(near + i / LINE * step + row * LINE,
                    inputs[row / 2] + row % 2 * limbs * n + tile + i, 4 * LINE);
    for (int64_t i = 0; i < TILE; i += LINE) {
      const Word *line = weights + (tile + i) * all, *values = near + i / LINE * step;
      for (int64_t g = 0; g < groups; g++) {
        Total totals[2 * VECTORS];
        for (int64_t k = starts[g]; k < starts[g + 1];) {
          for (const int64_t end = std::min(k + 8, starts[g + 1]); k < end; k++) {
            __builtin_prefetch(line + (k + 32) * LINE);
#pragma GCC unroll 8
            for (int v = 0; v < 2 * VECTORS; v++)
              totals[v].add(load(line + k * LINE + v % VECTORS * LANES),
                            load(values + which[k] * 2 * LINE + v * LANES));
          }
#pragma GCC unroll 8
          for (Total& each : totals) each.fold(p.twice);
        }
#pragma GCC unroll 8
        for (int v = 0; v < 2 * VECTORS; v++) {
          totals[v].fold(p.q);
          store(results + (2 * g + v / VECTORS) * TILE + i + v % VECTORS * LANES,
                p.divided(totals[v]));
        }
      }
    }
    for (int64_t row = 0; row < 2 * groups; row++) {
      Word* to = sums[row / 2] + row % 2 * limbs * n + tile;
      for (int64_t i = 0; i < TILE; i += LANES)
        store(to + i, p.sum(load(to + i), load(results + row * TILE + i)));
    }
  }
}
}
