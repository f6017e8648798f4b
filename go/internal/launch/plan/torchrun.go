package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/command"
)

// maxRestarts is the value that torch will use: the command's, if it shows one, or else the template's.
func (c choices) maxRestarts() int64 {
	if count, err := strconv.ParseInt(c.torchrun.Command[command.MaxRestarts].Value, 10, 64); err == nil {
		return count
	}
	return int64(c.task.elastic.GetMaxRestarts())
}

// runIDs are torchrun's, which is "none" unless the task sets it, and flytekit's, which is the execution's name.
func (c choices) runIDs() []string {
	own := cmp.Or(c.torchrun.Command[command.RunID], c.torchrun.Container[command.RunID])
	if own.Known() {
		return []string{own.Value, c.execution}
	}
	return []string{"none", c.execution}
}

// isolatingSetting returns the setting under which each pod looks for its peers on itself, or "".
func (c choices) isolatingSetting() string {
	if standalone, on := c.torchrun.Standalone(); on {
		return standalone.Written
	}
	if endpoint := c.torchrun.Command[command.Endpoint]; endpoint.Loopback() {
		return endpoint.Written
	}
	if master := c.torchrun.Command[command.MasterAddress]; master.Loopback() && !c.torchElastic() {
		return master.Written
	}
	return ""
}

// settingAgainstRegrouping returns the task's own setting under which torchrun cannot outlive a worker, or "".
func (c choices) settingAgainstRegrouping() string {
	backend := c.torchrun.Command[command.Backend]
	switch {
	case !c.torchElastic():
		return ""
	case c.isolatingSetting() != "":
		return c.isolatingSetting()
	case backend.Value == "static":
		return backend.Written
	case c.maxRestarts() <= 0:
		return c.torchrun.Command[command.MaxRestarts].Written
	default:
		return ""
	}
}

// templateValue is what the job tells torchrun for one setting.
type templateValue struct {
	setting, field, value string
}

func (c choices) templateValues() []templateValue {
	if !c.torchElastic() {
		return []templateValue{{command.Nodes, "number of pods", fmt.Sprint(c.size.Workers + 1)}}
	}
	values := []templateValue{
		{command.Nodes, "nnodes", fmt.Sprintf("%d:%d", c.size.Min, c.size.Max)},
		{command.MaxRestarts, "max_restarts", fmt.Sprint(c.task.elastic.GetMaxRestarts())},
	}
	if count := c.task.elastic.GetNprocPerNode(); count > 0 {
		values = append(values, templateValue{command.ProcessesPerNode, "nproc_per_node", fmt.Sprint(count)})
	}
	if c.layout() != LayoutOwn {
		values = append(values, templateValue{command.Backend, "rdzv_backend", c.rendezvousBackend()})
	}
	return values
}

func (c choices) rendezvousBackend() string {
	return cmp.Or(strings.ToLower(strings.TrimSpace(c.task.elastic.GetRdzvBackend())), string(kubeflowv1.BackendC10D))
}

// contradictedBy takes "2" and "2:2" for the same.
func (v templateValue) contradictedBy(setting command.Setting) bool {
	plain := func(value string) string {
		if low, high, _ := strings.Cut(value, ":"); low == high {
			return low
		}
		return value
	}
	return setting.Known() && plain(strings.TrimSpace(setting.Value)) != plain(v.value)
}

// settingsAgainstPlan returns the command's settings under which an elastic task's workers may not meet as planned.
func (c choices) settingsAgainstPlan() (settings []string) {
	if !c.torchElastic() {
		return nil
	}
	for _, v := range c.templateValues() {
		own := c.torchrun.Command[v.setting]
		decidesMeeting := v.setting == command.Nodes || v.setting == command.Backend
		if c.usesRuntime() { // which takes any launch for several nodes
			decidesMeeting = v.setting == command.Nodes && (own.Value == "1" || own.Value == "1:1")
		}
		if decidesMeeting && v.contradictedBy(own) {
			settings = append(settings, own.Written)
		}
	}
	if c.usesRuntime() {
		return settings
	}
	for _, s := range c.unsoundSettings() {
		settings = append(settings, s.written)
	}
	return settings
}

// adviseOnTorchrun only warns, since the stock plugin runs such tasks, and some of them work.
func (f *findings) adviseOnTorchrun(c choices) {
	for _, v := range c.templateValues() {
		if own := c.torchrun.Command[v.setting]; v.contradictedBy(own) {
			f.warn("the command's %s overrides the template's %s, %s, by which the job is planned; remove it or make them agree", own.Written, v.field, v.value)
		}
		if own := c.torchrun.Container[v.setting]; v.contradictedBy(own) {
			f.warn("the variable %s has no effect, because the job sets it from the template's %s, %s", own.Written, v.field, v.value)
		}
	}
	if own, set := c.torchrun.Container[command.Endpoint]; set && c.torchElastic() {
		f.warn("the variable %s has no effect, because the job sets it; the option %s%s names a store of your own", own.Written, OptionPrefix, optRendezvous)
	}
	if own, set := c.torchrun.Command[command.Conf]; set && len(c.rendezvousConf) > 0 {
		f.warn("the command's %s replaces all of %s", own.Written, optRendezvousConf)
	}
	if own := c.torchrun.Command[command.RunID]; own.Known() && c.layout() == LayoutOutside {
		f.warn("the command's %s gives all attempts one run id, so the store at %s can serve only one of them", own.Written, c.storeHost)
	}
	if !c.oneNode() {
		f.adviseOnMeeting(c)
	}
}

const useTorchrun = "start the script with torchrun instead"

// adviseOnMeeting warns about settings under which several pods do not form one group.
func (f *findings) adviseOnMeeting(c choices) {
	if setting := c.isolatingSetting(); setting != "" {
		f.warn("with %s each pod looks for its peers on itself, so they never train together; remove it", setting)
	}
	if c.onePodLauncher != "" {
		f.warn("as the command calls it, %s starts ranks in its own pod only, so the pods never meet, and each trains alone; %s", c.onePodLauncher, useTorchrun)
	}
	for _, s := range c.unsoundSettings() {
		f.warn("the command's %s %s; remove it", s.written, s.why)
	}
	if rank := c.torchrun.Command[command.NodeRank]; rank.Known() && !c.torchElastic() {
		f.warn("the command's %s gives every pod the same rank; remove it", rank.Written)
	}
}

// unsoundSetting is a setting whose value is only known in the pod, and will be wrong there.
type unsoundSetting struct {
	written, why string
}

// unsoundSettings returns those of an elastic task.
func (c choices) unsoundSettings() (found []unsoundSetting) {
	if !c.torchElastic() {
		return nil
	}
	if endpoint := c.torchrun.Command[command.Endpoint]; c.layout() == LayoutOwn && strings.Contains(endpoint.Value, "MASTER_ADDR") {
		found = append(found, unsoundSetting{endpoint.Written, "needs MASTER_ADDR, which an elastic job does not set"})
	}
	if nodes := c.torchrun.Command[command.Nodes]; slices.Contains(command.References(nodes.Value), "WORLD_SIZE") {
		found = append(found, unsoundSetting{nodes.Written, "needs WORLD_SIZE, which in an elastic job is not the number of workers"})
	}
	if c.torchrun.DiffersByPod(command.RunID) {
		found = append(found, unsoundSetting{c.torchrun.Command[command.RunID].Written, "differs in each pod, so they never train together"})
	}
	return found
}
