package holder

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/snapshot"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/timing"
	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/wire"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
)

// pod is a real holder, with one rank that the test plays.
type pod struct {
	*Holder
	t      testing.TB
	socket string
	end    context.CancelFunc
}

func startPod(t testing.TB, token string, places ...string) *pod {
	folder, err := os.MkdirTemp("", "pod") //nolint:usetesting // a socket's path must be short
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(folder)) })
	p := &pod{t: t, socket: filepath.Join(folder, "socket")}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: p.socket})
	require.NoError(t, err)
	ctx, end := context.WithCancel(t.Context())
	p.end = end
	p.Holder, err = Start(ctx, listener, Options{Host: "127.0.0.1", Token: token, Places: places})
	require.NoError(t, err)
	return p
}

// seat starts a generation as the coordinator would.
func seat(generation int, seated []*pod) {
	var all []snapshot.Holder
	for _, p := range seated {
		all = append(all, p.Keeping().Holder)
	}
	s := wire.Seat{Generation: generation, Workers: len(seated), Ranks: len(seated)}
	for i, plan := range snapshot.Count(all, nil).Plans(all, snapshot.Needs{Origin: s.Origin()}) {
		s.Index, s.FirstRank = i, i
		seated[i].TakeSeat(seated[i].t.Context(), s, plan)
	}
}

func (p *pod) visit(r request) (*line, answer, error) {
	connection, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: p.socket})
	require.NoError(p.t, err)
	rank, said := newLine(connection, time.Minute), answer{}
	p.t.Cleanup(rank.hangUp)
	r.Rank, r.Ranks, r.Fit = p.seated().Index, p.seated().Ranks, "f"
	err = rank.ask(r, &said)
	return rank, said, err
}

func (p *pod) ask(r request) answer {
	_, said, err := p.visit(r)
	require.NoError(p.t, err)
	return said
}

// content is what a rank has at a time. It takes several chunks.
func content(rank int, takenAt int64) []byte {
	bytes := make([]byte, 3*manifest.ChunkSize+5)
	_, _ = rand.NewChaCha8([32]byte{byte(rank), byte(takenAt)}).Read(bytes)
	return bytes
}

// give returns which pieces were wanted: a slice, and a file that never changes.
func (p *pod) give(takenAt, counted int64) ([]bool, error) {
	contents := [][]byte{content(p.seated().Index, takenAt), []byte("a file")}
	rank, said, err := p.visit(request{Do: give, TakenAt: takenAt, Counted: counted, Pieces: []givenPiece{
		{Piece: manifest.Piece{Name: "slice", Size: int64(len(contents[0]))}, Shared: true},
		{Piece: manifest.Piece{Name: "file", Size: int64(len(contents[1])), Key: "key"}},
	}})
	for i, isWanted := range said.Wanted {
		if isWanted {
			_, err = rank.Write(contents[i])
		}
	}
	if err == nil {
		err = rank.receive(&answer{})
	}
	return said.Wanted, err
}

func take(takenAt, counted int64, pods ...*pod) {
	for _, p := range pods {
		_, err := p.give(takenAt, counted)
		require.NoError(p.t, err)
	}
	for _, p := range pods {
		require.Equal(p.t, takenAt, p.ask(request{Do: due, WaitForCopy: true}).Copied)
	}
}

func (p *pod) read(f found, giver int) ([]byte, error) {
	rank, said, err := p.visit(request{Do: read, Found: f, Giver: giver, Name: "slice", Shared: true})
	if err != nil {
		return nil, err
	}
	got := make([]byte, said.Size)
	_, err = io.ReadFull(rank, got)
	return got, err
}

func (p *pod) restores(f found, giver int) {
	got, err := p.read(f, giver)
	require.NoError(p.t, err)
	require.True(p.t, bytes.Equal(content(giver, f.ID.TakenAt), got))
}

// damage changes a byte that only the last chunk's checksum shows.
func (p *pod) damage(part manifest.Part) {
	opened, err := p.shelf.open(part)
	require.NoError(p.t, err)
	opened.slots[0].pages[2*manifest.ChunkSize+100]++
	p.shelf.release(opened.slots...)
}

func (p *pod) hasRoomFor(bytes int64) {
	p.shelf.readMemory = func() snapshot.Memory {
		return snapshot.Memory{Limit: 1 << 30, Needed: 1<<30 + snapshot.Memory{Limit: 1, Needed: 1}.Room() - bytes}
	}
}

