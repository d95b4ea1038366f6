/* The arithmetic of one lane, with no loops over PEs. C11 and CUDA compile the same text.
 *
 * Nothing here branches on data, so that a loop over lanes vectorises: both sides of a choice
 * are computed. Formats and precisions are meant to be constants where a function is inlined.
 * Each float operation must round by itself, to nearest: the compiler may not fuse any. */
#ifndef VSM_LANES_H
#define VSM_LANES_H

#include "formats.h"

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || __FINITE_MATH_ONLY__ > 0            \
    || __FLT_EVAL_METHOD__ == 1 || __FLT_EVAL_METHOD__ == 2 || defined(_M_FP_FAST)
#error "These flags change the results of float operations; see GCC_FLAGS in setup.py"
#endif

/* C has no templates, so these files are read twice. SIZED(pack) is pack32, which serves lanes of
 * 16 and 32 bits, and then pack64. */
#define BITS 32
#define SIZED(name) name##32
#define Bits u32
#define Signed i32
#define Real float
#include "sized.h"

#define BITS 64
#define SIZED(name) name##64
#define Bits u64
#define Signed i64
#define Real double
#include "sized.h"

#include "mau.h"
#include "quick.h"

#endif
