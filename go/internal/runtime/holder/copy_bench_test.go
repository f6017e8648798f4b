package holder

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
)

func BenchmarkCopy(b *testing.B) {
	from, to := startPod(b, "token"), startPod(b, "token")
	part := manifest.Part{ID: manifest.ID{Fit: "f", TakenAt: 1, Origin: manifest.Origin{Workers: 1, Ranks: 1}}}
	given, err := from.shelf.reserve(manifest.Manifest{Version: 1, Part: part, Follows: 1, Pieces: []manifest.Piece{{Name: "0.a", Size: 256 << 20}}}, false)
	require.NoError(b, err)
	given.Pieces[0].Sums, err = given.slots[0].fill(zeros{})
	require.NoError(b, err)
	from.shelf.put(given)
	b.SetBytes(256 << 20)
	for b.Loop() {
		require.NoError(b, to.fetch(b.Context(), part, []string{from.address}, false))
		to.shelf.drop(func(*held) bool { return true })
	}
}
