// Package supervisor is the parent of a task's command. It tells the coordinator how its pod stands, and carries the
// coordinator's orders out, with the shim's help. The command keeps its streams, its signals and its exit code.
package supervisor

import (
	"cmp"
	"context"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/coordinator"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/holder"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/worker"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/report"
	"github.com/flyte-elastic/flyte-elastic/python"
)

const (
	// cannotStart is a shell's exit code for a command that it does not find.
	cannotStart = 127
	unseenRanks = "the shim did not load in the process that starts the ranks: that ignores PYTHONPATH, or is not torch's launcher"
)

// Options configure a supervisor.
type Options struct {
	Command []string
	// Folder is where the runtime is installed. The supervisor also keeps its socket there.
	Folder string
	// Coordinator is a host and a port. Without one, the pod is the whole job, and the supervisor coordinates it.
	Coordinator, Token string
	Pod                report.Pod
	// Host is the address under which the other workers reach this one.
	Host string
	// MaxWorkers is the job's largest world.
	MaxWorkers int
	Warm       bool
	KeepState  KeepState
	// Places are those of the task's attempts in the blob store, the present one's first.
	Places []string
	// HangTimeout is for a pod that is the whole job.
	HangTimeout time.Duration
	// RendezvousPort is where torch's own store would listen.
	RendezvousPort int
	TerminationLog string
}

type supervisor struct {
	Options
	worker.Worker
	link *link
	// orderedAt is when the coordinator last spoke, and probe the last that it asked for.
	orderedAt time.Time
	probe     wire.Probe
	child     int
	output    output
	// launcher is nil unless one is attached. host is the address that it was told to use, if any.
	launcher *shim
	host     string
	ranks    []rank
	heard    heardRanks
	// exiting are the ranks that have hung up, which is the last that their Python does.
	exiting map[int]bool
	// returnedAt is when the task's code came to its end in a rank, by its number.
	returnedAt map[int]time.Time
	// unfinished are the saves of this generation's ranks that have ended in mid-save.
	unfinished []wire.Saving
	// save and inquiry are the last that the ranks were given. stacksDue fires when they have had time to answer.
	save      wire.Save
	inquiry   wire.Inquiry
	stacksDue <-chan time.Time
	// news is the last that the coordinator has had for the log.
	news string
	// shimWorks is true once any launcher has asked to attach.
	shimWorks bool
	// stop is nil unless the generation's processes are being ended.
	stop      *stop
	leftovers leftovers
	// holder and its channels are nil where no snapshots are taken.
	holder                       *holder.Holder
	holderChanged, courierWanted <-chan struct{}
}

// Run runs the command to its end, and returns the exit code for the container.
func Run(ctx context.Context, options Options) int {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &supervisor{Options: options, heard: heardRanks{}}
	s.Status = wire.Status{Pod: options.Pod, Phase: wire.Starting}
	s.Unjoined = options.Coordinator != ""
	signals, children, messages := make(chan os.Signal, 8), make(chan os.Signal, 1), make(chan message)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH)
	signal.Notify(children, syscall.SIGCHLD)
	adoptOrphans()
	if err := s.prepare(ctx, messages); err != nil {
		s.detach("the supervisor cannot use its folder: " + err.Error())
	}
	s.startHolder(ctx)
	if err := s.startCommand(); err != nil {
		log.Print(err)
		return cannotStart
	}
	s.link = newLink(s.Coordinator, s.Token, s.Status)
	s.ProbeAddress = s.link.answerProbes(ctx, s.Host)
	s.link.tell(s.Status)
	go s.link.keep(ctx)
	for looks, probed := time.Tick(timing.RankPoll), make(chan wire.ProbeResult); ; {
		select {
		case <-children:
			if code, ended := reap(s.child); ended {
				return s.finish(code)
			}
		case received := <-signals:
			s.onSignal(received.(syscall.Signal))
		case m := <-messages:
			s.onMessage(m)
		case s.Order = <-s.link.orders:
			s.orderedAt = time.Now()
			s.logNews(s.Order.News)
			s.startProbe(ctx, probed)
			if s.holder != nil {
				s.holder.Follow(ctx, s.Order, s.Notified)
			}
		case <-s.holderChanged:
		case <-s.courierWanted:
			if s.launcher != nil {
				s.launcher.tell(command{Do: startCourier})
			}
		case s.Probed = <-probed:
		case <-looks:
			s.lookForRanks()
			s.askRanks(time.Now())
		case <-s.stacksDue:
			s.answerInquiry()
		case <-s.stop.due():
		}
		s.CutOff = time.Since(s.orderedAt) >= timing.CutOff
		s.pursueStop(time.Now())
		s.consultHolder(ctx)
		for next := s.Next(); next != worker.Wait; next = s.Next() {
			s.do(ctx, next)
		}
		s.passOnOrder(time.Now())
		s.heard.describe(&s.Status, s.unfinished, time.Now())
		s.listReturned(time.Now())
		if s.Phase.HasRanks() {
			s.Progress.LastLines = cmp.Or(lastLines(s.output.end()), s.Progress.LastLines)
		}
		s.link.tell(s.Status)
	}
}

