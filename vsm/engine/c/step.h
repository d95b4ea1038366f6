/* One step in one L1B, as interpreter.py does it: all ops read and compute, then all write. */

typedef struct {
    Row (*rows)[WORDS];
    Forward *forward; /* its register, if any */
    int words;        /* that the op has computed */
    int filled;       /* that hold their value, zeros included */
    const u32 *lanes; /* of a transfer toward L1BM */
} Outcome;

/* What one thread computes in. It is on the heap, since a thread's stack may have only 32 KB. */
typedef struct {
    _Alignas(64) Result inputs[MOST_INPUTS][2], results[MOST_OPS], spare;
    /* Where a step reads a forwarding register, its next value goes to the other of two places.
     * The gaps keep their first long words from all falling into the same half of the cache. */
    struct {
        Result rows;
        Row gap[2];
    } forwards[FORWARDS];
    Row flags[CYCLES];
    Matrix matrices[2]; /* x and y of the L1B that is running */
    Dots dots;
    Beats beats;
} Scratch;

INLINE int literal(const Op *op, Result out) {
    int words = op->values[0] || op->values[1] || op->values[2] || op->values[3] ? WORDS : 0;
    for (int cycle = 0; cycle < CYCLES; cycle++)
        for (int word = 0; word < words; word++)
            EACH (i, COLUMNS) out[cycle][word][i] = (u32)op->values[word];
    return words;
}

/* A copy within the PEs: to a matrix register, or from another PE of the MAB. */
INLINE int pass(const Op *op, const Bus *bus, Result out) {
    const Access *a = FIRST(Access, op);
    for (int word = 0; word < op->words; word++) {
        u32 flip = a->negate ? signs_of(op->precision, word) : 0;
        for (int pe = 0; pe < PES; pe++) {
            int from = MABS * (a->lanes ? members_of(a)[pe] & (PES - 1) : pe);
            UNROLLED (cycle, CYCLES) {
                const u32 *row = word_of(bus, cycle, word) + from;
                EACH (i, MABS) out[cycle][word][MABS * pe + i] = row[i] ^ flip;
            }
        }
    }
    return op->words;
}

INLINE int multiply_add(const Chip *chip, int tile, const Op *op, Scratch *scratch, Result out) {
    const Access *first = FIRST(Access, op), *a = first;
    Bus ports[MOST_INPUTS]; /* a, b and c; a matrix comes before them, and stays in its register */
    bool has_b = false;
    ports[2].words = 0;
    for (int k = 0; k < op->inputs; k++, a = AFTER(Access, a)) {
        if (op->ports[k] != NONE) read_bus(chip, tile, a, scratch->inputs[k], &ports[op->ports[k]]);
        has_b |= op->ports[k] == 1;
    }
    int words = op->kind == KIND_MATRIX
                    ? matrix_fma(&op->operation, rows_of(chip, first->space, tile),
                                 &scratch->matrices[first->space == SPACE_y], ports, ports + 2,
                                 &scratch->dots, out)
                    : vector_fma(&op->operation, ports, has_b ? ports + 1 : NULL, ports + 2, out);
    Bus z = bus_of(out, words);
    if (op->takes_flags) mau_flags(&op->operation, &z, scratch->flags);
    return words;
}

INLINE int lane_wise(const Chip *chip, int tile, const Op *op, Scratch *scratch, Result out) {
    const Access *a = FIRST(Access, op);
    Bus inputs[2], *x = inputs, *y = inputs + (op->inputs > 1);
    read_bus(chip, tile, a, scratch->inputs[0], x);
    if (y != x) read_bus(chip, tile, AFTER(Access, a), scratch->inputs[1], y);
    Bus z = bus_of(out, alu(op->function, op->precision, op->is_unsigned, x, y, out));
    if (op->takes_flags && op->flag != NONE)
        alu_flags(op->flag, op->precision, op->is_unsigned, x, y, &z, scratch->flags);
    return z.words;
}

INLINE void compute(const Chip *chip, int tile, const Op *op, Scratch *scratch, Outcome *to) {
    const Access *a = FIRST(Access, op);
    if (op->takes_flags) clear_rows(scratch->flags, 0, CYCLES);
    if (op->kind == KIND_LITERAL) {
        to->words = literal(op, to->rows);
    } else if (op->kind == KIND_LANES) {
        to->words = lane_wise(chip, tile, op, scratch, to->rows);
    } else if (op->kind == KIND_VECTOR || op->kind == KIND_MATRIX) {
        to->words = multiply_add(chip, tile, op, scratch, to->rows);
    } else if (op->kind == KIND_TRANSPOSE) {
        to->words = transpose(op->precision, rows_of(chip, a->space, tile), op->values, to->rows);
    } else if (a->space == SPACE_b || a->space == SPACE_bi) {
        to->words = distribute(chip, tile, a, to->rows);
    } else {
        Bus x;
        read_bus(chip, tile, a, scratch->inputs[0], &x);
        if (op->kind == KIND_BLOCKS)
            to->words = to_blocks(op->precision, op->values[0], op->values[1], &x, to->rows);
        else if (op->to_l1bm) to->lanes = collect(op, &x, to->rows, scratch->spare);
        else to->words = pass(op, &x, to->rows);
    }
    for (int cycle = 0; cycle < CYCLES && op->flush.entry != NONE; cycle++) {
        const u32 *flags = entry_of(chip, tile, &op->flush)[cycle];
        for (int word = 0; word < to->words; word++) {
            u32 upper = op->flush.selectors[2 * word], lower = op->flush.selectors[2 * word + 1];
            EACH (i, COLUMNS) to->rows[cycle][word][i] &= enabled_bits(upper, lower, flags[i]);
        }
    }
    to->filled = to->words;
}

