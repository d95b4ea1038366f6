/* module.c, which setup.py compiles here for AVX2. */

#define MODULE PyInit__native_avx2
#include "module.c"
