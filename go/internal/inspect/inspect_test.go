package inspect

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/flyte-elastic/flyte-elastic/go/internal/assess"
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

	require.Equal(t, map[string]string{"stopped": "crash\n", "restarted": "crash\nnew run\n", "gone": ""},
		readLogs(t.Context(), clientset, "flyte", []assess.LogRequest{{Pod: "stopped"}, {Pod: "restarted"}, {Pod: "gone"}}))
}
