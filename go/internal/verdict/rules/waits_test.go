package rules_test

import (
	"errors"
	"testing"
	"time"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/judge"
)

func TestQuorumLostWhileRunning(t *testing.T) {
	w := replacing(t).training()
	for _, name := range []string{"worker-0", "worker-1", "worker-2"} {
		w.depart(name, 10)
	}
	w.is(11, running, "1 of 2 workers running")
	w.departures = nil // propeller restarts
	w.is(1209, running)
	w.fails(1210, retryable, outcome.QuorumLost, system, "20m", "1 of 2")
}

func TestWorkersThatWaitForAGenerationAreBelowTheQuorum(t *testing.T) {
	w := coordinated(t, flytekitTask).ranksRun()
	w.report.Training, w.report.Standby, w.report.WaitingSince = false, 1, fixtures.At(10).Time
	w.is(1200, running, "1 of 2 workers ready to train")
	w.fails(1210, retryable, outcome.QuorumLost, system)
}

func TestWorkersWithoutACoordinatorDoNotWaitForEver(t *testing.T) {
	unreached := coordinated(t, flytekitTask)
	unreached.report.Alone = true
	unreached.create("worker-1", 1).Waiting("PodInitializing")
	unreached.create("worker-2", 1).Waiting("PodInitializing")
	unreached.is(3, initializing)
	unreached.pods["worker-1"].Running(8)
	unreached.is(8, initializing)
	unreached.is(1200, initializing)
	require.Contains(t, unreached.fails(1205, retryable, outcome.QuorumLost, system, "no coordinator for 20m").Message, "NetworkPolicies")

	away := coordinated(t, flytekitTask).ranksRun()
	away.evict("master-0", 10)
	away.is(11, running)
	away.is(1200, running)
	away.fails(1215, retryable, outcome.QuorumLost, system, "no coordinator for 20m")

	holdsNoMachine := coordinated(t, flytekitTask).ranksRun()
	holdsNoMachine.evict("master-0", 10)
	holdsNoMachine.is(11, running)
	for _, name := range holdsNoMachine.names() {
		holdsNoMachine.create(name, 20).Unschedulable(noCPU)
	}
	holdsNoMachine.is(21, running)
	holdsNoMachine.is(5000, running)
}

func TestQuorumTimeoutCountsNoTimeInWhichRanksTrained(t *testing.T) {
	loseTwo := func(w *world, second int) {
		w.evict("worker-0", second)
		w.evict("worker-1", second)
		w.report.Training, w.report.WaitingSince = false, fixtures.At(second).Time
		w.is(second+1, running)
	}
	uncoordinated := coordinated(t, flytekitTask).ranksRun()
	uncoordinated.evict("master-0", 10)
	uncoordinated.is(11, running)
	uncoordinated.create("master-0", 598).Running(599)

	unseen := coordinated(t, flytekitTask).ranksRun()
	unseen.report.Training, unseen.report.WaitingSince = false, fixtures.At(10).Time
	unseen.is(11, running)
	unseen.generation(300, report.Cause{})

	hungKubelets := coordinated(t, flytekitTask).ranksRun()
	hungKubelets.pods["worker-0"].Silent(10)
	hungKubelets.pods["worker-1"].Silent(10)
	hungKubelets.is(11, running)

	for _, w := range []*world{uncoordinated, unseen, hungKubelets} {
		loseTwo(w, 600)
		w.is(1790, running)
		w.fails(1810, retryable, outcome.QuorumLost, system, "Too few pods")
	}
}

const noCPU = "0/3 nodes are available: 3 Insufficient cpu."

func TestARunningTaskNeedsNoEvidence(t *testing.T) {
	w := replacing(t).training()
	verdict, err := judge.Round(w.memory, w.observation(600), func(*attempt.Evidence, attempt.Needs) error { return errors.New("asked") })
	require.NoError(t, err)
	require.Equal(t, outcome.Outcome{Phase: running, Message: "4 of 4 workers running"}, verdict.Outcome)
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
		w.fails(61, retryable, outcome.OperatorUnresponsive, system, "1m0s")
	})
	t.Run("a quota refuses the pods", func(t *testing.T) {
		w := replacing(t)
		w.refuse(1, `pods "x" is forbidden: exceeded quota: team, requested: cpu=32`)
		w.is(3600, waiting, "exceeded quota: team, requested: cpu=32")
	})
	t.Run("an admission rule refuses them", func(t *testing.T) {
		w := replacing(t)
		w.refuse(1, `admission webhook "policy" denied the request: no latest tags`)
		w.fails(10, permanent, outcome.PodRefused, user, "no latest tags")
	})
	t.Run("their service account is yet to appear", func(t *testing.T) {
		w := replacing(t)
		w.refuse(1, `pods "x" is forbidden: error looking up service account flyte/default`)
		w.is(10, queued)
		w.fails(61, permanent, outcome.PodRefused, user, "service account")
	})
}