/* Where op k of a step puts its result: as a rule straight in its forwarding register. */
INLINE Outcome place_for(Chip *chip, int tile, const Statement *s, const Op *op, int k,
                         Scratch *scratch) {
    if (op->forward == NONE) return (Outcome){.rows = scratch->results[k]};
    int number = op->forward - SPACE_mauf;
    Forward *held = &chip->tiles[tile].forwards[number];
    Row(*rows)[WORDS] = held->rows, (*other)[WORDS] = scratch->forwards[number].rows;
    if (s->uses >> number & 1)
        rows = rows == other ? (Row(*)[WORDS])rows_of(chip, op->forward, tile) : other;
    return (Outcome){.rows = rows, .forward = held};
}

INLINE void run_step(Chip *chip, int tile, const Statement *s, Scratch *scratch) {
    Outcome outcomes[MOST_OPS];
    const Op *op = FIRST(Op, s);
    for (int k = 0; k < s->ops; k++, op = AFTER(Op, op)) {
        outcomes[k] = place_for(chip, tile, s, op, k, scratch);
        compute(chip, tile, op, scratch, &outcomes[k]);
    }
    for (int k = 0; k < s->ops; k++) {
        Forward *held = outcomes[k].forward;
        if (!held) continue;
        held->rows = outcomes[k].rows, held->words = outcomes[k].words;
        held->home_words = greatest32(held->home_words, held->words);
    }
    int span = s->interleaves ? 1 : CYCLES;
    for (int cycle = 0; cycle < CYCLES; cycle += span) {
        const Write *write = first_write(s);
        for (int k = 0; k < s->writes; k++, write = AFTER(Write, write)) {
            const Access *a = FIRST(Access, write);
            Outcome *from = &outcomes[write->op];
            if (from->lanes) write_lanes(chip, tile, a, from->lanes, cycle, cycle + span);
            else if (cycle) continue;
            else if (a->space == SPACE_omr) write_flags(chip, tile, a, scratch->flags);
            else write_bus(chip, tile, a, from->rows, &from->filled);
            if (a->space == SPACE_x || a->space == SPACE_y)
                scratch->matrices[a->space == SPACE_y].precision = 0;
        }
        if (s->reach == DOWN || s->reach == CAST) receive(chip, s, tile, cycle, cycle + span);
    }
}

/* A program: where each of its statements starts in `code`. */
typedef struct {
    const char *code;
    const i32 *starts;
} Program;

INLINE const Statement *statement_at(const Program *program, ptrdiff_t position) {
    return (const Statement *)(program->code + program->starts[position]);
}

INLINE bool has_local_work(const Statement *s) {
    return s->ops || s->reach == DOWN || s->reach == CAST;
}

INLINE const Op *product_of(const Statement *s) {
    const Op *op = FIRST(Op, s);
    while (op->kind != KIND_MATRIX) op = AFTER(Op, op);
    return op;
}

/* Tells a product where it is stored, and where the next statement's addend lies. */
INLINE void look_ahead(const Chip *chip, int tile, const Statement *s, const Statement *next,
                       Dots *dots) {
    const Access *soon[2] = {s->writes ? FIRST(Access, first_write(s)) : NULL, NULL};
    if (next && next->multiplies) {
        const Op *op = product_of(next);
        soon[1] = FIRST(Access, op);
        for (int k = 1; k < op->inputs; k++) soon[1] = AFTER(Access, soon[1]);
    }
    UNROLLED (k, 2) {
        const Access *a = soon[k];
        const Row *rows = a && a->space <= SPACE_n ? rows_of(chip, a->space, tile) : NULL;
        UNROLLED (cycle, CYCLES)
            dots->soon[k][cycle] = rows ? rows + address_of(chip, a, cycle) : (Row *)dots;
    }
}

/* Statements that need nothing from other L1Bs meanwhile. */
KERNEL void run_tile(Chip *chip, int tile, const Program *program, ptrdiff_t first, ptrdiff_t stop,
                     Scratch *scratch) {
    scratch->matrices[0].precision = scratch->matrices[1].precision = 0;
    for (ptrdiff_t position = first; position < stop; position++) {
        const Statement *s = statement_at(program, position);
        const Statement *next = position + 1 < stop ? statement_at(program, position + 1) : NULL;
        if (position + 2 < stop) { /* a long stretch of statements outgrows the cache too */
            const Statement *later = statement_at(program, position + 2);
            for (int k = 0; k < later->size; k += CACHE_LINE)
                PREFETCH_NEAR((const char *)later + k);
        }
        if (s->multiplies) look_ahead(chip, tile, s, next, &scratch->dots);
        if (has_local_work(s)) run_step(chip, tile, s, scratch);
    }
    settle_forwards(chip, tile);
}
