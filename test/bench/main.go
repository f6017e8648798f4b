// Command bench trains through the same faults with the stock plugin, our last release and this one, on the local cluster.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"

	"github.com/flyte-elastic/flyte-elastic/test/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/test/internal/training"
)

var (
	seed          = flag.Uint64("seed", 1, "the seed of the fault schedules")
	runs          = flag.Int("runs", 3, "runs of each short case")
	minutes       = flag.Int("minutes", 10, "the length of each long run")
	releaseFolder = flag.String("released", "", "a folder with the programs of the last release")
	results       = flag.String("results", "", "a folder that keeps each finished run; those that it has are not made again")
	only          = flag.String("only", "", "a pattern for the runs to make, as CASE/CONTENDER")
	plotFile      = flag.String("plot", "", "where to draw each contender's first eviction at real size")
)

// bench runs one task at a time.
type bench struct {
	*cluster.Cluster
	propeller *cluster.Propeller
	chosen    *regexp.Regexp
	trials    int
	// runsRelease is true while the last release's propeller has the place of this build's.
	runsRelease bool
}

func main() {
	flag.Parse()
	os.Exit(cluster.Main(cluster.Options{LimitedLinks: true}, func(ctx context.Context, c *cluster.Cluster) int {
		if err := run(ctx, c); err != nil {
			log.Print(err)
			return 1
		}
		return 0
	}))
}

// run goes on after a part has failed, since the others take an hour.
func run(ctx context.Context, c *cluster.Cluster) error {
	chosen, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	b := &bench{Cluster: c, propeller: c.NewPropeller("bench"), chosen: chosen}
	if err := errors.Join(c.StartOperator(ctx), c.LoadRuntime(ctx, releasedImage, *releaseFolder), b.propeller.Start(ctx, cluster.Elastic, cluster.WithRuntime)); err != nil {
		return err
	}
	if err := b.warmUp(ctx); err != nil {
		return fmt.Errorf("warming up: %w", err)
	}
	return errors.Join(b.evictions(ctx), b.kills(ctx), b.smallPauses(ctx), b.longRun(ctx), b.starts(ctx), b.peaks(ctx), b.overhead(ctx), b.storm(ctx))
}

// warmUp keeps the first contender from paying for cold caches.
func (b *bench) warmUp(ctx context.Context) error {
	_, err := b.try(ctx, ours, training.Task{Min: 2, Max: 2, Steps: 1}, nil)
	return err
}

func (b *bench) wants(name string, who contender) bool {
	return b.chosen.MatchString(name + "/" + who.name)
}

// series is all runs of a case with one contender.
type series struct {
	name   string
	who    contender
	trials []*trial
}

// inTurns has the contenders take turns, so that a change in the machine's load meets them all. It returns the runs
// that finished, beside the errors of those that did not.
func (b *bench) inTurns(name string, contenders []contender, run func(who contender, round int) (*trial, error)) ([]series, error) {
	var all []series
	for _, who := range contenders {
		if b.wants(name, who) {
			all = append(all, series{name: name, who: who})
		}
	}
	var errs []error
	for round := range *runs {
		for i, s := range all {
			t, err := once(fmt.Sprint(name, "/", s.who.name, "/", round), func() (*trial, error) { return run(s.who, round) })
			if err != nil {
				errs = append(errs, fmt.Errorf("%s/%s: %w", name, s.who.name, err))
				log.Print(errs[len(errs)-1])
				continue
			}
			log.Printf("%s/%s: first step after %.1f s, pauses of %.2f s", name, s.who.name, t.firstStep(), t.pauses())
			all[i].trials = append(all[i].trials, t)
		}
	}
	return slices.DeleteFunc(all, func(s series) bool { return len(s.trials) == 0 }), errors.Join(errs...)
}
