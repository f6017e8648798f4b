package coordinator_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/coordinator"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// run is a coordinator on a virtual clock, with workers that obey at once.
type run struct {
	t        require.TestingT
	state    *coordinator.State
	launcher wire.Launcher
	pods     int
	now      time.Time
	workers  map[string]*worker
	peers    coordinator.Peer

	hangTimeout time.Duration
	// probesAreLost stands for a network in which a dead pod's address is gone at once.
	probesAreLost bool
	onDecision    func()
}

type worker struct {
	wire.Status
	peer  coordinator.Peer
	order wire.Order
	// A frozen worker neither speaks nor obeys. One that is away has yet to reach the coordinator, but answers probes.
	// One that is stuck has ranks that do not end.
	frozen, away, stuck bool
	// line moves the place that it answers with.
	line int
}

func newRun(t require.TestingT, minWorkers, maxWorkers, spares, maxRestarts int) *run {
	r := &run{
		t: t, launcher: wire.Launcher{MinWorkers: minWorkers, MaxWorkers: maxWorkers, Processes: 2, MaxRestarts: maxRestarts},
		pods: maxWorkers + spares, now: time.Unix(1000, 0), workers: map[string]*worker{}, onDecision: func() {},
	}
	r.state = coordinator.NewState(r.job(), r.now.Add(-time.Minute))
	return r
}

func (r *run) job() coordinator.Job {
	return coordinator.Job{Workers: r.pods, HangTimeout: r.hangTimeout}
}

// training starts all pods, as a, b, c and so on, and lets them train for an hour.
func (r *run) training() *run {
	r.join(strings.Split("abcdefgh"[:r.pods], "")...)
	r.now = r.now.Add(time.Hour)
	return r.settle()
}

func (r *run) join(names ...string) *run {
	for _, name := range names {
		r.peers++
		pod := report.Pod{Name: name, UID: fmt.Sprint(r.peers)}
		r.workers[name] = &worker{peer: r.peers, Status: wire.Status{
			Pod: pod, Phase: wire.Ready, Launcher: r.launcher, Address: wire.Address{Host: name}, ProbeAddress: wire.Address{Host: name, Port: 1},
		}}
	}
	return r.settle()
}

func (r *run) kill(name string) *run {
	r.state.Drop(r.workers[name].peer, r.now)
	delete(r.workers, name)
	return r.settle()
}

func (r *run) fail(name string, blame wire.Blame) *run {
	r.workers[name].Phase, r.workers[name].Failure = wire.Ready, wire.Failure{Blame: blame, Summary: "boom", ExitCode: 1}
	return r.settle()
}

func (r *run) succeed(names ...string) *run {
	for _, name := range names {
		r.workers[name].Phase = wire.Succeeded
	}
	return r.settle()
}

func (r *run) replaceCoordinator(away ...string) *run {
	r.state = coordinator.NewState(r.job(), r.now)
	for name, w := range r.workers {
		w.away = slices.Contains(away, name)
	}
	return r.settle()
}

func (r *run) wait(seconds int) *run {
	for range seconds {
		r.now = r.now.Add(time.Second)
		r.settle()
	}
	return r
}

func (r *run) names() []string { return slices.Sorted(maps.Keys(r.workers)) }

func (r *run) settle() *run {
	for round, changed := 0, true; changed; round++ {
		require.Less(r.t, round, 20, "the orders never settle")
		byPeer := map[coordinator.Peer]*worker{}
		for _, name := range r.names() {
			w := r.workers[name]
			if byPeer[w.peer] = w; !w.frozen && !w.away {
				w.obey()
				r.probe(w)
				r.state.Hear(w.peer, &w.Status, r.now)
			}
		}
		dispatches := r.state.Decide(r.now)
		for _, dispatch := range dispatches {
			if w := byPeer[dispatch.Peer]; w != nil && !dispatch.HangUp {
				w.order = *dispatch.Order
			}
		}
		changed = len(dispatches) > 0
		r.onDecision()
	}
	return r
}

func (r *run) probe(w *worker) {
	switch probe, target := w.order.Probe, r.workers[w.order.Probe.Pod.Name]; {
	case probe == w.Probed.Of || r.probesAreLost:
	case target == nil || target.Pod != probe.Pod:
		w.Probed = wire.ProbeResult{Of: probe}
	case !target.frozen:
		w.Probed = wire.ProbeResult{Of: probe, Alive: true, Saving: target.Saving}
	}
}

