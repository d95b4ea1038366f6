/* Buses of the 64 PEs of an L1B, and what the loops over them share. */

#include <stddef.h>

/* One build serves every x86 CPU: the loader picks the copy of a kernel that it can run. */
#if defined(KERNEL) /* the build has chosen one instruction level */
#elif defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12
#define KERNEL static __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#elif defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 6
#define KERNEL static __attribute__((target_clones("avx2", "default")))
#else
#define KERNEL static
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
