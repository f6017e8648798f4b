package holder

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
)

// maxStrangers bounds the connections that have yet to prove that they are of this attempt. The oldest gives way.
const maxStrangers = 512

// peerRequest is a line from another pod's holder. Its Do says which other fields it has.
type peerRequest struct {
	Do     peerVerb      `json:"do"`
	Part   manifest.Part `json:"part,omitzero"`
	Piece  string        `json:"piece,omitempty"`
	Offset int64         `json:"offset,omitempty"`
	From   string        `json:"from,omitempty"`
	File   cachedFile    `json:"file,omitzero"`
}

type peerVerb string

const (
	describePart peerVerb = "describe"
	// sendPiece is answered with the piece's bytes from the offset on.
	sendPiece peerVerb = "send"
	// copyParts has a partner fetch all parts of the part's worker, and answer once it holds them.
	copyParts    peerVerb = "copy"
	listCompiled peerVerb = "list-compiled"
	sendCompiled peerVerb = "send-compiled"
)

type peerAnswer struct {
	refusable
	Manifest manifest.Manifest `json:"manifest,omitzero"`
	Cache    cacheListing      `json:"cache,omitzero"`
}

func (h *Holder) listenToPeers(ctx context.Context) (err error) {
	if h.trust, err = trustFor(h.Token); err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp", nil)
	if err != nil {
		return err
	}
	h.address = net.JoinHostPort(h.Host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	var (
		strangers [maxStrangers]atomic.Pointer[line]
		count     int
	)
	go wire.Accept(listener, func(connection net.Conn) {
		secured, waiting := secure(connection, tls.Server, h.trust), &strangers[count%maxStrangers]
		peer := newLine(secured, timing.Silence)
		if oldest := waiting.Swap(peer); oldest != nil {
			oldest.hangUp()
		}
		count++
		go func() {
			defer peer.hangUp()
			peer.extend()
			if err := secured.handshake(ctx); waiting.CompareAndSwap(peer, nil) && err == nil {
				h.metered(func() { h.servePeer(ctx, peer) })
			}
		}()
	})
	return nil
}

func (h *Holder) dial(ctx context.Context, address string) (*line, error) {
	if h.trust == nil {
		return nil, errNotHeld
	}
	ctx, cancel := context.WithTimeout(ctx, timing.Dial)
	defer cancel()
	connection, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	secured := secure(connection, tls.Client, h.trust)
	if err := secured.handshake(ctx); err != nil {
		return nil, errors.Join(err, connection.Close())
	}
	return newLine(secured, timing.Silence), nil
}

// copyingFactor is for what goes with a copy, and no thread of this pod shows: the kernel's work on the packets, and
// that of other pods on the same CPUs.
const copyingFactor = 4

// metered charges the pace with the share of all the pod's CPUs that some copying takes.
func (h *Holder) metered(work func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := threadTime()
	work()
	h.charge(copyingFactor * (threadTime() - before) / time.Duration(runtime.GOMAXPROCS(0)))
}

func (h *Holder) servePeer(ctx context.Context, peer *line) {
	for err := error(nil); err == nil; {
		var request peerRequest
		if err = peer.receive(&request); err != nil {
			return
		}
		switch request.Do {
		case describePart, sendPiece:
			err = h.servePart(peer, request)
		case copyParts:
			err = h.copyFrom(ctx, peer, request)
		case listCompiled:
			err = peer.send(peerAnswer{Cache: h.compiled.list()})
		case sendCompiled:
			err = h.compiled.send(peer, request.File)
		default:
			err = peer.refuse(errors.New("the request is unknown"))
		}
	}
}

func (h *Holder) servePart(peer *line, request peerRequest) error {
	opened, err := h.shelf.open(request.Part)
	if err != nil {
		return peer.refuse(err)
	}
	defer h.shelf.release(opened.slots...)
	if request.Do == describePart {
		return peer.send(peerAnswer{Manifest: opened.Manifest})
	}
	piece, content, err := opened.find(request.Piece)
	if err != nil || request.Offset < 0 || request.Offset > piece.Size || request.Offset%manifest.ChunkSize != 0 {
		return peer.refuse(errors.New("the part has no such bytes"))
	}
	if err := peer.send(peerAnswer{}); err != nil {
		return err
	}
	return h.shelf.dropIfDamaged(content, content.sendInPlace(peer, piece, request.Offset))
}

// copyFrom refuses a pod that was frozen, and has woken up after its generation. A copy in a pod that is leaving would
// only hold the restart up: the successor fetches one.
func (h *Holder) copyFrom(ctx context.Context, peer *line, request peerRequest) error {
	if request.Part.Check() != nil || request.Part.ID.Origin != h.seated().Origin() {
		return peer.refuse(errors.New("it is in another generation"))
	}
	var isLeaving bool
	if h.locked(func() { isLeaving = h.isLeaving }); isLeaving {
		return peer.send(peerAnswer{})
	}
	for _, part := range request.Part.ID.PartsOf(request.Part.Worker) {
		if err := h.fetch(ctx, part, []string{request.From}, true); err != nil {
			return peer.refuse(err)
		}
	}
	return peer.send(peerAnswer{})
}
