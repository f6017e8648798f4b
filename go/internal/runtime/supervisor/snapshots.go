package supervisor

import (
	"context"
	"log"
	"path/filepath"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/holder"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
)

// KeepState is how the ranks' state is kept through a restart.
type KeepState string

// The ways, as in the option keep-state.
const (
	KeepSnapshots  KeepState = "auto"
	KeepCheckpoint KeepState = "checkpoint"
	KeepNothing    KeepState = "none"
)

// startHolder leaves the supervisor without one where no snapshots are taken.
func (s *supervisor) startHolder(ctx context.Context) {
	if s.KeepState != KeepSnapshots {
		return
	}
	listener, err := listenOnFile(filepath.Join(s.Folder, holderSocketName))
	if err == nil {
		s.holder, err = holder.Start(ctx, listener, holder.Options{Host: s.Host, Token: s.Token, Places: s.Places})
	}
	if err != nil {
		log.Printf("no snapshots will be taken: %v", err)
		return
	}
	s.holderChanged, s.courierWanted, s.Keeping = s.holder.Changed, s.holder.CourierWanted, s.holder.Keeping()
}

// consultHolder comes before each decision, so that a pod with a notice never goes before it has begun to write.
func (s *supervisor) consultHolder(ctx context.Context) {
	if s.holder == nil {
		return
	}
	if !s.Phase.HasRanks() {
		s.holder.LeaveSeat()
	}
	if s.HasRaised() {
		s.holder.NoteError(ctx)
	}
	if s.OwesWrite() {
		s.holder.Write(ctx, s.Order.Custody == wire.WriteLater && !s.Notified)
	}
	s.Keeping, s.Writing = s.holder.Keeping(), s.holder.IsWriting() && s.launcher != nil
}

func (s *supervisor) seatHolder(ctx context.Context) {
	if s.holder != nil {
		s.holder.TakeSeat(ctx, s.Seat, s.Order.Snapshots)
		s.Keeping = s.holder.Keeping()
	}
}
