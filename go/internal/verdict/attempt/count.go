package attempt

import (
	"cmp"
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
)

func (b *builder) countPods() {
	for _, m := range b.Members {
		if m.Left != nil && m.Role != Coordinator {
			b.Facts = append(b.Facts, m.Left)
		}
		if m.Restarted {
			continue
		}
		b.Memory.Placed = b.Memory.Placed || m.Pod.Spec.NodeName != ""
		if !m.Gone && !b.KeptForItsLog(m) {
			b.Count.Pods++
		}
		switch {
		case m.Role == Coordinator:
		case m.Role != Worker:
			b.noteLeader(m)
		case m.State == Running:
			b.Count.Running++
		case m.State == Exited:
			b.Count.Exited++
		}
	}
}

// noteLeader keeps to the first leader that ran.
func (b *builder) noteLeader(m *Member) {
	if b.Leader == nil || !b.Leader.HasRun() {
		b.Leader = m
	}
	if m.HasRun() {
		b.Memory.Leader = cmp.Or(b.Memory.Leader, m.UID)
	}
}

// tally sums up the pods that have run.
type tally struct {
	// present are still there, and have had restarts. returning are not lost, and the last round had counted them.
	present, restarts, returning  int32
	exitedZero, exitedZeroPresent int32
	// lost are known, and lostUncounted of them came and went between two rounds.
	lost          Facts
	lostUncounted int32
	lastStartAt   int64
}

func (t *tally) add(m *Member, countedUntil int64) {
	startedAt := m.podStartedAt().Unix()
	counted, exitedZero := startedAt <= countedUntil, m.Exit != nil && m.Exit.ExitCode == 0
	t.lastStartAt = max(t.lastStartAt, startedAt)
	t.exitedZero += oneIf(exitedZero)
	if m.State == Lost {
		t.lost, t.lostUncounted = append(t.lost, m.Left), t.lostUncounted+oneIf(!counted)
		return
	}
	t.returning += oneIf(counted)
	if !m.Gone {
		t.present, t.restarts, t.exitedZeroPresent = t.present+1, t.restarts+m.Run, t.exitedZeroPresent+oneIf(exitedZero)
	}
}

func oneIf(condition bool) int32 {
	if condition {
		return 1
	}
	return 0
}

// countLosses compares the pods that have run with those that had. So it needs neither a list, nor to see a pod go.
func (b *builder) countLosses() {
	t := tally{lastStartAt: b.before.LastStartAt}
	for _, m := range b.Members {
		if m.HasRun() && !m.Restarted && m.Role != Coordinator {
			t.add(m, b.before.LastStartAt)
		}
	}
	clearedAway := max(b.before.ExitedZero-t.exitedZero, 0)
	missing := max(b.before.Started-t.returning-clearedAway, 0)
	if b.Job.sweptByOperator() {
		missing = 0
	}
	m := &b.Memory
	m.Started, m.StartedRestarts, m.ExitedZero, m.LastStartAt = t.present, t.restarts, t.exitedZeroPresent, t.lastStartAt
	m.Losses = max(b.before.Losses+missing+t.lostUncounted, m.EarlierLosses+int32(len(t.lost))) //nolint:gosec // pods fit
	b.noteNewLosses(t.lost)
	b.countRestarts()
}

// noteNewLosses takes the latest of the known losses for the new ones, and infers the rest.
func (b *builder) noteNewLosses(lost Facts) {
	b.Change.Losses = b.Memory.Losses - b.before.Losses
	lost = b.untold(lost).Where(func(f *Fact) bool { return f.At.Unix() >= b.before.LastLossAt || f.Loss.isNodeDeath() })
	b.Change.Lost = lost[max(0, len(lost)-int(b.Change.Losses)):]
	if len(b.Change.Lost) < int(b.Change.Losses) {
		b.Facts = append(b.Facts, &Fact{Kind: Left, Source: Inferred, Loss: Deleted, At: b.latestTimeOfUnseenLoss(), SeenAt: b.Now})
	}
}

// latestTimeOfUnseenLoss is when the last replacement was created, if every slot is taken again.
func (b *builder) latestTimeOfUnseenLoss() time.Time {
	var created time.Time
	for _, m := range b.Members {
		created = later(created, m.Pod.CreationTimestamp.Time)
	}
	if b.Count.Pods < b.Job.Pods() || created.Unix() <= max(b.before.LastStartAt, b.before.LastLossAt) {
		return b.Now
	}
	return created
}

// countRestarts keeps those of the pods that have just gone.
func (b *builder) countRestarts() {
	restarts := b.Memory.StartedRestarts - b.before.StartedRestarts
	for _, loss := range b.Change.Lost {
		restarts += loss.Member.Run
	}
	b.Change.Restarts = max(restarts, 0)
	b.Memory.Restarts += b.Change.Restarts
}

func (b *builder) noteJoins() {
	if !b.before.Ran || b.Memory.LossesSinceResume() == 0 {
		return
	}
	b.Change.Joined = b.Members.Where(func(m *Member) bool {
		return m.Role == Worker && m.State == Running && m.podStartedAt().Unix() > b.before.LastStartAt
	})
}

func (b *builder) noteRejection() {
	var latest *Fact
	for _, m := range b.Members {
		if m.State == Rejected && (latest == nil || m.Left.At.After(latest.At)) {
			latest = m.Left
		}
	}
	if latest == nil || latest.At.Sub(time.Unix(b.before.Rejection.At, 0)) < timing.RejectionNote {
		return
	}
	if latest.Node != b.before.Rejection.Node {
		b.Change.Rejection = latest
	}
	b.Memory.Rejection = noteOf(latest)
	b.Memory.Rejection.Detail = ""
}

// NodeKeepsRejecting reports whether a node that the job does not avoid has refused a pod of late.
func (a *Attempt) NodeKeepsRejecting() bool {
	rejection := a.Memory.Rejection
	recent := rejection.At != 0 && a.Since(time.Unix(rejection.At, 0)) < 2*timing.RejectionNote
	return recent && !slices.Contains(a.Job.AvoidedNodes, rejection.Node)
}

// IsMachineFault matches a fact that puts the blame on a node.
func IsMachineFault(f *Fact) bool { return f.Cause.Kind == diagnose.MachineFault }
