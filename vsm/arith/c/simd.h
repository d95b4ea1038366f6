/* The few vector instructions that compilers do not find by themselves, for the dot products.
 *
 * Doubles holds a double for each of DOUBLE_LANES MABs. Pairs holds a word for each of PAIR_LANES:
 * two i16 factors, or the i32 sum of their products. Without AVX2 they are scalars, and the loops
 * over them are left to the compiler. */

#if defined(__AVX512BW__)
#include <immintrin.h>
#define X86(name) _mm512_##name
typedef __m512d Doubles;
typedef __m512i Pairs;
#define LOAD_SINGLES _mm256_loadu_ps
#define STORE_SINGLES _mm256_storeu_ps
#elif defined(__AVX2__) && defined(__FMA__)
#include <immintrin.h>
#define X86(name) _mm256_##name
typedef __m256d Doubles;
typedef __m256i Pairs;
#define LOAD_SINGLES _mm_loadu_ps
#define STORE_SINGLES _mm_storeu_ps
#else
typedef double Doubles;
typedef i32 Pairs;
#endif

enum { DOUBLE_LANES = sizeof(Doubles) / sizeof(double), PAIR_LANES = sizeof(Pairs) / sizeof(u32) };

/* A loop over such vectors, and a short one inside it. Scalars vectorise only if that is unrolled;
 * unrolled vectors make GCC hoist more loads than there are registers. */
#if defined(X86)
#define EVERY(i, count, lanes) _Pragma("GCC unroll 1") for (int i = 0; i < (count); i += (lanes))
#define SHORT(i, count) _Pragma("GCC unroll 2") for (int i = 0; i < (count); i++)
#else
#define EVERY(i, count, lanes) EACH (i, count)
#define SHORT UNROLLED
#endif

INLINE i32 upper_half(u32 pair) { return (i32)pair >> 16; }
INLINE i32 lower_half(u32 pair) { return (i32)(pair << 16) >> 16; }

/* `add_product` may or may not be fused, so it is for exact sums only. */
#if defined(X86)
INLINE Doubles load_doubles(const double *from) { return X86(loadu_pd)(from); }
INLINE void store_doubles(double *to, Doubles x) { X86(storeu_pd)(to, x); }
INLINE Doubles all_doubles(double x) { return X86(set1_pd)(x); }
INLINE Doubles load_singles(const u32 *from) {
    return X86(cvtps_pd)(LOAD_SINGLES((const float *)from));
}
INLINE void store_singles(u32 *to, Doubles x) { STORE_SINGLES((float *)to, X86(cvtpd_ps)(x)); }
INLINE Doubles add_product(Doubles sum, Doubles a, Doubles b) { return X86(fmadd_pd)(a, b, sum); }
INLINE Pairs multiply_pairs(Pairs a, Pairs b) { return X86(madd_epi16)(a, b); }
INLINE Pairs add_pairs(Pairs a, Pairs b) { return X86(add_epi32)(a, b); }
#else
INLINE Doubles load_doubles(const double *from) { return *from; }
INLINE void store_doubles(double *to, Doubles x) { *to = x; }
INLINE Doubles all_doubles(double x) { return x; }
INLINE Doubles load_singles(const u32 *from) { return real_of32(*from); }
INLINE void store_singles(u32 *to, Doubles x) { *to = bits_of32((float)x); }
INLINE Doubles add_product(Doubles sum, Doubles a, Doubles b) { return sum + a * b; }
INLINE Pairs multiply_pairs(Pairs a, Pairs b) {
    return upper_half(a) * upper_half(b) + lower_half(a) * lower_half(b);
}
INLINE Pairs add_pairs(Pairs a, Pairs b) { return a + b; }
#endif

INLINE Pairs load_pairs(const void *from) {
    Pairs x;
    memcpy(&x, from, sizeof x);
    return x;
}
INLINE void store_pairs(void *to, Pairs x) { memcpy(to, &x, sizeof x); }
