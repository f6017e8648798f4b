package simulation

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	restfake "k8s.io/client-go/rest/fake"
)

// log keeps only the last line of a container's.
type log struct {
	last, streamed string
	followers      []*io.PipeWriter
}

// stream returns once the followers have done all that a new line makes them do.
func (l *log) stream() {
	if l.streamed == l.last {
		return
	}
	l.streamed = l.last
	l.followers = where(l.followers, func(follower *io.PipeWriter) bool {
		_, err := io.WriteString(follower, l.last)
		return err == nil
	})
	synctest.Wait()
}

func (l *log) close() {
	for _, follower := range l.followers {
		_ = follower.Close() // a pipe's cannot fail
		synctest.Wait()
	}
	l.followers = nil
}

func (c podClient) GetLogs(name string, options *corev1.PodLogOptions) *rest.Request {
	kubelet := restfake.CreateHTTPClient(func(request *http.Request) (*http.Response, error) {
		body, err := c.api.openLog(request.Context(), name, options)
		if err != nil {
			return nil, err
		}
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(body)}, nil
	})
	return (&restfake.RESTClient{Client: kubelet, NegotiatedSerializer: scheme.Codecs.WithoutConversion()}).Request()
}

func (a *apiServer) openLog(ctx context.Context, name string, options *corev1.PodLogOptions) (io.Reader, error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	p := a.named[name]
	if p == nil || p.node == nil || !p.node.reports(a.world.now) || options.Previous {
		return nil, errors.New("the kubelet has no such log")
	}
	last := strings.NewReader(p.log.last)
	if !options.Follow || p.container == nil {
		return last, nil
	}
	later, follower := io.Pipe()
	context.AfterFunc(ctx, func() { _ = follower.Close() })
	p.log.followers = append(p.log.followers, follower)
	return io.MultiReader(last, later), nil
}
