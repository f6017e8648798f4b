package command

import (
	"net"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// torchrunPrefix starts the variables from which torchrun takes whatever its flags leave out.
const torchrunPrefix = "PET_"

// The settings of torchrun that a job also makes, by the names of their flags.
const (
	Nodes            = "nnodes"
	ProcessesPerNode = "nproc-per-node"
	MaxRestarts      = "max-restarts"
	Backend          = "rdzv-backend"
	Endpoint         = "rdzv-endpoint"
	RunID            = "rdzv-id"
	Conf             = "rdzv-conf"
	Standalone       = "standalone"
	NodeRank         = "node-rank"
	MasterAddress    = "master-addr"
)

var (
	settingNames = []string{Nodes, ProcessesPerNode, MaxRestarts, Backend, Endpoint, RunID, Conf, Standalone, NodeRank, MasterAddress}
	// switches are the flags that take no value. Without them there is no telling where the task's script begins.
	switches = []string{Standalone, "module", "no-python", "run-path", "use-env", "virtual-local-rank", "help"}
)

// Setting is the value of one of torchrun's settings. The zero Setting is one that was not made.
type Setting struct {
	// Written is the flag or variable with its value, in the user's spelling.
	Written, Value string
}

// Known reports whether the setting was made, with a value that can be read before the task runs.
func (s Setting) Known() bool { return s.Written != "" && !strings.ContainsAny(s.Value, "$`") }

// Loopback reports whether the value is an address under which each pod finds only itself.
func (s Setting) Loopback() bool {
	host, _, err := net.SplitHostPort(s.Value)
	if err != nil {
		host = strings.Trim(s.Value, "[]")
	}
	ip := net.ParseIP(host)
	return ip.IsLoopback() || ip.IsUnspecified() || slices.Contains([]string{"localhost", "$HOSTNAME", "${HOSTNAME}", "$(HOSTNAME)", "$(hostname)"}, host)
}

// Torchrun is what a task itself tells torchrun.
type Torchrun struct {
	// Command holds the flags, and the variables that the command line sets. They win over the job's variables.
	Command map[string]Setting
	// Container holds the container's variables, over which the job's win.
	Container map[string]Setting

	inShell bool
}

// TorchrunOf reads a container's settings.
func TorchrunOf(container *corev1.Container) Torchrun {
	t, s := Torchrun{Command: map[string]Setting{}, Container: map[string]Setting{}}, readScript(container)
	for _, variable := range container.Env {
		if variable.ValueFrom == nil {
			readVariable(t.Container, variable.Name, s.variables.expand(variable.Value))
		}
	}
	t.inShell = s.shell != nil
	t.readAssignments(s.shell)
	launch := s.launchIndex()
	for i, step := range s.steps {
		if launch < 0 || i < launch {
			readVariable(t.Command, step.variable, step.value)
		}
	}
	var line Line
	if launch >= 0 {
		line = s.steps[launch].line()
		t.readAssignments(line[:line.pythonIndex()])
	}
	switch whole := Of(container); {
	case line.torchrunIndex() >= 0:
		t.readFlags(line[line.torchrunIndex()+1:])
	case s.shell == nil && len(whole) > 0 && strings.HasPrefix(whole[0], "--"): // for the image's entry point
		t.readFlags(s.steps[0].line())
	default:
		t.readPassedOn(whole.words())
	}
	return t
}

// Standalone returns the setting that gives each pod a rendezvous of its own, if it is on. No job turns it off.
func (t Torchrun) Standalone() (Setting, bool) {
	setting, made := t.Command[Standalone]
	if !made {
		setting = t.Container[Standalone]
	}
	return setting, setting.Known() && setting.Value != "0"
}

// ownToEachPod matches what a shell fills in differently in each pod: a random number, the host's name or the second.
var ownToEachPod = regexp.MustCompile(`\$\{?(S?RANDOM|HOSTNAME)\b|(\$\(|\x60)(hostname|uuidgen|date .*%[sSNT])`)

// DiffersByPod reports whether the command gives a setting another value in each pod.
func (t Torchrun) DiffersByPod(name string) bool {
	return t.inShell && ownToEachPod.MatchString(t.Command[name].Value)
}

// NamesRendezvous reports whether the task chooses a rendezvous other than the one that the operator announces.
func (t Torchrun) NamesRendezvous() bool {
	_, standalone := t.Standalone()
	endpoint, named := t.Command[Endpoint]
	return standalone || named && !strings.Contains(endpoint.Value, "PET_RDZV_ENDPOINT")
}

// readAssignments reads the arguments of a wrapper such as env.
func (t Torchrun) readAssignments(wrapper Line) {
	for _, arg := range wrapper {
		if name, value, assigns := strings.Cut(arg, "="); assigns {
			readVariable(t.Command, name, value)
		}
	}
}

func readVariable(settings map[string]Setting, variable, value string) {
	if name, forTorchrun := strings.CutPrefix(variable, torchrunPrefix); forTorchrun {
		settings[strings.ToLower(strings.ReplaceAll(name, "_", "-"))] = Setting{Written: variable + "=" + value, Value: value}
	}
}

// readFlags stops at the task's script, since the flags after it are the script's own. A variable whose value is not
// known may be the script or more flags.
func (t Torchrun) readFlags(args Line) {
	for len(args) > 0 && strings.HasPrefix(args[0], "-") && args[0] != "--" {
		name, setting, length := readFlag(args)
		t.Command[name], args = setting, args[length:]
	}
	if len(args) > 0 && strings.HasPrefix(args[0], "$") {
		t.readPassedOn(args)
	}
}

// readPassedOn looks for a rendezvous in words that may or may not reach torchrun.
func (t Torchrun) readPassedOn(words Line) {
	for i, arg := range words {
		if flag, _, _ := strings.Cut(arg, "="); slices.Contains([]string{"--standalone", "--rdzv-endpoint", "--rdzv_endpoint"}, flag) {
			name, setting, _ := readFlag(words[i:])
			t.Command[name] = setting
		}
	}
}

// readFlag reads the first flag, and says how many words it takes up.
func readFlag(args Line) (name string, setting Setting, length int) {
	typed, value, joined := strings.Cut(args[0], "=")
	name = fullFlagName(typed)
	switch {
	case joined:
		return name, Setting{Written: args[0], Value: value}, 1
	case len(args) > 1 && takesValue(typed, name):
		return name, Setting{Written: args[0] + " " + args[1], Value: args[1]}, 2
	default:
		return name, Setting{Written: args[0]}, 1
	}
}

func takesValue(typed, name string) bool {
	if !strings.HasPrefix(typed, "--") {
		return typed == "-r" || typed == "-t"
	}
	return !slices.Contains(switches, name)
}

// fullFlagName follows Python's argparse, which takes a prefix for the whole. torchrun refuses one that is ambiguous.
func fullFlagName(typed string) string {
	prefix, long := strings.CutPrefix(strings.ReplaceAll(typed, "_", "-"), "--")
	for _, name := range slices.Concat(settingNames, switches) {
		if long && strings.HasPrefix(name, prefix) {
			return name
		}
	}
	return typed
}
