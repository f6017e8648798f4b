package plugin

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/build"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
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

// createSecret follows the job, which is to own it. It goes by the job as it is, which an earlier round may have created.
func (r *round) createSecret(ctx context.Context, draft *build.Draft, shape plan.Shape) error {
	if draft.Runtime == nil || shape == plan.ShapePod {
		return nil
	}
	secret := render.Secret(r.key, rand.Text())
	job, err := r.cluster.get(ctx, shape, r.key)
	if written, _ := json.Marshal(job); err != nil || !bytes.Contains(written, []byte(strconv.Quote(secret.Name))) {
		return err
	}
	kind, err := r.cluster.live.GroupVersionKindFor(job)
	secret.OwnerReferences = []metav1.OwnerReference{{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: job.GetName(), UID: job.GetUID()}}
	return unavailable(apiServer, errors.Join(err, client.IgnoreAlreadyExists(r.cluster.live.Create(ctx, secret))))
}
