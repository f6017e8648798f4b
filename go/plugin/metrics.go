package plugin

import (
	"github.com/flyteorg/flyte/flytestdlib/promutils"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/judge"
)

type metrics struct {
	tasks, verdicts, losses *prometheus.CounterVec
	toQuorum, toRecover     prometheus.Histogram
}

func newMetrics(scope promutils.Scope) *metrics {
	// A scope's own histograms end at 10 s, and machines take minutes to come.
	histogram := func(name, help string) prometheus.Histogram {
		h := prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: scope.NewScopedMetricName(name), Help: help, Buckets: prometheus.ExponentialBuckets(0.25, 2, 15),
		})
		prometheus.MustRegister(h)
		return h
	}
	return &metrics{
		tasks:     scope.MustNewCounterVec("tasks_total", "Attempts launched, by the kind of their object.", "shape"),
		verdicts:  scope.MustNewCounterVec("verdicts_total", "Attempts ended, by error code, or Success.", "code"),
		losses:    scope.MustNewCounterVec("worker_losses_total", "Pods lost, by cause.", "cause"),
		toQuorum:  histogram("time_to_quorum_seconds", "Time from an object's creation until a quorum of workers ran."),
		toRecover: histogram("time_to_recover_seconds", "Time from the last step before the loss of a worker to the first after it, or without the runtime until all workers ran again."),
	}
}

func (m *metrics) observe(verdict *judge.Judgment) {
	if verdict.Phase.IsSuccess() {
		m.verdicts.WithLabelValues("Success").Inc()
	} else if verdict.Phase.IsFailure() {
		// A task's own codes count as WorkerFailed, which keeps the label bounded.
		m.verdicts.WithLabelValues(string(outcome.MeaningOf(verdict.Code).Code)).Inc()
	}
	if verdict.Attempt != nil {
		m.observeChange(verdict.Attempt.Change)
	}
}

var lossLabels = map[attempt.LossReason]string{
	attempt.Deleted: "deleted", attempt.Evicted: "evicted", attempt.Preempted: "preempted", attempt.Killed: "exited", attempt.ExitedEarly: "exited",
	attempt.NodeTainted: "node", attempt.NodeRemoved: "node", attempt.NodeSilent: "node", attempt.StoppedByKubelet: "node",
	attempt.BrokenMachine: "node", attempt.FailedToStart: "exited",
}

func (m *metrics) observeChange(change attempt.Change) {
	for _, lost := range change.Lost {
		m.losses.WithLabelValues(lossLabels[lost.Loss]).Inc()
	}
	if unseen := int(change.Losses) - len(change.Lost); unseen > 0 {
		m.losses.WithLabelValues(lossLabels[attempt.Deleted]).Add(float64(unseen))
	}
	if change.Quorum != nil {
		m.toQuorum.Observe(change.Quorum.Seconds())
	}
	for _, generation := range change.Resumed {
		if generation.Cause.IsLoss() && (generation.Resume.IsKnown() || !generation.AwaitsStep) {
			m.toRecover.Observe(generation.TruePause().Seconds())
		}
	}
	if change.Recovery != nil {
		m.toRecover.Observe(change.Recovery.Seconds())
	}
}
