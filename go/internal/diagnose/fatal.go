package diagnose

import "strings"

// fatalLines are errors that come with no traceback.
var fatalLines = table[certainty]{
	{anyOf(`^what\(\): `, `^LLVM ERROR: `, `^OMP: Error #`, `^Memory access fault by GPU node-`), uncaught},
	{anyOf(
		// mpirun and its daemons
		`^(ORTE|PRTE) (has lost communication|was unable to reliably start|does not know how to route)`,
		`^An? (ORTE|PRTE) daemon has unexpectedly failed`, `^An MPI communication peer process has unexpectedly`,
		`^(mpirun|mpiexec|prterun)\S* was unable to (find|launch)`, `^There are not enough slots available`,
		`^(Abort\(\d+\).*)?Fatal error in (P|internal_)?MPI_`, `^Abort\(\d+\) on node \d+.*Fatal error`,
	), uncaught},
	{anyOf(
		// argparse and click
		`^[\w./ -]+: error: `, `^Error: (No such (option|command)|Missing (option|argument)|Invalid value|Got unexpected)`,
		// Shells, the loader and the interpreter
		`^\S+: .*(command not found|: not found|: Permission denied|: unbound variable|syntax error)`,
		`^\S+: (line )?\d+: .*: No such file or directory`, `^exec \S+: `, `: error while loading shared libraries: `,
		`: symbol lookup error: `, `^\S*python[\d.]*: (can't open file|No module named|Error while finding module)`,
		`^\[?F\d{3,4} \d\d:\d\d:`, `^[\d-]+ [\d:.]+: F \S+:\d+\] `, // glog and TensorFlow
		// torch's and Horovod's own threads
		`Watchdog caught collective operation timeout`, `watchdog thread terminated with exception`, `watchdog got stuck for`,
		`is stalled for longer than \d+ seconds`, `Horovod background loop uncaught exception`,
	), printed},
	// A process that has already failed often says one of these on its way out.
	{anyOf(
		`^(double free|free\(\)|malloc\(\)|munmap_chunk\(\)|corrupted (size|double-linked)|\*\*\* stack smashing)`,
		"Assertion `.*' failed", `^Fatal Python error: `, `^MPI_ABORT was invoked`, `application called MPI_Abort`,
		`\*\*\* MPI_ERR_\w+`,
	), secondHand},
}

func fatalCertainty(text string) (certainty, bool) {
	certainty, found := fatalLines.lookUp(text)
	return certainty, found && signalIn(text) == 0
}

func isFatalLine(text string) bool {
	_, fatal := fatalCertainty(text)
	return fatal
}

func (s *scanner) scanFatalLine(l *line) bool {
	text := l.trimmed()
	certainty, fatal := fatalCertainty(text)
	if errorBox.MatchString(s.heading) {
		text, certainty, fatal = "Error: "+strings.Trim(text, "│ "), uncaught, true
	}
	if !fatal {
		return false
	}
	text = strings.TrimSpace(strings.TrimPrefix(text, "what():"))
	s.latest = &failure{origin: l.origin, chain: []*exception{{message: []string{text}}}, first: l.at, last: l.at, certainty: certainty}
	// These go on for some lines. After the others, the next line is another's.
	s.inMessage = certainty == uncaught
	l.role = errorText
	return true
}
