package plugin

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

// These pass a request for a log on to a server, since the fake clientset cannot follow one.
type (
	logClientset struct {
		kubernetes.Interface
		logs corev1client.CoreV1Interface
	}
	logCore struct {
		corev1client.CoreV1Interface
		logs corev1client.CoreV1Interface
	}
	logPods struct {
		corev1client.PodInterface
		logs corev1client.PodInterface
	}
)

func (c logClientset) CoreV1() corev1client.CoreV1Interface {
	return logCore{c.Interface.CoreV1(), c.logs}
}

func (c logCore) Pods(namespace string) corev1client.PodInterface {
	return logPods{c.CoreV1Interface.Pods(namespace), c.logs.Pods(namespace)}
}

func (p logPods) GetLogs(name string, options *corev1.PodLogOptions) *rest.Request {
	return p.logs.GetLogs(name, options)
}

func TestAReportWakesATaskWhoseQuietRoundsAskNothing(t *testing.T) {
	var (
		latest              atomic.Value
		requests, followers atomic.Int32
		printed, woken      = make(chan string), make(chan struct{}, 100)
	)
	kubelet := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
		if requests.Add(1); !request.URL.Query().Has("follow") {
			_, _ = io.WriteString(out, latest.Load().(string))
			return
		}
		followers.Add(1)
		defer followers.Add(-1)
		for {
			select {
			case line := <-printed:
				_, _ = io.WriteString(out, line)
				out.(http.Flusher).Flush()
			case <-request.Context().Done():
				return
			}
		}
	}))
	defer kubelet.Close()
	defer kubelet.CloseClientConnections()

	a := launch(t, "elastic-2-defaults")
	p, job := a.plugin.(*plugin), fixtures.ObjectUnder(t, fixtures.WithRuntime, fixtures.Template(t, "elastic-2-defaults"))
	p.cluster.clientset = logClientset{p.cluster.clientset, corev1client.NewForConfigOrDie(&rest.Config{Host: kubelet.URL, QPS: -1})}
	job.SetNamespace(a.object(firstAttempt).GetNamespace())
	a.put(job)
	said := report.Report{Training: true, Workers: 2}
	latest.Store(said.Line())
	a.pods = a.start(job)
	a.at(5)
	a.settle()
	require.Contains(t, describe(a.last()), "2 of 2 workers training")
	require.Eventually(t, func() bool { return followers.Load() == 1 }, time.Minute, time.Millisecond)

	before := requests.Load()
	for second := range 20 {
		a.at(10 + 100*second)
		a.round()
	}
	require.Equal(t, before, requests.Load())

	p.watch.enqueue = func(types.NamespacedName) error { woken <- struct{}{}; return nil }
	said.Generations = []report.Generation{{Ranks: 2, StartedAt: fixtures.At(3000).Time, Cause: report.Cause{Reason: report.Raised}}}
	latest.Store(said.Line())
	printed <- said.Line()
	<-woken
	a.round()
	require.Contains(t, describe(a.last()), "spent one of max_restarts")

	require.NoError(t, p.Finalize(t.Context(), a.task))
	require.Eventually(t, func() bool { return followers.Load() == 0 }, time.Minute, time.Millisecond)
}
