package plan

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/terms"
)

// Option names.
const (
	optSingleNode      = "single-node"
	optRetryPolicy     = "retry-policy"
	optSpares          = "spares"
	optRendezvous      = "rendezvous"
	optRendezvousImage = "rendezvous-image"
	optRendezvousConf  = "rendezvous-conf"
	optStartGate       = "start-gate"
	optQuorumTimeout   = "quorum-timeout"
	optMaxReplacements = "max-replacements"
	optQueue           = "queue"
	optPriorityClass   = "priority-class"
	optMinWorkers      = "min-workers"
	optRuntime         = "runtime"
	optHangTimeout     = "hang-timeout"
	optKeepState       = "keep-state"
	optBackend         = "backend"
)

// Option values.
const (
	auto              = "auto"
	asPod             = "pod"
	asJob             = "job"
	policyReplica     = "replica"
	policyApplication = "application"
	policyHotSpare    = "hot-spare"
	inOwnPod          = "dedicated"
	inFirstWorker     = "worker-0"
	outside           = "HOST:PORT"
	warmRuntime       = "warm"
	coldRuntime       = "cold"
	noRuntime         = "none"
	keepNothing       = "none"
	byOperator        = "operator"
	ownPods           = "pods"
)

// options are the per-task settings after all sources have had their say. A nil pointer is an option nobody set.
type options struct {
	singleNode      string
	retryPolicy     string
	spares          *int32
	rendezvous      string
	storeHost       string
	storePort       int32
	rendezvousImage string
	rendezvousConf  map[string]string
	startGate       *bool
	quorumTimeout   *time.Duration
	maxReplacements *int32
	queue           string
	priorityClass   string
	minWorkers      *int32
	runtime         string
	hangTimeout     *time.Duration
	keepState       string
	backend         string
}

func defaultOptions() options {
	return options{
		singleNode: auto, retryPolicy: auto, rendezvous: auto, runtime: auto, keepState: auto, backend: auto,
		rendezvousConf: map[string]string{},
	}
}

// parsers holds every option there is. Each parser gets a value without surrounding space.
var parsers = map[string]func(*options, string) error{
	optSingleNode: func(o *options, v string) error { return parseChoice(&o.singleNode, v, auto, asPod, asJob) },
	optRetryPolicy: func(o *options, v string) error {
		return parseChoice(&o.retryPolicy, v, auto, policyReplica, policyApplication, policyHotSpare)
	},
	optSpares:          func(o *options, v string) error { return parseCount(&o.spares, v) },
	optRendezvous:      parseRendezvous,
	optRendezvousImage: parseImage,
	optRendezvousConf:  parseRendezvousConf,
	optStartGate:       parseStartGate,
	optQuorumTimeout:   func(o *options, v string) error { return parseTimeout(&o.quorumTimeout, v) },
	optHangTimeout:     func(o *options, v string) error { return parseTimeout(&o.hangTimeout, v) },
	optMaxReplacements: func(o *options, v string) error { return parseCount(&o.maxReplacements, v) },
	optQueue:           func(o *options, v string) error { return parseName(&o.queue, v) },
	optPriorityClass:   func(o *options, v string) error { return parseName(&o.priorityClass, v) },
	optMinWorkers:      func(o *options, v string) error { return parseCount(&o.minWorkers, v) },
	optBackend:         func(o *options, v string) error { return parseChoice(&o.backend, v, auto, byOperator, ownPods) },
	optKeepState: func(o *options, v string) error {
		return parseChoice(&o.keepState, v, auto, KeepCheckpoint, keepNothing)
	},
	optRuntime: func(o *options, v string) error {
		return parseChoice(&o.runtime, v, auto, warmRuntime, coldRuntime, noRuntime)
	},
}

// OptionNames returns the names of all options, sorted.
func OptionNames() []string {
	return slices.Sorted(maps.Keys(parsers))
}

func parseChoice(target *string, value string, choices ...string) error {
	value = strings.ToLower(value)
	if !slices.Contains(choices, value) {
		return fmt.Errorf("must be one of %s", strings.Join(choices, ", "))
	}
	*target = value
	return nil
}

func parseCount(target **int32, value string) error {
	count, err := strconv.ParseInt(value, 10, 32)
	if err != nil || count < 0 || count > 1_000_000 {
		return errors.New("must be a whole number from 0 to 1000000")
	}
	*target = new(int32(count))
	return nil
}

// parseName takes an empty value too, with which a task undoes a cluster default.
func parseName(target *string, value string) error {
	value = strings.ToLower(value)
	if value != "" && len(validation.IsDNS1123Subdomain(value)) > 0 {
		return errors.New("must be the name of a Kubernetes object")
	}
	*target = value
	return nil
}

func parseImage(o *options, value string) error {
	if strings.ContainsAny(value, " \t\n") {
		return errors.New("must be an image reference")
	}
	o.rendezvousImage = value
	return nil
}

func parseRendezvous(o *options, value string) error {
	if parseChoice(&o.rendezvous, value, auto, inOwnPod, inFirstWorker) == nil {
		return nil
	}
	host, portText, _ := net.SplitHostPort(strings.ToLower(value))
	host = strings.TrimSpace(host)
	port, err := strconv.ParseUint(strings.TrimSpace(portText), 10, 16)
	if err != nil || port == 0 || net.ParseIP(host) == nil && len(validation.IsDNS1123Subdomain(host)) > 0 {
		return fmt.Errorf("must be one of %s, %s, %s, or %s", auto, inOwnPod, inFirstWorker, outside)
	}
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	o.rendezvous, o.storeHost, o.storePort = outside, host, int32(port)
	return nil
}

var (
	confKey        = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)
	confNumericKey = regexp.MustCompile(`timeout$|^keep_alive_`)
)

func parseRendezvousConf(o *options, value string) error {
	for pair := range strings.SplitSeq(value, ",") {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		key, setting, _ := strings.Cut(pair, "=")
		key, setting = strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(setting)
		if !confKey.MatchString(key) || setting == "" {
			return errors.New("must be KEY=VALUE pairs separated by commas")
		}
		if number, err := strconv.Atoi(setting); confNumericKey.MatchString(key) && (err != nil || number <= 0) {
			return fmt.Errorf("%s must be a positive whole number", key)
		}
		o.rendezvousConf[key] = setting
	}
	return nil
}

func parseStartGate(o *options, value string) error {
	var choice string
	err := parseChoice(&choice, value, "true", "false")
	o.startGate = new(choice == "true")
	return err
}

func parseTimeout(target **time.Duration, value string) error {
	timeout, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(value), "")))
	if err != nil || timeout != 0 && timeout < time.Second {
		return fmt.Errorf("must be a duration of at least 1s, such as %.0fm, or 0 for never", terms.DefaultQuorumTimeout.Minutes())
	}
	*target = &timeout
	return nil
}
