package coordinator_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

// TestScripts plays the files in testdata. Each block has a job, what happens to its workers a, b and so on, and then
// the transcript: each change of the phase or of the orders, at its second. -rewrite writes the transcripts anew.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		datadriven.RunTest(t, path, func(t *testing.T, block *datadriven.TestData) string {
			var (
				low, high, spares, restarts int
				hangTimeout                 time.Duration
			)
			block.ScanArgs(t, "min", &low)
			block.ScanArgs(t, "max", &high)
			block.MaybeScanArgs(t, "spares", &spares)
			block.MaybeScanArgs(t, "max-restarts", &restarts)
			block.MaybeScanArgs(t, "hang-timeout", &hangTimeout)
			r := newRun(t, low, high, spares, restarts)
			r.hangTimeout = hangTimeout
			return r.replaceCoordinator().training().wait(1).play(strings.Split(block.Input, "\n"))
		})
	})
}

func (r *run) play(script []string) string {
	var (
		transcript  strings.Builder
		began, last = r.now, ""
	)
	r.onDecision = func() {
		if now := r.describe(); now != last {
			last = now
			fmt.Fprintf(&transcript, "%5s  %s\n", fmt.Sprintf("%.0fs", r.now.Sub(began).Seconds()), now)
		}
	}
	r.settle()
	for _, line := range script {
		fmt.Fprintln(&transcript, ">", line)
		r.act(strings.Fields(line))
	}
	return transcript.String()
}

var failures = map[string]wire.Failure{
	"raises":     {Blame: wire.OwnError},
	"loses-peer": lostPeer,
	"times-out":  {Blame: wire.Effect, TimedOut: true},
	"breaks":     {Blame: wire.MachineFault},
}

// act takes "wait SECONDS", "coordinator is-replaced", or workers such as "a,b", a verb and perhaps a word more.
func (r *run) act(words []string) {
	names, verb, object := strings.Split(words[0], ","), words[1], words[len(words)-1]
	number, _ := strconv.Atoi(object)
	if words[0] == "wait" {
		r.wait(number)
		return
	}
	if failure, fails := failures[verb]; fails {
		r.failWith(failure, names...)
		return
	}
	act := map[string]func(){
		"is-replaced": func() { r.replaceCoordinator() },
		"joins":       func() { r.join(names...) },
		"is-killed":   func() { r.kill(names[0]) },
		"is-notified": func() { r.notify(names[0]) },
		"freezes":     func() { r.freeze(names...) },
		"disconnects": func() { r.disconnect(names...) },
		"reconnects":  func() { r.reconnect(names...) },
		"returns":     func() { r.succeed(names...) },
		"can-save":    func() { r.says(able, names...) },
		"holds-at":    func() { r.says(held(number), names...) },
		"has-saved":   func() { r.says(saved(r.workers[names[0]].Saving.Passed), names...) },
		"stalls-at":   func() { r.stall(names, world(uint64(number))) },
		"waits-in":    func() { r.stall(names, waitingIn(words[2], world(uint64(number)))) },
	}[verb]
	require.NotNil(r.t, act, "no such verb: %s", verb)
	act()
}

func (r *run) stall(names []string, rank wire.StalledRank) {
	for _, name := range names {
		w, next := r.workers[name], rank
		rank.Rank, next.Rank = w.Seat.FirstRank, w.Seat.FirstRank+1
		w.Stalled = []wire.StalledRank{rank, next}
	}
	r.settle()
}

func (r *run) describe() string {
	said := r.state.Report()
	parts := []string{string(r.state.Phase())}
	if said.Ending != nil {
		return fmt.Sprintf("ended: %s in %s", map[bool]string{true: "failed", false: "the result is"}[said.Ending.Failed], said.Ending.Pod.Name)
	}
	for _, name := range r.names() {
		if w := r.workers[name]; !w.frozen {
			parts = append(parts, name+" "+describeOrder(w.order))
		}
	}
	if count := len(said.Generations); said.Training && count > 1 {
		parts = append(parts, describeCause(said.Generations[count-1]))
	}
	if w := said.Wait; w != nil && w.Until.IsZero() {
		parts = append(parts, strings.TrimSpace(fmt.Sprint("named: rank ", w.Rank, " ", w.How)))
	}
	return strings.Join(parts, " | ")
}

func describeOrder(o wire.Order) string {
	switch {
	case o.Leave:
		return "leaves"
	case o.Seat.Generation == 0:
		return "-"
	case o.Save.At != 0:
		return fmt.Sprint("saves at ", o.Save.At)
	case o.Save.Hold:
		return "holds"
	default:
		return fmt.Sprintf("seat %d.%d", o.Seat.Generation, o.Seat.Index)
	}
}

func describeCause(g report.Generation) string {
	return fmt.Sprintf("after %s: %s %s%s", g.Pause, g.Cause.Pod.Name, g.Cause.Reason, map[bool]string{true: ", saved"}[g.Cause.Saved])
}
