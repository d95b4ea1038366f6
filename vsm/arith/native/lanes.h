/* Buses, formats and the small helpers that all kernels share.
 *
 * Every inner loop runs over a tile of adjacent PEs and has no branch, so that the compiler
 * vectorises it. Conditions are therefore masks of all ones or all zeros. */

#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef uint32_t u32;
typedef uint64_t u64;
typedef int32_t i32;
typedef int64_t i64;

#if defined(__GNUC__)
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static __forceinline
#endif

/* One build serves every x86 CPU: the loader picks the AVX2 copy where it can run. */
#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
#define KERNEL static __attribute__((target_clones("avx2", "default")))
#else
#define KERNEL static
#endif

enum { CYCLES = 4, WORDS = 4, PES = 4, TILE = 64 };

/* A numpy array [cycle or row, word, PE] whose PEs are adjacent. Strides count words. */
typedef struct {
    u32 *data;
    ptrdiff_t cycles, words, pes, cycle_stride, word_stride;
} Bus;

static const u32 ZEROS[TILE];

INLINE u32 *at(const Bus *bus, ptrdiff_t cycle, ptrdiff_t word, ptrdiff_t pe) {
    return bus->data + cycle * bus->cycle_stride + word * bus->word_stride + pe;
}

/* A tile of one word of an input. Words past the end of a short bus are zero. */
INLINE const u32 *input(const Bus *bus, ptrdiff_t cycle, ptrdiff_t word, ptrdiff_t pe) {
    return word < bus->words ? at(bus, cycle, word, pe) : ZEROS;
}

INLINE int tile_size(ptrdiff_t left) { return left < TILE ? (int)left : TILE; }

INLINE void clear_from(const Bus *bus, ptrdiff_t word) {
    for (; word < bus->words; word++)
        for (ptrdiff_t cycle = 0; cycle < bus->cycles; cycle++)
            memset(at(bus, cycle, word, 0), 0, bus->pes * sizeof(u32));
}

typedef struct {
    int exponent, fraction;
} Format;
#define HALF ((Format){6, 9})
#define SINGLE ((Format){8, 23})
#define DOUBLE ((Format){11, 52})

INLINE int top(Format f) { return (1 << f.exponent) - 1; }
INLINE int bias(Format f) { return top(f) >> 1; }
INLINE int sign_bit(Format f) { return f.exponent + f.fraction; }

/* Where lane `lane` of a bus of halves or singles lies: its word, and its shift within it. */
INLINE int word_of(Format f, int lane) { return f.fraction == 9 ? lane / 2 : lane; }
INLINE int shift_of(Format f, int lane) { return f.fraction == 9 && lane % 2 == 0 ? 16 : 0; }

INLINE i32 when(int condition) { return -(i32)condition; }
INLINE i64 when64(int condition) { return -(i64)condition; }
INLINE u32 pick(i32 mask, u32 yes, u32 no) { return (yes & mask) | (no & ~mask); }
INLINE u64 pick64(i64 mask, u64 yes, u64 no) { return (yes & mask) | (no & ~mask); }
INLINE i32 least(i32 a, i32 b) { return a < b ? a : b; }
INLINE i32 greatest(i32 a, i32 b) { return a > b ? a : b; }

/* value / 2^shift to the nearest even integer, for shift >= 1. */
INLINE u32 round_shift(u32 value, i32 shift) {
    return (value + (1u << (shift - 1)) - 1 + (value >> shift & 1)) >> shift;
}

INLINE u64 bits_of(double value) {
    u64 bits;
    memcpy(&bits, &value, 8);
    return bits;
}
INLINE double double_of(u64 bits) {
    double value;
    memcpy(&value, &bits, 8);
    return value;
}
INLINE u32 bits_of_float(float value) {
    u32 bits;
    memcpy(&bits, &value, 4);
    return bits;
}
INLINE float float_of(u32 bits) {
    float value;
    memcpy(&value, &bits, 4);
    return value;
}
INLINE double power_of_two(int exponent) { return double_of((u64)(1023 + exponent) << 52); }
