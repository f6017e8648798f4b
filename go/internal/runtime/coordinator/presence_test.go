package coordinator_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

func (r *run) disconnect(names ...string) *run {
	for _, name := range names {
		r.state.Drop(r.workers[name].peer, r.now)
		r.workers[name].away = true
	}
	return r.settle()
}

func (r *run) reconnect(names ...string) *run {
	for _, name := range names {
		r.peers++
		w := r.workers[name]
		w.peer, w.away, w.frozen = r.peers, false, false
	}
	return r.settle()
}

func (r *run) freeze(names ...string) *run {
	for _, name := range names {
		r.workers[name].frozen = true
	}
	return r
}

func TestABrokenConnectionIsNoNews(t *testing.T) {
	for _, names := range [][]string{{"a"}, {"c"}, {"a", "b", "c"}} {
		r := newRun(t, 1, 2, 1, 0).training()
		before := r.state.Report()
		for range 24 {
			require.Equal(t, before, r.disconnect(names...).wait(4).state.Report())
			require.Equal(t, before, r.reconnect(names...).wait(1).state.Report())
		}
		r.is("1: a b").kill("a").is("2: c b")
	}
}

func TestAWorkerThatDoesNotComeBack(t *testing.T) {
	t.Run("has the time of a silent one while it answers probes", func(t *testing.T) {
		r := newRun(t, 2, 2, 1, 0).training().disconnect("a").wait(9).is("1: a b").wait(1).freeze("a")
		require.Equal(t, "a", r.is("2: c b").because(report.FellSilent, "a", 10*time.Second).state.Report().Silent[0].Pod.Name)
	})
	t.Run("has less where probes are lost", func(t *testing.T) {
		r := newRun(t, 2, 2, 1, 0).training()
		r.probesAreLost = true
		r.kill("a").wait(4).is("1:  b").wait(1).is("2: c b").because(report.Vanished, "a", 5*time.Second)
	})
	t.Run("and a second once its peers' ranks miss it", func(t *testing.T) {
		r := newRun(t, 2, 2, 1, 0).training().wait(1)
		r.probesAreLost = true
		r.kill("a").fail("b", wire.Effect).wait(1).is("2: c b").because(report.Vanished, "a", time.Second)
	})
}

func TestAWorldDoesNotShrinkForAWorkerThatIsOnlyAway(t *testing.T) {
	newRun(t, 1, 2, 1, 0).training().disconnect("c").kill("a").wait(2).is("none").reconnect("c").is("2: c b")
}

func TestAConnectionThatWasGivenUpIsNotHeard(t *testing.T) {
	r := newRun(t, 2, 2, 0, 0).training()
	old, stale := r.workers["a"].peer, r.workers["a"].Status
	stale.Phase = wire.Ready
	r.reconnect("a").state.Hear(old, &stale, r.now)
	r.state.Drop(old, r.now)
	r.wait(60).is("1: a b")
}

func TestACoordinatorThatStandsStillBlamesNobody(t *testing.T) {
	r := newRun(t, 2, 2, 1, 0).training()
	before := r.state.Report()
	r.now = r.now.Add(25 * time.Second)
	require.Equal(t, before, r.disconnect("a", "b", "c").state.Report())
	require.Equal(t, before, r.reconnect("c").wait(1).reconnect("a", "b").wait(60).state.Report())
	r.is("1: a b")
}

func TestACoordinatorThatIsCutOffRestartsNobody(t *testing.T) {
	r := newRun(t, 2, 2, 1, 0).training()
	before := r.state.Report()
	cutOff := r.freeze("a", "b", "c").wait(40).state.Report()
	require.True(t, cutOff.Alone && !cutOff.Training)
	require.Len(t, cutOff.Silent, 3, "for all that it knows, they are lost")
	require.Equal(t, before.Line(), r.reconnect("a").wait(4).reconnect("b", "c").wait(60).state.Report().Line())
	r.is("1: a b")
}

func TestACutOffCoordinatorIsStillAloneAfterItHasStoodStill(t *testing.T) {
	r := newRun(t, 2, 2, 0, 0).training().freeze("a", "b").wait(40)
	r.state.Decide(r.now.Add(25 * time.Second))
	require.True(t, r.state.Report().Alone, "or all that it misses would be replaced")
}

func TestAllWorkersAreLostAtOnce(t *testing.T) {
	r := newRun(t, 2, 2, 0, 0).training().freeze("a", "b").kill("a").kill("b").wait(30)
	r.join("a", "b").is("2: a b").because(report.Vanished, "a", 30*time.Second)
}

func TestASaveGoesOnWhenTheNotifiedPodIsCutOff(t *testing.T) {
	r := newRun(t, 2, 2, 1, 0).training().says(able, "a", "b").notify("a").says(held(7), "a", "b")
	r.disconnect("a").says(saved(7), "b").wait(100).is("1: a b").says(saved(7), "a").wait(1).kill("a").wait(1).is("2: c b")
	require.Equal(t, report.Cause{Reason: report.Notified, Pod: report.Pod{Name: "a", UID: "1"}, Saved: true}, r.lastGeneration().Cause)
}

func TestAPodThatIsCutOffBeforeItKnowsWhereToSaveIsNotWaitedFor(t *testing.T) {
	r := newRun(t, 2, 2, 1, 0).training().says(able, "a", "b").notify("a").says(held(7), "a")
	r.disconnect("a").says(held(7), "b").wait(10).freeze("a").is("2: c b")
}

func TestEverySilentPodIsReported(t *testing.T) {
	r, names := newRun(t, 1, 300, 0, 0), []string{}
	for i := range 300 {
		names = append(names, fmt.Sprint("job-worker-", i))
	}
	r.join(names...)
	for i := 0; i < len(names); i += 2 {
		r.freeze(names[i])
	}
	isReported := func(slot int) bool {
		said := r.state.Report()
		for _, silence := range said.Silent {
			if silence.Pod.Name == names[slot] {
				return true
			}
		}
		return said.AlsoSilent.Slots.Has(slot)
	}
	r.wait(10)
	for slot := range names {
		require.Equal(t, slot%2 == 0, isReported(slot), slot)
	}
	r.join("job-r1-worker-0")
	require.False(t, isReported(0), "its replacement is not to be taken for it")
}