func twoPods(t *testing.T) (a, b *pod) {
	a, b = startPod(t, "token"), startPod(t, "token")
	seat(1, []*pod{a, b})
	take(1, 0, a, b)
	return a, b
}

func TestAReplacementRestoresWhatALostPodGave(t *testing.T) {
	for name, room := range map[string]int64{"through its own memory": 1 << 28, "with no room of its own": 0} {
		t.Run(name, func(t *testing.T) {
			a, b := twoPods(t)
			take(2, 1, a, b)
			a.end()
			replacement := startPod(t, "token")
			replacement.hasRoomFor(room)
			seat(2, []*pod{replacement, b})
			f := replacement.ask(request{Do: find}).Found
			require.EqualValues(t, 2, f.ID.TakenAt)
			replacement.restores(*f, 0)
			replacement.restores(*f, 1)
			require.Equal(t, room > 0, len(replacement.Keeping().Holdings) > 0)
		})
	}
}

func TestSlotsAreUsedAgainAndAFileIsGivenOnce(t *testing.T) {
	a, b := startPod(t, "token"), startPod(t, "token")
	a.hasRoomFor(1 << 28)
	seat(1, []*pod{a, b})
	take(1, 0, a, b)
	take(2, 1, a, b)
	slots := len(a.shelf.slots)
	take(3, 2, a, b)
	wanted, err := a.give(4, 3)
	require.NoError(t, err)
	require.Equal(t, []bool{true, false}, wanted)
	require.Len(t, a.shelf.slots, slots)
	require.Len(t, a.Keeping().Holdings, 2)
}

func TestADamagedPartIsReadFromItsOtherHolder(t *testing.T) {
	a, b := twoPods(t)
	seat(2, []*pod{a, b})
	f := *a.ask(request{Do: find}).Found
	slice := manifest.Part{ID: f.ID, Shared: true}
	a.damage(slice)
	a.restores(f, 0)
	require.False(t, a.shelf.has(slice))

	b.damage(slice)
	_, err := a.read(f, 0)
	require.Error(t, err, "no rank gets damaged bytes")
	require.Empty(t, snapshot.Count([]snapshot.Holder{a.Keeping().Holder, b.Keeping().Holder}, nil).Choose(snapshot.Needs{Origin: f.ID.Origin}))
}

func TestPagesThatTheKernelTookAreNoticed(t *testing.T) {
	a, _ := twoPods(t)
	opened, err := a.shelf.open(manifest.Part{ID: a.Keeping().Holdings[0].ID, Shared: true})
	require.NoError(t, err)
	clear(opened.slots[0].pages[pageSize : 2*pageSize])
	a.shelf.locked(func() { require.NoError(t, a.shelf.lendAll()) })
	a.shelf.touchLent()
	require.Contains(t, a.ask(request{Do: due}).Trouble, "the kernel has taken")
}

func TestASnapshotDoesNotCountWithoutItsCopy(t *testing.T) {
	for name, c := range map[string]struct {
		strike  func(partner *pod)
		trouble string
	}{
		"the partner is gone":     {func(p *pod) { p.end() }, "could not be copied to another pod"},
		"it has no room":          {func(p *pod) { p.hasRoomFor(0) }, "no room for snapshots"},
		"it is in the next world": {func(p *pod) { seat(2, []*pod{p}) }, "another generation"},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := twoPods(t)
			c.strike(b)
			var said answer
			require.Eventually(t, func() bool { // a listener closes a moment after its context
				_, err := a.give(time.Now().UnixMilli(), 1)
				said = a.ask(request{Do: due, WaitForCopy: true})
				return err == nil && said.Copied == 0
			}, time.Minute, 10*time.Millisecond)
			require.Contains(t, said.Trouble, c.trouble)
			require.EqualValues(t, 1, a.Keeping().Holdings[0].ID.TakenAt, "the last that counted stays")
		})
	}
}

func TestAPodThatIsGoingTakesNoCopy(t *testing.T) {
	a, b := twoPods(t)
	a.Follow(t.Context(), wire.Order{}, true)
	take(2, 1, a, b)
	require.Equal(t, []int{0}, a.Keeping().Holdings[1].Own)
	require.Equal(t, []int{0, 1}, b.Keeping().Holdings[1].Own)
}