func TestBelowTheQuorumFromTheStart(t *testing.T) {
	for timeout, ends := range map[string]bool{"20m": true, "0": false} {
		t.Run(timeout, func(t *testing.T) {
			w := fixedPair(t, fixtures.Options("quorum-timeout="+timeout)).acknowledge()
			w.create("worker-0", 1).Running(2)
			w.create("worker-1", 1).Unschedulable(noCPU + " preemption: not helpful")
			require.Equal(t, "1 of 2 workers running; worker-1: 0/3 nodes are available: 3 Insufficient cpu", w.is(1200, initializing).Message)
			w.memory = attempt.Memory{} // the timer runs from the pods' own times
			if ends {
				w.fails(1201, retryable, outcome.QuorumLost, system, "1 of 2", "Insufficient cpu")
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
	w.fails(86400, retryable, outcome.PodPendingTimeout, user, "worker-0", "Insufficient cpu")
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
		w.fails(190, retryable, outcome.ImagePullFailed, user, "worker-1", "node-a", "registry.example.com/train:1")
	})
	t.Run("the quorum does not", func(t *testing.T) {
		stuck(t, "ErrImagePull", "worker-3").is(3600, running, "3 of 4 workers running; worker-3: cannot pull image")
	})
	t.Run("the store's image", func(t *testing.T) {
		w := replacing(t).acknowledge()
		w.create("master-0", 1).Waiting("ErrImagePull")
		w.fails(190, retryable, outcome.ImagePullFailed, user, "rendezvous store")
	})
	t.Run("an init container's image", func(t *testing.T) {
		w := fixedPair(t).acknowledge()
		w.create("worker-0", 1).Running(2)
		w.create("worker-1", 1).Waiting("PodInitializing").Status.InitContainerStatuses = []corev1.ContainerStatus{
			{Name: "fetch", Image: "fetcher:2", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}}},
		}
		w.fails(190, retryable, outcome.ImagePullFailed, user, "fetcher:2")
	})
	t.Run("a malformed image name", func(t *testing.T) {
		stuck(t, "InvalidImageName", "worker-0", "worker-1", "worker-2").fails(3, permanent, outcome.ImagePullFailed, user)
	})
	t.Run("a missing secret", func(t *testing.T) {
		stuck(t, "CreateContainerConfigError", "worker-0", "worker-1", "worker-2").fails(3, permanent, outcome.ContainerStartFailed, user)
	})
}

func TestPodsOfAnEarlierJobAreIgnored(t *testing.T) {
	w := fixedPair(t).acknowledge()
	w.create("worker-0", 0).Exited(1, 1).OwnerReferences[0].UID = "earlier"
	w.create("worker-1", 0).Running(1).OwnerReferences[0].UID = "earlier"
	w.is(3, queued, "create the pods")
}

func TestRefusedReplacements(t *testing.T) {
	lose := func(t *testing.T, names ...string) *world {
		w := replacing(t).training()
		for _, name := range names {
			w.evict(name, 10)
			delete(w.pods, name)
		}
		return w
	}
	t.Run("by a quota", func(t *testing.T) {
		w := lose(t, "worker-0")
		w.refuse(11, `pods "x" is forbidden: exceeded quota: team, requested: cpu=32`)
		w.is(12, running, "3 of 4 workers running", "exceeded quota: team, requested: cpu=32")
	})
	t.Run("by an event from before the pods", func(t *testing.T) {
		w := lose(t, "worker-0", "worker-1", "worker-2")
		w.refuse(0, `pods "x" is forbidden: error looking up service account flyte/default`)
		require.Equal(t, "1 of 2 workers running", w.is(120, running).Message)
	})
	t.Run("by a rule that is new", func(t *testing.T) {
		w := lose(t, "worker-0", "worker-1", "worker-2")
		w.refuse(11, `admission webhook "policy" denied the request`)
		w.is(120, running, "denied the request")
		w.fails(1210, retryable, outcome.QuorumLost, system, "denied the request")
	})
}

func TestTheOperatorsMissingRightIsNotTheUsers(t *testing.T) {
	w := fixedPair(t).acknowledge()
	w.refuse(1, `pods is forbidden: User "system:serviceaccount:kubeflow:training-operator" cannot create resource "pods" in API group ""`)
	w.is(6, queued, "cannot create resource")
	w.fails(61, retryable, outcome.OperatorUnresponsive, system, "cannot create resource")
}

func TestALauncherThatGivesUpBelowTheQuorum(t *testing.T) {
	horovod := func(t *testing.T) *world {
		return newWorld(t, "horovod", fixtures.Options("min-workers=2"), fixtures.Command([]string{"horovodrun"}, []string{"python", "train.py"}))
	}
	for name, c := range map[string]struct {
		task           func(*testing.T) *world
		who, exception string
	}{
		"torch":      {torchrun, "worker-0", fixtures.TooFew},
		"horovodrun": {horovod, "launcher", "RuntimeError: Horovod detected that one or more processes exited with non-zero status"},
	} {
		t.Run(name, func(t *testing.T) {
			w := c.task(t).training()
			for _, name := range []string{"worker-1", "worker-2"} {
				w.evict(name, 10)
				w.create(name, 20).Unschedulable(noCPU)
			}
			w.is(21, running)
			w.crash(c.who, 912, c.exception)
			w.fails(913, retryable, outcome.QuorumLost, system, "of 2 workers running", "Insufficient cpu")
		})
	}
}

func TestQuorumTimeoutCountsFromTheLastLossThoughOnlyAnEarlierPodIsLeft(t *testing.T) {
	w := coordinated(t, flytekitTask).ranksRun()
	w.leavesItsMachine("worker-1", 10)
	w.is(11, running)
	w.evict("worker-0", 600)
	w.evict("worker-2", 600)
	w.evict("master-0", 600)
	w.is(601, running)
	w.departures, w.memory.BelowQuorumSince = nil, 0
	for _, name := range []string{"worker-0", "worker-2", "master-0"} {
		delete(w.pods, name)
	}
	w.is(700, running)
	w.is(1790, running)
	w.fails(1810, retryable, outcome.QuorumLost, system)
}
