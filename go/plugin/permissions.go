package plugin

import (
	"context"
	"fmt"
	"strings"

	propellerconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/config"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plan"
)

// permission is one rule of config/rbac.yaml.
type permission struct {
	group, resource string
	verbs           []string
}

func permissions(job plan.Shape) []permission {
	manage := []string{"get", "list", "watch", "create", "patch", "delete"}
	group, jobs := kubeflowv1.SchemeGroupVersion.Group, strings.ToLower(string(job))+"s"
	return []permission{
		{"", "pods", manage},
		{"", "pods/log", []string{"get"}},
		{"", "events", []string{"list"}},
		{group, jobs, manage},
		{group, jobs + "/status", []string{"update"}},
	}
}

// checkPermissions names what is missing at start-up. Later, it would show only as tasks that never end.
func (c *cluster) checkPermissions(ctx context.Context, job plan.Shape) error {
	namespace := propellerconfig.GetConfig().LimitNamespace
	if namespace == "all" {
		namespace = ""
	}
	var missing []string
	for _, needed := range permissions(job) {
		resource, subresource, _ := strings.Cut(needed.resource, "/")
		for _, verb := range needed.verbs {
			review, err := c.clientset.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
				Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
					Namespace: namespace, Verb: verb, Group: needed.group, Resource: resource, Subresource: subresource,
				}},
			}, metav1.CreateOptions{})
			if err != nil {
				return fmt.Errorf("checking permissions: %w", err)
			}
			if !review.Status.Allowed {
				missing = append(missing, verb+" "+needed.resource)
			}
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("propeller's service account may not %s; config/rbac.yaml grants what is needed", strings.Join(missing, ", "))
	}
	return nil
}
