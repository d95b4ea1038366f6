/* Reading and writing the spaces of the 64 PEs of one L1B, as access.py does. */

INLINE Bus bus_of(Result result, int words) {
    return (Bus){{result[0], result[1], result[2], result[3]}, words};
}

/* The rows of a PE's space in one L1B. */
INLINE Row *rows_of(const Chip *chip, int space, int tile) {
    return (Row *)chip->spaces[space].data + tile * chip->spaces[space].words;
}

INLINE const Row *entry_of(const Chip *chip, int tile, const Mask *mask) {
    i64 size = chip->spaces[SPACE_omr].words;
    return rows_of(chip, SPACE_omr, tile) + (CYCLES * mask->entry & (size - 1));
}

INLINE void copy_rows(Row *to, const Row *from, int count) {
    for (int row = 0; row < count; row++)
        EACH (i, COLUMNS) to[row][i] = from[row][i];
}
INLINE void clear_rows(Row *rows, int first, int stop) {
    for (int row = first; row < stop; row++)
        EACH (i, COLUMNS) rows[row][i] = 0;
}

/* The first address of a cycle, where it is the same in all PEs. */
INLINE ptrdiff_t address_of(const Chip *chip, const Access *a, int cycle) {
    return a->addresses[cycle] & (chip->spaces[a->space].words - a->width);
}

/* The same for each PE by itself. */
INLINE void addresses_of(const Chip *chip, int tile, const Access *a, int cycle, Row found) {
    const u32 *t = a->by_t ? rows_of(chip, SPACE_t, tile)[WORDS * cycle + 1] : ZEROS;
    const u32 *base = a->base != NONE ? *rows_of(chip, a->base, tile) : ZEROS;
    EACH (i, COLUMNS) found[i] = indexed_address(chip, a, cycle, i / MABS, t[i] + base[i]);
}

INLINE Bus constant(const Chip *chip, int tile, const Access *a, Result scratch) {
    EACH (i, COLUMNS) {
        u64 value = constant_of(a, l2b_of(chip, tile), l1b_of(chip, tile), i);
        scratch[0][0][i] = scratch[0][2][i] = (u32)(value >> 32);
        scratch[0][1][i] = scratch[0][3][i] = (u32)value;
    }
    return (Bus){{scratch[0], scratch[0], scratch[0], scratch[0]}, WORDS};
}

/* The bus of an input, in the memory itself where that is possible. */
INLINE Bus read_bus(const Chip *chip, int tile, const Access *a, Result scratch[2]) {
    Bus bus = bus_of(scratch[0], a->width);
    if (a->space == CONSTANT) {
        bus = constant(chip, tile, a, scratch[0]);
    } else if (is_indexed(a)) {
        const Row *rows = rows_of(chip, a->space, tile);
        for (int cycle = 0; cycle < CYCLES; cycle++) {
            Row first;
            addresses_of(chip, tile, a, cycle, first);
            for (int word = 0; word < a->width; word++)
                EACH (i, COLUMNS) scratch[0][cycle][word][i] = rows[first[i] + word][i];
        }
    } else {
        const Row *rows = rows_of(chip, a->space, tile);
        UNROLLED (cycle, CYCLES) bus.cycle[cycle] = rows + address_of(chip, a, cycle);
        if (is_forward(a->space)) bus.words = chip->tiles[tile].forwarded[a->space - SPACE_mauf];
    }
    if (!a->from_bits) return bus;
    int words = convert(a->from_bits, a->to_bits, a->converted_lanes, a->keeps, &bus, scratch[1]);
    return bus_of(scratch[1], words);
}

/* A write whose address differs between PEs, or that stores only some bits. */
INLINE void scatter(const Chip *chip, int tile, const Access *a, int cycle, const Row *fresh) {
    Row *rows = rows_of(chip, a->space, tile), first;
    const u32 *flags = a->mask.entry == NONE ? NULL : entry_of(chip, tile, &a->mask)[cycle];
    const unsigned char *selectors = a->mask.selectors;
    addresses_of(chip, tile, a, cycle, first);
    for (int word = 0; word < a->width; word++, selectors += 2)
        for (int i = 0; i < COLUMNS; i++) {
            u32 bits = flags ? enabled_bits(selectors[0], selectors[1], flags[i]) : ~0u;
            u32 *old = &rows[first[i] + word][i];
            *old ^= (*old ^ fresh[word][i]) & bits & (u32)a->bits;
        }
}

/* Stores a result, whose words from `*words` on are zero but may not have been written yet. */
INLINE void write_bus(const Chip *chip, int tile, const Access *a, Row (*result)[WORDS],
                      int *words) {
    int needed = a->first_word + a->width;
    for (int cycle = 0; cycle < CYCLES; cycle++) clear_rows(result[cycle], *words, needed);
    *words = *words > needed ? *words : needed;
    Row *rows = rows_of(chip, a->space, tile);
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        const Row *fresh = result[cycle] + a->first_word;
        Row *target = rows + address_of(chip, a, cycle);
        if (is_indexed(a) || a->bits != NONE) scatter(chip, tile, a, cycle, fresh);
        else if (a->mask.entry == NONE) copy_rows(target, fresh, a->width);
        else
            blend(a->mask.selectors, entry_of(chip, tile, &a->mask)[cycle], fresh, target,
                  a->width);
    }
}

