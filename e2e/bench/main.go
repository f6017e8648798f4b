// Command bench trains through the same faults with the stock plugin and with ours, on the local cluster.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"

	"github.com/flyte-elastic/flyte-elastic/e2e/internal/cluster"
	"github.com/flyte-elastic/flyte-elastic/e2e/internal/training"
)

var (
	seed      = flag.Uint64("seed", 1, "the seed of the fault schedules")
	runs      = flag.Int("runs", 3, "runs of each case")
	stockRuns = flag.Int("stock-runs", 1, "in how many of them stock takes part")
	launcher  = flag.String("launcher", string(training.Flytekit), "flytekit or torchrun")
	only      = flag.String("only", "", "a pattern for the cases to run")
	plotFile  = flag.String("plot", "", "where to draw the first run of each case with a fault")
)

func main() {
	flag.Parse()
	os.Exit(cluster.Main(cluster.Options{}, func(ctx context.Context, c *cluster.Cluster) int {
		if err := bench(ctx, c); err != nil {
			log.Print(err)
			return 1
		}
		return 0
	}))
}

func bench(ctx context.Context, c *cluster.Cluster) error {
	chosen, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	if err := c.StartOperator(ctx); err != nil {
		return err
	}
	if err := c.StartPropeller(ctx, cluster.Elastic, cluster.WithRuntime); err != nil {
		return err
	}
	var all []series
	for _, each := range cases {
		if chosen.MatchString(each.name) {
			pair, err := compare(ctx, c, each)
			if err != nil {
				return fmt.Errorf("%s: %w", each.name, err)
			}
			all = append(all, pair...)
		}
	}
	printTables(os.Stdout, all)
	if *plotFile != "" && len(all) > 0 {
		if err := drawPlot(*plotFile, all); err != nil {
			return err
		}
	}
	if !chosen.MatchString(stormName) {
		return nil
	}
	return storm(ctx, c)
}
