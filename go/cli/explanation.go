package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	pluginscore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/outcome"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/story"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/inspect"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/judge"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/narrate"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/page"
)

// taskNameLabel is propeller's.
const taskNameLabel = "task-name"

// explanation is the JSON that explain prints.
type explanation struct {
	Job     string        `json:"job"`
	Phase   string        `json:"phase"`
	Code    string        `json:"code"`
	Kind    string        `json:"kind"`
	Message string        `json:"message"`
	Pods    []narrate.Pod `json:"pods"`
	Next    string        `json:"next"`
	// DependsOnResultFiles is true if the plugin, which can read them, may conclude otherwise.
	DependsOnResultFiles bool     `json:"dependsOnResultFiles"`
	Notes                []string `json:"notes,omitempty"`
	// Summary and Generations are for a run that had a coordinator.
	Summary     string               `json:"summary,omitempty"`
	Generations []narrate.Generation `json:"generations,omitempty"`

	task, verdict string
	story         *story.Story
}

func explainJob(ctx context.Context, store jobStore, object metav1.Object) (*explanation, error) {
	job, err := attempt.NewJob(object)
	if err != nil {
		return nil, err
	}
	pods, err := store.podsOf(ctx, job)
	if err != nil {
		return nil, err
	}
	now := store.now()
	if endedUnderStock(job) { // then no error waits for its cause any more, which a dump's clock would never show
		now = now.Add(timing.Settle + time.Second)
	}
	e := &explanation{Job: plaintext.Line(job.Kind + " " + job.GetName()), Notes: store.notes(), task: plaintext.Line(job.GetLabels()[taskNameLabel])}
	verdict, err := judge.Round(attempt.Memory{}, attempt.Observation{Job: job, Pods: pods, Now: now, Limits: inspect.Limits()}, func(evidence *attempt.Evidence, needs attempt.Needs) error {
		if needs.Files {
			evidence.Files, e.DependsOnResultFiles = &attempt.Files{}, job.Terms.Flytekit
		}
		evidence.Checkpoint = new(attempt.NoCheckpoint)
		return store.gather(ctx, job, evidence, needs)
	})
	if err != nil {
		return nil, err
	}
	e.describe(verdict)
	return e, nil
}

func (e *explanation) describe(verdict *judge.Judgment) {
	e.Pods = narrate.Pods(verdict.Attempt)
	if e.story = verdict.Attempt.Story(); e.story != nil {
		e.Summary, e.Generations = narrate.Summary(e.story), narrate.Generations(e.story)
	}
	if movedOn := narrate.MovedOn(verdict.Attempt); movedOn != "" {
		e.Notes = append(e.Notes, movedOn+".")
	}
	if e.DependsOnResultFiles {
		e.Notes = append(e.Notes, "This depends on result files that explain cannot see: outputs.pb and error-*.pb, under the task's output prefix.")
		if verdict.Phase.IsSuccess() || verdict.Code == outcome.NoResult {
			verdict.Outcome = outcome.Outcome{
				Phase:   pluginscore.PhaseRunning,
				Message: "The task's code has exited, and the plugin has not recorded a verdict. Flytekit exits 0 whether it succeeded or not",
			}
		}
	}
	if job := verdict.Attempt.Job; endedUnderStock(job) {
		verdict.Outcome = stockOutcome(job, verdict.Outcome)
	}
	e.Phase, e.Code, e.Message, e.Next = verdict.Phase.String(), string(verdict.Code), verdict.Message, nextStep(verdict, e)
	if e.verdict = page.Verdict(verdict); verdict.Phase.IsFailure() {
		e.Kind = verdict.Kind.String()
	}
}

func nextStep(verdict *judge.Judgment, e *explanation) string {
	switch {
	case verdict.Phase.IsFailure():
		return narrate.Advice(verdict.Attempt, verdict.Code)
	case verdict.Phase.IsSuccess():
		return "Nothing."
	case e.DependsOnResultFiles:
		return "Look at the task in Flyte, or run this again once the plugin has recorded its verdict."
	}
	if advice := narrate.ForRefusedPods(verdict.Attempt); advice != "" {
		return advice
	}
	if wait := verdict.Attempt.Wait(); wait != nil {
		if straggler := verdict.Attempt.MemberFor(wait.Pod); straggler != nil {
			return "If it should not take so long, read the stacks: kubectl logs " + plaintext.Line(straggler.Pod.Name)
		}
	}
	for _, pod := range e.Pods {
		if pod.State == "Pending" || strings.HasPrefix(pod.Cause, "cannot") {
			return "Wait, or see what holds up the pod: kubectl describe pod " + pod.Name
		}
	}
	if verdict.Attempt.LacksPods() {
		return narrate.ForMissingPods(verdict.Attempt)
	}
	return "Wait."
}

func (e *explanation) text() string {
	var text strings.Builder
	text.WriteString(strings.TrimRight(e.Job+": "+e.verdict+"\n"+e.Message, "\n") + "\n\n")
	writeTable(&text, narrate.PodColumns, e.Pods, narrate.Pod.Cells)
	writeTable(&text, narrate.GenerationColumns, e.Generations, narrate.Generation.Cells)
	if e.story != nil {
		for _, paragraph := range narrate.Restarts(e.story) {
			text.WriteString(paragraph + "\n\n")
		}
		text.WriteString(e.Summary + ".\n\n")
	}
	fmt.Fprintln(&text, "Next:", e.Next)
	for _, note := range e.Notes {
		fmt.Fprintln(&text, "Note:", note)
	}
	return text.String()
}

func writeTable[Row any](text *strings.Builder, columns []string, rows []Row, cells func(Row) []string) {
	if len(rows) == 0 {
		return
	}
	table := tabwriter.NewWriter(text, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, strings.ToUpper(strings.Join(columns, "\t")))
	for _, row := range rows {
		_, _ = fmt.Fprintln(table, strings.Join(cells(row), "\t"))
	}
	_ = table.Flush() // into a strings.Builder, which cannot fail
	text.WriteString("\n")
}

func (e *explanation) section() page.Job {
	return page.Job{Title: cmp.Or(e.task, e.Job), Name: e.Job, Verdict: e.verdict, Message: e.Message, Next: e.Next, Notes: e.Notes, Pods: e.Pods, Story: e.story}
}
