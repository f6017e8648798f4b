package plan

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/flyte-elastic/flyte-elastic/go/internal/launch/command"
	"github.com/flyte-elastic/flyte-elastic/go/internal/timing"
)

// DiscoveryScript is where the operator lists an MPIJob's running workers.
const DiscoveryScript = "/etc/mpi/discover_hosts.sh"

// Horovod holds the settings of Horovod's elastic driver. It counts processes, not pods.
type Horovod struct {
	MinProcesses, MaxProcesses int64
	ResetLimit                 int64
	// Cooldown is the range, in seconds, for which a failed host is banned. A replacement has the same name.
	Cooldown [2]int
	// TimeoutSeconds bounds the wait for workers, at the start and after a loss.
	TimeoutSeconds int64
	// Line replaces the launcher's command line. It is nil for a launcher that calls horovod.run.
	Line command.Line
	// SmallLauncher marks a launcher that the task has not sized, which would otherwise be as large as a worker.
	SmallLauncher bool
}

func planHorovod(c choices, p *Plan) *Horovod {
	h := &Horovod{
		MinProcesses: int64(p.Size.Min) * int64(p.Slots),
		MaxProcesses: int64(p.Size.Max) * int64(p.Slots),
		// A loss resets the world twice: as the worker goes, and as its replacement joins. Late starters reset it once.
		ResetLimit:     2*int64(p.Terms.MaxReplacements) + int64(p.Size.Workers),
		Cooldown:       [2]int{5, 60},
		TimeoutSeconds: c.launcherTimeout(timing.MinHorovodTimeout),
		SmallLauncher:  c.task.Leader.Resources == nil,
	}
	run, _ := parseHorovodrun(c.line) // fitMinWorkers has seen it parse
	if run == nil {
		return h
	}
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	run.drop("--hosts", "--hostfile")
	if c.line.Flytekit() {
		run.dropFlytekitTimeout(h.TimeoutSeconds)
	}
	// Horovod waits for -np processes before it starts, so that is the quorum.
	run.set("--num-proc", "-np", number(h.MinProcesses))
	run.set("--min-num-proc", "--min-np", number(h.MinProcesses))
	run.set("--max-num-proc", "--max-np", number(h.MaxProcesses))
	run.suggest("--slots-per-host", number(int64(p.Slots)))
	run.suggest("--host-discovery-script", DiscoveryScript)
	run.suggest("--blacklist-cooldown-range", strconv.Itoa(h.Cooldown[0]), strconv.Itoa(h.Cooldown[1]))
	run.suggest("--reset-limit", number(h.ResetLimit))
	h.Line = run.line()
	return h
}

// horovodrun is a command line taken apart: up to the program, its flags, and the task's own command.
type horovodrun struct {
	head  []string
	flags []horovodFlag
	task  []string
}

// horovodFlag is one flag with its values, as the user spelt it.
type horovodFlag struct {
	name  string
	words []string
}

// parseHorovodrun returns nil for a line without horovodrun.
func parseHorovodrun(line command.Line) (*horovodrun, error) {
	start := line.Index("horovodrun")
	if start < 0 {
		if line.Horovodrun() {
			return nil, errors.New("horovodrun is inside a shell script, where its flags cannot be set; make it the command")
		}
		return nil, nil
	}
	run, rest := &horovodrun{head: line[:start+1]}, line[start+1:]
	for len(rest) > 0 && strings.HasPrefix(rest[0], "-") && rest[0] != "--" {
		name, values, err := identifyHorovodFlag(rest[0])
		if err != nil {
			return nil, err
		}
		if values >= len(rest) {
			return nil, fmt.Errorf("horovodrun's flag %s lacks a value", rest[0])
		}
		if name == "--mpi" || name == "--jsrun" {
			return nil, fmt.Errorf("horovodrun's flag %s rules out elastic training, which needs Gloo", rest[0])
		}
		run.flags, rest = append(run.flags, horovodFlag{name: name, words: rest[:1+values]}), rest[1+values:]
	}
	run.task = rest
	return run, nil
}

// has reports whether the flag that counts, the last of its name, is exactly these words.
func (r *horovodrun) has(words ...string) bool {
	for _, flag := range slices.Backward(r.flags) {
		if flag.name == words[0] {
			return slices.Equal(flag.words, words)
		}
	}
	return false
}

func (r *horovodrun) drop(names ...string) {
	r.flags = slices.DeleteFunc(r.flags, func(flag horovodFlag) bool { return slices.Contains(names, flag.name) })
}

// set replaces a flag in all its spellings.
func (r *horovodrun) set(name string, words ...string) {
	r.drop(name)
	r.flags = append(r.flags, horovodFlag{name: name, words: words})
}

// suggest adds a flag unless the user has given it.
func (r *horovodrun) suggest(name string, values ...string) {
	if !slices.ContainsFunc(r.flags, func(flag horovodFlag) bool { return flag.name == name }) {
		r.set(name, append([]string{name}, values...)...)
	}
}

func (r *horovodrun) line() command.Line {
	line := slices.Clone(r.head)
	for _, flag := range r.flags {
		line = append(line, flag.words...)
	}
	return append(line, r.task...)
}
