/* New pages of PDM and DRAM (blockmemory.py, initial.py). C and CUDA share this file. */

LANE bool is_paged(const Access *a) { return a->space == SPACE_p || a->space == SPACE_d; }

/* Whether an access may find a page missing. A blank page is read without being there. */
LANE bool needs_pages(const Chip *chip, const Access *a, bool writing) {
    return is_paged(a) && (writing || !chip->spaces[a->space].blank);
}

LANE i32 page_of(const Chip *chip, const Access *a, int beat, int lane) {
    u64 word = start_of(chip, a, beat, lane);
    return (i32)(flat_of(&chip->spaces[a->space], members_of(a)[lane], word) / PAGE_WORDS);
}

/* Gives a slot to each page that an access lacks. False if they run out: the host then makes the
 * array longer, or the interpreter reports the limit. */
LANE bool add_pages(const Chip *chip, const Access *a) {
    const Space *space = &chip->spaces[a->space];
    /* One beat in a page's length finds them all, unless the DAR scatters the beats. */
    int step = a->dar_entry == NONE ? greatest32(PAGE_WORDS / 2 / greatest32(a->stride, 1), 1) : 1;
    for (int beat = 0; beat < a->beats + step - 1; beat += step)
        for (int lane = 0; lane < a->lanes; lane++) {
            i32 page = page_of(chip, a, least32(beat, a->beats - 1), lane);
            if (space->slots[page]) continue;
            if (*space->used >= space->capacity) return false;
            space->slots[page] = ++*space->used;
            space->used[space->slots[page]] = page;
        }
    return true;
}

LANE u32 scrambled(u32 number, u32 salt) {
    u32 mixed = number * 0x9E3779B1 + salt;
    mixed = (mixed ^ mixed >> 16) * 0x85EBCA6B;
    mixed = (mixed ^ mixed >> 13) * 0xC2B2AE35;
    return mixed ^ mixed >> 16;
}

/* Fills every `step`th word of the page in a slot, from word `first`, unless it is blank. */
LANE void fill_page(const Space *space, i64 slot, int first, int step) {
    if (space->blank) return;
    i64 flat = (i64)space->used[slot] * PAGE_WORDS;
    u32 start = (u32)(flat & (space->words - 1)), salt = space->salt;
    u32 unit = scrambled(space->alike ? 0 : (u32)(flat / space->words), salt ^ 0x5BD1E995);
    u32 kept = space->tame ? 0x81FFFFFF : ~0u, set = space->tame ? 0x3E000000 : 0;
    u32 *words = space->data + slot * PAGE_WORDS;
    bool unique = space->unique;
    for (int k = first; k < PAGE_WORDS; k += step) {
        u32 row = scrambled(start + k, salt), count = 0x80000 - (start + k) / 2;
        u32 counted = k % 2 ? count : (u32)((i32)count >> 31);
        words[k] = unique ? counted : (((row | 1) * unit + row) & kept) | set;
    }
}
