package coordinator

import (
	"maps"
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/report"
)

// silentPods are those that the plugin is to replace. A report names the latest, and has only the slots of the rest.
type silentPods struct {
	named []report.Silence
	// rest has the pods' names by their slots. The last of them fell silent at restSince.
	rest      map[string]string
	restSince time.Time
}

func (p *silentPods) add(silence report.Silence) {
	if len(p.named) == maxSilent {
		oldest := p.named[0]
		if p.rest == nil {
			p.rest = map[string]string{}
		}
		p.rest[oldest.Pod.Slot()], p.restSince = oldest.Pod.Name, latest(p.restSince, oldest.Since)
	}
	p.named = keepLast(p.named, silence, maxSilent)
}

// answered keeps a named pod whose replacement has another name, so that it is deleted all the same.
func (p *silentPods) answered(pod report.Pod) {
	p.named = slices.DeleteFunc(p.named, func(silence report.Silence) bool { return silence.Pod.Name == pod.Name })
	delete(p.rest, pod.Slot())
}

func (p *silentPods) clone() *silentPods {
	return &silentPods{named: slices.Clone(p.named), rest: maps.Clone(p.rest), restSince: p.restSince}
}

func (p *silentPods) report() ([]report.Silence, report.Outage) {
	if len(p.rest) == 0 {
		return p.named, report.Outage{}
	}
	return p.named, report.Outage{Slots: report.OutageSlotsOf(slices.Collect(maps.Values(p.rest))), Since: p.restSince}
}
