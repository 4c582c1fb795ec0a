// Vectors of residues modulo a prime below 2³⁰, which leaves room for values up to 4q.

#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

#if defined(__SSE2__)
#include <immintrin.h>
#endif

#if !defined(LANES)  // tests set it, to try a width that their CPU lacks
#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif
#endif

#define INLINE [[gnu::always_inline]] inline

using Word = uint32_t;
typedef Word Words __attribute__((vector_size(4 * LANES)));
typedef uint64_t Longs __attribute__((vector_size(4 * LANES)));
typedef Word Stored __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

INLINE Words load(const Word* from) { return *reinterpret_cast<const Stored*>(from); }
INLINE void store(Word* to, Words values) { *reinterpret_cast<Stored*>(to) = values; }
INLINE Words spread(Word value) { return Words{} + value; }

template <class F, int... I>
INLINE Words picked(Words a, Words b, F place, std::integer_sequence<int, I...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, place(I)...);
#else
  return __builtin_shuffle(a, b, Words{Word(place(I))...});
#endif
}

// Lane i of the result is lane place(i) of a and b, counted as one row.
template <class F>
INLINE Words picked(Words a, Words b, F place) {
  return picked(a, b, place, std::make_integer_sequence<int, LANES>{});
}

INLINE Words odd_lanes(Words a) {
  return picked(a, a, [](int i) { return i | 1; });
}

// The whole products of the even lanes.
INLINE Longs products(Words a, Words b) {
#if LANES == 16 && defined(__AVX512F__)
  return Longs(_mm512_mul_epu32(__m512i(a), __m512i(b)));
#elif LANES == 8 && defined(__AVX2__)
  return Longs(_mm256_mul_epu32(__m256i(a), __m256i(b)));
#elif LANES == 4 && defined(__SSE2__)
  return Longs(_mm_mul_epu32(__m128i(a), __m128i(b)));
#else
  return (Longs(a) & 0xffffffff) * (Longs(b) & 0xffffffff);
#endif
}

INLINE Words upper_halves(Longs even, Longs odd) {
  return picked(odd_lanes(Words(even)), Words(odd), [](int i) { return i % 2 * LANES + i; });
}

// From below 2m to below m.
INLINE Words folded(Words x, Words m) {
  const Words less = x - m;
  return less < x ? less : x;
}

// A factor with its quotient ⌊2³² w / q⌋, which turns reducing into one more product (Shoup).
struct Factor {
  Words w, quotient, odd_quotient;
  static Factor uniform(Word w, Word quotient) {
    return {spread(w), spread(quotient), spread(quotient)};
  }
};

// A sum of products. Four fit below 2³² q, and eight more between two folds by 2q.
struct Total {
  Longs even{}, odd{};
  INLINE void add(Words a, Words b) {
    even += products(a, b), odd += products(odd_lanes(a), odd_lanes(b));
  }
  INLINE void fold(Words m) {
    const Words upper = Words(Longs(m) << 32);
    even = Longs(folded(Words(even), upper)), odd = Longs(folded(Words(odd), upper));
  }
};

struct Prime {
  Word value;
  Words q, twice, inverse;  // the last modulo 2³²

  explicit Prime(Word value) : value(value), q(spread(value)), twice(q + q) {
    Word found = value;
    for (int step = 0; step < 4; step++) found *= 2 - value * found;  // each doubles its bits
    inverse = spread(found);
  }

  Word product(uint64_t a, uint64_t b) const { return a % value * (b % value) % value; }
  Word reciprocal(uint64_t a) const {
    Word result = 1;
    for (Word exponent = value - 2; exponent; exponent /= 2, a = product(a, a))
      if (exponent % 2) result = product(result, a);
    return result;
  }
  Factor factor(uint64_t w) const {
    return Factor::uniform(w % value, (w % value << 32) / value);
  }

  // Below 2q, for any x.
  INLINE Words times(Words x, const Factor& f) const {
    const Longs even = products(x, f.quotient), odd = products(odd_lanes(x), f.odd_quotient);
    return x * f.w - upper_halves(even, odd) * q;
  }
  // From below 4q to below q.
  INLINE Words reduced(Words x) const { return folded(folded(x, twice), q); }
  INLINE Words sum(Words a, Words b) const { return folded(a + b, q); }
  // total / 2³², below q, for a total below 2³² q (Montgomery).
  INLINE Words divided(Total total) const {
    auto cleared = [&](Longs x) { return x - products(Words(products(Words(x), inverse)), q); };
    return folded(upper_halves(cleared(total.even), cleared(total.odd)) + q, q);
  }
};

constexpr uint64_t RADIX = uint64_t(1) << 32;
