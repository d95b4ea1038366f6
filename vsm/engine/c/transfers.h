/* The copies above the PEs: L2BM expressions, the DAR and MV statements (ir/routes.py). */

enum { PIECE = 16 }; /* words that never straddle a page or the end of a memory */
enum { MOST_BEAT_WORDS = 2048 };

/* What one L1B keeps during a call, beside its state. */
typedef struct Tile {
    _Alignas(64) u32 incoming[CYCLES][2 * CHUNK]; /* what an L2BM expression brings */
    int forwarded[FORWARDS];                      /* the words of each that may be non-zero */
} Tile;

/* Where each lane stands among the inputs of a reduction: the inputs of a node lie equally far
 * apart, at both levels of the tree. Without a reduction, the lanes stay in their order. */
INLINE void find_slots(const Op *op, int lanes, i32 *slots) {
    int first = op->tree[0], second = op->tree[1], nodes = lanes / (first * second);
    for (int node = 0; node < nodes; node++)
        for (int j = 0; j < second; j++)
            for (int i = 0; i < first; i++) *slots++ = (i * second + j) * nodes + node;
}

/* Reduces the `words` words of lanes that stand as `find_slots` says, into one of the two arrays. */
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

/* One beat of the source, reduced: `op->words` words for each lane of the destination. */
INLINE void gather(const Chip *chip, const Op *op, int l2b, int beat, u32 *to) {
    const Access *source = FIRST(Access, op), *target = AFTER(Access, source);
    _Alignas(64) u32 inputs[MOST_BEAT_WORDS], spare[MOST_BEAT_WORDS];
    bool reduces = op->function != NONE;
    i32 slots[COLUMNS];
    if (reduces) find_slots(op, source->lanes, slots);
    for (int lane = 0; lane < source->lanes; lane++) {
        u32 *own = reduces ? inputs + slots[lane] * op->words : to + lane * op->words;
        int member = member_of(chip, source, l2b, lane);
        if (member == NONE) memset(own, 0, op->words * sizeof(u32));
        else fetch(chip, source, member, start_of(chip, source, beat, lane), op->words, own);
    }
    if (reduces) {
        const u32 *result = reduced(op, inputs, spare, source->lanes * op->words);
        memcpy(to, result, target->lanes * op->words * sizeof(u32));
    }
}

/* All is read before any is written, since an MV may overlap itself. */
INLINE void copy(const Chip *chip, const Op *op, int l2b, u32 *buffer) {
    const Access *target = AFTER(Access, FIRST(Access, op));
    int beat_words = target->lanes * op->words;
    for (int beat = 0; beat < target->beats; beat++)
        gather(chip, op, l2b, beat, buffer + beat * beat_words);
    for (int beat = 0; beat < target->beats; beat++)
        for (int lane = 0; lane < target->lanes; lane++, buffer += op->words)
            deposit(chip, target, member_of(chip, target, l2b, lane),
                    start_of(chip, target, beat, lane), op->words, buffer);
}

/* What the L1Bs of an L2B must do together, before each runs its own part of the step. */
KERNEL void run_across(Chip *chip, const Statement *s, int l2b) {
    _Alignas(64) u32 buffer[MOST_BEAT_WORDS];
    const Op *op = wide_op(s);
    const Access *target = AFTER(Access, FIRST(Access, op));
    if (s->reach == UP) copy(chip, op, l2b, buffer);
    for (int cycle = 0; cycle < CYCLES && s->reach == CAST; cycle++) {
        gather(chip, op, l2b, cycle, buffer);
        for (int lane = 0; lane < target->lanes; lane++) {
            int tile = member_of(chip, target, l2b, lane);
            if (tile == NONE) continue;
            memcpy(chip->tiles[tile].incoming[cycle], buffer + lane * op->words,
                   op->words * sizeof(u32));
        }
    }
}

/* What one L1B receives from L2BM or from another L1B, in some of the cycles. */
INLINE void receive(Chip *chip, const Statement *s, int tile, int first, int stop) {
    const Op *op = wide_op(s);
    const Access *source = FIRST(Access, op), *target = AFTER(Access, source);
    int lane = lane_of_l1b(target, l1b_of(chip, tile));
    for (int cycle = first; cycle < stop && lane != NONE; cycle++) {
        u32 *words = chip->tiles[tile].incoming[cycle];
        if (s->reach == DOWN)
            fetch(chip, source, l2b_of(chip, tile), start_of(chip, source, cycle, lane), op->words,
                  words);
        deposit(chip, target, tile, start_of(chip, target, cycle, lane), op->words, words);
    }
}

/* Adds the pages that an access needs. False if only Python can: it alone makes junk, grows the
 * array and reports the limit. */
INLINE bool provide_all(const Chip *chip, const Access *a, bool writing) {
    const Space *space = &chip->spaces[a->space];
    if (a->space != SPACE_p && a->space != SPACE_d) return true;
    for (int beat = 0; beat < a->beats; beat++)
        for (int lane = 0; lane < a->lanes; lane++) {
            int member = members_of(a)[lane];
            u64 word = start_of(chip, a, beat, lane);
            if (is_present(space, member, word, writing)) continue;
            if (!space->blank || *space->used >= space->capacity) return false;
            i32 page = (i32)(flat_of(space, member, word) / PAGE_WORDS);
            space->slots[page] = ++*space->used;
            space->used[space->slots[page]] = page;
        }
    return true;
}

/* The MV or the DAR's ops of a statement. False, with nothing written, if a page is missing. */
KERNEL bool run_chip_ops(Chip *chip, const Statement *s, u32 *buffer) {
    const Op *op = s->reach == LOCAL ? wide_op(s) : AFTER(Op, wide_op(s));
    for (int k = 0; k < s->chip_ops; k++, op = AFTER(Op, op)) {
        const Access *source = FIRST(Access, op);
        if (!provide_all(chip, source, false) || !provide_all(chip, AFTER(Access, source), true))
            return false;
        copy(chip, op, NONE, buffer);
    }
    return true;
}
