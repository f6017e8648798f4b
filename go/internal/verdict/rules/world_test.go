package rules_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/judge"
)

func wantResult(t *testing.T, w *world, second int, want string) {
	t.Helper()
	verdict := w.at(second)
	require.Equal(t, want, result(verdict), verdict.Message)
}

func oneOrTwo(t *testing.T, template string) *world {
	return newWorld(t, template, fixtures.Custom("elasticConfig: {minReplicas: 1, maxReplicas: 2, maxRestarts: 1}"))
}

const (
	waiting      = pluginscore.PhaseWaitingForResources
	queued       = pluginscore.PhaseQueued
	initializing = pluginscore.PhaseInitializing
	running      = pluginscore.PhaseRunning
	success      = pluginscore.PhaseSuccess
	retryable    = pluginscore.PhaseRetryableFailure
	permanent    = pluginscore.PhasePermanentFailure

	user   = core.ExecutionError_USER
	system = core.ExecutionError_SYSTEM
)

var limits = attempt.Limits{Operator: time.Minute, ImagePull: 3 * time.Minute, CreateContainer: 3 * time.Minute}

// world is one attempt: what the cluster and the blob store hold, and what earlier rounds remember.
type world struct {
	t          require.TestingT
	object     client.Object
	pods       map[string]fixtures.Pod
	departures []attempt.Departure
	files      attempt.Files
	logs       map[string]string
	checkpoint attempt.Checkpoint
	refusal    attempt.Refusal
	report     report.Report
	declares   bool
	limits     attempt.Limits
	memory     attempt.Memory
}

// The tasks that most cases use.
func fixedPair(t *testing.T, edits ...fixtures.Edit) *world {
	return newWorld(t, "elastic-2-defaults", edits...)
}

func replacing(t *testing.T, options ...string) *world {
	return newWorld(t, "elastic-2-to-4-gpu", fixtures.Options(options...))
}

func torchrun(t *testing.T) *world {
	return newWorld(t, "torchrun-container", fixtures.Custom("elasticConfig: {minReplicas: 2, maxReplicas: 3, maxRestarts: 3}"))
}

func noOutputs(_ testing.TB, template *core.TaskTemplate) { template.Interface.Outputs = nil }

func newWorld(t *testing.T, name string, edits ...fixtures.Edit) *world {
	t.Helper()
	template := fixtures.Template(t, name, edits...)
	return &world{
		t: t, object: fixtures.Object(t, template), pods: map[string]fixtures.Pod{}, logs: map[string]string{}, limits: limits,
		declares: len(template.GetInterface().GetOutputs().GetVariables()) > 0,
	}
}

// create adds a pod, in place of any other of that name.
func (w *world) create(name string, second int) fixtures.Pod {
	w.pods[name] = fixtures.NewPod(w.object, name, second)
	return w.pods[name]
}

func (w *world) names() []string { return fixtures.PodNames(w.object) }

// training starts every pod at second 2, and runs a round at second 5.
func (w *world) training() *world {
	for _, name := range w.names() {
		w.create(name, 1).Running(2)
	}
	if _, single := w.object.(*corev1.Pod); !single {
		w.acknowledge().condition(kubeflowv1.JobRunning, 2, "")
	}
	require.Equal(w.t, running, w.at(5).Phase)
	return w
}

// trainingWithOnePending leaves worker-3 unscheduled.
func (w *world) trainingWithOnePending() *world {
	for _, name := range w.names() {
		if pod := w.create(name, 1); name == "worker-3" {
			pod.Unschedulable(noCPU)
		} else {
			pod.Running(2)
		}
	}
	require.Equal(w.t, running, w.acknowledge().at(5).Phase)
	return w
}

// workers names the pods that exist and run the task's code.
func (w *world) workers() []string {
	job := w.observation(0).Job
	return slices.DeleteFunc(w.names(), func(name string) bool {
		_, exists := w.pods[name]
		return !exists || name == "master-0" && !job.Layout.HasLeader()
	})
}

// replace evicts a worker, and starts its replacement 11 s later.
func (w *world) replace(name string, second int) {
	w.evict(name, second)
	w.is(second+1, running)
	w.create(name, second+10).Running(second + 11)
	w.is(second+12, running)
}

// storeReports has the store say that all ranks but the first have finished.
func (w *world) storeReports(rankZero string) {
	w.logs[w.pods["master-0"].Name] = fmt.Sprintf(`{"lastWorld": 1, "round": 0, "rankZero": %q, "formed": %q}`+"\n",
		w.pods[rankZero].Name, fixtures.At(4).Format(time.RFC3339))
}

func (w *world) acknowledge() *world {
	status, _ := fixtures.Status(w.object)
	status.StartTime = new(fixtures.At(1))
	return w.condition(kubeflowv1.JobCreated, 1, "")
}

func (w *world) condition(kind kubeflowv1.JobConditionType, second int, message string) *world {
	fixtures.SetCondition(w.object, kind, corev1.ConditionTrue, second, message)
	if status, _ := fixtures.Status(w.object); kind == kubeflowv1.JobFailed || kind == kubeflowv1.JobSucceeded {
		status.CompletionTime = new(fixtures.At(second))
	}
	return w
}

