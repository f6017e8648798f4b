#!/bin/sh
# Runs the runtime's tests on this machine's first GPU, or on its CPUs if it has none.
#
# PYTHON names a Python with torch, lightning, transformers 5 and accelerate; the default is python3.
# BACKEND=gloo is for an NCCL that will not let two ranks share a GPU. Arguments go to the tests, such as -test.run=NAME.
set -eu
cd "$(dirname "$0")"

python=$("${PYTHON:-python3}" -c 'import sys, accelerate, lightning, torch, transformers; print(sys.executable)')
device=$("$python" -c 'import torch; print("cuda" if torch.cuda.is_available() else "cpu")')
echo "Testing on: $device, with $python"

# The tests' pods have no variables of this shell's, and find both commands here.
mkdir -p environment/bin
printf '#!/bin/sh\nexec "%s" "$@"\n' "$python" >environment/bin/python
printf '#!/bin/sh\nexec "%s" -m torch.distributed.run "$@"\n' "$python" >environment/bin/torchrun
chmod +x environment/bin/python environment/bin/torchrun
PYTHONUSERBASE=$("$python" -m site --user-base) || true
export PYTHONUSERBASE

tests='TestASpareTakesOver/(torchrun|spawn)|TestAHangIsNamedAndOutlived/sleep|TestRanksThatAllWaitAreRestarted/(both|returns)|TestASpareTakesTheSeat/an_abort$'
tests="$tests"'|TestADeadRanksWorkers|TestAShortSweep|TestAPeerIsLostDuring|TestSnapshotsThroughSeededFaults|TestAChangeOfSize/3,2,3_(trainer|loop)'
exec ./loopback -test.v -test.timeout=20m -test.run="$tests" \
	-program "$PWD/flyte-elastic-runtime" -environments "$PWD/environment" -device "$device" "$@"