/* Leaves a result of `words` words in a forwarding register, where it may already be. */
INLINE void forward(Chip *chip, int tile, int space, Row (*result)[WORDS], int words) {
    Row(*reg)[WORDS] = (Row(*)[WORDS])rows_of(chip, space, tile);
    int *held = &chip->tiles[tile].forwarded[space - SPACE_mauf];
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        if (reg != result) copy_rows(reg[cycle], result[cycle], words);
        clear_rows(reg[cycle], words, *held);
    }
    *held = words;
}

INLINE void write_flags(const Chip *chip, int tile, const Access *a, const Row *flags) {
    Row *entry = rows_of(chip, SPACE_omr, tile);
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        u32 *to = entry[address_of(chip, a, cycle)];
        const u32 *allowed =
            a->mask.entry == NONE ? flags[cycle] : entry_of(chip, tile, &a->mask)[cycle];
        for (int i = 0; i < COLUMNS; i++) to[i] = flags[cycle][i] & allowed[i];
    }
}

/* From L1BM or the turnaround register to each PE. */
INLINE int distribute(const Chip *chip, int tile, const Access *a, Result out) {
    const u32 *memory = word_at(&chip->spaces[a->space], tile, 0);
    u32 last = (u32)chip->spaces[a->space].words - 1;
    const i16 *offsets = offsets_of(a);
    for (int cycle = 0; cycle < CYCLES; cycle++)
        for (int word = 0; word < 2 * a->width; word++) {
            u32 first = (u32)(2 * (a->addresses[cycle] + word / 2 * a->gap) + word % 2);
            for (int pe = 0; pe < PES; pe++) {
                u32 *to = out[cycle][word] + MABS * pe;
                u32 shared = memory[(first + 2 * offsets[pe]) & last];
                if (a->alike)
                    EACH (i, MABS) to[i] = shared;
                else
                    UNROLLED (i, MABS) to[i] = memory[(first + 2 * offsets[PES * i + pe]) & last];
            }
        }
    return 2 * a->width;
}

/* The lanes of a transfer toward L1BM, as [lane][cycle][word]. */
INLINE const u32 *collect(const Op *op, const Bus *bus, Result first, Result second) {
    const Access *a = FIRST(Access, op);
    int words = op->rounds ? WORDS : op->words, lane_words = CYCLES * words;
    u32 *lanes = (u32 *)first;
    i32 slots[COLUMNS];
    find_slots(op, a->lanes, slots);
    for (int word = 0; word < words; word += 2) {
        const u32 *high[CYCLES], *low[CYCLES];
        UNROLLED (cycle, CYCLES)
            high[cycle] = word_of(bus, cycle, word), low[cycle] = word_of(bus, cycle, word + 1);
        for (int lane = 0; lane < a->lanes; lane++) {
            int column = column_of(members_of(a)[lane]);
            u32 *to = lanes + slots[lane] * lane_words + word;
            UNROLLED (cycle, CYCLES)
                to[cycle * words] = high[cycle][column], to[cycle * words + 1] = low[cycle][column];
        }
    }
    lanes = reduced(op, lanes, (u32 *)second, a->lanes * lane_words);
    /* Four results become one long word of halves. */
    for (int k = 0; op->rounds && k < CYCLES * a->lanes / (op->tree[0] * op->tree[1]); k++) {
        u32 halves[WORDS], *to = lanes + k * op->words;
        UNROLLED (i, WORDS) halves[i] = narrowed_result(op, lanes[k * WORDS + i]);
        to[0] = paired(halves[0], halves[1]), to[1] = paired(halves[2], halves[3]);
        for (int word = 2; word < op->words; word++) to[word] = 0;
    }
    return lanes;
}

/* Stores some cycles of collected lanes in L1BM or the turnaround register. */
INLINE void write_lanes(const Chip *chip, int tile, const Access *a, const u32 *lanes, int first,
                        int stop) {
    u32 *memory = word_at(&chip->spaces[a->space], tile, 0);
    u32 last = (u32)chip->spaces[a->space].words - 1;
    for (int cycle = first; cycle < stop; cycle++)
        for (int k = 0; k < a->width; k++) {
            const u32 *from = lanes + 2 * (cycle * a->width + k);
            int address = a->addresses[cycle] + k * a->gap;
            for (int lane = 0; lane < a->lanes; lane++, from += 2 * CYCLES * a->width)
                memcpy(memory + ((u32)(2 * (address + offsets_of(a)[lane])) & last), from, 8);
        }
}
