package supervisor

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
)

func TestWhatAProbeFinds(t *testing.T) {
	pod, saving := report.Pod{Name: "a", UID: "1"}, wire.Saving{Able: true, Saved: true}
	alive, kill := context.WithCancel(t.Context())
	probe := wire.Probe{Pod: pod, Address: newLink("", "", wire.Status{Pod: pod, Saving: saving}).answerProbes(alive, "127.0.0.1")}
	isDead := func(probe wire.Probe) bool {
		result, answered := makeProbe(t.Context(), probe)
		return answered && !result.Alive
	}
	result, _ := makeProbe(t.Context(), probe)
	require.Equal(t, wire.ProbeResult{Of: probe, Alive: true, Saving: saving}, result)
	require.True(t, isDead(wire.Probe{Pod: report.Pod{UID: "2"}, Address: probe.Address}), "another pod has its address")
	kill()
	require.Eventually(t, func() bool { return isDead(probe) }, time.Minute, time.Millisecond)

	frozen, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	probe.Address.Port = frozen.Addr().(*net.TCPAddr).Port
	_, answered := makeProbe(t.Context(), probe)
	require.False(t, answered)
	require.NoError(t, frozen.Close())
}
