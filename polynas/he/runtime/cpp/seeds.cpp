// Expands the public seed that stands for half of a key or a fresh ciphertext, as SEAL does.
//
// SEAL can do it too, but hands the result over only through a compressor, which is slow.
// Its stream is one BLAKE2Xb output of 4,096 bytes for each value of a counter, keyed by the seed.

#include <algorithm>

#include "residues.h"

namespace {

constexpr int64_t STRETCH = 512, HASH = 8, SIDE_BY_SIDE = LANES / 2;  // in 64-bit words

// These and the rounds are those of RFC 7693.
constexpr uint64_t START[HASH] = {0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b,
                                  0xa54ff53a5f1d36f1, 0x510e527fade682d1, 0x9b05688c2b3e6c1f,
                                  0x1f83d9abfb41bd6b, 0x5be0cd19137e2179};
constexpr uint64_t ORDERS[10] = {0x0123456789abcdef, 0xea489fd61c02b753, 0xb8c052fdae367194,
                                 0x7931dcbe265a40f8, 0x905724afe1bc683d, 0x2c6a0b834d75fe19,
                                 0xc51fed4a0763928b, 0xdb7ec13950f4862a, 0x6fe9b308c2d714a5,
                                 0xa2847615fb9e3cd0};

// As many BLAKE2b hashes as a vector has room for.
struct Hashes {
  Longs state[HASH];

  Hashes(uint64_t first, Longs second, uint64_t third) {
    for (int i = 0; i < HASH; i++) state[i] = Longs{} + START[i];
    state[0] ^= first, state[1] ^= second, state[2] ^= third;
  }

  // A block that is zeros after `words`. `length` counts all bytes so far.
  void add(const uint64_t (&words)[HASH], uint64_t length, bool is_last) {
    Longs v[16];
    for (int i = 0; i < HASH; i++) v[i] = state[i], v[HASH + i] = Longs{} + START[i];
    v[12] ^= length, v[14] ^= -uint64_t(is_last);
    auto turned = [](Longs x, int bits) { return x >> bits | x << (64 - bits); };
#pragma GCC unroll 192
    for (int step = 0; step < 12 * 16; step++) {
      const int half = step % 2, column = step / 2 % 4, skew = step / 8 % 2;
      const int word = ORDERS[step / 16 % 10] >> 4 * (15 - step % 16) & 15;
      Longs &a = v[column], &b = v[4 + (column + skew) % 4];
      Longs &c = v[8 + (column + 2 * skew) % 4], &d = v[12 + (column + 3 * skew) % 4];
      a += b + (word < HASH ? words[word] : 0), d = turned(d ^ a, half ? 16 : 32);
      c += d, b = turned(b ^ c, half ? 63 : 24);
    }
    for (int i = 0; i < HASH; i++) state[i] ^= v[i] ^ v[HASH + i];
  }
};

void fill(const uint64_t (&seed)[HASH], uint64_t counter, uint64_t* stretch) {
  constexpr uint64_t LENGTH = uint64_t(8 * STRETCH) << 32;
  Hashes keyed(0x01014040, Longs{} + LENGTH, 0);
  keyed.add(seed, 128, false), keyed.add({counter}, 136, true);
  uint64_t root[HASH];
  for (int i = 0; i < HASH; i++) root[i] = keyed.state[i][0];
  for (int64_t first = 0; first < STRETCH / HASH; first += SIDE_BY_SIDE) {
    Longs places{};
    for (int i = 0; i < SIDE_BY_SIDE; i++) places[i] = LENGTH + first + i;
    Hashes leaves(uint64_t(64) << 32 | 64, places, 64 << 8);
    leaves.add(root, 64, true);
    for (int i = 0; i < SIDE_BY_SIDE * HASH; i++) *stretch++ = leaves.state[i % HASH][i / HASH];
  }
}

}  // namespace

// `n` is a multiple of STRETCH.
extern "C" void expand(const uint64_t (&seed)[HASH], int64_t n, int64_t limbs,
                       const uint64_t* primes, uint64_t* out) {
  uint64_t counter = 0, spare[STRETCH];
  for (int64_t at = 0; at < limbs * n; at += STRETCH) fill(seed, counter++, out + at);
  for (int64_t j = 0, used = STRETCH; j < limbs; j++) {
    const uint64_t q = primes[j], quotient = UINT64_MAX / q, unbiased = quotient * q - 1;
    for (uint64_t* x = out + j * n; x < out + (j + 1) * n; x++) {
      while (*x >= unbiased) {
        if (used == STRETCH) fill(seed, counter++, spare), used = 0;
        *x = spare[used++];
      }
      const uint64_t rest = *x - uint64_t(__uint128_t(*x) * quotient >> 64) * q;
      *x = std::min(rest, rest - q);
    }
  }
}
