package plan_test

import (
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/structpb"
)

func warningsForKey(t *testing.T, key string) map[string]string {
	values, found := map[string]string{key: "1"}, map[string]string{}
	for place, edit := range map[string]func(testing.TB, *core.TaskTemplate){
		"annotation": func(_ testing.TB, t *core.TaskTemplate) {
			t.Metadata.Metadata = &core.K8SObjectMetadata{Annotations: values}
		},
		"label": func(_ testing.TB, t *core.TaskTemplate) {
			t.Metadata.Metadata = &core.K8SObjectMetadata{Labels: values}
		},
		"config": func(_ testing.TB, t *core.TaskTemplate) { t.Config[key] = "1" },
	} {
		found[place] = strings.Join(task(base, edit).withRuntime().mustPlan(t).Warnings, "\n")
	}
	return found
}

func TestAMistypedPrefixNamesTheOption(t *testing.T) {
	for _, key := range []string{
		"flyte_elastic/spares", "FlyteElastic/spares", "flyte.elastic/spares", "flyte-elastc/spare", "flyte-elastic.spares",
		"flyte-elastic-spares", "flyte-elastic.io/spares", "elastic/spares", "spares",
	} {
		for place, warnings := range warningsForKey(t, key) {
			require.Contains(t, warnings, key, place)
			require.Contains(t, warnings, "flyte-elastic/spares?", place)
		}
	}
	require.Contains(t, warningsForKey(t, "flyte-elastic/spares")["label"], "did you mean the annotation flyte-elastic/spares?")
}

func TestOtherToolsKeysAreLeftAlone(t *testing.T) {
	for _, key := range []string{"queue", "runtime", "example.com/spares", "co.elastic.logs/enabled", "status.flyte-elastic/terms", "flyte.org/queue"} {
		for place, warnings := range warningsForKey(t, key) {
			require.Empty(t, warnings, place)
		}
	}
}

func TestAPodSpecOfTheWrongTypeNamesTheField(t *testing.T) {
	_, err := task(base, func(_ testing.TB, t *core.TaskTemplate) {
		t.GetK8SPod().PodSpec.Fields["nodeSelector"] = structpb.NewStringValue("gpu")
	}).plan(t)
	require.ErrorContains(t, err, "k8sPod.podSpec.nodeSelector: want a map, got text")
	require.NotContains(t, err.Error(), "unmarshal")
}
