package supervisor

import (
	"log"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

// askRanks leaves out a rank that owes an answer, so that questions do not pile up on it.
func (s *supervisor) askRanks(now time.Time) {
	for line, r := range s.heard {
		if r.askedAt.IsZero() {
			r.askedAt = now
			line.ask(request{Save: s.save, Stop: s.stopOrderFor(r)})
		}
	}
}

// passOnOrder tells the ranks what is new in the order for their seat.
func (s *supervisor) passOnOrder(now time.Time) {
	if s.Order.Seat != s.Seat {
		s.save = wire.Save{}
		return
	}
	if s.Order.Save != s.save {
		isNew := s.Order.Save.At != s.save.At
		s.save = s.Order.Save
		for line := range s.heard {
			line.ask(request{Save: s.save})
		}
		if isNew && s.Notified {
			log.Print("told to stop: the ranks will save at the next step")
		}
	}
	if inquiry := s.Order.Inquiry; inquiry != s.inquiry && inquiry.AtMilli != 0 {
		s.inquire(now)
	}
}
