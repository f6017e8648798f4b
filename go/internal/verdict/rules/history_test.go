package rules_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/judge"
)

// maxLag bounds how late a kubelet reports what happened on its node.
const maxLag = 15

// history is what really happened to an attempt, as the changes through which it shows.
type history struct {
	t   *rapid.T
	job *attempt.Job
	now int
	// alive are the workers that train. shown is when each pod's latest change shows.
	alive   []string
	shown   map[string]int
	changes []change
}

type change struct {
	at    int
	apply func(*world)
}

func (h *history) draw(what string, choices ...int) int {
	return rapid.SampledFrom(choices).Draw(h.t, what)
}

func (h *history) chance(what string) bool { return rapid.Bool().Draw(h.t, what) }

// report is a change that a kubelet reports: late, and so out of order with those of other pods.
func (h *history) report(pod string, at int, apply func(*world)) {
	h.announce(pod, at+h.draw("lag", 0, 0, 3, maxLag), apply)
}

// announce is a change that the API server makes itself.
func (h *history) announce(pod string, at int, apply func(*world)) {
	h.shown[pod] = max(h.shown[pod], at)
	h.changes = append(h.changes, change{h.shown[pod], apply})
}

// pick takes a worker out of those that train.
func (h *history) pick() string {
	name := rapid.SampledFrom(h.alive).Draw(h.t, "pod")
	h.alive = slices.DeleteFunc(slices.Clone(h.alive), func(other string) bool { return other == name })
	return name
}

// fail ends a worker with an exception, in its launcher's way.
func (h *history) fail(name string, at int, exception string) {
	h.report(name, at, func(w *world) {
		if h.job.Terms.Flytekit {
			w.raise(name, at, exception)
		} else {
			w.pods[name].Exited(1, at, fixtures.Traceback(exception))
		}
	})
}

// othersFail has some of the other workers notice. The rest hang.
func (h *history) othersFail(at int, exception string) {
	for i, name := range h.alive {
		if i == 0 || h.chance("notices") {
			h.fail(name, at+h.draw("after", 0, 1, 2), exception)
		}
	}
}

func (h *history) evict(name string, at int) {
	h.announce(name, at, func(w *world) { w.evict(name, at) })
	if h.job.Terms.Flytekit && h.chance("raises as it goes") {
		h.fail(name, at+1, "OSError: an unknown way to be stopped")
	}
	if h.job.Layout != attempt.SinglePod {
		h.announce(name, at+3, func(w *world) { delete(w.pods, name) })
	}
}

// outliveLosses has training go on through a few evictions, with or without replacements.
func (h *history) outliveLosses() {
	for range h.draw("losses", 0, 1, 2) {
		name, at := h.pick(), h.now
		h.evict(name, at)
		if heldBack := len(h.alive) >= int(h.job.Quorum()) && h.chance("held back"); heldBack {
			h.now += h.draw("quiet", 200, 86400)
			continue
		}
		h.announce(name, at+20, func(w *world) { w.create(name, at+20) })
		h.report(name, at+22, func(w *world) { w.pods[name].Running(at + 22) })
		h.alive, h.now = append(h.alive, name), at+h.draw("quiet", 60, 200, 86400)
	}
}

