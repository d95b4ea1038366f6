/* One step in one L1B, as interpreter.py does it: all ops read and compute, then all write. */

typedef struct {
    Row (*rows)[WORDS];
    int forward;      /* its register, or NONE */
    int words;        /* that the op has computed */
    int filled;       /* that hold their value, zeros included */
    const u32 *lanes; /* of a transfer toward L1BM */
} Outcome;

/* What one thread computes in. */
typedef struct {
    _Alignas(64) Result inputs[MOST_INPUTS][2], results[MOST_OPS], spare;
    Row flags[CYCLES];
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

/* The inputs of the MAU by port; a matrix stays in its register. */
typedef struct {
    const Row *matrix;
    Bus ports[MOST_INPUTS]; /* a, b and c */
    bool has_b;
} Factors;

INLINE void read_factors(const Chip *chip, int tile, const Op *op, Scratch *scratch, Factors *to) {
    const Access *a = FIRST(Access, op);
    to->matrix = NULL, to->has_b = false, to->ports[2].words = 0;
    for (int k = 0; k < op->inputs; k++, a = AFTER(Access, a)) {
        if (op->ports[k] == NONE) to->matrix = rows_of(chip, a->space, tile);
        else to->ports[op->ports[k]] = read_bus(chip, tile, a, scratch->inputs[k]);
        to->has_b |= op->ports[k] == 1;
    }
}

INLINE int multiply_add(const Chip *chip, int tile, const Op *op, Scratch *scratch, Result out) {
    Factors f;
    read_factors(chip, tile, op, scratch, &f);
    int words = f.matrix ? matrix_fma(&op->operation, f.matrix, f.ports, f.ports + 2, out)
                         : vector_fma(&op->operation, f.ports, f.has_b ? f.ports + 1 : NULL,
                                      f.ports + 2, out);
    Bus z = bus_of(out, words);
    if (op->takes_flags) mau_flags(&op->operation, &z, scratch->flags);
    return words;
}

INLINE int lane_wise(const Chip *chip, int tile, const Op *op, Scratch *scratch, Result out) {
    const Access *a = FIRST(Access, op);
    Bus x = read_bus(chip, tile, a, scratch->inputs[0]);
    Bus y = op->inputs > 1 ? read_bus(chip, tile, AFTER(Access, a), scratch->inputs[1]) : x;
    Bus z = bus_of(out, alu(op->function, op->precision, op->is_unsigned, &x, &y, out));
    if (op->takes_flags && op->flag != NONE)
        alu_flags(op->flag, op->precision, op->is_unsigned, &x, &y, &z, scratch->flags);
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
        Bus x = read_bus(chip, tile, a, scratch->inputs[0]);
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

INLINE void run_step(Chip *chip, int tile, const Statement *s, Scratch *scratch) {
    Outcome outcomes[MOST_OPS];
    const Op *op = FIRST(Op, s);
    for (int k = 0; k < s->ops; k++, op = AFTER(Op, op)) {
        /* A result goes straight to its forwarding register, unless the step reads that. */
        bool straight = op->forward != NONE && !(s->uses >> (op->forward - SPACE_mauf) & 1);
        Row *rows = straight ? rows_of(chip, op->forward, tile) : *scratch->results[k];
        outcomes[k] = (Outcome){(Row(*)[WORDS])rows, op->forward, 0, 0, NULL};
        compute(chip, tile, op, scratch, &outcomes[k]);
    }
    for (int k = 0; k < s->ops; k++)
        if (outcomes[k].forward != NONE)
            forward(chip, tile, outcomes[k].forward, outcomes[k].rows, outcomes[k].words);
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

/* Statements that need nothing from other L1Bs meanwhile. */
KERNEL void run_tile(Chip *chip, int tile, const Program *program, ptrdiff_t first, ptrdiff_t stop,
                     Scratch *scratch) {
    for (ptrdiff_t position = first; position < stop; position++) {
        const Statement *s = statement_at(program, position);
        if (has_local_work(s)) run_step(chip, tile, s, scratch);
    }
}

/* Whether the step's product meets a malformed block in this L1B. */
KERNEL bool meets_malformed(const Chip *chip, int tile, const Statement *s, Scratch *scratch) {
    const Op *op = FIRST(Op, s);
    while (op->kind != KIND_MATRIX) op = AFTER(Op, op);
    Factors f;
    read_factors(chip, tile, op, scratch, &f);
    return is_malformed(&op->operation, f.matrix, f.ports);
}
