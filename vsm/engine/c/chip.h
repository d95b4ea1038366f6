/* The arrays of a State (state.py), and the addresses in them. C and CUDA share this file.
 *
 * Every address is masked by the size of its space, so no machine word can reach outside. */

enum { PAGE_WORDS = 2048, MOST_L2BS = 8, MOST_L1BS = MOST_L2BS * L1BS };
enum { MOST_MOVE_WORDS = 1 << 19 }; /* that one MV writes */

typedef struct {
    u32 *data;
    i64 words; /* of one member; a power of two */
    /* PDM and DRAM (blockmemory.py): for each page, where it lies in `data`, or 0. */
    i32 *slots, *used;
    i64 capacity; /* pages that may be in use */
    i64 blank;    /* a page that does not exist holds zeros; or else as initial.py says: */
    u32 salt, unique, tame, alike;
} Space;

typedef struct {
    Space spaces[SPACE_COUNT];
    i32 l2b_count, l1b_count;        /* simulated: on the chip, and in each L2B */
    i32 l2bs[MOST_L2BS], l1bs[L1BS]; /* their numbers */
    i32 position[L1BS];              /* of each L1B of an L2B among those, or NONE */
    struct Tile *tiles;              /* the native engine's own */
} Chip;

/* A simulated L1B is a tile. These are its numbers on the chip and in its L2B. */
LANE int l2b_of(const Chip *chip, int tile) { return chip->l2bs[tile / chip->l1b_count]; }
LANE int l1b_of(const Chip *chip, int tile) { return chip->l1bs[tile % chip->l1b_count]; }

LANE bool is_forward(int space) { return space >= SPACE_mauf && space <= SPACE_mreadf; }
LANE bool is_indexed(const Access *a) { return a->by_t || a->base != NONE || a->last_pe != NONE; }

/* The first word that a PE reaches in a cycle. `added` is what T and a base register add. */
LANE u32 indexed_address(const Chip *chip, const Access *a, int cycle, int pe, u32 added) {
    u32 address = (u32)a->addresses[cycle] + added + (pe <= a->last_pe ? (u32)a->width : 0);
    return address & (u32)(chip->spaces[a->space].words - a->width);
}

/* Either long word of a constant operand. */
LANE u64 constant_of(const Access *a, int l2b, int l1b, int column) {
    const i16 *weights = offsets_of(a);
    int width = weights[6];
    int value = weights[0] * (l2b / 2) + weights[1] * (l2b % 2) + weights[2] * l1b
                + weights[3] * (column % MABS) + weights[4] * (column / MABS);
    u64 lane = (u64)value | (u64)weights[5] << (width - 1);
    return lane * (width == DOUBLE ? 1 : width == SINGLE ? 0x100000001 : 0x1000100010001);
}

/* The sign bits that negate one word of a bus. */
LANE u32 signs_of(int precision, int word) {
    Format f = format_of(precision);
    return f == HALF ? 0x80008000 : f == DOUBLE && word % 2 ? 0 : 0x80000000;
}

/* A word of a space above the PEs, counted through all its members. */
LANE i64 flat_of(const Space *space, int member, u64 word) {
    return member * space->words + (i64)(word & (u64)(space->words - 1));
}

/* The words after it are contiguous up to the end of its page. */
LANE u32 *word_at(const Space *space, int member, u64 word) {
    u64 flat = (u64)flat_of(space, member, word);
    if (!space->slots) return space->data + flat;
    i64 slot = space->slots[flat / PAGE_WORDS]; /* another Python thread may add some */
    return space->data + (slot <= space->capacity ? slot : 0) * PAGE_WORDS + flat % PAGE_WORDS;
}

/* The first word of a lane of a transfer in a beat, before it wraps. */
LANE u64 start_of(const Chip *chip, const Access *a, int beat, int lane) {
    u32 address = (u32)(a->addresses[0] + beat * a->stride + offsets_of(a)[lane]);
    if (a->dar_entry != NONE) {
        u32 run = CHUNK * (u32)a->dar_run, entry = (u32)a->dar_entry + (run ? address / run : 0);
        u32 chunk = *word_at(&chip->spaces[SPACE_dar], members_of(a)[lane], entry);
        address = CHUNK * chunk + (run ? address % run : address);
    }
    return a->space >= SPACE_dar ? address : 2 * (u64)address;
}

/* The index of a lane's memory in its array, or NONE. `l2b` is NONE for a transfer of the chip. */
LANE int member_of(const Chip *chip, const Access *a, int l2b, int lane) {
    int member = members_of(a)[lane];
    if (l2b == NONE) return member;
    if (a->space == SPACE_c) return chip->l2bs[l2b];
    return chip->position[member] == NONE ? NONE : l2b * chip->l1b_count + chip->position[member];
}

/* The lane of an L2BM expression's side in L1BM that belongs to an L1B, or NONE. */
LANE int lane_of_l1b(const Access *a, int l1b) {
    if (a->lanes == L1BS) return l1b;
    for (int lane = 0; lane < a->lanes; lane++)
        if (members_of(a)[lane] == l1b) return lane;
    return NONE;
}
