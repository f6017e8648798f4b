package plugin

import (
	"context"
	"crypto/rand"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/build"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/render"
)

// chooseToken puts it into the pods' specs where it could not go into a Secret. A right, a quota or an admission rule
// may forbid that, and the job's pods could then never start.
func (r *round) chooseToken(ctx context.Context, draft *build.Draft) error {
	if !draft.Terms.Coordinator {
		return nil
	}
	switch err := r.cluster.live.Create(ctx, render.Secret(r.key, rand.Text()), client.DryRunAll); {
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		draft.PublishToken(rand.Text(), err)
	case client.IgnoreNotFound(client.IgnoreAlreadyExists(err)) != nil:
		return unavailable(apiServer, err)
	}
	return nil
}

// createSecret follows the job, which is to own it. A pod that is quicker waits for it.
func (r *round) createSecret(ctx context.Context, draft *build.Draft) error {
	if !draft.Terms.Coordinator || draft.PublicToken != "" {
		return nil
	}
	job, err := r.cluster.get(ctx, draft.Shape, r.key)
	if err != nil || job == nil { // one that has been deleted already is found to be so in the next round
		return err
	}
	kind, err := r.cluster.live.GroupVersionKindFor(job)
	secret := render.Secret(r.key, rand.Text())
	secret.OwnerReferences = []metav1.OwnerReference{{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: job.GetName(), UID: job.GetUID()}}
	return unavailable(apiServer, errors.Join(err, client.IgnoreAlreadyExists(r.cluster.live.Create(ctx, secret))))
}
