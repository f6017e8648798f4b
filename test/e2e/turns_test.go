//go:build e2e

package e2e

import (
	"bytes"
	"flag"
	"net/url"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
)

var passed = flag.String("passed", "", "a folder in which the scenarios that pass are noted; those noted there are skipped")

// onceOnly lets a run that was cut off go on where it was.
func onceOnly(t *testing.T) {
	t.Helper()
	if *passed == "" {
		return
	}
	note := filepath.Join(*passed, url.PathEscape(t.Name()))
	if _, err := os.Stat(note); err == nil {
		t.Skip("passed in the run that this one resumes")
	}
	t.Cleanup(func() {
		panicked := bytes.Contains(debug.Stack(), []byte("\npanic(")) // which fails the test only after its clean-up
		if t.Failed() || t.Skipped() || panicked {
			require.NoError(t, os.RemoveAll(note))
			return
		}
		require.NoError(t, os.WriteFile(note, nil, 0o600))
	})
}

var (
	nextInLine sync.Mutex
	underWay   atomic.Int32
	lastTurn   time.Time
)

// awaitTurn starts one scenario after another for as long as the CPUs have time to spare. A scenario is mostly waits,
// between bursts in which its pods import torch.
func awaitTurn(t *testing.T) {
	t.Helper()
	const (
		always, atMost = 2, 8 // the last is for memory
		untilItImports = 5 * time.Second
	)
	nextInLine.Lock()
	defer nextInLine.Unlock()
	for underWay.Load() >= always {
		if settled := time.Since(lastTurn) > untilItImports; idleCPUs(t) > 0.6 && settled && underWay.Load() < atMost {
			break
		}
	}
	lastTurn = time.Now()
	underWay.Add(1)
	t.Cleanup(func() { underWay.Add(-1) })
}

// idleCPUs measures for a moment.
func idleCPUs(t *testing.T) float64 {
	t.Helper()
	const moment = 2 * time.Second
	idle := func() float64 {
		proc, err := procfs.NewDefaultFS()
		require.NoError(t, err)
		stat, err := proc.Stat()
		require.NoError(t, err)
		return stat.CPUTotal.Idle
	}
	before := idle()
	time.Sleep(moment)
	return (idle() - before) / moment.Seconds()
}
