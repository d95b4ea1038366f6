/* The arithmetic of an L1B in one step. The numpy code in vsm/arith gives the same bits.
 *
 * A kernel that takes a Result fills its first words and returns how many; the rest count as
 * zero. No output may overlap an input. Precisions are their letters. Given a function, flag or
 * precision that does not exist, a kernel stays within its arguments and its result means nothing.
 */
#ifndef VSM_KERNELS_H
#define VSM_KERNELS_H

#include "lanes.h"
#include "rows.h"
#include "simd.h"

#include "alu_rows.h"    /* alu, alu_flags */
#include "block_rows.h"  /* to_blocks */
#include "bus_rows.h"    /* convert, transpose, blend */
#include "vector_rows.h" /* vector_fma, mau_flags */
#include "factor_rows.h" /* is_malformed */
#include "matrix_rows.h" /* matrix_fma */
#include "reduce_rows.h" /* reduce */

#endif
