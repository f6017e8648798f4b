package assess

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// maxNews bounds what one event tells, when many pods go at once.
const maxNews = 5

func (s *situation) tell(format string, args ...any) {
	s.news.Lines = append(s.news.Lines, oneLine(fmt.Sprintf(format, args...), maxHeadline))
}

// noteLosses tells of the losses and restarts that the last round did not know.
func (s *situation) noteLosses() {
	if s.next.Restarts > s.Memory.Restarts {
		s.tell("A container was restarted in place (%d so far)", s.next.Restarts)
	}
	fresh := int(s.next.Losses - s.Memory.Losses)
	if fresh == 0 {
		return
	}
	known := s.filter(func(m *member) bool { return m.state == lost && m.lostAt.Unix() >= s.Memory.LastLossAt })
	slices.SortStableFunc(known, func(a, b *member) int { return a.lostAt.Compare(b.lostAt) })
	known = known[max(0, len(known)-fresh):]

	s.news.Lost = map[LossCause]int{}
	for i, m := range known {
		cause, _ := m.loss()
		s.news.Lost[cause]++
		if i < maxNews {
			s.tell("%s", s.lossSentence(m))
		}
	}
	if unseen := fresh - len(known); unseen > 0 {
		s.news.Lost[causeDeleted] += unseen
	}
	if len(known) == 0 {
		s.next.LastLoss, s.next.LastLossAt = "A pod of the job was deleted", s.Now.Unix()
		s.tell("%s", s.next.LastLoss)
	} else {
		s.next.LastLoss, s.next.LastLossAt = oneLine(s.lossSentence(known[0]), maxHeadline), known[len(known)-1].lostAt.Unix()
	}
	if fresh > maxNews {
		s.tell("%d pods were lost in all", fresh)
	}
	if s.Job.Terms.Replace && s.Memory.Ran && s.running >= s.Job.Terms.MaxWorkers && s.Job.workers > s.Job.Terms.MaxWorkers {
		s.tell("A spare takes its place")
	}
}

// noteDurations measures the time to the first quorum, and the time to recover from a loss.
func (s *situation) noteDurations() {
	if s.next.Ran && !s.Memory.Ran {
		s.news.Quorum = new(s.since(s.Job.GetCreationTimestamp().Time))
	}
	if s.next.Losses > s.Memory.Losses && s.next.DegradedSince == 0 {
		s.next.DegradedSince = s.next.LastLossAt
	}
	if s.next.DegradedSince != 0 && s.running >= s.Job.workers {
		s.news.Recovery, s.next.DegradedSince = new(s.since(time.Unix(s.next.DegradedSince, 0))), 0
	}
}

// noteStarts tells of the workers that have started since the last round, once training is under way.
func (s *situation) noteStarts() {
	var names []string
	for i := range s.members {
		m := &s.members[i]
		if m.role != worker || m.state != running || m.exit != nil || m.startedAt().Unix() <= s.Memory.LastStartAt {
			continue
		}
		s.next.LastStartAt = max(s.next.LastStartAt, m.startedAt().Unix())
		if s.Memory.Ran && s.losses() > 0 {
			names = append(names, s.shortName(m))
		}
	}
	if len(names) == 0 {
		return
	}
	as := "a replacement"
	if s.running > s.Job.Terms.MaxWorkers {
		as = "the new spare"
	} else {
		s.joined = true
	}
	s.tell("%s joined as %s", strings.Join(names[:min(len(names), maxNews)], ", "), as)
}
