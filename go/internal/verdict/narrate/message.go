// Package narrate turns a verdict and the facts behind it into the sentences that people read. It decides nothing.
package narrate

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/flyte-elastic/flyte-elastic/go/internal/diagnose"
	"github.com/flyte-elastic/flyte-elastic/go/internal/plaintext"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/attempt"
	"github.com/flyte-elastic/flyte-elastic/go/internal/verdict/rules"
)

const maxDetail = 6000

// Message returns the reason for a phase, or the error of a failure. Its first line names the cause.
func Message(a *attempt.Attempt, v *rules.Verdict) string {
	headline, detail := sentences[v.Finding](scene{a, v})
	detail = strings.Trim(plaintext.Clean(detail), "\n")
	if strings.TrimSpace(detail) == "" {
		return plaintext.Line(headline)
	}
	return plaintext.Line(headline) + "\n\n" + plaintext.End(detail, maxDetail)
}

// scene is what a sentence is made from.
type scene struct {
	*attempt.Attempt
	*rules.Verdict
}

func (s scene) job() string { return s.Job.Kind + " " + s.Job.GetName() }

const (
	storeNeeded   = ". Training cannot go on without it"
	leaveOutNodes = "Have the tool that starts torchrun leave out --nnodes, or pass it $PET_NNODES. "
	unevenSteps   = "The ranks may disagree on the number of steps, as they do when their shares of the data are uneven"
)

