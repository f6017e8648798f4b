package assess

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// situation is an observation with its pods understood. The rules read it.
type situation struct {
	Observation
	members []member
	// chief is the leader or the store, if the job has one and its pod is known.
	chief *member
	// Counts of workers, and of all pods that exist.
	running, exited, present int32
	// firstLoss and lastLoss are among the lost members that are still known.
	firstLoss, lastLoss *member
	reports             []report
	// next is the memory for the next round. It counts what has happened up to now.
	next   Memory
	news   News
	joined bool
	remove []Removal
}

func newSituation(o Observation) *situation {
	s := &situation{Observation: o, next: o.Memory}
	s.next.Suspended = o.Job.suspended()
	if resumed := unix(o.Job.resumedAt()); s.next.Suspended || resumed > s.next.ResumedAt {
		s.next.ResumedAt = max(resumed, s.next.ResumedAt)
		s.next.Census, s.next.EarlierLosses, s.next.BelowQuorumSince = Census{}, s.next.Losses, 0
	}
	if !s.next.Suspended {
		s.gatherMembers()
		s.count()
		s.noteLosses()
		s.noteStarts()
		s.noteDurations()
	}
	return s
}

func (s *situation) gatherMembers() {
	s.members = make([]member, 0, len(s.Pods)+len(s.Departures))
	departed := make(map[types.UID]int, len(s.Departures))
	for _, departure := range s.Departures {
		if s.Job.Owns(departure.Pod) && !s.predatesResume(departure.Pod) {
			departed[departure.Pod.UID] = len(s.members)
			s.members = append(s.members, s.departedMember(departure))
		}
	}
	for _, pod := range s.Pods {
		if !s.Job.Owns(pod) || pod.DeletionTimestamp != nil && s.predatesResume(pod) {
			continue
		}
		if i, known := departed[pod.UID]; known {
			s.members[i].gone = false
			if s.members[i].state == lost {
				s.members[i].pod = pod
			}
			continue
		}
		s.supersede(s.members[:len(departed)], pod)
		s.members = append(s.members, newMember(s.Job, pod, s.Now))
	}
}

// predatesResume is true for a pod that a suspension took away, which is no fault.
func (s *situation) predatesResume(pod *corev1.Pod) bool {
	return pod.CreationTimestamp.Unix() < s.next.ResumedAt
}

func (s *situation) departedMember(departure Departure) member {
	m := newMember(s.Job, departure.Pod, departure.At)
	m.gone = true
	if m.state != lost && (m.state != exited || m.uploading()) {
		m.lose(departure.At)
	}
	return m
}

// supersede counts a pod that had exited as lost, once another has taken its name.
func (s *situation) supersede(departed []member, successor *corev1.Pod) {
	for i := range departed {
		if m := &departed[i]; m.state == exited && m.pod.Name == successor.Name {
			m.lose(m.exit.FinishedAt.Time)
		}
	}
}

func (s *situation) count() {
	var kept, restarts int32
	for i := range s.members {
		m := &s.members[i]
		if !m.gone {
			s.present++
		}
		if m.status != nil && m.status.Name == s.Job.Terms.Container {
			restarts += m.status.RestartCount
		}
		s.next.Placed = s.next.Placed || m.pod.Spec.NodeName != ""
		if m.role != worker && (s.chief == nil || s.chief.state != lost) {
			s.chief = m
		}
		if m.state == lost {
			s.noteLoss(m)
			continue
		}
		kept++
		if m.role == worker && m.state == running {
			s.running++
		} else if m.role == worker && m.state == exited {
			s.exited++
		}
	}
	s.next.Census = s.next.Census.including(s.members)
	s.next.Losses = max(s.next.Losses, s.next.EarlierLosses+s.next.Census.Total-kept)
	s.next.Restarts = max(s.next.Restarts, restarts)
	s.next.Ran = s.next.Ran || s.quorate()
}

func (s *situation) noteLoss(m *member) {
	if s.firstLoss == nil || m.lostAt.Before(s.firstLoss.lostAt) {
		s.firstLoss = m
	}
	if s.lastLoss == nil || !m.lostAt.Before(s.lastLoss.lostAt) {
		s.lastLoss = m
	}
}

func (s *situation) chiefStarted() bool {
	return !s.Job.led || s.chief != nil && (s.chief.state == running || s.chief.state == exited)
}

// quorate reports whether enough pods run to train.
func (s *situation) quorate() bool {
	return s.running+s.exited >= s.Job.Terms.MinWorkers && s.chiefStarted()
}

// losses counts those since the job was last resumed.
func (s *situation) losses() int32 { return s.next.Losses - s.next.EarlierLosses }

// find returns the first member that matches, or nil.
func (s *situation) find(matches func(*member) bool) *member {
	for i := range s.members {
		if matches(&s.members[i]) {
			return &s.members[i]
		}
	}
	return nil
}

// filter returns the members that match.
func (s *situation) filter(matches func(*member) bool) []*member {
	var found []*member
	for i := range s.members {
		if matches(&s.members[i]) {
			found = append(found, &s.members[i])
		}
	}
	return found
}

// earliestExit returns the matching member that ended first, or nil.
func (s *situation) earliestExit(matches func(*member) bool) *member {
	found := s.filter(func(m *member) bool { return m.ended() && matches(m) })
	if len(found) == 0 {
		return nil
	}
	return slices.MinFunc(found, byExitTime)
}

func byExitTime(a, b *member) int { return a.exit.FinishedAt.Compare(b.exit.FinishedAt.Time) }

func (s *situation) since(t time.Time) time.Duration { return s.Now.Sub(t) }

// unix keeps the zero time at 0, which Memory takes for never.
func unix(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.Unix()
}