// endings are the ways for a history to end. Each returns the true result.
var endings = map[string]func(*history) string{
	"it trains on": func(*history) string { return "Running" },
	"it finishes": func(h *history) string {
		at, saving := h.now, h.draw("saving", 0, 60)
		for i, name := range h.alive {
			h.report(name, at+saving, func(w *world) {
				w.files.Outputs = w.files.Outputs || i == 0 && (w.declares || h.job.Terms.Flytekit)
				w.logs[w.pods[name].Exited(0, at+saving).Name] = "done\n"
			})
		}
		return "Success"
	},
	"a bug, and then an eviction": func(h *history) string {
		h.fail(h.pick(), h.now, fixtures.Bug)
		if len(h.alive) > 0 && h.chance("evicted") {
			h.evict(h.pick(), h.now+maxLag+5)
		}
		h.othersFail(h.now, fixtures.PeerGone)
		return "USER"
	},
	"a deadlock": func(h *history) string {
		if len(h.alive) > 1 {
			h.pick()
		}
		h.othersFail(h.now+20, fixtures.TimedOut)
		if name, at := h.alive[0], h.now+85; h.job.Layout != attempt.SinglePod && h.chance("drained afterwards") {
			h.announce(name, at, func(w *world) { w.depart(name, at) })
			h.announce(name, at+1, func(w *world) { w.create(name, at+1).Running(at + 1) })
		}
		return "USER"
	},
	"a GPU fails": func(h *history) string {
		h.fail(h.pick(), h.now, fixtures.BadMemory)
		h.othersFail(h.now, fixtures.PeerGone)
		return "SYSTEM"
	},
	"an eviction that the others do not outlive": func(h *history) string {
		h.evict(h.pick(), h.now)
		h.othersFail(h.now, rapid.SampledFrom([]string{fixtures.PeerGone, fixtures.TimedOut}).Draw(h.t, "effect"))
		return "SYSTEM"
	},
	"a node dies": func(h *history) string {
		name, at := h.pick(), h.now
		h.announce(name, at+50, func(w *world) { w.pods[name].Silent(at + 50) })
		h.announce(name, at+350, func(w *world) { w.depart(name, at+350) })
		h.othersFail(at+20, fixtures.TimedOut)
		return "SYSTEM"
	},
	"the nodes shut down": func(h *history) string {
		for _, name := range h.alive {
			at, code := h.now, map[bool]int32{false: 143}[h.job.Terms.Flytekit]
			h.report(name, at, func(w *world) { w.pods[name].Exited(code, at).Status.Phase = corev1.PodRunning })
			h.report(name, at+10, func(w *world) {
				w.pods[name].Condition(corev1.DisruptionTarget, corev1.ConditionTrue, "TerminationByKubelet", "shutdown", at+10).Status.Phase = corev1.PodFailed
			})
		}
		return "SYSTEM"
	},
	"rank 0 is evicted during its last save": func(h *history) string {
		h.evict(h.pick(), h.now)
		at, readable := h.now+h.draw("barrier", 5, 299, 330), h.chance("logs")
		for _, name := range h.alive {
			h.report(name, at, func(w *world) {
				if w.finish(at, name); readable {
					w.logs[w.pods[name].Name] = fixtures.LeftBarrier
				}
			})
		}
		return "SYSTEM"
	},
}

// watch shows a history to rounds that miss some of it, until there is a verdict or nothing has changed for hours.
func (h *history) watch(w *world, skips, restarts []bool) *judge.Judgment {
	var verdict *judge.Judgment
	ends := func(round, second int) bool {
		if verdict = w.at(second); restarts[round%len(restarts)] {
			w.departures = nil
		}
		return verdict.Phase.IsTerminal()
	}
	last := 5
	for i, change := range h.changes {
		for second := last + 40; second < min(change.at, last+400); second += 40 {
			if ends(i, second) {
				return verdict
			}
		}
		change.apply(w)
		if last = change.at; !skips[i%len(skips)] && ends(i, last) {
			return verdict
		}
	}
	for after := 1; after < 20_000 && !ends(after, last+after); after *= 2 {
		continue
	}
	return verdict
}

func result(verdict *judge.Judgment) string {
	if verdict.Phase.IsFailure() {
		return verdict.Kind.String()
	}
	return verdict.Phase.String()[len("Phase"):]
}

// So there is no success unless rank 0 finished, the right party is charged, and only a task that trains stays Running.
func TestEveryHistoryGetsItsTrueResult(t *testing.T) {
	fixed := fixtures.Custom("elasticConfig: {minReplicas: 3, maxReplicas: 3}")
	for name, shape := range map[string]*world{
		"flytekit": replacing(t), "flytekit without outputs": newWorld(t, "elastic-2-to-4-gpu", noOutputs), "torchrun": torchrun(t),
		"flytekit, fixed": fixedPair(t, noOutputs), "torchrun, fixed": newWorld(t, "torchrun-container", fixed), "a Pod": newWorld(t, "elastic-1-str", noOutputs),
	} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			w := shape.fresh(t).training()
			h := &history{t: t, job: w.observation(0).Job, now: 100, alive: w.workers(), shown: map[string]int{}}
			if h.job.Recovery == attempt.Replacement {
				h.outliveLosses()
			}
			want := endings[rapid.SampledFrom(slices.Sorted(maps.Keys(endings))).Draw(t, "ending")](h)
			slices.SortStableFunc(h.changes, func(a, b change) int { return cmp.Compare(a.at, b.at) })
			pattern := rapid.SliceOfN(rapid.Bool(), 1, 7)
			skips := pattern.Draw(t, "skipped rounds")

			verdict := h.watch(w, skips, []bool{false})
			require.Equal(t, want, result(verdict), verdict.Message)
			restarted := h.watch(shape.fresh(t).training(), skips, pattern.Draw(t, "restarts"))
			require.Equal(t, fmt.Sprint(verdict.Phase, verdict.Code, verdict.Kind), fmt.Sprint(restarted.Phase, restarted.Code, restarted.Kind),
				"a restart of propeller changed the verdict:\n%s\n%s", verdict.Message, restarted.Message)
		}))
	}
}
