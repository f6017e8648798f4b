package assess_test

import (
	"testing"
	"time"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/assess"
	"github.com/flyte-elastic/flyte-elastic/go/internal/fixtures"
)

const noCPU = "0/3 nodes are available: 3 Insufficient cpu."

func TestARunningTaskNeedsNoEvidence(t *testing.T) {
	verdict := assess.Assess(replacing(t).training().observation(600))
	require.Equal(t, assess.Outcome{Phase: running, Message: "4 of 4 workers running"}, verdict.Outcome)
	require.Empty(t, verdict.Lines)
}

func TestOddJobsHaveAPhase(t *testing.T) {
	for name, edit := range map[string]func(*kubeflowv1.PyTorchJob){
		"no conditions": func(*kubeflowv1.PyTorchJob) {},
		"all false": func(job *kubeflowv1.PyTorchJob) {
			for _, kind := range []kubeflowv1.JobConditionType{kubeflowv1.JobCreated, kubeflowv1.JobFailed, kubeflowv1.JobSucceeded} {
				fixtures.SetCondition(job, kind, corev1.ConditionFalse, 1, "")
			}
		},
		"an unknown condition": func(job *kubeflowv1.PyTorchJob) {
			fixtures.SetCondition(job, "Hibernating", corev1.ConditionTrue, 1, "")
		},
		"a nil replica spec": func(job *kubeflowv1.PyTorchJob) { job.Spec.PyTorchReplicaSpecs["Worker"] = nil },
		"no replica specs":   func(job *kubeflowv1.PyTorchJob) { job.Spec.PyTorchReplicaSpecs = nil },
	} {
		t.Run(name, func(t *testing.T) {
			w := fixedPair(t)
			edit(w.object.(*kubeflowv1.PyTorchJob))
			w.is(10, queued)
		})
	}
}

func TestAGangThatIsNotAdmittedHasNoDeadline(t *testing.T) {
	w := replacing(t).condition(kubeflowv1.JobCreated, 1, "")
	w.is(120, queued, "gang scheduler")
	w.is(86400, queued, "gang scheduler")
}

func TestAJobWithoutStatus(t *testing.T) {
	t.Run("the operator is silent", func(t *testing.T) {
		w := replacing(t)
		w.is(59, queued, "training operator")
		w.fails(61, retryable, assess.OperatorUnresponsive, system, "1m0s")
	})
	t.Run("a quota refuses the pods", func(t *testing.T) {
		w := replacing(t)
		w.refusal = `pods "x" is forbidden: exceeded quota: team, requested: cpu=32`
		w.is(3600, waiting, "exceeded quota: team, requested: cpu=32")
	})
	t.Run("an admission rule refuses them", func(t *testing.T) {
		w := replacing(t)
		w.refusal = `admission webhook "policy" denied the request: no latest tags`
		w.fails(10, permanent, assess.PodRefused, user, "no latest tags")
	})
	t.Run("their service account is yet to appear", func(t *testing.T) {
		w := replacing(t)
		w.refusal = `pods "x" is forbidden: error looking up service account flyte/default`
		w.is(10, queued)
		w.fails(61, permanent, assess.PodRefused, user, "service account")
	})
}

func TestBelowTheQuorumFromTheStart(t *testing.T) {
	for timeout, ends := range map[string]bool{"20m": true, "0": false} {
		t.Run(timeout, func(t *testing.T) {
			w := fixedPair(t, fixtures.Options("quorum-timeout="+timeout)).acknowledge()
			w.create("worker-0", 1).Running(2)
			w.create("worker-1", 1).Unschedulable(noCPU + " preemption: not helpful")
			require.Equal(t, "1 of 2 workers running; worker-1: 0/3 nodes are available: 3 Insufficient cpu", w.is(1200, initializing).Message)
			w.memory = assess.Memory{} // the timer runs from the pods' own times
			if ends {
				w.fails(1201, retryable, assess.QuorumLost, system, "1 of 2", "Insufficient cpu")
			} else {
				w.is(86400, initializing)
			}
		})
	}
}

func TestNoPodCanBeScheduled(t *testing.T) {
	w := replacing(t).acknowledge()
	for _, name := range w.names() {
		w.create(name, 1).Unschedulable(noCPU)
	}
	w.is(86400, queued, "Insufficient cpu", "and 2 more")
	w.pods["master-0"].Running(5)
	w.is(86400, initializing, "0 of 2") // the store alone is no machine worth freeing
	w.limits.Pending = time.Hour
	w.fails(86400, retryable, assess.PodPendingTimeout, user, "worker-0", "Insufficient cpu")
}

func TestContainersThatCannotStart(t *testing.T) {
	stuck := func(t *testing.T, reason string, names ...string) *world {
		w := replacing(t).acknowledge()
		for _, name := range w.names() {
			w.create(name, 1).Running(2)
		}
		for _, name := range names {
			w.create(name, 1).Waiting(reason)
		}
		return w
	}
	t.Run("the quorum needs the image", func(t *testing.T) {
		w := stuck(t, "ImagePullBackOff", "worker-1", "worker-2", "worker-3")
		w.is(170, initializing, "worker-1: cannot pull image registry.example.com/train:1")
		w.fails(190, retryable, assess.ImagePullFailed, user, "worker-1", "node-a", "registry.example.com/train:1")
	})
	t.Run("the quorum does not", func(t *testing.T) {
		stuck(t, "ErrImagePull", "worker-3").is(3600, running, "3 of 4 workers running; worker-3: cannot pull image")
	})
	t.Run("the store's image", func(t *testing.T) {
		w := replacing(t).acknowledge()
		w.create("master-0", 1).Waiting("ErrImagePull")
		w.fails(190, retryable, assess.ImagePullFailed, user, "rendezvous store")
	})
	t.Run("an init container's image", func(t *testing.T) {
		w := fixedPair(t).acknowledge()
		w.create("worker-0", 1).Running(2)
		w.create("worker-1", 1).Waiting("PodInitializing").Status.InitContainerStatuses = []corev1.ContainerStatus{
			{Name: "fetch", Image: "fetcher:2", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}}},
		}
		w.fails(190, retryable, assess.ImagePullFailed, user, "fetcher:2")
	})
	t.Run("a malformed image name", func(t *testing.T) {
		stuck(t, "InvalidImageName", "worker-0", "worker-1", "worker-2").fails(3, permanent, assess.ImagePullFailed, user)
	})
	t.Run("a missing secret", func(t *testing.T) {
		stuck(t, "CreateContainerConfigError", "worker-0", "worker-1", "worker-2").fails(3, permanent, assess.ContainerStartFailed, user)
	})
}

func TestActiveDeadline(t *testing.T) {
	w := newWorld(t, "elastic-run-policy").training()
	w.is(86400, running)
	w.fails(86401, retryable, assess.DeadlineExceeded, user, "24h")

	w = newWorld(t, "elastic-run-policy").training().condition(kubeflowv1.JobFailed, 86401, "active longer than specified deadline")
	w.depart("worker-0", 86401)
	w.fails(86402, retryable, assess.DeadlineExceeded, user)
}

func TestPodsOfAnEarlierJobAreIgnored(t *testing.T) {
	w := fixedPair(t).acknowledge()
	w.create("worker-0", 0).Exited(1, 1).OwnerReferences[0].UID = "earlier"
	w.create("worker-1", 0).Running(1).OwnerReferences[0].UID = "earlier"
	w.is(3, queued, "create the pods")
}
