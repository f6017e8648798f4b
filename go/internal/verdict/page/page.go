// Package page writes explanations as one HTML page that needs nothing else, and runs no script.
package page

import (
	_ "embed"
	"html/template"
	"io"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/story"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/narrate"
)

// Job is one section of the page.
type Job struct {
	Title, Verdict, Message, Next, Summary string
	Notes                                  []string
	Pods                                   []narrate.Pod
	Generations                            []narrate.Generation
	// Story is nil for a job that has none.
	Story *story.Story
}

//go:embed page.html
var source string

var page = template.Must(template.New("page").Funcs(template.FuncMap{
	"chart":             newChart,
	"generationColumns": func() []string { return narrate.GenerationColumns },
	"podColumns":        func() []string { return narrate.PodColumns },
}).Parse(source))

// Write writes the page.
func Write(out io.Writer, jobs []Job) error { return page.Execute(out, jobs) }
