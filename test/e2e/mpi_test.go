//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

func staticMPI(fault string) training.Task {
	mpirun := strings.Fields("mpirun --allow-run-as-root -bind-to none -map-by slot -np 2")
	return training.Task{
		Launcher: training.Flytekit, Type: "mpi", Workers: 2, Fault: fault,
		Command: slices.Concat(mpirun, training.PyflyteExecute("plain_tasks", "mpi_rank")),
	}
}

// horovodrun is the command line that flytekit's HorovodJob writes for three workers.
func horovodrun(task ...string) []string {
	return slices.Concat(strings.Fields("horovodrun -np 3 --log-level INFO --network-interface eth0 --min-np 3 --max-np 3 "+
		"--slots-per-host 1 --host-discovery-script /etc/mpi/discover_hosts.sh --elastic-timeout 1200"), task)
}

func withoutGloo(pod *corev1.PodSpec) {
	pod.Containers[0].Env = append(pod.Containers[0].Env, corev1.EnvVar{Name: "PYTHONPATH", Value: "/code/examples:/code/tasks:/code/tasks/no_gloo"})
}

func TestStaticMPI(t *testing.T) {
	notInSmokeTest(t)
	s := withOperator.start(t, staticMPI("")).release()
	s.capture("success-mpi")
	s.succeeds(0)
	for _, worker := range []string{"worker-0", "worker-1"} {
		world, err := os.ReadFile(s.File(s.pod(worker)))
		require.NoError(t, err)
		require.Equal(t, "2", string(world))
	}
	events := s.Events()
	require.Equal(t, "Kubernetes Logs (launcher)", events[len(events)-1].GetLogs()[0].GetName())
}

func TestFailedRankIsNoSuccess(t *testing.T) {
	notInSmokeTest(t)
	t.Parallel()
	elastic := staticMPI("bug@worker-1")
	elastic.Workers, elastic.Options, elastic.Pod = 3, map[string]string{"min-workers": "2"}, withoutGloo
	elastic.Command = horovodrun(training.PyflyteExecute("plain_tasks", "mpi_rank")...)
	for name, task := range map[string]training.Task{"mpirun": staticMPI("bug@worker-1"), "horovodrun": elastic} {
		t.Run(name, func(t *testing.T) {
			s := withOperator.start(t, task).release()
			s.capture("bug-" + name)
			s.fails("USER:RuntimeError", core.ExecutionError_USER, s.pod("worker-1"), "ValueError: the batch has no labels")
		})
	}
}

func TestElasticHorovod(t *testing.T) {
	notInSmokeTest(t)
	t.Parallel()
	python := filepath.Join(local.Env("horovod"), "bin", "python")
	for name, command := range map[string][]string{
		"horovodrun":  horovodrun(python, "-m", "horovod_rank"),
		"horovod.run": {python, "-m", "horovod_rank", "launch"},
	} {
		t.Run(name, func(t *testing.T) {
			// Each of the test ranks' steps counts against Horovod's reset limit, which follows max-replacements.
			s := withOperator.startOnMachines(t, 3, training.Task{
				Type: "mpi", Workers: 3, Command: command, Pod: withoutGloo,
				Options: map[string]string{"min-workers": "2", "max-replacements": "500"},
			})
			s.awaitWorld(3, time.Time{})
			s.setMachines(2)
			shrunk := s.awaitWorld(2, s.evict(s.pod("worker-1")))
			s.awaitReason(s.pod("worker-1") + " on node node was evicted")

			s.setMachines(3)
			s.awaitWorld(3, shrunk.At())
			s.awaitReason("worker-1 joined as a replacement")
			s.release().succeeds(0)
		})
	}
}
