package diagnose

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// signal is a signal's number on Linux, or 0 for none.
type signal int

const (
	sigHUP  signal = 1
	sigINT  signal = 2
	sigABRT signal = 6
	sigKILL signal = 9
	sigTERM signal = 15
)

// signalNames has each signal's name, and what a shell calls it.
var signalNames = map[signal][2]string{
	sigHUP: {"SIGHUP", "Hangup"}, sigINT: {"SIGINT", "Interrupt"}, 3: {"SIGQUIT", "Quit"}, 4: {"SIGILL", "Illegal instruction"},
	5: {"SIGTRAP", "Trace/breakpoint trap"}, sigABRT: {"SIGABRT", "Aborted"}, 7: {"SIGBUS", "Bus error"},
	8: {"SIGFPE", "Floating point exception"}, sigKILL: {"SIGKILL", "Killed"}, 10: {"SIGUSR1", "User defined signal 1"},
	11: {"SIGSEGV", "Segmentation fault"}, 12: {"SIGUSR2", "User defined signal 2"}, 13: {"SIGPIPE", "Broken pipe"},
	14: {"SIGALRM", "Alarm clock"}, sigTERM: {"SIGTERM", "Terminated"}, 24: {"SIGXCPU", "CPU time limit exceeded"},
	25: {"SIGXFSZ", "File size limit exceeded"}, 31: {"SIGSYS", "Bad system call"},
}

const signalWords = `(Killed|Terminated|Aborted|Segmentation fault|Bus error|Illegal instruction|Floating.point exception)`

// In these, the group that matches is a signal's number, its name, its description, or an exit status.
var (
	// parentsReport comes from a parent that then exits with its child's status, as if it had been killed itself.
	parentsReport = anyOf(
		`^\S+: line \d+: +\d+ `+signalWords, `^`+signalWords+`(?: +\(core dumped\).*)?$`, // bash and dash
		`exited on signal (\d+)`,                                            // Open MPI
		`EXIT STRING: .*\(signal ([4-9]|\d\d)\)`, `KILLED BY SIGNAL: (\d+)`, // MPICH, which takes exit code 1 for SIGHUP
		`exits with return code = -(\d+)`, // DeepSpeed
	)
	otherReport = anyOf(
		`failed \(exitcode: -(\d+)\)`, `^exitcode +: -(\d+)`, `Signal (\d+) \(SIG\w+\) received by PID`, // torchrun
		`process \d+ terminated with signal (SIG\w+)`, `Command .*(?:python|torchrun).* died with <Signals\.(SIG\w+)`,
		`^Exit code: +(?:-(\d+)|(\d{3}))$`, // horovodrun and Open MPI
		`^Fatal Python error: `+signalWords, `\] Signal: .* \((\d+)\)$`, `Caught signal (\d+) \(`,
	)
)

// signalIn returns the signal of which a line says that a process died.
func signalIn(text string) signal {
	for _, report := range []*regexp.Regexp{parentsReport, otherReport} {
		if groups := report.FindStringSubmatch(text); groups != nil {
			return parseSignal(strings.Join(groups[1:], ""))
		}
	}
	return 0
}

func parseSignal(word string) signal {
	word = strings.ReplaceAll(word, "-", " ")
	for s, names := range signalNames {
		if word == strconv.Itoa(int(s)) || slices.Contains(names[:], word) {
			return s
		}
	}
	status, _ := strconv.Atoi(word)
	return signalOfStatus(status)
}

// signalOfStatus undoes a shell's 128+N, and the 256-N of a Python parent that exits with its child's return code.
// Programs choose 253 to 255 for themselves.
func signalOfStatus(status int) signal {
	s := signal(status - 128)
	if status > 224 && status < 253 {
		s = signal(256 - status)
	}
	if _, known := signalNames[s]; !known {
		return 0
	}
	return s
}

func (s signal) kind() Kind {
	switch s {
	case sigHUP, sigINT, sigTERM:
		return Interrupted
	case sigABRT:
		return Aborted
	default:
		return TaskError
	}
}

// death is the end of a process by a signal.
type death struct {
	signal signal
	kind   Kind
	// rank is set where torch reported the death as the first failure.
	rank string
}

func (d death) summary() string {
	return "a process died of " + signalNames[d.signal][0] + " (" + strings.ToLower(signalNames[d.signal][1]) + ")"
}

// findDeath returns the signal that says most about a generation's end: a crash before an abort or a stop.
func findDeath(lines []*line, exit Exit) death {
	deaths := append(reportedDeaths(sinceProgress(lines)), deathOfContainer(exit))
	crash := slices.IndexFunc(deaths, func(d death) bool { return d.kind == TaskError })
	return deaths[max(crash, 0)]
}

func reportedDeaths(lines []*line) (deaths []death) {
	report := readReport(lines)
	for _, l := range lines {
		s := signalIn(l.trimmed())
		switch {
		case s == 0:
		case !report.isAboutSibling(l):
			deaths = append(deaths, death{s, s.kind(), report.rootRank})
		case !report.mayHaveSent(s):
			deaths = append(deaths, death{signal: s, kind: s.kind()})
		}
	}
	return deaths
}

func deathOfContainer(exit Exit) death {
	switch s := signalOfStatus(int(exit.Code)); s {
	case 0:
		return death{}
	case sigKILL:
		// No parent lived to report it, so it came from outside.
		return death{signal: s, kind: Interrupted}
	default:
		return death{signal: s, kind: s.kind()}
	}
}

// KilledFromOutside reports whether SIGKILL or SIGTERM hit the container's first process, or the container vanished
// with its node. It is false for the kernel's kill for memory, and where the log shows that a shell or a launcher
// outlived the process that was killed.
func KilledFromOutside(log string, exit Exit) bool {
	switch {
	case exit.FoundDead():
		return true
	case exit.Reason == reasonOOMKilled, exit.Reason == reasonStartError:
		return false
	}
	s := signalOfStatus(int(exit.Code))
	return (s == sigKILL || s == sigTERM) && !parentReported(log, s)
}

// parentReported looks only at the very end, since a script may well go on after one of its commands was killed.
func parentReported(log string, s signal) bool {
	const nearEnd = 5
	lines := sinceProgress(splitLines(log))
	return slices.ContainsFunc(lines[max(0, len(lines)-nearEnd):], func(l *line) bool {
		return parentsReport.MatchString(l.trimmed()) && signalIn(l.trimmed()) == s
	})
}
