package inpod_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/worker"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/setup"
)

const token = "secret"

// BenchmarkRegroup times a real coordinator from the loss of one member until it reports that the rest train again.
func BenchmarkRegroup(b *testing.B) {
	program := filepath.Join(b.TempDir(), setup.Program)
	output, err := exec.CommandContext(b.Context(), "go", "build", "-o", program, "../../cmd/"+setup.Program).CombinedOutput()
	require.NoError(b, err, "%s", output)
	for _, members := range []int{410, 4096} {
		b.Run(fmt.Sprint("members=", members), func(b *testing.B) {
			c := startCoordinator(b, program, members)
			var leave []context.CancelFunc
			for i := range members {
				leave = append(leave, join(b, c.address, i, members))
			}
			c.awaitTraining(b, members)
			busyBefore, lost := c.busyTime(b), 0
			for b.Loop() {
				leave[lost]()
				lost++
				c.awaitTraining(b, members-lost)
			}
			b.ReportMetric((c.busyTime(b)-busyBefore)/float64(lost), "coordinator-sec/op")
			status, err := c.process.NewStatus()
			require.NoError(b, err)
			b.ReportMetric(float64(status.VmHWM), "peak-B")
		})
	}
}

type coordinatorProcess struct {
	address string
	reports *bufio.Scanner
	process procfs.Proc
}

// startCoordinator gives it one core, as its pod's limit does.
func startCoordinator(b *testing.B, program string, members int) *coordinatorProcess {
	free, err := new(net.ListenConfig).Listen(b.Context(), "tcp", "127.0.0.1:0")
	require.NoError(b, err)
	require.NoError(b, free.Close())
	c := &coordinatorProcess{address: free.Addr().String()}
	command := exec.CommandContext(b.Context(), program, setup.Coordinate, "--listen", c.address, "--workers", strconv.Itoa(members))
	command.Env, command.Stderr = []string{setup.TokenVariable + "=" + token, "GOMAXPROCS=1"}, os.Stderr
	log, err := command.StdoutPipe()
	require.NoError(b, err)
	require.NoError(b, command.Start())
	b.Cleanup(func() { _ = command.Wait() }) // the context has killed it
	c.reports = bufio.NewScanner(log)
	require.True(b, c.reports.Scan(), "it listens before its first report")
	c.process, err = procfs.NewProc(command.Process.Pid)
	require.NoError(b, err)
	return c
}

func (c *coordinatorProcess) awaitTraining(b *testing.B, workers int) {
	for c.reports.Scan() {
		if said, _ := report.Latest(c.reports.Text()); said.Training && said.Workers == workers {
			return
		}
	}
	require.Fail(b, "the coordinator has ended")
}

func (c *coordinatorProcess) busyTime(b *testing.B) float64 {
	stat, err := c.process.Stat()
	require.NoError(b, err)
	return stat.CPUTime()
}

// join connects a supervisor's state machine, whose ranks start and stop in no time.
func join(b *testing.B, address string, index, members int) (leave context.CancelFunc) {
	ctx, leave := context.WithCancel(b.Context())
	stream, err := wire.Join(ctx, address, token)
	require.NoError(b, err)
	name, orders := fmt.Sprint("execution-n0-0-worker-", index), make(chan wire.Order, 1)
	w := &worker.Worker{Status: wire.Status{
		Pod: report.Pod{Name: name, UID: name}, Phase: wire.Ready, Address: wire.Address{Host: name, Port: 40000},
		ProbeAddress: wire.Address{Host: name, Port: 40001}, Launcher: wire.Launcher{MinWorkers: 1, MaxWorkers: members, Processes: 8},
	}}
	go func() {
		defer close(orders)
		for order, err := stream.Receive(); err == nil; order, err = stream.Receive() {
			orders <- *order
		}
	}()
	go obey(w, stream, orders)
	return leave
}

// obey sends what a supervisor does: each status that cannot wait, and the heartbeats. An error in sending also ends the orders.
func obey(w *worker.Worker, stream wire.ClientStream, orders <-chan wire.Order) {
	var last wire.Status
	tell := func() {
		if !w.CanWait(&last) {
			_ = stream.Send(&w.Status)
		}
		last = w.Status
	}
	tell()
	for beats := time.Tick(timing.Heartbeat); ; {
		select {
		case <-beats:
			_ = stream.Send(&w.Status)
		case order, open := <-orders:
			if !open {
				return
			}
			if w.Order = order; order.Probe != w.Probed.Of { // only the lost are probed
				w.Probed = wire.ProbeResult{Of: order.Probe}
				tell()
			}
			for next := w.Next(); next != worker.Wait; next = w.Next() {
				if tell(); next == worker.StartRanks {
					w.Phase = wire.Running
				} else {
					w.RanksEnded(worker.RankEnd{})
				}
				tell()
			}
		}
	}
}
