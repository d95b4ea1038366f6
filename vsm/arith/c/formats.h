/* Types, number formats (formats.py) and the names of the operations. */

#if defined(__CUDACC__)
#define LANE static __device__ __forceinline__
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
#else
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#if defined(_MSC_VER)
#define LANE static __forceinline
#else
#define LANE static inline __attribute__((always_inline))
#endif
typedef int16_t i16;
typedef int32_t i32;
typedef int64_t i64;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
#endif

enum { CYCLES = 4, WORDS = 4, PES = 4, MABS = 16, COLUMNS = PES * MABS };

/* The keys of alu.OPERATIONS and alu.FLAGS, and the rows of isa/reductions.tsv. */
/* clang-format off */
#define ALU_FUNCTIONS(X) \
    X(add) X(sub) X(inc) X(dec) X(not) X(and) X(or) X(xor) X(max) X(min) X(passa) X(lsl) X(lsr) \
    X(bsl) X(bsr) X(lnot) X(rsqrt) X(packbit) X(relu) X(relu0) X(relu1) X(relu2) X(relu3) \
    X(lrelud) X(lreluo) X(ilrelud) X(floor) X(ftoi)
#define ALU_FLAGS(X) X(carry) X(borrow) X(zero) X(chosen) X(x0) X(x1) X(x2) X(x3) X(y0)
#define REDUCTIONS(X) X(fadd) X(max) X(min) X(iadd) X(band) X(and) X(bor) X(or)
/* clang-format on */

#define AS_ALU_FUNCTION(name) ALU_##name,
#define AS_ALU_FLAG(name) FLAG_##name,
#define AS_REDUCTION(name) REDUCE_##name,
enum { ALU_FUNCTIONS(AS_ALU_FUNCTION) };
enum { ALU_FLAGS(AS_ALU_FLAG) };
enum { REDUCTIONS(AS_REDUCTION) };

/* A format is known by its width. */
typedef int Format;
enum { HALF = 16, SINGLE = 32, DOUBLE = 64 };
enum { EXTENDED_SHIFT = 6, GUARD_BITS = 3 };

LANE int fraction_bits(Format f) { return f == HALF ? 9 : f == SINGLE ? 23 : 52; }
LANE int top(Format f) { return (1 << (f - 1 - fraction_bits(f))) - 1; }
LANE int bias(Format f) { return top(f) >> 1; }

LANE Format format_of(int precision) {
    if (precision == 'd' || precision == 'l') return DOUBLE;
    return precision == 'h' || precision == 's' ? HALF : SINGLE;
}
LANE bool is_float(int precision) {
    return precision != 'l' && precision != 'i' && precision != 's';
}

/* The mantissa bits that a block float keeps. */
LANE int block_bits(int precision) {
    return precision == 'g' ? 18 : fraction_bits(format_of(precision));
}

/* How an ALU opcode reads its lanes. */
typedef struct {
    Format f;
    bool is_float, is_unsigned;
} Kind;

/* As mau.Operation. The switches are 0 or 1. The fast paths rely on the windows of mau.py. */
typedef struct {
    int precision, rounds, negate_product, negate_addend, first, last, below, above;
} Operation;

/* The bits of a word that `flags` let through, given the selectors of its halves (masks.py). */
LANE u32 enabled_bits(u32 upper, u32 lower, u32 flags) {
    u32 always = 16, on = flags | always;
    return (on & upper ? 0xffff0000 : 0) | (on & lower ? 0xffff : 0);
}

LANE u64 joined(u32 high, u32 low) { return (u64)high << 32 | low; }
LANE u32 paired(u32 upper, u32 lower) { return upper << 16 | (lower & 0xffff); }

/* Lane `lane` of a bus of halves or singles: its word, and the lane from that word. */
LANE int word_index(Format f, int lane) { return f == HALF ? lane / 2 : lane; }
LANE u32 lane_of(Format f, int lane, u32 word) {
    return f == HALF ? word >> (lane % 2 ? 0 : 16) & 0xffff : word;
}

/* The flags of one lane: each half word has one, and the first has the highest of the four bits. */
LANE u32 flag_bits(Format f, int lane) {
    return 15u >> (4 - f / HALF) << (4 - f / HALF * (lane + 1));
}