// depart notes the start of a pod's deletion, as the informer would.
func (w *world) depart(name string, second int) fixtures.Pod {
	w.departures = append(w.departures, attempt.Departure{Pod: w.pods[name].DeepCopy(), At: fixtures.At(second).Time})
	return w.pods[name].Deleted(second)
}

func (w *world) evict(name string, second int) fixtures.Pod {
	w.pods[name].Condition(corev1.DisruptionTarget, corev1.ConditionTrue, "EvictionByEvictionAPI", "", second)
	return w.depart(name, second)
}

func (w *world) suspend(second int) {
	_, policy := fixtures.Status(w.object)
	policy.Suspend = new(true)
	w.condition(kubeflowv1.JobSuspended, second, "")
	for name := range w.pods {
		w.depart(name, second)
	}
}

func (w *world) resume(second int) {
	status, policy := fixtures.Status(w.object)
	policy.Suspend, status.StartTime = new(false), new(fixtures.At(second))
	fixtures.SetCondition(w.object, kubeflowv1.JobSuspended, corev1.ConditionFalse, second, "")
}

// raise does what flytekit does with an exception: it writes an error file, and exits 0.
func (w *world) raise(name string, second int, exception string) *core.ContainerError {
	file := fixtures.ErrorFile(w.pods[name].Name, second, exception)
	w.files.Errors = append(w.files.Errors, file)
	w.pods[name].Exited(0, second)
	return file
}

// crash does what torchrun does with one.
func (w *world) crash(name string, second int, exception string) {
	w.logs[w.pods[name].Exited(1, second).Name] = fixtures.Traceback(exception)
}

func (w *world) finish(second int, names ...string) {
	for _, name := range names {
		w.pods[name].Exited(0, second)
	}
}

func (w *world) observation(second int) attempt.Observation {
	o := attempt.Observation{Departures: w.departures, DeclaresOutputs: w.declares, Limits: w.limits, Now: fixtures.At(second).Time}
	for _, pod := range w.pods {
		o.Pods = append(o.Pods, pod.Pod)
	}
	slices.SortFunc(o.Pods, attempt.ComparePods)
	object := w.object
	if pod, single := w.pods["pod"]; single {
		object = pod.Pod
	}
	var err error
	o.Job, err = attempt.NewJob(object)
	require.NoError(w.t, err)
	return o
}

// at runs a round, and keeps its memory.
func (w *world) at(second int) *judge.Judgment {
	verdict := round(w.t, w.memory, w.observation(second), attempt.Evidence{Files: &w.files, Checkpoint: &w.checkpoint, Refusal: &w.refusal, Report: &w.report}, w.logs)
	w.memory = verdict.Attempt.Memory
	return verdict
}

// round hands over each kind of evidence only when asked. Logs are by the pod's name.
func round(t require.TestingT, memory attempt.Memory, o attempt.Observation, all attempt.Evidence, logs map[string]string) *judge.Judgment {
	verdict, err := judge.Round(memory, o, func(evidence *attempt.Evidence, needs attempt.Needs) error {
		if needs.Files {
			require.Nil(t, evidence.Files, "asked for twice")
			evidence.Files = all.Files
		}
		if needs.Checkpoint {
			evidence.Checkpoint = all.Checkpoint
		}
		if needs.Report != nil {
			evidence.Report = all.Report
		}
		if needs.Refusal {
			evidence.Refusal = all.Refusal
		}
		if len(needs.Logs) > 0 {
			require.Nil(t, evidence.Logs, "asked for twice")
			evidence.Logs = map[attempt.ID]string{}
		}
		for _, request := range needs.Logs {
			if log, exists := logs[request.Pod]; exists {
				evidence.Logs[request.Member] = log
			}
		}
		return nil
	})
	require.NoError(t, err)
	return verdict
}

// refuse has the API server refuse the operator's pods.
func (w *world) refuse(second int, answer string) {
	w.refusal = attempt.Refusal{Answer: answer, At: fixtures.At(second).Time}
}

// is checks a phase that has no error, and texts that its reason holds.
func (w *world) is(second int, phase pluginscore.Phase, texts ...string) *judge.Judgment {
	helper(w.t)()
	verdict := w.at(second)
	require.Equal(w.t, phase.String(), verdict.Phase.String(), verdict.Message)
	for _, text := range texts {
		require.Contains(w.t, verdict.Message, text)
	}
	return verdict
}

// fails checks a failure, and texts that its first line holds.
func (w *world) fails(second int, phase pluginscore.Phase, code outcome.Code, kind core.ExecutionError_ErrorKind, texts ...string) *judge.Judgment {
	helper(w.t)()
	verdict := w.at(second)
	require.Equal(w.t, fmt.Sprint(phase, " ", code, " ", kind), fmt.Sprint(verdict.Phase, " ", verdict.Code, " ", verdict.Kind), verdict.Message)
	headline, _, _ := strings.Cut(verdict.Message, "\n")
	for _, text := range texts {
		require.Contains(w.t, headline, text)
	}
	return verdict
}

func helper(t require.TestingT) func() {
	if t, ok := t.(interface{ Helper() }); ok {
		return t.Helper
	}
	return func() {}
}
