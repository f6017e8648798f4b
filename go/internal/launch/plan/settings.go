package plan

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/lenient"
)

// OptionPrefix starts the name of an option in annotations and in a template's config map.
const OptionPrefix = "flyte-elastic/"

// Sources are the places that set options. Later fields win.
type Sources struct {
	// Cluster is plugins.elastic.defaults. Its names have no prefix.
	Cluster map[string]string
	// Config is the template's config map.
	Config map[string]string
	// PodTemplate, Task and Execution are annotations.
	PodTemplate, Task, Execution map[string]string
}

// setting is one source's value for one option.
type setting struct {
	name, value string
	path        *field.Path
	// byTask is false for the cluster and the execution, which speak to many tasks at once.
	byTask bool
}

// CheckDefaults returns what is wrong with plugins.elastic.defaults, or nil.
func CheckDefaults(defaults map[string]string) error {
	var found findings
	found.readSettings(Sources{Cluster: defaults})
	return found.problems.ToAggregate()
}

// readSettings returns the well-formed settings, weakest first.
func (f *findings) readSettings(sources Sources) []setting {
	return slices.Concat(
		f.readSource(field.NewPath("plugins", "elastic", "defaults"), "", sources.Cluster, false),
		f.readSource(field.NewPath("config"), OptionPrefix, sources.Config, true),
		f.readSource(field.NewPath("podTemplate", "annotations"), OptionPrefix, sources.PodTemplate, true),
		f.readSource(field.NewPath("metadata", "annotations"), OptionPrefix, sources.Task, true),
		f.readSource(field.NewPath("execution", "annotations"), OptionPrefix, sources.Execution, false),
	)
}

func (f *findings) readSource(path *field.Path, prefix string, values map[string]string, byTask bool) []setting {
	var settings []setting
	for _, key := range slices.Sorted(maps.Keys(values)) {
		name, isOption := strings.CutPrefix(strings.ToLower(strings.TrimSpace(key)), prefix)
		if !isOption {
			f.noteSlip(path, key)
			continue
		}
		s := setting{name: name, value: strings.TrimSpace(values[key]), path: path.Key(key), byTask: byTask}
		if f.check(s) {
			settings = append(settings, s)
		}
	}
	return settings
}

func (f *findings) check(s setting) bool {
	parse, known := parsers[s.name]
	if !known {
		if meant := lenient.LikelyMeant(s.name, OptionNames()); meant != "" {
			f.reject(s.path, s.value, "unknown option; did you mean %s?", meant)
		} else {
			f.reject(s.path, s.value, "unknown option; the options are %s", strings.Join(OptionNames(), ", "))
		}
		return false
	}
	if err := parse(new(defaultOptions()), s.value); err != nil {
		f.reject(s.path, s.value, "%s", err)
		return false
	}
	return true
}

func apply(settings []setting) options {
	o := defaultOptions()
	for _, s := range settings {
		_ = parsers[s.name](&o, s.value) // readSettings kept only what parses
	}
	return o
}

// blame picks the setting to give up when the named options do not fit: one that the task did not ask for, if any.
// It returns -1 if none of them is set.
func blame(settings []setting, names []string) int {
	culprit := -1
	for _, name := range names {
		for i, s := range slices.Backward(settings) {
			if s.name != name {
				continue
			}
			if !s.byTask {
				return i
			}
			if culprit < 0 {
				culprit = i
			}
			break
		}
	}
	return culprit
}
