package cli

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

// jobStore is a cluster or a dump.
type jobStore interface {
	// find returns an error where a name matches nothing.
	find(context.Context, query) (selection, error)
	observe(context.Context, *attempt.Job) (*source, error)
	now() time.Time
}

// source is a job as explain can see it, which is without its result files and without the plugin's memory.
type source struct {
	observation attempt.Observation
	// gather adds the logs and the refusal that a verdict asks for, as far as they can be had.
	gather func(context.Context, *attempt.Evidence, attempt.Needs) error
	notes  []string
}

func explainJob(ctx context.Context, store jobStore, object metav1.Object) (*explanation, error) {
	job, err := attempt.NewJob(object)
	if err != nil {
		return nil, err
	}
	source, err := store.observe(ctx, job)
	if err != nil {
		return nil, err
	}
	if endedUnderStock(job) {
		source.observation.Now = pastAllWaits(source.observation)
	}
	return explain(ctx, source)
}
