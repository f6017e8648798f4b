package build

import (
	"crypto/sha256"
	"fmt"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/utils"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
)

// Name returns the name of the draft's object. It is the name that Flyte's own plugins use wherever the names of the
// job's pods and Services allow that, so each finds the other's jobs.
func (d *Draft) Name(execution pluginscore.TaskExecutionMetadata) string {
	if name := stockName(execution); leavesRoom(name, d.Size.Workers) {
		return name
	}
	return hashedName(execution)
}

// Names returns every name that an attempt's object may have, whichever plugin launched it. Most have only one.
func Names(execution pluginscore.TaskExecutionMetadata) []string {
	switch name := stockName(execution); {
	case leavesRoom(name, plan.MaxPods):
		return []string{name}
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		return []string{hashedName(execution)}
	default:
		return []string{name, hashedName(execution)}
	}
}

// stockName can be longer than the 50 characters that Flyte generates, since each capital gains a hyphen.
func stockName(execution pluginscore.TaskExecutionMetadata) string {
	return utils.ConvertToDNS1123SubdomainCompatibleString(execution.GetTaskExecutionID().GetGeneratedName())
}

func hashedName(execution pluginscore.TaskExecutionMetadata) string {
	return fmt.Sprintf("f%.12x", sha256.Sum256([]byte(execution.GetTaskExecutionID().GetGeneratedName())))
}

// leavesRoom goes by the last worker's Service. "-master-0" and "-launcher" are no longer than "-worker-0".
func leavesRoom(name string, workers int32) bool {
	longest := fmt.Sprintf("%s-worker-%d", name, max(workers-1, 0))
	return len(validation.IsDNS1035Label(name)) == 0 && len(validation.IsDNS1035Label(longest)) == 0
}
