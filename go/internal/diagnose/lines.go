package diagnose

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
)

// Limits on what is read, in bytes. Long lines are shortened first, so that one of them cannot hide the rest.
const (
	maxInput = 1 << 20
	maxLine  = 2000
	maxRead  = 128 << 10
)

// line is a line that is not blank, without what launchers and log collectors put before it.
type line struct {
	origin
	text string
	// at is its place in the log.
	at         int
	afterBlank bool
	role       role
}

// origin tells apart the processes that share a log.
type origin struct {
	// process is the launcher's tag, where it tags all that a process prints.
	process string
	// rank is the N of "[rankN]:", which torch puts only before uncaught exceptions and its own log lines.
	rank string
}

var (
	timestamp = regexp.MustCompile(`^(\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:?\d\d) (std(out|err) [FP] )?|\w{3} \w{3} [ \d]\d [\d:]{8} \d{4} ?)`)
	// processTag is that of mpirun --tag-output or horovodrun, torchrun --tee, and MPICH's mpiexec -l.
	processTag = regexp.MustCompile(`^(?:\[([\w@.,-]+)\] ?<std(?:out|err)>:|\[([A-Za-z_]*\d+)\]:|\[(\d+)\] )`)
	rankTag    = regexp.MustCompile(`^\[rank(\d+)\]: ?`)
	// cutTag is what a cut at the start of a text leaves of any of them.
	cutTag = regexp.MustCompile(`^(([\w,]*\])?<?\w*>:|(\w*\])?: ?)`)
	// openBar is a bar of tqdm, which leaves its line open for whatever is printed next.
	openBar = regexp.MustCompile(`^.*\[[\d:]+(<[\d:?]+)?, +[\d.?]+ ?\w*/\w+(, [^\]]*)?\] *`)
	// groupMargin is what Python draws beside the members of an ExceptionGroup.
	groupMargin = regexp.MustCompile(`^ +\|( |$)`)
)

// splitLines returns the last lines of any text.
func splitLines(text string) []*line {
	var lines []*line
	blank := map[origin]bool{}
	for _, raw := range lastLines(text) {
		from, text := untag(raw)
		if text == "" {
			blank[from] = true
			continue
		}
		lines = append(lines, &line{origin: from, text: text, at: len(lines), afterBlank: blank[from], role: roleOf(text)})
		delete(blank, from)
	}
	return lines
}

func lastLines(text string) []string {
	// A progress bar ends in a carriage return, and what follows it is a line of its own.
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(plaintext.End(text, maxInput))
	text = text[len(cutTag.FindString(text)):]
	var kept []string
	size := 0
	for _, raw := range slices.Backward(strings.Split(text, "\n")) {
		for _, part := range slices.Backward(strings.Split(plaintext.Clean(unwrapJSON(raw)), "\n")) {
			part = plaintext.Start(part, maxLine)
			kept = append(kept, part)
			size += len(part) + 1
		}
		if size > maxRead {
			break
		}
	}
	slices.Reverse(kept)
	return kept
}

// unwrapJSON returns the text in a record of flytekit's JSON log, and any other line as it is.
func unwrapJSON(raw string) string {
	var record struct {
		Level     string `json:"levelname"`
		Message   string `json:"message"`
		Traceback string `json:"exc_info"`
	}
	if !strings.HasPrefix(raw, `{"`) || json.Unmarshal([]byte(raw), &record) != nil || record.Level == "" {
		return raw
	}
	return record.Level + ": " + record.Message + "\n" + record.Traceback
}

func untag(raw string) (from origin, text string) {
	text = raw[len(timestamp.FindString(raw)):]
	if tag := processTag.FindStringSubmatch(text); tag != nil && !rankTag.MatchString(text) {
		from.process, text = strings.Join(tag[1:], ""), text[len(tag[0]):]
	}
	text = cmp.Or(text[len(openBar.FindString(text)):], text)
	for tag := rankTag.FindStringSubmatch(text); tag != nil; tag = rankTag.FindStringSubmatch(text) {
		from.rank, text = tag[1], text[len(tag[0]):]
	}
	text = text[len(groupMargin.FindString(text)):]
	return from, strings.TrimRight(text, " \t")
}

func (l *line) trimmed() string { return strings.TrimSpace(l.text) }

func (l *line) indent() int { return len(l.text) - len(strings.TrimLeft(l.text, " \t")) }

// anyOf compiles alternatives into one pattern.
func anyOf(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile("(?:" + strings.Join(patterns, ")|(?:") + ")")
}

// table says what texts mean. Its rows are tried in order.
type table[T any] []struct {
	pattern *regexp.Regexp
	meaning T
}

// lookUp returns the zero meaning, and false, if no row matches.
func (t table[T]) lookUp(text string) (meaning T, found bool) {
	for _, row := range t {
		if row.pattern.MatchString(text) {
			return row.meaning, true
		}
	}
	return meaning, false
}
