package coordinator

import (
	"maps"
	"slices"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// silentPods are those that the plugin is to replace. A report names the latest, and has only the slots of the rest.
type silentPods struct {
	named []report.Silence
	// bySlot has the last of each slot.
	bySlot map[string]report.Silence
}

func (p *silentPods) add(silence report.Silence) {
	p.named, p.bySlot[silence.Pod.Slot()] = keepLast(p.named, silence, maxSilent), silence
}

// answered keeps naming a pod whose replacement has another name, so that it is deleted all the same.
func (p *silentPods) answered(pod report.Pod) {
	p.named = slices.DeleteFunc(p.named, func(silence report.Silence) bool { return silence.Pod.Name == pod.Name })
	if p.bySlot[pod.Slot()].Pod.Name == pod.Name {
		delete(p.bySlot, pod.Slot())
	}
}

func (p *silentPods) clone() *silentPods {
	return &silentPods{named: slices.Clone(p.named), bySlot: maps.Clone(p.bySlot)}
}

// report leaves out a slot that another member holds, which the plugin could not tell from the silent one.
func (p *silentPods) report(holders map[string]*member) (named []report.Silence, rest report.Outage) {
	var pods []string
	for slot, silence := range p.bySlot {
		if holder := holders[slot]; (holder == nil || holder.Pod == silence.Pod) && !slices.Contains(p.named, silence) {
			pods, rest.Since = append(pods, silence.Pod.Name), latest(rest.Since, silence.Since)
		}
	}
	rest.Slots = report.OutageSlotsOf(pods)
	return p.named, rest
}