var sentences = [rules.Findings]func(scene) (headline, detail string){
	rules.Succeeded: func(scene) (string, string) { return "", "" },
	rules.Progress:  func(s scene) (string, string) { return progress(s.Attempt), "" },
	rules.Suspended: func(scene) (string, string) { return "Suspended: waiting to be admitted or resumed", "" },
	rules.Resuming: func(scene) (string, string) {
		return "Resuming: waiting for the pods from before the suspension to go", ""
	},
	rules.Finishing: func(s scene) (string, string) {
		return "Training has ended; waiting for " + shortNames(s.StillWorking, 3) + " to finish", ""
	},
	rules.AwaitingCause: func(s scene) (string, string) {
		return failure(s.Fact) + "; waiting for the other pods to show the cause", ""
	},
	rules.AwaitingError: func(s scene) (string, string) {
		return "Training has failed; waiting for pod " + s.Ending.Pod.Name + " to report its error", ""
	},
	rules.AwaitingSave: func(s scene) (string, string) {
		return loss(s.Fact) + "; waiting for it to end, since it may be saving", ""
	},

	rules.TaskError:    scene.theError,
	rules.OutOfMemory:  scene.theError,
	rules.Interrupted:  scene.theError,
	rules.MachineFault: scene.theError,
	rules.DownloadFailed: func(s scene) (string, string) {
		return failure(s.Fact), paragraphs("If that happens again, check the blob store, and that pods can reach it.", s.Fact.Cause.Detail)
	},
	rules.OverStorageLimit: func(s scene) (string, string) {
		return subject(s.Member) + " was evicted: " + s.Member.Pod.Status.Message, ""
	},
	rules.PodPastDeadline: func(s scene) (string, string) {
		return fmt.Sprintf("%s ran past its activeDeadlineSeconds of %d", subject(s.Member), ptr.Deref(s.Member.Pod.Spec.ActiveDeadlineSeconds, 0)), ""
	},
	rules.JobPastDeadline: func(s scene) (string, string) {
		return fmt.Sprintf("%s ran past its active deadline of %s", s.job(), s.Limit), ""
	},
	rules.RestartsUsedUp: scene.restartsUsedUp,
	rules.JobDeleted:     func(s scene) (string, string) { return Deleted(s.Job.GetName()), lastLoss(s.Attempt) },
	rules.JobFailedUnexplained: func(s scene) (string, string) {
		return s.job() + " failed, and its pods show no cause: " + s.Job.FailureMessage(), ""
	},
	rules.NoOutputs: scene.noOutputs,
	rules.NoResultInTime: func(s scene) (string, string) {
		return fmt.Sprintf("%s wrote no result within %s of the end of training", subject(s.Member), s.Limit), ""
	},
	rules.NoSignOfSuccess: func(s scene) (string, string) {
		return s.job() + " is marked Succeeded, but neither a pod nor a result file shows that training finished", ""
	},
	rules.TrainedApart: scene.trainedApart,

	rules.RuntimeCannotStart: scene.runtimeCannotStart,
	rules.NotRestartable:     scene.notRestartable,
	rules.Hung:               scene.hung,
	rules.LaunchedAlone: func(s scene) (string, string) {
		return fmt.Sprintf("The command starts torchrun with --nnodes=1 in each of the task's %d pods, so they cannot train together", s.Job.Workers),
			leaveOutNodes + "If each pod is to work alone, add --standalone."
	},

	rules.StoreOutOfMemory: func(s scene) (string, string) {
		return failure(s.Fact) + ". Raise it in plugins.elastic.rendezvous-pod", ""
	},
	rules.StoreCannotStart: scene.storeCannotStart,
	rules.StoreExited: func(s scene) (string, string) {
		return subject(s.Member) + " " + hindrance(s.Member) + storeNeeded, s.Member.Exit.Message
	},
	rules.StoreLost:        scene.storeLost,
	rules.StoreUnreachable: scene.storeUnreachable,

	rules.PodLost:      scene.podLost,
	rules.NotRecovered: scene.notRecovered,
	rules.RankZeroLost: func(s scene) (string, string) {
		return loss(s.Fact) + " while it held rank 0, after the other ranks had finished. Its last work may not be saved", ""
	},
	rules.LostBeforeResult: func(s scene) (string, string) {
		return cmp.Or(lastLoss(s.Attempt), loss(nil)) + ", and training ended without a result", ""
	},
	rules.CheckpointAtRisk: scene.checkpointAtRisk,
	rules.TooManyReplacements: func(s scene) (string, string) {
		return fmt.Sprintf("Workers were replaced or restarted %d times, and max-replacements is %d",
			s.Memory.Losses+s.Memory.Restarts, s.Job.Terms.MaxReplacements), lastLoss(s.Attempt)
	},

	rules.ContainerBlocked: scene.containerBlocked,
	rules.PodsRefused: func(s scene) (string, string) {
		return "The API server refuses the pods of " + s.job() + ": " + s.Refusal(), ""
	},
	rules.OperatorSilent: scene.operatorSilent,
	rules.PendingTooLong: func(s scene) (string, string) {
		return fmt.Sprintf("%s has been pending for more than %s: %s", subject(s.Member), s.Limit, hindrance(s.Member)), ""
	},
	rules.NoCoordinatorTooLong: scene.coordinatorOutOfReach,
	rules.BelowQuorumTooLong: func(s scene) (string, string) {
		if s.HasQuorum() && s.LacksCoordinator() {
			return s.coordinatorOutOfReach()
		}
		return fmt.Sprintf("Too few pods have run for %s: %s", s.Limit, progress(s.Attempt)), lastLoss(s.Attempt)
	},
	rules.GaveUpOnQuorum: func(s scene) (string, string) {
		return who(s.Fact) + " gave up waiting for the others: " + progress(s.Attempt), paragraphs(lastLoss(s.Attempt), s.Fact.Cause.Detail)
	},
}

// Deleted tells of an object that no longer exists.
func Deleted(name string) string { return name + " was deleted before the task had ended" }

func paragraphs(first, rest string) string { return first + "\n\n" + plaintext.End(rest, maxDetail/2) }

func (s scene) theError() (string, string) {
	if s.Ending != nil && s.Ending.PeerReturned {
		return who(s.Fact) + " lost a peer that had returned. " + unevenSteps, paragraphs(failure(s.Fact), s.Fact.Cause.Detail)
	}
	return failure(s.Fact), s.Fact.Cause.Detail
}

