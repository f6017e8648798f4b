package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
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

var residentBytes = regexp.MustCompile(`(?m)^(?:total_rss|anon) (\d+)$`)

// PeakMemory samples a pod's cgroup until the context ends, and returns the most that it held without the page cache.
// The kubelet's own figures are too far apart to show a peak.
func (c *Cluster) PeakMemory(ctx context.Context, pod *corev1.Pod, interval time.Duration) (peak int64) {
	var files []string
	for _, hierarchy := range []string{"/sys/fs/cgroup/memory", "/sys/fs/cgroup"} {
		found, _ := filepath.Glob(filepath.Join(hierarchy, cgroup, "kubepods", "*", "pod"+string(pod.UID), "memory.stat"))
		files = append(files, found...)
	}
	for ticks := time.Tick(interval); len(files) > 0 && ctx.Err() == nil; <-ticks {
		stat, _ := os.ReadFile(files[0]) // it goes with the pod
		if found := residentBytes.FindSubmatch(stat); found != nil {
			bytes, _ := strconv.ParseInt(string(found[1]), 10, 64)
			peak = max(peak, bytes)
		}
	}
	return peak
}
