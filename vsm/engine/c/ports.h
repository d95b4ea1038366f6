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
        UNROLLED (k, COLUMNS / PAIR_LANES) /* GCC would turn a loop into a slower memcpy */
            store_pairs(to[row] + k * PAIR_LANES, load_pairs(from[row] + k * PAIR_LANES));
}
INLINE void clear_rows(Row *rows, int first, int stop) {
    for (int row = first; row < stop; row++)
        EACH (i, COLUMNS) rows[row][i] = 0;
}

/* The first address of a cycle, where it is the same in all PEs. */
INLINE ptrdiff_t address_of(const Chip *chip, const Access *a, int cycle) {
    return a->addresses[cycle] & (chip->spaces[a->space].words - a->width);
}

/* The same for each PE by itself. Returns whether all are equal, as under most base registers. */
INLINE bool addresses_of(const Chip *chip, int tile, const Access *a, int cycle, Row found) {
    const u32 *t = a->by_t ? rows_of(chip, SPACE_t, tile)[WORDS * cycle + 1] : ZEROS;
    const u32 *base = a->base != NONE ? *rows_of(chip, a->base, tile) : ZEROS;
    u32 first = indexed_address(chip, a, cycle, 0, t[0] + base[0]), differences = 0;
    EACH (i, COLUMNS) {
        found[i] = indexed_address(chip, a, cycle, i / MABS, t[i] + base[i]);
        differences |= found[i] ^ first;
    }
    return !differences;
}

INLINE void fill_constant(const Chip *chip, int tile, const Access *a, Row *rows) {
    EACH (i, COLUMNS) {
        u64 value = constant_of(a, l2b_of(chip, tile), l1b_of(chip, tile), i);
        rows[0][i] = rows[2][i] = (u32)(value >> 32);
        rows[1][i] = rows[3][i] = (u32)value;
    }
}

/* Amends the bus of an input that is a constant, has an index or is converted. */
KERNEL void read_any(const Chip *chip, int tile, const Access *a, Result scratch[2], Bus *bus) {
    if (a->space == CONSTANT) {
        fill_constant(chip, tile, a, scratch[0][0]);
        *bus = (Bus){{scratch[0][0], scratch[0][0], scratch[0][0], scratch[0][0]}, WORDS};
    }
    for (int cycle = 0; cycle < CYCLES && a->space != CONSTANT && is_indexed(a); cycle++) {
        const Row *rows = rows_of(chip, a->space, tile);
        Row first;
        bool equal = addresses_of(chip, tile, a, cycle, first);
        bus->cycle[cycle] = equal ? rows + first[0] : (const Row *)scratch[0][cycle];
        for (int word = 0; word < a->width && !equal; word++)
            EACH (i, COLUMNS) scratch[0][cycle][word][i] = rows[first[i] + word][i];
    }
    if (!a->from_bits) return;
    int words = convert(a->from_bits, a->to_bits, a->converted_lanes, a->keeps, bus, scratch[1]);
    *bus = bus_of(scratch[1], words);
}

/* The bus of an input, in the memory itself where that is possible. */
INLINE void read_bus(const Chip *chip, int tile, const Access *a, Result scratch[2], Bus *bus) {
    if (a->space != CONSTANT) {
        const Row *rows = rows_of(chip, a->space, tile);
        bus->words = a->width;
        if (is_forward(a->space)) {
            const Forward *held = &chip->tiles[tile].forwards[a->space - SPACE_mauf];
            rows = (const Row *)held->rows, bus->words = held->words;
        }
        UNROLLED (cycle, CYCLES) bus->cycle[cycle] = rows + address_of(chip, a, cycle);
    }
    if (!a->plain) read_any(chip, tile, a, scratch, bus);
}

/* A write whose address differs between PEs, or that stores only some bits. */
KERNEL void scatter(const Chip *chip, int tile, const Access *a, int cycle, const Row first,
                    const Row *fresh) {
    Row *rows = rows_of(chip, a->space, tile);
    const u32 *flags = a->mask.entry == NONE ? NULL : entry_of(chip, tile, &a->mask)[cycle];
    const unsigned char *selectors = a->mask.selectors;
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
        Row first;
        bool simple = !is_indexed(a) && a->bits == NONE;
        bool equal = simple || (addresses_of(chip, tile, a, cycle, first) && a->bits == NONE);
        Row *target = rows + (simple ? address_of(chip, a, cycle) : (ptrdiff_t)first[0]);
        if (!equal) scatter(chip, tile, a, cycle, first, fresh);
        else if (a->mask.entry == NONE) copy_rows(target, fresh, a->width);
        else
            blend(a->mask.selectors, entry_of(chip, tile, &a->mask)[cycle], fresh, target,
                  a->width);
    }
}

