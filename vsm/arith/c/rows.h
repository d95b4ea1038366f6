/* Buses of the 64 PEs of an L1B, and what the loops over them share. */

#include <stddef.h>

/* A function that is compiled once, by itself. Inlined, it would only slow the build down. */
#if defined(_MSC_VER)
#define KERNEL static __declspec(noinline)
#else
#define KERNEL static __attribute__((noinline))
#endif

/* Part of a kernel. Each call with constant arguments becomes a loop of its own. */
#define INLINE LANE

/* EACH is the loop to vectorise: its turns are independent, and GCC must not unroll it all first.
 * UNROLLED is a short loop inside it. */
#if defined(__clang__)
#define INDEPENDENT
#define UNROLL _Pragma("unroll")
#elif defined(__GNUC__)
#define INDEPENDENT _Pragma("GCC ivdep") _Pragma("GCC unroll 2")
#define UNROLL _Pragma("GCC unroll 16")
#else
#define INDEPENDENT
#define UNROLL
#endif
#define EACH(i, count) INDEPENDENT for (int i = 0; i < (count); i++)
#define UNROLLED(i, count) UNROLL for (int i = 0; i < (count); i++)

enum { CACHE_LINE = 64 };
#if defined(__GNUC__)
#define PREFETCH(address) __builtin_prefetch(address, 0, 2) /* to the second level */
#define PREFETCH_NEAR(address) __builtin_prefetch(address)
#else
#define PREFETCH(address) ((void)(address))
#define PREFETCH_NEAR PREFETCH
#endif

typedef u32 Row[COLUMNS]; /* one word of each PE; column = MABS * pe + mab */
typedef Row Result[CYCLES][WORDS];

/* Word w of cycle c is cycle[c][w]. The words from `words` on are zero, and have no memory. */
typedef struct {
    const Row *cycle[CYCLES];
    int words;
} Bus;

static const _Alignas(64) Row ZEROS = {0};

INLINE const u32 *word_of(const Bus *bus, int cycle, int word) {
    return word < bus->words ? bus->cycle[cycle][word] : ZEROS;
}

/* Whether all MABs hold the same in the first `words` words, as they do after `l1bmm`. */
INLINE bool is_alike(const Bus *bus, int words) {
    if (bus->words < words || bus->cycle[0][0][0] != bus->cycle[0][0][1]) return false;
    u32 differences = 0;
    EACH (i, MABS)
        UNROLLED (cycle, CYCLES)
            UNROLLED (k, words * PES) {
                const u32 *mabs = bus->cycle[cycle][k / PES] + k % PES * MABS;
                differences |= mabs[i] ^ mabs[0];
            }
    return !differences;
}