func (s scene) restartsUsedUp() (string, string) {
	if s.Fact == nil {
		return s.job() + " has used up its restarts", s.Job.FailureMessage()
	}
	return fmt.Sprintf("%s (after %d restarts)", failure(s.Fact), s.Memory.Restarts), s.Fact.Cause.Detail
}

func (s scene) noOutputs() (string, string) {
	if s.DeclaresOutputs && !s.HasOutputs() {
		return who(s.Fact) + " exited with code 0, but the task wrote no outputs", ""
	}
	return who(s.Fact) + " exited with code 0, but nothing shows that rank 0 finished", s.Fact.Cause.Detail
}

func (s scene) trainedApart() (string, string) {
	headline := fmt.Sprintf("%s finished without pod %s, though the task needs %d nodes: its launcher was started for fewer, "+
		"as by torchrun --nnodes=1", subject(s.Member), s.Fact.Pod, s.Job.Quorum())
	return headline, paragraphs(leaveOutNodes+failure(s.Fact), s.Fact.Cause.Detail)
}

func (s scene) storeCannotStart() (string, string) {
	return fmt.Sprintf("%s could not start. Image %s must have python3 with torch; name one that does in the option "+
		"flyte-elastic/rendezvous-image, or set flyte-elastic/rendezvous to worker-0", who(s.Fact), s.Fact.Member.Container.Image), s.Fact.Member.Exit.Message
}

func (s scene) storeLost() (string, string) {
	if s.Fact == nil {
		return "The rendezvous store, pod " + s.Job.GetName() + "-master-0, was deleted" + storeNeeded, ""
	}
	return loss(s.Fact) + storeNeeded, ""
}

func (s scene) storeUnreachable() (string, string) {
	return failure(s.Fact), paragraphs("If pods start far apart, raise read_timeout and join_timeout: in rdzv_configs for flytekit, "+
		"in the option flyte-elastic/rendezvous-conf for torchrun.", s.Fact.Cause.Detail)
}

func (s scene) podLost() (string, string) {
	if s.Fact == nil && s.Memory.LastLoss != "" {
		return s.Memory.LastLoss, ""
	}
	return loss(s.Fact), ""
}

// notRecovered gives only the advice that applies.
func (s scene) notRecovered() (string, string) {
	headline, detail := cmp.Or(s.Memory.LastLoss, loss(s.Fact.Incident.Loss)), paragraphs(failure(s.Fact), s.Fact.Cause.Detail)
	workers := s.Count.Running + s.Count.Exited
	switch {
	case s.Fact.Cause.Kind == diagnose.WrongWorldSize:
		return fmt.Sprintf("%s, and the task cannot train in a world of %d of its %d workers. Give it a fixed size",
			headline, s.Fact.Incident.Survivors, s.Job.FullWorld()), detail
	case s.Job.Recovery != attempt.Replacement:
		return headline, detail
	case s.RestartsSpentOnLosses() && s.Job.Layout != attempt.LauncherAndHosts:
		return headline + ", and the other workers did not recover. Each loss costs them one of max_restarts, and none was left", detail
	default:
		return fmt.Sprintf("%s, and training did not recover with %d of %d workers", headline, min(workers, s.Job.FullWorld()), s.Job.FullWorld()), detail
	}
}

func (s scene) checkpointAtRisk() (string, string) {
	cause := cmp.Or(lastLoss(s.Attempt), "A worker was restarted")
	if s.Change.Suspended {
		cause = s.job() + " was suspended"
	}
	return cause + ". The attempt ends so that the next one resumes from its Flyte checkpoint",
		"ctx.checkpoint restores only the previous attempt. A task that reads its own checkpoints can set flyte-elastic/retry-policy to replica."
}

func (s scene) operatorSilent() (string, string) {
	if s.Job.OwnPods != nil {
		return "Propeller cannot create the pods of " + s.job() + ": " + s.Refusal(), ""
	}
	if s.Refusal() != "" {
		return "The training operator cannot create the pods of " + s.job() + ": " + s.Refusal(), ""
	}
	return fmt.Sprintf("The training operator has not acted on %s within %s", s.job(), s.Limit), ""
}
