// Package page writes explanations as one HTML page that needs nothing else, and runs no script.
package page

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"strings"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/story"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/judge"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/narrate"
)

// Job is one section of the page.
type Job struct {
	// Title is the task's name, and Name the job's.
	Title, Name, Verdict, Message, Next string
	Notes                               []string
	Pods                                []narrate.Pod
	// Story is nil for a job that has none.
	Story *story.Story
}

// Of returns the section for a verdict.
func Of(task, name string, verdict *judge.Judgment) Job {
	job := Job{Title: plaintext.Line(cmp.Or(task, name)), Name: name, Verdict: Verdict(verdict), Message: verdict.Message}
	if a := verdict.Attempt; a != nil {
		job.Pods, job.Story = narrate.Pods(a), a.Story()
		if verdict.Phase.IsFailure() {
			job.Next = narrate.Advice(a, verdict.Code)
		}
	}
	return job
}

// Verdict names the phase, and who is charged with a failure.
func Verdict(verdict *judge.Judgment) string {
	phase := strings.TrimPrefix(verdict.Phase.String(), "Phase")
	if verdict.Code == "" {
		return phase
	}
	return fmt.Sprintf("%s (%s, charged to %s)", phase, verdict.Code, verdict.Kind)
}

//go:embed page.html
var source string

var page = template.Must(template.New("page").Funcs(template.FuncMap{
	"chart": newChart, "pauses": pausesOf, "losses": lossesOf, "summary": narrate.Summary, "generations": narrate.Generations,
	"generationColumns": func() []string { return narrate.GenerationColumns },
	"podColumns":        func() []string { return narrate.PodColumns },
}).Parse(source))

// Write writes the page.
func Write(out io.Writer, jobs []Job) error { return page.Execute(out, jobs) }
