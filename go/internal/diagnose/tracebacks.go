package diagnose

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Limits on what is kept, which bound the work on a text that is nothing but errors.
const (
	maxFailures     = 128
	maxChain        = 5
	maxMessageLines = 30
	// maxFlushLines is how far an exception's message is taken to go on, where nothing marks its lines as its own.
	maxFlushLines = 8
)

const plainHeader = "Traceback (most recent call last):"

var (
	tracebackHeader = regexp.MustCompile(`(Original |Exception Group )?Traceback \(most recent call last\)(:$| ─)`)
	chainLink       = regexp.MustCompile(`^(The above exception was the direct|During handling of the above)`)
	groupDivider    = regexp.MustCompile(`^\+(-\+)?-+ \d+ -+$`)
	frameLine       = regexp.MustCompile(`^File ".*", line \d+(,|$)`)
	mainFrame       = regexp.MustCompile(`in (<module>|_run_module_as_main)$`)
	// usualException is known for one by its name alone. After a frame, anyException will do.
	usualException = regexp.MustCompile(`^([\w<>]+\.)*(_?[A-Z]\w*(Error|Exception|Interrupt|ExceptionGroup)(_\w+)?|Exception|ExceptionGroup)(:( |$)|$)`)
	anyException   = regexp.MustCompile(`^(([\w<>]+\.)+\w+|_?[A-Z]\w*[a-z]\w*)(:( |$)|$)`)
	ncclDetail     = regexp.MustCompile(`^(nccl\w+: |Last error:)`)
)

// findFailures returns the errors in a log in the order of their ends, and gives their lines the role errorText.
func findFailures(lines []*line) []*failure {
	var found []*failure
	scanners := map[origin]*scanner{}
	for _, l := range lines {
		if scanners[l.origin] == nil {
			scanners[l.origin] = &scanner{}
		}
		found = append(found, scanners[l.origin].scan(l)...)
	}
	found = found[max(0, len(found)-maxFailures):]
	found = slices.DeleteFunc(found, func(f *failure) bool { return !f.unwrap() })
	slices.SortStableFunc(found, func(a, b *failure) int { return cmp.Compare(a.last, b.last) })
	return found
}

// scanner finds failures in the lines of one origin.
type scanner struct {
	// heading is the last line, if it was no part of a failure.
	heading string
	// open is the traceback whose exception has not come yet.
	open *traceback
	// latest is the last failure, and inMessage says that the last line was part of its message.
	latest    *failure
	inMessage bool
	// link is the sentence that chains the next exception to the latest.
	link string
	// reportedRank is the rank that torch's report of its failed children is at.
	reportedRank string
}

// traceback is the frames of an exception, as far as they have been read.
type traceback struct {
	heading string
	lines   []string
	first   int
	// margin is the indentation of its frames' first lines.
	margin int
	// headers is more than 1 where processes with no tags print at the same time.
	headers int
	// outermost is its first frame.
	outermost string
	// nested is set where it belongs to the latest failure: a member of a group, or a worker's original error.
	nested, inGroup bool
	// interrupted says that the last line was something else.
	interrupted bool
	boxed       bool
}

func (t *traceback) frames() []string {
	if t.boxed {
		return plainFrames(t.lines)
	}
	return slices.Clip(t.lines)
}

// scan takes the next line, and returns the failure that it starts, if it does.
func (s *scanner) scan(l *line) []*failure {
	before := s.latest
	if !s.scanGraphError(l) && !s.scanTraceback(l) && !s.scanMessage(l) {
		s.skip(l)
		return nil
	}
	s.heading = ""
	if s.latest == before {
		return nil
	}
	return []*failure{s.latest}
}

func (s *scanner) scanTraceback(l *line) bool {
	switch text := l.trimmed(); {
	case tracebackHeader.MatchString(text):
		s.readHeader(l)
	case chainLink.MatchString(text):
		s.link, s.open = text, nil
	case groupDivider.MatchString(text):
		s.open = &traceback{first: l.at, nested: true, inGroup: true, margin: 1}
	case s.isFrame(l):
		s.readFrame(l)
	default:
		return false
	}
	l.role, s.inMessage = errorText, false
	return true
}

func (s *scanner) readHeader(l *line) {
	if s.open != nil && s.open.headers > 0 && !s.open.interrupted {
		s.open.headers++
		return
	}
	text := l.trimmed()
	header := tracebackHeader.FindStringIndex(text)
	inGroup := s.open != nil && s.open.inGroup
	s.open = &traceback{
		heading: strings.TrimSpace(s.heading + " " + strings.Trim(text[:header[0]], "╭─+ ")),
		lines:   []string{plainHeader},
		first:   l.at, margin: l.indent() + 1, headers: 1,
		inGroup: inGroup, nested: inGroup || strings.HasPrefix(text, "Original "),
	}
}

