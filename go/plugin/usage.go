package plugin

import (
	"cmp"
	"sync"
	"time"

	"github.com/flyteorg/flyte/flytestdlib/promutils"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/story"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/judge"
)

// maxTenants bounds the pairs of a project and a domain that have series of their own.
const maxTenants = 500

type tenant struct{ project, domain string }

var otherTenants = tenant{"other", "other"}

// usageMetrics say what faults cost each project.
type usageMetrics struct {
	seconds, redone, restarts, resumes, spareSeconds, nodesAvoided *prometheus.CounterVec

	mutex   sync.Mutex
	tenants sets.Set[tenant]
}

func newUsageMetrics(scope promutils.Scope) *usageMetrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return scope.MustNewCounterVec(name, help, append([]string{"project", "domain"}, labels...)...)
	}
	return &usageMetrics{
		seconds:      counter("run_seconds_total", "Time of jobs with a coordinator, by what it went to.", "spent"),
		redone:       counter("redone_seconds_total", "The part of their training whose steps were lost."),
		restarts:     counter("restarts_total", "Restarts of a job's ranks, by their cause.", "cause"),
		resumes:      counter("resumes_total", "The same restarts, by what training went on from.", "source"),
		spareSeconds: counter("idle_spare_seconds_total", "Time for which workers stood by."),
		nodesAvoided: counter("nodes_avoided_total", "Nodes that a job was made to keep off."),
		tenants:      sets.New[tenant](),
	}
}

func (m *usageMetrics) bounded(t tenant) tenant {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if !m.tenants.Has(t) && len(m.tenants) >= maxTenants {
		t = otherTenants
	}
	if !m.tenants.Has(t) {
		m.tenants.Insert(t)
		m.beginAtZero(t)
	}
	return t
}

// beginAtZero is for Prometheus, whose increase misses the first value of a series.
func (m *usageMetrics) beginAtZero(t tenant) {
	for spent := range bySpending(story.Times{}) {
		m.seconds.WithLabelValues(t.project, t.domain, spent)
	}
	for cause := range knownCauses.Clone().Insert(unknownLabel) {
		m.restarts.WithLabelValues(t.project, t.domain, string(cause))
	}
	for source := range knownSources.Clone().Insert(unknownLabel) {
		m.resumes.WithLabelValues(t.project, t.domain, string(source))
	}
	m.redone.WithLabelValues(t.project, t.domain)
	m.spareSeconds.WithLabelValues(t.project, t.domain)
	m.nodesAvoided.WithLabelValues(t.project, t.domain)
}

func bySpending(times story.Times) map[string]time.Duration {
	return map[string]time.Duration{"starting": times.Starting, "training": times.Training, "paused": times.Paused}
}

func (r *round) tenant() tenant {
	id := r.task.TaskExecutionMetadata().GetTaskExecutionID().GetID()
	execution := id.GetNodeExecutionId().GetExecutionId()
	return r.usage.bounded(tenant{execution.GetProject(), execution.GetDomain()})
}

// tally is what has been counted of one attempt.
type tally struct {
	// story is the latest, and nil until there is one.
	story   *story.Story
	counted story.Times
	// isTraining and spares are as of the last round that has judged.
	isTraining bool
	spares     int
	at         time.Time
	avoided    sets.Set[string]
}

// catchUp returns what is to be added to the counters. Those cannot fall, so its Training includes what was Redone. A save
// turns out only later to be part of a pause, and Training then stands still for as long.
func (t *tally) catchUp(now time.Time) (more story.Times, idle time.Duration) {
	times := t.story.Times()
	beyond := func(counted *time.Duration, total time.Duration) time.Duration {
		more := max(total-*counted, 0)
		*counted += more
		return more
	}
	idle, t.at = time.Duration(t.spares)*now.Sub(cmp.Or(t.at, now)), now
	return story.Times{
		Starting: beyond(&t.counted.Starting, times.Starting), Training: beyond(&t.counted.Training, times.Training+times.Redone),
		Redone: beyond(&t.counted.Redone, times.Redone), Paused: beyond(&t.counted.Paused, times.Paused),
	}, idle
}

// countTime also counts in a quiet round. What an earlier propeller has seen of a run is left to that one's counters.
func (r *round) countTime(verdict *judge.Judgment) {
	var (
		more story.Times
		idle time.Duration
	)
	now, a, who := r.clock.Now(), verdict.Attempt, r.tenant()
	r.watch.with(r.key, func(f *jobPods) {
		t := &f.task.tally
		isFirst := t.story == nil
		if a != nil {
			t.story = cmp.Or(a.Story(), t.story)
		} else if t.story != nil && t.isTraining {
			t.story.Until = now
		}
		if t.story == nil {
			return
		}
		if more, idle = t.catchUp(now); isFirst && r.saved.Memory.Totals.FromMilli != 0 {
			more = story.Times{}
		}
		if a != nil {
			t.isTraining, t.spares = a.Report != nil && a.Report.Training && a.Ending == nil && !verdict.Phase.IsTerminal(), 0
			if t.isTraining {
				t.spares = a.Report.Standby
			}
		}
	})
	if more == (story.Times{}) && idle == 0 {
		return
	}
	for spent, took := range bySpending(more) {
		r.usage.seconds.WithLabelValues(who.project, who.domain, spent).Add(took.Seconds())
	}
	r.usage.redone.WithLabelValues(who.project, who.domain).Add(more.Redone.Seconds())
	r.usage.spareSeconds.WithLabelValues(who.project, who.domain).Add(idle.Seconds())
}

// A pod's report could name anything, so only these become labels.
var (
	knownCauses = sets.New(report.Notified, report.Vanished, report.FellSilent, report.Joined, report.Raised, report.Hung, report.Straggled,
		report.Stuck, report.Disconnected, report.Broken, report.Unrestored, report.Resized)
	knownSources = sets.New(report.FromMemory, report.FromBlobStore, report.FromOwnCheckpoint, report.FromZero)
)

const unknownLabel = "unknown"

func label[Name ~string](name Name, known sets.Set[Name]) string {
	if known.Has(name) {
		return string(name)
	}
	return unknownLabel
}

func (r *round) countRestarts(verdict *judge.Judgment) {
	if verdict.Attempt == nil {
		return
	}
	for _, g := range verdict.Attempt.Change.Resumed {
		if who := r.tenant(); g.Cause.Reason != "" {
			r.usage.restarts.WithLabelValues(who.project, who.domain, label(g.Cause.Reason, knownCauses)).Inc()
			r.usage.resumes.WithLabelValues(who.project, who.domain, label(g.Resume.From, knownSources)).Inc()
		}
	}
}

// countAvoided counts each once, though a stale cache may ask for it again.
func (r *round) countAvoided(nodes []string) {
	var count int
	r.watch.with(r.key, func(f *jobPods) {
		before := f.task.tally.avoided
		f.task.tally.avoided = before.Union(sets.New(nodes...))
		count = len(f.task.tally.avoided) - len(before)
	})
	who := r.tenant()
	r.usage.nodesAvoided.WithLabelValues(who.project, who.domain).Add(float64(count))
}
