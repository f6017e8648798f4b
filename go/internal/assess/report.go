package assess

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
)

const (
	// maxLogs bounds the logs that one round reads. The first crashes have the cause.
	maxLogs = 16
	// logWindow keeps errors that a worker recovered from out of the log that explains its crash.
	logWindow = 2 * time.Minute
	// clockSlack allows for whole-second timestamps, and for nodes whose clocks differ.
	clockSlack = 2 * time.Second
	// falloutWindow is how long after a loss a crash without an exception is put down to it. NCCL's watchdog waits 10 minutes.
	falloutWindow = 15 * time.Minute
)

// report is a worker's account of its own bad end: an error file, or the log of a crash.
type report struct {
	exception
	// who is nil for an unsigned error file, and for one whose pod is no longer known.
	who  *member
	at   time.Time
	file *core.ContainerError
}

// readFiles turns error files into reports, but for those of workers that were being taken away.
func (s *situation) readFiles() {
	byName := map[string]*member{}
	for i := range s.members {
		byName[s.members[i].pod.Name] = &s.members[i] // the newest pod of a name comes last
	}
	for _, file := range s.Evidence.Files.Errors {
		r := report{exception: readErrorFile(file.GetMessage()), file: file, at: s.Now, who: s.signer(file, byName)}
		if file.GetTimestamp().IsValid() {
			r.at = file.GetTimestamp().AsTime()
		}
		if s.excused(r) {
			continue
		}
		if r.who != nil {
			r.who.reported = true
		} else if file.GetWorker() == "" {
			s.doubtCleanExits()
		}
		s.reports = append(s.reports, r)
	}
}

func (s *situation) signer(file *core.ContainerError, byName map[string]*member) *member {
	switch {
	case file.GetWorker() != "":
		return byName[file.GetWorker()]
	case len(s.members) == 1:
		return &s.members[0]
	default:
		return nil
	}
}

// doubtCleanExits is for an unsigned error file, which any worker that exited 0 may have written.
func (s *situation) doubtCleanExits() {
	for _, m := range s.filter(func(m *member) bool { return m.clean() }) {
		m.reported = true
	}
}

func (s *situation) excused(r report) bool {
	switch {
	case r.at.Unix() < s.next.ResumedAt:
		return true
	case r.who == nil:
		return false
	case r.who.state == lost:
		return r.class != bug || !r.at.Before(r.who.lostAt.Add(-clockSlack))
	default:
		// The file is from an earlier pod of that name, or from a run that the container has recovered from.
		return r.at.Before(r.who.pod.CreationTimestamp.Add(-clockSlack)) ||
			r.who.exit == nil && r.at.Before(r.who.startedAt().Add(-clockSlack))
	}
}

// crashes returns the members that exited with an error and left no file, earliest first.
func (s *situation) crashes() []*member {
	crashes := s.filter(func(m *member) bool {
		restarts := s.Job.Terms.RestartInPlace && !s.Job.Finished() && m.pod.Spec.RestartPolicy != "Never"
		outlivedLeader := s.Job.led && s.chief != nil && s.chief.clean() && m.crashed() && byExitTime(s.chief, m) <= 0
		return m.crashed() && m.role != store && !m.reported && !restarts && !outlivedLeader
	})
	slices.SortStableFunc(crashes, byExitTime)
	return crashes
}

func (s *situation) logRequests() []LogRequest {
	var requests []LogRequest
	for _, m := range s.crashes() {
		if !m.gone && len(requests) < maxLogs {
			requests = append(requests, LogRequest{
				Pod: m.pod.Name, Container: m.status.Name,
				Previous: m.status.State.Terminated == nil, Since: m.exit.FinishedAt.Add(-logWindow),
			})
		}
	}
	return requests
}

// readCrashes adds a report for each crash, and puts all reports in order.
func (s *situation) readCrashes() {
	for _, m := range s.crashes() {
		r := report{exception: readLog(cmp.Or(s.Evidence.Logs[m.pod.Name], m.exit.Message)), who: m, at: m.exit.FinishedAt.Time}
		if m.status.Name == operatorInit {
			r.class = storeGone
		}
		s.reports = append(s.reports, r)
	}
	for i := range s.reports {
		r := &s.reports[i]
		if followsLoss := s.losses() > 0 && r.at.Sub(time.Unix(s.next.LastLossAt, 0)) < falloutWindow; r.class == opaque && !followsLoss {
			r.class = bug
		}
	}
	slices.SortStableFunc(s.reports, func(a, b report) int { return a.at.Compare(b.at) })
}

// firstReport returns the earliest report of a matching class, or nil.
func (s *situation) firstReport(matches func(class) bool) *report {
	for i := range s.reports {
		if matches(s.reports[i].class) {
			return &s.reports[i]
		}
	}
	return nil
}

func isBug(c class) bool { return c == bug }

func (r *report) sentence() string {
	subject := "A worker"
	if r.who != nil {
		subject = r.who.subject()
	} else if r.file.GetWorker() != "" {
		subject = "Pod " + r.file.GetWorker()
	}
	switch {
	case r.summary != "":
		return subject + " failed: " + oneLine(r.summary, maxHeadline)
	case r.file != nil:
		return subject + " wrote an error file without a message"
	case r.who.exit.Reason == "StartError":
		return subject + " could not start: " + oneLine(r.who.exit.Message, maxHeadline)
	default:
		return fmt.Sprintf("%s failed: container %s exited with code %d", subject, r.who.status.Name, r.who.exit.ExitCode)
	}
}

// verdict fails the task with the report. An error file keeps its code and its kind.
func (r *report) verdict() *Verdict {
	v := Fail(WorkerFailed, compose(r.sentence(), r.trace)).blaming(r.who, r.at)
	if r.file != nil {
		v.Code, v.Worker = cmp.Or(Code(oneLine(r.file.GetCode(), 100)), v.Code), cmp.Or(v.Worker, oneLine(r.file.GetWorker(), 253))
		v.charged(cmp.Or(r.file.GetOrigin(), user), r.file.GetKind() == core.ContainerError_RECOVERABLE)
	}
	return v
}
