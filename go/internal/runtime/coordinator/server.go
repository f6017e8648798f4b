package coordinator

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

const (
	// restPerDecision is how many times its own duration a decision is followed by none. Each walks all members, so one
	// for each status would cost the square of their number.
	restPerDecision = 2
	// spareGreeters is how many more connections than the job has workers may be yet to show the token.
	spareGreeters = 128
)

// Options configure a coordinator.
type Options struct {
	Job
	Token string
	// Reports gets a line whenever the state of the run changes. It must not block.
	Reports io.Writer
}

type server struct {
	Options
	// changed has a value while a decision is due.
	changed chan struct{}

	mutex sync.Mutex
	state *State
	lines map[Peer]*line
	// greeters are the connections that have yet to show the token, oldest first.
	greeters list.List
}

// line is the way to one peer. Orders replace each other, so a slow peer holds nothing up.
type line struct {
	peer Peer
	// status is nil until one has been heard, and order until one has been decided.
	status *wire.Status
	order  *wire.Order
	// due has a value while the order is to be sent.
	due    chan struct{}
	hangUp context.CancelFunc
}

// Serve coordinates the workers that connect, until the context has ended and no save needs it.
func Serve(ctx context.Context, listener net.Listener, options Options) {
	s := &server{Options: options, changed: make(chan struct{}, 1), state: NewState(options.Job, time.Now()), lines: map[Peer]*line{}}
	serving, hangUpOnAll := context.WithCancel(context.WithoutCancel(ctx))
	// No decision follows this, so the workers that it cuts off are not told to stop.
	defer hangUpOnAll()
	defer listener.Close() //nolint:errcheck // nothing is left to do about it
	go s.accept(serving, listener)
	var toldToEndAt time.Time
	for ticks, done, last := time.Tick(timing.Tick), ctx.Done(), ""; ; {
		report, took := s.decide()
		if report != last {
			last = report
			_, _ = io.WriteString(s.Reports, report) // training matters more than its log
		}
		time.Sleep(min(restPerDecision*took, timing.Tick))
		if !toldToEndAt.IsZero() && !s.isNeeded(time.Since(toldToEndAt)) {
			return
		}
		select {
		case <-done:
			toldToEndAt, done = time.Now(), nil
		case <-s.changed:
		case <-ticks:
		}
	}
}

func (s *server) decide() (report string, took time.Duration) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	now := time.Now()
	for _, dispatch := range s.state.Decide(now) {
		switch l := s.lines[dispatch.Peer]; {
		case l == nil:
		case dispatch.HangUp:
			s.close(l)
		default:
			if l.order = dispatch.Order; !dispatch.CanWait {
				signal(l.due)
			}
		}
	}
	return s.state.Report().Line(), time.Since(now)
}

func (s *server) isNeeded(sinceToldToEnd time.Duration) (needed bool) {
	s.locked(func() { needed = s.state.IsNeeded(sinceToldToEnd) })
	return needed
}

func (s *server) close(l *line) {
	delete(s.lines, l.peer)
	s.state.Drop(l.peer, time.Now())
	l.hangUp()
}

func (s *server) accept(ctx context.Context, listener net.Listener) {
	var peer Peer
	wire.Accept(listener, func(connection net.Conn) {
		peer++
		go s.serve(ctx, peer, connection, s.awaitGreeting(connection))
	})
}

// awaitGreeting bounds what strangers can take up. The oldest gives way, since a worker greets at once.
func (s *server) awaitGreeting(connection net.Conn) *list.Element {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.greeters.Len() >= s.Workers+spareGreeters {
		_ = s.greeters.Remove(s.greeters.Front()).(net.Conn).Close()
	}
	return s.greeters.PushBack(connection)
}

func (s *server) serve(ctx context.Context, peer Peer, connection net.Conn, greeter *list.Element) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = connection.Close() })
	stream, err := wire.Admit(connection, s.Token)
	s.locked(func() { s.greeters.Remove(greeter) })
	if err != nil {
		stream.Refuse(err)
		return
	}
	l := &line{peer: peer, due: make(chan struct{}, 1), hangUp: hangUp}
	s.locked(func() { s.lines[peer] = l })
	go s.speak(ctx, stream, l)
	if err := s.listen(stream, l); !errors.Is(err, io.EOF) {
		stream.Refuse(err)
	}
	s.locked(func() { s.close(l) })
	signal(s.changed)
}

// speak leaves an error to listen, which finds the connection ended.
func (s *server) speak(ctx context.Context, stream wire.ServerStream, l *line) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.due:
			var order *wire.Order
			if s.locked(func() { order = l.order }); order != nil {
				_ = stream.Send(order)
			}
		}
	}
}

// listen returns why the peer is no longer listened to.
func (s *server) listen(stream wire.ServerStream, l *line) error {
	for {
		heard, err := stream.Receive()
		if err != nil {
			return err
		}
		if heard != l.status {
			err = heard.Check()
		}
		if err != nil {
			return fmt.Errorf("the status is refused: %w", err)
		}
		s.locked(func() { s.hear(l, heard) })
	}
}

// hear answers a heartbeat with the standing order, and anything new with a decision.
func (s *server) hear(l *line, heard *wire.Status) {
	if s.lines[l.peer] == nil {
		return
	}
	s.state.Hear(l.peer, heard, time.Now())
	if heard.Equal(l.status) {
		signal(l.due)
	} else {
		signal(s.changed)
	}
	l.status = heard
}

func (s *server) locked(do func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	do()
}

func signal(flag chan<- struct{}) {
	select {
	case flag <- struct{}{}:
	default:
	}
}
