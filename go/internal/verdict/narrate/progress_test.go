package narrate_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestProgressNamesWhatHoldsTheJobUp(t *testing.T) {
	for name, c := range map[string]struct {
		change func(job)
		want   string
	}{
		"nothing": {nothing, "2 of 2 workers running, and 1 spare"},
		"a pod that only starts comes last": {
			func(j job) {
				j.create("worker-0", 100).Waiting("ContainerCreating")
				j.create("worker-1", 100).Unschedulable("no GPU.")
			},
			"1 of 2 workers running; worker-1: no GPU; worker-0: starting",
		},
		"three pods at most": {
			func(j job) {
				for name := range j.pods {
					j.pods[name].Evicted(100)
				}
			},
			"0 of 2 workers running; coordinator: was evicted; worker-0: was evicted; worker-1: was evicted; and 1 more",
		},
	} {
		t.Run(name, func(t *testing.T) {
			first, next := rounds(t, c.change, nil)
			require.Equal(t, []string{c.want, c.want}, []string{progress(first), progress(next)})
		})
	}
}
