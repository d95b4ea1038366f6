#!/usr/bin/env bash
# Tests and times the CUDA engine, on a machine with a GPU and the `test` and `cuda` extras.
# Arguments go to engines.py. With VSM_CONFORMANCE_DATA, the vendor's results are checked too.
set -euo pipefail
cd "$(dirname "$0")/.."
export VSM_REQUIRE_GPU=1

python benchmarks/engines.py "$@"
python -m pytest -q -n 8 -k cuda tests/arith tests/engine tests/conformance
python -m tests.agreement cuda 2000
for tool in memcheck racecheck initcheck synccheck; do
    compute-sanitizer --tool "$tool" --error-exitcode 1 \
        python -m pytest -q tests/engine/test_cuda.py -k "random_programs or order_of_writes"
done