func TestARankThatCannotGiveItsPiecesLeavesNoneWaiting(t *testing.T) {
	a, _ := twoPods(t)
	a.ask(request{Do: abandon, TakenAt: 2, Why: "a file has gone"})
	require.Equal(t, "a file has gone", a.ask(request{Do: due, WaitForCopy: true}).Trouble)
}

func TestIdleConnectionsHoldNoCopyUp(t *testing.T) {
	a, b := twoPods(t)
	for range maxStrangers + 10 {
		connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", a.address)
		require.NoError(t, err)
		t.Cleanup(func() { _ = connection.Close() })
	}
	take(2, 1, a, b)
}

func TestAStrangerCanNeitherFetchNorPlant(t *testing.T) {
	a, _ := twoPods(t)
	before := a.Keeping().Holdings
	part := before.Parts()[0]
	stranger, accomplice := startPod(t, "a guess"), startPod(t, "a guess")
	seat(1, []*pod{accomplice, stranger})
	take(2, 0, accomplice, stranger)
	planted := peerRequest{Do: copyParts, Part: stranger.Keeping().Holdings.Parts()[0], From: stranger.address}

	trusting := stranger.trust.Clone()
	trusting.VerifyConnection = nil
	anonymous := trusting.Clone()
	anonymous.Certificates = nil
	for name, secure := range map[string]func(net.Conn) net.Conn{
		"with a key of its own": func(c net.Conn) net.Conn { return tls.Client(c, trusting) },
		"with none":             func(c net.Conn) net.Conn { return tls.Client(c, anonymous) },
		"in plain text":         func(c net.Conn) net.Conn { return c },
	} {
		for _, r := range []peerRequest{{Do: describePart, Part: part}, {Do: sendPiece, Part: part, Piece: "0.file"}, planted, {Do: listCompiled}} {
			connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", a.address)
			require.NoError(t, err)
			require.Error(t, newLine(secure(connection), time.Minute).ask(r, &peerAnswer{}), name)
		}
	}
	require.ErrorContains(t, a.fetch(t.Context(), planted.Part, []string{stranger.address}, true), "not of this attempt", "at the address of a lost pod")
	require.Equal(t, before, a.Keeping().Holdings)
}

// carry plays the couriers, for a folder.
func (p *pod) carry() {
	run := func(courier *line, e errand) error {
		switch e.Do {
		case listFiles:
			var listed receipt
			_ = filepath.WalkDir(e.URL, func(path string, _ os.DirEntry, _ error) error {
				listed.Paths = append(listed.Paths, strings.TrimPrefix(path, e.URL+"/"))
				return nil
			})
			return courier.send(listed)
		case putFile:
			return errors.Join(writeWhole(e.URL, courier, e.Size), courier.send(receipt{}))
		case getFile:
			file, err := os.ReadFile(e.URL)
			err = errors.Join(err, courier.send(receipt{Size: int64(len(file))}))
			_, written := courier.Write(file)
			return errors.Join(err, written)
		default:
			return errors.Join(os.RemoveAll(e.URL), courier.send(receipt{}))
		}
	}
	go func() {
		for range p.CourierWanted {
			ours, theirs := net.Pipe()
			go p.archive.couriers.arrive(newLine(theirs, 0))
			go func(courier *line) {
				defer courier.hangUp()
				for e := (errand{}); courier.receive(&e) == nil && run(courier, e) == nil; {
					e = errand{}
				}
			}(newLine(ours, 0))
		}
	}()
}

func (p *pod) awaitWrites() {
	require.Eventually(p.t, func() bool { return !p.IsWriting() }, time.Minute, time.Millisecond)
}

func TestOneHolderWritesAllForALaterAttempt(t *testing.T) {
	place := t.TempDir()
	a, b := startPod(t, "token", place), startPod(t, "token", place)
	a.carry()
	seat(1, []*pod{a, b})
	require.False(t, a.ask(request{Do: due}).IsEnough, "it is not known that the place can be written")
	require.Nil(t, a.ask(request{Do: find}).Found)
	require.True(t, a.ask(request{Do: due}).IsEnough)
	for takenAt := range int64(2) {
		take(takenAt+1, takenAt, a, b)
		a.Write(t.Context(), false)
		a.awaitWrites()
	}
	folders, _ := filepath.Glob(place + "/*")
	require.Len(t, folders, 1, "the earlier one has gone")

	nextAttempt := func() (*pod, *found) {
		p := startPod(t, "another", t.TempDir(), place)
		p.carry()
		seat(1, []*pod{p, startPod(t, "another")})
		return p, p.ask(request{Do: find}).Found
	}
	later, f := nextAttempt()
	require.Equal(t, 1, *f.Place)
	later.restores(*f, 1)

	a.NoteError(t.Context())
	a.awaitWrites()
	_, f = nextAttempt()
	require.Nil(t, f, "the task has raised an error since")
}

