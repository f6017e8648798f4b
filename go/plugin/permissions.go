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
	// without says what is lost if the rule is missing. It is empty for a rule that tasks cannot run without.
	without string
}

func permissions(job plan.Shape) []permission {
	manage := []string{"get", "list", "watch", "create", "patch", "delete"}
	group, jobs := kubeflowv1.SchemeGroupVersion.Group, strings.ToLower(string(job))+"s"
	return []permission{
		{resource: "pods", verbs: manage},
		{resource: "pods/log", verbs: []string{"get"}, without: "a crash is explained only by the last lines of its log"},
		{resource: "events", verbs: []string{"list"}, without: "a task does not say why the operator cannot create its pods"},
		{group: group, resource: jobs, verbs: manage},
		{group: group, resource: jobs + "/status", verbs: []string{"update"}},
	}
}

// checkPermissions names what is missing at start-up. Later, it would show only as tasks that never end.
func (c *cluster) checkPermissions(ctx context.Context, job plan.Shape) (warnings []string, err error) {
	var missing []string
	for _, needed := range permissions(job) {
		for _, verb := range needed.verbs {
			allowed, err := c.allows(ctx, verb, needed)
			switch {
			case err != nil:
				return nil, fmt.Errorf("checking permissions: %w", err)
			case allowed:
			case needed.without != "":
				warnings = append(warnings, fmt.Sprintf("Propeller's service account may not %s %s, so %s", verb, needed.resource, needed.without))
			default:
				missing = append(missing, verb+" "+needed.resource)
			}
		}
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("propeller's service account may not %s; config/rbac.yaml grants what is needed", strings.Join(missing, ", "))
	}
	return warnings, nil
}

func (c *cluster) allows(ctx context.Context, verb string, on permission) (bool, error) {
	namespace := propellerconfig.GetConfig().LimitNamespace
	if namespace == "all" {
		namespace = ""
	}
	resource, subresource, _ := strings.Cut(on.resource, "/")
	review, err := c.clientset.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: verb, Group: on.group, Resource: resource, Subresource: subresource,
		}},
	}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}
