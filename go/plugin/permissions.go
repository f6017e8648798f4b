package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	propellerconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/config"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/ownpods"
	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/plan"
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
		{resource: "events", verbs: []string{"list"}, without: "a task does not say why its pods cannot be created"},
		{group: group, resource: jobs, verbs: manage},
		{group: group, resource: jobs + "/status", verbs: []string{"update"}},
	}
}

// toOwnPods are the rights that a job without an operator needs.
var toOwnPods = []permission{
	{resource: "podtemplates", verbs: []string{"get", "list", "watch", "create", "patch", "delete"}},
	{resource: "services", verbs: []string{"create"}},
	{resource: "events", verbs: []string{"create", "patch"}, without: "no event tells of a refused pod or an avoided node"},
	toOwnPodGroups,
}

var toKeepTokens = permission{resource: "secrets", verbs: []string{"create"}, without: "tasks with several pods have no snapshots"}

var toOwnPodGroups = permission{
	group: ownpods.PodGroupKind.Group, resource: "podgroups", verbs: []string{"create", "delete"}, without: "the option queue needs the operator",
}

// checkPermissions names what is missing at start-up. Later, it would show only as tasks that never end. A propeller
// that may not create pods by itself still runs all other tasks.
func (p *plugin) checkPermissions(ctx context.Context) error {
	wanted := permissions(p.shapes[0])
	if p.config.Runtime.Image != "" && p.shapes[0] == plan.ShapePyTorchJob {
		wanted = append(wanted, toKeepTokens)
	}
	lacking, err := p.cluster.lacks(ctx, wanted)
	if len(lacking.needed) > 0 {
		return errors.New(lacking.sentence())
	}
	lacking.warn(ctx)
	if err != nil || !slices.Contains(p.shapes, plan.ShapeOwnPods) {
		return err
	}
	lacking, err = p.cluster.lacks(ctx, toOwnPods)
	if len(lacking.needed) > 0 {
		p.cannotOwnPods = lacking.sentence()
		p.shapes = slices.DeleteFunc(slices.Clone(p.shapes), func(shape plan.Shape) bool { return shape == plan.ShapeOwnPods })
		lacking.warnings = []string{"Tasks with more than one pod need the training operator, since " + p.cannotOwnPods}
	}
	lacking.warn(ctx)
	return err
}

// missingRights has the needed ones by name, and a warning for each of the others.
type missingRights struct{ needed, warnings []string }

func (m missingRights) sentence() string {
	return "propeller's service account may not " + strings.Join(m.needed, ", ") + "; config/rbac.yaml grants what is needed"
}

func (m missingRights) warn(ctx context.Context) {
	for _, warning := range m.warnings {
		logger.Warn(ctx, warning)
	}
}

func (c *cluster) lacks(ctx context.Context, wanted []permission) (missing missingRights, _ error) {
	for _, right := range wanted {
		for _, verb := range right.verbs {
			allowed, err := c.allows(ctx, verb, right)
			switch {
			case err != nil:
				return missingRights{}, fmt.Errorf("checking permissions: %w", err)
			case allowed:
			case right.without != "":
				missing.warnings = append(missing.warnings, fmt.Sprintf("Propeller's service account may not %s %s, so %s", verb, right.resource, right.without))
			default:
				missing.needed = append(missing.needed, verb+" "+right.resource)
			}
		}
	}
	return missing, nil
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
