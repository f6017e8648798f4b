package attempt

import (
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/story"
)

// Story returns nil unless a coordinator has told of a generation.
func (a *Attempt) Story() *story.Story {
	if a.Job.Recorded != nil {
		return a.Job.Recorded.Story
	}
	totals := a.Memory.Totals
	if totals.FromMilli == 0 {
		return nil
	}
	s := &story.Story{Totals: totals, Began: a.Job.GetCreationTimestamp().UTC(), Until: a.Now.UTC()}
	if a.Report != nil {
		s.Generations, s.StoppedAt = a.Report.Generations, a.Report.WaitingSince
	}
	if totals.SuspendedMilli != 0 {
		s.StoppedAt = time.UnixMilli(totals.SuspendedMilli).UTC()
	}
	if a.Ending != nil {
		s.Until = a.Ending.At
	}
	if a.Ending.Hung() {
		s.StoppedAt = a.Ending.At.Add(-a.Ending.Hang.Waited)
	}
	return s
}
