package assess

import (
	"cmp"
	"fmt"
	"strings"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
)

// maxHindrances bounds the pods that a reason names.
const maxHindrances = 3

// progress describes a task that nothing has ended. Assess raises its phase to the furthest reached.
func (s *situation) progress() *Verdict {
	switch {
	case s.present > 0 || s.next.Ran:
		return inPhase(pluginscore.PhaseQueued, s.status())
	case s.Job.acknowledged() && s.Job.Status.StartTime == nil:
		return inPhase(pluginscore.PhaseQueued, "Waiting for the gang scheduler to admit the job")
	default:
		return inPhase(pluginscore.PhaseQueued, "Waiting for the training operator to create the pods")
	}
}

// status says how many workers run, and why the others do not. It changes only when that does.
func (s *situation) status() string {
	if s.Job.Kind == kindPod && len(s.members) == 1 {
		return "Pod " + s.Job.GetName() + ": " + cmp.Or(s.members[0].hindrance(), "running")
	}
	var text strings.Builder
	text.WriteString(s.headcount())
	hindered := s.filter(func(m *member) bool { return m.state != running && !m.gone })
	// Pods that are merely starting come last: they are often waiting for the one with a real hindrance.
	var notes, quiet []string
	for _, m := range hindered {
		if m.state != starting || m.blocked() != nil {
			if len(notes) < maxHindrances {
				notes = append(notes, s.shortName(m)+": "+m.hindrance())
			}
		} else if len(quiet) < maxHindrances {
			quiet = append(quiet, s.shortName(m)+": "+m.hindrance())
		}
	}
	notes = append(notes, quiet...)
	for _, note := range notes[:min(len(notes), maxHindrances)] {
		text.WriteString("; " + note)
	}
	if len(hindered) > maxHindrances {
		fmt.Fprintf(&text, "; and %d more", len(hindered)-maxHindrances)
	}
	return text.String()
}

// headcount counts against the quorum until that is met, and then against the largest world.
func (s *situation) headcount() string {
	t := s.Job.Terms
	world := min(t.MaxWorkers, s.Job.workers)
	switch {
	case s.Job.workers == 0 && s.chiefStarted():
		return "Master running"
	case s.Job.workers == 0:
		return "Master not running"
	case s.running < t.MinWorkers:
		return fmt.Sprintf("%d of %d workers running", s.running, t.MinWorkers)
	case s.running > world:
		return fmt.Sprintf("%d of %d workers running, and %d spare", world, world, s.running-world)
	default:
		return fmt.Sprintf("%d of %d workers running", s.running, world)
	}
}
