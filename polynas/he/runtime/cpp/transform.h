// The negacyclic number-theoretic transform, with its result in SEAL's bit-reversed order.
//
// Butterflies leave their values unreduced (Harvey, 2014), and go two stages to a pass.

#pragma once

#include "residues.h"

class Transform {
  const int64_t n;
  const Prime p;
  const Word* tables;  // n each of the roots, their quotients, the inverse roots, and theirs

  static constexpr int64_t TAIL = 4 * LANES;  // words whose last stages stay in registers
  static constexpr int64_t CACHED = 4096;     // words that stay in the nearest cache

  template <bool BACK>
  INLINE Factor root(int64_t k) const {
    return Factor::uniform(tables[2 * BACK * n + k], tables[(2 * BACK + 1) * n + k]);
  }

  // Roots k, k + 1 and so on, each for REPEATS lanes.
  template <bool BACK, int REPEATS>
  INLINE Factor roots(int64_t k) const {
    auto repeated = [](Words x) { return picked(x, x, [](int i) { return i / REPEATS; }); };
    const Words quotient = repeated(load(tables + (2 * BACK + 1) * n + k));
    const Words w = repeated(load(tables + 2 * BACK * n + k));
    return {w, quotient, REPEATS > 1 ? quotient : odd_lanes(quotient)};
  }

  // Forward, values stay below 4q. Back, they stay below 2q.
  template <bool BACK>
  INLINE void butterfly(Words& x, Words& y, const Factor& w) const {
    if constexpr (BACK) {
      const Words difference = x - y + p.twice;
      x = folded(x + y, p.twice), y = p.times(difference, w);
    } else {
      const Words first = folded(x, p.twice), second = p.times(y, w);
      x = first + second, y = first - second + p.twice;
    }
  }

  template <bool BACK>
  INLINE void two_stages(Words (&v)[4], const Factor (&w)[3]) const {
    if (!BACK) butterfly<BACK>(v[0], v[2], w[0]), butterfly<BACK>(v[1], v[3], w[0]);
    butterfly<BACK>(v[0], v[1], w[1]), butterfly<BACK>(v[2], v[3], w[2]);
    if (BACK) butterfly<BACK>(v[0], v[2], w[0]), butterfly<BACK>(v[1], v[3], w[0]);
  }

  // Afterwards, words that were GAP lanes apart face each other in x and y. It undoes itself.
  template <int GAP>
  INLINE static void exchange(Words& x, Words& y) {
    const Words first = picked(x, y, [](int i) { return i & GAP ? LANES + i - GAP : i; });
    y = picked(x, y, [](int i) { return i & GAP ? LANES + i : i + GAP; }), x = first;
  }

  // The stages within a vector. They leave even words in one vector of a pair, and odd in the other.
  template <bool BACK, int GAP>
  INLINE void within(Words (&v)[4], int64_t k) const {
    constexpr int64_t ROOTS = LANES / GAP;
    if constexpr (BACK && GAP > 1) within<BACK, GAP / 2>(v, k);
    if (!BACK) exchange<GAP>(v[0], v[1]), exchange<GAP>(v[2], v[3]);
    butterfly<BACK>(v[0], v[1], roots<BACK, GAP>(2 * k * ROOTS));
    butterfly<BACK>(v[2], v[3], roots<BACK, GAP>((2 * k + 1) * ROOTS));
    if (BACK) exchange<GAP>(v[0], v[1]), exchange<GAP>(v[2], v[3]);
    if constexpr (!BACK && GAP > 1) within<BACK, GAP / 2>(v, k);
  }

