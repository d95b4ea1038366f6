/* The copies above the PEs: L2BM expressions, the DAR and MV statements (ir/routes.py). */

enum { PIECE = 16 }; /* words that never straddle a page or the end of a memory */
enum { MOST_BEAT_WORDS = 2048 };

/* A forwarding register. While its L1B runs, the value may lie outside the state's array. */
typedef struct {
    Row (*rows)[WORDS];
    int words;      /* of the value; the rest count as zero */
    int home_words; /* that may be non-zero in the state's array */
} Forward;

/* What one L1B keeps during a call, beside its state. */
typedef struct Tile {
    u32 incoming[CYCLES][2 * CHUNK]; /* what `l2bmi` brings */
    Forward forwards[FORWARDS];
} Tile;

/* What a thread holds of a transfer. */
typedef struct {
    _Alignas(64) u32 inputs[MOST_BEAT_WORDS];
    u32 spare[MOST_BEAT_WORDS];
} Beats;

/* Where each lane stands among the inputs of a reduction: the inputs of a node lie equally far
 * apart, a multiple of `pitch`, at both levels of the tree. Without a reduction, the lanes stay in
 * their order. */
INLINE void find_slots(const Op *op, int lanes, int pitch, i32 *slots) {
    int first = op->tree[0], second = op->tree[1], nodes = lanes / (first * second);
    for (int node = 0; node < nodes; node++)
        for (int j = 0; j < second; j++)
            for (int i = 0; i < first; i++) *slots++ = (i * second + j) * pitch + node;
}

/* Reduces the `words` words of lanes that stand as `find_slots` says, into one of the two arrays.
 */
INLINE u32 *reduced(const Op *op, u32 *lanes, u32 *spare, int words) {
    if (op->function == NONE) return lanes;
    int levels = op->tree[1] > 1 ? 2 : 1;
    for (int level = 0; level < levels; level++) {
        int inputs = op->tree[level];
        bool to_half = op->rounds && op->function == REDUCE_fadd && level == levels - 1;
        words /= inputs;
        reduce(op->function, op->precision, to_half, inputs, lanes, words, words, spare);
        u32 *result = spare;
        spare = lanes, lanes = result;
    }
    return lanes;
}

INLINE void fetch(const Chip *chip, const Access *a, int member, u64 start, int words, u32 *to) {
    const Space *space = &chip->spaces[a->space];
    if (words == 1) *to = *word_at(space, member, start);
    for (int k = 0; k + PIECE <= words; k += PIECE)
        memcpy(to + k, word_at(space, member, start + k), PIECE * sizeof(u32));
}

INLINE void deposit(const Chip *chip, const Access *a, int member, u64 start, int words,
                    const u32 *from) {
    const Space *space = &chip->spaces[a->space];
    if (words == 1) *word_at(space, member, start) = *from;
    for (int k = 0; k + PIECE <= words && (a->wraps || start + k < (u64)space->words); k += PIECE)
        memcpy(word_at(space, member, start + k), from + k, PIECE * sizeof(u32));
}

/* The source's `count` beats from `first`, reduced, as [lane of the destination][beat][word]. */
INLINE const u32 *gather(const Chip *chip, const Op *op, int l2b, int first, int count,
                         Beats *beats) {
    const Access *source = FIRST(Access, op);
    i32 slots[COLUMNS];
    find_slots(op, source->lanes, AFTER(Access, source)->lanes, slots);
    for (int lane = 0; lane < source->lanes; lane++) {
        u32 *to = beats->inputs + slots[lane] * count * op->words;
        int member = member_of(chip, source, l2b, lane);
        if (member == NONE) memset(to, 0, count * op->words * sizeof(u32));
        for (int beat = first; beat < first + count && member != NONE; beat++, to += op->words)
            fetch(chip, source, member, start_of(chip, source, beat, lane), op->words, to);
    }
    return reduced(op, beats->inputs, beats->spare, source->lanes * count * op->words);
}

/* Any copy between two spaces, as many beats at a time as there is room for. */
KERNEL void copy(const Chip *chip, const Op *op, int l2b, Beats *beats) {
    const Access *source = FIRST(Access, op), *target = AFTER(Access, source);
    int most = MOST_BEAT_WORDS / (source->lanes * op->words);
    for (int first = 0; first < target->beats; first += most) {
        int count = least32(most, target->beats - first);
        const u32 *words = gather(chip, op, l2b, first, count, beats);
        for (int beat = 0; beat < count; beat++)
            for (int lane = 0; lane < target->lanes; lane++)
                deposit(chip, target, member_of(chip, target, l2b, lane),
                        start_of(chip, target, first + beat, lane), op->words,
                        words + (lane * count + beat) * op->words);
    }
}

/* An MV within one space may overlap itself, so all is read before any is written. */
KERNEL void copy_within(const Chip *chip, const Op *op, u32 *buffer) {
    const Access *source = FIRST(Access, op), *target = AFTER(Access, source);
    u32 *words = buffer;
    for (int beat = 0; beat < target->beats; beat++)
        for (int lane = 0; lane < target->lanes; lane++, words += op->words)
            fetch(chip, source, members_of(source)[lane], start_of(chip, source, beat, lane),
                  op->words, words);
    for (int beat = 0; beat < target->beats; beat++)
        for (int lane = 0; lane < target->lanes; lane++, buffer += op->words)
            deposit(chip, target, members_of(target)[lane], start_of(chip, target, beat, lane),
                    op->words, buffer);
}

