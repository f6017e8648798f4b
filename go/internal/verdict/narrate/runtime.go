package narrate

import (
	"cmp"
	"fmt"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/setup"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/restart"
)

// runtimeNews tells what the coordinator has reported since the last round.
func runtimeNews(a *attempt.Attempt) (lines []string) {
	if a.Change.Detached {
		lines = append(lines, "The task trains without the runtime, so a lost worker ends the attempt: "+a.Report.Detached)
	}
	if a.Change.Cold {
		lines = append(lines, "Ranks start cold, so each restart takes longer: "+a.Report.Cold)
	}
	if a.Change.KeepsSize {
		kept := a.Report.Kept
		lines = append(lines, fmt.Sprintf("The task keeps the size that it began with, because %s. After a loss it waits until it has %d workers again",
			cmp.Or(kept.Why, kept.Framework+" cannot follow a change"), kept.Workers))
	}
	if a.Change.Inexact {
		lines = append(lines, "The task may redo steps after a restart, or not resume exactly: "+a.Report.Inexact)
	}
	lines = append(lines, restarts(a.Change)...)
	for _, g := range a.Change.Generations {
		if g.Resized != "" {
			lines = append(lines, fmt.Sprintf("The world size has changed to %d, but %s depends on it, and may fail or train for another number of steps. "+
				"Give the task a fixed size, with spares", g.Ranks, g.Resized))
		}
	}
	if line := MovedOn(a); line != "" {
		lines = append(lines, line)
	}
	return lines
}

// restarts tells of a start at once, since the first step may be long in coming, or never come.
func restarts(change attempt.Change) (lines []string) {
	for _, g := range change.Resumed {
		if g.Cause.Reason != "" && (g.Resume.IsKnown() || !g.AwaitsStep) {
			lines = append(lines, restart.Resumption(g))
		} else if line := restart.Beginning(g); line != "" {
			lines = append(lines, line)
		}
	}
	for _, g := range change.Generations {
		if g.AwaitsStep && !g.Resume.IsKnown() {
			lines = append(lines, "The ranks start again, because "+restart.Why(g.Cause))
		}
	}
	return lines
}

// rankCount is headcount for a task whose coordinator has been heard.
func rankCount(a *attempt.Attempt) string {
	r := a.Report
	quorum, world := cmp.Or(r.Kept.Workers, int(a.Job.Quorum())), cmp.Or(r.Kept.Workers, int(a.Job.FullWorld()))
	switch {
	case !r.Training && r.Standby < quorum:
		return fmt.Sprintf("%d of %d workers ready to train", r.Standby, quorum)
	case !r.Training:
		return fmt.Sprintf("%d of %d workers ready to train", min(r.Standby, world), world)
	case r.Workers >= world && r.Standby > 0:
		return fmt.Sprintf("%d of %d workers training, and %d spare", r.Workers, world, r.Standby)
	default:
		return fmt.Sprintf("%d of %d workers training", r.Workers, world)
	}
}

const checkRuntimeImage = ". Check " + setup.ImageSetting + " in propeller's configuration"

func (s scene) runtimeCannotStart() (string, string) {
	return subject(s.Member) + " cannot run " + setup.Program + " from image " + s.Member.Container.Image + checkRuntimeImage, s.Member.Exit.Message
}

func (s scene) containerBlocked() (string, string) {
	blockage := s.Member.Blockage()
	headline := subject(s.Member) + " " + blocked(blockage)
	if s.Member.UsesRuntimeImage(blockage.Container) {
		headline += checkRuntimeImage
	}
	return headline, blockage.Message
}

func (s scene) coordinatorOutOfReach() (string, string) {
	headline := fmt.Sprintf("The workers have had no coordinator for %s: %s", s.Limit, progress(s.Attempt))
	if s.RunningCoordinator() == nil {
		return headline, "Without its pod, master-0, they can neither regroup nor finish."
	}
	return headline, "Its pod, master-0, runs. Check that DNS and NetworkPolicies let the workers reach it on port 23456. Their logs say what they try."
}

func (s scene) notRestartable() (string, string) {
	cause := cmp.Or(lastLoss(s.Attempt), "A worker was lost or joined")
	return cause + ", and the task failed when it was started again in the same pods. The next attempt has fresh ones",
		paragraphs(failure(s.Fact), s.Fact.Cause.Detail)
}
