package command

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// localLauncher starts all its ranks in its own pod, unless a flag tells it of other hosts.
type localLauncher struct {
	names []string
	// hostFlags name other hosts, and countFlags say how many there are. Dashes stand for underscores too.
	hostFlags, countFlags []string
}

var localLaunchers = []localLauncher{
	{names: []string{"deepspeed", "deepspeed.launcher.runner"}, hostFlags: []string{"-H", "--hostfile", "--no-ssh"}},
	{names: []string{"mpirun", "mpiexec"}, hostFlags: []string{"-H", "-f", "--host", "-host", "-hosts", "--hostfile", "-hostfile", "--machinefile", "-machinefile"}},
	{names: []string{"horovodrun"}, hostFlags: []string{"-H", "--hosts", "-hostfile", "--hostfile", "--host-discovery-script"}},
	{names: []string{"composer"}, hostFlags: []string{"--world-size", "--node-rank", "--master-addr"}},
	{names: []string{"colossalai"}, hostFlags: []string{"-H", "--host", "--hostfile"}},
	{names: []string{"fabric"}, countFlags: []string{"--num-nodes"}},
}

// OnePodLauncher returns the name of the launcher under which a container's ranks know of no other pod, or "".
func OnePodLauncher(container *corev1.Container) string {
	s := readScript(container)
	i := s.launchIndex()
	if i < 0 || s.steps[i].line().torchrunIndex() >= 0 {
		return ""
	}
	line := s.steps[i].line()
	programs := line[:line.pythonIndex()+1]
	if rest := line[len(programs):]; len(rest) > 1 && rest[0] == "-m" {
		programs = line[:len(programs)+2]
	}
	for _, launcher := range localLaunchers {
		if at := programs.lastProgram(launcher.names); at >= 0 && launcher.staysLocal(line[at+1:]) {
			return path.Base(line[at])
		}
	}
	return ""
}

// lastProgram passes over an environment that has a launcher's name.
func (l Line) lastProgram(names []string) int {
	for i, arg := range slices.Backward(l) {
		if slices.Contains(names, path.Base(arg)) && (i == 0 || !slices.Contains(namingFlags, l[i-1])) {
			return i
		}
	}
	return -1
}

func (l localLauncher) staysLocal(args Line) bool {
	for i, arg := range args {
		typed, value, joined := strings.Cut(arg, "=")
		if !joined && i+1 < len(args) {
			value = args[i+1]
		}
		mayBeFlags := strings.HasPrefix(arg, "$") && (i == 0 || !strings.HasPrefix(args[i-1], "-"))
		switch flag := strings.ReplaceAll(typed, "_", "-"); {
		case slices.Contains(l.hostFlags, flag), mayBeFlags:
			return false
		case slices.Contains(l.countFlags, flag):
			return value == "1"
		case strings.HasSuffix(arg, ".py"): // the flags after the script are its own
			return true
		}
	}
	return true
}