func (w *worker) obey() {
	if w.order.Saved {
		w.SavedIn = w.order.DoneWith
	}
	if w.DoneWith = max(w.DoneWith, w.order.DoneWith); w.Seat.Generation <= w.DoneWith && w.Phase != wire.Starting && !w.stuck {
		w.Phase = wire.Ready
	}
	if w.order.Seat.Generation > max(w.Seat.Generation, w.DoneWith) {
		w.Phase, w.Seat, w.Failure = wire.Running, w.order.Seat, wire.Failure{}
		w.Saving, w.Stalled, w.Keeping.Unrestored = wire.Saving{}, nil, manifest.ID{}
		w.Address.Port++
	}
	w.Answer = wire.Answer{To: w.order.Inquiry, Place: fmt.Sprint("train.py:", 1+w.line), Stack: "its stack"}
}

// is checks the generation and its members by index, as in "2: c b", or "none".
func (r *run) is(want string) *run {
	got, seats := "none", make([]string, 8)
	for name, w := range r.workers {
		if w.Phase != wire.Ready && w.Phase != wire.Starting && !w.frozen {
			got, seats[w.Seat.Index] = fmt.Sprint(w.Seat.Generation, ":"), name
		}
	}
	require.Equal(r.t, want, strings.TrimSpace(got+" "+strings.Join(seats, " ")))
	return r
}

func (r *run) because(reason report.Reason, pod string, pause time.Duration) *run {
	all := r.state.Report().Generations
	last := all[len(all)-1]
	require.Equal(r.t, fmt.Sprint(reason, pod, pause), fmt.Sprint(last.Cause.Reason, last.Cause.Pod.Name, last.Pause))
	return r
}

func (r *run) ending() *report.Ending { return r.state.Report().Ending }

func TestTheFirstGeneration(t *testing.T) {
	newRun(t, 2, 3, 0, 0).join("c", "a").is("none").join("b").is("1: a b c")
	newRun(t, 2, 3, 0, 0).join("a").wait(60).is("none").join("b").is("1: a b")
	newRun(t, 2, 3, 0, 0).join("a", "b").wait(9).is("none").wait(1).is("1: a b")

	newRun(t, 2, 2, 1, 0).replaceCoordinator().join("a", "b").is("1: a b")
	newRun(t, 2, 2, 2, 0).replaceCoordinator().join("a", "b").wait(44).is("none").wait(1).is("1: a b")

	r := newRun(t, 1, 3, 0, 0).join("a", "b")
	r.workers["b"].Phase = wire.Starting
	r.wait(29).is("none").wait(1).is("1: a")
}

func TestRanksAreNumberedAcrossPods(t *testing.T) {
	seat := newRun(t, 3, 3, 0, 0).training().workers["c"].Seat
	require.Equal(t, wire.Seat{Generation: 1, Index: 2, Workers: 3, FirstRank: 4, Ranks: 6, RankZero: wire.Address{Host: "a"}}, seat)
}

func TestALossIsMadeUpForAtOnceAndSurvivorsKeepTheirSeats(t *testing.T) {
	newRun(t, 2, 2, 2, 0).training().is("1: a b").kill("a").is("2: c b").because(report.Vanished, "a", 0).join("a").wait(120).is("2: c b")
	newRun(t, 2, 3, 0, 0).training().kill("a").is("2: c b")
	newRun(t, 2, 2, 0, 0).training().kill("a").wait(7).is("none").join("a").is("2: a b").because(report.Vanished, "a", 7*time.Second)
	newRun(t, 2, 2, 1, 0).training().kill("c").is("1: a b")
}

func TestASilentWorkerIsLeftBehind(t *testing.T) {
	r := newRun(t, 2, 2, 1, 0).training()
	r.workers["a"].frozen = true
	r.wait(9).is("1:  b").wait(1).is("2: c b").because(report.FellSilent, "a", 10*time.Second)
	require.Equal(t, "a", r.state.Report().Silent[0].Pod.Name)
	r.workers["a"].frozen = false
	r.settle().is("2: c b")
	require.Empty(t, r.state.Report().Silent)
}

func TestAReplacementUnderAnotherNameDoesNotAnswerForASilentWorker(t *testing.T) {
	r := newRun(t, 2, 2, 0, 0).join("job-worker-0").join("job-worker-1").wait(1)
	r.workers["job-worker-0"].frozen = true
	require.Len(t, r.wait(10).join("job-r1-worker-0").is("2: job-r1-worker-0 job-worker-1").state.Report().Silent, 1)
}

func TestANotifiedWorkerKeepsItsPeersWhileItsRanksRun(t *testing.T) {
	r := newRun(t, 1, 2, 0, 0).training()
	r.workers["a"].Notified = true
	r.wait(20).is("1: a b")
	r.workers["a"].Phase = wire.Starting
	r.settle().is("2: b").because(report.Notified, "a", 0)
}