func (s *scanner) isFrame(l *line) bool {
	if frameLine.MatchString(l.trimmed()) {
		return true
	}
	if boxEdge.MatchString(l.text) {
		return !errorBox.MatchString(s.heading) && !errorBox.MatchString(l.text)
	}
	return s.open != nil && l.indent() >= s.open.margin && l.role != boilerplate
}

func (s *scanner) readFrame(l *line) {
	if s.open == nil {
		s.open = &traceback{first: l.at, margin: l.indent() + 1}
		if isHeading(s.heading) {
			s.open.heading = s.heading
		}
	}
	t := s.open
	if frameLine.MatchString(l.trimmed()) {
		t.margin = max(l.indent(), 1)
		t.outermost = cmp.Or(t.outermost, l.text)
	}
	t.boxed, t.interrupted = boxEdge.MatchString(l.text), false
	t.lines = append(t.lines, l.text[min(l.indent(), max(t.margin-2, 0)):])
}

func (s *scanner) scanMessage(l *line) bool {
	switch {
	case s.endsTraceback(l):
		s.raise(l)
	case s.continuesMessage(l):
		s.latest.extend(l)
	case usualException.MatchString(l.trimmed()):
		s.raise(l)
	default:
		return s.scanFatalLine(l)
	}
	l.role = errorText
	return true
}

func (s *scanner) endsTraceback(l *line) bool {
	if s.open == nil {
		return false
	}
	followsFrame := !s.open.interrupted && !s.inMessage && !isHeading(l.trimmed())
	return usualException.MatchString(l.trimmed()) || followsFrame && anyException.MatchString(l.trimmed())
}

// raise ends the open traceback with its exception.
func (s *scanner) raise(l *line) {
	t := cmp.Or(s.open, &traceback{first: l.at, heading: s.heading})
	f := &failure{origin: l.origin, heading: t.heading, first: t.first, last: l.at, certainty: s.standingOf(t, l), inGroup: t.inGroup}
	f.chain = []*exception{{trace: t.frames(), message: []string{l.trimmed()}, link: s.link, boxed: t.boxed}}
	f.rank = cmp.Or(f.rank, s.reportedRank)
	if s.link != "" && s.latest != nil {
		s.latest.chainOn(f)
	} else {
		s.latest = f
	}
	s.link, s.inMessage = "", true
	if t.headers--; t.headers <= 0 {
		s.open = nil
	}
}

func (s *scanner) standingOf(t *traceback, l *line) certainty {
	if t.nested && s.latest != nil {
		return s.latest.certainty
	}
	if certainty, known := headings.lookUp(t.heading); known {
		return certainty
	}
	startIsCutOff := t.headers == 0 && (len(t.lines) > 0 || s.latest == nil && l.at <= 2)
	switch {
	case l.rank != "":
		return uncaught
	case mainFrame.MatchString(t.outermost), t.boxed, startIsCutOff:
		return topLevel
	}
	return printed
}

// chainOn adds the exception that followed. Who printed a chain shows before its first exception, and how far it
// unwound in its last.
func (f *failure) chainOn(next *failure) {
	if len(f.chain) == maxChain {
		f.chain = slices.Delete(f.chain, 1, 2)
	}
	f.chain, f.last = append(f.chain, next.final()), next.last
	if f.certainty >= printed {
		f.certainty = max(f.certainty, next.certainty)
	}
}

func (s *scanner) continuesMessage(l *line) bool {
	if !s.inMessage {
		return false
	}
	text, message := l.trimmed(), s.latest.final().message
	previous := message[len(message)-1]
	switch {
	case ncclDetail.MatchString(text), strings.HasPrefix(text, downloadReason), previous == "Last error:" && l.role != boilerplate:
		return true
	case strings.HasPrefix(text, "=========="):
		// torch's report, as the message of an exception of any type.
		return len(message) == 1
	case l.afterBlank, startsSomethingElse(l):
		return false
	case l.rank != "", l.indent() > 0, strings.HasSuffix(previous, ":"):
		return true
	}
	return len(message) < maxFlushLines && !usualException.MatchString(text) && !s.latest.isAnnouncedAsHandled()
}

func startsSomethingElse(l *line) bool {
	text := l.trimmed()
	return l.role != output || isHeading(text) || logRecord.MatchString(text) || isFatalLine(text) || signalIn(text) != 0
}

func (f *failure) extend(l *line) {
	f.last = l.at
	switch e := f.final(); {
	case e.boxed && len(e.message[0]) < maxLine:
		e.message[0] = unwrapBoxed(e.message[0], l.trimmed())
	case len(e.message) < maxMessageLines:
		e.message = append(e.message, l.trimmed())
	}
}

// skip passes over a line that is no part of a failure.
func (s *scanner) skip(l *line) {
	s.heading, s.inMessage = l.trimmed(), false
	if rank := reportedRank.FindStringSubmatch(l.text); rank != nil {
		s.reportedRank = rank[1]
	} else if strings.HasPrefix(s.heading, "==========") {
		s.reportedRank = ""
	}
	if s.open != nil && s.open.headers > 0 {
		s.open.interrupted = true
	} else {
		s.open = nil
	}
}
