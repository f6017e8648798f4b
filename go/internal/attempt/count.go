package attempt

import (
	"cmp"
	"slices"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
)

// rejectionInterval is how often a node that keeps rejecting pods is noted. The operator tries three times a second.
const rejectionInterval = 30 * time.Second

func (b *builder) countPods() {
	for _, m := range b.Members {
		if m.Left != nil {
			b.Facts = append(b.Facts, m.Left)
		}
		if m.Restarted {
			continue
		}
		b.Memory.Placed = b.Memory.Placed || m.Pod.Spec.NodeName != ""
		if !m.Gone {
			b.Count.Pods++
		}
		switch {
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

// countLosses compares the pods that have run with those that had. So it needs neither a list, nor to see a pod go.
func (b *builder) countLosses() {
	var lost Facts
	missing, neverCounted := b.before.Started, int32(0)
	b.Memory.Started, b.Memory.StartedRestarts = 0, 0
	for _, m := range b.Members {
		if !m.HasRun() || m.Restarted {
			continue
		}
		counted := m.podStartedAt().Unix() <= b.before.LastStartAt
		b.Memory.LastStartAt = max(b.Memory.LastStartAt, m.podStartedAt().Unix())
		if m.State == Lost {
			lost = append(lost, m.Left)
			neverCounted += oneIf(!counted)
			continue
		}
		missing -= oneIf(counted)
		b.Memory.Started += oneIf(!m.Gone)
		b.Memory.StartedRestarts += m.Run * oneIf(!m.Gone)
	}
	if b.Job.sweptByOperator() {
		missing = 0
	}
	b.Memory.Losses = max(b.before.Losses+max(missing, 0)+neverCounted, b.Memory.EarlierLosses+int32(len(lost))) //nolint:gosec // pods fit
	b.Change.Losses = b.Memory.Losses - b.before.Losses
	b.noteNewLosses(lost)
}

func oneIf(condition bool) int32 {
	if condition {
		return 1
	}
	return 0
}

// noteNewLosses takes the latest losses for the new ones, and counts the restarts of the pods that went with them.
func (b *builder) noteNewLosses(lost Facts) {
	lost = lost.Where(func(f *Fact) bool {
		return f.At.Unix() >= b.before.LastLossAt || f.Loss.isNodeDeath()
	})
	lost.sort()
	b.Change.Lost = lost[max(0, len(lost)-int(b.Change.Losses)):]
	restarts := b.Memory.StartedRestarts - b.before.StartedRestarts
	for _, loss := range b.Change.Lost {
		restarts += loss.Member.Run
	}
	b.Change.Restarts = max(restarts, 0)
	b.Memory.Restarts += b.Change.Restarts
	if len(b.Change.Lost) < int(b.Change.Losses) {
		b.Facts = append(b.Facts, &Fact{Kind: Left, Source: Inferred, Loss: Deleted, At: b.Now, SeenAt: b.Now})
	}
}

func (b *builder) noteJoins() {
	if !b.before.Ran || b.Memory.LossesSinceResume() == 0 {
		return
	}
	for _, m := range b.Members {
		if m.Role == Worker && m.State == Running && m.podStartedAt().Unix() > b.before.LastStartAt {
			b.Change.Joined = append(b.Change.Joined, newFact(Joined, FromPod, m, m.StartedAt))
		}
	}
}

func (b *builder) noteRejection() {
	var latest *Fact
	for _, m := range b.Members {
		if m.State == Rejected && (latest == nil || m.Left.At.After(latest.At)) {
			latest = m.Left
		}
	}
	if latest == nil || latest.At.Sub(time.Unix(b.before.Rejection.At, 0)) < rejectionInterval {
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
	recent := rejection.At != 0 && a.Since(time.Unix(rejection.At, 0)) < 2*rejectionInterval
	return recent && !slices.Contains(a.Job.AvoidedNodes, rejection.Node)
}

// IsMachineFault matches a fact that puts the blame on a node.
func IsMachineFault(f *Fact) bool { return f.Cause.Kind == diagnose.MachineFault }
