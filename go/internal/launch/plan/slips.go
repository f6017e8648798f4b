package plan

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/lenient"
)

// maxKey is the longest that Kubernetes allows an annotation's.
const maxKey = 317

var (
	likelyPrefixes = []string{"flyte-elastic", "flyte-elastic.io", "flyte-elastic.org", "flyte.org/elastic", "elastic.flyte.org", "elastic"}
	// everydayNames mean something to other tools too, where they have no prefix.
	everydayNames = []string{optQueue, optBackend, optRuntime, optPriorityClass, optRetryPolicy, optMinWorkers}
)

// optionMeantBy returns the option that a key would set if it were spelt right, or "".
func optionMeantBy(key string) string {
	key = strings.ToLower(strings.TrimSpace(key))
	if bare := strings.ReplaceAll(key, "_", "-"); parsers[bare] != nil && !slices.Contains(everydayNames, bare) {
		return bare
	}
	for i, r := range key[:min(len(key), maxKey)] {
		if !strings.ContainsRune(`/\.:_- `, r) || lenient.LikelyMeant(key[:i], likelyPrefixes) == "" {
			continue
		}
		if name := lenient.LikelyMeant(key[i+1:], OptionNames()); name != "" {
			return name
		}
	}
	return ""
}

// noteSlip only warns, since the key may be another tool's.
func (f *findings) noteSlip(path *field.Path, key string) {
	if name := optionMeantBy(key); name != "" {
		f.warn("%s is not an option and is ignored; did you mean %s%s?", path.Key(key), OptionPrefix, name)
	}
}

func (f *findings) noteOptionsInLabels(labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if name := optionMeantBy(key); name != "" {
			f.warn("the label %s sets no option; did you mean the annotation %s%s?", key, OptionPrefix, name)
		}
	}
}
