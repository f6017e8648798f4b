package snapshot_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flyte-elastic/flyte-elastic/go/internal/runtime/snapshot"
	"github.com/flyte-elastic/flyte-elastic/go/internal/stored/manifest"
)

var (
	pair  = manifest.Origin{Generation: 1, Workers: 2, Ranks: 2}
	needs = snapshot.Needs{Origin: pair}
)

// at names a snapshot of two workers by its fit and its time.
func at(fit string, takenAt int64) manifest.ID {
	return manifest.ID{Fit: fit, Step: int(takenAt), TakenAt: takenAt, Origin: pair}
}

func whole(ids ...manifest.ID) (parts []manifest.Part) {
	for _, id := range ids {
		parts = slices.AppendSeq(parts, id.Parts())
	}
	return parts
}

func holder(address string, parts ...[]manifest.Part) snapshot.Holder {
	return snapshot.Holder{Address: address, Holdings: snapshot.HoldingsOf(slices.Concat(parts...))}
}

func TestTheLastWholeSnapshotOfEachFitIsChosen(t *testing.T) {
	afterError := at("a", 9)
	afterError.Errors = 1
	for name, c := range map[string]struct {
		holders []snapshot.Holder
		needs   snapshot.Needs
		want    []manifest.ID
	}{
		"from one pod":                 {[]snapshot.Holder{holder("x", whole(at("a", 1), at("a", 2)))}, needs, []manifest.ID{at("a", 2)}},
		"from two":                     {[]snapshot.Holder{holder("x", at("a", 1).PartsOf(0)), holder("y", at("a", 1).PartsOf(1))}, needs, []manifest.ID{at("a", 1)}},
		"not one that lacks a rank":    {[]snapshot.Holder{holder("x", whole(at("a", 1)), at("a", 2).PartsOf(0)), holder("y", at("a", 2).PartsOf(0))}, needs, []manifest.ID{at("a", 1)}},
		"never a mixture":              {[]snapshot.Holder{holder("x", at("a", 1).PartsOf(0)), holder("y", at("a", 2).PartsOf(1))}, needs, nil},
		"the latest fit first":         {[]snapshot.Holder{holder("x", whole(at("a", 1), at("b", 2)))}, needs, []manifest.ID{at("b", 2), at("a", 1)}},
		"not one that is spoilt":       {[]snapshot.Holder{holder("x", whole(at("a", 1), at("a", 2)))}, snapshot.Needs{Origin: pair, Spoilt: []manifest.ID{at("a", 2)}}, []manifest.ID{at("a", 1)}},
		"none from before an error":    {[]snapshot.Holder{holder("x", whole(at("b", 1), afterError))}, snapshot.Needs{Origin: afterError.Origin}, []manifest.ID{afterError}},
		"one of more or fewer workers": {[]snapshot.Holder{holder("x", whole(at("a", 1)))}, snapshot.Needs{Origin: manifest.Origin{Workers: 3, Ranks: 3}}, []manifest.ID{at("a", 1)}},
		"none of other pods":           {[]snapshot.Holder{holder("x", whole(at("a", 1)))}, snapshot.Needs{Origin: manifest.Origin{Workers: 2, Ranks: 4}}, nil},
	} {
		require.Equal(t, c.want, snapshot.Count(c.holders, nil).Choose(c.needs), name)
	}
}

func TestPartnersAreOnOtherMachines(t *testing.T) {
	for machines, wantApart := range map[string]int{"ab": 2, "aabb": 4, "abab": 4, "aabbc": 5, "aaab": 2, "aaa": 0} {
		var seated []snapshot.Holder
		for i, machine := range machines {
			seated = append(seated, snapshot.Holder{Address: fmt.Sprint(i), Machine: string(machine)})
		}
		apart, partners := 0, map[string]bool{}
		for i, plan := range snapshot.Count(nil, nil).Plans(seated, needs) {
			require.NotEqual(t, seated[i].Address, plan.Partner)
			if partners[plan.Partner] = true; machines[plan.Partner[0]-'0'] != machines[i] {
				apart++
			}
		}
		require.Equal(t, wantApart, apart, machines)
		require.Len(t, partners, len(machines), "each is the partner of one")
	}
}

