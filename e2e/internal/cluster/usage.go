package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"time"
)

// Usage is what the kubelet last measured of a pod's cgroup.
type Usage struct {
	CPU struct {
		Time                 time.Time
		UsageCoreNanoSeconds int64
	}
	// Memory leaves out the page cache, which is charged to whichever pod read a file first.
	Memory struct{ RSSBytes int64 }
}

// Usage returns a pod's.
func (c *Cluster) Usage(ctx context.Context, pod string) (Usage, error) {
	text, err := c.Clientset.CoreV1().RESTClient().Get().Resource("nodes").Name(Node).SubResource("proxy", "stats", "summary").
		Param("only_cpu_and_memory", "true").DoRaw(ctx)
	if err != nil {
		return Usage{}, err
	}
	var summary struct {
		Pods []struct {
			PodRef struct{ Name string }
			Usage
		}
	}
	if err := json.Unmarshal(text, &summary); err != nil {
		return Usage{}, err
	}
	for _, each := range summary.Pods {
		if each.PodRef.Name == pod {
			return each.Usage, nil
		}
	}
	return Usage{}, fmt.Errorf("the kubelet has not measured pod %s", pod)
}