func TestAWriteWaitsForTheFirstStepAfterARestart(t *testing.T) {
	place := t.TempDir()
	a, b := startPod(t, "token", place), startPod(t, "token", place)
	a.carry()
	seat(1, []*pod{a, b})
	a.ask(request{Do: find})
	take(1, 0, a, b)
	written := func() bool {
		files, _ := filepath.Glob(place + "/*/*")
		return len(files) > 0
	}
	a.LeaveSeat()
	a.Write(t.Context(), true)
	seat(2, []*pod{a, b})
	a.restores(*a.ask(request{Do: find}).Found, 1)
	require.Never(t, written, 100*time.Millisecond, time.Millisecond)
	a.ask(request{Do: due})
	require.Eventually(t, func() bool { return !a.IsWriting() }, timing.RestartFirst/2, time.Millisecond)
	require.True(t, written())
}

func TestAStoredSnapshotOfVersion1IsRead(t *testing.T) {
	p := startPod(t, "", t.TempDir(), "../../../../testdata/stored/snapshot-v1")
	p.carry()
	stored := snapshot.ChooseStored(p.archive.survey(t.Context()).listings, snapshot.Needs{})
	require.Len(t, stored, 1)
	require.Equal(t, 4, stored[0].ID.Step)
	var header bytes.Buffer
	r := &reading{part: manifest.Part{ID: stored[0].ID}, name: "0.header", rank: &header, announce: func(int64) error { return nil }}
	require.NoError(t, p.archive.read(t.Context(), stored[0].Place, r))
	require.Contains(t, header.String(), "is_beyond_checkpoints")
}

func fixture(t testing.TB, name string) []string {
	content, err := os.ReadFile("../../../../testdata/shim/" + name + ".jsonl")
	require.NoError(t, err)
	return strings.Split(strings.TrimSpace(string(content)), "\n")
}

func TestTheShimAndTheHolderAgreeOnTheirLines(t *testing.T) {
	var verbs []verb
	for _, text := range fixture(t, "holder-requests") {
		decoder, r := json.NewDecoder(strings.NewReader(text)), request{}
		decoder.DisallowUnknownFields()
		require.NoError(t, decoder.Decode(&r))
		verbs = append(verbs, r.Do)
	}
	require.Equal(t, []verb{begin, find, read, spoil, forget, due, give, abandon}, verbs)

	id := manifest.ID{Fit: "f", Step: 4, TakenAt: 5, Origin: manifest.Origin{Generation: 1, Workers: 2, Ranks: 2}}
	written, err := json.Marshal([]answer{
		{Sharers: 2},
		{Found: &found{ID: id}, Others: []string{"e"}},
		{Size: 3},
		{},
		{},
		{Wait: 1.5, Copied: 5, Trouble: "no room", IsEnough: true},
		{Wanted: []bool{true}},
		{},
	})
	require.NoError(t, err)
	require.JSONEq(t, "["+strings.Join(fixture(t, "holder-answers"), ",")+"]", string(written))
}

// FuzzLines has a seated holder take any line from a rank, and from a peer.
func FuzzLines(f *testing.F) {
	for _, text := range fixture(f, "holder-requests") {
		f.Add(text)
	}
	f.Add(`{"do":"send","part":{"snapshot":{"fit":"f","takenAt":1,"generation":1,"workers":2,"ranks":2},"shared":true},"piece":"0.slice","offset":1048576}`)
	a, b := startPod(f, "token"), startPod(f, "token")
	a.hasRoomFor(64 << 20)
	seat(1, []*pod{a, b})
	take(1, 0, a, b)
	f.Fuzz(func(t *testing.T, text string) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel() // nothing is dialled or waited for
		for _, serve := range []func(context.Context, *line){a.serveRank, a.servePeer} {
			ours, theirs := net.Pipe()
			go func() {
				_, _ = io.WriteString(ours, strings.ReplaceAll(text, "carry", "")+"\n")
				_, _ = ours.Read(make([]byte, 1<<10))
				_ = ours.Close()
			}()
			serve(ctx, newLine(theirs, time.Second))
		}
		require.NoError(t, a.Keeping().Holdings.Check())
	})
}
