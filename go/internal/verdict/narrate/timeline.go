package narrate

import (
	"fmt"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// maxNamed bounds the pods that one event names, when many come or go at once.
const maxNamed = 5

// Timeline tells what has happened since the last round.
func Timeline(a *attempt.Attempt) (lines []string) {
	if a.Change.Restarts > 0 {
		if failed := a.Facts.Last(isRestartedStart); failed != nil && isAmongNewRestarts(a, failed.Member) {
			lines = append(lines, loss(failed))
		}
		lines = append(lines, fmt.Sprintf("A container was restarted in place (%d so far)", a.Memory.Restarts))
	}
	lines = append(lines, losses(a)...)
	if a.Change.Rejection != nil {
		lines = append(lines, loss(a.Change.Rejection))
	}
	if len(a.Change.Joined) > 0 {
		lines = append(lines, joins(a))
	}
	lines = append(lines, runtimeNews(a)...)
	if checkpoint := a.Evidence.Checkpoint; checkpoint != nil && *checkpoint == attempt.CheckpointUnknown && a.AboutToStartOver() {
		lines = append(lines, "Cannot check for a Flyte checkpoint, since propeller cannot list the raw output bucket. "+
			"Training goes on, and ctx.checkpoint will not restore what this attempt has saved")
	}
	for i, line := range lines {
		lines[i] = plaintext.Line(line)
	}
	return lines
}

func isRestartedStart(f *attempt.Fact) bool {
	return f.Loss == attempt.FailedToStart && f.Member != nil && f.Member.Restarted
}

// isAmongNewRestarts is false for a run that an earlier round has told of. Its pod keeps showing it.
func isAmongNewRestarts(a *attempt.Attempt, run *attempt.Member) bool {
	later := a.Members.Where(func(m *attempt.Member) bool {
		return m.Restarted && m.Exit != nil && run.Exit.FinishedAt.Before(&m.Exit.FinishedAt)
	})
	return len(later) < int(a.Change.Restarts)
}

func losses(a *attempt.Attempt) (lines []string) {
	if a.Change.Losses == 0 {
		return nil
	}
	for _, lost := range a.Change.Lost[:min(len(a.Change.Lost), maxNamed)] {
		lines = append(lines, loss(lost))
	}
	if len(lines) == 0 {
		lines = append(lines, loss(nil))
	}
	if int(a.Change.Losses) > len(lines) {
		lines = append(lines, fmt.Sprintf("%d pods were lost in all", a.Change.Losses))
	}
	hadSpare := a.Job.Workers > a.Job.FullWorld() && a.Count.Running >= a.Job.FullWorld()
	alreadyLeftBehind := a.Change.Lost.Any(func(f *attempt.Fact) bool { return f.Member != nil && a.SilentFor(f.Member) > 0 })
	neverJoined := a.Change.Lost.Any(func(f *attempt.Fact) bool { return f.Loss == attempt.FailedToStart })
	onlySpares := len(a.Change.Lost.Where(a.WasOfSpare)) == int(a.Change.Losses)
	if hadSpare && a.Change.Training && a.Job.ReplacesWorkers() && !alreadyLeftBehind && !neverJoined && !onlySpares {
		lines = append(lines, "A spare takes its place")
	}
	return lines
}

func joins(a *attempt.Attempt) string {
	if a.JoinedAsSpares() {
		return shortNames(a.Change.Joined, maxNamed) + " joined as the new spare"
	}
	return shortNames(a.Change.Joined, maxNamed) + " joined as a replacement"
}
