/* The lane code that is the same for both sizes of host word; see lanes.h. */

#include "floats.h"
#include "adder.h"
#include "alu.h"
#include "blocks.h"
#include "reductions.h"

#undef BITS
#undef SIZED
#undef Bits
#undef Signed
#undef Real