func TestJoinsAreGathered(t *testing.T) {
	r := newRun(t, 1, 4, 0, 0).join("a").wait(10).is("1: a")
	r.join("b").wait(5).join("c").wait(9).is("1: a").wait(1).is("2: a b c").because(report.Joined, "b", 0)
	r.join("d").is("3: a b c d")
}

func TestARunThatIsEndingMakesNoRoom(t *testing.T) {
	newRun(t, 2, 3, 0, 0).training().kill("c").succeed("b").join("c").wait(60).is("2: a b")
}

func TestAFlappingWorkerCannotKeepTrainingFromProgress(t *testing.T) {
	r := newRun(t, 1, 2, 0, 0).training()
	for range 3600 / 20 {
		r.kill("b").wait(5).join("b").wait(15)
	}
	require.Less(t, r.workers["a"].Seat.Generation, 30, "of 360")
	r.kill("a").is(fmt.Sprint(r.workers["b"].Seat.Generation, ": b"))
}

func TestOnlyTheTasksOwnErrorsSpendRestarts(t *testing.T) {
	r := newRun(t, 2, 2, 3, 1).training()
	r.fail("b", wire.Effect).wait(3).kill("a").is("2: c b")
	r.workers["c"].frozen = true
	r.fail("b", wire.OwnError).wait(10).is("3: d b").because(report.FellSilent, "c", 10*time.Second)
	r.fail("d", wire.Effect).fail("b", wire.OwnError).is("4: d b").because(report.Raised, "b", 0)
	require.Nil(t, r.ending())
	r.fail("d", wire.OwnError)
	require.Equal(t, &report.Ending{Failed: true, Generation: 4, Pod: r.workers["d"].Pod, At: r.now, ExitCode: 1}, r.ending())
}

func TestAnEffectWithoutACauseIsTheTasks(t *testing.T) {
	r := newRun(t, 2, 2, 0, 0).training().fail("a", wire.Effect).wait(14)
	require.Nil(t, r.ending())
	require.Equal(t, "a", r.wait(1).ending().Pod.Name)
}

func TestAFailureRightAfterOurRestartIsMarked(t *testing.T) {
	require.True(t, newRun(t, 1, 2, 0, 0).training().kill("a").wait(5).fail("b", wire.OwnError).ending().NotRestartable)
	require.False(t, newRun(t, 1, 2, 0, 0).training().kill("a").wait(90).fail("b", wire.OwnError).ending().NotRestartable)
	require.False(t, newRun(t, 1, 1, 0, 0).join("a").fail("a", wire.OwnError).ending().NotRestartable)
}

func TestTheRunFinishesOnlyWithRankZero(t *testing.T) {
	r := newRun(t, 1, 3, 0, 0).training().succeed("b", "c").kill("c").is("1: a b")
	require.Nil(t, r.kill("a").is("2: b").ending())
	require.Equal(t, &report.Ending{Generation: 2, Pod: r.workers["b"].Pod, At: r.now}, r.succeed("b").ending())
	require.Equal(t, *r.ending(), r.join("a").workers["a"].order.Ending)
}

func TestRankZerosResultDoesNotWaitForEver(t *testing.T) {
	r := newRun(t, 2, 2, 0, 0).training().succeed("a").wait(299)
	require.Nil(t, r.ending())
	require.Equal(t, &report.Ending{Generation: 1, Pod: r.workers["a"].Pod, At: r.now.Add(time.Second)}, r.wait(1).ending())
	require.Nil(t, newRun(t, 2, 2, 0, 0).training().succeed("b").wait(3600).ending(), "rank 0 may be saving")
}

func TestAPodThatCannotStopItsRanksCountsAsSilent(t *testing.T) {
	r := newRun(t, 1, 2, 1, 0).training()
	r.workers["b"].stuck = true
	require.Empty(t, r.kill("a").wait(44).state.Report().Silent)
	require.Equal(t, "b", r.wait(1).state.Report().Silent[0].Pod.Name)
	require.Equal(t, 2, r.workers["c"].Seat.Generation)
	r.workers["b"].stuck = false
	require.Empty(t, r.settle().state.Report().Silent)
}

func TestACoordinatorSaysThatNobodyHasReachedIt(t *testing.T) {
	r := newRun(t, 2, 2, 0, 0)
	require.True(t, r.state.Report().Alone)
	require.False(t, r.join("a").state.Report().Alone)
}

func TestASuccessorWaitsForThePodsThatItsWorkersReplace(t *testing.T) {
	r := newRun(t, 1, 1, 0, 0).replaceCoordinator().join("job-r1-worker-0")
	require.False(t, r.wait(44).state.Report().Training)
	require.True(t, r.wait(2).state.Report().Training)
}