/* Brings the forwarding registers back to the state's arrays. */
INLINE void settle_forwards(Chip *chip, int tile) {
    for (int k = 0; k < FORWARDS; k++) {
        Forward *held = &chip->tiles[tile].forwards[k];
        if (!held->rows) continue; /* the program has no use for it */
        Row(*home)[WORDS] = (Row(*)[WORDS])rows_of(chip, SPACE_mauf + k, tile);
        for (int cycle = 0; cycle < CYCLES; cycle++) {
            if (held->rows != home) copy_rows(home[cycle], held->rows[cycle], held->words);
            clear_rows(home[cycle], held->words, held->home_words);
        }
        *held = (Forward){home, held->words, held->words};
    }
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

/* Whether the 64 lanes are those of `l1bmd`: PE k has long word k. */
INLINE bool is_in_order(const i16 *numbers, int lanes) {
    i16 differences = lanes != COLUMNS;
    if (!differences)
        EACH (i, COLUMNS) differences |= numbers[i] ^ (i16)i;
    return !differences;
}

/* From L1BM or the turnaround register to each PE. */
KERNEL int distribute(const Chip *chip, int tile, const Access *a, Result out) {
    const u32 *memory = word_at(&chip->spaces[a->space], tile, 0);
    u32 last = (u32)chip->spaces[a->space].words - 1;
    const i16 *offsets = offsets_of(a);
    bool alike = a->alike, in_order = !alike && is_in_order(offsets, a->lanes);
    for (int k = 0, width = a->width; k < width; k++)
        for (int cycle = 0; cycle < CYCLES; cycle++) {
            u32 first = (u32)(2 * (a->addresses[cycle] + k * a->gap)) & last;
            Row *to = out[cycle] + 2 * k;
            if (alike) {
                UNROLLED (pe, PES) {
                    const u32 *shared = memory + ((first + 2 * offsets[pe]) & last);
                    u32 high = shared[0], low = shared[1];
                    EACH (i, MABS) to[0][MABS * pe + i] = high, to[1][MABS * pe + i] = low;
                }
            } else if (in_order && first + 2 * COLUMNS - 1 <= last) {
                const u32 *from = memory + first;
                EACH (i, MABS)
                    UNROLLED (word, 2 * PES)
                        to[word % 2][MABS * (word / 2) + i] = from[2 * PES * i + word];
            } else {
                for (int pe = 0; pe < COLUMNS; pe++) {
                    const u32 *own = memory + ((first + 2 * offsets[pe]) & last);
                    to[0][column_of(pe)] = own[0], to[1][column_of(pe)] = own[1];
                }
            }
        }
    return 2 * a->width;
}

/* The lanes of a transfer toward L1BM, as [cycle][lane][word]. */
KERNEL const u32 *collect(const Op *op, const Bus *bus, Result first, Result second) {
    const Access *a = FIRST(Access, op);
    int words = op->rounds ? WORDS : op->words, nodes = a->lanes / (op->tree[0] * op->tree[1]);
    u32 *lanes = (u32 *)first;
    if (op->function == NONE && words == 2 && is_in_order(members_of(a), a->lanes)) {
        for (int cycle = 0; cycle < CYCLES; cycle++) {
            const u32 *from[] = {word_of(bus, cycle, 0), word_of(bus, cycle, 1)};
            u32 *to = lanes + 2 * COLUMNS * cycle;
            EACH (i, MABS)
                UNROLLED (word, 2 * PES)
                    to[2 * PES * i + word] = from[word % 2][MABS * (word / 2) + i];
        }
        return lanes;
    }
    i32 slots[COLUMNS];
    find_slots(op, a->lanes, CYCLES * nodes, slots);
    for (int word = 0; word < words; word += 2) {
        /* Long words first, with vectors, so that each lane then takes one move. */
        u32(*longs)[COLUMNS][2] = (u32(*)[COLUMNS][2])second;
        for (int cycle = 0; cycle < CYCLES; cycle++) {
            const u32 *high = word_of(bus, cycle, word), *low = word_of(bus, cycle, word + 1);
            EACH (i, COLUMNS) longs[cycle][i][0] = high[i], longs[cycle][i][1] = low[i];
        }
        for (ptrdiff_t lane = 0, count = a->lanes, pitch = nodes * words; lane < count; lane++) {
            ptrdiff_t column = column_of(members_of(a)[lane]);
            u32 *to = lanes + slots[lane] * words + word;
            UNROLLED (cycle, CYCLES) memcpy(to + cycle * pitch, longs[cycle][column], 8);
        }
    }
    lanes = reduced(op, lanes, (u32 *)second, CYCLES * a->lanes * words);
    /* Four results become one long word of halves. */
    for (int k = 0; op->rounds && k < CYCLES * nodes; k++) {
        u32 halves[WORDS], *to = lanes + k * op->words;
        UNROLLED (i, WORDS) halves[i] = narrowed_result(op, lanes[k * WORDS + i]);
        to[0] = paired(halves[0], halves[1]), to[1] = paired(halves[2], halves[3]);
        for (int word = 2; word < op->words; word++) to[word] = 0;
    }
    return lanes;
}

/* Stores some cycles of collected lanes in L1BM or the turnaround register. */
KERNEL void write_lanes(const Chip *chip, int tile, const Access *a, const u32 *lanes, int first,
                        int stop) {
    u32 *memory = word_at(&chip->spaces[a->space], tile, 0);
    u32 last = (u32)chip->spaces[a->space].words - 1;
    const i16 *offsets = offsets_of(a);
    int count = a->lanes, width = a->width;
    bool in_order = width == 1 && is_in_order(offsets, count);
    for (int cycle = first; cycle < stop; cycle++)
        for (int k = 0; k < width; k++) {
            const u32 *from = lanes + 2 * (cycle * count * width + k);
            u32 start = (u32)(2 * (a->addresses[cycle] + k * a->gap)) & last;
            if (in_order && start + 2 * COLUMNS - 1 <= last)
                copy_rows((Row *)(memory + start), (const Row *)from, 2);
            else
                for (int lane = 0; lane < count; lane++, from += 2 * width)
                    memcpy(memory + ((start + 2 * offsets[lane]) & last), from, 8);
        }
}
