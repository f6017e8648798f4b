package diagnose

import (
	"regexp"
	"strings"
)

// failure is an error that a process printed: an exception with those chained before it, or a fatal line.
type failure struct {
	origin
	// chain has the earliest exception first.
	chain []*exception
	// heading is the line before it, which often says who printed it.
	heading string
	// first and last are the places of its lines in the log.
	first, last int
	certainty   certainty
	// inGroup is set for a member of an ExceptionGroup.
	inGroup bool
	// relays is set where it only passes on another error.
	relays bool
}

// exception is one traceback, or a message with none.
type exception struct {
	trace, message []string
	// link is Python's sentence that joins it to the one before.
	link string
	// boxed is set where rich drew the frames, and so wrapped the message.
	boxed bool
}

// certainty is how sure it is that a failure ended its process.
type certainty uint8

const (
	// aside is an error that ends no process: a thread's, an atexit callback's, a destructor's.
	aside certainty = iota
	// secondHand ended its process, but only repeats or follows from an error that may be in the log too.
	secondHand
	// printed may have been handled.
	printed
	// topLevel unwound as far as the main module, or may have where its start was cut off.
	topLevel
	// uncaught is known to have ended its process.
	uncaught
)

var headings = table[certainty]{
	{anyOf(`Exception ignored `, `Exception in (thread|callback) `, `Error in (atexit\._run_exitfuncs|sys\.excepthook)`,
		`--- Logging error ---`, `exception was never retrieved`, `^(future|handle): <`, `Error waiting on exit barrier`), aside},
	// logging prints these stacks, which end in no exception.
	{anyOf(`^Call stack:$`, `^Stack \(most recent call last\):$`), aside},
	// flytekit repeats the last exception of its trace, and torch's agent logs that of each generation.
	{anyOf(`^Message:$`, `failed \(exitcode: .* of fn: `), secondHand},
	{anyOf(`\bTrace:$`, `traceback : ?$`, `^-- Process \d+ terminated with the following error`), uncaught},
}

func isHeading(text string) bool {
	_, known := headings.lookUp(text)
	return known
}

var (
	// launcherError says that a child failed, and nothing of why.
	launcherError = anyOf(`^\S*(ChildFailedError|ProcessRaisedException|ProcessExitedException)\b`,
		`Horovod detected that one or more processes exited`, `^RuntimeError: (mpirun|jsrun) failed with exit code`,
		`^\S+:( \S+ error=)?\n={10}`)
	childError     = regexp.MustCompile(`^\S*CalledProcessError: `)
	launcherFrames = regexp.MustCompile(`accelerate/commands/|deepspeed/launcher/|bin/(accelerate|deepspeed)\b`)
	// relayedError passes on another error, and is better than nothing where that one is not in the text.
	relayedError = anyOf(`^\S*ExceptionGroup: `, `^\S+: Caught \w+ in `, `^\S*FlyteUserRuntimeException: `, `^\S*RemoteTraceback:`,
		`^\S*CalledProcessError: Command .*(python|torchrun|deepspeed|accelerate|mpirun|horovodrun|\.py\b)`)
)

func (e *exception) text() string { return strings.Join(e.message, "\n") }

func (e *exception) frames() string { return strings.Join(e.trace, "\n") }

func (e *exception) isLaunchers() bool {
	if childError.MatchString(e.text()) {
		return launcherFrames.MatchString(e.frames())
	}
	return launcherError.MatchString(e.text())
}

func (e *exception) isWrapper() bool { return e.isLaunchers() || relayedError.MatchString(e.text()) }

func (f *failure) final() *exception { return f.chain[len(f.chain)-1] }

// unwrap takes wrappers off the end of a chain, and reports whether what is left says anything.
func (f *failure) unwrap() bool {
	for len(f.chain) > 1 && f.final().isWrapper() {
		f.chain = f.chain[:len(f.chain)-1]
	}
	f.relays = f.final().isWrapper()
	return !f.final().isLaunchers()
}

// isFirstHand reports whether a failure is a process's own, and may have ended it.
func (f *failure) isFirstHand() bool { return f.certainty >= printed && !f.relays }
