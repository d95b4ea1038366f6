/* Which long words of the PEs are sure to be block floats, as a phase of loop.h goes on.
 *
 * A product on a malformed block must stop every L1B at that statement, so no L1B may pass a
 * product that could be malformed in another. All L1Bs run the same statements, so the statements
 * alone tell that a factor came from `bfn`, which needs no check, or that it has not changed since
 * the phase began, and can be checked beforehand. Any other factor begins a new phase. */

enum { MOST_LONG_WORDS = 2048, MOST_CHECKS = 256 };
enum { UNCHANGED, CHANGED }; /* or the letter of the precision of which it is a block */

/* What must be checked of the product at a position. */
typedef struct {
    ptrdiff_t position;
    u32 rows; /* a bit for each */
    bool vector;
} Check;

typedef struct {
    ptrdiff_t first, followed; /* the phase began there; `contents` hold before this position */
    unsigned char contents[SPACE_y + 1][MOST_LONG_WORDS];
    Check checks[MOST_CHECKS];
    int check_count;
} Blocks;

static unsigned char *contents_of(Blocks *blocks, const Chip *chip, const Access *a, int cycle) {
    return &blocks->contents[a->space][address_of(chip, a, cycle) / 2 % MOST_LONG_WORDS];
}

static bool has_long_words(const Access *a) { return a->plain && a->width >= 2; }

/* What long word k of an op's result holds. `mwrite` and `passa` keep their blocks. */
static int result_contents(Blocks *blocks, const Chip *chip, const Op *op, int cycle, int k) {
    const Access *a = FIRST(Access, op);
    if (op->flush.entry != NONE) return CHANGED;
    if (op->kind == KIND_BLOCKS) return op->precision;
    bool copies =
        op->kind == KIND_LANES ? op->function == ALU_passa : op->kind == KIND_COPY && !op->to_l1bm;
    if (!copies || !has_long_words(a) || a->lanes || a->negate) return CHANGED;
    if (2 * k + 2 > least32(a->width, op->words)) return CHANGED;
    return greatest32(contents_of(blocks, chip, a, cycle)[k], CHANGED);
}

static void follow_statement(Blocks *blocks, const Chip *chip, const Statement *s) {
    unsigned char results[MOST_OPS][CYCLES][2];
    const Op *op = FIRST(Op, s);
    for (int k = 0; k < s->ops; k++, op = AFTER(Op, op))
        for (int i = 0; i < 2 * CYCLES; i++)
            results[k][i / 2][i % 2] =
                (unsigned char)result_contents(blocks, chip, op, i / 2, i % 2);
    op = FIRST(Op, s);
    for (int k = 0; k < s->ops; k++, op = AFTER(Op, op))
        if (op->forward != NONE) memcpy(blocks->contents[op->forward], results[k], 2 * CYCLES);
    /* Writes go cycle by cycle only between L1BM's two sides, so here one follows another. */
    const Write *write = first_write(s);
    for (int k = 0; k < s->writes; k++, write = AFTER(Write, write)) {
        const Access *a = FIRST(Access, write);
        if (a->space > SPACE_y) continue;
        if (is_indexed(a)) memset(blocks->contents[a->space], CHANGED, MOST_LONG_WORDS);
        bool whole = has_long_words(a) && !a->first_word;
        for (int cycle = 0; cycle < CYCLES; cycle++)
            for (int i = 0; 2 * i < a->width; i++)
                contents_of(blocks, chip, a, cycle)[i] =
                    whole ? results[write->op][cycle][i] : CHANGED;
    }
}

static void begin_phase(Blocks *blocks, ptrdiff_t position) {
    blocks->first = blocks->followed = position, blocks->check_count = 0;
}

/* Whether the product at a position may join the phase. If so, this notes what to check first. */
static bool admit_product(Blocks *blocks, const Chip *chip, const Program *program,
                          ptrdiff_t position) {
    if (blocks->followed == blocks->first && !blocks->check_count)
        memset(blocks->contents, UNCHANGED, sizeof blocks->contents);
    for (; blocks->followed < position; blocks->followed++)
        follow_statement(blocks, chip, statement_at(program, blocks->followed));
    const Op *op = product_of(statement_at(program, position));
    const Access *matrix = FIRST(Access, op), *x = AFTER(Access, matrix);
    int precision = op->precision, lanes = lane_count(precision), count = 0;
    unsigned char *factors[CYCLES + 16];
    Check check = {position, 0, false};
    if (has_long_words(x)) {
        bool unchanged = true; /* all cycles are checked together */
        for (; count < CYCLES; count++) {
            factors[count] = contents_of(blocks, chip, x, count);
            check.vector |= *factors[count] != precision;
            unchanged &= *factors[count] == UNCHANGED;
        }
        if (check.vector && !unchanged) return false;
    } else { /* nothing is known of it, so only the first statement can have it checked */
        if (position > blocks->first) return false;
        check.vector = true;
    }
    for (int row = 0; row < block_rows(precision); row++) {
        unsigned char *held = &blocks->contents[matrix->space][row_address(precision, row) / 2];
        if (!multiplies(op->operation, row / lanes) || *held == precision) continue;
        if (*held != UNCHANGED) return false;
        check.rows |= 1u << row, factors[count++] = held;
    }
    if (!check.vector && !check.rows) return true;
    if (blocks->check_count == MOST_CHECKS) return false;
    blocks->checks[blocks->check_count++] = check;
    while (count) *factors[--count] = (unsigned char)precision; /* or the phase ends before it */
    return true;
}

KERNEL bool meets_malformed(const Chip *chip, int tile, const Statement *s, const Check *check,
                            Scratch *scratch) {
    const Op *op = product_of(s);
    const Access *matrix = FIRST(Access, op);
    Bus x;
    read_bus(chip, tile, AFTER(Access, matrix), scratch->inputs[0], &x);
    return is_malformed(op->precision, rows_of(chip, matrix->space, tile), check->rows,
                        check->vector ? &x : NULL);
}
