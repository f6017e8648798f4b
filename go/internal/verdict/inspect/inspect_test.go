package inspect

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

func TestACrashsLogIsFoundWhenItsContainerHasJustRestarted(t *testing.T) {
	const pods = "/api/v1/namespaces/flyte/pods/"
	logs := map[string]string{pods + "stopped/log": "crash\n", pods + "restarted/log": "new run\n", pods + "restarted/logtrue": "crash\n"}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		log, found := logs[r.URL.Path+r.FormValue("previous")]
		if !found {
			http.Error(w, "no such container", http.StatusBadRequest)
		}
		_, _ = io.WriteString(w, log)
	}))
	defer server.Close()
	clientset := kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL})

	var requests []attempt.LogRequest
	for _, pod := range []string{"stopped", "restarted", "gone"} {
		requests = append(requests, attempt.LogRequest{Member: attempt.ID{Slot: pod}, Pod: pod, MayRestart: true})
	}
	require.Equal(t, map[attempt.ID]string{{Slot: "stopped"}: "crash\n", {Slot: "restarted"}: "crash\nnew run\n"},
		readLogs(t.Context(), clientset, "flyte", requests))
}

func TestACrashIsFoundAfterHoursOfAProgressBar(t *testing.T) {
	const traceback = "\nValueError: no labels\n"
	tail := strings.Repeat("\r 42%|####      |", (logLines-1)<<14/16)[:(logLines-1)<<14] + traceback
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		limit, _ := strconv.Atoi(r.FormValue("limitBytes"))
		_, _ = io.WriteString(w, tail[:min(limit, len(tail))])
	}))
	defer server.Close()
	log := readLogs(t.Context(), kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL}), "flyte", []attempt.LogRequest{{Pod: "worker"}})[attempt.ID{}]
	require.Len(t, log, keptBytes)
	require.Equal(t, traceback, log[len(log)-len(traceback):])
}
