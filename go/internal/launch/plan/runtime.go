package plan

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/command"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/setup"
)

// KeepCheckpoint is the value of keep-state that only saves before an announced restart.
const KeepCheckpoint = "checkpoint"

// Runtime is how the runtime runs a task. Whether it has a coordinator's pod is in the terms.
type Runtime struct {
	Image string
	Cold  bool
	// HangTimeout is 0 for none.
	HangTimeout time.Duration
	// KeepState is the value of that option.
	KeepState string
}

// TakesSnapshots is false for a task without the runtime too.
func (r *Runtime) TakesSnapshots() bool { return r != nil && r.KeepState == auto }

func (c choices) usesRuntime() bool {
	return c.runtime != noRuntime && c.place.RuntimeImage != "" && c.runtimeMisfit() == nil && c.commandBarsRuntime == ""
}

// needsCoordinatorPod is false on a single node, whose supervisor coordinates it.
func (c choices) needsCoordinatorPod() bool { return c.usesRuntime() && c.replacesWorkers() }

const onlyAutoOrNone = ", so only auto and none are supported"

// runtimeMisfit returns what in the task or its options excludes the runtime, or nil.
func (c choices) runtimeMisfit() *misfit {
	switch {
	case !c.torchElastic():
		return unfit("the task is not an elastic PyTorch task"+onlyAutoOrNone, optRuntime)
	case c.rendezvous != auto:
		return unfit("the runtime is the task's rendezvous, so that option must be auto", optRuntime, optRendezvous)
	case c.oneNode():
		return nil
	case c.place.MapSubtask:
		return unfit("a map subtask keeps no state"+onlyAutoOrNone, optRuntime)
	case c.retryPolicy == policyApplication:
		return unfit("the runtime replaces lost workers, which retry-policy application forbids", optRuntime, optRetryPolicy)
	case c.torchrun.NamesRendezvous() || c.isolatingSetting() != "":
		return unfit("the task's command names its own rendezvous"+onlyAutoOrNone, optRuntime)
	default:
		return nil
	}
}

// whyNoRuntime is for a task that runs without it.
func (c choices) whyNoRuntime() string {
	switch misfit := c.runtimeMisfit(); {
	case c.runtime == noRuntime:
		return OptionPrefix + optRuntime + " is " + noRuntime
	case c.rendezvous != auto:
		return OptionPrefix + optRendezvous + " is not " + auto
	case misfit != nil:
		return strings.TrimSuffix(misfit.why, onlyAutoOrNone)
	case c.commandBarsRuntime != "":
		return c.commandBarsRuntime
	default:
		return noRuntimeImage
	}
}

func (c choices) asksForRuntime() bool { return c.runtime == warmRuntime || c.runtime == coldRuntime }

func fitRuntime(c choices) *misfit {
	switch misfit := c.runtimeMisfit(); {
	case !c.asksForRuntime():
		return nil
	case misfit == nil && c.place.RuntimeImage == "":
		return unfit(noRuntimeImage, optRuntime)
	default:
		return misfit
	}
}

func fitHangTimeout(c choices) *misfit {
	if ptr.Deref(c.hangTimeout, 0) == 0 {
		return nil
	}
	return needRuntime(c, optHangTimeout, "sees a hang")
}

func fitKeepState(c choices) *misfit {
	if c.keepState != KeepCheckpoint {
		return nil
	}
	return needRuntime(c, optKeepState, "has the ranks save before a restart")
}

// needRuntime fits an option that asks for something which only the runtime does.
func needRuntime(c choices, option, does string) *misfit {
	switch {
	case c.usesRuntime():
		return nil
	case c.runtime != noRuntime && c.runtimeMisfit() == nil && c.place.RuntimeImage == "":
		return unfit(noRuntimeImage, option)
	default:
		return unfit("only the runtime "+does+", and this task runs without it", option)
	}
}

// whyCommandBarsRuntime returns "" for a container that the supervisor and the shim can get into.
func whyCommandBarsRuntime(container *corev1.Container) string {
	if !command.TakesPrefix(container) {
		return "its args are for the image's entry point, before which nothing can be put; give the container a command"
	}
	if words := command.DropsPythonPath(container); words != "" {
		return fmt.Sprintf("its command's %s hides the PYTHONPATH through which the runtime reaches torch; "+
			"keep that, as in PYTHONPATH=/app:$PYTHONPATH", words)
	}
	return ""
}

const noRuntimeImage = "propeller's configuration does not set " + setup.ImageSetting

func (f *findings) planRuntime(c choices) *Runtime {
	wanted := c.runtime != noRuntime && c.runtimeMisfit() == nil
	switch {
	case c.usesRuntime():
		return &Runtime{
			Image: c.place.RuntimeImage, Cold: c.runtime == coldRuntime,
			HangTimeout: ptr.Deref(c.hangTimeout, 0), KeepState: c.keepState,
		}
	case wanted && c.place.RuntimeImage != "":
		f.warn("the task runs without the runtime, because %s", c.commandBarsRuntime)
	}
	return nil
}

// LacksRuntimeImage reports whether the only problem is one of the installation.
func (e *InvalidError) LacksRuntimeImage() bool {
	return len(e.Problems) == 1 && e.Problems[0].Detail == noRuntimeImage
}
