package narrate

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
)

var quotaName = regexp.MustCompile(`(?:exceeded quota|status unknown for quota): ([a-z0-9][a-z0-9.-]*)`)

// ForRefusedPods says what to do while the API server refuses a job's pods. It is "" for a refusal that passes by itself.
func ForRefusedPods(a *attempt.Attempt) string {
	switch diagnose.ReadRefusal(a.Refusal()) {
	case diagnose.NoRefusal:
		return ""
	case diagnose.OverQuota:
		return forQuota(a)
	default:
		return "Remove the cause of the quoted refusal. Until then the job gets no more pods."
	}
}

func forQuota(a *attempt.Attempt) string {
	quota, command := "the namespace's quota", "kubectl describe resourcequota"
	if name := quotaName.FindStringSubmatch(a.Refusal()); name != nil {
		quota, command = "the quota "+name[1], command+" "+name[1]
	}
	pods := count(int(a.Job.Pods()), "pod")
	if master := masterOf[a.Job.Layout]; master != "" {
		pods += ", the " + master + " among them"
	}
	if namespace := a.Job.GetNamespace(); namespace != "" {
		command += " -n " + namespace
	}
	return plaintext.Line(fmt.Sprintf("Raise %s, free some of it, or ask for less. It must hold the job's %s: %s", quota, pods, command))
}

var masterOf = map[attempt.Layout]string{attempt.PeersAndCoordinator: "coordinator", attempt.PeersAndStore: "rendezvous store"}

// ForMissingPods is for pods that do not exist, where no event says why. A dump seldom has events, and they expire.
func ForMissingPods(a *attempt.Attempt) string {
	return plaintext.Line(fmt.Sprintf("Wait, or see whether a quota or a queue holds pods back: kubectl describe %s %s -n %s",
		strings.ToLower(a.Job.Kind), a.Job.GetName(), a.Job.GetNamespace()))
}