// prepare puts the shim on the path only if all else has worked.
func (s *supervisor) prepare(ctx context.Context, messages chan<- message) error {
	stale, _ := filepath.Glob(filepath.Join(s.Folder, raisedPrefix+"*"))
	for _, path := range stale {
		_ = os.Remove(path)
	}
	if s.Coordinator == "" {
		path := filepath.Join(s.Folder, "coordinator.sock")
		listener, err := listenOnFile(path)
		if err != nil {
			return err
		}
		s.Coordinator = "unix://" + path
		options := coordinator.Options{Job: coordinator.Job{Workers: 1, HangTimeout: s.HangTimeout}, Token: s.Token, Reports: io.Discard}
		go coordinator.Serve(ctx, listener, options)
	}
	if err := listen(s.Folder, messages); err != nil {
		return err
	}
	return os.Setenv("PYTHONPATH", python.SearchPath(s.Folder, os.Getenv("PYTHONPATH")))
}

func (s *supervisor) startCommand() error {
	path, err := exec.LookPath(s.Command[0])
	if err != nil {
		return err
	}
	child, err := os.StartProcess(path, s.Command, &os.ProcAttr{Files: s.output.streams()})
	if err == nil {
		s.child = child.Pid
	}
	return err
}

func (s *supervisor) finish(code int) int {
	code, account := s.LastWord(code, s.output.take(timing.LastLogCatchUp))
	if account == nil {
		return code
	}
	if own, _ := os.ReadFile(s.TerminationLog); len(own) == 0 || account.LeftItsMachine() {
		_ = os.WriteFile(s.TerminationLog, []byte(account.Message()), 0o600) // the plugin can do without it
	}
	return code
}

// onSignal holds SIGTERM back, however often it comes, until the ranks have saved and ended.
func (s *supervisor) onSignal(received syscall.Signal) {
	if received == syscall.SIGTERM && !s.NoticePassedOn() {
		s.Notified = true
		return
	}
	_ = syscall.Kill(s.child, received)
}

// terminateTask gives SIGTERM to the launcher first. A shell between them would die of it, and take the container along.
func (s *supervisor) terminateTask() {
	target := s.child
	if s.launcher != nil {
		target = s.launcher.pid
	}
	_ = syscall.Kill(target, syscall.SIGTERM)
}

func (s *supervisor) onMessage(m message) {
	switch {
	case m.Event == wantsToAttach:
		s.shimWorks, s.Unjoined = true, false
		m.from.tell(command{Do: s.answer(m)})
	case m.Event == cannotAttach:
		s.detach(m.Why)
	case m.Event == rankSpeaks && s.Phase.HasRanks():
		m.Saving.Able = m.Saving.Able && s.KeepState != KeepNothing
		s.heard.hear(m, time.Now())
		s.noteProgress(s.heard[m.from])
		s.leftovers.note(m.rankState)
		if s.holder != nil {
			s.holder.NoteCompileCache(m.CompileCaches)
		}
		delete(s.exiting, m.PID) // it has started over in a new Python
		s.noteReturn(m.rankState, time.Now())
	case m.Event == rankGoesCold:
		s.Why = wire.Text(m.Why)
	case m.Event == hungUp && s.heard[m.from] != nil:
		s.onRankLeft(m.from)
	case m.from != s.launcher:
	case m.Event == isReady:
		s.Phase, s.Why, s.Address = wire.Ready, wire.Text(m.Why), s.freeAddress()
	case m.Event == ranksStarted:
		s.Phase, s.ranks = wire.Running, m.Ranks
	case m.Event == rankHasFailed:
		s.holdCollection(time.Now())
	case m.Event == ranksEnded:
		s.onRanksEnded(m.ExitCodes, time.Now())
	case m.Event == hungUp:
		s.onLauncherLeft()
	}
}

