package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// horovodFlagsByValues lists the flags of horovodrun 0.28 by the number of values they take. Without it there is no
// telling where the flags end and the task's own command begins. The spellings of one flag are joined by "|".
var horovodFlagsByValues = [...]string{
	0: `--help|-h --version|-v --check-build|-cb --disable-cache --verbose --hierarchical-allreduce --no-hierarchical-allreduce
		--hierarchical-allgather --no-hierarchical-allgather --torus-allreduce --no-torus-allreduce --autotune --no-autotune
		--timeline-mark-cycles --no-timeline-mark-cycles --stall-check --no-stall-check --mpi-threads-disable
		--no-mpi-threads-disable --tcp --log-with-timestamp --log-without-timestamp --log-hide-timestamp
		--no-log-hide-timestamp --prefix-output-with-timestamp|-prefix-timestamp --gloo --mpi --jsrun`,
	1: `--num-proc|-np --min-num-proc|--min-np --max-num-proc|--max-np --slots-per-host --elastic-timeout --reset-limit
		--hosts|-H --hostfile|-hostfile --host-discovery-script --start-timeout --network-interface --network-interfaces
		--output-filename --config-file --ssh-port|-p --ssh-identity-file|-i --fusion-threshold-mb --cycle-time-ms
		--cache-capacity --autotune-log-file --autotune-warmup-samples --autotune-steps-per-sample
		--autotune-bayes-opt-max-samples --autotune-gaussian-process-noise --timeline-filename
		--stall-check-warning-time-seconds --stall-check-shutdown-time-seconds --mpi-args --binding-args
		--num-nccl-streams --thread-affinity --gloo-timeout-seconds --log-level`,
	2: `--blacklist-cooldown-range`,
}

// identifyHorovodFlag follows Python's argparse, which takes --flag=value, -pVALUE and any unambiguous prefix.
// It returns the flag's first spelling, and how many of the following words are its values.
func identifyHorovodFlag(word string) (name string, values int, err error) {
	typed, _, joined := strings.Cut(word, "=")
	candidates := map[string]int{}
	for count, flags := range horovodFlagsByValues {
		if joined {
			count = 0
		}
		for flag := range strings.FieldsSeq(flags) {
			spellings := strings.Split(flag, "|")
			for _, spelling := range spellings {
				switch {
				case spelling == typed:
					return spellings[0], count, nil
				case strings.HasPrefix(spelling, typed):
					candidates[spellings[0]] = count
				case len(spelling) == 2 && strings.HasPrefix(word, spelling):
					candidates[spellings[0]] = 0
				}
			}
		}
	}
	names := slices.Sorted(maps.Keys(candidates))
	switch len(names) {
	case 0:
		return "", 0, fmt.Errorf("horovodrun has no flag %s", typed)
	case 1:
		return names[0], candidates[names[0]], nil
	default:
		return "", 0, fmt.Errorf("horovodrun's flag %s could be any of %s", typed, strings.Join(names, ", "))
	}
}
