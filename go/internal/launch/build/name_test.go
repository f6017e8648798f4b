package build_test

import (
	"fmt"
	"testing"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/utils"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/build"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/offline"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
)

func TestNamesAreValidAndFound(t *testing.T) {
	generated := rapid.OneOf(rapid.String(), rapid.StringMatching(`[a-zA-Z0-9._-]{1,70}`), rapid.StringMatching(`[a-z]{42}([a-z][a-zA-Z]){4}`))
	sizes := rapid.OneOf(rapid.Int32Range(0, plan.MaxPods), rapid.SampledFrom([]int32{10, 11, 100, 101, 1001, 10001}))
	rapid.Check(t, func(r *rapid.T) {
		execution, workers := &offline.Execution{Name: generated.Draw(r, "name")}, sizes.Draw(r, "workers")
		derivedAreValid := func(name string) bool {
			var problems []string
			for _, suffix := range []string{"", "-master-0", "-launcher", "-config", fmt.Sprint("-worker-", max(workers-1, 0))} {
				problems = append(problems, validation.IsDNS1035Label(name+suffix)...)
			}
			return len(problems) == 0
		}
		name := (&build.Draft{Plan: &plan.Plan{Size: plan.Size{Workers: workers}}}).Name(execution)
		require.True(r, derivedAreValid(name), name)
		require.Contains(r, build.Names(execution), name)

		stock := utils.ConvertToDNS1123SubdomainCompatibleString(execution.Name)
		require.Equal(r, derivedAreValid(stock), name == stock)
		if len(validation.IsDNS1123Subdomain(stock)) == 0 {
			require.Contains(r, build.Names(execution), stock)
		}
	})
}

func TestTheHashedNameNeverChanges(t *testing.T) {
	require.Equal(t, []string{"1st-n0-0", "ffd645b5025cd4145f01dfe1e"}, build.Names(&offline.Execution{Name: "1st-n0-0"}))
}