/* Some beats of one lane, straight from one space to another that wraps. */
INLINE void copy_lane(const Chip *chip, const Op *op, int lane, int from, int to, int first,
                      int stop) {
    const Access *source = FIRST(Access, op), *target = AFTER(Access, source);
    /* Copies, which the stores cannot change. */
    const Space here = chip->spaces[source->space], there = chip->spaces[target->space];
    const int words = op->words;
    for (int beat = first; beat < stop; beat++) {
        u64 read = start_of(chip, source, beat, lane), write = start_of(chip, target, beat, lane);
        for (int k = 0; k < words; k += PIECE)
            memcpy(word_at(&there, to, write + k), word_at(&here, from, read + k),
                   PIECE * sizeof(u32));
    }
}

/* An MV from PDM or DRAM to L2BM. Each L2B can fetch its own share, when it gets there. */
INLINE bool is_inbound(const Statement *s) {
    if (s->chip_ops != 1 || s->ops || s->reach != LOCAL) return false;
    const Op *op = wide_op(s);
    const Access *source = FIRST(Access, op), *target = AFTER(Access, source);
    return is_paged(source) && target->space == SPACE_c && op->function == NONE;
}

/* The share of some L2Bs, a bit for each. Lanes that meet in an L2BM go beat by beat, so that the
 * later write stays if the MV wraps onto itself. */
KERNEL void run_inbound(const Chip *chip, const Op *op, u32 l2bs) {
    const Access *source = FIRST(Access, op), *target = AFTER(Access, source);
    bool laps = 2 * (i64)target->beats * target->stride > chip->spaces[SPACE_c].words;
    int span = laps ? 1 : target->beats;
    for (int beat = 0; beat < target->beats; beat += span)
        for (int lane = 0; lane < target->lanes; lane++)
            if (l2bs >> members_of(target)[lane] & 1)
                copy_lane(chip, op, lane, members_of(source)[lane], members_of(target)[lane], beat,
                          beat + span);
}

/* What the L1Bs of an L2B must do together, before each runs its own part of the step. */
KERNEL void run_across(Chip *chip, const Statement *s, int l2b, Beats *beats) {
    const Op *op = wide_op(s);
    const Access *target = AFTER(Access, FIRST(Access, op));
    if (s->reach == LOCAL) {
        /* The first simulated L2B also serves those that are not, whose L2BMs an MV can read. */
        u32 l2bs = l2b ? 1u << chip->l2bs[l2b] : ~0u;
        for (int k = 1; k < chip->l2b_count && !l2b; k++) l2bs ^= 1u << chip->l2bs[k];
        run_inbound(chip, op, l2bs);
    } else if (s->reach == UP) {
        copy(chip, op, l2b, beats);
    } else {
        const u32 *words = gather(chip, op, l2b, 0, CYCLES, beats);
        for (int lane = 0; lane < target->lanes; lane++) {
            int tile = member_of(chip, target, l2b, lane);
            for (int cycle = 0; cycle < CYCLES && tile != NONE; cycle++)
                memcpy(chip->tiles[tile].incoming[cycle],
                       words + (lane * CYCLES + cycle) * op->words, op->words * sizeof(u32));
        }
    }
}

/* What one L1B receives from L2BM or from another L1B, in some of the cycles. */
INLINE void receive(Chip *chip, const Statement *s, int tile, int first, int stop) {
    const Op *op = wide_op(s);
    const Access *target = AFTER(Access, FIRST(Access, op));
    int lane = lane_of_l1b(target, l1b_of(chip, tile));
    if (lane == NONE) return;
    if (s->reach == DOWN) copy_lane(chip, op, lane, l2b_of(chip, tile), tile, first, stop);
    for (int cycle = first; cycle < stop && s->reach == CAST; cycle++)
        deposit(chip, target, tile, start_of(chip, target, cycle, lane), op->words,
                chip->tiles[tile].incoming[cycle]);
}

static const Op *first_chip_op(const Statement *s) {
    return s->reach == LOCAL ? wide_op(s) : AFTER(Op, wide_op(s));
}

/* Makes the pages that an MV needs. False if there is no room for them. */
KERNEL bool provide_pages(const Chip *chip, const Statement *s) {
    const Access *a = FIRST(Access, first_chip_op(s));
    for (int writing = 0; writing < 2; writing++, a = AFTER(Access, a)) {
        if (!needs_pages(chip, a, writing)) continue;
        const Space *space = &chip->spaces[a->space];
        i32 slot = *space->used;
        bool fits = add_pages(chip, a);
        while (slot < *space->used) fill_page(space, ++slot, 0, 1);
        if (!fits) return false;
    }
    return true;
}

/* The MV or the DAR's ops of a statement. `buffer` has room for any MV. */
static void run_chip_ops(Chip *chip, const Statement *s, Beats *beats, u32 *buffer) {
    const Op *op = first_chip_op(s);
    for (int k = 0; k < s->chip_ops; k++, op = AFTER(Op, op)) {
        const Access *source = FIRST(Access, op);
        if (source->space == AFTER(Access, source)->space) copy_within(chip, op, buffer);
        else copy(chip, op, NONE, beats);
    }
}