// answer leaves to torch a launch that is not the job's training: one on this pod alone, or one after it.
func (s *supervisor) answer(m message) verb {
	fitsJob := (m.Launcher.MaxWorkers > 1) == (s.MaxWorkers > 1) && m.Launcher.Check() == nil
	if s.launcher != nil || s.RunIsOver() {
		return stayAway
	}
	if s.LoneLaunch = ""; !fitsJob {
		if m.Launcher.MaxWorkers == 1 && m.Endpoint == os.Getenv("PET_RDZV_ENDPOINT") {
			s.LoneLaunch = wire.Text(m.RunID)
		}
		return stayAway
	}
	s.launcher, s.host = m.from, m.Host
	s.launcher.pid = m.PID
	s.Phase, s.Launcher, s.Why = wire.Starting, m.Launcher, ""
	if s.Warm {
		return attachWarm
	}
	return attachCold
}

func (s *supervisor) detach(why string) {
	if s.launcher == nil && !s.RunIsOver() && s.Phase != wire.Detached {
		s.Phase, s.Why, s.Unjoined = wire.Detached, wire.Text(why), false
	}
}

func (s *supervisor) lookForRanks() {
	if s.Phase == wire.Starting && !s.shimWorks && trainsUnseen(s.RendezvousPort) {
		s.detach(unseenRanks)
	}
}

// freeAddress has a new port for each generation, so that the ranks of an old one cannot join it.
func (s *supervisor) freeAddress() wire.Address {
	address := wire.Address{Host: wire.Text(cmp.Or(s.host, s.Host)), Port: s.RendezvousPort + 1}
	if listener, err := net.ListenTCP("tcp", nil); err == nil {
		address.Port = listener.Addr().(*net.TCPAddr).Port
		_ = listener.Close()
	}
	return address
}

func (s *supervisor) onRankLeft(line *shim) {
	r := s.heard[line]
	if r.owesSave() {
		s.unfinished = append(s.unfinished, r.Saving)
	}
	_ = os.Remove(s.stacksFile(r))
	delete(s.heard, line)
	s.exiting[r.PID] = true
}

func (s *supervisor) onLauncherLeft() {
	killTrees(s.rankPIDs())
	if s.NoticePassedOn() && s.launcher.pid != s.child {
		_ = syscall.Kill(s.child, syscall.SIGTERM)
	}
	s.launcher, s.ranks, s.stop, s.FinishingSave = nil, nil, nil, false
	s.LauncherLeft()
}

func (s *supervisor) rankPIDs() (pids []int) {
	for _, r := range s.ranks {
		pids = append(pids, r.PID)
	}
	return pids
}

func (s *supervisor) do(ctx context.Context, next worker.Action) {
	switch next {
	case worker.StartRanks:
		if s.Seat.Generation > 1 {
			log.Printf("starting generation %d, as worker %d of %d", s.Seat.Generation, s.Seat.Index, s.Seat.Workers)
		}
		s.clearLeftovers()
		s.seatHolder(ctx)
		s.output.take(0)
		s.Progress = wire.Progress{Generation: s.Seat.Generation}
		s.heard, s.exiting, s.returnedAt, s.unfinished = heardRanks{}, map[int]bool{}, map[int]time.Time{}, nil
		s.launcher.tell(command{Do: start, Seat: s.Seat})
	case worker.StopRanks:
		s.stopRanks(time.Now())
	case worker.PassOnNotice:
		s.terminateTask()
	case worker.LetReturn:
		s.launcher.tell(command{Do: giveResult, Culprit: s.Failure.LocalRank})
	case worker.Dismiss:
		log.Print(s.dismissal())
		killTrees([]int{s.child})
	}
}

func (s *supervisor) dismissal() string {
	switch {
	case s.Order.Leave:
		return "leaving, since this machine has a fault: " + s.Failure.Summary
	case s.Ending.LoneLaunches:
		return "stopping, since torchrun was started with --nnodes=1 in several pods, which then cannot train together"
	case s.Ending.Failed:
		return "stopping, since the task has failed in pod " + s.Ending.Pod.Name
	default:
		return "stopping, since training has finished without this pod"
	}
}
