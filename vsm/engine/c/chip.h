/* The arrays of a State (state.py), and the addresses in them.
 *
 * Every address is masked by the size of its space, and the module checks each array's length, so
 * that no machine word can reach outside. */

enum { PAGE_WORDS = 2048, MOST_L2BS = 8, MOST_L1BS = MOST_L2BS * L1BS };

typedef struct {
    u32 *data;
    ptrdiff_t words; /* of one member; a power of two */
    int members;
    /* L2BM, PDM and DRAM (blockmemory.py): for each page, where it lies in `data`, or 0. */
    i32 *slots, *used;
    ptrdiff_t capacity; /* pages that may be in use */
    bool blank;         /* a page that does not exist holds zeros */
} Space;

/* What one L1B keeps during a call, beside its state. */
typedef struct {
    _Alignas(64) u32 incoming[CYCLES][2 * CHUNK]; /* what `l2bmi` brings */
    int forwarded[FORWARDS]; /* the words of each register that may be non-zero */
} Tile;

typedef struct {
    Space spaces[SPACE_COUNT];
    int l2b_count, l1b_count;        /* simulated: on the chip, and in each L2B */
    int l2bs[MOST_L2BS], l1bs[L1BS]; /* their numbers */
    int position[L1BS];              /* of each L1B of an L2B among those, or NONE */
    Tile tiles[MOST_L1BS];
} Chip;

/* The rows of a PE's space in one L1B. */
INLINE Row *rows_of(const Chip *chip, int space, int tile) {
    return (Row *)chip->spaces[space].data + tile * chip->spaces[space].words;
}

INLINE const Row *entry_of(const Chip *chip, int tile, const Mask *mask) {
    ptrdiff_t size = chip->spaces[SPACE_omr].words;
    return rows_of(chip, SPACE_omr, tile) + (CYCLES * mask->entry & (size - 1));
}

/* A word of a space above the PEs. Those after it are contiguous up to the end of its page. */
INLINE u32 *word_at(const Space *space, int member, u64 word) {
    ptrdiff_t flat = member * space->words + (ptrdiff_t)(word & (u64)(space->words - 1));
    if (!space->slots) return space->data + flat;
    ptrdiff_t slot = space->slots[flat / PAGE_WORDS]; /* another Python thread may add some */
    return space->data + (slot <= space->capacity ? slot : 0) * PAGE_WORDS + flat % PAGE_WORDS;
}

/* Makes sure that a word's page can be read or written. False if only Python can: it alone makes
 * junk, grows the array and reports the limit. */
INLINE bool provide(const Space *space, int member, u64 word, bool writing) {
    ptrdiff_t flat = member * space->words + (ptrdiff_t)(word & (u64)(space->words - 1));
    i32 *slot = space->slots + flat / PAGE_WORDS;
    if (*slot || (space->blank && !writing)) return true;
    if (!space->blank || *space->used >= space->capacity) return false;
    *slot = ++*space->used;
    return true;
}