func TestAPlanDoesNotGrowWithTheWorld(t *testing.T) {
	id := manifest.ID{Fit: "a", TakenAt: 1, Origin: manifest.Origin{Workers: 100, Ranks: 800}}
	var seated []snapshot.Holder
	for worker := range id.Workers {
		seated = append(seated, holder(fmt.Sprint(worker), id.PartsOf(worker)))
	}
	plan := snapshot.Count(seated, nil).Plans(seated, snapshot.Needs{Origin: id.Origin})[50]
	require.Len(t, plan.Offers[0].Sources, 2+manifest.MaxSharers)
	require.Equal(t, []snapshot.Source{{Worker: 50, From: []string{"50"}, Keep: true}, {Worker: 49, From: []string{"49"}, Keep: true}}, plan.Offers[0].Sources[:2])
	require.Equal(t, []string{"3"}, plan.Holders(manifest.Part{ID: id, Worker: 3, Shared: true}))
}

func TestEveryPartHasTwoKeepersInAWorldOfAnotherSize(t *testing.T) {
	id := manifest.ID{Fit: "a", TakenAt: 1, Origin: manifest.Origin{Workers: 5, Ranks: 5}}
	for _, size := range []int{2, 3, 7} {
		var seated []snapshot.Holder
		for seat := range size {
			seated = append(seated, holder(fmt.Sprint(seat)))
		}
		keepers := map[manifest.Part]int{}
		for _, plan := range snapshot.Count([]snapshot.Holder{holder("x", whole(id))}, nil).Plans(seated, snapshot.Needs{Origin: manifest.Origin{Workers: size, Ranks: size}}) {
			for _, source := range plan.Offers[0].Sources {
				keepers[plan.Offers[0].Part(source)] += map[bool]int{true: 1}[source.Keep]
			}
			for part := range id.Parts() {
				require.Equal(t, []string{"x"}, plan.Holders(part), "any shard may be needed")
			}
		}
		for part := range id.Parts() {
			require.GreaterOrEqual(t, keepers[part], 2, "%s among %d", part.Name(), size)
		}
	}
}

func TestAPodWithANoticeIsNeededForWhatOnlyItHolds(t *testing.T) {
	leaving := holder("x", whole(at("a", 1), at("a", 2)))
	canGo := func(staying ...snapshot.Holder) bool {
		return snapshot.Count(staying, []snapshot.Holder{leaving}).CanDoWithout(leaving.Holdings)
	}
	require.True(t, canGo(holder("y", whole(at("a", 2)))))
	require.False(t, canGo(holder("y", whole(at("a", 1)), at("a", 2).PartsOf(1))))
	require.False(t, canGo())
}

func TestWhatIsDroppedForTheNextSnapshot(t *testing.T) {
	held := snapshot.HoldingsOf(whole(at("b", 1), at("a", 2), at("a", 3), at("a", 4)))
	require.Equal(t, []manifest.ID{at("a", 2), at("a", 4)}, held.Outdated(at("a", 5), 3, ""), "the one that counted stays")
	require.Empty(t, held.Outdated(at("a", 2), 0, ""), "one that comes late drops no later one")
	require.Equal(t, []manifest.ID{at("b", 1)}, held.Expendable("c", "a"), "a fit that is run again replaces no later one's")

	var many []manifest.ID
	for i := range int64(snapshot.MaxFits) {
		many = append(many, at(fmt.Sprint(i), i+1))
	}
	require.Equal(t, many[1:2], snapshot.HoldingsOf(whole(many...)).Outdated(at("f", 99), 0, "0"))
}

func TestThePaceKeepsTheCostUnderTwoPercent(t *testing.T) {
	for _, cost := range []time.Duration{time.Millisecond, 50 * time.Millisecond, 3 * time.Second} {
		var pace snapshot.Pace
		began, count := time.Unix(1e9, 0), 0
		require.Zero(t, pace.Wait(began))
		for now := began; now.Sub(began) < time.Hour; count++ {
			pace.Begin(now)
			pace.Charge(cost, now.Add(cost))
			now = now.Add(cost + pace.Wait(now.Add(cost)))
		}
		require.LessOrEqual(t, count, 3600, "at most one each second")
		require.Less(t, time.Duration(count)*cost, time.Hour/50)
		require.Greater(t, count, min(3599, int(time.Hour/70/cost)))
	}
}