  template <bool BACK>
  INLINE void tail(Word* a, int64_t k) const {
    Words v[4] = {load(a), load(a + LANES), load(a + 2 * LANES), load(a + 3 * LANES)};
    if (!BACK) two_stages<BACK>(v, {root<BACK>(k), root<BACK>(2 * k), root<BACK>(2 * k + 1)});
    if (!BACK) within<BACK, LANES / 2>(v, k);
#pragma GCC unroll 2
    for (int i = 0; i < 4; i += 2) {
      const Words x = v[i], y = v[i + 1];
      if (BACK) {
        v[i] = picked(x, y, [](int j) { return 2 * j; });
        v[i + 1] = picked(x, y, [](int j) { return 2 * j + 1; });
      } else {
        v[i] = p.reduced(picked(x, y, [](int j) { return j % 2 * LANES + j / 2; }));
        v[i + 1] = p.reduced(picked(x, y, [](int j) { return j % 2 * LANES + (LANES + j) / 2; }));
      }
    }
    if (BACK) within<BACK, LANES / 2>(v, k);
    if (BACK) two_stages<BACK>(v, {root<BACK>(k), root<BACK>(2 * k), root<BACK>(2 * k + 1)});
    store(a, v[0]), store(a + LANES, v[1]), store(a + 2 * LANES, v[2]), store(a + 3 * LANES, v[3]);
  }

  // One pass that splits each of `count` stretches of `size` words in 2 or 4. The first has root k.
  template <bool BACK>
  void pass(Word* a, int64_t size, int64_t k, int64_t count, int64_t ways) const {
    const Transform own = *this;  // which no store can change
    const int64_t step = size / ways;
    for (const int64_t end = k + count; k < end; k++, a += size) {
      const Factor w[3] = {own.root<BACK>(k), own.root<BACK>(2 * k), own.root<BACK>(2 * k + 1)};
      for (Word* at = a; ways == 2 && at < a + step; at += LANES) {
        Words x = load(at), y = load(at + step);
        own.butterfly<BACK>(x, y, w[0]);
        store(at, x), store(at + step, y);
      }
      for (Word* at = a; ways == 4 && at < a + step; at += LANES) {
        Words v[4] = {load(at), load(at + step), load(at + 2 * step), load(at + 3 * step)};
        own.two_stages<BACK>(v, w);
        store(at, v[0]), store(at + step, v[1]);
        store(at + 2 * step, v[2]), store(at + 3 * step, v[3]);
      }
    }
  }

  template <bool BACK>
  void stages(Word* a, int64_t size, int64_t k, int64_t count) const {
    if (size == TAIL) {
      const Transform own = *this;
      for (int64_t i = 0; i < count; i++) own.tail<BACK>(a + i * TAIL, k + i);
      return;
    }
    const int64_t ways = __builtin_ctzll(size / TAIL) % 2 ? 2 : 4, step = size / ways;
    if (!BACK) pass<BACK>(a, size, k, count, ways);
    if (size <= CACHED) stages<BACK>(a, step, k * ways, count * ways);
    for (int64_t i = 0; size > CACHED && i < ways; i++)
      stages<BACK>(a + i * step, step, k * ways + i, 1);
    if (BACK) pass<BACK>(a, size, k, count, ways);
  }

 public:
  Transform(int64_t n, Word prime, const Word* tables) : n(n), p(prime), tables(tables) {}

  // From below 4q to below q.
  void forward(Word* a) const { stages<false>(a, n, 1, 1); }

  // From below 2q to the coefficients times `factor`, as signed words of the least size.
  void back(Word* a, uint64_t factor = 1) const {
    stages<true>(a, n, 1, 1);
    const Prime own = p;
    const Factor f = own.factor(own.product(factor, own.reciprocal(n)));
    for (Word *at = a, *end = a + n; at < end; at += LANES) {
      const Words x = folded(own.times(load(at), f), own.q);
      store(at, x > own.q / 2 ? x - own.q : x);
    }
  }

  // The transform of signed words that are at most half of `source` in size.
  void forward_from(const Word* signed_words, Word source, Word* a) const {
    const Prime own = p;
    const Words shift = spread((source / 2 / own.value + 1) * own.value);
    const Factor one = own.factor(1);
    const bool fits = source / 2 < 2 * own.value;
    for (int64_t i = 0, end = n; i < end; i += LANES) {
      const Words x = load(signed_words + i) + shift;
      store(a + i, fits ? x : own.times(x, one));
    }
    forward(a);
  }
};
