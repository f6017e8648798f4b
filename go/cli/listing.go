package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/page"
)

// listing is the JSON that explain prints for an execution or a list.
type listing struct {
	Items []listedJob `json:"items"`
}

type listedJob struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Execution string `json:"execution"`
	*explanation
	created time.Time
}

// explainEach goes on after a job that cannot be read, and returns the others beside the error.
func explainEach(ctx context.Context, store jobStore, found selection) (listing, error) {
	l := listing{Items: []listedJob{}}
	var faults []error
	for _, job := range found.jobs {
		name := plaintext.Line(job.GetName())
		explanation, err := explainJob(ctx, store, job)
		if err != nil {
			faults = append(faults, fmt.Errorf("job %s: %w", name, err))
			continue
		}
		l.Items = append(l.Items, listedJob{
			Namespace: plaintext.Line(job.GetNamespace()), Name: name, Execution: plaintext.Line(job.GetLabels()[executionLabel]),
			explanation: explanation, created: job.GetCreationTimestamp().Time,
		})
	}
	return l, errors.Join(faults...)
}

func (l listing) printInFull(out io.Writer, withNamespaces bool) error {
	var texts []string
	for _, job := range l.Items {
		text := job.text()
		if withNamespaces {
			text = "Namespace: " + job.Namespace + "\n" + text
		}
		texts = append(texts, text)
	}
	_, err := io.WriteString(out, strings.Join(texts, "\n---\n\n"))
	return err
}

func (l listing) printPage(out io.Writer) error {
	var sections []page.Job
	for _, job := range l.Items {
		sections = append(sections, job.section())
	}
	return page.Write(out, sections)
}

func (l listing) printTable(out io.Writer, withNamespaces bool, now time.Time) error {
	table := printers.GetNewTabWriter(out)
	printRow := func(namespace string, cells ...string) {
		if withNamespaces {
			cells = append([]string{namespace}, cells...)
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t")) // Flush writes, and reports
	}
	printRow("NAMESPACE", "NAME", "KIND", "EXECUTION", "PHASE", "AGE", "REASON")
	for _, job := range l.Items {
		kind, _, _ := strings.Cut(job.Job, " ")
		printRow(job.Namespace, job.Name, kind, cmp.Or(job.Execution, "-"), strings.TrimPrefix(job.Phase, "Phase"), job.age(now), job.reason())
	}
	return table.Flush()
}

func (j listedJob) age(now time.Time) string {
	if j.created.IsZero() {
		return "-"
	}
	return duration.HumanDuration(now.Sub(j.created))
}

// reason is a failure's code, or else the first line of the message.
func (j listedJob) reason() string {
	headline, _, _ := strings.Cut(j.Message, "\n")
	return plaintext.Line(cmp.Or(j.Code, headline, "-"))
}
