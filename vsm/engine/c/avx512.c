/* module.c, which setup.py compiles here for AVX-512. */

#define MODULE PyInit__native_avx512
#include "module.c"