func TestASuccessorLearnsTheRun(t *testing.T) {
	t.Run("and restarts nobody", func(t *testing.T) {
		r := newRun(t, 2, 2, 2, 1).training().fail("a", wire.OwnError).replaceCoordinator("a", "b").wait(30).is("2: a b")
		r.workers["a"].away = false
		r.wait(30).is("2: a b")
		r.workers["b"].away = false
		r.wait(100).is("2: a b").kill("a").is("3: c b")
		require.True(t, r.wait(100).fail("b", wire.OwnError).ending().Failed, "it knows that the restart is spent")
	})
	t.Run("though it first hears of an older generation", func(t *testing.T) {
		r := newRun(t, 2, 2, 1, 0).training()
		r.workers["a"].frozen = true
		r.wait(10).is("2: c b")
		r.workers["a"].frozen, r.workers["a"].Phase = false, wire.Ready
		r.replaceCoordinator("b", "c").wait(3)
		r.workers["b"].away, r.workers["c"].away = false, false
		require.Zero(t, r.wait(30).is("2: c b").state.Report().WaitingSince)
	})
	t.Run("though a quorum of new pods finds it first", func(t *testing.T) {
		r := newRun(t, 1, 2, 1, 0).join("a").wait(10).is("1: a")
		r.replaceCoordinator("a").join("b", "c").wait(30)
		require.Zero(t, r.workers["b"].Seat)
		r.workers["a"].away = false
		r.settle().is("2: a b")
	})
	t.Run("though a member that still trains has been replaced", func(t *testing.T) {
		r := newRun(t, 1, 1, 1, 0).training().is("1: a")
		delete(r.workers, "a")
		r.replaceCoordinator().join("a").wait(59).is("none").wait(1).is("2: a")
	})
	t.Run("though it has heard only of an older one, which has ended", func(t *testing.T) {
		r := newRun(t, 1, 1, 1, 0).training()
		r.workers["a"].frozen = true
		r.wait(10).is("2: b")
		r.workers["a"].frozen, r.workers["a"].Phase = false, wire.Ready
		r.replaceCoordinator("b").wait(30)
		require.Equal(t, 1, r.workers["a"].Seat.Generation)
		r.workers["b"].away = false
		r.wait(30).is("2: b")
	})
	t.Run("and stops a generation that turns up after its own", func(t *testing.T) {
		r := newRun(t, 1, 1, 1, 1).training().fail("a", wire.OwnError).kill("b").is("2: a")
		r.replaceCoordinator("a").join("c").wait(60)
		r.workers["a"].away = false
		r.wait(60).is("1: c").kill("c").is("3: a")
	})
	t.Run("and of a loss in its absence", func(t *testing.T) {
		r := newRun(t, 2, 2, 1, 0).training()
		delete(r.workers, "a")
		r.workers["b"].Phase, r.workers["b"].Failure = wire.Ready, wire.Failure{Blame: wire.Effect}
		r.replaceCoordinator().wait(9).is("none").wait(1).is("2: c b").because(report.Vanished, "", 10*time.Second)
	})
}

func TestAnyHistoryHasOneGenerationAndEndsInTraining(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		low := rapid.IntRange(1, 3).Draw(t, "min")
		r := newRun(t, low, low+rapid.IntRange(0, 2).Draw(t, "range"), rapid.IntRange(0, 2).Draw(t, "spares"), 0).training()
		all := r.names()
		for range rapid.IntRange(1, 25).Draw(t, "faults") {
			name := rapid.SampledFrom(all).Draw(t, "pod")
			switch w, fault := r.workers[name], rapid.IntRange(0, 3).Draw(t, "fault"); {
			case w == nil:
				r.join(name)
			case fault == 0:
				r.kill(name)
			case fault == 1:
				w.frozen = !w.frozen
			case fault == 2:
				r.replaceCoordinator()
			}
			r.settle().wait(rapid.IntRange(0, 12).Draw(t, "seconds"))
			live := map[int]bool{}
			for _, w := range r.workers {
				if w.Phase == wire.Running && !w.frozen {
					live[w.Seat.Generation] = true
				}
			}
			require.LessOrEqual(t, len(live), 1)
			said := r.state.Report()
			require.False(t, said.Training && !said.WaitingSince.IsZero(), "quorum-timeout would end a run that trains")
		}
		for _, name := range all {
			if w := r.workers[name]; w == nil {
				r.join(name)
			} else {
				w.frozen = false
			}
		}
		last := r.wait(700).state.Report()
		require.Nil(t, last.Ending, "no fault was the task's")
		require.Equal(t, []int{r.launcher.MaxWorkers, r.pods - r.launcher.MaxWorkers}, []int{last.Workers, last.Standby})
	})
}