func TestTheFirstUseOfMemoryDoesNotSetThePace(t *testing.T) {
	var (
		pace  snapshot.Pace
		waits []time.Duration
	)
	now := time.Unix(1e9, 0)
	for _, cost := range []time.Duration{17 * time.Second, 9 * time.Second, time.Second} {
		pace.Begin(now)
		pace.Charge(cost, now)
		waits = append(waits, pace.Wait(now))
		now = now.Add(pace.Wait(now))
	}
	require.Equal(t, []time.Duration{20 * time.Second, 20 * time.Second, time.Minute}, waits)
}

func TestTheAdvisedLimitHasRoom(t *testing.T) {
	memory := snapshot.Memory{Limit: 1000 << 20, Needed: 900 << 20}
	footprint := snapshot.Footprint(pair, 100<<20, 0)
	require.Equal(t, "its memory limit of 1000Mi has no room for snapshots; 1472Mi would do", memory.Shortage(footprint))
	memory.Limit = 1472 << 20
	require.Greater(t, memory.Room(), footprint)
}

func TestPagesAreLentUnlessThereIsPlenty(t *testing.T) {
	const gibibyte = 1 << 30
	node := snapshot.Memory{NodeTotal: 64 * gibibyte, NodeAvailable: 40 * gibibyte}
	require.True(t, node.HasPlenty(24*gibibyte))
	require.False(t, node.HasPlenty(25*gibibyte), "a quarter of the node")
	node.Limit, node.Needed = 4*gibibyte, gibibyte
	require.True(t, node.HasPlenty(gibibyte))
	require.False(t, node.HasPlenty(gibibyte+1), "2 GiB of the limit")
	require.Equal(t, 187*time.Millisecond, node.NextLook(), "the time for 3 GiB")
}

func files(parts []manifest.Part) (paths []string) {
	for _, part := range parts {
		paths = append(paths, part.FileOf("0.header"), part.File())
	}
	return paths
}

func TestWhichStoredSnapshotIsChosen(t *testing.T) {
	unfinished := append(files(at("a", 3).PartsOf(0)), at("a", 3).PartsOf(1)[0].FileOf("1.header"), "probe")
	first := snapshot.List(files(whole(at("a", 1), at("a", 2))))
	choose := func(needs snapshot.Needs, present ...string) []snapshot.Stored {
		return snapshot.ChooseStored([]snapshot.Listing{snapshot.List(present), {}, first}, needs)
	}
	require.Equal(t, []snapshot.Stored{{ID: at("a", 2), Place: 2}}, choose(needs, unfinished...))
	require.Equal(t, []snapshot.Stored{{ID: at("a", 3)}}, choose(needs, files(whole(at("a", 3)))...))
	require.Empty(t, choose(needs, manifest.ErrorFile(2)))
	require.Empty(t, choose(snapshot.Needs{Origin: manifest.Origin{Errors: 1}}), "this attempt has raised one, whose mark may be on its way")
	require.Equal(t, []manifest.ID{at("a", 1)}, first.Outdated())
	require.False(t, first.Lacks(at("a", 1).PartsOf(0)[0]))
	require.True(t, first.Lacks(at("a", 3).PartsOf(0)[0]))
}

func FuzzList(f *testing.F) {
	f.Add(at("a", 1).PartsOf(0)[0].File(), manifest.ErrorFile(5))
	f.Add("a_1_1_1_0_1_1/own-0.json", "a_1_1_1_0_1_1/shared-0.json")
	f.Fuzz(func(t *testing.T, one, other string) {
		for _, stored := range snapshot.ChooseStored([]snapshot.Listing{snapshot.List([]string{one, other})}, snapshot.Needs{}) {
			require.NoError(t, stored.ID.Check())
			require.ElementsMatch(t, []string{one, other}, []string{stored.ID.PartsOf(0)[0].File(), stored.ID.PartsOf(0)[1].File()})
		}
	})
}
