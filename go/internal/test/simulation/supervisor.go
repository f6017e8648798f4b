package simulation

import (
	"syscall"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/worker"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/go/internal/test/fixtures"
)

// supervisor stands for all that is around the worker's state machine, down to flytekit.
type supervisor struct {
	worker.Worker
	holder
	world  *world
	pod    *pod
	exited bool

	line                *line
	resolved            *pod
	resolvedUntil       int
	redialAt, orderedAt int
	lastProbe           wire.Probe

	// rank is that of its last seat.
	rank *rank
	// then is what the task's command is about to do, at thenAt.
	then   func()
	thenAt int
}

func (w *world) startSupervisor(p *pod) *supervisor {
	s := &supervisor{world: w, pod: p}
	s.Status = wire.Status{Pod: report.Pod{Name: p.Name, UID: string(p.UID)}, Phase: wire.Starting}
	s.ProbeAddress, s.Unjoined = wire.Address{Host: s.Pod.UID, Port: w.now}, true
	s.startHolder()
	downloadFails := w.faults.failingDownloads > 0
	if downloadFails {
		w.faults.failingDownloads--
	}
	s.after(w.between(2, 10), func() {
		if s.Unjoined = downloadFails; downloadFails {
			w.truth.failedStarts++
			w.disturbFor(0)
			p.log.last = w.failedDownload
			s.exit(1)
			return
		}
		s.Phase, s.Launcher = wire.Ready, wire.Launcher{MinWorkers: w.task.minWorkers, MaxWorkers: w.task.maxWorkers, Processes: 1, MaxRestarts: w.task.maxRestarts}
		s.takeAddress()
	})
	w.supervisors = append(w.supervisors, s)
	return s
}

func (s *supervisor) takeAddress() { s.Address = wire.Address{Host: s.Pod.UID, Port: s.world.now} }

func (s *supervisor) after(seconds int, then func()) { s.then, s.thenAt = then, s.world.now+seconds }

func (s *supervisor) terminate() { s.Notified = true }

func (s *supervisor) end() {
	s.rank.kill()
	s.world.hangUp(s)
	s.exited = true
}

func (s *supervisor) tick() {
	if then := s.then; !s.exited && then != nil && s.world.now >= s.thenAt {
		s.then = nil
		then()
	}
	if s.exited {
		return
	}
	if s.Phase == wire.Running && !s.rank.runs && !s.NoticePassedOn() {
		s.RanksEnded(s.rank.end)
		s.takeAddress()
	}
	s.moveParts()
	s.obey()
}

func (s *supervisor) obey() {
	s.CutOff = s.world.now-s.orderedAt >= 3
	for next := s.Next(); next != worker.Wait; next = s.Next() {
		s.do(next)
	}
	s.Saving, s.Stalled = wire.Saving{}, nil
	if s.Phase != wire.Running || !s.rank.runs {
		return
	}
	if s.Order.Seat == s.Seat {
		s.rank.obey(s.Order.Save)
		s.Answer = s.rank.answer(s.Order.Inquiry)
	}
	seatIsConfirmed := s.Order.Seat == s.Seat && s.line != nil && s.line.heardAt == s.world.now
	s.rank.cutOff = !s.pod.node.isConnected(s.world.now) || s.rank.cutOff && !seatIsConfirmed
	s.Saving, s.Stalled = s.rank.saving, s.rank.still(s.world.now, s.world.task.seesWaits)
}

func (s *supervisor) do(next worker.Action) {
	w := s.world
	switch next {
	case worker.StartRanks:
		s.takeSeat()
		s.after(w.between(1, 2), func() { s.Phase, s.rank = wire.Running, w.startRank(s) })
	case worker.StopRanks:
		s.rank.endAt(w.now+w.between(0, 2), worker.RankEnd{ExitCode: -int(syscall.SIGKILL)})
	case worker.PassOnNotice:
		s.passOnNotice()
	case worker.LetReturn:
		s.after(w.between(1, 5), s.upload)
	case worker.Dismiss:
		s.after(1, func() { s.exit(killedCode) })
	}
}

// passOnNotice has flytekit exit 0 while it is in torch's launcher, as it does.
func (s *supervisor) passOnNotice() {
	w, code := s.world, 0
	if s.Phase == wire.Starting || s.RunIsOver() {
		code = terminatedCode
	}
	s.rank.endAt(w.now, worker.RankEnd{ExitCode: -int(syscall.SIGTERM)})
	s.after(w.between(1, 2), func() {
		s.LauncherLeft()
		s.after(w.between(1, 2), func() { s.exit(code) })
	})
}

// upload exits 0 after an error too, as flytekit does.
func (s *supervisor) upload() {
	w := s.world
	if !s.pod.node.reports(w.now) && !s.pod.node.isConnected(w.now) {
		s.after(1, s.upload)
		return
	}
	switch {
	case s.Phase != wire.Succeeded:
		file := fixtures.ErrorFile(s.pod.Name, w.now, s.rank.exception)
		w.propeller.execution.upload("error-"+s.pod.Name+".pb", &core.ErrorDocument{Error: file})
	case s.Seat.Index == 0 && w.task.declaresOutputs:
		w.propeller.execution.upload("outputs.pb", &core.LiteralMap{})
		w.truth.outputsWritten = true
	}
	s.exit(0)
}

func (s *supervisor) exit(code int) {
	var message string
	code, account := s.LastWord(code, s.pod.log.last)
	if account != nil {
		message = account.Message()
	}
	s.world.endContainer(s.pod, code, message)
}
