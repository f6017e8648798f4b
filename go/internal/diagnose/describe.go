package diagnose

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
)

// Limits on a Cause, in bytes. They leave room for the mark of a cut.
const (
	maxSummary = 400 - len("...")
	maxDetail  = 6000 - len("...")
	// maxHeadline leaves room in a summary for what is put before it, and maxPart for a second part.
	maxHeadline = 340
	maxPart     = 165
	maxTail     = 3000
)

// bounded makes a cause fit for an event.
func (c Cause) bounded() Cause {
	c.Summary = plaintext.Start(plaintext.Line(c.Summary), maxSummary)
	c.Detail = plaintext.End(strings.TrimSpace(plaintext.Clean(c.Detail)), maxDetail)
	return c
}

func (s suspect) cause() Cause {
	summary := s.judged.summary()
	if origin := s.chain[0]; s.judged.kind == TaskError && addsTo(summary, origin) {
		summary = plaintext.Start(summary, maxPart) + " (after " + plaintext.Start(origin.message[0], maxPart+40) + ")"
	}
	return s.judged.cause(summary, s.detail())
}

func addsTo(summary string, origin *exception) bool {
	start, _, _ := strings.Cut(plaintext.Start(origin.message[0], maxPart/2), "...")
	return !strings.Contains(summary, start) && !origin.isWrapper() && !routineException.MatchString(origin.text())
}

func judgeLine(l *line) judged { return judge(&exception{message: []string{l.trimmed()}}) }

func causeInLine(l *line, detail string) Cause {
	j := judgeLine(l)
	return j.cause(j.summary(), detail)
}

func (j judged) cause(summary, detail string) Cause {
	cause := Cause{Kind: j.kind, Summary: summary, Detail: detail}
	if j.kind == CollectiveTimeout {
		cause.Summary, cause.Waited = "a collective timed out: "+summary, waited(j.text())
	}
	return cause
}

// summary is an exception's first line, with the words that name the cause if they come later.
func (j judged) summary() string {
	headline := j.message[0]
	if more := j.laterWords(); more != "" {
		return plaintext.Start(headline, maxPart) + " " + plaintext.Start(more, maxPart)
	}
	return headline
}

func (j judged) laterWords() string {
	headline, rest := j.message[0], j.message[1:]
	words := strings.TrimSpace(j.words)
	lastError := slices.Index(rest, "Last error:") + 1
	switch at := slices.IndexFunc(j.message, func(text string) bool { return strings.Contains(text, words) }); {
	case lastError > 0 && lastError < len(rest) && j.kind == TaskError:
		return rest[lastError]
	case at > 0:
		return around(j.message[at], words)
	case !strings.Contains(plaintext.Start(headline, maxHeadline), words) && at == 0:
		return from(headline, words)
	case strings.HasSuffix(headline, ":") && len(rest) > 0:
		return rest[0]
	}
	return ""
}

// around returns a line, or if the words come too late in it, its end from those words on.
func around(text, words string) string {
	if strings.Contains(plaintext.Start(text, maxPart), words) {
		return text
	}
	return from(text, words)
}

// from returns the whole text if the words are not in it.
func from(text, words string) string { return text[max(strings.Index(text, words), 0):] }

// detail is the whole chain. Where it is too long, each exception loses its outer frames and the end of its message.
func (f *failure) detail() string {
	const sentence = 100
	share := maxDetail/len(f.chain) - sentence
	var parts []string
	for i, e := range f.chain {
		if i > 0 {
			parts = append(parts, linkSentence(e.link))
		}
		message := plaintext.Start(e.text(), max(share/2, share-len(e.frames())))
		parts = append(parts, strings.TrimSpace(plaintext.End(e.frames(), max(share-len(message), 0))+"\n"+message))
	}
	return strings.Join(parts, "\n\n")
}

// linkSentence restores a link that rich may have wrapped.
func linkSentence(link string) string {
	if strings.HasPrefix(link, "During") {
		return "During handling of the above exception, another exception occurred:"
	}
	return "The above exception was the direct cause of the following exception:"
}

// tail is the end of the last generation's log, up to the launcher's own traceback if it has one.
func (e *ending) tail() string {
	lines := e.lines
	if failed := lastIndex(lines, matching(generationFailed)); failed >= 0 {
		lines = lines[:failed+1]
	}
	if len(lines) == 0 {
		lines = e.all
	}
	return joinEnd(lines)
}

func joinEnd(lines []*line) string {
	var texts []string
	for _, l := range lines {
		texts = append(texts, l.text)
	}
	if slices.ContainsFunc(lines, isMarkedCode) {
		texts = plainFrames(texts)
	}
	return plaintext.End(strings.Join(texts, "\n")+"\n", maxTail)
}

var waits = []struct {
	pattern *regexp.Regexp
	unit    time.Duration
}{
	{regexp.MustCompile(`ran for (\d{1,10}) milliseconds`), time.Millisecond},
	{regexp.MustCompile(`Timeout\(ms\)=(\d{1,10})\b`), time.Millisecond},
	{regexp.MustCompile(`(?:waiting|after|monitoredBarrier in) (\d{1,10}) ?ms\b`), time.Millisecond},
	{regexp.MustCompile(`(?:stuck for|longer than) (\d{1,7}) seconds`), time.Second},
}

func waited(message string) time.Duration {
	for _, w := range waits {
		if groups := w.pattern.FindStringSubmatch(message); groups != nil {
			n, _ := strconv.ParseInt(groups[1], 10, 64)
			return time.Duration(n) * w.unit
		}
	}
	return 0
}
