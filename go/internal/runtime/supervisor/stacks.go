package supervisor

import (
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

func (s *supervisor) stacksFile(r *heardRank) string {
	return filepath.Join(s.Folder, stacksPrefix+strconv.Itoa(r.PID))
}

// inquire has the ranks write their stacks. Reading them without the GIL is not quite safe, so that is kept for a rank
// that has held it for long.
func (s *supervisor) inquire(now time.Time) {
	s.inquiry, s.stacksDue = s.Order.Inquiry, time.After(timing.Stacks)
	for line, r := range s.heard {
		_ = os.Truncate(s.stacksFile(r), 0) // at worst an older stack comes first
		if !r.isBusy(now) {
			line.ask(request{Stacks: true})
		} else if s.inquiry.LogStacks {
			signalThread(r.PID, r.Thread, r.Signal)
		}
	}
}

func (s *supervisor) answerInquiry() {
	s.Answer = wire.Answer{To: s.inquiry}
	for _, r := range s.heard.inOrder() {
		content, _ := readStart(s.stacksFile(r)) // a rank that wrote none has none to show
		stacks := plaintext.Clean(string(content))
		if r.Rank == s.inquiry.Rank {
			frames := mainFrames(stacks)
			s.Answer.Place, s.Answer.Stack = wire.Text(place(frames, r.Libraries)), plaintext.End(strings.Join(frames, "\n"), wire.MaxTraceback-len("..."))
		}
		if s.inquiry.LogStacks {
			log.Printf("%s. The stacks of rank %d:\n%s", occasion(s.inquiry), r.Rank, indented(stacks))
		}
	}
}

func occasion(inquiry wire.Inquiry) string {
	switch {
	case inquiry.Idle:
		return "for minutes no rank has entered a collective"
	case inquiry.How.AllWait():
		return "all ranks are waiting in a collective"
	default:
		return "the others are waiting for rank " + strconv.Itoa(inquiry.Rank)
	}
}

// indented keeps stacks from being taken for a crash's.
func indented(stacks string) string {
	return "| " + strings.ReplaceAll(strings.TrimSpace(stacks), "\n", "\n| ")
}

var frameLine = regexp.MustCompile(`(?m)^  File "(.*)", line (\d+) in (.*)$`)

// mainFrames returns the main thread's frames as a traceback has them. Python's faulthandler writes that thread last, and
// its innermost frame first.
func mainFrames(stacks string) []string {
	frames := frameLine.FindAllString(stacks[strings.LastIndex(stacks, "(most recent call first):")+1:], -1)
	slices.Reverse(frames)
	return frames
}

const pythonsOwn = `^<|/_flyte_elastic/|/flyte_elastic\.py$|/lib(64)?/python[\d.]+t?/([^/]+|(multiprocessing|concurrent|importlib|asyncio|http|urllib|logging|json)/.*)$|/bin/(pyflyte-execute|torchrun)$`

// notTheTasks are ever narrower guesses at others' code, since the task may be an installed package too.
func notTheTasks(libraries []string) []*regexp.Regexp {
	names := "torch"
	for _, library := range libraries {
		names += "|" + regexp.QuoteMeta(library)
	}
	return []*regexp.Regexp{
		regexp.MustCompile(pythonsOwn + `|/(site|dist)-packages/|/lib(64)?/python[\d.]+t?/`),
		regexp.MustCompile(pythonsOwn + `|-packages/(` + names + `)/`),
		regexp.MustCompile(`^$`),
	}
}

// place returns the innermost line of the task's own code, or "".
func place(frames, libraries []string) string {
	for _, others := range notTheTasks(libraries) {
		for _, frame := range slices.Backward(frames) {
			if parts := frameLine.FindStringSubmatch(frame); !others.MatchString(parts[1]) {
				return parts[1] + ":" + parts[2] + " in " + parts[3]
			}
		}
	}
	return ""
}
